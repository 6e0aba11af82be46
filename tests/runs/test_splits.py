import shutil

import polars as pl
import pytest

import pipeline
from pipeline.errors import StoreError, UsageError
from pipeline.io.locations import Directory
from pipeline.runs.splits import select_labelled_drawings
from pipeline.store.snapshot import Snapshot
from tests.in_process import train_in_process

SMALL = {"features": "geometry", "epochs": 1, "hidden": 2}


def read_lineage_ids(run, role):
    return set(run.read_lineage().filter(by=role)["id"])


def test_where_limits_drawings_and_classes(tiny_store, tmp_path):
    where = "label IN ('sun', 'car')"
    run = train_in_process("gru", tiny_store, tmp_path, where=where, **SMALL)
    expected = pipeline.open(tiny_store).drawings().filter(pl.sql_expr(where)).collect()
    assert (run.record.classes, run.record.options.where) == (["car", "sun"], where)
    assert read_lineage_ids(run, "model") == set(expected.filter(split="train")["id"])
    assert read_lineage_ids(run, "validation") == set(expected.filter(split="val")["id"])


@pytest.mark.parametrize(("fold_count", "fold"), [(4, 1), (4, 3), (2, 0)])
def test_fold_is_test_split_and_other_folds_are_train_and_val(tiny_store, tmp_path, fold_count, fold):
    store = shutil.copytree(tiny_store, tmp_path / "store")
    pipeline.open(store).split(folds=fold_count)
    run = train_in_process("gru", store, tmp_path / "run", fold=fold, **SMALL)
    drawings = pipeline.open(store).drawings().collect()
    test = select_labelled_drawings(Snapshot.read_latest(Directory.from_path(store)), run.record.options, ["test"])
    train_ids = read_lineage_ids(run, "model")
    val_ids = read_lineage_ids(run, "validation")
    assert set(test["id"]) == set(drawings.filter(fold=fold)["id"])
    assert sorted([*train_ids, *val_ids]) == sorted(drawings.filter(pl.col("fold") != fold)["id"])
    assert 0 < len(val_ids) < len(train_ids)
    assert fold_count == 2 or val_ids == set(drawings.filter(fold=(fold + 1) % fold_count)["id"])
    with pytest.raises(StoreError, match=f"no fold 7; its folds go from 0 to {fold_count - 1}"):
        train_in_process("gru", store, tmp_path / "other", fold=7, **SMALL)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fold": 0}, StoreError, "has no folds. Run: pipeline split"),
        ({"where": "writer = 'a'"}, UsageError, "writer"),
        ({"where": "label = 'none'"}, StoreError, "Check --where label = 'none'"),
        ({"memory": "1KB"}, UsageError, r"--memory must be at least \d+KB"),
        ({"memory": "lots"}, UsageError, "memory: could not parse"),
    ],
)
def test_invalid_selection_is_refused_before_anything_is_written(tiny_store, tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        train_in_process("gru", tiny_store, tmp_path / "run", **SMALL | options)
    assert not (tmp_path / "run").exists()
