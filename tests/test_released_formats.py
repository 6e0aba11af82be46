"""Stores and runs as each released format version wrote them. The fixtures are never written again."""

import json
import shutil

import numpy as np
import pytest

import pipeline
from tests.factories import ROOT

RENAMED_COLUMNS = {"pressure": "user_pressure"}  # user columns whose names have become reserved


@pytest.fixture(params=sorted((ROOT / "tests/fixtures").iterdir()), ids=lambda path: path.name)
def directory(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "copy")


@pytest.fixture
def expected(directory):
    return json.loads((directory / "expected.json").read_text())


def assert_rows_equal(frame, expected_rows):
    columns = {name: RENAMED_COLUMNS.get(name, name) for name in expected_rows[0]}
    assert frame.select(**columns).to_dicts() == expected_rows


def test_store_opens_complete_and_recognises_its_source(directory, expected):
    store = pipeline.open(directory / "store")
    for _ in ("before the migration", "after it"):
        assert not store.verify().damaged
        assert_rows_equal(store.drawings().collect().sort("id"), expected["drawings"])
        assert set(store.rejects().collect()["position"]) == {"line 13"}
        strokes = store.strokes(*expected["sums"]).collect().sort("id", "stroke")
        assert_rows_equal(strokes, expected["strokes"])
        for name, sums in expected["sums"].items():
            assert strokes[name].to_numpy().sum(axis=1, dtype=np.float64) == pytest.approx(sums)
        # Older releases made no variants of drawings with stroke labels, so `extract` would add those.
        source = directory / "drawings.ndjson"
        summary = pipeline.extract(source, directory / "store", features=list(expected["sums"]), variants=0)
        assert (summary.computed, summary.drawings) == (0, len(expected["drawings"]))


def test_runs_give_the_predictions_that_they_gave(directory, expected):
    for name, predictions in expected["predictions"].items():
        actual = pipeline.load(directory / name).predict(directory / "drawings.ndjson", on_reject=lambda _: None)
        for actual_row, expected_row in zip(actual, predictions, strict=True):
            assert actual_row["prediction"] == expected_row["prediction"]
            assert actual_row["probability"] == pytest.approx(expected_row["probability"], abs=1e-3)
            assert actual_row.get("novelty") == pytest.approx(expected_row.get("novelty"), abs=1e-3)
        assert pipeline.evaluate(directory / name, directory / "store").accuracy == expected["accuracy"][name]
