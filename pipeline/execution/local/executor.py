"""`Executor` on one child process, which starts much faster than Ray."""

import logging
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pipeline.errors import UsageError
from pipeline.execution import machine
from pipeline.execution.backlog import Backlog, TaskContext
from pipeline.execution.executor import (
    MAX_CORES_PER_TRAINING_WORKER,
    Executor,
    TaskFunction,
    TrainingLoop,
    describe_training_workers,
)
from pipeline.execution.local.child import ChildCrashError, ChildProcess, report_key
from pipeline.io.locations import Directory
from pipeline.plugins import get_code_version

logger = logging.getLogger(__name__)


class LocalExecutor(Executor):
    """Runs one task or training worker at a time. A CPU task gets one core; a GPU task or training worker gets all."""

    def __init__(self) -> None:
        self.child = ChildProcess()

    def run_tasks(
        self, function: TaskFunction, backlog: Backlog, batch_size: int, devices: Sequence[str]
    ) -> Iterator[tuple[list[Any], Any]]:
        (device,) = self.count_slots(devices)
        core_count = machine.count_cores() if device == "cuda" else 1
        with self._release_device_afterwards(device):
            while backlog:
                batch = backlog.take_batch(max(batch_size, core_count))
                context = TaskContext(
                    device, core_count, batch.skipped_keys, report_key if batch.needs_tracking else None
                )
                try:
                    result = self.child.call(function, batch.items, context)
                except ChildCrashError as crash:
                    backlog.record_crash(batch, crash.last_key, str(crash))
                else:
                    yield batch.items, result

    def run_training(self, loop: TrainingLoop, directory: Directory, worker_count: int, use_gpus: bool) -> None:
        if worker_count > 1:
            raise UsageError(f"--workers {worker_count} needs Ray, but --executor is local")
        device = "cuda" if use_gpus else "cpu"
        core_count = min(machine.count_cores(), MAX_CORES_PER_TRAINING_WORKER)
        logger.info(describe_training_workers(1, device, core_count))
        with self._release_device_afterwards(device):
            self.child.call(_run_single_worker, loop, device, core_count)

    def count_slots(self, devices: Sequence[str]) -> dict[str, int]:
        return {"cuda" if "cuda" in devices else "cpu": 1}

    def has_gpu(self, wait_for_count: int = 0) -> bool:
        return machine.count_gpus() > 0

    def probe_gpu(self) -> str | None:
        return self.child.call(machine.probe_cuda)

    def inspect_nodes(self, urls: Sequence[str], writable_url: str | None) -> list[machine.NodeReport]:
        report = machine.NodeReport(
            node=socket.gethostname(),
            resources={"CPU": machine.count_cores(), "GPU": machine.count_gpus(), "memory": machine.get_memory_limit()},
            version=get_code_version(),
            faults=self.child.call(machine.find_access_errors, urls, writable_url),
        )
        return [report]

    def close(self) -> None:
        self.child.stop()

    @contextmanager
    def _release_device_afterwards(self, device: str) -> Iterator[None]:
        try:
            yield
        finally:
            if device == "cuda":
                self.child.stop_if_idle()  # a process frees all its GPU memory only when it exits


def _run_single_worker(loop: TrainingLoop, device: str, core_count: int) -> None:
    import torch

    from pipeline.execution.distributed import Worker

    thread_count = torch.get_num_threads()
    try:
        loop(Worker(0, 1, device, core_count))
    finally:
        torch.set_num_threads(thread_count)  # for the tasks that this process runs next
