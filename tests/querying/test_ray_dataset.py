import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipeline
from pipeline.errors import StoreError
from pipeline.querying import ray_dataset
from tests.factories import make_drawing, read_store_contents, write_ndjson


def test_dataset_has_the_rows_of_strokes(own_store, on_ray, monkeypatch):
    monkeypatch.setattr(ray_dataset, "STROKES_PER_BLOCK", 50)
    store = pipeline.open(own_store)
    store.annotate(store.drawings().select("id", writer=pl.col("id").str.tail(1)).collect())
    expected = read_store_contents(own_store, "alexnet").filter(pl.col("writer") < "3")
    (batch,) = store.to_ray("alexnet", where="writer < '3'").iter_batches(batch_size=1000)
    assert batch["alexnet"].shape == (len(expected), 4096)
    actual = pl.DataFrame({name: batch[name] for name in ("id", "stroke", "writer", "alexnet")})
    assert_frame_equal(actual.sort("id", "stroke"), expected.select(actual.columns))
    assert store.to_ray("alexnet", where="writer = 'nobody'").count() == 0


def test_rows_that_are_not_extracted_are_an_error(own_store, tmp_path):
    pipeline.ingest(write_ndjson(tmp_path / "a.ndjson", [make_drawing(0)]), own_store)
    with pytest.raises(StoreError, match='3 rows of "alexnet" are not extracted'):
        pipeline.open(own_store).to_ray("alexnet")
