from dataclasses import replace

import polars as pl

from tests.factories import make_drawing, write_ndjson


def test_python_callers_see_rejects_and_split_changes(study, caplog):
    study.ingest("a.ndjson", [replace(make_drawing(1), split="train")])
    path = write_ndjson(study.directory / "a.ndjson", [replace(make_drawing(1), split="test")])
    path.write_text(path.read_text() + "{\n")
    study.ingest("a.ndjson")
    assert "1 drawing moved to another split" in caplog.messages
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert warning.startswith("rejected 1 record:") and "line 2" in warning


def test_duplicates_in_different_splits_are_reported(cli, study):
    drawings = [replace(make_drawing(1, id), split=split) for id, split in [("a", "train"), ("b", "test"), ("c", None)]]
    result = cli("ingest", write_ndjson(study.directory / "a.ndjson", drawings), "--store", study.path, "--json")
    assert result.json["parted"] == 1 and "1 duplicate drawing now in more than one split" in result.err
    assert study.read_column("split")["c"] in ("train", "test")


def test_unlabelled_records_stay_unlabelled_and_the_summary_names_the_option(study):
    summary = study.ingest("cat.ndjson", [make_drawing(1, label=None), make_drawing(2)])
    assert study.read_column("label") == {"1": None, "2": "a"}
    assert summary.notes[0].startswith("No label for 1 drawing.") and "--label-from file" in summary.notes[0]
    assert study.ingest("cat.ndjson", label_from="file").notes == []
    assert study.read_column("label")["1"] == "cat"


def test_labels_that_differ_only_in_case_are_reported(study):
    summary = study.ingest("a.ndjson", [make_drawing(1, label="cat"), make_drawing(2, label="Cat")])
    assert summary.notes == ['Some labels differ only in case, and are separate classes: "Cat" and "cat".']
    assert study.store.annotate(pl.DataFrame({"id": [2], "label": ["cat"]})).changes.notes == []
    assert "only in case" in study.store.annotate(pl.DataFrame({"id": [2], "label": ["CAT"]})).changes.notes[0]
