import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.errors import StorageError
from pipeline.io.locations import Directory
from pipeline.store import writer
from pipeline.store.format import manifests


@pytest.fixture
def directory(tmp_path):
    directory = Directory.from_path(tmp_path / "s")
    manifests.initialize_store(directory)
    return directory


def test_slow_commit_is_not_starved_by_back_to_back_commits(directory):
    stop = threading.Event()
    attempts = []

    def commit_repeatedly():
        with writer.open_writer(directory) as other:
            while not stop.is_set():
                other.commit(lambda snapshot: snapshot.manifest.replace(variants=snapshot.manifest.variants + 1))

    def change_slowly(snapshot):
        """Take until the other writer has committed, or has evidently stopped to wait."""
        attempts.append(snapshot.manifest.number)
        deadline = time.monotonic() + (30 if len(attempts) == 1 else 0.5)
        while manifests.find_latest_number(directory) == attempts[-1] and time.monotonic() < deadline:
            time.sleep(0.01)
        return snapshot.manifest.replace(mirror=True)

    with ThreadPoolExecutor(1) as pool, writer.open_writer(directory) as slow:
        background = pool.submit(commit_repeatedly)
        try:
            slow.commit(change_slowly)
        finally:
            stop.set()
        background.result()
        manifest = slow.read_snapshot().manifest
    assert 2 <= len(attempts) <= 4
    assert manifest.mirror and manifest.variants == manifest.number - 1


def test_heartbeat_continues_after_an_outage(directory, monkeypatch):
    outages = [StorageError("the endpoint is unreachable"), OSError("timeout")]
    renewed = threading.Event()

    def write_after_outages(*_):
        if outages:
            raise outages.pop()
        renewed.set()

    monkeypatch.setattr(writer, "HEARTBEAT_SECONDS", 0.01)
    with writer.open_writer(directory):
        monkeypatch.setattr(Directory, "write_bytes", write_after_outages)
        assert renewed.wait(30)
