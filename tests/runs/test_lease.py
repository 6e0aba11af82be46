"""A run has one writer at a time."""

import json
import subprocess
import sys
import threading
import time

import pytest

import pipeline
from pipeline.errors import RunError
from pipeline.io.locations import Directory
from pipeline.runs import lease
from pipeline.runs.run import Run
from tests.in_process import train_in_process

SMALL = {"features": "geometry", "epochs": 2, "hidden": 4}


def write_lease(directory, **fields):
    values = {"host": "node2", "machine": "node2 1", "pid": 7, "seen": time.time()} | fields
    Directory.from_path(directory).write_bytes(f".leases/{'a' * 16}", json.dumps(values).encode())


def test_other_commands_are_refused_while_training_runs(tiny_store, tmp_path):
    member = train_in_process("gru", tiny_store, tmp_path / "member", **SMALL)

    def start_other_commands(epoch):
        for options in (SMALL, SMALL | {"hidden": 6, "replace": True}):
            with pytest.raises(RunError, match=r"is being written by process \d+ on"):
                train_in_process("gru", tiny_store, tmp_path / "run", **options)
        with pytest.raises(RunError, match="is being written by"):
            pipeline.combine([member, member], tmp_path / "run", replace=True)

    run = train_in_process("gru", tiny_store, tmp_path / "run", after_epoch=start_other_commands, **SMALL)
    assert run.record.model == member.record.model
    assert not (tmp_path / "run/.leases").exists()


def test_writer_that_lost_its_lease_does_not_overwrite_replacement(tiny_store, tmp_path):
    def take_over_run(epoch):
        for path in (tmp_path / ".leases").glob("?" * 16):
            path.unlink()  # as another machine does once the lease has expired
        train_in_process("gru", tiny_store, tmp_path, replace=True, **SMALL | {"hidden": 6})

    with pytest.raises(RunError, match="taken over by another command"):
        train_in_process("gru", tiny_store, tmp_path, after_epoch=take_over_run, **SMALL)
    run = Run.open_finished(tmp_path)
    run.verify()
    assert run.record.options.hidden == 6


def test_lease_of_dead_process_is_taken_over(tmp_path):
    directory = Directory.from_path(tmp_path)
    with lease.acquire_run_lease(directory) as held:
        fields = json.loads((tmp_path / ".leases" / held.token).read_text())
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as process:
        pass
    write_lease(tmp_path, **fields | {"pid": process.pid})
    with lease.acquire_run_lease(directory) as held:
        assert held.is_current()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("clock_offset", [0, 3600])
def test_lease_of_another_machine_is_taken_over_after_timeout(tmp_path, monkeypatch, clock_offset):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.1)
    monkeypatch.setattr(lease, "TIMEOUT_SECONDS", 0.2)
    start_time = time.time()
    write_lease(tmp_path, seen=start_time + clock_offset)
    with lease.acquire_run_lease(Directory.from_path(tmp_path)):
        assert time.time() - start_time >= 0.2


def test_renewed_lease_of_another_machine_is_respected(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.1)
    write_lease(tmp_path)
    renewal = threading.Timer(0.1, write_lease, [tmp_path])
    renewal.start()
    with pytest.raises(RunError, match="process 7 on node2"), lease.acquire_run_lease(Directory.from_path(tmp_path)):
        pass
    renewal.join()
