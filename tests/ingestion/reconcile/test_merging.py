"""The store follows the values of its sources, and never assigns an ink twice."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import pipeline
from pipeline.drawing import Ink
from pipeline.ingestion.read import results
from pipeline.sources.discovery import partitioning
from pipeline.store.metadata import resolution
from pipeline.writers import format_ndjson
from tests.factories import make_drawing, read_store_contents, write_ndjson

NAMED = [make_drawing(seed) for seed in range(40)]
POSITIONAL = [make_drawing(seed, "") for seed in range(40)]


def set_split(drawings, split):
    return [replace(drawing, split=split) for drawing in drawings]


def test_source_split_is_followed_in_any_spelling_and_when_it_changes(study):
    spellings = {"Test": "test", "valid": "val", "VAL": "val", "dev": "val", "training": "train"}
    drawings = [replace(make_drawing(seed, spelling), split=spelling) for seed, spelling in enumerate(spellings)]
    study.ingest("a.ndjson", drawings)
    assert study.read_column("split") == spellings
    assert study.ingest("a.ndjson", set_split(drawings, "test")).moved == 4
    assert set(study.read_column("split").values()) == {"test"}


def test_drawings_are_assigned_57_18_25_within_each_label(study):
    study.ingest("a.ndjson", [make_drawing(seed, label="ab"[seed % 2]) for seed in range(200)])
    counts = study.store.drawings().group_by("label", "split").len().collect()
    assert len(counts) == 6 and set(counts.drop("label").rows()) == {("train", 57), ("val", 18), ("test", 25)}


def test_dropped_ink_that_returns_after_gc_keeps_its_split(study):
    study.ingest("a.ndjson", NAMED)
    before = study.read_column("split", by="ink")
    study.ingest("a.ndjson", [make_drawing(99)])
    study.store.gc()
    assert study.ingest("a.ndjson", [replace(drawing, id=f"new{drawing.id}") for drawing in NAMED[::-1]]).moved == 0
    assert study.read_column("split", by="ink") == before


def test_new_line_does_not_take_the_split_of_the_line_it_replaces(study):
    study.ingest("a.ndjson", set_split(POSITIONAL[:3], "train"))
    summary = study.ingest("a.ndjson", set_split(POSITIONAL[3:6], "test"))
    assert (summary.added, summary.dropped, summary.edited, summary.moved) == (3, 3, 0, 0)
    assert set(study.read_column("split").values()) == {"test"}
    stable_ids = set(study.store.filter_drawings(None).select("ink", "stable_id").rows())
    summary = study.ingest("a.ndjson", set_split(POSITIONAL[2:6], "test"))
    assert (summary.added, summary.dropped, sorted(study.read_column("ink"))) == (1, 0, ["a#1", "a#2", "a#3", "a#4"])
    assert stable_ids < set(study.store.filter_drawings(None).select("ink", "stable_id").rows())


def test_single_additions_reach_the_ratios_despite_drops(study):
    splits = []
    for drawing in NAMED[:12]:
        study.ingest("a.ndjson", [drawing])
        splits += study.read_column("split").values()
    assert Counter(splits) == {"train": 7, "val": 2, "test": 3}


def test_edited_drawing_keeps_its_split_unless_it_becomes_a_duplicate(study):
    study.ingest("a.ndjson", NAMED)
    before = study.read_column("split")
    train_id, test_id = (next(id for id in before if before[id] == split) for split in ("train", "test"))
    edited = {drawing.id: make_drawing(100 + int(drawing.id), drawing.id) for drawing in NAMED}
    assert study.ingest("a.ndjson", edited.values()).moved == 0
    assert study.read_column("split") == before
    summary = study.ingest("a.ndjson", (edited | {train_id: replace(edited[test_id], id=train_id)}).values())
    assert (summary.moved, summary.parted, study.read_column("split")) == (1, 0, before | {train_id: "test"})


def test_data_frames_only_add_or_replace_by_id(study):
    def make_frame(*ids, shift=0):
        return pl.DataFrame([{"id": id, "x": [ord(id), shift], "y": [0, 1], "writer": "w"} for id in ids])

    study.ingest("a.ndjson", [make_drawing(1, "a")])
    before = study.read_column("split")
    pipeline.ingest(make_frame("b", "c"), study.path)
    summary = pipeline.ingest(make_frame("a", "c", "d", shift=5).to_pandas(), study.path)
    assert (summary.added, summary.edited, summary.dropped, summary.drawings) == (1, 2, 0, 4)
    assert study.store.ink("a").points.tolist() == [[97, 5], [0, 1]] and study.read_column("label")["a"] == "a"
    assert study.ingest("a.ndjson").edited == 0 and before.items() <= study.read_column("split").items()


def test_other_fields_become_user_columns_whose_types_widen(study):
    def format_line(seed, **fields):
        return json.dumps(json.loads(format_ndjson(make_drawing(seed))) | fields)

    study.write_lines("a.ndjson", format_line(1, age=30, writer=7, value="x", changed_commit=True), format_line(2))
    study.ingest("a.ndjson")
    study.write_lines("b.ndjson", format_line(3, age=1.5, writer="007", big=2**63, **{"^a$": 1}))
    assert '"^a$" is not kept' in study.ingest("b.ndjson").notes[0]
    assert study.store.drawings().collect().sort("id").select(
        "age", "writer", "value", "changed_commit", "big"
    ).rows() == [
        (30.0, "7", "x", True, None),
        (None, None, None, None, None),
        (1.5, "007", None, None, str(2**63)),
    ]
    assert study.store.strokes().filter(writer="007").collect()["id"].to_list() == ["3"] * 3
    parts = [study.path / part.path for part in study.store.snapshot().manifest.tables["drawings"]]
    assert pl.scan_parquet(parts).collect()["writer"].null_count() == 1


def test_stroke_groups_and_per_stroke_columns_are_stored(study):
    drawing = replace(make_drawing(1), stroke_groups=[4, 4, None], stroke_columns={"effort": [0.5, None, 2]})
    study.ingest("a.ndjson", [drawing, make_drawing(2, stroke_count=1)])
    rows = read_store_contents(study.path).select("stroke_group", "effort").rows()
    assert rows == [(4, 0.5), (4, None), (None, 2), (None, None)]
    summary = study.ingest("b.ndjson", [replace(make_drawing(3), columns={"effort": 1})])
    assert "has a value for each stroke" in summary.notes[0]


def test_channels_are_added_changed_and_deleted_without_new_rows_or_split_changes(study):
    def ingest_pressure(pressure):
        ink = Ink.from_strokes([([0, 9], [0, 1]), ([5], [5])], channels=pressure and {"pressure": pressure})
        summary = study.ingest("a.ndjson", [*NAMED[:3], replace(make_drawing(0, "pen"), ink=ink)])
        return summary, read_store_contents(study.path).filter(id="pen")["pressure"].to_list()

    ingest_pressure(None)
    study.extract()
    before = study.store.drawings().collect().sort("id")
    for pressure in ([[0.5, None], None], None, [[0.25, 1], [2]], [[0.75, 1], [2]]):
        summary, stored = ingest_pressure(pressure)
        assert (summary.edited, summary.moved, stored) == (0, 0, pressure or [None, None])
    assert study.extract().computed == 0 and study.store.drawings().collect().sort("id").equals(before)
    assert np.array_equal(study.store.ink("pen").channels["pressure"], [0.75, 1, 2])
    assert study.store.ink("0").channels == {}
    study.store.remove(id="pen")
    study.store.gc()
    assert study.store.snapshot().manifest.tables["channels"] == []


def test_merging_in_batches_equals_merging_at_once(study, monkeypatch):
    monkeypatch.setattr(partitioning, "PARTITION_FILES", 1)
    versions = [[*NAMED, *POSITIONAL[:9], make_drawing(77, "3")], [*NAMED[5:], make_drawing(78, "7"), *POSITIONAL[:19]]]
    paths = study.path, study.directory / "reference"
    for drawings in versions:
        for number in range(5):
            write_ndjson(study.directory / f"data/{number}.ndjson", set_split(drawings[number::5], "val"))
        pipeline.ingest(study.directory / "data", paths[1])
        with monkeypatch.context() as patch:
            patch.setattr(results, "RECORD_BATCH_SIZE", 7)
            patch.setattr(resolution, "DRAWING_BATCH_SIZE", 6)
            study.ingest("data")
        assert_frame_equal(*(read_store_contents(path).drop("id").sort("x", "y", "stroke") for path in paths))
