"""Tasks on Ray, with a bound on the work in flight. CPU work runs as plain tasks, and GPU work in one actor per GPU."""

import math
import secrets
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import ray

from pipeline.errors import PipelineError
from pipeline.execution.backlog import Backlog, TaskBatch, TaskContext
from pipeline.execution.executor import TaskFunction
from pipeline.execution.outcomes import LogMessage, Outcome, forward_logs
from pipeline.execution.ray.nodes import ResourcePool, plan_pools
from pipeline.execution.ray.state import DriverQueue
from pipeline.plugins import get_code_version

POLL_INTERVAL_SECONDS = 1

_function_cache: dict[str, TaskFunction] = {}  # in a worker: the function that it ran last


class _SharedFunction:
    """A function in Ray's object store. A node receives it once, and each worker deserialises it once."""

    def __init__(self, function: TaskFunction) -> None:
        self._code_version = get_code_version()
        self._cache_key = secrets.token_hex(8)
        self._reference = ray.put(function)

    def __call__(self, items: list[Any], context: TaskContext) -> Any:
        if self._code_version != get_code_version():  # on a node that joined after the others were checked
            raise PipelineError(f"the node {socket.gethostname()} has another version of stroke-pipeline or a plugin")
        if self._cache_key not in _function_cache:
            _function_cache.clear()
            _function_cache[self._cache_key] = ray.get(self._reference)
        return _function_cache[self._cache_key](items, context)


def _run_task(function: _SharedFunction, items: list[Any], context: TaskContext) -> tuple[Outcome, list[LogMessage]]:
    messages: list[LogMessage] = []
    with forward_logs(messages.append):
        return Outcome.from_call(function, items, context), messages


class _GpuActor:
    run_task = staticmethod(_run_task)

    def confirm_start(self) -> None:
        pass


class _GpuActorPool:
    """Actors keep their GPU and network between tasks. Those that wait for a GPU show an autoscaler the demand."""

    def __init__(self) -> None:
        self.actors: list[Any] = []
        self.idle: list[Any] = []
        self.starting: dict[Any, Any] = {}  # by the reference that becomes ready once the actor runs
        self._options: dict[str, Any] = {}

    def scale_up(self, pool: ResourcePool, item_count: int) -> None:
        if pool.options != self._options:  # the nodes have changed, and the pending requests may never fit
            self._options = pool.options
            while self.starting:
                self.kill_actor(self.starting.popitem()[1])
        useful_count = max(min(pool.slot_count or 1, item_count), item_count // pool.batch_size)
        while len(self.actors) < min(pool.max_in_flight, useful_count):
            actor: Any = ray.remote(_GpuActor).options(**pool.options).remote()
            self.actors.append(actor)
            self.starting[actor.confirm_start.remote()] = actor

    def kill_actor(self, actor: Any) -> None:
        self.actors = [other for other in self.actors if other is not actor]
        ray.kill(actor)


@dataclass(frozen=True)
class _RunningTask:
    batch: TaskBatch
    reported_keys: DriverQueue | None  # only for a batch that needs tracking
    actor: Any  # None for a CPU task

    def get_last_key(self) -> Any:
        return next(iter(self.reported_keys.take_values()), None) if self.reported_keys else None


class TaskScheduler:
    """Runs `function` over `backlog`. The nodes are listed again at every poll interval, so new ones get work."""

    def __init__(self, function: TaskFunction, backlog: Backlog, batch_size: int, devices: Sequence[str]) -> None:
        self._function = _SharedFunction(function)
        self._backlog = backlog
        self._batch_size = batch_size
        self._devices = devices
        self._cpu_task = ray.remote(max_retries=0)(_run_task)
        self._gpu_actors = _GpuActorPool()
        self._running: dict[Any, _RunningTask] = {}

    def iterate_results(self) -> Iterator[tuple[list[Any], Any]]:
        """Yield each batch's items and result in order of completion."""
        plan_time = -math.inf
        try:
            while self._backlog or self._running:
                if time.monotonic() - plan_time > POLL_INTERVAL_SECONDS:
                    pools = plan_pools(self._devices, self._batch_size)
                    plan_time = time.monotonic()
                if "cuda" in pools:
                    self._submit_gpu_tasks(pools["cuda"])
                self._submit_cpu_tasks(pools.get("cpu"))
                references = [*self._running, *self._gpu_actors.starting]
                for reference in ray.wait(references, timeout=POLL_INTERVAL_SECONDS)[0]:
                    yield from self._collect_result(reference)
        finally:
            if ray.is_initialized():
                for reference in self._list_cpu_tasks():
                    ray.cancel(reference, force=True)
                for actor in self._gpu_actors.actors:
                    ray.kill(actor)  # a process frees all its GPU memory only when it exits

    def _list_cpu_tasks(self) -> list[Any]:
        return [reference for reference, task in self._running.items() if task.actor is None]

    def _submit_gpu_tasks(self, pool: ResourcePool) -> None:
        self._gpu_actors.scale_up(pool, len(self._backlog))
        while self._backlog and self._gpu_actors.idle:
            self._submit_task(pool, self._gpu_actors.idle.pop())

    def _submit_cpu_tasks(self, pool: ResourcePool | None) -> None:
        if pool is None:
            for reference in self._list_cpu_tasks():  # no node can run them any more
                ray.cancel(reference)
                self._backlog.requeue_batch(self._running.pop(reference).batch)
            return
        for _ in range(pool.max_in_flight - len(self._list_cpu_tasks())):
            if self._backlog:
                self._submit_task(pool, actor=None)

    def _submit_task(self, pool: ResourcePool, actor: Any) -> None:
        items_per_slot = math.ceil(len(self._backlog) / max(1, pool.slot_count))
        batch = self._backlog.take_batch(min(pool.batch_size, items_per_slot))
        reported_keys = DriverQueue(max_length=1) if batch.needs_tracking else None
        context = TaskContext(
            device="cpu" if actor is None else "cuda",
            core_count=max(1, pool.options["num_cpus"]),
            skipped_keys=batch.skipped_keys,
            report_key=reported_keys.put_value if reported_keys else None,
        )
        method = self._cpu_task.options(**pool.options) if actor is None else actor.run_task
        self._running[method.remote(self._function, batch.items, context)] = _RunningTask(batch, reported_keys, actor)

    def _collect_result(self, reference: Any) -> Iterator[tuple[list[Any], Any]]:
        """Yield the result of a finished task. A crash, or the start of an actor, yields nothing."""
        task = self._running.pop(reference, None)
        actor = task.actor if task else self._gpu_actors.starting.pop(reference)
        try:
            reply = ray.get(reference)
        except ray.exceptions.RayTaskError:  # the task could not be unpickled, so a retry would also fail
            raise
        except ray.exceptions.RayError as error:
            if actor is not None:
                self._gpu_actors.kill_actor(actor)
            if task:
                self._backlog.record_crash(task.batch, task.get_last_key(), type(error).__name__)
            return
        if actor is not None:
            self._gpu_actors.idle.append(actor)
        if task:
            outcome, messages = reply
            for message in messages:
                message.replay()
            yield task.batch.items, outcome.get_value()
