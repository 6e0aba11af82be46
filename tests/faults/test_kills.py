import json
import os
import signal
import subprocess

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipeline
from pipeline.runs.run import Run
from tests.factories import ROOT, make_drawing, read_store_contents, write_ndjson
from tests.faults.cluster import read_history
from tests.faults.processes import (
    EXECUTORS,
    create_environment_with_path,
    kill_processes,
    run_command,
    start_command,
    wait_until,
)
from tests.faults.soak import FEATURE_OPTIONS, FEATURES, Soak

pytestmark = pytest.mark.faults


@pytest.fixture(scope="module")
def soak(tmp_path_factory):
    return Soak(tmp_path_factory.mktemp("soak"))


@pytest.mark.parametrize("seed", range(6))
def test_killed_extraction_resumes_to_reference_result(soak, seed):
    target, stage = soak.kill_and_resume(seed)
    assert target != "worker" or stage == "finished"


@pytest.mark.parametrize(
    ("signal_number", "executor"), [(signal.SIGINT, "ray"), (signal.SIGTERM, "ray"), (signal.SIGINT, "local")]
)
def test_ctrl_c_leaves_no_process(soak, tmp_path, signal_number, executor):
    arguments = "extract", soak.source, "--store", tmp_path / "s", "--weights", "random"
    with start_command(*arguments, "--executor", executor) as command:
        wait_until(lambda: list(tmp_path.glob("s/features/*/commits/*")))
        (os.killpg if signal_number == signal.SIGINT else os.kill)(command.pid, signal_number)
        assert "Traceback" not in command.wait_for_exit(130)[1]
        wait_until(lambda: not command.list_processes(), 20)
    assert not list(tmp_path.glob("s/writers/*"))


def test_concurrent_extractions_both_finish(soak, tmp_path):
    arguments = "extract", soak.source, "--store", tmp_path / "s", *FEATURE_OPTIONS
    with start_command(*arguments) as first, start_command(*arguments) as second:
        first.wait_for_exit()
        second.wait_for_exit()
    assert_frame_equal(read_store_contents(tmp_path / "s", *FEATURES), soak.expected)


@pytest.fixture
def run_with_mounts(tmp_path):
    """Return a function that runs a shell script in `tmp_path`, in a private mount namespace."""
    unshare = ["unshare", "--mount", "--map-root-user", "sh", "-ec"]
    if subprocess.run([*unshare, 'mount -t tmpfs none "$0"', tmp_path], capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted here")
    return lambda script, *arguments: run_command(f'cd "$0"\n{script}', tmp_path, *arguments, program=unshare)


def test_full_disk_is_an_error_and_extraction_resumes(soak, tmp_path, run_with_mounts):
    script = f"""
        mkdir disk; mount -t tmpfs -o size=4m none disk
        pipeline extract "$1" --store disk/s {" ".join(FEATURE_OPTIONS)} || echo "status $?"
        cp -r disk/s s"""
    out, err = run_with_mounts(script, soak.source)
    assert out == "status 1\n" and "No space left on device" in err.splitlines()[-1] and "Traceback" not in err
    assert 0 < pipeline.extract(soak.source, tmp_path / "s", features=FEATURES).computed < 2 * len(soak.expected)
    assert_frame_equal(read_store_contents(tmp_path / "s", *FEATURES), soak.expected)


def test_remove_and_gc_free_space_on_full_disk(tmp_path, run_with_mounts):
    for name, seeds in {"a": range(300), "b": range(300, 900)}.items():
        source = write_ndjson(tmp_path / f"{name}.ndjson", map(make_drawing, seeds))
        pipeline.extract(source, tmp_path / "full", features="geometry")
    pipeline.open(tmp_path / "full").gc()  # so that only the removal can free space
    script = """
        mkdir disk; mount -t tmpfs -o size=4m none disk; cp -r full disk/s
        cat /dev/zero > disk/filler || true
        pipeline remove disk/s --source b.ndjson
        cat /dev/zero >> disk/filler || true
        pipeline gc disk/s
        head -c 200000 /dev/zero > disk/probe
        cp -r disk/s s"""
    assert "the disk is full" in run_with_mounts(script)[1]
    expected = read_store_contents(tmp_path / "full", "geometry").filter(pl.col("id").cast(int) < 300)
    assert_frame_equal(read_store_contents(tmp_path / "s", "geometry"), expected)
    assert not pipeline.open(tmp_path / "s").verify().damaged


def test_format_1_store_and_runs_open_on_read_only_disk(run_with_mounts):
    script = """
        mkdir disk; mount -t tmpfs none disk; cp -r "$1"/* disk; mount -o remount,ro disk
        pipeline verify disk/store >&2
        pipeline train gru --store disk/store --out disk/gru
        pipeline evaluate disk/gru --store disk/store --out report --json"""
    fixture = ROOT / "tests/fixtures/version-1"
    out, err = run_with_mounts(script, fixture)
    assert json.loads(out)["accuracy"] == json.loads((fixture / "expected.json").read_text())["accuracy"]["gru"]
    assert "already trained" in err


CRASH_INJECTION = """
import os, sys
if any("default_worker" in argument or "execution.local.child" in argument for argument in sys.orig_argv):
    import numpy as np
    from pipeline.features.geometry import page
    from pipeline.sources.parsing import drawing_records

    def inject_crash(module, name, should_crash):
        function = getattr(module, name)
        setattr(module, name, lambda *values: os.kill(os.getpid(), 9) if should_crash(*values) else function(*values))

    inject_crash(drawing_records, "collect_fields", lambda _, records, __: any(row["key_id"] == "3" for row in records))
    inject_crash(page, "measure_page", lambda inks, index: np.diff(inks.drawing_offsets)[index] == 13)
"""


@pytest.mark.parametrize("executor", EXECUTORS)
def test_records_that_crash_workers_are_rejected(tmp_path, executor):
    (tmp_path / "sitecustomize.py").write_text(CRASH_INJECTION)
    source = write_ndjson(
        tmp_path / "a.ndjson", [make_drawing(seed, stroke_count=13 if seed == 6 else 3) for seed in range(9)]
    )
    arguments = "extract", source, "--store", tmp_path / "s", "--features", "geometry"
    run_command(*arguments, "--executor", executor, status=3, env=create_environment_with_path(tmp_path))
    rejects = pipeline.open(tmp_path / "s").rejects().collect()
    assert sorted(rejects["position"]) == ["id 6", "line 4"] and all(
        "worker died" in reason for reason in rejects["reason"]
    )
    contents = read_store_contents(tmp_path / "s", "geometry")
    assert (contents["id"].n_unique(), contents["geometry"].null_count()) == (8, 13)
    assert pipeline.extract(source, tmp_path / "s", features="geometry").drawings == 9
    assert read_store_contents(tmp_path / "s", "geometry")["geometry"].null_count() == 0


def test_killed_training_resumes_to_identical_weights(tiny_store, tmp_path):
    """Training starts on Ray Train and resumes in the child process."""
    options = {"features": "geometry", "epochs": 40, "hidden": 16, "batch_size": 4}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    with start_command(
        "train", "gru", "--store", tiny_store, "--out", tmp_path / "run", *flags, "--executor", "ray"
    ) as command:
        wait_until(lambda: len(read_history(tmp_path / "run")) >= 3)
        kill_processes(command.list_processes())
    initial_history = read_history(tmp_path / "run")
    resumed, uninterrupted = (
        pipeline.train("gru", tiny_store, tmp_path / name, **options) for name in ("run", "other")
    )
    assert len(initial_history) < 40 and read_history(tmp_path / "run")[: len(initial_history)] == initial_history
    assert resumed.record.model == uninterrupted.record.model == Run.open_finished(tmp_path / "run").record.model


@pytest.mark.parametrize("executor", EXECUTORS)
def test_ctrl_c_in_training_leaves_no_process(tiny_store, tmp_path, executor):
    arguments = "--store", tiny_store, "--out", tmp_path / "run", "--features", "geometry", "--epochs", 9999
    with start_command("train", "gru", *arguments, "--executor", executor) as command:
        wait_until((tmp_path / "run/checkpoint.pt").exists)
        os.killpg(command.pid, signal.SIGINT)
        assert "Traceback" not in command.wait_for_exit(130)[1]
        wait_until(lambda: not command.list_processes(), 20)
