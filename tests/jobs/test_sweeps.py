import json
import statistics
import tomllib

import jsonschema
import polars as pl
import pytest

import pipeline
from pipeline.errors import UsageError
from pipeline.jobs.steps import build_job_schema
from pipeline.jobs.sweeps import expand_sweep
from tests.factories import read_sources

JOB = """
step = [
  {command = "extract", sources = ["SOURCE"], features = ["geometry"]},
  {command = "annotate", table = "writers.csv"},
  {command = "split", by = "writer", folds = 3},
  {command = "train", model = "gru", out = "r", features = ["geometry"], epochs = 1, folds = 3, sweep.hidden = [4, 8]},
  {command = "evaluate", runs = ["r-*"], by = "writer", out = "report"},
]
"""


def test_job_cross_validates_each_value_and_reports_mean_and_deviation(cli, sketches, tmp_path):
    ids = [drawing.id for drawing in read_sources(sketches)[0]]
    writers = [f"w{index % 7}" for index in range(len(ids))]
    pl.DataFrame({"id": ids, "writer": writers}).write_csv(tmp_path / "writers.csv")
    job_text = JOB.replace("SOURCE", str(sketches))
    (tmp_path / "job.toml").write_text(job_text)
    jsonschema.validate(tomllib.loads(job_text), build_job_schema())
    command = "run", tmp_path / "job.toml", "--data", tmp_path, "--out", tmp_path / "out"
    first = cli(*command)
    assert (first.status, first.out.count("Over folds")) == (0, 1)
    metrics = json.loads((tmp_path / "out/report/metrics.json").read_text())
    accuracies = {run["run"]: run["accuracy"] for run in metrics["runs"]}
    expected_groups = [[f"r-hidden-{hidden}-fold-{fold}" for fold in range(3)] for hidden in (4, 8)]
    assert [group["runs"] for group in metrics["seeds"]] == expected_groups
    for group in metrics["seeds"]:
        values = [accuracies[name] for name in group["runs"]]
        assert [group["mean"], group["std"]] == pytest.approx([statistics.mean(values), statistics.stdev(values)])
    assert sum(run["drawings"] for run in metrics["runs"]) == 2 * len(ids)
    assert pipeline.load(tmp_path / "out/r-hidden-8-fold-2").run.record.options.hidden == 8
    second = cli(*command, "--json")
    assert (second.err.count("already trained"), second.err.count("already evaluated")) == (6, 1)
    assert (len(second.json["steps"]), second.json["steps"][-1]) == (10, metrics)


def test_run_names_contain_values_and_stay_in_their_directory():
    step = {"out": "r", "seeds": [3], "folds": [1], "sweep": {"features": [["a", "b"]], "weights": ["../w"]}}
    options = {"features": ["a", "b"], "weights": "../w", "fold": 1, "seed": 3}
    assert expand_sweep(step) == [options | {"out": "r-features-a+b-weights-.._w-fold-1-3"}]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seeds": 3}, "seeds: Input should be a valid list"),
        ({"seeds": [1, 1]}, "both be named r-1"),
        ({"sweep": {"hidden": []}}, "sweep.hidden: List should have at least 1 item"),
        ({"sweep": {"out": ["a"]}}, "out cannot be swept"),
        ({"folds": 10**9}, "the limit is 10,000"),
    ],
)
def test_invalid_sweep_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        expand_sweep({"out": "r"} | keys)
