"""Reading and validating the table that `annotate` is given."""

import logging
import os
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from pipeline.drawing import RESERVED_COLUMNS
from pipeline.errors import BadRecord, SourceError
from pipeline.io.locations import Location
from pipeline.sources import fields
from pipeline.sources.normalization import normalize_unicode
from pipeline.sources.tables import frames
from pipeline.sources.tables.loading import load_table
from pipeline.store.format.records import Manifest, UserColumn
from pipeline.store.format.tables import STROKE_LIST_COLUMNS
from pipeline.store.metadata import user_columns

logger = logging.getLogger(__name__)

KEY_COLUMNS = ("id", "stroke")
DRAWING_COLUMNS = ("label", "split", "recognized", "countrycode")
_STANDARD_COLUMNS = (*KEY_COLUMNS, *DRAWING_COLUMNS, *STROKE_LIST_COLUMNS)
# Columns that only explain a row of a file that `audit` wrote. They are ignored where all of one set are present.
_AUDIT_COLUMNS = ({"suggested_label", "score"}, {"duplicate_id", "duplicate_split", "similarity"})


def create_table_error(path: str | None, reason: str, position: str | None = None) -> SourceError:
    return SourceError(
        f"{path or 'the data frame'}{f', {position}' if position else ''}: {reason}; nothing was changed"
    )


@dataclass(frozen=True)
class AnnotationTable:
    path: str | None  # None for a data frame
    cells: pl.DataFrame  # as text, with the row number from 1 in the column `row`
    types: dict[str, UserColumn]  # of the user columns that have a value
    clears_nulls: bool

    @classmethod
    def read(cls, source: Any, manifest: Manifest, clear_empty: bool) -> Self:
        """Read a path, a URL or a data frame. Names match those of the store's columns as they do in `ingest`."""
        location = None if frames.is_frame(source) else Location.from_path(os.fspath(source))
        path = normalize_unicode(str(location)) if location else None
        text_columns = [name for name, column in manifest.columns.items() if column.type == "text"]
        try:
            frame = load_table(location.read_all() if location else source, text_columns, list(manifest.columns))
        except OSError as error:
            raise create_table_error(path, f"the table cannot be read: {error.strerror or error}") from None
        except BadRecord as error:
            raise create_table_error(path, str(error), error.position) from None
        if "id" not in frame:
            raise create_table_error(path, f'it has no column "id" (it has: {", ".join(frame.columns[:10])})')
        # Other reserved columns, such as n_strokes, are usually left over from the query that the table began as.
        ignored = RESERVED_COLUMNS.intersection(frame.columns).difference(_STANDARD_COLUMNS)
        ignored = ignored.union(*(names for names in _AUDIT_COLUMNS if names <= set(frame.columns)))
        if ignored:
            logger.info("ignored the columns that annotate cannot set: %s", ", ".join(sorted(ignored)))
        columns = frame.drop(ignored).get_columns()
        types = {
            column.name: UserColumn(type=user_columns.get_value_type(column))
            for column in columns
            if column.name not in _STANDARD_COLUMNS and column.count()
        }
        cells = pl.DataFrame([_format_column(column, path) for column in columns]).with_row_index("row", offset=1)
        return cls(
            path, cells.filter(pl.any_horizontal(pl.exclude("row").is_not_null())), types, clear_empty or not path
        )

    @property
    def value_columns(self) -> list[str]:
        return [name for name in self.cells.columns if name not in ("row", *KEY_COLUMNS)]

    def create_error(self, reason: str, row: int | None = None) -> SourceError:
        return create_table_error(self.path, reason, None if row is None else f"row {row}")


def _format_column(column: pl.Series, path: str | None) -> pl.Series:
    texts = []
    for row, value in enumerate(column, 1):
        try:
            texts.append(None if value is None else _format_cell(column.name, value))
        except BadRecord as error:
            raise create_table_error(path, str(error), f"row {row}") from None
    return pl.Series(column.name, texts, pl.String)


def _format_cell(name: str, value: object) -> str | None:
    if name == "split":
        return fields.parse_split(value)
    text = user_columns.format_value(value)
    if name == "recognized":
        if fields.parse_boolean(value) is None:
            raise BadRecord(f'recognized must be true or false, not "{text[:40]}"')
        return user_columns.format_value(fields.parse_boolean(value))
    return user_columns.format_value(fields.parse_group(value)) if name == "stroke_group" else text
