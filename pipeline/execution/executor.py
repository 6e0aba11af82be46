"""The interface that each execution back end implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pipeline.execution.backlog import Backlog, TaskContext
from pipeline.execution.machine import NodeReport
from pipeline.io.locations import Directory
from pipeline.io.progress import format_count

if TYPE_CHECKING:
    from pipeline.execution.distributed import Worker

TaskFunction = Callable[[list[Any], TaskContext], Any]
TrainingLoop = Callable[["Worker"], None]

MAX_CORES_PER_TRAINING_WORKER = 16


class WorkerLostError(Exception):
    """A worker process died, or its node became unreachable. The work can be retried."""


class Executor(ABC):
    """Runs picklable functions in other processes, so that a crash in one does not end the caller.

    An exception in a function is raised in the caller with its own type, and its log messages are logged there.
    """

    @abstractmethod
    def run_tasks(
        self, function: TaskFunction, backlog: Backlog, batch_size: int, devices: Sequence[str]
    ) -> Iterator[tuple[list[Any], Any]]:
        """Call `function` on batches from `backlog` until it is empty, and yield each batch's items and result."""

    @abstractmethod
    def run_training(self, loop: TrainingLoop, directory: Directory, worker_count: int, use_gpus: bool) -> None:
        """Run `loop` once on each worker, or raise `WorkerLostError`. Temporary files go below `directory`."""

    @abstractmethod
    def count_slots(self, devices: Sequence[str]) -> dict[str, int]:
        """Return how many tasks can run concurrently on each of `devices` that would be used."""

    @abstractmethod
    def has_gpu(self, wait_for_count: int = 0) -> bool:
        """Return whether a GPU is present. A back end that can scale first waits for `wait_for_count` of them."""

    @abstractmethod
    def probe_gpu(self) -> str | None:
        """Return the reason why torch cannot use the GPU, or None."""

    @abstractmethod
    def inspect_nodes(self, urls: Sequence[str], writable_url: str | None) -> list[NodeReport]:
        """Report each node's resources and code version, and whether it can read `urls` and write to `writable_url`."""

    @abstractmethod
    def close(self) -> None:
        """Stop the processes that this executor started."""


def describe_training_workers(worker_count: int, device: str, core_count: int) -> str:
    """Return the message that announces a training attempt."""
    resources = "a GPU" if device == "cuda" else format_count(core_count, "CPU core")
    return f"training on {format_count(worker_count, 'worker')} with {resources}{' each' if worker_count > 1 else ''}"
