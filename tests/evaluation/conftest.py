import shutil

import polars as pl
import pytest

import pipeline


@pytest.fixture
def study(tiny_store, tmp_path):
    """A writable store in which the number that ends an id is the writer."""
    store = pipeline.open(shutil.copytree(tiny_store, tmp_path / "store"))
    store.annotate(store.drawings().select("id", writer="w" + pl.col("id").str.extract(r"(\d+)$")).collect())
    return store
