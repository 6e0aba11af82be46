"""A store that the release with format 1 writes during the test, so that its sources can be read again."""

import io
import json
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipeline
from pipeline import writers
from pipeline.drawing import Ink
from pipeline.io.locations import Directory
from tests.factories import ROOT, make_drawing, make_ink, read_store_contents, write_ndjson
from tests.stores import StoreFixture

RELEASE = "6a5074418f7b458786d852823b6c2002fa9f456b"
PROGRAM = """
import pipeline
with pipeline.ray_session():
    pipeline.ingest("data/listed.ndjson", "s", split={"val": "val.txt"})
    pipeline.ingest("data/pages", "s", text_values=["prose"])
    pipeline.ingest(["data/spelled.ndjson", "data/parts.ndjson", "data/first.ndjson"], "s")
    pipeline.extract("data/second.ndjson", "s", features="geometry", variants=2)
"""
LISTED = [replace(make_drawing(seed), split="test") for seed in range(4)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE, "pipeline"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the project's history")
    study = StoreFixture(tmp_path_factory.mktemp("format-1"))
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as release:
        release.extractall(study.directory, filter="data")
    data = study.directory / "data"
    write_ndjson(data / "listed.ndjson", LISTED)
    study.write_lines("val.txt", 0, 1)
    study.write_lines("data/pages/page.inkml", writers.format_inkml(make_ink(9), ["prose", "figure", "prose"]))
    write_ndjson(data / "spelled.ndjson", [replace(make_drawing(seed), split="Test") for seed in range(10, 20)])
    drawings = ([[[n, 5], [0, 9], [0, 0]], [[3, n], [1, 7], [1, 1]]] for n in range(20))  # part numbers, not time
    study.write_lines("data/parts.ndjson", *(json.dumps({"drawing": drawing}) for drawing in drawings))
    write_ndjson(data / "first.ndjson", [make_drawing(30, label="wrong")])
    write_ndjson(data / "second.ndjson", [make_drawing(30, label="right")])
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=study.directory, check=True, capture_output=True)
    assert study.store.info()["format_version"] == 1
    return study


@pytest.fixture
def study(original, tmp_path):
    study = StoreFixture(original.directory)
    study.path = shutil.copytree(original.path, tmp_path / "s")
    return study


def read_all_rows(path):
    return pipeline.open(path).strokes("geometry", variants=True).collect().sort("row", "id")


def test_reading_changes_nothing_and_the_first_write_keeps_every_row(original, study):
    files = Directory.from_path(study.path).list_sizes()
    before = read_all_rows(study.path)
    assert not study.store.verify().damaged and Directory.from_path(study.path).list_sizes() == files
    # Format 1 made no variants of the page, which has stroke labels. Its two variants are the only new rows.
    assert study.extract(variants=2).computed == 2 * 3 and study.store.info()["format_version"] == 3
    study.store.gc()
    assert_frame_equal(read_all_rows(study.path).remove(pl.col("id") == "page", pl.col("variant") > 0), before)
    assert not study.store.verify().damaged


def test_next_ingest_keeps_splits_and_labels_except_spellings_that_were_ignored(original, study):
    before = study.read_column("split")
    labels = read_store_contents(study.path).select("id", "label", "stroke_label")
    sources = [*original.directory.glob("data/*.ndjson"), original.directory / "data/pages"]
    summary = pipeline.ingest(sources, study.path)
    spelled = {str(seed): "test" for seed in range(10, 20)}
    assert study.read_column("split") == before | spelled and before["2"] is None
    assert summary.moved == sum(before[id] != "test" for id in spelled) > 0
    assert any("Format 1 ignored" in note for note in summary.notes)
    assert (summary.edited, summary.added, summary.dropped) == (20, 0, 0)  # the part numbers are no longer time
    assert_frame_equal(read_store_contents(study.path).select(labels.columns), labels)
    assert pipeline.ingest(sources, study.path).moved == 0
    assert pipeline.ingest(sources[-1], study.path, text_values=["figure"]).relabelled == 1


def test_preserved_split_is_released_when_its_source_changes(study, tmp_path):
    source = write_ndjson(tmp_path / "listed.ndjson", LISTED)
    assert pipeline.ingest(source, study.path).moved == 0
    write_ndjson(source, [replace(drawing, split="train") if drawing.id in "02" else drawing for drawing in LISTED])
    assert pipeline.ingest(source, study.path).moved == 2
    assert [study.read_column("split")[id] for id in "0123"] == ["train", "val", "train", None]


def test_new_drawings_get_variants_like_the_stored_ones(study, tmp_path):
    line = replace(make_drawing(0, "line"), ink=Ink.from_strokes([([0, 9], [0, 1])]), split="train")
    pipeline.extract(write_ndjson(tmp_path / "new.ndjson", [line]), study.path, features="geometry")
    rows = read_all_rows(study.path).filter(pl.col("id") == "line").sort("variant")
    assert np.sign([x[-1] - x[0] for x in rows["x"]]).tolist() == [1, -1, 1]
