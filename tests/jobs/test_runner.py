"""A step with unchanged inputs changes nothing, and a step with changed inputs leaves no stale result."""

import polars as pl
import pytest

import pipeline
from pipeline.errors import RunError
from pipeline.jobs.synthetic import generate_sketches
from tests.factories import write_ndjson
from tests.in_process import run_loops_in_process
from tests.runs.files import read_modification_times

DRAWINGS = [drawing for drawing in generate_sketches(12) if drawing.label in ("sun", "car")]
EXTRACT = '{command = "extract", sources = ["sketches.ndjson"], features = ["geometry"]}'
ANNOTATE = '{command = "annotate", table = "first.csv"}'
SPLIT = '{command = "split", shares = "50/25/25"}'
TRAIN = '{command = "train", model = "gru", out = "gru", epochs = 1, hidden = 2, seeds = [0, 1]}'
COMBINE = '{command = "combine", runs = ["gru-*"], out = "ensemble"}'
EVALUATE = '{command = "evaluate", runs = ["gru-0", "ensemble"], out = "report"}'


@pytest.fixture
def run_job(tmp_path):
    def run(*steps, **options):
        (tmp_path / "job.toml").write_text(f"step = [{', '.join([EXTRACT, *steps])}]")
        with run_loops_in_process():
            return pipeline.run(tmp_path / "job.toml", data=tmp_path, out=tmp_path / "out", **options)

    write_ndjson(tmp_path / "sketches.ndjson", DRAWINGS[:-3])
    (tmp_path / "first.csv").write_text("id,label\nsun-0-0,car\n")
    return run


def read_column(directory, column):
    return dict(pipeline.open(directory / "out/store").drawings().select("id", column).collect().iter_rows())


def test_finished_job_changes_nothing_and_changed_run_renews_report(run_job, tmp_path):
    first = run_job(ANNOTATE, SPLIT, TRAIN, COMBINE, EVALUATE)
    before = read_modification_times(tmp_path / "out")
    second = run_job(ANNOTATE, SPLIT, TRAIN, COMBINE, EVALUATE)
    assert read_modification_times(tmp_path / "out") == before
    for expected, actual in zip(first[-1], second[-1], strict=True):
        assert actual.accuracy == expected.accuracy
        assert actual.predictions.equals(expected.predictions)
    (tmp_path / "out/report/report.html").unlink()
    run_job(ANNOTATE, SPLIT, TRAIN, COMBINE, EVALUATE)
    assert (tmp_path / "out/report/report.html").exists()
    third = run_job(ANNOTATE, SPLIT, TRAIN.replace("hidden = 2", "hidden = 3"), COMBINE, EVALUATE, replace=True)
    assert not third[-1][0].predictions.equals(first[-1][0].predictions)


def test_repeated_job_keeps_later_corrections_and_splits(run_job, tmp_path):
    run_job(ANNOTATE, SPLIT)
    pipeline.open(tmp_path / "out/store").annotate(pl.DataFrame({"id": ["sun-0-0"], "label": ["moon"]}))
    splits = read_column(tmp_path, "split")
    write_ndjson(tmp_path / "sketches.ndjson", DRAWINGS)
    run_job(ANNOTATE, SPLIT)
    assert read_column(tmp_path, "label")["sun-0-0"] == "moon"
    assert read_column(tmp_path, "split").items() > splits.items()


def test_step_that_returns_to_earlier_inputs_is_applied(run_job, tmp_path):
    splits = []
    for label, seed in (("car", 0), ("moon", 1), ("car", 0)):
        (tmp_path / "first.csv").write_text(f"id,label\nsun-0-0,{label}\n")
        run_job(ANNOTATE, f'{{command = "split", seed = {seed}}}')
        assert read_column(tmp_path, "label")["sun-0-0"] == label
        splits.append(read_column(tmp_path, "split"))
    assert splits[0] == splits[2] != splits[1]


def test_later_step_still_overrides_changed_earlier_step(run_job, tmp_path):
    (tmp_path / "second.csv").write_text("id,label\nsun-0-0,star\n")
    steps = ANNOTATE, SPLIT, ANNOTATE.replace("first", "second")
    run_job(*steps)
    splits = read_column(tmp_path, "split")
    (tmp_path / "first.csv").write_text("id,label\nsun-0-0,moon\nsun-0-1,moon\n")
    run_job(*steps)
    assert read_column(tmp_path, "label").items() >= {"sun-0-0": "star", "sun-0-1": "moon"}.items()
    assert read_column(tmp_path, "split") == splits


def test_key_deleted_from_job_takes_its_default(run_job):
    step = '{command = "train", model = "gru", out = "gru", epochs = 1, hidden = 2, seed = 7}'
    run_job(step)
    with pytest.raises(RunError, match="seed 7, not 0"):
        run_job(step.replace(", seed = 7", ""))
    assert run_job(step.replace(", seed = 7", ""), replace=True)[-1].record.options.seed == 0
