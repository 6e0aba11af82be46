from dataclasses import replace

import polars as pl
import pytest

import pipeline
from pipeline.auditing import vectors
from pipeline.drawing import Drawing, Ink
from pipeline.errors import UsageError
from pipeline.jobs import synthetic
from tests.factories import make_drawing, write_ndjson

MARKUP_LABEL = "=<img src=x>"


def make_store(directory, drawings):
    pipeline.extract(write_ndjson(directory / "drawings.ndjson", drawings), directory / "store", features="geometry")
    return directory / "store"


@pytest.fixture
def flawed_store(tmp_path):
    """A ladder with the label of the suns, a moved copy of a training drawing in test, and unlabelled fish."""
    labels = {"sun": MARKUP_LABEL, "ladder": "ladder", "house": "house", "fish": None}
    sketches = [sketch for sketch in synthetic.generate_sketches(15) if sketch.label in labels]
    drawings = [replace(sketch, label=labels[sketch.label], split="train") for sketch in sketches]
    ladder, *_ = (drawing for drawing in drawings if drawing.label == "ladder")
    ladder.id = "mislabelled"
    ladder.label = MARKUP_LABEL
    house, *_ = (drawing for drawing in drawings if drawing.label == "house")
    house.id = "original"
    moved_ink = Ink.from_strokes([stroke + [[5], [5], [0]][: len(stroke)] for stroke in house.ink.split_strokes()])
    return make_store(tmp_path, [*drawings, Drawing(moved_ink, "copy", "house", "test")])


def test_findings_are_reported_and_annotate_applies_the_edited_files(cli, flawed_store, tmp_path):
    out = tmp_path / "audit"
    summary = cli("audit", flawed_store, "--out", out, "--to-label", 3, "--json").json
    assert summary | {"label_errors": 0} == {
        "features": "geometry",
        "drawings": 61,
        "labelled": 46,
        "checked": 46,
        "label_errors": 0,
        "duplicates": 1,
        "to_label": 3,
    }
    errors, duplicates, to_label = (
        pl.read_csv(out / f"{name}.csv") for name in ("label_errors", "duplicates", "to_label")
    )
    assert errors.columns == ["id", "label", "suggested_label", "score"]
    assert errors.row(0)[:3] == ("mislabelled", f"'{MARKUP_LABEL}", "ladder")
    assert duplicates.row(0)[:4] == ("copy", "test", "original", "train")
    report = (out / "report.html").read_text()
    assert "1. =&lt;img src=x&gt;; perhaps ladder" in report
    assert "<img" not in report
    assert all(f"id {id}<" in report for id in ("mislabelled", "original", *to_label["id"]))

    store = pipeline.open(flawed_store)
    columns = store.drawings().collect_schema().names()
    edited_tables = [
        errors.head(1).with_columns(label="suggested_label"),
        duplicates.with_columns(split="duplicate_split"),
        to_label.with_columns(label=pl.Series(["fish", None, None])),
    ]
    for table in edited_tables:
        table.write_csv(tmp_path / "edited.csv")
        store.annotate(tmp_path / "edited.csv")
    drawings = store.drawings().collect()
    assert drawings.columns == columns
    assert drawings.filter(id="mislabelled")["label"].item() == "ladder"
    assert drawings.filter(id="copy")["split"].item() == "train"
    assert drawings.filter(label="fish")["id"].to_list() == [to_label["id"][0]]


def test_wide_features_are_projected_and_read_in_batches(flawed_store, tmp_path, monkeypatch):
    for name, value in {"MAX_DIMENSIONS": 12, "BATCH_SIZE": 16, "SAMPLE_SIZE": 40}.items():
        monkeypatch.setattr(vectors, name, value)
    result = pipeline.audit(flawed_store, tmp_path / "audit")
    assert result.label_errors["id"][0] == "mislabelled"
    assert result.duplicates["duplicate_id"].to_list() == ["original"]
    assert len(result.to_label) == 15


def test_image_features_find_a_wrong_label(own_store, tmp_path):
    pipeline.open(own_store).annotate(pl.DataFrame({"id": ["ladder-0-0"], "label": ["sun"]}))
    assert pipeline.audit(own_store, tmp_path / "audit").label_errors.row(0)[:3] == ("ladder-0-0", "sun", "ladder")


def test_stores_with_no_label_one_class_or_one_drawing_are_audited(tmp_path):
    store = make_store(tmp_path, [make_drawing(seed, label="a" if seed < 4 else None) for seed in range(8)])
    for index, (where, drawing_count) in enumerate({"label IS NULL": 4, "label = 'a'": 4, "id = '0'": 1}.items()):
        result = pipeline.audit(store, tmp_path / str(index), where=where)
        assert (result.drawing_count, result.checked_count, len(result.label_errors)) == (drawing_count, 0, 0)
    with pytest.raises(pipeline.PipelineError, match="no drawings where FALSE"):
        pipeline.audit(store, tmp_path / "none", where="FALSE")


def test_edited_files_are_overwritten_only_with_replace(tiny_store, tmp_path):
    pipeline.audit(tiny_store, tmp_path)
    (tmp_path / "to_label.csv").write_text("edited")
    with pytest.raises(UsageError, match="--replace"):
        pipeline.audit(tiny_store, tmp_path)
    assert (tmp_path / "to_label.csv").read_text() == "edited"
    pipeline.audit(tiny_store, tmp_path, replace=True)
    assert (tmp_path / "to_label.csv").read_text() == "id,label\n"
