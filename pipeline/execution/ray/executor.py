"""`Executor` on Ray. The modules that import Ray are loaded only after `connect` has configured its environment."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from pipeline.execution.backlog import Backlog
from pipeline.execution.executor import Executor, TaskFunction, TrainingLoop
from pipeline.execution.machine import NodeReport
from pipeline.execution.ray.runtime import EMBEDDED_ADDRESS, start_ray
from pipeline.io.locations import Directory

__all__ = ["EMBEDDED_ADDRESS", "RayExecutor"]


class RayExecutor(Executor):
    """Runs work on the application's Ray if it has one, else on the cluster at `address` or an embedded Ray."""

    def __init__(self) -> None:
        self.address = EMBEDDED_ADDRESS
        self.is_embedded = False
        self._cleanup = ExitStack()
        self._lock = threading.Lock()

    def connect(self, preload: str = "ray") -> None:
        """Start or join Ray unless this process is connected. The module `preload` is imported during the wait."""
        with self._lock:
            if not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
                self.is_embedded = self.address == EMBEDDED_ADDRESS
                start_ray(self.address, preload, self._cleanup)

    def run_tasks(
        self, function: TaskFunction, backlog: Backlog, batch_size: int, devices: Sequence[str]
    ) -> Iterator[tuple[list[Any], Any]]:
        self.connect()
        from pipeline.execution.ray.scheduling import TaskScheduler

        return TaskScheduler(function, backlog, batch_size, devices).iterate_results()

    def run_training(self, loop: TrainingLoop, directory: Directory, worker_count: int, use_gpus: bool) -> None:
        self.connect(preload="ray.train")
        from pipeline.execution.ray.training import run_trainer

        run_trainer(loop, directory, worker_count, use_gpus)

    def count_slots(self, devices: Sequence[str]) -> dict[str, int]:
        self.connect()
        from pipeline.execution.ray.nodes import plan_pools

        return {device: pool.slot_count for device, pool in plan_pools(devices, 1).items() if pool.slot_count}

    def has_gpu(self, wait_for_count: int = 0) -> bool:
        self.connect()
        from pipeline.execution.ray.nodes import wait_for_gpus

        return wait_for_gpus(wait_for_count) > 0

    def probe_gpu(self) -> str | None:
        self.connect()
        from pipeline.execution.ray.nodes import probe_cluster_gpu

        return probe_cluster_gpu()

    def inspect_nodes(self, urls: Sequence[str], writable_url: str | None) -> list[NodeReport]:
        self.connect()
        from pipeline.execution.ray.nodes import collect_node_reports

        return collect_node_reports(urls, writable_url)

    def close(self) -> None:
        self._cleanup.close()
