"""Leases: files that show which processes are writing to a directory. A heartbeat renews them."""

import json
import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from pipeline.errors import PipelineError
from pipeline.io.locations import Directory

_TOKEN_PATTERN = re.compile("[0-9a-f]{16}")


def _get_machine_id() -> str:
    """Return a value that is equal for processes that see each other's ids, which containers on one host do not."""
    namespace = os.stat("/proc/self/ns/pid").st_ino if psutil.LINUX else 0
    return f"{socket.gethostname()} {namespace}"


@dataclass(frozen=True)
class Lease:
    token: str  # the file's name
    host: str
    machine: str
    pid: int
    seen: float  # time of the last renewal, in seconds since the epoch

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"

    @property
    def is_local(self) -> bool:
        return self.machine == _get_machine_id()

    def is_alive(self, timeout_seconds: float) -> bool:
        """Return whether the process runs or, on another machine, has renewed the lease within `timeout_seconds`."""
        if not self.is_local:
            return time.time() - self.seen < timeout_seconds
        try:
            process = psutil.Process(self.pid)
            return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= self.seen + 2
        except psutil.NoSuchProcess:
            return False


def list_leases(directory: Directory) -> list[Lease]:
    """Return the readable leases in `directory`, whether or not they are alive."""
    leases = []
    for token in filter(_TOKEN_PATTERN.fullmatch, directory.list_names()):
        with suppress(FileNotFoundError, ValueError, TypeError):
            leases.append(Lease(token, **json.loads(directory.read_bytes(token))))
    return leases


@contextmanager
def hold_lease(directory: Directory, heartbeat_seconds: float) -> Iterator[str]:
    """Keep a lease in `directory`, renewed every `heartbeat_seconds`, and yield its token. It excludes nobody."""
    token = secrets.token_hex(8)
    owner = {"host": socket.gethostname(), "machine": _get_machine_id(), "pid": os.getpid()}
    released = threading.Event()

    def renew_lease() -> None:
        directory.write_bytes(token, json.dumps(owner | {"seen": time.time()}).encode())

    def run_heartbeat() -> None:
        while not released.wait(heartbeat_seconds):
            with suppress(OSError, PipelineError):  # the next renewal may succeed
                renew_lease()

    renew_lease()
    heartbeat = threading.Thread(target=run_heartbeat, daemon=True)
    heartbeat.start()
    try:
        yield token
    finally:
        released.set()
        heartbeat.join()
        with suppress(OSError):
            directory.delete_files([token])
