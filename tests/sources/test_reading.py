import bz2
import gzip
import json
import logging
import unicodedata

import polars as pl
import pytest

from pipeline import writers
from pipeline.drawing import Drawing, Ink
from pipeline.errors import BadRecord
from pipeline.sources import formats, reading
from pipeline.sources.records import SourceFormat
from tests import factories
from tests.sources.results import describe_drawings, list_strokes, read_source, write_file

STROKES = [[[0, 10, 20], [5, 5, 9]], [[7], [8]]]
RECORDS = [{"word": "café", "key_id": key, "drawing": STROKES} for key in "12"]
INKML = "<ink>\n<trace>0 5, 10 5,\n20 9</trace>\n<trace>7 8</trace>\n</ink>\n"
TEXTS = {
    "ndjson": "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS),
    "json": json.dumps(RECORDS, ensure_ascii=False, indent=1),
    "csv": "drawing,key_id,word\n" + "".join(f'"{STROKES}",{key},café\n' for key in "12"),
    "svc": "5\n0 5 0 1\n10 5 0 1\n20 9 0 1\n9 9 0 0\n7 8 0 1\n",
    "svg": '<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg">\n<path d="M0 5 10 5 20 9M7 8z"/>\n</svg>\n',
    "inkml": INKML,
    "xml": INKML,
}


@pytest.mark.parametrize("extension", TEXTS)
def test_result_is_independent_of_how_file_was_saved(tmp_path, extension):
    text = TEXTS[extension]
    name = f"é/naïve.{extension}"
    expected = read_source(write_file(tmp_path / "original" / name, text), time_unit="none")
    assert (list_strokes(expected.drawings[0]), expected.rejects) == (STROKES, [])
    variants = [
        (name, "\ufeff" + text),
        (name, text.replace("\n", "\r\n")),
        (name, "\n" + text.replace("\n", "\n\n")),
        (name, text.rstrip()),
        (f"é/naïve.{extension.upper()}", text),
        (unicodedata.normalize("NFD", name), unicodedata.normalize("NFD", text)),
        (f"{name}.gz", gzip.compress(text.encode())),
    ]
    for index, (variant_name, content) in enumerate(variants):
        result = read_source(write_file(tmp_path / str(index) / variant_name, content), time_unit="none")
        assert (describe_drawings(result.drawings), result.rejects) == (describe_drawings(expected.drawings), []), index


@pytest.mark.parametrize("extension", TEXTS)
def test_y_up_negates_y(tmp_path, extension):
    drawing = read_source(write_file(tmp_path / f"a.{extension}", TEXTS[extension]), y_up=True).drawings[0]
    assert drawing.ink.points[:2].tolist() == [[0, 10, 20, 7], [-5, -5, -9, -8]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cup.ndjson", '{"drawing": [[[1], [2]]]}\n{"word": "hat", "drawing": [[[1], [2]]]}\n'),
        ("cup.csv", "drawing;word\n[[[1], [2]]];\n[[[1], [2]]];hat\n"),
        ("cup.csv", "id,stroke,x,y,label\na,0,1,2,\nb,0,1,2,hat\n"),
    ],
)
@pytest.mark.parametrize(("label_from", "expected"), [(None, None), ("file", "cup"), ("directory", "kitchen")])
def test_label_comes_from_path_only_on_request(tmp_path, name, text, label_from, expected):
    write_file(tmp_path / "kitchen" / name, text)
    metadata, _ = reading.concat_batches(read_source(tmp_path, label_from=label_from).batches)
    assert metadata["label"].to_list() == [expected, "hat"]
    assert metadata["fallback_label"].to_list() == [None if label_from else "cup", None]


def test_text_is_normalized_equally_in_all_formats(tmp_path):
    write_file(tmp_path / "a.csv", "id;label;writer;drawing\n1.0;cafe\u0301 ;7.0;[[[1],[2]]]\n")
    record = {"id": 1.0, "label": " café", "writer": 7.0, "drawing": [[[1], [2]]]}
    write_file(tmp_path / "a.ndjson", json.dumps(record))
    pl.DataFrame([record]).write_parquet(tmp_path / "a.parquet")
    metadata, _ = reading.concat_batches(read_source(tmp_path).batches)
    assert metadata.select("id", "label", "columns").rows() == [("1", "café", '{"writer":7}')] * 3


def test_concatenated_batches_have_metadata_schema(tmp_path):
    record = {
        "split": "Test",
        "age": 3,
        "stroke_groups": [4],
        "stroke_labels": ["text"],
        "stroke_columns": {"width": [2]},
    }
    write_file(tmp_path / "a.ndjson", json.dumps(record | {"drawing": [[[1], [2]]]}))
    write_file(tmp_path / "b.inkml", INKML)
    metadata, inks = reading.concat_batches(read_source(tmp_path).batches)
    assert (metadata.schema, inks.point_counts.tolist()) == (reading.METADATA_SCHEMA, [1, 4])
    assert metadata.select("id", "stroke_groups", "stroke_labels", "columns", "positional", "respelled").rows() == [
        ("a", [4], ["text"], '{"age":3,"width":[2]}', True, True),
        ("b", None, None, None, False, False),
    ]


def test_truncated_gzip_keeps_its_complete_lines(tmp_path):
    drawings = [factories.make_drawing(seed) for seed in range(2000)]
    data = gzip.compress(b"".join(map(writers.format_ndjson, drawings)))
    result = read_source(write_file(tmp_path / "a.ndjson.gz", data[: len(data) // 2]))
    assert len(result.drawings) > 500
    assert describe_drawings(result.drawings) == describe_drawings(drawings[: len(result.drawings)])
    assert ["cut off" in reject.reason for reject in result.rejects] == [True]


@pytest.mark.parametrize(("extension", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress)])
def test_corrupt_compressed_file_is_rejected_whole(tmp_path, extension, compress):
    data = b"??" + compress(TEXTS["ndjson"].encode())[2:]
    (reject,) = read_source(write_file(tmp_path / f"a.ndjson.{extension}", data)).rejects
    assert (reject.extent, reject.transient) == ("whole", False)


def test_separate_records_are_kept_around_failures(tmp_path, monkeypatch):
    def raise_error(error):
        raise error

    class FailingFormat(SourceFormat):
        extensions = (".fail",)

        def read_records(self, stream, context):
            yield "item 1", lambda: Drawing(Ink.from_strokes(STROKES), label="cat ")
            yield "item 2", lambda: raise_error(BadRecord("invalid", id="b"))
            yield "item 3", lambda: raise_error(MemoryError())
            yield "item 4", lambda: raise_error(AssertionError("the guard must prevent this"))
            raise BadRecord("truncated")

    monkeypatch.setitem(formats.get_formats(), ".fail", FailingFormat())
    result = read_source(write_file(tmp_path / "a.fail", "?"), guard=lambda record: record[1] != "item 4")
    assert [(drawing.id, drawing.label) for drawing in result.drawings] == [("a#1", "cat")]
    assert [(reject.position, reject.id, reject.transient) for reject in result.rejects] == [
        ("item 2", "b", False),
        ("item 3", "a#3", True),
        ("item 4", "a#4", True),
        ("after item 4", None, False),
    ]


def test_read_sources_logs_notes_once_and_sums_counts(tmp_path, caplog):
    for name in "ab":
        write_file(tmp_path / f"{name}.csv", "x,y,pen_down\n1,2,1\n3,4,0\n")
    with caplog.at_level(logging.WARNING, logger="pipeline"):
        assert len(list(reading.read_sources([str(tmp_path)]))) == 2
    assert len(caplog.messages) == 2
    assert "2 rows with the pen up were left out" in caplog.messages
