# From the repository's root: docker build -f cluster/Dockerfile -t stroke-pipeline .
FROM python:3.11-slim

# KubeRay's probes use wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/pipeline
COPY pyproject.toml constraints.txt README.md ./
COPY pipeline pipeline
RUN pip install --no-cache-dir -c constraints.txt ".[cluster,s3,timm]" && rm -r pipeline
COPY jobs jobs

RUN useradd --create-home ray
USER ray
# Even with statistics disabled, a head reports that to Ray's server and queries cloud metadata services. An empty URL
# prevents the first, and a cluster launcher file in the home directory prevents the second.
RUN echo "{}" >/home/ray/ray_bootstrap_config.yaml
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=""
# torch needs the driver's CUDA library, and Ray its management library. Which GPUs a container sees is left to
# Kubernetes or to `docker run --gpus`: with NVIDIA_VISIBLE_DEVICES=all, every pod would see all of its node's.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["pipeline", "--help"]
