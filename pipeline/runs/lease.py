"""One writer at a time for a run.

A writer publishes a lease and then lists the others, so of two concurrent writers at least one sees the other. A
writer that was presumed dead may still be running. It is stopped by a fencing token, which it checks before it writes.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pipeline.errors import RunError
from pipeline.io.leases import Lease, hold_lease, list_leases
from pipeline.io.locations import Directory

logger = logging.getLogger(__name__)

LEASE_DIRECTORY = ".leases"
FENCING_TOKEN_FILE = f"{LEASE_DIRECTORY}/current"
HEARTBEAT_SECONDS = 10.0
TIMEOUT_SECONDS = 60.0  # for a lease of another machine


@dataclass(frozen=True)
class RunLease:
    """The exclusive right to write the run in `directory`, and its replacement. It can be sent to workers."""

    directory: Directory
    token: str

    def is_current(self) -> bool:
        try:
            return self.directory.read_bytes(FENCING_TOKEN_FILE) == self.token.encode()
        except FileNotFoundError:
            return False

    def check(self) -> None:
        """Raise an error if another writer has taken over the run."""
        if not self.is_current():
            raise RunError(f"{self.directory} was deleted or taken over by another command, so this one has stopped")


def _list_other_leases(directory: Directory, token: str) -> list[Lease]:
    return [lease for lease in list_leases(directory / LEASE_DIRECTORY) if lease.token != token]


def _wait_for_exclusive_access(directory: Directory, token: str) -> None:
    """Raise an error if another writer is alive. One on another machine is watched until it renews or expires."""
    for lease in _list_other_leases(directory, token):
        if not lease.is_local and lease.is_alive(TIMEOUT_SECONDS):
            logger.info(f"waiting up to {TIMEOUT_SECONDS:.0f} s for the lease of {lease} on {directory} to expire")
            deadline = time.monotonic() + TIMEOUT_SECONDS  # the other machine's clock may be ahead
            while lease in _list_other_leases(directory, token):
                if time.monotonic() > deadline or not lease.is_alive(TIMEOUT_SECONDS):
                    directory.delete_files([f"{LEASE_DIRECTORY}/{lease.token}"])
                time.sleep(HEARTBEAT_SECONDS / 10)
    for lease in _list_other_leases(directory, token):
        if lease.is_alive(TIMEOUT_SECONDS):
            raise RunError(f"{directory} is being written by {lease}. Wait for it, stop it, or name another --out.")
        directory.delete_files([f"{LEASE_DIRECTORY}/{lease.token}"])


@contextmanager
def acquire_run_lease(directory: Directory) -> Iterator[RunLease]:
    """Hold the lease of the run in `directory`, or raise `RunError` if another command holds it."""
    try:
        with hold_lease(directory / LEASE_DIRECTORY, HEARTBEAT_SECONDS) as token:
            _wait_for_exclusive_access(directory, token)
            lease = RunLease(directory, token)
            directory.write_bytes(FENCING_TOKEN_FILE, token.encode())
            try:
                yield lease
            finally:
                with suppress(OSError):
                    directory.delete_files([FENCING_TOKEN_FILE] if lease.is_current() else [])
    finally:
        directory.delete_empty_directories(LEASE_DIRECTORY)
