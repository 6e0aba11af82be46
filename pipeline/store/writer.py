"""Changing a store. Writers take no lock: one that loses the race for a commit computes its change again."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from pipeline.errors import StoreError
from pipeline.io import leases
from pipeline.io.locations import Directory
from pipeline.io.retries import MAX_ATTEMPTS, create_retrying
from pipeline.store import repair
from pipeline.store.format import manifests, paths
from pipeline.store.format.records import Manifest
from pipeline.store.snapshot import Snapshot

Result = TypeVar("Result")

WRITERS_DIRECTORY = "writers"
# A writer that has lost a commit holds a lease here, and others let it go first. Otherwise a stream of short
# commits would starve a long one.
WAITING_DIRECTORY = "writers/waiting"
HEARTBEAT_SECONDS = 60
LEASE_TIMEOUT_SECONDS = 3600  # after which a writer on another machine counts as dead
MAX_YIELD_SECONDS = 60
POLL_SECONDS = 0.05


class CommitConflictError(StoreError):
    """Another writer committed first."""


@dataclass(frozen=True)
class StoreWriter:
    directory: Directory
    token: str

    @property
    def staging_path(self) -> str:
        return f"staging/{self.token}"

    @property
    def lease_url(self) -> str:
        """The URL of a file that only this store has, by which a node shows that it sees the same store."""
        return self.directory.locate(f"{WRITERS_DIRECTORY}/{self.token}").url

    def read_snapshot(self) -> Snapshot:
        return Snapshot.read_latest(self.directory)

    def commit(self, change: Callable[[Snapshot], Manifest]) -> Snapshot:
        """Commit the manifest that `change` returns for the latest snapshot. `change` may be called several times."""
        waiting_token = None
        with ExitStack() as stack:
            for attempt in create_retrying(lambda error: isinstance(error, CommitConflictError)):
                with attempt:
                    if attempt.retry_state.attempt_number == 2:
                        lease = leases.hold_lease(self.directory / WAITING_DIRECTORY, HEARTBEAT_SECONDS)
                        waiting_token = stack.enter_context(lease)
                    self._yield_to_waiting_writers(waiting_token)
                    snapshot = self._try_commit(change)
        return snapshot

    def apply(self, change: Callable[[Snapshot], tuple[Snapshot, Result]]) -> Result:
        """Commit a change that also has a result, and return the result of the attempt that succeeded."""
        results = []

        def build_manifest(before: Snapshot) -> Manifest:
            after, result = change(before)
            results.append(result)
            return after.manifest

        self.commit(build_manifest)
        return results[-1]

    def _yield_to_waiting_writers(self, own_token: str | None) -> None:
        deadline = time.monotonic() + MAX_YIELD_SECONDS
        while time.monotonic() < deadline:
            waiting = sorted(leases.list_leases(self.directory / WAITING_DIRECTORY), key=lambda lease: lease.seen)
            first = next((lease for lease in waiting if lease.is_alive(2 * HEARTBEAT_SECONDS)), None)
            if first is None or first.token == own_token:
                return
            time.sleep(POLL_SECONDS)

    def _try_commit(self, change: Callable[[Snapshot], Manifest]) -> Snapshot:
        before = self.read_snapshot()
        manifest = change(before)
        if manifest == before.manifest:
            return before
        manifest = manifest.replace(number=before.manifest.number + 1)
        # A feature set's directory exists before the commit, so that its absence always means corruption.
        existing_files = paths.build_metadata_files(before.manifest)
        for path, data in paths.build_metadata_files(manifest).items():
            if path not in existing_files:
                self.directory.write_bytes(path, data)
        if not manifests.create_manifest(self.directory, manifest):
            raise CommitConflictError(
                f"other writers changed {self.directory} {MAX_ATTEMPTS} times in a row. Run this again later."
            )
        self.write_array_metadata()
        return Snapshot(self.directory, manifest)

    def write_array_metadata(self) -> None:
        """Update each zarr.json. Repeat that if another commit has changed them meanwhile, so that none is stale."""
        written: dict[str, bytes] = {}
        while (files := paths.build_metadata_files(self.read_snapshot().manifest)) != written:
            for path, data in files.items():
                if not self.directory.exists(path) or self.directory.read_bytes(path) != data:
                    self.directory.write_bytes(path, data)
            written = files


def list_active_writers(directory: Directory, own_token: str = "") -> list[leases.Lease]:
    """Return the leases of the running writers other than `own_token`."""
    writers = leases.list_leases(directory / WRITERS_DIRECTORY)
    return [lease for lease in writers if lease.token != own_token and lease.is_alive(LEASE_TIMEOUT_SECONDS)]


def _migrate(snapshot: Snapshot) -> Manifest:
    return snapshot.old_store.write_tables() if snapshot.old_store else snapshot.manifest


@contextmanager
def open_writer(directory: Directory, *, create: bool = False) -> Iterator[StoreWriter]:
    """Hold a lease, which blocks only gc. First restore corrupt tables, and migrate an older format."""
    if create:
        manifests.initialize_store(directory)
    repair.restore_corrupt_files(directory)
    snapshot = Snapshot.read_latest(directory)  # raises before anything is written into a directory that is no store
    with leases.hold_lease(directory / WRITERS_DIRECTORY, HEARTBEAT_SECONDS) as token:
        writer = StoreWriter(directory, token)
        try:
            if snapshot.old_store:
                writer.commit(_migrate)
            writer.write_array_metadata()
            yield writer
        finally:
            with suppress(OSError):
                directory.delete_tree(writer.staging_path)
