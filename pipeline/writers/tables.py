"""CSV, JSON and Parquet output of data frames, in bounded memory."""

from pathlib import Path
from typing import IO, Literal

import orjson
import polars as pl
import polars.selectors as cs

TableFormat = Literal["csv", "json", "parquet"]

BATCH_SIZE = 512  # rows; one may hold a feature vector of thousands of values
ROW_GROUP_SIZE = 8192

# Spreadsheets evaluate text that starts with one of these characters. Text that already has apostrophes before such a
# character is escaped too, so that removing one apostrophe is an exact inverse.
_FORMULA_PREFIX = r"^('*[=+\-@\t\r])"


def write_table(rows: pl.DataFrame | pl.LazyFrame, path: Path, format: TableFormat) -> None:
    """Write `rows` to the local file `path` in `format`."""
    if format == "parquet":
        # The default compression level takes twice as long on features, for the same size.
        rows.lazy().sink_parquet(path, row_group_size=ROW_GROUP_SIZE, compression_level=1)
        return
    with path.open("wb") as file:
        (write_csv if format == "csv" else write_json)(rows, file)


def write_csv(rows: pl.DataFrame | pl.LazyFrame, file: IO[bytes]) -> None:
    """Write `rows` to `file` as UTF-8 CSV, with lists and structs as JSON text.

    Text that a spreadsheet would evaluate as a formula gets a leading apostrophe, which the table reader removes.
    """
    text = cs.string(include_categorical=True) | cs.enum()
    escaped = rows.lazy().with_columns(_escape_formulas(text.cast(pl.String)))
    schema = escaped.collect_schema()
    header = pl.DataFrame([schema.names()], orient="row").select(_escape_formulas(pl.all()))
    file.write(header.write_csv(include_header=False).encode())
    nested_names = [name for name, dtype in schema.items() if dtype.is_nested()]
    for batch in escaped.collect_batches(chunk_size=BATCH_SIZE if nested_names else ROW_GROUP_SIZE):
        flat = batch.with_columns(_encode_json(batch[name]) for name in nested_names)
        file.write(flat.write_csv(include_header=False).encode())


def write_json(rows: pl.DataFrame | pl.LazyFrame, file: IO[bytes]) -> None:
    """Write `rows` to `file` as a JSON array of objects."""
    separator = b"["
    for batch in rows.lazy().collect_batches(chunk_size=BATCH_SIZE):
        if len(batch):
            file.write(separator + orjson.dumps(batch.to_dicts(), default=str)[1:-1])
            separator = b","
    file.write(b"[]\n" if separator == b"[" else b"]\n")


def _escape_formulas(text: pl.Expr) -> pl.Expr:
    return text.str.replace(_FORMULA_PREFIX, "'$1")


def _encode_json(column: pl.Series) -> pl.Series:
    values = [None if value is None else orjson.dumps(value, default=str).decode() for value in column.to_list()]
    return pl.Series(column.name, values, pl.String)
