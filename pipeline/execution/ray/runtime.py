"""Starting an embedded Ray, or joining a cluster."""

import logging
import os
import re
import signal
import socket
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.execution import machine
from pipeline.execution.ray import private

logger = logging.getLogger(__name__)

EMBEDDED_ADDRESS = "local"
CONNECT_TIMEOUT_SECONDS = 10
MAX_TEMPORARY_PATH_BYTES = 32  # a socket path holds 103 bytes on macOS and 107 on Linux, and Ray appends up to 68
OUTSIDE_CLUSTER_MESSAGE = (
    "this machine is not one of its nodes. Run the command on a node, submit it with `ray job submit`, "
    "or first join this machine with `ray start --address {address} --num-cpus 0 --num-gpus 0`"
)
_REQUIRED_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # otherwise Ray uploads the working directory and rebuilds the environment
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",  # each report waits for a check
}
_DEFAULT_ENVIRONMENT = machine.OPENMP_ENVIRONMENT | {"RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0"}  # an unused process


def start_ray(address: str, preload: str, cleanup: ExitStack) -> None:
    """Connect this process to Ray, importing the module `preload` meanwhile. Closing `cleanup` disconnects it."""
    is_embedded = address == EMBEDDED_ADDRESS
    variables = {name: os.environ.get(name, value) for name, value in _DEFAULT_ENVIRONMENT.items()}
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if is_embedded:
        logger.info("starting Ray")
        variables |= {private.NETWORK_VARIABLE: "0"} | _shorten_temporary_path(cleanup)
        options |= {"num_cpus": machine.count_cores(), "include_dashboard": False}
    for name, value in (variables | _REQUIRED_ENVIRONMENT).items():
        cleanup.callback(_restore_variable, name, os.environ.get(name))
        os.environ[name] = value
    import ray

    cleanup.callback(ray.shutdown)
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    with private.restrict_network_access(), ThreadPoolExecutor(1) as pool:
        pool.submit(import_module, preload)
        try:
            _check_cluster_membership(address)
            ray.init(address, **options)
        except Exception as error:  # Ray raises a bare Exception when it times out on a busy machine
            failure = "Ray did not start" if is_embedded else f"cannot join the Ray cluster at {address}"
            cause = str(error).strip().partition("\n")[0]
            if cause.startswith("No node info found"):  # this machine is a node of another cluster
                cause = OUTSIDE_CLUSTER_MESSAGE.format(address=address)
            raise PipelineError(f"{failure}: {cause}") from error
    if sigterm_handler and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, sigterm_handler)  # Ray's handler prints a stack dump and skips clean-up


def _check_cluster_membership(address: str) -> None:
    """For HOST:PORT, fail at once if nothing listens or if no node runs here. Ray would wait a minute or more."""
    if endpoint := re.fullmatch(r"\[?([^/\]]+)]?:(\d+)", address):
        socket.create_connection((endpoint[1], int(endpoint[2])), CONNECT_TIMEOUT_SECONDS).close()
        if not private.has_local_node():
            raise ConnectionError(OUTSIDE_CLUSTER_MESSAGE.format(address=address))


def _shorten_temporary_path(cleanup: ExitStack) -> dict[str, str]:
    """Return the variables that make Ray reach a long temporary directory through a short symbolic link."""
    default_directory = os.environ.get("TMPDIR", "") if sys.platform == "linux" else ""
    directory = os.environ.get("RAY_TMPDIR", default_directory)
    if len(os.fsencode(directory)) <= MAX_TEMPORARY_PATH_BYTES:
        return {}
    link = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "link")
    os.makedirs(directory, exist_ok=True)
    link.symlink_to(os.path.abspath(directory))
    return {"RAY_TMPDIR": str(link)}


def _restore_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
