"""`evaluate` excludes exactly the drawings that a run, its backbone, its parent or its members have used."""

import shutil
from dataclasses import replace

import polars as pl
import pytest

import pipeline
from pipeline.drawing import Drawing
from pipeline.io.locations import Directory
from pipeline.runs.lineage import find_training_overlap
from pipeline.store.snapshot import Snapshot
from tests.factories import make_ink, write_ndjson
from tests.in_process import train_in_process

SMALL = {"features": "geometry", "epochs": 1, "hidden": 2}
SPLITS = ["train"] * 6 + ["val"] * 2 + ["test"] * 4
TEST_IDS = {"8", "9", "10", "11"}


def make_drawings(first_seed, splits=SPLITS):
    return [
        Drawing(make_ink(first_seed + index), str(index), ["cat", "dog"][index % 2], split)
        for index, split in enumerate(splits)
    ]


def update_store(store, drawings, source=None):
    pipeline.extract(write_ndjson(source or store.with_suffix(".ndjson"), drawings), store, features="geometry")
    return store


def move_all_to_test(store):
    ids = pipeline.open(store).drawings().select("id").collect()
    pipeline.open(store).annotate(ids.with_columns(split=pl.lit("test")))


def find_excluded_ids(run, store, split="test"):
    snapshot = Snapshot.read_latest(Directory.from_path(store))
    drawings = snapshot.scan_table("drawings").filter(split=split).collect()
    return set(find_training_overlap(run.read_lineage(), snapshot, drawings, split).ids)


@pytest.fixture
def store(tmp_path):
    return update_store(tmp_path / "store", make_drawings(0))


def test_equal_ids_in_store_of_parent_are_not_excluded(store, tmp_path):
    other = update_store(tmp_path / "other", make_drawings(100, SPLITS[::-1]))
    parent = train_in_process("gru", other, tmp_path / "parent", **SMALL)
    run = train_in_process("gru", store, tmp_path / "run", from_=parent, epochs=1)
    assert set(pipeline.evaluate(run).predictions["id"]) == TEST_IDS
    move_all_to_test(other)
    assert find_excluded_ids(run, other) == {str(index) for index in range(4, 12)}


def test_deleting_lines_from_file_without_ids_excludes_nothing(tmp_path):
    drawings = [replace(drawing, id="") for drawing in make_drawings(0)]
    store = update_store(tmp_path / "store", drawings)
    run = train_in_process("gru", store, tmp_path / "run", **SMALL)
    update_store(store, drawings[4:])
    assert find_excluded_ids(run, store) == set()


@pytest.mark.parametrize("is_format_2", [False, True])
def test_edited_drawings_are_excluded_after_store_is_renamed(store, tmp_path, is_format_2):
    run = train_in_process("gru", store, tmp_path / "run", **SMALL)
    if is_format_2:
        run.read_lineage().select("id", "ink", "by").write_parquet(tmp_path / "run/trained_on.parquet")
    drawings = make_drawings(0)
    drawings[0] = replace(drawings[0], ink=make_ink(50), split="test")
    renamed = update_store(store.rename(tmp_path / "renamed"), drawings, tmp_path / "store.ndjson")
    evaluation = pipeline.evaluate(run, renamed)
    assert (set(evaluation.predictions["id"]), evaluation.metrics["seen_in_training"]) == (TEST_IDS, 1)
    assert find_excluded_ids(run, update_store(tmp_path / "other", make_drawings(100, SPLITS[::-1]))) == set()


def test_repeating_command_on_rebuilt_store_extends_lineage(store, tmp_path):
    first = train_in_process("gru", store, tmp_path / "run", **SMALL)
    shutil.rmtree(store)
    drawings = [replace(drawing, id=f"new{drawing.id}") for drawing in make_drawings(0)]
    run = train_in_process("gru", update_store(store, drawings), tmp_path / "run", **SMALL)
    assert run.record.history == first.record.history
    drawings[0] = replace(drawings[0], ink=make_ink(50), split="test")
    assert find_excluded_ids(run, update_store(store, drawings)) == {"new0"}


def test_lineage_has_validation_drawings_of_backbone(store, tmp_path, capfd):
    backbone = train_in_process("sketchcnn", store, tmp_path / "backbone", hidden=8, scales=[64], epochs=1)
    drawings = make_drawings(0, ["test"] * 10) + make_drawings(100, [None] * 12 + SPLITS[:8])[12:]
    other = tmp_path / "other"
    pipeline.extract(write_ndjson(tmp_path / "other.ndjson", drawings), other, weights=backbone, name="tuned")
    run = train_in_process("gru", other, tmp_path / "run", **SMALL | {"features": "tuned"})
    assert set(pipeline.evaluate(run).predictions["id"]) == {"8", "9"}
    assert run.record.test_drawings_seen_by_backbone == 8
    assert "backbone was trained or validated on 8 test drawings" in capfd.readouterr().err


def test_validation_split_excludes_only_training_drawings(store, tmp_path):
    run = train_in_process("gru", store, tmp_path / "run", **SMALL)
    pipeline.open(store).annotate(pl.DataFrame({"id": ["0"], "split": ["val"]}))
    assert find_excluded_ids(run, store, "val") == {"0"}
    assert find_excluded_ids(run, store, "train") == set()


def test_writers_are_counted_after_correction_and_removal(store, tmp_path):
    def count_writers():
        snapshot = Snapshot.read_latest(Directory.from_path(store))
        test = snapshot.scan_table("drawings").filter(split="test").collect()
        return find_training_overlap(run.read_lineage(), snapshot, test, "test").count_writers(test["id"])

    writers = {"0": "ann", "1": "bob", "6": "cy", "8": "ann", "9": "bob", "10": "cy"}
    pipeline.open(store).annotate(pl.DataFrame({"id": list(writers), "writer": list(writers.values())}))
    run = train_in_process("gru", store, tmp_path / "run", **SMALL)
    assert count_writers() == (3, 2)
    pipeline.open(store).remove(id="0")
    assert count_writers() == (3, 2)
    pipeline.open(store).annotate(pl.DataFrame({"id": ["1"], "writer": ["dee"]}))
    assert count_writers() == (3, 1)
