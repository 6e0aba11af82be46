import json

import pytest

from pipeline.sources.parsing import lines
from tests.sources.results import describe_drawings, list_strokes, read_source, write_file

POINTS = "id,stroke,x,y\na,0,1,2\na,0,3,4\nb,0,5,6\n"
TABLE = 'id,stroke,x,y,label\na,0,1.5,2,"a cat"\na,0,3,4,"a cat"\nb,0,5,6,dog\n'
VARIANTS = {
    "semicolons and decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": TABLE.replace(",", "\t").replace(".", ","),
    "bars": TABLE.replace(",", "|"),
    "spaces": TABLE.replace(",", " "),
    "aligned with spaces": TABLE.replace(",", "   ").replace("\n", "  \n "),
    "spaces after commas": TABLE.replace(",", ", "),
    "comment header": "# " + TABLE.replace(",", " "),
    "title": "The x and y of each point\n\n" + TABLE,
    "byte order mark and CRLF": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "CR": TABLE.replace("\n", "\r"),
    "no final line end": TABLE.rstrip(),
    "empty rows": TABLE.replace("\n", "\n\n,,,,\n  \n") + "\x1a",
    "trailing delimiters": TABLE.replace('"\n', '",,\n'),
    "concatenated files": TABLE.replace("b,0", "\ufeffid,stroke,x,y,label\nb,0"),
}


@pytest.fixture(params=[16, 2**20], ids=["small blocks", "one block"])
def read_text(request, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", request.param)
    return lambda text, **options: read_source(write_file(tmp_path / "a.csv", text), **options)


@pytest.mark.parametrize("variant", VARIANTS)
def test_result_is_independent_of_dialect(read_text, variant):
    expected = read_text(TABLE).drawings
    assert (expected[0].label, list_strokes(expected[0])) == ("a cat", [[[1.5, 3], [2, 4]]])
    result = read_text(VARIANTS[variant])
    assert (describe_drawings(result.drawings), result.rejects) == (describe_drawings(expected), [])


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("^my.*$", ["1", "-20", ""], [1, -20, None]),
        ("score", ["1", "2.5", "NA"], [1.0, 2.5, None]),
        ("score", ["1", "2,5"], [1.0, 2.5]),
        ("score", ["1.0", "2.50", "1"], [1.0, 2.5, 1.0]),
        ("flag", ["TRUE", "false"], [True, False]),
        ("code", ["7", "007"], ["7", "007"]),
        ("code", ["1.1", "1.10"], ["1.1", "1.10"]),
        ("code", ["1", "12345678901234567890"], ["1", "12345678901234567890"]),
        ("writer", ["1", "1.0"], [1, 1]),
        ("writer", ["1.10"], ["1.10"]),
        ("country", ["US", "NA"], ["US", "NA"]),
        ("symbol", ["'+", "''=", "'a", "'-1"], ["+", "'=", "'a", "-1"]),
        ("text", ['"three\n\nlines"', '"a ""b""; }"', '5"'], ["three\n\nlines", 'a "b"; }', '5"']),
    ],
)
def test_column_has_narrowest_lossless_type(read_text, name, cells, expected):
    text = f"drawing;{name}\n" + "".join(f"[[[1],[2]]];{cell}\n" for cell in cells)
    values = [(drawing.columns or {}).get(name) for drawing in read_text(text).drawings]
    assert json.dumps(values) == json.dumps(expected)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("a,0,oops,4", 'line 3 has x = "oops", which is not a number'),
        ('a,0,"1,234",4', 'x = "1,234"'),
        ("a,0,3,", "line 3 has no y"),
        ("a,0,inf,4", "must be finite"),
        ("a,,3,4", "line 3 has no stroke"),
        ("a,n/a,3,4", 'line 3 has stroke = "n/a"'),
        ("a,inf,3,4", 'line 3 has stroke = "inf"'),
        (",0,3,4", "the id is empty (line 3)"),
        ("a,0,3", "the row has 3 fields but the header has 4 (line 3)"),
        ("a,0,3,4,5", "the row has 5 fields but the header has 4 (line 3)"),
    ],
)
def test_invalid_point_rejects_only_its_drawing(read_text, line, reason):
    result = read_text(POINTS.replace("a,0,3,4", line))
    assert [drawing.id for drawing in result.drawings] == ["b"]
    assert [reject.id for reject in result.rejects] == ["a"]
    assert reason in result.rejects[0].reason


@pytest.mark.parametrize(
    ("row", "reason"), [("Total,0,9,12", "row of totals"), ("1.23457E+15,0,1,1", "rounded the id")]
)
def test_spreadsheet_artifact_is_rejected(read_text, row, reason):
    result = read_text(f"{POINTS}{row}\n")
    assert [drawing.id for drawing in result.drawings] == ["a", "b"]
    assert [reason in reject.reason for reject in result.rejects] == [True]


def test_line_numbers_count_empty_lines_and_quoted_line_breaks(read_text):
    result = read_text('title\ndrawing;note\n\n[[[1],[2]]];"a\r\nb"\n[[[1],[2]]]\n[[[1]]];c\n[[[1],[2]]];d\n')
    assert [reject.position for reject in result.rejects] == ["line 6", "line 7"]
    assert [drawing.columns["note"] for drawing in result.drawings] == ["a\r\nb", "d"]


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        (b'2,"[[[1],', "cut off"),
        (b"2", "cut off"),
        (b'2,"[[[1],[2]]]\n3,[]\n', "a quote is not closed"),
        (b'2,"[[[1],[2]]]\n3,"[[[1],[2]]]"\n', "a quote is not closed"),
        (b'"2,[]\n', "a quote is not closed"),
        (b'"2,[]\r\n', "a quote is not closed"),
        (b'2,"[]\r', "a quote is not closed"),
        (b'caf\xe9,"[[[1],[2]]]"\n', "not UTF-8"),
    ],
)
def test_unreadable_row_rejects_rest_of_file(read_text, rest, reason):
    result = read_text(b'n,drawing\n1,"[[[1],[2]]]"\n' + rest)
    (reject,) = result.rejects
    assert [drawing.columns for drawing in result.drawings] == [{"n": 1}]
    assert (reject.position, reject.extent) == ("line 3", "rest")
    assert reason in reject.reason


def test_truncated_table_of_points_gives_no_drawing(read_text):
    result = read_text(POINTS + "b,0,7")
    assert result.drawings == []
    assert [(reject.position, "cut off" in reject.reason) for reject in result.rejects] == [("line 5", True)]


def test_kaggle_fields_match_any_spelling(read_text):
    text = 'Country Code,Drawing,Key Id,Recognized,Word\nNA,"[[[1], [2]]]",5027286841556992.0,True,cat \n'
    (drawing,) = read_text(text).drawings
    assert (drawing.id, drawing.label, drawing.countrycode, drawing.recognized) == (
        "5027286841556992",
        "cat",
        "NA",
        True,
    )
