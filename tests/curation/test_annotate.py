from dataclasses import replace

import polars as pl
import pytest

from pipeline.curation.annotate import annotate_store
from pipeline.errors import SourceError
from tests.factories import make_drawing, read_store_contents
from tests.stores import StoreFixture

DRAWINGS = [make_drawing(seed, label="ab"[seed % 2]) for seed in range(4)]


def test_annotations_outlast_source_changes_and_compute_nothing(cli, study):
    study.ingest("a.ndjson", DRAWINGS)
    study.extract()
    lines = ["Corrections", "ID;Label;writer;age;n_strokes", "0;cat;007;1,5;9", ";;;;", "1;;w2;;9", "nobody;x;y;2;9"]
    result = cli("annotate", study.path, study.write_lines("table.csv", *lines), "--json")
    assert (result.json["drawings"], result.json["unmatched"]) == (2, ["nobody"])
    assert "matched no drawing" in result.err and "cannot set: n_strokes" in result.err
    study.ingest("a.ndjson", [replace(drawing, label="new", columns={"writer": "source"}) for drawing in DRAWINGS])
    rows = study.store.drawings().collect().sort("id").select("label", "writer", "age", "n_strokes").rows()
    assert rows == [("cat", "007", 1.5, 3), ("new", "w2", None, 3), *[("new", "source", None, 3)] * 2]
    assert study.extract().computed == 0
    study.store.decisions(undo=[1])
    assert set(study.read_column("label").values()) == {"new"}
    assert "age" not in study.store.drawings().collect_schema()


def test_empty_cell_clears_only_on_request_and_null_in_a_frame_always(cli, study):
    study.ingest("a.ndjson", DRAWINGS)
    table = study.write_lines("table.csv", "id,label", "0,cat", "1,")
    study.store.annotate(table)
    assert study.read_column("label") == {"0": "cat", "1": "b", "2": "a", "3": "b"}
    assert cli("annotate", study.path, table, "--clear-empty").status == 0
    study.store.annotate(pl.DataFrame({"id": [2, 3], "label": [None, "dog"]}))
    assert study.read_column("label") == {"0": "cat", "1": None, "2": None, "3": "dog"}


def test_names_and_text_are_read_as_ingest_reads_them(study):
    study.ingest("a.ndjson", [replace(drawing, columns={"writer": "1"}) for drawing in DRAWINGS])
    lines = ["key_id,Word,Writer", "0,cafe\u0301 ,1.0", "1,caf\u00e9,1.1", "2,'+,1.10"]
    study.store.annotate(study.write_lines("table.csv", *lines))
    assert study.read_column("label") == {"0": "caf\u00e9", "1": "caf\u00e9", "2": "+", "3": "b"}
    assert study.read_column("writer") == {"0": "1", "1": "1.1", "2": "1.10", "3": "1"}
    assert study.store.info()["columns"] == {"writer": "text"}


def test_explanatory_columns_of_audit_files_are_ignored(study):
    study.ingest("a.ndjson", DRAWINGS)
    result = study.store.annotate(study.write_lines("errors.csv", "id,label,suggested_label,score", "0,b,b,0.9"))
    assert (result.columns, result.changes.relabelled, study.store.info()["columns"]) == (["label"], 1, {})


def test_stroke_rows_set_stroke_values_and_label_stays_that_of_the_drawing(study):
    study.ingest("a.ndjson", [replace(DRAWINGS[0], stroke_labels=["text"] * 3), DRAWINGS[1]])
    table = {"id": [0, 0, 1], "stroke": [0, 2, 1], "stroke_label": ["non-text", None, "text"], "effort": [0.5, 1, 2]}
    study.store.annotate(pl.DataFrame(table, strict=False).to_arrow())
    lines = ["id,stroke,label,stroke_class,stroke_group", "1,2,face,ear,7", "1,1,face,,7"]
    study.store.annotate(study.write_lines("table.csv", *lines))
    columns = "label", "stroke_label", "stroke_class", "effort", "stroke_group"
    assert read_store_contents(study.path).select(columns).rows() == [
        ("a", "non-text", None, 0.5, None),
        ("a", "text", None, None, None),
        ("a", None, None, 1, None),
        ("face", None, None, None, None),
        ("face", "text", None, 2, 7),
        ("face", None, "ear", None, 7),
    ]
    assert "another number of strokes" in study.ingest("a.ndjson", [make_drawing(0, stroke_count=2)]).notes[0]
    assert read_store_contents(study.path)["stroke_label"].to_list() == [None, None]


@pytest.mark.parametrize(("id", "late_id"), [(None, "2"), ("", "a#3")], ids=["named", "positional"])
def test_annotations_apply_to_drawings_that_arrive_later(study, id, late_id):
    drawings = [make_drawing(seed, id) for seed in range(3)]
    study.ingest("a.ndjson", drawings[:2])
    table = {"id": [min(study.read_column("ink")), late_id], "stroke": [1, 1], "stroke_label": "text", "label": "late"}
    assert study.store.annotate(pl.DataFrame(table)).unmatched == [late_id]
    study.ingest("a.ndjson", drawings)
    strokes = read_store_contents(study.path).filter(id=late_id)
    assert strokes.select("label", "stroke_label").rows() == [("late", None), ("late", "text"), ("late", None)]


def test_recorded_table_can_be_skipped_without_reverting_later_corrections(study):
    study.ingest("a.ndjson", DRAWINGS)
    table = study.write_lines("table.csv", "id,label", "0,first")
    study.store.annotate(table)
    study.store.annotate(pl.DataFrame({"id": [0], "label": ["second"]}))
    before = study.store.snapshot().manifest
    annotate_store(study.path, table, skip_if_recorded=True)
    assert study.store.snapshot().manifest == before
    study.store.annotate(table)
    assert (study.read_column("label")["0"], study.store.info()["decisions"]) == ("first", 2)


@pytest.fixture(scope="module")
def shared_study(tmp_path_factory):
    study = StoreFixture(tmp_path_factory.mktemp("annotate"))
    study.ingest("a.ndjson", DRAWINGS)
    return study


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["title,label", "0,x"], 'no column "id"'),
        (["id", "0"], "no column to set"),
        (["id,label", "nobody,x"], 'no id is that of a drawing.*"nobody"'),
        (["id,split", "0,train", "1,holdout"], 'row 2: the split "holdout"'),
        (["id,label", "0,x", "0,y"], 'row 2: an earlier row gives "0" another label'),
        (["id,stroke,label", "0,0,x", "0,1,y"], "row 2: .* label of a stroke is stroke_label"),
        (["id,label", "0,x,y"], "line 2: the row has 3 fields"),
        (["id,label", ",x"], "row 1: the id is empty"),
        (["id,stroke,stroke_label", "0,3,x"], 'row 1: "0" has the strokes 0 to 2'),
        (["id,stroke,stroke_group", "0,1,x"], 'row 1: .*integer, not "x"'),
        (["id,stroke_label", "0,x"], 'needs a column "stroke"'),
        (["id,*", "0,x"], "there cannot be a column"),
    ],
)
def test_invalid_table_is_refused_with_location_and_cause(shared_study, lines, message):
    before = shared_study.store.snapshot().manifest
    with pytest.raises(SourceError, match=f"table.csv.*{message}"):
        shared_study.store.annotate(shared_study.write_lines("table.csv", *lines))
    assert shared_study.store.snapshot().manifest == before
