"""A queue in an actor on the driver's node, whose contents survive the worker that added them."""

from collections import deque
from typing import Any

import ray


class _QueueActor:
    def __init__(self, max_length: int | None) -> None:
        self._values: deque[Any] = deque(maxlen=max_length)

    def append_value(self, value: Any) -> None:
        self._values.append(value)

    def drain_values(self) -> list[Any]:
        return [self._values.popleft() for _ in range(len(self._values))]


class DriverQueue:
    """Workers call `put_value`, and the driver calls `take_values`. Only the last `max_length` values are kept."""

    def __init__(self, max_length: int | None = None) -> None:
        this_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        actor_class: Any = ray.remote(_QueueActor)
        options = {"num_cpus": 0, "label_selector": this_node, "max_restarts": -1, "max_task_retries": 3}
        self._actor = actor_class.options(**options).remote(max_length)

    def put_value(self, value: Any) -> None:
        """Add `value`, and return once the actor has it."""
        ray.get(self._actor.append_value.remote(value))

    def take_values(self) -> list[Any]:
        """Remove and return all values, oldest first."""
        return ray.get(self._actor.drain_values.remote())
