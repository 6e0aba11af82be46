import pytest

from tests.sources.results import read_source, write_file


@pytest.fixture
def read_columns(tmp_path):
    """Read one drawing whose x values are its row numbers. Each other column is a string of values and spaces."""

    def read(options=None, **columns):
        rows = enumerate(zip(*(values.split() for values in columns.values()), strict=True), 1)
        text = f"id,x,y,{','.join(columns)}\n" + "".join(f"a,{x},0,{','.join(cells)}\n" for x, cells in rows)
        return read_source(write_file(tmp_path / "a.csv", text), **(options or {}))

    return read


def list_xs(result):
    (drawing,) = result.drawings
    return [stroke[0].tolist() for stroke in drawing.ink.split_strokes()]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"stroke": "0 0 0", "t": "0 .2 .1"}, [[1, 2, 3]]),
        ({"stroke": "0 1 0 0", "t": ".2 .9 0 .1"}, [[3, 4, 1], [2]]),
        ({"stroke": "b b a a"}, [[1, 2], [3, 4]]),
        ({"stroke": "1 1 0 0"}, [[3, 4], [1, 2]]),
        ({"stroke": "0 1 0 1", "point": "1 0 0 1"}, [[3, 1], [2, 4]]),
        ({"stroke": "0 0 1 1", "t": "0 .1 0 .1"}, [[1, 2], [3, 4]]),
    ],
)
def test_points_keep_file_order_unless_rows_are_scattered(read_columns, columns, expected):
    assert list_xs(read_columns(**columns)) == expected


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"pen_down": "0 1 1 0 0 1"}, [[2, 3], [6]]),
        ({"IsWriting": "True True False True"}, [[1, 2], [4]]),
        ({"pen": "down down up up down"}, [[1, 2], [5]]),
        ({"event": "pointermove pointerdown pointermove pointerup pointermove pointerdown"}, [[2, 3, 4], [6]]),
        ({"type": "start move start move"}, [[1, 2], [3, 4]]),
        ({"pressure": "0 .5 .2 0 .1"}, [[2, 3], [5]]),
        ({"pressure": "0 0"}, [[1, 2]]),
        ({"stroke": "0 0 NA 1 1", "pen_down": "1 1 0 1 1"}, [[1, 2], [4, 5]]),
        ({"stroke": "0 0 0 0", "pen_down": "1 1 0 1"}, [[1, 2], [4]]),
    ],
)
def test_pen_state_separates_ink_from_hover_rows(read_columns, columns, expected):
    result = read_columns(**columns)
    assert list_xs(result) == expected
    row_count = len(next(iter(columns.values())).split())
    assert result.counts.total() == row_count - sum(map(len, expected))


def test_pressure_can_be_pen_state_beside_stroke_numbers(read_columns):
    result = read_columns({"columns": ["pen=pressure"]}, stroke="0 0 0 1", pressure="5 6 0 7")
    assert list_xs(result) == [[1, 2], [4]]
    assert result.drawings[0].ink.channels["pressure"].tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    ("columns", "reason"), [({"pen_down": "0 0"}, "no strokes"), ({"pen_down": "1 7"}, 'line 3 has pen = "7"')]
)
def test_drawing_without_valid_pen_states_is_rejected(read_columns, columns, reason):
    (reject,) = read_columns(**columns).rejects
    assert reason in reject.reason


@pytest.mark.parametrize(
    "columns",
    [
        {"stroke": "0 1 0 1"},
        {"stroke": "0 1 0 1", "t": "0 .3 0 .4"},
        {"stroke": "0 1 0 1", "t": "0 .1 .2 .3"},
        {"stroke": "0 0 0 0", "t": "0 .3 0 .4"},
        {"stroke": "0 0 0 0", "point": "0 1 0 1"},
        {"stroke": "0 0 0 0", "label": "a a b b"},
        {"pen_down": "1 0 1 1", "t": "0 .3 0 .4", "label": "a a b b"},
        {"stroke": "0 1 0 1", "pen_down": "1 1 1 1"},
    ],
)
def test_rows_of_several_drawings_are_rejected_with_missing_id_column(read_columns, columns):
    result = read_columns(person="p1 p1 p2 p2", **columns)
    assert result.drawings == []
    assert "--columns id=id --columns id=NAME (these vary within a drawing: person)" in result.rejects[0].reason


def test_stroke_that_resumes_after_other_drawings_is_rejected_only_if_a_column_varies(tmp_path):
    text = "person,id,stroke,x,y\np1,1,0,0,0\np1,2,0,1,0\n{},1,0,2,0\n"
    joined = read_source(write_file(tmp_path / "a.csv", text.format("p1")))
    assert [drawing.ink.points[0].tolist() for drawing in joined.drawings] == [[0, 2], [1]]
    (reject,) = read_source(write_file(tmp_path / "b.csv", text.format("p2"))).rejects
    assert "restart at line 4" in reject.reason and "person" in reject.reason
