"""`to_ray`: a store's strokes as Arrow blocks, which Ray Data's tasks read directly from the store."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import polars as pl
import pyarrow as pa

from pipeline.execution import datasets
from pipeline.store import stroke_view
from pipeline.store.batching import batch_drawings
from pipeline.store.features import commits, shards
from pipeline.store.reader import StoreReader
from pipeline.store.snapshot import Snapshot

if TYPE_CHECKING:
    from ray.data import Dataset

STROKES_PER_BLOCK = 4096

_COMPAT_LEVEL = pl.CompatLevel.oldest()  # Ray Data cannot sort or filter Arrow's string views


def create_ray_dataset(store: StoreReader, names: Sequence[str], where: str | pl.Expr | None) -> "Dataset":
    """Return the strokes of the drawings that meet `where`, with the feature sets `names`. Missing frames are NaN."""
    snapshot = store.snapshot()
    drawings = store.filter_drawings(where)
    for name in names:
        commits.require_extracted(snapshot, name, drawings)
    blocks = [
        batch.to_arrow(compat_level=_COMPAT_LEVEL)
        for batch in batch_drawings(drawings, STROKES_PER_BLOCK) or [drawings]
    ]
    return datasets.map_blocks(partial(_read_block, snapshot, names), blocks)


def _read_block(snapshot: Snapshot, names: Sequence[str], drawings: pa.Table) -> pa.Table:
    strokes = stroke_view.scan_strokes(snapshot, names, drawings=pl.DataFrame(drawings).lazy()).drop(names).collect()
    table = strokes.to_arrow(compat_level=_COMPAT_LEVEL)
    for name in names:  # as tensors, so that a batch is one matrix
        vectors = shards.read_rows(snapshot, snapshot.get_feature_set(name), strokes["row"].to_numpy())
        table = table.append_column(name, pa.FixedShapeTensorArray.from_numpy_ndarray(vectors))
    return table
