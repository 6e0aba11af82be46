"""The worker's side of a training job on Ray Train."""

import os
import socket
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import psutil
import ray.train
import torch
from ray.train.collective import broadcast_from_rank_zero
from torch import distributed

from pipeline.execution.distributed import Worker, is_lost_peer_error
from pipeline.execution.executor import TrainingLoop
from pipeline.execution.outcomes import Outcome, forward_logs
from pipeline.execution.ray.state import DriverQueue

COLLECTIVE_TIMEOUT = timedelta(minutes=30)


class RayWorker(Worker):
    """A worker that reports to Ray Train."""

    def report_metrics(self, metrics: dict[str, Any]) -> None:
        _call_barrier(ray.train.report, metrics)


def run_worker(loop: TrainingLoop, device: str, core_count: int, replies: DriverQueue) -> None:
    """Join the process group and run `loop`. Log messages and the loop's exception are put in `replies`."""
    context = ray.train.get_context()
    worker = RayWorker(context.get_world_rank(), context.get_world_size(), device, core_count)
    try:
        if device == "cuda":
            from ray.train.torch import get_device

            torch.cuda.set_device(get_device())  # "cuda" must mean this worker's GPU even if it can see others
        if worker.world_size > 1:
            _init_process_group(worker)
        with forward_logs(replies.put_value):
            loop(worker)
    except Exception as error:
        # Ray Train passes on only the text of an exception, and does not distinguish it from a lost worker.
        if not is_lost_peer_error(error):
            replies.put_value(Outcome.from_error(error))
        raise


def _call_barrier(function: Callable[[Any], Any], argument: Any) -> Any:
    """Call a function of Ray Train that waits for all workers, and so fails when one is lost."""
    try:
        return function(argument)
    except Exception as error:
        raise distributed.DistNetworkError(str(error)) from error


def _init_process_group(worker: Worker) -> None:
    """Listen only on the address that Ray uses. Ray's own torch back end would listen on every interface."""
    address = ray.util.get_node_ip_address()
    for interface, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")  # without "=", the name is a prefix
    endpoint = descriptor = None
    if worker.rank == 0:
        listener = socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
        endpoint = listener.getsockname()[:2]
        descriptor = listener.detach()
    host, port = _call_barrier(broadcast_from_rank_zero, endpoint)
    store = distributed.TCPStore(  # type: ignore[attr-defined]
        host, port, worker.world_size, worker.rank == 0, COLLECTIVE_TIMEOUT, master_listen_fd=descriptor
    )
    backend = "nccl" if worker.device == "cuda" else "gloo"
    distributed.init_process_group(
        backend, store=store, rank=worker.rank, world_size=worker.world_size, timeout=COLLECTIVE_TIMEOUT
    )
