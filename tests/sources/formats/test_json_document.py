import json

import pytest

from tests.sources.results import list_strokes, read_source, write_file

STROKES = [[[1], [2]]]
POINTS = [{"x": 1, "y": 2}]


@pytest.mark.parametrize(
    "document",
    [{"drawing": STROKES}, {"strokes": [POINTS]}, STROKES, [[[1, 2]]], [POINTS], [{"points": POINTS, "dotSize": 0}]],
)
def test_document_with_one_drawing_is_named_by_its_path(tmp_path, document):
    (drawing,) = read_source(write_file(tmp_path / "a.json", "\ufeff" + json.dumps(document, indent=1))).drawings
    assert (drawing.id, drawing.label, list_strokes(drawing)) == ("a", None, STROKES)


def test_invalid_record_in_array_rejects_only_itself(tmp_path):
    records = [{"word": "cup", "drawing": STROKES}, 7, {"id": "c", "drawing": []}]
    result = read_source(write_file(tmp_path / "a.json", json.dumps(records)))
    assert [(drawing.id, drawing.label) for drawing in result.drawings] == [("a#1", "cup")]
    assert [(reject.id, reject.position) for reject in result.rejects] == [("a#2", "record 2"), ("c", "record 3")]


def test_json_file_may_hold_ndjson(tmp_path):
    result = read_source(write_file(tmp_path / "a.json", f"{json.dumps({'drawing': STROKES})}\n" * 2))
    assert [drawing.id for drawing in result.drawings] == ["a#1", "a#2"]


@pytest.mark.parametrize("text", ['{"name": "my data set"}', "[1, 2]", "[]", '{"a": 1}\n{"a": 2}\n'])
def test_json_without_drawings_is_skipped_in_directory(tmp_path, text):
    write_file(tmp_path / "metadata.json", text)
    result = read_source(tmp_path)
    assert (result.drawings, result.rejects, len(result.skipped)) == ([], [], 1)
