"""Every output format reads back as it was written."""

import csv
import io
from dataclasses import replace

import numpy as np
import orjson
import polars as pl
from hypothesis import example, given
from hypothesis import strategies as st

from pipeline import writers
from pipeline.drawing import CHANNELS, Drawing, Ink
from pipeline.sources.normalization import normalize_text
from pipeline.sources.tables.loading import load_table
from tests.factories import read_sources
from tests.sources.results import list_channels, write_file

TEXTS = st.text("=+-@'\",;<&é猫 \tab1.", min_size=1, max_size=5).map(normalize_text).filter(bool)
COORDINATES = st.integers(-300, 300) | st.floats(-1e6, 1e6)


@st.composite
def generate_drawing(draw):
    lengths = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))

    def draw_points(values):
        return np.array(draw(st.lists(values, min_size=sum(lengths), max_size=sum(lengths))), np.float64)

    def draw_stroke_values(values):
        return draw(st.none() | st.tuples(values, *[st.none() | values] * (len(lengths) - 1)).map(list))

    rows = [draw_points(COORDINATES), draw_points(COORDINATES)]
    if draw(st.booleans()):
        milliseconds = draw_points(st.integers(0, 5000))
        rows.append((milliseconds - milliseconds[0]) / 1000)
    channels = {
        name: draw_points(st.none() | COORDINATES) for name in draw(st.lists(st.sampled_from(CHANNELS), max_size=2))
    }
    notes = draw_stroke_values(TEXTS)
    return Drawing(
        Ink.from_points(np.array(rows), lengths, channels),
        id=draw(TEXTS),
        label=draw(st.none() | TEXTS),
        split=draw(st.sampled_from([None, "train", "val", "test"])),
        stroke_labels=draw_stroke_values(TEXTS),
        stroke_classes=draw_stroke_values(TEXTS),
        stroke_groups=draw_stroke_values(st.integers(0, 2)),
        columns=draw(st.none() | st.fixed_dictionaries({"writer": TEXTS, "age": st.integers(0, 99)})),
        stroke_columns=notes and {"note": notes},
    )


def read_back(path, content):
    (drawing,), rejects = read_sources(write_file(path, content))
    assert not rejects
    return drawing


def describe_ink(drawing):
    return drawing.ink.compute_digest(), list_channels(drawing)


@given(generate_drawing())
def test_ndjson_keeps_everything(tmp_path, expected):
    actual = read_back(tmp_path / "a.ndjson", writers.format_ndjson(expected))
    assert describe_ink(actual) == describe_ink(expected)
    assert repr(replace(actual, ink=None)) == repr(replace(expected, ink=None))


@given(generate_drawing())
def test_svg_keeps_id_label_and_coordinates(tmp_path, expected):
    text = writers.format_svg(expected.ink, expected.stroke_labels, expected.id, expected.label)
    actual = read_back(tmp_path / "a.svg", text)
    assert (actual.id, actual.label) == (expected.id, expected.label)
    assert actual.ink.compute_digest() == Ink(expected.ink.points[:2], expected.ink.offsets).compute_digest()


@given(generate_drawing())
def test_inkml_keeps_ink_channels_classes_and_groups(tmp_path, expected):
    groups = expected.stroke_groups or [None] * expected.ink.n_strokes
    classes = ["text" if group else "arrow" for group in groups]
    actual = read_back(tmp_path / "a.inkml", writers.format_inkml(expected.ink, classes, expected.stroke_groups))
    assert describe_ink(actual) == describe_ink(expected)
    assert actual.stroke_classes == classes
    assert actual.stroke_labels == ["text" if group else "non-text" for group in groups]
    numbers = {group: number for number, group in enumerate(dict.fromkeys(g for g in groups if g is not None))}
    assert actual.stroke_groups == (expected.stroke_groups and [numbers.get(group) for group in groups])


@given(st.lists(st.none() | TEXTS, min_size=1, max_size=5))
@example(["+", "-", "=", "@a", "'+", "''=1", "'a", "-1"])
def test_csv_has_no_formulas_and_reads_back(labels):
    expected = pl.DataFrame(
        {"id": labels, "label": labels, "=score": -1.5}, schema_overrides={"id": pl.String, "label": pl.String}
    )
    expected = expected.with_columns(pl.col("id").fill_null("a"))
    file = io.BytesIO()
    writers.write_csv(expected, file)
    header, *rows = csv.reader(io.StringIO(file.getvalue().decode()))
    texts = [*header, *(cell for row in rows for cell in row[:2])]
    assert not any(text.startswith(("=", "+", "-", "@", "\t")) for text in texts)
    assert load_table(file.getvalue()).to_dicts() == expected.to_dicts()


def test_csv_escapes_categories_and_writes_lists_as_json():
    categories = [pl.Series("a", ["=1"], pl.Categorical), pl.Series("b", ["@"], pl.Enum(["@"]))]
    file = io.BytesIO()
    writers.write_csv(pl.DataFrame([*categories, pl.Series("c", [[-1, 2]])]), file)
    assert file.getvalue() == b"a,b,c\n'=1,'@,\"[-1,2]\"\n"


@given(st.lists(st.tuples(st.none() | TEXTS, st.lists(st.floats(-1e6, 1e6), max_size=2)), max_size=3))
def test_json_and_parquet_keep_every_value(tmp_path, rows):
    expected = pl.DataFrame(rows, {"label": pl.String, "x": pl.List(pl.Float64)}, orient="row")
    writers.write_table(expected, tmp_path / "a.json", "json")
    writers.write_table(expected, tmp_path / "a.parquet", "parquet")
    assert orjson.loads((tmp_path / "a.json").read_bytes()) == expected.to_dicts()
    assert pl.read_parquet(tmp_path / "a.parquet").equals(expected)
