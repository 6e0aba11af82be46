"""`query`: SQL over a store, with the result as a text table, CSV, JSON or Parquet."""

from pathlib import Path
from typing import IO, NamedTuple

import polars as pl

from pipeline import writers
from pipeline.errors import UsageError
from pipeline.io.outputs import create_output
from pipeline.querying.options import QueryOptions
from pipeline.store.reader import StoreReader
from pipeline.store.snapshot import translate_sql_errors

MAX_PREVIEW_ROWS = 200
MAX_PREVIEW_ITEMS = 3

_FILE_FORMATS: dict[str, writers.TableFormat] = {"csv": "csv", "json": "json", "parquet": "parquet"}


class QueryPreview(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    is_truncated: bool


def preview_query(store: StoreReader, sql: str) -> QueryPreview:
    """Return the first MAX_PREVIEW_ROWS rows of the result of `sql` as text."""
    with translate_sql_errors():
        result = store.sql(sql).head(MAX_PREVIEW_ROWS + 1).collect()
    rows = [list(map(_format_cell, row)) for row in result.head(MAX_PREVIEW_ROWS).iter_rows()]
    return QueryPreview(result.columns, rows, len(result) > MAX_PREVIEW_ROWS)


def _format_cell(value: object) -> str:
    if isinstance(value, list):
        remainder = f", … {len(value):,} values" if len(value) > MAX_PREVIEW_ITEMS else ""
        return f"[{', '.join(map(_format_cell, value[:MAX_PREVIEW_ITEMS]))}{remainder}]"
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def write_query(store: StoreReader, options: QueryOptions, stdout: IO[bytes]) -> None:
    """Write the whole result to `options.out`, or else to `stdout` as CSV or JSON."""
    with translate_sql_errors():
        rows = store.sql(options.sql)
        if options.out:
            save_result(rows, options)
        elif options.format == "parquet":
            raise UsageError("Parquet is not text; name a file with --out")
        else:
            (writers.write_json if options.format == "json" else writers.write_csv)(rows, stdout)


def save_result(rows: pl.LazyFrame, options: QueryOptions) -> None:
    """Write `rows` to `options.out`, in `options.format` or the format of its extension."""
    file_format = _FILE_FORMATS.get(options.format or Path(str(options.out)).suffix.lower().lstrip("."))
    if file_format is None:
        raise UsageError(f"{options.out}: end the name in .csv, .json or .parquet, or give one as --format")
    with create_output(str(options.out), options.replace) as path:
        writers.write_table(rows, path, file_format)
