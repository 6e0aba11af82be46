"""Reading a complete table of annotations, with the parser, name matching and type inference of `ingest`."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa

from pipeline.argument_types import DataFrameLike
from pipeline.errors import BadRecord
from pipeline.sources import fields
from pipeline.sources.batches import get_value_parser
from pipeline.sources.normalization import normalize_text
from pipeline.sources.tables import delimited, frames, values
from pipeline.sources.tables.base import Table
from pipeline.sources.tables.parquet import ParquetTable

_ROLES = ("id", "label", "split", "recognized", "countrycode", "stroke", *fields.STROKE_FIELDS)


def load_table(
    source: bytes | DataFrameLike, text_columns: Collection[str] = (), column_names: Collection[str] = ()
) -> pl.DataFrame:
    """Return the scalar columns of a table. Raises `BadRecord`, with a position if a row is invalid.

    Columns with a role, such as `key_id` or `Word`, are renamed to it and hold normalised text. The others hold
    booleans, integers, floats or normalised text. Empty cells are null.

    Args:
        source: Parquet, a data frame, or delimited text whose header is the first line with an id column.
        text_columns: User columns that are read as text, whatever their values.
        column_names: Existing user columns. One that matches a column of the table gives it its spelling.
    """
    data = source if isinstance(source, bytes) else frames.convert_to_parquet(source)
    with translate_arrow_errors():
        stream = io.BytesIO(data)
        table = ParquetTable(stream) if data.startswith(b"PAR1") else delimited.DelimitedTable(stream, _locate_header)
        names = [name for name in table.names if name and name not in table.nested_names]
        roles = {name: role for role, name in _assign_roles(tuple(names)).items()}
        new_names = [
            roles.get(name) or fields.match_name(name, [*text_columns, *column_names]) or name for name in names
        ]
        if repeated := [name for name in new_names if new_names.count(name) > 1]:
            raise BadRecord(f'two columns are named "{repeated[0]}"')
        cells = _read_cells(table, names)
    return pl.DataFrame(
        [
            _build_column(new_name, cells[name], table.delimiter, name in roles or new_name in text_columns)
            for name, new_name in zip(names, new_names, strict=True)
        ]
    )


@contextmanager
def translate_arrow_errors() -> Iterator[None]:
    """Convert the errors of a file that is not a readable table to `BadRecord`."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pl.exceptions.PolarsError) as error:
        raise BadRecord(f"not readable as a table: {str(error).splitlines()[0]}") from None


def _assign_roles(names: tuple[str, ...]) -> dict[str, str]:
    return {role: name for role, name in fields.assign_roles(names, "stroke").roles.items() if role in _ROLES}


def _locate_header(first_lines: list[bytes]) -> delimited.Header:
    header = delimited.find_header(first_lines, lambda names: "id" in _assign_roles(names))
    header = header or delimited.find_header(first_lines, any)  # the caller reports which columns there are
    if header is None:
        raise BadRecord("the table is empty")
    return header


def _read_cells(table: Table, names: list[str]) -> dict[str, list[Any]]:
    cells: dict[str, list[Any]] = {name: [] for name in names}
    for block in table.read_blocks(names):
        for position, reason in block.errors.items():
            raise BadRecord(reason, position=f"{table.unit} {position}")
        for name in names:
            cells[name] += values.convert_scalars(block.columns[name])
    return cells


def _build_column(name: str, cells: list[Any], delimiter: str | None, is_text: bool) -> pl.Series:
    distinct = set(cells)
    column_type = None
    if delimiter:
        column_type = (
            "text"
            if is_text or distinct <= {None, *values.MISSING_MARKERS}
            else values.infer_type(name, distinct, delimiter)
        )
    parse = partial(values.parse_cell, column_type=column_type, delimiter=delimiter)
    normalize = normalize_text if is_text else get_value_parser(name)
    parsed = {cell: normalize(parse(cell)) for cell in distinct}
    if (
        is_text
        or not any(isinstance(value, int | float) for value in parsed.values())
        or any(isinstance(value, str) for value in parsed.values())
    ):
        return pl.Series(name, [normalize_text(parsed[cell]) for cell in cells], pl.String)
    return pl.Series(name, [parsed[cell] for cell in cells])
