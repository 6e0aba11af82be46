"""The choice of an executor, and the lifetime of its processes. Each executor starts when it is first needed."""

import math
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from pipeline.errors import UsageError
from pipeline.execution.executor import Executor
from pipeline.execution.local.executor import LocalExecutor
from pipeline.execution.ray.executor import EMBEDDED_ADDRESS, RayExecutor
from pipeline.options import ExecutorName


@dataclass
class _ExecutionSession:
    address: str | None = None
    requests: list[ExecutorName] = field(default_factory=list)  # one for each open block of any thread, outermost first
    local: LocalExecutor = field(default_factory=LocalExecutor)
    ray: RayExecutor = field(default_factory=RayExecutor)

    def get_address(self) -> str:
        return self.address or os.environ.get("RAY_ADDRESS") or EMBEDDED_ADDRESS

    def get_requested_executor(self) -> ExecutorName:
        return next((name for name in reversed(self.requests) if name != "auto"), "auto")


_session = _ExecutionSession()
_lock = threading.RLock()


@contextmanager
def open_session(
    address: str | None = None, executor: ExecutorName = "auto", *, preload: Sequence[str] = ()
) -> Iterator[None]:
    """Share one child process and one Ray among all work in the block. They stop when the outermost block ends.

    Args:
        address: The address of a Ray cluster. Default: that of an enclosing block, `RAY_ADDRESS`, or an embedded Ray.
        executor: "local" or "ray" runs all work there. "auto" keeps the choice of an enclosing block; without one, it
            uses Ray if there is a cluster or if the work takes longer than Ray's start-up.
        preload: Modules for the child process to import while the caller plans the work.
    """
    global _session
    if executor == "local" and address not in (None, EMBEDDED_ADDRESS):
        raise UsageError("--address names a Ray cluster, but --executor is local")
    with _lock:
        _session.address = _session.address or address
        _session.requests.append(executor)
    try:
        if preload and not _uses_ray(is_long=False):
            _session.local.child.start(preload)
        yield
    finally:
        with _lock:
            requests = _session.requests
            del requests[max(index for index, name in enumerate(requests) if name == executor)]
            if not requests:
                ended_session = _session
                _session = _ExecutionSession()
                with closing(ended_session.ray):
                    ended_session.local.close()


def has_cluster() -> bool:
    """Return whether work goes to a Ray that this package did not start: one at an address, or the application's."""
    if _session.get_requested_executor() == "local" or _session.ray.is_embedded:
        return False
    return _session.get_address() != EMBEDDED_ADDRESS or ("ray" in sys.modules and sys.modules["ray"].is_initialized())


def select_executor(estimated_seconds: float = math.inf, ray_start_seconds: float = 0) -> Executor:
    """Return the executor for work that takes about `estimated_seconds` on one core."""
    assert _session.requests, "no session is open"
    if not _uses_ray(is_long=estimated_seconds > ray_start_seconds):
        return _session.local
    if estimated_seconds > ray_start_seconds:
        _session.local.child.stop_if_idle()  # its imports would slow Ray's start-up, and hold memory throughout
    return get_ray_executor()


def get_device_executor() -> Executor:
    """Return the executor that can inspect the devices: the cluster's, or else the local one, so that no Ray starts."""
    return get_ray_executor() if has_cluster() else _session.local


def get_ray_executor() -> RayExecutor:
    """Return the session's Ray executor, which connects on first use."""
    assert _session.requests, "no session is open"
    _session.ray.address = _session.get_address()
    return _session.ray


def _uses_ray(is_long: bool) -> bool:
    requested = _session.get_requested_executor()
    return is_long or has_cluster() if requested == "auto" else requested == "ray"
