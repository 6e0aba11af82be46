import json

import polars as pl
import pytest

import pipeline
from pipeline.prediction import store_tasks, table


@pytest.mark.parametrize("fixtures", [("gru", "store", "sketches"), ("blstm", "page_store", "pages")])
def test_predict_on_store_equals_predict_on_its_source(request, cli, fixtures, tmp_path, monkeypatch):
    run, store, source = map(request.getfixturevalue, fixtures)
    monkeypatch.setattr(store_tasks, "STROKES_PER_BATCH", 40)
    monkeypatch.setattr(table, "MAX_DRIVER_DRAWINGS", 5)
    command = ("predict", run, "--store", store, "--where", "split = 'val'", "--out", tmp_path / "a.parquet", "--json")
    ids = pipeline.open(store).filter_drawings("split = 'val'")["id"]
    assert cli(*command).json["drawings"] == len(ids)
    written = pl.read_parquet(tmp_path / "a.parquet")
    expected = {prediction["id"]: prediction for prediction in pipeline.predict(run, source)}
    assert written.columns == [name for name in expected[ids[0]] if name != "guesses"]
    assert sorted(written["id"]) == sorted(ids)
    for id, prediction, probability, *_ in written.iter_rows():
        assert prediction == expected[id]["prediction"]
        assert probability == pytest.approx(expected[id]["probability"], abs=1e-3)
    assert "already exists" in cli(*command).err


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_sources_and_stores_give_same_table(cli, points, store, sketches, suffix, tmp_path):
    tables = []
    for name, arguments in {"store": ["--store", store], "sources": [sketches]}.items():
        path = tmp_path / f"{name}.{suffix}"
        assert cli("predict", points, *arguments, "--top-k", 3, "--out", path, "--json").json["drawings"] == 112
        tables.append((pl.read_csv if suffix == "csv" else pl.read_parquet)(path).sort("id"))
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"sources.{suffix}", f"store.{suffix}"]
    assert tables[0].schema == tables[1].schema
    assert tables[0].select("id", "prediction").equals(tables[1].select("id", "prediction"))
    rows = [written.row(0, named=True) for written in tables]
    stored, computed = (json.loads(row["guesses"]) if suffix == "csv" else row["guesses"] for row in rows)
    assert len(stored) == 3
    assert stored[0]["label"] == rows[0]["prediction"]
    assert stored == [pytest.approx(guess, abs=1e-4) for guess in computed]
