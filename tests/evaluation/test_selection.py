import shutil

import polars as pl
import pytest

import pipeline
from pipeline.drawing import Ink
from pipeline.errors import StoreError
from tests.factories import ROOT, make_drawing, write_ndjson
from tests.in_process import train_in_process


def train(store, name, **options):
    return train_in_process("gru", store.directory.url, f"{store.directory}-{name}", epochs=2, hidden=16, **options)


def select_ids(store, condition):
    return set(store.filter_drawings(condition)["id"])


def list_scored_ids(run, store=None):
    return set(pipeline.evaluate(run, store, curve_drawings=0).predictions["id"])


def extract_drawings(directory, drawings):
    pipeline.extract(write_ndjson(directory / "a.ndjson", drawings), directory / "store", features="geometry")
    return pipeline.open(directory / "store")


def make_drawings(first_seed):
    return [make_drawing(first_seed + index, id=str(index), label="ab"[index % 2]) for index in range(20)]


def test_where_and_by(cli, study):
    run = train(study, "run")
    metrics = cli("evaluate", run.directory, "--where", "writer <> 'w3'", "--by", "countrycode", "--json").json
    rows = pipeline.evaluate(run).predictions.join(study.filter_drawings("writer <> 'w3'"), on="id")
    assert metrics["drawings"] == len(rows) == sum(row["support"] for row in metrics["classes"])
    expected = rows.group_by(value="countrycode").agg(drawings=pl.len(), accuracy=pl.mean("correct")).sort("value")
    assert metrics["groups"] == expected.to_dicts()
    assert "by writer" in cli("evaluate", run.directory, "--by", "writer").out


def test_run_is_scored_on_its_fold_and_subset(cli, study):
    study.split(by="writer", folds=3)
    run = train(study, "run", fold=1, where="label <> 'sun'")
    assert list_scored_ids(run) == select_ids(study, "fold = 1 AND label <> 'sun'")
    assert f"of fold 1 of {study.directory} where label <> 'sun'" in cli("evaluate", run.directory).out
    result = cli("evaluate", run.directory, "--where", "TRUE", "--json")
    assert result.json["drawings"] == len(select_ids(study, "fold = 1"))
    assert result.json["unseen_labels"] == ["sun"]
    assert 'never saw 1 label in training ("sun")' in result.err


def test_scored_writers_that_were_trained_on_are_counted(study, caplog):
    tested, seen = (set(study.filter_drawings(f"split {operator} 'test'")["writer"]) for operator in ("=", "<>"))
    writers = pipeline.evaluate(train(study, "mixed")).metrics["writers"]
    assert writers == {"scored": len(tested), "trained_on": len(tested & seen)}
    assert "split --by writer" in caplog.text
    study.split(by="writer")
    assert pipeline.evaluate(train(study, "separate")).metrics["writers"]["trained_on"] == 0


def test_after_new_split_compared_runs_are_scored_on_drawings_new_to_all(cli, study):
    old_run = train(study, "old")
    old_ids = select_ids(study, "split = 'test'")
    study.split(seed=5)
    new_run = train(study, "new")
    new_ids = select_ids(study, "split = 'test'")
    assert list_scored_ids(new_run) == new_ids != new_ids & old_ids
    evaluations = pipeline.evaluate([old_run, new_run])
    assert [set(evaluation.predictions["id"]) for evaluation in evaluations] == [new_ids & old_ids] * 2
    assert [evaluation.metrics["seen_in_training"] for evaluation in evaluations] == [len(new_ids - old_ids), 0]
    assert f"excluding {len(new_ids - old_ids)} that it was trained on" in cli("evaluate", old_run.directory).out
    study.annotate(pl.DataFrame({"id": list(old_ids), "split": "train"}))
    with pytest.raises(StoreError, match="was trained on every drawing"):
        pipeline.evaluate(old_run)


def test_edited_training_drawing_is_excluded_after_store_is_renamed(tmp_path):
    drawings = make_drawings(0)
    store = extract_drawings(tmp_path, drawings)
    run = train(store, "run")
    edited = drawings[int(min(select_ids(store, "split = 'train'")))]
    edited.ink = Ink(edited.ink.points + 1, edited.ink.offsets)
    store = extract_drawings(tmp_path, drawings)
    store.annotate(pl.DataFrame({"id": [edited.id], "split": "test"}))
    expected = select_ids(store, "split = 'test'") - {edited.id}
    assert list_scored_ids(run, (tmp_path / "store").rename(tmp_path / "renamed")) == expected


def test_equal_ids_in_store_of_parent_run_exclude_nothing(tmp_path):
    parent = train(extract_drawings(tmp_path / "first", make_drawings(0)), "run")
    store = extract_drawings(tmp_path / "second", make_drawings(100))
    assert list_scored_ids(train(store, "run", from_=parent)) == select_ids(store, "split = 'test'")


def test_run_of_format_1_excludes_its_training_drawings(tmp_path):
    directory = shutil.copytree(ROOT / "tests/fixtures/version-1", tmp_path / "old")
    store = pipeline.open(directory / "store")
    expected = list_scored_ids(directory / "gru", directory / "store")
    store.annotate(store.filter_drawings("split = 'train' AND label IS NOT NULL").select("id", split=pl.lit("test")))
    evaluation = pipeline.evaluate(directory / "gru", directory / "store", curve_drawings=0)
    assert set(evaluation.predictions["id"]) == expected
    assert evaluation.metrics["seen_in_training"] > 0


def test_runs_on_different_drawings_get_separate_tables(cli, study):
    runs = [train(study, "all").directory, train(study, "some", where="label <> 'sun'").directory]
    separate = cli("evaluate", *runs).out
    assert separate.count("Accuracy on test") == 2
    assert "cannot be compared" in separate
    shared = cli("evaluate", *runs, "--where", "label <> 'sun'").out
    assert shared.count("Accuracy on test") == 1
    assert "cannot be compared" not in shared
