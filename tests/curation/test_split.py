from collections import Counter
from dataclasses import replace

import polars as pl
import pytest

from pipeline.curation.options import SplitOptions
from pipeline.curation.split import split_store
from pipeline.errors import StoreError, UsageError
from tests.factories import make_drawing

DRAWINGS = [make_drawing(seed, label="ab"[seed % 2]) for seed in range(60)]
WRITERS = [f"w{number}" for number in range(20)]


def make_drawings_by(writers, first_seed=0):
    """Return six drawings of three labels for each writer."""
    return [
        replace(make_drawing(first_seed + index, label="abc"[index % 3]), columns={"writer": writers[index // 6]})
        for index in range(6 * len(writers))
    ]


def count_divided_writers(study, column):
    return sum(len(values) > 1 for values in study.read_distinct(column, by="writer").values())


def test_split_overrides_sources_and_assigns_later_drawings(study):
    study.ingest("a.ndjson", [replace(drawing, split="test") for drawing in DRAWINGS[:40]])
    assert study.store.split(shares="50/25/25").splits == {"train": 20, "val": 10, "test": 10}
    first = study.read_column("split")
    assert study.store.split(shares=(0.5, 0.25, 0.25)).changes.moved == 0
    study.ingest("a.ndjson", [replace(drawing, split="val") for drawing in DRAWINGS[:56]])
    assert Counter(study.read_column("split").values()) == {"train": 28, "val": 14, "test": 14}
    options = SplitOptions(store=str(study.path), shares="50/25/25")
    assert split_store(options, skip_if_recorded=True).changes.moved == 0
    assert first.items() <= study.read_column("split").items()
    assert study.store.split(shares="50/25/25", seed=1).changes.moved > 10
    with pytest.raises(UsageError, match="add up to 100"):
        study.store.split(shares="70/15")


def test_ratios_hold_when_every_label_is_unique(study):
    drawings = [replace(make_drawing(n, label=f"x^{n}"), columns={"writer": f"w{n % 20}"}) for n in range(100)]
    study.ingest("a.ndjson", drawings)
    assert Counter(study.read_column("split").values()) == {"train": 57, "val": 18, "test": 25}
    assert study.store.split(shares="70/15/15").splits == {"train": 70, "val": 15, "test": 15}
    result = study.store.split(by="writer", shares="70/15/15", folds=5)
    assert (result.splits, set(result.folds.values())) == ({"train": 70, "val": 15, "test": 15}, {20})


def test_each_writer_has_one_split_and_fold_also_for_later_drawings(study):
    study.ingest("a.ndjson", make_drawings_by(WRITERS))
    study.store.split(by="writer", shares="70/15/15", folds=5)
    counts = study.store.drawings().group_by("split", "label").len().collect()
    assert set(counts.select("split", "len").rows()) == {("train", 28), ("val", 6), ("test", 6)}
    before = {column: study.read_distinct(column, by="writer") for column in ("split", "fold")}
    assert Counter(fold for (fold,) in before["fold"].values()) == dict.fromkeys(range(5), 4)

    study.ingest("b.ndjson", make_drawings_by(WRITERS + [f"new{number}" for number in range(20)], first_seed=200))
    for column, values in before.items():
        assert values.items() <= study.read_distinct(column, by="writer").items()
        assert count_divided_writers(study, column) == 0
    assert Counter(study.read_column("split").values()) == {"train": 252, "val": 54, "test": 54}


@pytest.mark.parametrize("commands", [[{"by": "Writer", "folds": 5}], [{"folds": 5}, {"by": "writer"}]])
def test_by_applies_to_both_splits_and_folds(study, commands):
    study.ingest("a.ndjson", make_drawings_by(WRITERS))
    for options in commands:
        study.store.split(**options)
    assert count_divided_writers(study, "split") == count_divided_writers(study, "fold") == 0
    assert len(set(study.read_column("fold").values())) == 5


def test_later_drawings_wait_for_their_annotated_writers(study):
    def annotate_writers(ids):
        return study.store.annotate(pl.DataFrame({"id": ids, "writer": [f"w{id % 6}" for id in ids]}))

    study.ingest("a.ndjson", DRAWINGS[:18])
    annotate_writers(range(24))
    study.store.split(by="writer")
    summary = study.ingest("a.ndjson", DRAWINGS[:30])
    assert [id for id, split in sorted(study.read_column("split").items()) if not split] == list(
        map(str, range(24, 30))
    )
    assert summary.notes[0].startswith('No split for 6 drawings without a value of "writer"')
    assert annotate_writers(range(24, 30)).changes.notes == []
    assert count_divided_writers(study, "split") == 0

    other_split = "val" if study.read_column("split")["0"] == "test" else "test"
    changes = study.store.annotate(pl.DataFrame({"id": [0], "split": [other_split]})).changes
    assert changes.notes == ['A later list or annotation puts 1 value of "writer" in more than one split.']


def test_few_writers_fill_every_split_and_too_few_are_refused(study):
    study.ingest("a.ndjson", make_drawings_by(["x", "y", "z"]))
    assert study.store.split(by="writer").splits == {"train": 6, "val": 6, "test": 6}
    with pytest.raises(StoreError, match='4 folds cannot be filled from 3 values of "writer"'):
        study.store.split(by="writer", folds=4)
    with pytest.raises(StoreError, match=r'by "author". The columns are: .*writer'):
        study.store.split(by="author")


def test_folds_are_stratified_keep_duplicates_together_and_leave_splits(study):
    study.ingest("a.ndjson", [*DRAWINGS, *(replace(drawing, id=f"copy{drawing.id}") for drawing in DRAWINGS)])
    before = study.read_column("split")
    assert study.store.split(folds=3).folds == {0: 40, 1: 40, 2: 40}
    assert set(study.store.drawings().group_by("fold", "label").len().collect()["len"]) == {20}
    assert all(len(folds) == 1 for folds in study.read_distinct("fold", by="ink").values())
    assert study.read_column("split") == before
