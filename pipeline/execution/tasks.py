"""Running one function over many items, with the same results and retries on every executor."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from pipeline.execution.backlog import Backlog, TaskContext
from pipeline.execution.session import select_executor
from pipeline.io.progress import format_count

__all__ = ["TaskContext", "describe_resources", "run_tasks"]

Item = TypeVar("Item")
Result = TypeVar("Result")

RAY_START_SECONDS = 7


def run_tasks(
    function: Callable[[list[Item], TaskContext], Result],
    items: Sequence[Item],
    *,
    estimated_seconds: float = math.inf,
    batch_size: int = 1,
    devices: Sequence[str] = ("cpu",),
) -> Iterator[tuple[list[Item], Result]]:
    """Call `function` on batches of `items`, and yield each batch with its result, in any order.

    Args:
        function: Must be picklable. It is sent to each worker once, with all the values that it binds.
        items: The units of work.
        estimated_seconds: The duration of all the work on one core, from which `--executor auto` chooses.
        batch_size: The maximum number of items in a CPU task.
        devices: The result of `devices.select_devices`.
    """
    if items:
        executor = select_executor(estimated_seconds, RAY_START_SECONDS)
        yield from executor.run_tasks(function, Backlog(items), batch_size, devices)


def describe_resources(estimated_seconds: float, devices: Sequence[str]) -> str:
    """Describe what `run_tasks` would use, such as "2 GPUs and 4 CPU cores"."""
    slots = select_executor(estimated_seconds, RAY_START_SECONDS).count_slots(devices)
    return " and ".join(format_count(count, "GPU" if name == "cuda" else "CPU core") for name, count in slots.items())
