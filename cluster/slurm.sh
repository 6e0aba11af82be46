#!/usr/bin/env bash
# Ray on every node of a Slurm job, with token authentication, for one pipeline command. With `pipeline` on the PATH:
#
#   sbatch --nodes 4 --cpus-per-task 32 --gpus-per-node 4 cluster/slurm.sh extract data --store store
#
#SBATCH --job-name=pipeline
#SBATCH --ntasks-per-node=1
set -euo pipefail

# In the environment, which other users cannot read, and not on a command line, which they can.
RAY_AUTH_TOKEN=$(python3 -c "import secrets; print(secrets.token_hex(32))")
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
port=$((20000 + SLURM_JOB_ID % 10000))
head=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 { print $1 }')
export RAY_ADDRESS=$head:$port

temporary_directory=$(mktemp -d)
echo "{}" >"$temporary_directory/ray_bootstrap_config.yaml" # so that the head queries no cloud metadata service
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$temporary_directory"' EXIT
options=(--block --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0)

# The head shares its machine with a worker, which counts that machine's cores and GPUs.
HOME=$temporary_directory ray start --head --port "$port" --num-cpus 0 --num-gpus 0 --include-dashboard false \
    --ray-client-server-port $((port + 10000)) \
    --temp-dir "$temporary_directory" "${options[@]}" >"$temporary_directory/head.log" 2>&1 &
until grep -qs "Ray runtime started" "$temporary_directory/head.log"; do
    kill -0 $! || { cat "$temporary_directory/head.log" >&2; exit 1; }
    sleep 1
done
cores=${SLURM_CPUS_PER_TASK:-1}
srun --no-kill --cpus-per-task "$cores" ray start --address "$RAY_ADDRESS" --num-cpus "$cores" "${options[@]}" >/dev/null &

python3 - <<'END'
import os, time, ray
ray.init(logging_level="ERROR")
deadline = time.monotonic() + 300
while len(ray.nodes()) <= int(os.environ["SLURM_JOB_NUM_NODES"]) and time.monotonic() < deadline:
    time.sleep(1)
END
pipeline "$@"
