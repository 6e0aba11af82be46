"""The lazy frame with a row for each stroke.

Points and features are element-wise functions of `row`. So polars applies filters and slices before them, and
omits those that a query does not select.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from pipeline.drawing import CHANNELS, Indices
from pipeline.store.format.records import FeatureSet
from pipeline.store.format.tables import POINT_VALUES, STROKE_LIST_COLUMNS
from pipeline.store.snapshot import Snapshot

BATCH_BYTES = 2**25
STROKE_COLUMNS = (
    *("id", "label", "split", "stroke", "x", "y", "t", "stroke_label", "row", "stroke_class", "n_strokes"),
    *("stroke_group", *CHANNELS),
)


def scan_strokes(
    snapshot: Snapshot, names: Sequence[str], variants: bool = False, drawings: pl.LazyFrame | None = None
) -> pl.LazyFrame:
    """Return the strokes of `drawings` (by default all), with a column for each feature set in `names`."""
    feature_sets = {name: snapshot.get_feature_set(name) for name in names}
    user_columns = {name: column for name, column in snapshot.manifest.columns.items() if name not in feature_sets}
    list_columns = STROKE_LIST_COLUMNS | {name: name for name, column in user_columns.items() if column.per_stroke}
    if drawings is None:
        row_bytes = 256 + sum(2 * features.definition.width for features in feature_sets.values())
        drawings = snapshot.scan_table("drawings", max_strokes=BATCH_BYTES // row_bytes)
    if variants:
        variant_rows = snapshot.scan_active_variants().select("ink", "variant", "row")
        training = drawings.filter(pl.col("split") == "train").drop("row")
        originals = drawings.with_columns(variant=pl.lit(0, pl.Int64))
        drawings = pl.concat([originals, training.join(variant_rows, on="ink", maintain_order="left")], how="diagonal")

    def fill_null_list(column: str) -> pl.Expr:
        dtype: Any = snapshot.get_schema("drawings")[column]
        return pl.col(column).fill_null(pl.lit(None, dtype.inner).repeat_by("n_strokes"))

    lists = {name: fill_null_list(column) for name, column in list_columns.items()}
    values = {name: _map_points(snapshot.read_strokes, name) for name in "xyt"}
    values |= {name: _map_points(snapshot.read_channels, name) for name in CHANNELS}
    values |= {name: read_feature_column(snapshot, features, pl.col("row")) for name, features in feature_sets.items()}
    return (
        drawings.with_columns(stroke=pl.int_ranges("n_strokes"), **lists)
        .explode("stroke", *lists)
        .with_columns(row=pl.col("row") + pl.col("stroke"))
        .with_columns(**values)
        .select(*dict.fromkeys([*STROKE_COLUMNS, *user_columns, *["variant"] * variants, *feature_sets]))
    )


def _map_points(read: Callable[[Indices, Sequence[str]], pl.DataFrame], name: str) -> pl.Expr:
    return pl.col("row").map_batches(
        lambda rows: read(rows.to_numpy(), [name])[name], POINT_VALUES, is_elementwise=True
    )


def read_feature_column(snapshot: Snapshot, features: FeatureSet, rows: pl.Expr) -> pl.Expr:
    """Return an expression for the values of `features` at `rows`, which are null where a row has none."""
    definition = features.definition
    dtype = pl.Array(pl.Float16 if definition.dtype == "float16" else pl.Float32, definition.width)
    return rows.map_batches(partial(_read_features, snapshot, features, dtype), dtype, is_elementwise=True)


def _read_features(snapshot: Snapshot, features: FeatureSet, dtype: pl.DataType, rows: pl.Series) -> pl.Series:
    from pipeline.store.features import shards  # numcodecs is slow to import, and most queries select no features

    if rows.is_empty():
        return pl.Series(dtype=dtype)
    values = shards.read_rows(snapshot, features, rows.to_numpy())
    is_present = pl.Series(~np.isnan(values[:, 0]))
    return pl.Series(values) if is_present.all() else pl.select(pl.when(is_present).then(pl.Series(values))).to_series()
