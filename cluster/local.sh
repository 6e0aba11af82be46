#!/usr/bin/env bash
# A real Ray head and two workers on this machine, on loopback, with token authentication. Run it in the package's environment.
#
#   cluster/local.sh start DIR && source DIR/env
#   cluster/local.sh add DIR NAME      one more worker
#   cluster/local.sh stop DIR
set -euo pipefail

print_usage() { echo "usage: $0 start|stop DIR, or $0 add DIR NAME" >&2; exit 2; }
[ $# -ge 2 ] || print_usage
mkdir -p "$2"
dir=$(cd "$2" && pwd)

start_node() {
    local name=$1
    shift
    # A process group of its own, so that stopping it touches no other Ray on the machine.
    set -m
    python3 -c "from pipeline.execution.ray.private import run_on_loopback; run_on_loopback()" \
        ray start --block --node-ip-address 127.0.0.1 --object-store-memory 1000000000 \
        --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0 "$@" \
        </dev/null >"$dir/$name.log" 2>&1 &
    set +m
    echo $! >"$dir/$name.pid"
    until grep -qs "Ray runtime started" "$dir/$name.log"; do
        kill -0 $! 2>/dev/null || { cat "$dir/$name.log" >&2; exit 1; }
        sleep 0.2
    done
}

start_worker() { start_node "$@" --address "$RAY_ADDRESS" --num-cpus "${WORKER_CORES:-1}"; }

case $1 in
start)
    [ ! -e "$dir/head.pid" ] || { echo "$dir has a cluster already; stop it first" >&2; exit 1; }
    port=${PORT:-6379} jobs_port=${JOBS_PORT:-8265}
    (umask 077 && python3 -c "import secrets; print(secrets.token_hex(32))" >"$dir/token")
    printf 'export %s=%q\n' \
        RAY_ADDRESS "127.0.0.1:$port" RAY_API_SERVER_ADDRESS "http://127.0.0.1:$jobs_port" \
        RAY_AUTH_MODE token RAY_AUTH_TOKEN_PATH "$dir/token" RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER 0 >"$dir/env"
    source "$dir/env"
    # Even with statistics disabled, a head reports that to Ray's server and queries cloud metadata services. An
    # empty URL prevents the first, and a cluster launcher file in the home directory prevents the second.
    export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
    echo "{}" >"$dir/ray_bootstrap_config.yaml"
    XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} \
        AWS_SHARED_CREDENTIALS_FILE=${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials} HOME=$dir \
        start_node head --head --num-cpus 0 --num-gpus 0 --port "$port" --dashboard-host 127.0.0.1 \
        --dashboard-port "$jobs_port" --ray-client-server-port "${CLIENT_PORT:-10001}" --temp-dir "$(mktemp -d)"
    start_worker worker1 # only this node has the machine's GPUs, which every other node would count again
    start_worker worker2 --num-gpus 0
    echo "The cluster is up. To use it: source $dir/env"
    ;;
add)
    [ $# = 3 ] || print_usage
    source "$dir/env"
    start_worker "$3" --num-gpus 0
    ;;
stop)
    for file in "$dir"/*.pid; do
        [ -e "$file" ] || continue
        pid=$(<"$file")
        if ps -ww -o args= -p "$pid" | grep -q "ray start"; then
            kill "$pid"
            for _ in {1..50}; do kill -0 "$pid" 2>/dev/null && sleep 0.1; done
            kill -KILL -- "-$pid" 2>/dev/null || true
        fi
        rm "$file"
    done
    ;;
*) print_usage ;;
esac
