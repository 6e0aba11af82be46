import gzip
import json
import subprocess
import sys

import numpy as np
import pytest

from pipeline import writers
from pipeline.drawing import Drawing, Ink
from pipeline.errors import BadRecord
from pipeline.sources.formats import ndjson
from pipeline.sources.parsing import lines, loading
from tests import factories
from tests.sources.results import describe_drawings, list_channels, list_strokes, read_source, write_file

DOT = [[[1], [2]]]


@pytest.fixture(params=["parsed", "scanned", "isolated"])
def read_records(request, tmp_path, monkeypatch):
    """Read records with the parser, with the compiled scanner, and separately as after a worker's crash."""
    monkeypatch.setattr(loading, "SCAN_AFTER_BYTES", 0 if request.param == "scanned" else np.inf)
    guard = (lambda _: True) if request.param == "isolated" else None

    def read(*records, **options):
        text = "".join(f"{record if isinstance(record, str) else json.dumps(record)}\n" for record in records)
        return read_source(write_file(tmp_path / "stem.ndjson", text), guard=guard, **options)

    return read


def test_usual_split_spellings_are_accepted_and_others_rejected(read_records):
    spellings = {"Test": "test", "VAL": "val", "valid": "val", "validation": "val", "dev": "val", "training": "train"}
    spellings |= {" train ": "train", "test set": "test", "": None, None: None}
    result = read_records(*({"split": name, "drawing": DOT} for name in [*spellings, "holdout", 2]))
    assert [drawing.split for drawing in result.drawings] == list(spellings.values())
    rejected = [(reject.id, reject.reason.split('"')[1]) for reject in result.rejects]
    assert rejected == [("stem#11", "holdout"), ("stem#12", "2")]


def test_ids_and_labels_come_only_from_fields(read_records):
    records = [{}, {"id": 0, "Label": "cup"}, {"key_id": "k", "id": "i", "word": "cat", "label": 3}, {"label": [0]}]
    drawings = read_records(*(record | {"drawing": DOT} for record in records)).drawings
    expected = [("stem#1", None), ("0", "cup"), ("k", "cat"), ("stem#4", None)]
    assert [(drawing.id, drawing.label) for drawing in drawings] == expected


def test_columns_option_maps_fields(read_records):
    records = [{"kind": kind, "person": "p", "trial": trial, "ink": DOT} for trial, kind in enumerate("ab")]
    result = read_records(*records, columns=["label=kind", "drawing=ink", "id=person", "id=trial"])
    assert [(drawing.id, drawing.label) for drawing in result.drawings] == [("p/0", "a"), ("p/1", "b")]
    assert result.notes == []


def test_other_fields_become_columns_or_are_named_once(read_records):
    columns = {"writer": "007", "age": 31, "left": False, "speed": 1.5}
    record = columns | {"gap": None, "source": "lab", "pen": {"width": 1}, "pressure": 3, "drawing": DOT}
    result = read_records(record, record)
    assert [drawing.columns for drawing in result.drawings] == [columns] * 2
    assert sorted(note.split('"')[1] for note in result.notes) == ["pen", "pressure", "source"]


@pytest.mark.parametrize(
    ("rows", "is_time"),
    [
        ([[0, 10, 20], [500, 510]], True),
        ([[0, 50, 40, 60]], True),
        ([[0, 10], [0, 10]], True),
        ([[0], [900]], True),
        ([[0, 0, 0], [1, 1]], False),
        ([[0.2, 0.5, 0.4]], False),
        ([[100, 300, 500, 400, 200]], False),
        ([[0, 0, 1], [0, 1]], False),
    ],
)
def test_third_row_is_time_only_if_it_increases_or_is_declared(read_records, rows, is_time):
    record = {"key_id": None, "drawing": [[list(range(len(row))), [0] * len(row), row] for row in rows]}
    result = read_records(record, record | {"third_row": "milliseconds"})
    assert [len(drawing.ink.points) for drawing in result.drawings] == [2 + is_time, 3]
    assert len(result.notes) == (not is_time)


def test_stroke_layout_is_decided_for_whole_file(read_records):
    ambiguous = {"drawing": [[[1, 2], [3, 4]]]}
    as_rows = [[[1, 2], [3, 4]]]
    as_points = [[[1, 3], [2, 4]]]
    assert list_strokes(read_records(ambiguous, {"drawing": [[[5, 6]]]}).drawings[0]) == as_points
    assert list_strokes(read_records(ambiguous, {"drawing": DOT}).drawings[0]) == as_rows
    assert list_strokes(read_records(ambiguous, stroke_layout="points").drawings[0]) == as_points
    undecided = read_records(ambiguous)
    assert list_strokes(undecided.drawings[0]) == as_rows
    assert ["--stroke-layout points" in note for note in undecided.notes] == [True]


def test_last_line_without_line_end_decides_stroke_layout(tmp_path):
    path = write_file(tmp_path / "a.ndjson", '{"drawing": [[[1, 2], [3, 4]]]}\n{"drawing": [[[5, 6]]]}')
    assert list(map(list_strokes, read_source(path).drawings)) == [[[[1, 3], [2, 4]]], [[[5], [6]]]]


def test_point_objects_have_time_and_channels(read_records):
    points = [{"x": 1, "y": 2, "time": 1.7e12, "pressure": 0.5, "tiltX": 9}, {"x": 3, "y": 4, "time": 1.7e12 + 500}]
    result = read_records({"drawing": [{"points": points, "penColor": "black"}]}, {"drawing": [[{"x": 1}]]})
    (drawing,) = result.drawings
    assert list_strokes(drawing) == [[[1, 3], [2, 4], [0, 0.5]]]
    assert list_channels(drawing) == {"pressure": [0.5, None], "tilt_x": [9, None]}
    assert "--columns y=NAME" in result.rejects[0].reason


@pytest.mark.parametrize(
    ("strokes", "reason"),
    [
        ("[[[1, NaN], [1, 2]]]", "finite"),
        ("[[[1, 2], [1]]]", "stroke 1 has 2 x values but 1 y values"),
        ('[[[1], [1]], [[1, 2], [1, "2"]]]', 'stroke 2 holds "2" where a number belongs'),
        ("[[[1e300], [1]]]", "finite"),
        ("[[[1, 2]]]", "--stroke-layout points"),
        ("[]", "no strokes"),
        ("[[[], []]]", "no points"),
        ('[[[1], [2]]], "stroke_labels": ["a", "b"]', "an entry for each of the 1 strokes"),
        ('[[[1], [2]]], "stroke_groups": [1.5]', "expected an integer"),
        ('[[[1], [2]]], "stroke_columns": [1]', "expected an object"),
        ('[[[1], [2]]], "pressure": [[1, 2]]', "a pressure number for each of its 1 points"),
        ('[[[1], [2]]], "word": ["a"]', "label: expected text"),
    ],
)
def test_invalid_line_rejects_only_itself(read_records, strokes, reason):
    result = read_records({"drawing": DOT}, f'{{"key_id": "bad", "drawing": {strokes}}}', '{"drawing": [[[1e1], [2]]]}')
    assert [(drawing.id, drawing.ink.points[0, 0]) for drawing in result.drawings] == [("stem#1", 1), ("stem#3", 10)]
    assert [(reject.id, reject.position) for reject in result.rejects] == [("bad", "line 2")]
    assert reason in result.rejects[0].reason


@pytest.mark.parametrize(
    "other", ['"old":{"drawing":[[[9],[9]]]}', '"drawing":[[[9],[9]]]', '"a\\"drawing":[[[9],[9]]]']
)
def test_strokes_in_other_fields_are_ignored(read_records, other):
    (drawing,) = read_records(f'{{{other},"drawing":[[[1],[2]]]}}').drawings
    assert list_strokes(drawing) == DOT


def test_per_stroke_and_per_point_fields_are_read(read_records):
    record = {"drawing": DOT * 2, "stroke_groups": [3, None], "pressure": [[0.5], None]}
    first, second = read_records(record | {"stroke_columns": {"colour": ["red ", None]}}, {"drawing": DOT}).drawings
    assert (first.stroke_groups, first.stroke_columns) == ([3, None], {"colour": ["red", None]})
    assert list_channels(first) == {"pressure": [0.5, None]}
    assert (second.stroke_groups, second.stroke_columns, second.ink.channels) == (None, None, {})


def test_written_records_are_read_back_unchanged(read_records):
    ink = Ink.from_strokes([[[0, 1], [0, 1], [0, 0]], [[2, 3], [2, 3], [1, 1]]])
    expected = [
        Drawing(ink, "a", None, "val", ["text", None], columns={"writer": "w1", "fold": 0}),
        factories.make_drawing(1),
    ]
    result = read_records(*(writers.format_ndjson(drawing).decode() for drawing in expected))
    assert describe_drawings(result.drawings) == describe_drawings(expected)
    assert (result.drawings[0].stroke_labels, result.notes) == (["text", None], [])


def test_parse_line_normalizes_or_raises():
    drawing = ndjson.parse_line(b'{"word": "cat ", "drawing": [[[1], [2]]]}')
    assert (drawing.id, drawing.label, list_strokes(drawing)) == ("", "cat", DOT)
    with pytest.raises(BadRecord, match="no strokes"):
        ndjson.parse_line(b'{"drawing": []}')


@pytest.mark.parametrize("name", ["a.ndjson", "a.ndjson.gz"])
def test_partitions_give_same_ids_lines_and_layout(tmp_path, monkeypatch, name):
    records = [{"drawing": [[[index, 1]] * (2 if index > 3 else 4)]} for index in range(100)]
    text = "".join(
        f"{json.dumps(record)}\n" if index % 7 else "\r\n{bad\n" for index, record in enumerate(records)
    ).encode()
    path = write_file(tmp_path / name, gzip.compress(text) if name.endswith(".gz") else text)
    whole = read_source(path)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 300)
    partitioned = read_source(path, scratch=tmp_path / "scratch")
    assert partitioned.partition_count > 5
    assert describe_drawings(partitioned.drawings) == describe_drawings(whole.drawings)
    assert partitioned.rejects == whole.rejects


def test_small_file_imports_no_slow_library(tmp_path):
    path = write_file(tmp_path / "a.ndjson", f"{json.dumps({'drawing': DOT})}\n" * 200)
    program = "import sys; from pipeline.sources import reading\n"
    program += "print(len(list(reading.read_sources(sys.argv[1:]))), *sys.modules)"
    count, *modules = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert count == "200"
    assert not {"numba", "pyarrow", "svgelements"} & set(modules)
