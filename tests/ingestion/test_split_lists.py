from collections import Counter
from dataclasses import replace

import polars as pl
import pytest

from pipeline.errors import SourceError
from tests.factories import make_drawing, write_ndjson

DRAWINGS = [make_drawing(seed) for seed in range(110)]


def test_lists_are_remembered_and_a_changed_list_replaces_its_lines(study):
    lists = {"train": study.write_lines("train.txt", 0, 1, 50), "test": study.write_lines("test.txt", 2, 3, 51)}
    assert study.ingest("a.ndjson", DRAWINGS[:5], split=lists).unmatched_lines == 2
    study.ingest("a.ndjson", DRAWINGS[:5] + DRAWINGS[50:53])
    listed = {"0": "train", "1": "train", "50": "train", "2": "test", "3": "test", "51": "test"}
    assert study.read_column("split") == listed | {"4": None, "52": None}
    study.store.annotate(pl.DataFrame({"id": ["2"], "split": ["Valid"]}))
    before = study.store.snapshot().manifest
    study.ingest("a.ndjson", split=lists)
    assert study.store.snapshot().manifest == before and study.read_column("split")["2"] == "val"
    study.write_lines("test.txt", 2, 51)
    assert study.ingest("a.ndjson", split=lists).moved == 2
    assert study.read_column("split") == listed | {"3": None, "4": None, "52": None}


def test_without_a_train_list_other_drawings_go_to_the_splits_that_have_no_list(study):
    lists = {"test": study.write_lines("test.txt", *range(10))}
    study.ingest("a.ndjson", DRAWINGS, split=lists)
    before = study.read_column("split")
    assert Counter(before.values()) == {"train": 76, "val": 24, "test": 10}
    study.write_lines("test.txt", *range(11))
    assert study.ingest("a.ndjson", split=lists).moved == 1
    assert study.read_column("split") == before | {"10": "test"}
    study.ingest("a.ndjson", split={"val": study.write_lines("val.txt", 11, 12)})
    assert Counter(study.read_column("split").values()) == {"train": 97, "val": 2, "test": 11}


def test_list_replaces_only_its_own_split_in_a_source(study):
    drawings = [
        replace(drawing, split=split) for drawing, split in zip(DRAWINGS, ["val", "test", "train"], strict=False)
    ]
    study.ingest("a.ndjson", drawings, split={"test": study.write_lines("test.txt", 2)})
    assert study.read_column("split") == {"0": "val", "1": "train", "2": "test"}


def test_line_that_names_a_file_applies_to_its_later_drawings(study):
    write_ndjson(study.directory / "data/held.ndjson", DRAWINGS[:2])
    study.ingest("data", split={"test": study.write_lines("test.txt", "held.ndjson")})
    study.ingest("data/held.ndjson", DRAWINGS[:9])
    assert list(study.read_column("split").values()) == ["test"] * 9


def test_decisions_on_positions_follow_the_ink_and_distinguish_duplicates(study):
    drawings = [make_drawing(seed, "") for seed in (1, 2, 3, 3)]
    lists = {"train": study.write_lines("train.txt", "a#1")}
    study.ingest("a.ndjson", drawings, split=lists)
    study.store.annotate(pl.DataFrame({"id": ["a#2"], "label": ["corrected"]}))
    study.store.remove(id="a#4")
    study.ingest("a.ndjson", [make_drawing(8, ""), make_drawing(9, ""), *drawings], split=lists)
    assert study.read_column("split") == {"a#1": None, "a#2": None, "a#3": "train", "a#4": None, "a#5": None}
    assert study.read_distinct("id", by="label")["corrected"] == {"a#4"}


def test_invalid_lists_change_nothing(study):
    second = study.write_lines("second.txt", 2)
    lists = {"train": [study.write_lines("first.txt", "\ufeff1\r", "\r", "nobody\r"), second]}
    assert study.ingest("a.ndjson", DRAWINGS[1:4], split=lists).unmatched_lines == 1
    assert study.ingest("a.ndjson", split={"val": second}).moved == 1
    with pytest.raises(SourceError, match=r"listed for train .* and for val"):
        study.ingest("a.ndjson", split=lists | {"val": second})
    with pytest.raises(SourceError, match="no line is the id"):
        study.ingest("a.ndjson", split={"val": study.write_lines("second.txt", "nobody")})
    assert study.read_column("split") == {"1": "train", "2": "val", "3": None}
