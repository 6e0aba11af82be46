"""Converting blocks of Arrow columns to arrays of numbers and of vocabulary codes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.drawing import CHANNELS, Indices
from pipeline.sources import fields
from pipeline.sources.normalization import normalize_text
from pipeline.sources.records import Span
from pipeline.sources.tables import pen_states, values
from pipeline.sources.tables.base import Block, Table
from pipeline.sources.tables.layout import TableLayout
from pipeline.sources.tables.pen_states import PenState
from pipeline.sources.tables.rows import Rows, UserColumn, mark_changes
from pipeline.sources.tables.values import Vocabulary

POINT_ROLES = ("x", "y", "t", *CHANNELS)  # a number for each point
_ORDER_ROLES = ("stroke", "point")


class RowDecoder:
    """Decodes the rows of one table, with codes that are consistent across its blocks.

    With one row per drawing, only user columns are decoded; the others stay Arrow arrays.
    """

    def __init__(self, table: Table, layout: TableLayout) -> None:
        self.table = table
        self.layout = layout
        self.user_columns = list(layout.user_columns)  # the caller removes those that it no longer needs
        self.vocabularies: dict[str | UserColumn, Vocabulary] = {
            **{role: Vocabulary(self._normalize_texts) for role in ("id", *layout.roles)},
            **{UserColumn(name): Vocabulary(values.convert_scalars) for name in layout.user_columns},
        }
        self.byte_count = 0
        self._last_id_code = 0

    def read_rows(self, span: Span | None = None) -> Iterator[Rows]:
        """Yield the rows of `span`, or of the whole table, a block at a time."""
        roles = self.layout.roles
        names = list(dict.fromkeys([*self.layout.id_names, *roles.values(), *self.user_columns]))
        number_roles = (*POINT_ROLES, *_ORDER_ROLES) if self.layout.kind == "point" else ("stroke",)
        number_names = {name for role, name in roles.items() if role in number_roles} - set(self.layout.id_names)
        self._last_id_code = 0
        for block in self.table.read_blocks(names, number_names, span):
            self.byte_count += sum(column.nbytes for column in block.columns.values())
            yield self._decode_block(block)

    def _normalize_texts(self, column: pa.Array) -> list[str | None]:
        return list(map(normalize_text, values.convert_texts(column, self.table.delimiter)))

    def _decode_block(self, block: Block) -> Rows:
        rows = Rows({"position": block.positions}, dict(block.errors))
        for key in map(UserColumn, self.user_columns):
            rows.columns[key] = self.vocabularies[key].encode(block.columns[key.name])
        if self.layout.kind == "drawing":
            rows.columns |= {role: block.columns[name] for role, name in self.layout.roles.items()}
            rows.columns["id"] = [block.columns[name] for name in self.layout.id_names]
            return rows
        rows.errors = {position: f"{reason} ({self.table.unit} {position})" for position, reason in rows.errors.items()}
        rows.columns["id"] = self._decode_ids(block, rows)
        for role, name in self.layout.roles.items():
            self._decode_column(rows, role, block.columns[name])
        return rows

    def _decode_column(self, rows: Rows, role: str, column: pa.Array) -> None:
        name = self.layout.roles[role]
        add_errors = partial(self._add_errors, rows, role, column)
        if role == "pen" and name == self.layout.roles.get("pressure"):
            rows.columns[role] = (values.parse_numbers(column, self.table.delimiter)[0] > 0).astype(np.int8)
        elif role == "pen":
            codes = self.vocabularies[role].encode(column)
            rows.columns[role] = np.array(list(map(pen_states.parse_state, self.vocabularies[role].values)))[codes]
            add_errors(np.flatnonzero(rows.columns[role] == PenState.UNKNOWN), "0, 1, or an event such as down or up")
        elif role in POINT_ROLES and self.layout.kind == "stroke":
            rows.columns[role], invalid = values.parse_lists(name, column)
            add_errors(invalid, "a list of numbers")
        elif role == "stroke":
            rows.columns[role], invalid = values.parse_numbers(column, self.table.delimiter)
            rows.columns["stroke_name"] = np.zeros(len(rows), np.int32)
            if len(invalid):
                rows.columns["stroke_name"][invalid] = self.vocabularies[role].encode(column)[invalid]
        elif role in (*POINT_ROLES, "point"):
            rows.columns[role], invalid = values.parse_numbers(column, self.table.delimiter)
            add_errors(invalid if role != "point" else invalid[:0], "a number")  # names of points give no order
        else:
            rows.columns[role] = self.vocabularies[role].encode(column)

    def _add_errors(self, rows: Rows, role: str, column: pa.Array, invalid: Indices, expected: str) -> None:
        for row, position in zip(invalid.tolist(), rows.positions[invalid].tolist(), strict=True):
            text = str(column[row].as_py()).strip()[:40]
            rows.errors.setdefault(
                position, f'{self.table.unit} {position} has {role} = "{text}", which is not {expected}'
            )

    def _decode_ids(self, block: Block, rows: Rows) -> Any:
        """Return the id code of each row. Without an id column, the table is one drawing."""
        columns = [block.columns[name] for name in self.layout.id_names]
        if not columns:
            return np.zeros(len(rows), np.int64)
        codes = self.vocabularies["id"].encode(columns[0]) if len(columns) == 1 else self._join_ids(columns)
        if not codes.all():
            for position in rows.positions[codes == 0].tolist():
                rows.errors.setdefault(position, f"the id is empty ({self.table.unit} {position})")
            if self.table.delimiter:  # a broken line or a merged cell, without which the drawing above is incomplete
                codes = np.r_[self._last_id_code, codes]
                codes = codes[np.maximum.accumulate(np.where(codes > 0, np.arange(len(codes)), 0))][1:]
        self._last_id_code = codes[-1]
        return codes

    def _join_ids(self, columns: list[pa.Array]) -> Indices:
        parts = Vocabulary(self._normalize_texts)
        part_codes = [parts.encode(column) for column in columns]
        run_starts = np.flatnonzero(np.any(list(map(mark_changes, part_codes)), axis=0))
        ids = map(fields.join_id, zip(*(parts.decode(codes[run_starts]) for codes in part_codes), strict=True))
        return np.repeat(self.vocabularies["id"].add_values(list(ids)), np.diff(run_starts, append=len(columns[0])))
