import io

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import writers
from pipeline.errors import BadRecord
from pipeline.sources.normalization import normalize_text
from pipeline.sources.tables.loading import load_table


def test_columns_get_roles_spellings_and_types():
    text = "Corrections\nKey Id;Word;Writer;Code;score;left;empty\n1.0;cat ;7;007;2,5;TRUE;\n2;;8;8;NA;false;\n"
    frame = load_table(text.encode(), text_columns=["code"], column_names=["writer"])
    assert frame.to_dict(as_series=False) == {
        "id": ["1", "2"],
        "label": ["cat", None],
        "writer": [7, 8],
        "code": ["007", "8"],
        "score": [2.5, None],
        "left": [True, False],
        "empty": [None, None],
    }


def test_data_frame_keeps_types_and_omits_nested_columns():
    frame = load_table(pl.DataFrame({"id": [1.0, 2.0], "score": [1.0, None], "hand": ["l ", ""], "tags": [[1], []]}))
    assert frame.to_dict(as_series=False) == {"id": ["1", "2"], "score": [1.0, None], "hand": ["l", None]}
    assert frame["score"].dtype == pl.Float64


@given(st.lists(st.text("'=+-@ ,;\"\n\r\taé1.0").map(normalize_text), min_size=1, max_size=5))
def test_written_csv_is_read_back_exactly(labels):
    frame = pl.DataFrame(
        {"id": map(str, range(len(labels))), "label": labels, "=total": -1.5}, schema_overrides={"label": pl.String}
    )
    file = io.BytesIO()
    writers.write_csv(frame, file)
    assert load_table(file.getvalue()).equals(frame)


@pytest.mark.parametrize(
    ("data", "reason", "position"),
    [
        (b"id,label\n1,a\n2\n", "the row has 1 fields but the header has 2", "line 3"),
        (b"id,label\n1,caf\xe9\n", "not UTF-8", "line 2"),
        (b"id,a,a\n1,2,3\n", 'two columns are named "a"', None),
        (b"PAR1 and nothing else", "not readable as a table", None),
        (b"", "empty", None),
    ],
)
def test_invalid_table_raises_error_with_position(data, reason, position):
    with pytest.raises(BadRecord, match=reason) as raised:
        load_table(data)
    assert raised.value.position == position
