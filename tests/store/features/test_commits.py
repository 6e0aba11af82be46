from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.errors import StoreError
from pipeline.store.features import commits
from tests.factories import compute_relative_error, make_drawing, read_store_contents, write_ndjson


def test_other_settings_never_write_into_a_feature_set(tmp_path):
    source = write_ndjson(tmp_path / "a.ndjson", [make_drawing(1)])
    path = tmp_path / "s"
    pipeline.extract(source, path, weights="random", line_width=3)
    original = read_store_contents(path, "alexnet")["alexnet"]
    with pytest.raises(StoreError, match=r"line_width 3.0, not 5.0"):
        pipeline.extract(store=path, line_width=5)
    assert pipeline.extract(store=path, weights="random", line_width=3, name="alias", engine="dense").computed == 0
    write_ndjson(source, [make_drawing(1), make_drawing(2)])
    assert pipeline.extract(source, path).computed == 3
    assert pipeline.extract(store=path, line_width=5, replace=True, engine="dense").computed == 6
    rows = read_store_contents(path, "alexnet", "alias").filter(id="1")
    assert rows["alias"].equals(original)
    assert compute_relative_error(rows["alexnet"].to_numpy(), original.to_numpy()) > 0.01


@given(st.lists(st.tuples(st.integers(1, 20), st.integers(0, 2)), max_size=8), st.integers(1, 9), st.randoms())
def test_rows_are_counted_once_however_many_drawings_share_them(inks, shard_rows, random):
    starts = np.cumsum([0, *(length for length, _ in inks)]).tolist()
    drawings = [(start, length) for start, (length, copies) in zip(starts, inks, strict=False) for _ in range(copies)]
    random.shuffle(drawings)
    frame = pl.DataFrame(drawings, {"row": pl.Int64, "n_strokes": pl.Int64}, orient="row")
    all_rows = {row for start, length in drawings for row in range(start, start + length)}
    last_rows = {start + length - 1 for start, length in drawings}
    for frames, rows in ((None, all_rows), (1, last_rows)):
        assert commits.count_rows_by_shard(frame, shard_rows, frames) == Counter(row // shard_rows for row in rows)
