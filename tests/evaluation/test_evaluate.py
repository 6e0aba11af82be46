import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import pipeline
from pipeline.prediction import store_tasks
from tests.factories import make_drawing, write_ndjson
from tests.in_process import train_in_process


def test_terminal_shows_worst_of_many_classes_and_files_have_all(cli, tmp_path):
    drawings = [
        replace(make_drawing(seed, label=f"c{seed % 200}"), split="test" if seed < 200 else "train")
        for seed in range(400)
    ]
    pipeline.extract(write_ndjson(tmp_path / "a.ndjson", drawings), tmp_path / "store", features="geometry")
    train_in_process("gru", tmp_path / "store", tmp_path / "run", epochs=2, hidden=16)
    output = cli("evaluate", tmp_path / "run", "--out", tmp_path / "out").out
    assert "10 of 200" in output
    assert output.count("\n") < 60
    assert len(json.loads((tmp_path / "out/metrics.json").read_text())["classes"]) == 200


@pytest.mark.parametrize("name", ["report.html", "metrics.json", "predictions.parquet"])
def test_out_overwrites_only_earlier_evaluations_without_replace(cli, blstm, tmp_path, name):
    command = ("evaluate", blstm, "--out", tmp_path)
    assert cli(*command).status == cli(*command).status == 0
    pl.DataFrame({"id": ["unrelated"]}).write_parquet(tmp_path / name)
    result = cli(*command)
    assert result.status == 2
    assert f"{name} was not written by" in result.err
    assert pl.read_parquet(tmp_path / name)["id"].to_list() == ["unrelated"]
    assert cli(*command, "--replace").status == cli(*command).status == 0


@pytest.mark.parametrize("executor", ["local", "ray"])
def test_small_batches_give_same_metrics_on_each_executor(gru, blstm, executor, monkeypatch):
    expected_evaluations = pipeline.evaluate([gru, blstm], curve_drawings=0)
    monkeypatch.setattr(store_tasks, "PROBABILITIES_PER_BATCH", 300)
    evaluations = pipeline.evaluate([gru, blstm], curve_drawings=0, executor=executor)
    for actual, expected in zip(evaluations, expected_evaluations, strict=True):
        assert actual.predictions.drop("probability").equals(expected.predictions.drop("probability"))
        assert np.allclose(actual.predictions["probability"], expected.predictions["probability"], atol=1e-5)
        for key in ("pooling", "top5", "pairs", "rules"):
            assert actual.metrics.get(key) == expected.metrics.get(key)
