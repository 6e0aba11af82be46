"""The queue of items that wait for a task, and the isolation of records that crash their worker."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from pipeline.errors import PipelineError

CRASHES_BEFORE_TRACKING = 2  # then the item's task reports the key of each record before processing it
CRASHES_BEFORE_SKIPPING = 2  # on the same record
MAX_CRASHES = 12  # on the same item; beyond this, no single record is the cause


@dataclass(frozen=True)
class TaskContext:
    """A task's second argument. The task calls it with a key before each record, and skips the record on False."""

    device: str = "cpu"
    core_count: int = 1
    skipped_keys: frozenset[Hashable] = frozenset()
    report_key: Callable[[Hashable], None] | None = None  # stores a key outside the worker, to survive its crash

    @property
    def is_tracking(self) -> bool:
        """Whether the task must process its records one at a time, so that a crash can be attributed to one."""
        return self.report_key is not None

    def __call__(self, key: Hashable) -> bool:
        if self.report_key is not None:
            self.report_key(None if key in self.skipped_keys else key)
        return key not in self.skipped_keys


@dataclass
class TaskBatch:
    """The items of one task. An item whose worker has crashed is retried in a batch of its own."""

    items: list[Any]
    crash_counts: Counter[Hashable] = field(default_factory=Counter)  # by the last reported key, or None

    @property
    def needs_tracking(self) -> bool:
        return self.crash_counts.total() >= CRASHES_BEFORE_TRACKING

    @property
    def skipped_keys(self) -> frozenset[Hashable]:
        return frozenset(key for key, count in self.crash_counts.items() if count >= CRASHES_BEFORE_SKIPPING) - {None}


class Backlog:
    """The items that have no result yet and are not in a running task. Retries come first."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._new_items = deque(items)
        self._retries: deque[TaskBatch] = deque()

    def __len__(self) -> int:
        return len(self._new_items) + len(self._retries)

    def take_batch(self, max_size: int) -> TaskBatch:
        """Remove and return the next batch."""
        if self._retries:
            return self._retries.popleft()
        return TaskBatch([self._new_items.popleft() for _ in range(min(max_size, len(self._new_items)))])

    def requeue_batch(self, batch: TaskBatch) -> None:
        """Queue each item of `batch` for a retry."""
        self._retries.extend(TaskBatch([item], batch.crash_counts.copy()) for item in batch.items)

    def record_crash(self, batch: TaskBatch, last_key: Hashable, cause: str) -> None:
        """Count a crash against `last_key` and requeue `batch`, or raise an error after `MAX_CRASHES`."""
        batch.crash_counts[last_key] += 1
        if batch.crash_counts.total() >= MAX_CRASHES:
            raise PipelineError(
                f"workers died {MAX_CRASHES} times on the same work ({cause}), possibly from lack of memory. "
                "Completed work is saved. Run the same command to resume."
            )
        self.requeue_batch(batch)
