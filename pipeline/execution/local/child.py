"""A child process that runs calls one at a time, so that a crash in a call does not end the caller.

The child is a new interpreter. A fork would inherit the locks of polars' and torch's threads, multiprocessing's spawn
would run the user's script again, and loky starts two more interpreters to track resources.
"""

import importlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from pipeline.execution.executor import WorkerLostError
from pipeline.execution.machine import OPENMP_ENVIRONMENT
from pipeline.execution.outcomes import LogMessage, Outcome, forward_logs

POLL_INTERVAL_SECONDS = 0.1
_PROGRAM = "import sys; sys.path[:] = {path!r}; from {module} import serve_calls; serve_calls{arguments!r}"

# Used only in the child.
_parent_connection: Connection
_send_lock = threading.Lock()


@dataclass(frozen=True)
class _KeyReport:
    key: Hashable


class ChildCrashError(WorkerLostError):
    """The child ended during a call. `last_key` is the last key that the call passed to `report_key`."""

    def __init__(self, cause: str, last_key: Hashable) -> None:
        super().__init__(cause)
        self.last_key = last_key


class ChildProcess:
    """The parent's side. The process starts on first use, and again after a crash."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._open_files = ExitStack()

    def start(self, preload: Sequence[str] = ()) -> None:
        """Start the child unless it is running. It imports the modules `preload` while the caller continues."""
        with self._lock:
            if self._process and self._process.poll() is None:
                return
            self.stop()
            self._get_last_function: Callable[[], Any] = lambda: None  # a weak reference to what the child holds
            parent_socket, child_socket = socket.socketpair()
            self._open_files.enter_context(parent_socket).settimeout(None)
            # Requests are pickled to a stream, which unlike a Connection does not copy large arrays.
            self._requests = self._open_files.enter_context(parent_socket.makefile("wb"))
            self._replies = self._open_files.enter_context(Connection(os.dup(parent_socket.fileno())))
            self._stderr = self._open_files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            arguments = child_socket.fileno(), os.getpid(), list(preload)
            program = _PROGRAM.format(path=list(map(os.path.abspath, sys.path)), module=__name__, arguments=arguments)
            with child_socket:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", program],
                    # One thread, as in a Ray task, so that floating-point sums are equal on both executors.
                    env=OPENMP_ENVIRONMENT | {"OMP_NUM_THREADS": "1"} | os.environ,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=self._stderr,
                    pass_fds=[child_socket.fileno()],
                    start_new_session=True,  # Ctrl-C reaches only the parent, which kills the child's process group
                )

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` in the child, and return its result. Consecutive calls send the same function only once."""
        with self._lock:
            self.start()
            last_key = None
            try:
                self._send_request(function, arguments)
                while not isinstance(reply := self._receive_reply(), Outcome):
                    if isinstance(reply, LogMessage):
                        reply.replay()
                    else:
                        last_key = reply.key
            except (OSError, EOFError):
                cause = self._describe_exit()
                self.stop()
                raise ChildCrashError(cause, last_key) from None
            except BaseException:
                self.stop()
                raise
        return reply.get_value()

    def stop(self) -> None:
        """Kill the child and its descendants."""
        process = self._process
        self._process = None
        if process:
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses to signal a group of zombies
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        with suppress(OSError):  # flushing an unsent request fails
            self._open_files.close()

    def stop_if_idle(self) -> None:
        """Stop the child, unless another thread is in a call."""
        if self._lock.acquire(blocking=False):
            try:
                self.stop()
            finally:
                self._lock.release()

    def _send_request(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        pickle.dump(
            (None if self._get_last_function() is function else function, arguments), self._requests, protocol=5
        )
        self._requests.flush()
        self._get_last_function = weakref.ref(function)

    def _receive_reply(self) -> Outcome | LogMessage | _KeyReport:
        # Polled, because polars installs a SIGINT handler that restarts a blocking wait.
        while not self._replies.poll(POLL_INTERVAL_SECONDS):
            if self._process and self._process.poll() is not None and not self._replies.poll():
                raise EOFError  # a fork of the dead child may keep the socket open
        return self._replies.recv()

    def _describe_exit(self) -> str:
        assert self._process is not None
        with suppress(subprocess.TimeoutExpired):
            if (status := self._process.wait(5)) < 0:
                return f"signal {-status}"
        self._stderr.seek(0)
        return self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2] or "it exited"


def report_key(key: Hashable) -> None:
    """In the child: tell the parent which record is processed next."""
    _send_reply(_KeyReport(key))


def serve_calls(descriptor: int, parent_pid: int, preload: list[str]) -> None:
    """The child's main function."""
    global _parent_connection
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    os.set_inheritable(descriptor, False)
    _parent_connection = Connection(descriptor)
    for module in preload:
        with suppress(Exception):  # the call that needs the module reports the error
            importlib.import_module(module)
    function: Any = None
    with open(descriptor, "rb", closefd=False) as requests:
        while True:
            new_function, arguments = pickle.load(requests)
            function = new_function or function
            with forward_logs(_send_reply):
                _send_reply(Outcome.from_call(function, *arguments))


def _send_reply(reply: Outcome | LogMessage | _KeyReport) -> None:
    with _send_lock:
        _parent_connection.send(reply)


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(2 * POLL_INTERVAL_SECONDS)
    os.killpg(0, signal.SIGKILL)
