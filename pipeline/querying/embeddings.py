"""One feature vector per drawing: that of its last frame."""

import polars as pl

from pipeline.store import stroke_view
from pipeline.store.reader import StoreReader

DRAWING_BATCH_STROKES = 2**14


def scan_embeddings(store: StoreReader, name: str | None = None) -> pl.LazyFrame:
    """Return the columns of `store.drawings()`, and the finished drawing's vector in the column `name`.

    Args:
        store: The store to read.
        name: The feature set. Default: the store's only one, alexnet, or the only one from a network.

    The vector is null where it is not yet extracted.
    """
    name = store.resolve_feature_name(name)
    snapshot = store.snapshot()
    last_row = pl.col("row") + pl.col("n_strokes") - 1
    columns = [column for column in store.drawings().collect_schema() if column != name]
    vector = stroke_view.read_feature_column(snapshot, snapshot.get_feature_set(name), last_row)
    return snapshot.scan_table("drawings", max_strokes=DRAWING_BATCH_STROKES).select(*columns, vector.alias(name))
