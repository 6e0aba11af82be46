import os
import re
import subprocess

import pytest
import yaml

from tests.factories import ROOT

CLUSTER_DIRECTORY = ROOT / "cluster"


@pytest.fixture
def ray_cluster():
    return yaml.safe_load((CLUSTER_DIRECTORY / "rayjob.yaml").read_text())["spec"]["rayClusterSpec"]


def test_ray_job_requires_token_and_pinned_ray(ray_cluster):
    assert ray_cluster["authOptions"] == {"mode": "token"}
    assert f"ray=={ray_cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().splitlines()


def test_autoscaler_reads_ray_job_as_one_to_eight_gpu_workers(ray_cluster):
    """This is the function by which the autoscaler reads a cluster. It checks its result against Ray's schema."""
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    config = _derive_autoscaling_config_from_ray_cr({"metadata": {"name": "a", "namespace": "b"}, "spec": ray_cluster})
    node_types = config["available_node_types"]
    assert ray_cluster["enableInTreeAutoscaling"]
    assert (
        node_types["gpu"]["min_workers"],
        node_types["gpu"]["max_workers"],
        node_types["gpu"]["resources"]["GPU"],
    ) == (1, 8, 1)
    assert not node_types[config["head_node_type"]]["resources"].get("GPU")


@pytest.mark.parametrize(("script", "node_count"), [("local.sh start .", 3), ("slurm.sh info", 2)])
def test_one_node_on_each_machine_counts_its_gpus(tmp_path, script, node_count):
    """The programs that the script starts are replaced by a stub that records its arguments."""
    stub = '#!/bin/sh\necho "$0 $*" >>calls; echo Ray runtime started; case "$*" in *--block*) sleep 2; esac'
    for name in ("python3", "ray", "srun", "pipeline", "getent"):
        (tmp_path / name).write_text(stub)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "pipeline").write_text("#!/bin/sh\nuntil grep -q srun calls; do sleep 0.1; done")
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "SLURM_JOB_ID": "1", "TMPDIR": str(tmp_path)}
    subprocess.run(f"{CLUSTER_DIRECTORY}/{script}", shell=True, cwd=tmp_path, env=env, check=True)
    starts = [line for line in (tmp_path / "calls").read_text().splitlines() if "ray start" in line]
    assert len(starts) == node_count
    assert sum("--num-gpus 0" not in line for line in starts) == 1


def test_image_settings_prevent_statistics_and_metadata_requests(monkeypatch, tmp_path, ray_cluster):
    """The image's command and variables are applied to the functions by which a head decides on these requests."""
    from ray._common.usage import usage_lib

    dockerfile = (CLUSTER_DIRECTORY / "Dockerfile").read_text()
    (command,) = re.findall(r"^RUN (.*ray_bootstrap_config.*)", dockerfile, re.MULTILINE)
    subprocess.run(command.replace("/home/ray", str(tmp_path)), shell=True, check=True)
    for name, value in re.findall(r'(RAY_USAGE_\w+)="?(\w*)', dockerfile):
        monkeypatch.setenv(name, value)
    metadata_requests = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: metadata_requests.append("") or "none")

    usage_lib.get_cluster_config_to_report(tmp_path / "ray_bootstrap_config.yaml")
    assert not metadata_requests
    assert not usage_lib.usage_stats_enabled()
    assert not usage_lib._usage_stats_report_url()
    assert ray_cluster["headGroupSpec"]["rayStartParams"]["disable-usage-stats"] == "true"
    usage_lib.get_cluster_config_to_report(tmp_path / "absent.yaml")
    assert metadata_requests
