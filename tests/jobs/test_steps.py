import json
import tomllib

import jsonschema
import numpy as np
import pytest

import pipeline
from pipeline.drawing import Drawing, Ink
from pipeline.jobs import demo
from pipeline.jobs.options import JobOptions
from pipeline.jobs.runner import run_steps
from pipeline.jobs.steps import JobStep, build_job_schema, plan_steps
from pipeline.jobs.synthetic import generate_pages, generate_sketches
from pipeline.writers import format_inkml, format_svg
from scripts.generate_schemas import generate_schemas
from tests.factories import ROOT, write_ndjson
from tests.in_process import run_loops_in_process


def test_schemas_match_code():
    assert {path.name: path.read_text() for path in (ROOT / "schemas").iterdir()} == generate_schemas()


@pytest.mark.parametrize("path", sorted((ROOT / "jobs").iterdir()), ids=lambda path: path.name)
def test_every_job_matches_schema_and_can_be_planned(path):
    document = tomllib.loads(path.read_text())
    jsonschema.validate(document, build_job_schema())
    assert len(plan_steps(JobOptions.from_dict({"job": path}))) >= len(document["step"])


def test_error_in_later_step_is_found_before_first_step_starts(cli, sketches, tmp_path):
    steps = f'[[step]]\ncommand = "ingest"\nsources = ["{sketches}"]\n[[step]]\ncommand = "train"\n'
    (tmp_path / "a.toml").write_text(steps + 'model = "gru"\nout = "r"\nepoks = 3')
    result = cli("run", tmp_path / "a.toml", "--out", tmp_path / "out")
    assert (result.status, (tmp_path / "out").exists()) == (2, False)
    assert "step 2: epoks: no such option" in result.err


def test_options_of_run_are_forwarded_to_steps_that_have_them():
    job = JobOptions.from_dict({"job": ROOT / "jobs/best.toml", "trust_code": True, "executor": "local"})
    steps = plan_steps(job)
    assert all(step.options.executor == "local" for step in steps)
    assert {step.command for step in steps if getattr(step.options, "trust_code", False)} == {
        "train",
        "combine",
        "evaluate",
    }


def run_reduced_job(name, directory, **options):
    """Run a job's own steps, with each model reduced to one epoch, eight units and one seed."""
    job = JobOptions.from_dict({"job": ROOT / "jobs" / name, "data": directory, "out": directory / "out"} | options)
    steps = []
    for command, step in plan_steps(job):
        updates = {}
        if command == "train":
            updates = {"epochs": 1} | ({} if step.model == "alexnet" else {"hidden": 8})
        elif command == "evaluate":
            updates = {"runs": [run for run in step.runs if not run.endswith(("-1", "-2"))]}
        if command != "train" or step.seed == 0:
            steps.append(JobStep(command, step.model_copy(update=updates)))
    with run_loops_in_process():
        list(run_steps(steps, job))
    return json.loads((directory / "out/report/metrics.json").read_text())["runs"]


def test_job_of_sketch_paper_gives_six_rows_and_both_curves(tmp_path):
    (tmp_path / "splits").mkdir()
    for drawing in generate_sketches(3):
        if drawing.label in ("fish", "car"):
            path = tmp_path / f"tu-berlin/{drawing.label}/{drawing.id}.svg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(format_svg(drawing.ink))
    for index, split in enumerate(("train", "val", "test")):
        (tmp_path / f"splits/tu-berlin-{split}.txt").write_text(f"fish/fish-0-{index}.svg\ncar/car-0-{index}.svg\n")
    rows = run_reduced_job("tu-berlin-160.toml", tmp_path, weights="random")
    assert [row["model"] for row in rows] == ["gru", "lstm", "sketchcnn", "alexnet", "lstm", "gru"]
    assert all(row["drawings"] == 2 and len(row["completion"]) == len(row["live_completion"]) == 5 for row in rows)


def test_job_of_text_paper_gives_its_tables(tmp_path):
    for index, page in enumerate(generate_pages(4)):
        (tmp_path / f"{page.id}.inkml").write_text(format_inkml(page.ink, page.stroke_labels))
        (tmp_path / f"{index}.set").write_text(f"{page.id}.inkml\n")
    rows = run_reduced_job("iamondo.toml", tmp_path)
    assert [row["model"] for row in rows] == ["blstm", "context", "blstm", "blstm", "brnn", "brnn", "context"]
    assert all(row.keys() >= {"single", "pairs", "context", "rules"} for row in rows if row["model"] != "context")


def test_demo_runs_and_second_run_does_no_work(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "SKETCHES_PER_LABEL", 8)
    monkeypatch.setattr(demo, "PAGE_COUNT", 8)
    first = cli("demo", tmp_path)
    second = cli("demo", tmp_path)
    assert first.status == second.status == 0
    assert "Accuracy on test" in first.out
    assert "active_features" in first.out
    assert "seeded random weights" in first.err
    assert f"pipeline serve {tmp_path}/runs/gru" in first.err
    assert second.err.count("computed 0 rows") == second.err.count("already trained") == 2


def test_best_recipe_distinguishes_mirrored_classes(tmp_path):
    rng = np.random.default_rng(0)
    arc = np.linspace(-1, 1, 12)
    brackets = [
        Drawing(Ink.from_strokes([rng.normal([sign * 25 * arc**2, 60 * arc])]), f"{label}{index}", label)
        for label, sign in (("open", 1), ("close", -1))
        for index in range(40)
    ]
    data = write_ndjson(tmp_path / "brackets.ndjson", brackets)
    job = JobOptions.from_dict({"job": ROOT / "jobs/best.toml", "data": data, "out": tmp_path})
    updates = {"train": {"epochs": 4, "batch_size": 16}}
    steps = [JobStep(command, step.model_copy(update=updates.get(command))) for command, step in plan_steps(job)]
    with run_loops_in_process():
        list(run_steps(steps, job))
    assert pipeline.evaluate(tmp_path / "runs/mirrored").accuracy < 1
    assert pipeline.evaluate(tmp_path / "runs/best").accuracy == 1
