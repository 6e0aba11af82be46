"""The schemas of the tables, and conversion between ink and rows of strokes."""

from typing import Any

import numpy as np
import polars as pl

from pipeline.drawing import CHANNELS, Floats, InkBatch, compute_offsets
from pipeline.store.format.records import ColumnType, Manifest, TableName, UserColumn

POINT_VALUES: Any = pl.List(pl.Float64)
# The list columns of the drawings table, by the name of one entry in the frame of strokes.
STROKE_LIST_COLUMNS = {
    "stroke_label": "stroke_labels",
    "stroke_class": "stroke_classes",
    "stroke_group": "stroke_groups",
}
COLUMN_DTYPES: dict[ColumnType, Any] = {"bool": pl.Boolean, "int": pl.Int64, "float": pl.Float64, "text": pl.String}

_DRAWINGS: dict[str, Any] = {
    "id": pl.String,
    "label": pl.String,
    "split": pl.String,
    "n_strokes": pl.Int64,
    "source": pl.String,
    "recognized": pl.Boolean,
    "countrycode": pl.String,
    "row": pl.Int64,  # of its first stroke
    "ink": pl.String,  # the content hash
    "stable_id": pl.String,  # see stable_ids.py
    "key": pl.String,  # its id in its source
    "file": pl.String,  # the source, or the archive that contains it
    "stroke_labels": pl.List(pl.String),
    "stroke_classes": pl.List(pl.String),
    "stroke_groups": pl.List(pl.Int64),
}
_COLUMNS: dict[TableName, dict[str, Any]] = {
    "drawings": _DRAWINGS,
    "strokes": {"row": pl.Int64, "stroke": pl.Int64} | dict.fromkeys("xyt", POINT_VALUES),
    # Only for inks that have a channel. It is a separate table, so that channels change without a rewrite of points.
    "channels": {"row": pl.Int64} | dict.fromkeys(CHANNELS, POINT_VALUES),
    "inks": {"ink": pl.String, "row": pl.Int64, "n_strokes": pl.Int64, "channels_hash": pl.String},
    "variants": {"ink": pl.String, "variant": pl.Int64, "row": pl.Int64, "n_strokes": pl.Int64, "mirrored": pl.Boolean},
    "sources": {
        "file": pl.String,
        "root": pl.String,  # the source as the user named it
        "version": pl.String,  # changes with the file's bytes
        "fingerprint": pl.String,  # changes with anything that affects reading; null forces a read
        "drawings": pl.Int64,
        "skipped_files": pl.Int64,
    },
    "rejects": {"source": pl.String, "position": pl.String, "reason": pl.String, "file": pl.String},
    # One drawing as one source gives it. Several records may share an id.
    "source_records": {name: dtype for name, dtype in _DRAWINGS.items() if name != "row"}
    | {
        "user_columns": pl.String,  # a JSON object
        "channels_hash": pl.String,
        "is_positional": pl.Boolean,  # the key is only a position in the file
        "changed_commit": pl.Int64,  # with changed_file_index, orders records by their last change
        "changed_file_index": pl.Int64,
        "is_partial": pl.Boolean,  # the source's own split and user columns are unknown until it is read again
        "keeps_label": pl.Boolean,  # the label stays for as long as the source gives none
    },
    # One value that a decision sets. The rows of a removal have only `decision` and `stable_id`.
    "overrides": {
        "decision": pl.Int64,
        "stable_id": pl.String,  # null until a drawing has the requested id
        "requested_id": pl.String,  # a line of a list, or an annotated id that no drawing had
        "column": pl.String,
        "stroke": pl.Int64,  # for a per-stroke value
        "n_strokes": pl.Int64,  # a per-stroke value applies only while the drawing has this many strokes
        "value": pl.String,
    },
    # The split or fold of one ink or one group.
    "assignments": {
        "decision": pl.Int64,  # 0 for the default assignment
        "excluded_split": pl.String,  # set in the second assignment of ink whose first split has a list
        "ink": pl.String,
        "group": pl.String,
        "value": pl.String,
        "label": pl.String,
        "is_stratified": pl.Boolean,  # it counts toward the ratios of its label
    },
}
SCHEMAS: dict[TableName, pl.Schema] = {table: pl.Schema(columns) for table, columns in _COLUMNS.items()}


def get_dtype(column: UserColumn) -> Any:
    return pl.List(COLUMN_DTYPES[column.type]) if column.per_stroke else COLUMN_DTYPES[column.type]


def get_schema(table: TableName, manifest: Manifest) -> pl.Schema:
    """Return the schema of `table`. That of the drawings table ends with the user columns."""
    user_columns = manifest.columns.items() if table == "drawings" else ()
    return pl.Schema(_COLUMNS[table] | {name: get_dtype(column) for name, column in user_columns})


def create_empty_table(table: TableName) -> pl.DataFrame:
    return pl.DataFrame(schema=SCHEMAS[table])


def conform_to_schema(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Return `rows` with exactly the columns and types of `schema`. Missing columns are null."""
    return pl.DataFrame(
        [
            rows[name].cast(dtype) if name in rows else pl.Series(name, dtype=dtype).extend_constant(None, len(rows))
            for name, dtype in schema.items()
        ]
    )


def inks_to_strokes(inks: InkBatch) -> pl.DataFrame:
    """Return a row for each stroke, with the columns stroke, x, y, t and the channels that `inks` has."""
    import pyarrow as pa  # slow to import, and only writers need it

    starts = inks.stroke_offsets[:-1]

    def split_by_stroke(values: Floats) -> pl.Series:
        is_missing = pa.array(np.isnan(values[starts]))
        return pl.Series(pa.LargeListArray.from_arrays(inks.stroke_offsets, values, mask=is_missing))

    def split_channel(values: Floats) -> pl.Series:
        """Unlike time, a channel can be unknown at single points."""
        is_missing = pa.array(np.logical_and.reduceat(np.isnan(values), starts))
        nullable = pa.array(values, from_pandas=True)
        return pl.Series(pa.LargeListArray.from_arrays(inks.stroke_offsets, nullable, mask=is_missing))

    stroke = np.arange(inks.n_strokes) - np.repeat(inks.drawing_offsets[:-1], np.diff(inks.drawing_offsets))
    points = {"x": split_by_stroke(inks.x), "y": split_by_stroke(inks.y), "t": split_by_stroke(inks.t)}
    channels = {name: split_channel(values) for name, values in inks.channels.items()}
    return pl.DataFrame({"stroke": stroke, **points, **channels})


def strokes_to_inks(strokes: pl.DataFrame) -> InkBatch:
    """Invert `inks_to_strokes`, for rows that hold complete drawings."""
    lengths = strokes["x"].list.len().to_numpy().astype(np.int64)

    def flatten(name: str) -> Floats:
        column = strokes[name]
        known = column.drop_nulls().explode().to_numpy(writable=True) if column.count() else np.empty(0)
        if not column.has_nulls():
            return known
        values = np.full(lengths.sum(), np.nan)
        values[np.repeat(column.is_not_null().to_numpy(), lengths)] = known
        return values

    drawing_offsets = np.r_[np.flatnonzero(strokes["stroke"].to_numpy() == 0), len(strokes)]
    channels = {name: flatten(name) for name in CHANNELS if name in strokes and strokes[name].count()}
    return InkBatch(flatten("x"), flatten("y"), flatten("t"), compute_offsets(lengths), drawing_offsets, channels)
