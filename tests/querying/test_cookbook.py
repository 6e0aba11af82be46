import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import pipeline
from pipeline.drawing import Drawing
from tests.factories import extract_code_blocks, write_ndjson


def test_examples_run_as_written(own_store, gru, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(gru, "runs/gru")
    store = pipeline.open(own_store)
    original_id = store.filter_drawings("split = 'train' AND label = 'car'")["id"][0]
    ink = store.ink(original_id)
    copy = Drawing(replace(ink, points=ink.points + 7), "copy", "boat", "test", countrycode="DE")
    pipeline.extract(write_ndjson(tmp_path / "copy.ndjson", [copy]), own_store)

    variables = {}
    exec(extract_code_blocks("cookbook.md"), variables)

    def read_vectors(**conditions):
        return store.strokes("alexnet").filter(**conditions).collect()["alexnet"].to_numpy().astype(np.float32)

    rows = read_vectors(id="copy")
    info = store.info()
    assert len(variables["embeddings"]) == len(variables["vectors"]) == info["drawings"]
    assert np.allclose(variables["class_means"]["boat"], rows[-1])
    assert np.array_equal(variables["vectors"].filter(id="copy")["vector"].to_numpy()[0], rows[-1])
    expected_distances = np.linalg.norm(np.diff(rows, axis=0), axis=1)
    assert np.allclose(variables["distances"].filter(id="copy")["distance"], expected_distances)
    assert sorted(variables["by_country"]["countrycode"]) == ["DE", "IN", "US"]
    assert variables["by_country"]["drawings"].sum() == info["splits"]["test"]
    assert len(pl.read_csv("labels.csv")) == info["splits"]["val"]
    assert ("copy", original_id) in variables["near_duplicates"].select("query", "id").rows()
    assert "copy" in variables["suspects"]["query"]
    assert variables["batch"]["alexnet"].shape == (8, variables["batch"]["n_strokes"].max(), 4096)
    assert variables["mean_norm"] == pytest.approx(np.linalg.norm(read_vectors(split="val"), axis=1).mean(), rel=1e-4)
