"""What holds for all tables, whether they are delimited text or Parquet."""

import csv
import gzip
import io
import json
import subprocess
import sys
import zipfile
from datetime import date, datetime, timedelta
from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.drawing import Ink
from pipeline.errors import SourceError, UsageError
from pipeline.sources.discovery import partitioning
from pipeline.sources.options import ReadOptions
from pipeline.sources.parsing import lines, loading
from pipeline.sources.tables import parquet, reader, schema
from tests.factories import ROOT, ink_strategy
from tests.sources.results import describe_drawings, list_channels, list_strokes, read_source, write_file

POINTS = "id,stroke,x,y\na,0,1,2\na,0,3,4\nb,0,5,6\n"


def build_rows(layout, strokes, fields):
    if layout == "drawing":
        drawing = [[*stroke[:2], *([1000 * t for t in row] for row in stroke[2:])] for stroke in strokes]
        return [fields | {"drawing": drawing}]
    rows = []
    for index, stroke in enumerate(strokes):
        axes = dict(zip("xyt", [*stroke, None], strict=False))
        if layout == "stroke":
            rows.append(fields | {"stroke": 2 * index} | axes)
        for point in range(len(stroke[0]) if layout == "point" else 0):
            coordinates = {name: values and values[point] for name, values in axes.items()}
            rows.append(fields | {"stroke": 2 * index, "point": point} | coordinates)
    return rows


def write_table(path, rows):
    if path.suffix == ".parquet":
        pl.DataFrame(rows, infer_schema_length=None).write_parquet(path, row_group_size=7)
        return path
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {name: json.dumps(value) if isinstance(value, list | dict) else value for name, value in row.items()}
        )
    return write_file(path, text.getvalue())


@pytest.fixture(params=["csv", "parquet"])
def read_rows(request, tmp_path):
    return lambda rows, **options: read_source(write_table(tmp_path / f"a.{request.param}", rows), **options)


@pytest.mark.parametrize("layout", ["drawing", "stroke", "point"])
@pytest.mark.parametrize("extension", ["csv", "parquet"])
@settings(max_examples=12)
@given(
    st.lists(ink_strategy(3), min_size=1, max_size=5), st.sampled_from([60, 200, 2**20]), st.booleans(), st.randoms()
)
def test_result_is_independent_of_layout_order_blocks_and_spans(
    tmp_path_factory, layout, extension, source_inks, block_size, is_shuffled, random
):
    rows = []
    expected = []
    for index, ink in enumerate(source_inks):
        if random.random() < 0.5:
            ink = Ink(np.vstack([ink.points, np.arange(ink.points.shape[1]) / 2]), ink.offsets)
        columns = {"writer": f"w{index % 2}", "age": random.choice([None, 30])}
        fields = {"key_id": f"d{index}", "label": "cat", "split": "Valid"} | columns
        rows += build_rows(layout, [stroke.tolist() for stroke in ink.split_strokes()], fields)
        stored_columns = {name: value for name, value in columns.items() if value}
        expected.append((f"d{index}", "cat", "val", ink.compute_digest(), stored_columns))
    if is_shuffled:
        random.shuffle(rows)
    path = write_table(tmp_path_factory.mktemp("table") / f"a.{extension}", rows)
    with (
        mock.patch.object(parquet, "BLOCK_VALUES", block_size),
        mock.patch.object(lines, "BLOCK_BYTES", block_size),
        mock.patch.object(reader, "CACHE_BYTES", random.choice([0, np.inf])),
        mock.patch.object(loading, "SCAN_AFTER_BYTES", random.choice([0, np.inf])),
    ):
        whole = read_source(path)
        partitioned = read_source(path, scratch=path.parent)
    assert (sorted(describe_drawings(whole.drawings)), whole.rejects, whole.notes) == (expected, [], [])
    assert describe_drawings(partitioned.drawings) == describe_drawings(whole.drawings)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.zip", "a.parquet"])
def test_partitions_of_large_table_share_column_types_and_time_unit(tmp_path, monkeypatch, name):
    rows = [
        {"id": index // 3, "stroke": 0, "x": index, "y": 1, "t": index * (10 if index < 87 else 500)}
        | {"code": "007" if index > 86 else "7", "speed": index // 89}
        for index in range(90)
    ]
    text = write_table(tmp_path / "a.csv", rows).read_bytes()
    write_table(tmp_path / "a.parquet", rows)
    write_file(tmp_path / "a.csv.gz", gzip.compress(text))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", text)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 200)
    monkeypatch.setattr(parquet, "BLOCK_VALUES", 100)
    monkeypatch.setattr(partitioning, "PARTITION_BYTES", 200)
    result = read_source(tmp_path / name, scratch=tmp_path / "scratch")
    assert result.partition_count > 3
    assert [drawing.ink.points[0].tolist() for drawing in result.drawings] == np.arange(90).reshape(30, 3).tolist()
    assert [drawing.columns for drawing in result.drawings] == [{"code": "7"}] * 29 + [{"code": "007"}]
    assert result.drawings[-1].ink.points[2].tolist() == [0, 0.5, 1]
    assert sorted(result.notes) == [
        'The field "speed" is not kept as a column, because it varies within a drawing.',
        'The unit of "t" was inferred as milliseconds. If that is wrong, use --time-unit.',
    ]


def test_parquet_columns_keep_their_values_and_dropped_ones_are_named(tmp_path):
    row = {"id": 1.0, "x": [1], "y": [2], "day": date(2024, 1, 2), "left": True, "score": float("nan"), "n": 3}
    frame = pl.DataFrame([row | {"source": "lab", "tags": ["a"], "hand": "l"}]).cast({"hand": pl.Categorical})
    frame.write_parquet(tmp_path / "a.parquet")
    result = read_source(tmp_path / "a.parquet")
    (drawing,) = result.drawings
    assert (drawing.id, drawing.columns) == ("1", {"day": "2024-01-02", "left": True, "n": 3, "hand": "l"})
    assert [note.split('"')[1] for note in result.notes] == ["source", "tags"]


def test_exported_table_is_read_without_notes_and_with_time_in_seconds(tmp_path):
    row = {"id": "a", "stroke": 0, "x": [1.0, 1.0], "y": [2.0, 2.0], "t": [0.0, 5.0], "pressure": None}
    row |= {"row": 5, "n_strokes": 1, "alexnet": [1.0, 2.0], "stroke_label": "text", "fold": 2}
    pl.DataFrame([row]).cast({"alexnet": pl.Array(pl.Float16, 2)}).write_parquet(tmp_path / "a.parquet")
    result = read_source(tmp_path / "a.parquet")
    (drawing,) = result.drawings
    assert (drawing.stroke_labels, drawing.columns, result.notes) == (["text"], {"fold": 2}, [])
    assert drawing.ink.points[2].tolist() == [0, 5]


def test_columns_option_maps_other_names(tmp_path):
    path = write_file(tmp_path / "a.csv", "trial,seg,PosX,y,ms,x\n1,0,1,2,500,9\n1,0,3,4,750,9\n")
    (drawing,) = read_source(path, columns={"id": "trial", "stroke": "seg", "x": "posx", "t_ms": "ms"}).drawings
    assert (drawing.id, drawing.ink.points.tolist()) == ("1", [[1, 3], [2, 4], [0, 0.25]])
    with pytest.raises(UsageError, match="is not ROLE=NAME"):
        ReadOptions.from_dict({"columns": "PosX=x"})


def test_table_with_unknown_columns_is_error_if_named_and_reject_in_directory(tmp_path):
    path = write_file(tmp_path / "a.csv", "trial,px,py\n1,2,3\n")
    with pytest.raises(SourceError, match="--columns x=NAME"):
        read_source(path)
    result = read_source(tmp_path)
    assert ["--columns x=NAME" in reject.reason for reject in result.rejects] == [True]
    assert result.skipped == []


def test_table_without_id_is_one_drawing_named_by_its_path(tmp_path):
    write_file(tmp_path / "cat/1.csv", "x,y\n1,2\n3,4\n")
    result = read_source(tmp_path)
    assert [(drawing.id, drawing.label, list_strokes(drawing)) for drawing in result.drawings] == [
        ("cat/1", None, [[[1, 3], [2, 4]]])
    ]
    assert result.batches[0].batch.attributes["positional"] == [False]
    assert ["--columns id=NAME" in result.notes[1], "--columns pen=NAME" in result.notes[0]] == [True, True]


@pytest.mark.parametrize("layout", ["drawing", "stroke", "point"])
def test_several_id_columns_identify_a_drawing_and_stay_columns(read_rows, layout):
    keys = [("p1", 1), ("p1", 2), ("p2", 1)]
    rows = [
        row for person, trial in keys for row in build_rows(layout, [[[1], [2]]], {"person": person, "trial": trial})
    ]
    drawings = read_rows(rows, columns={"id": ["person", "trial"]}).drawings
    assert [drawing.id for drawing in drawings] == ["p1/1", "p1/2", "p2/1"]
    assert drawings[2].columns == {"person": "p2", "trial": 1}


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ([5, 5.25], {}),
        ([1_700_000_000.0, 1_700_000_000.25], {}),
        ([1_700_000_000_000, 1_700_000_000_250], {}),
        ([1_700_000_000_000_000, 1_700_000_000_250_000], {}),
        ([7, 257], {"time_unit": "ms"}),
        ([7, 250_007], {"time_unit": "us"}),
        ([datetime(2024, 1, 2), datetime(2024, 1, 2, microsecond=250_000)], {}),
        ([timedelta(0), timedelta(milliseconds=250)], {}),
    ],
)
def test_time_is_converted_to_seconds(tmp_path, times, options):
    frame = pl.DataFrame({"id": "a", "stroke": 0, "x": 1, "y": 2, "t": times}, strict=False)
    frame.write_parquet(tmp_path / "points.parquet")
    frame.group_by("id").agg("x", "y", "t").write_parquet(tmp_path / "strokes.parquet")
    result = read_source(tmp_path, **options)
    assert [drawing.ink.points[2].tolist() for drawing in result.drawings] == [[0, 0.25]] * 2
    assert result.notes == []


@pytest.mark.parametrize("interval", [1, 8000])
def test_uncertain_time_unit_is_rejected_with_its_option(read_rows, interval):
    rows = [{"id": "a", "stroke": 0, "x": index, "y": 0, "Time": index * interval} for index in range(4)]
    result = read_rows(rows)
    assert result.drawings == []
    assert "--time-unit" in result.rejects[0].reason and "--columns t_ms=Time" in result.rejects[0].reason
    assert len(read_rows(rows, time_unit="none").drawings[0].ink.points) == 2


def test_generic_names_are_user_columns_unless_their_values_fit(read_rows):
    rows = [
        {"id": key, "stroke": 0, "x": x, "y": 0, "timestamp": 1_700_000_000 + key, "type": key, "pen": "blue"}
        for key in range(2)
        for x in range(3)
    ]
    drawings = read_rows(rows).drawings
    assert [list_strokes(drawing) for drawing in drawings] == [[[[0, 1, 2], [0, 0, 0]]]] * 2
    assert drawings[0].columns == {"timestamp": 1_700_000_000, "type": 0, "pen": "blue"}


@pytest.mark.parametrize("layout", ["drawing", "stroke", "point"])
def test_channels_and_groups_are_read_in_every_layout(read_rows, layout):
    strokes = [
        {"x": [1, 2], "y": [3, 4], "pressure": [0.5, 0.0], "tiltX": [10, 20], "stroke_group": 7},
        {"x": [5], "y": [6], "pressure": [0.25], "tiltX": [None], "stroke_group": None},
    ]
    frame = pl.DataFrame(strokes).with_row_index("stroke").with_columns(id=pl.lit("a"))
    if layout == "point":
        frame = frame.explode("x", "y", "pressure", "tiltX", empty_as_null=False)
    elif layout == "drawing":
        frame = frame.group_by("id").agg("pressure", "tiltX", stroke_groups="stroke_group")
        frame = frame.with_columns(drawing=pl.Series([[[stroke["x"], stroke["y"]] for stroke in strokes]]))
    (drawing,) = read_rows(frame.to_dicts()).drawings
    assert list_strokes(drawing) == [[[1, 2], [3, 4]], [[5], [6]]]
    assert list_channels(drawing) == {"pressure": [0.5, 0, 0.25], "tilt_x": [10, 20, None]}
    assert drawing.stroke_groups == [7, None]


def test_column_that_varies_between_stroke_rows_is_per_stroke(read_rows):
    rows = [
        {"id": "a", "stroke": stroke, "x": [1], "y": [2], "width": width, "age": 30}
        for stroke, width in [(1, 5), (0, 3)]
    ]
    (drawing,) = read_rows(rows).drawings
    assert (drawing.columns, drawing.stroke_columns) == ({"age": 30}, {"width": [3, 5]})


@pytest.mark.parametrize(
    "strokes", [[[[1, 2], [3, 4]], [[5, 6]]], [[{"x": 1, "y": 2}, {"x": 3, "y": 4}], [{"x": 5, "y": 6}]]]
)
def test_drawing_column_may_hold_points(read_rows, strokes):
    (drawing,) = read_rows([{"drawing": strokes}]).drawings
    assert list_strokes(drawing) == [[[1, 3], [2, 4]], [[5], [6]]]


def test_class_index_of_unlabelled_hugging_face_row_is_no_label(tmp_path):
    features = {"info": {"features": {"word": {"names": ["cup", "hat"], "_type": "ClassLabel"}}}}
    drawing = {"x": [[1, 2]], "y": [[3, 4]]}
    table = pl.DataFrame({"word": [1, -1], "drawing": [drawing] * 2}).to_arrow()
    parquet.parquet.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(features)}), tmp_path / "a.parquet"
    )
    drawings = read_source(tmp_path / "a.parquet").drawings
    assert [(drawing.label, list_strokes(drawing)) for drawing in drawings] == [
        ("hat", [[[1, 2], [3, 4]]]),
        (None, [[[1, 2], [3, 4]]]),
    ]


def test_svc_has_time_and_channels_and_its_columns_can_be_reordered(tmp_path):
    path = ROOT / "tests/cases/svc/pen-log.svc"
    result = read_source(path)
    (drawing,) = result.drawings
    assert drawing.ink.points[2].tolist() == [0, 0.008, 0.024, 0.032]
    assert list_channels(drawing) == {"pressure": [300, 410, 280, 390], "azimuth": [900] * 4, "altitude": [600] * 4}
    assert (result.notes, list(result.counts.values())) == ([], [1])
    (swapped,) = read_source(path, columns={"x": "2", "y": "1"}).drawings
    assert swapped.ink.points[1::-1].tolist() == drawing.ink.points[:2].tolist()
    truncated = write_file(tmp_path / "a.svc", "".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "declares 5 points but has 4" in read_source(truncated).rejects[0].reason


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"x": None}, "row 2 has no x or no y"),
        ({"x": [1.0, 2.0]}, "stroke 2 has 2 x values but 1 y values"),
        ({"x": [], "y": []}, "stroke 2 has no points"),
        ({"y": [None]}, "stroke 2 has y = nan"),
        ({"stroke": 0}, "has stroke 0 more than once"),
        ({"label": "dog"}, "has more than one label: cat, dog"),
        ({"split": "holdout"}, 'the split "holdout"'),
        ({"stroke_group": "a"}, 'stroke_groups: expected an integer, not "a"'),
    ],
)
def test_invalid_stroke_rejects_only_its_drawing(tmp_path, change, reason):
    row = {"id": "a", "stroke": 0, "label": "cat", "split": None, "stroke_group": None, "x": [1.0], "y": [2.0]}
    result = read_source(write_table(tmp_path / "a.parquet", [row, row | {"stroke": 1} | change, row | {"id": "b"}]))
    (reject,) = result.rejects
    assert ([drawing.id for drawing in result.drawings], reject.id, reject.position) == (["b"], "a", "row 1")
    assert reason in reject.reason


def test_oversized_drawing_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "MAX_DRAWING_POINTS", 1)
    result = read_source(write_file(tmp_path / "a.csv", POINTS))
    assert [drawing.id for drawing in result.drawings] == ["b"]
    assert "has 2 points; the limit is 1" in result.rejects[0].reason


def test_null_in_exported_stroke_rows_is_a_per_stroke_value(read_rows):
    rows = [{"id": "a", "row": row, "x": [1], "y": [2], "colour": colour} for row, colour in enumerate(["red", None])]
    assert read_rows(rows).drawings[0].stroke_columns == {"colour": ["red", None]}


def test_small_tables_import_neither_pandas_nor_numba(tmp_path):
    for layout in ("drawing", "stroke", "point"):
        for extension in ("csv", "parquet"):
            write_table(tmp_path / f"{layout}.{extension}", build_rows(layout, [[[1], [2]]], {"id": "a", "age": 3}))
    program = "import sys; from pipeline.sources import reading\n"
    program += "print(len([record.drawing for record in reading.read_sources(sys.argv[1:])]), *sys.modules)"
    count, *modules = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split()
    assert count == "6"
    assert not {"numba", "pandas"} & set(modules)
