"""Reading the drawings of a table, or of one span of it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any, cast

import numpy as np
import pyarrow as pa

from pipeline.drawing import CHANNELS, Indices, InkBatch
from pipeline.errors import BadRecord
from pipeline.sources import fields
from pipeline.sources.batches import RecordBatch
from pipeline.sources.fields import ColumnMapping
from pipeline.sources.parsing import drawing_records, json_strokes
from pipeline.sources.parsing.time_units import infer_ticks_per_second
from pipeline.sources.records import ReadContext, Span
from pipeline.sources.tables import inks, ordering, values
from pipeline.sources.tables.base import Table
from pipeline.sources.tables.decoding import RowDecoder
from pipeline.sources.tables.layout import infer_layout
from pipeline.sources.tables.rows import DrawingRows, Rows, UserColumn
from pipeline.sources.tables.schema import SchemaBuilder, TableSchema

CACHE_BYTES = 2**27  # a table up to this size is parsed only once

_DRAWING_ROLES = ("label", "split", "countrycode", "recognized")
_JSON_ROLES = ("stroke_columns", *fields.STROKE_FIELDS.values(), *CHANNELS)
_ROUNDED_ID = re.compile(r"\d[.,]\d+[eE]\+\d+")
_TOTAL_ID = re.compile(r"(?i)((grand |sub)?totals?|sum):?")


class TableReader:
    """Converts `table` to batches of records. `mapping` assigns roles to columns, as --columns does."""

    def __init__(self, table: Table, mapping: ColumnMapping, context: ReadContext) -> None:
        self.table = table
        self.context = context
        self.layout = infer_layout(table, mapping, context)
        self.decoder = RowDecoder(table, self.layout)
        self.schema = TableSchema(dict.fromkeys(self.layout.user_columns))

    def read_batches(self) -> Iterator[RecordBatch]:
        """Yield the records of `context.span`, or of the whole table."""
        blocks = None
        if self.context.span:
            self.schema = replace(cast(TableSchema, self.context.span.schema))
        elif self.layout.kind != "drawing" or (self.layout.user_columns and self.table.delimiter):
            blocks = self._infer_schema()
        self.decoder.user_columns = list(self.schema.types)
        self._add_notes()
        return self._build_batches(blocks or self.decoder.read_rows(self.context.span))

    def find_spans(self) -> list[Span]:
        """Divide the table where no drawing has rows on both sides."""
        builder = SchemaBuilder(self.decoder)
        record_numbers = [1]
        for rows in self.decoder.read_rows():
            builder.add_rows(rows)
            record_numbers.append(record_numbers[-1] + len(rows) * (self.layout.kind == "drawing"))
        first_schema = builder.build()
        if not first_schema.boundaries:
            return []
        # Units and layouts are inferred from the first drawings. The first span repeats that, and reports the notes.
        self.schema = replace(first_schema)
        next(self._build_batches(self.decoder.read_rows()))
        positions = [builder.block_starts[0], *first_schema.boundaries]
        offsets = self.table.find_offsets(np.array(positions))
        spans = []
        for _, group in groupby(range(len(positions)), lambda index: offsets[index] // self.table.min_span_size):
            first, *others = indices = list(group)
            schema = replace(self.schema if first else first_schema, boundaries=[positions[index] for index in others])
            spans.append(
                Span(offsets[first], offsets[indices[-1] + 1], positions[first], record_numbers[first], schema)
            )
        return spans

    def _infer_schema(self) -> list[Rows] | None:
        """Set `schema` from all rows, and return them if they fit in CACHE_BYTES."""
        builder = SchemaBuilder(self.decoder)
        blocks: list[Rows] | None = []
        try:
            for rows in self.decoder.read_rows():
                builder.add_rows(rows)
                blocks = [*blocks, rows] if blocks is not None and self.decoder.byte_count <= CACHE_BYTES else None
        except Exception:
            if self.layout.kind != "drawing":
                raise  # any drawing may have more rows in the part that cannot be read
            blocks = None  # the second pass yields the complete rows, then raises the same error
        self.schema = builder.build()
        return blocks

    def _add_notes(self) -> None:
        notes = self.context.notes
        roles = self.layout.roles
        dropped = [name for name in self.schema.varying if name not in self.schema.types]
        notes.update(fields.format_dropped_note(name, "it varies within a drawing") for name in dropped)
        if self.layout.kind != "drawing" and not self.layout.id_names and self.context.extension != ".svc":
            notes.add("A table without an id column is read as one drawing. If it has one, use --columns id=NAME.")
        if self.layout.kind == "point" and not roles.keys() & {"stroke", "pen", "pressure"}:
            notes.add(
                "A table without a stroke number or a pen state has one stroke per drawing. "
                "If it has such a column, use --columns stroke=NAME or --columns pen=NAME."
            )

    def _build_batches(self, blocks: Iterable[Rows]) -> Iterator[RecordBatch]:
        if self.layout.kind == "drawing":
            batches = map(self._build_from_drawing_rows, blocks)
        else:
            batches = map(self._build_from_grouped_rows, self._join_drawings(map(self._truncate_oversized, blocks)))
        for batch in batches:
            if self.table.delimiter:
                _reject_rounded_ids(batch)
            yield batch

    def _truncate_oversized(self, rows: Rows) -> Rows:
        """Keep one row of each drawing that exceeds a limit, so that it is rejected without being held in memory."""
        for drawing_id, reason in self.schema.oversized.items():
            is_oversized = rows.columns["id"] == self.decoder.vocabularies["id"].codes.get(drawing_id, -1)
            if is_oversized.any():
                rows.errors[int(rows.positions[is_oversized.argmax()])] = reason
                is_oversized[is_oversized.argmax()] = False
                rows = rows.take(np.flatnonzero(~is_oversized))
        return rows

    def _join_drawings(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        """Regroup `blocks` at the schema's boundaries, since the rows of a drawing may be in several blocks."""
        boundaries = self.schema.boundaries
        pending: list[Rows] = []
        for rows in blocks:
            index = bisect_right(boundaries, rows.positions[-1])
            if index and boundaries[index - 1] >= rows.positions[0]:
                row_count = int(np.searchsorted(rows.positions, boundaries[index - 1]))
                if pending or row_count:
                    yield Rows.concat([*pending, rows.take(slice(row_count))])
                pending = []
                rows = rows.take(slice(row_count, None))
            pending.append(rows)
        if pending:
            yield Rows.concat(pending)

    def _decode_user_values(self, name: str, codes: Indices) -> list[Any]:
        cells = self.decoder.vocabularies[UserColumn(name)].decode(codes)
        if not self.table.delimiter:
            return cells
        parsed = {cell: values.parse_cell(cell, self.schema.types[name], self.table.delimiter) for cell in set(cells)}
        return list(map(parsed.get, cells))

    def _build_from_drawing_rows(self, rows: Rows) -> RecordBatch:
        positions = rows.positions.tolist()
        columns = {name: self._decode_user_values(name, rows.columns[UserColumn(name)]) for name in self.schema.types}
        batch = RecordBatch(InkBatch.create_empty(len(rows)), {}, columns, self.table.unit, positions)
        batch.errors = {bisect_right(positions, position) - 1: reason for position, reason in rows.errors.items()}
        for role in self.layout.roles.keys() - {"drawing"}:
            batch.attributes[role] = self._convert_field(batch, role, rows.columns[role])
        id_parts = [values.convert_texts(column, self.table.delimiter) for column in rows.columns["id"]]
        ids = id_parts[0] if len(id_parts) == 1 else map(fields.join_id, zip(*id_parts, strict=True))
        batch.attributes["id"] = list(ids) or [None] * len(batch)
        column = rows.columns["drawing"]
        is_quickdraw = "key_id" in self.layout.id_names
        layout = self.schema.stroke_layout or json_strokes.infer_layout(
            _iter_values(column), self.context, is_quickdraw
        )
        self.schema.stroke_layout = layout
        unscanned = inks.read_drawing_column(batch, column, layout, self.context)
        return drawing_records.complete_inks(batch, unscanned, layout, self.context)

    def _convert_field(self, batch: RecordBatch, role: str, column: pa.Array) -> list[Any]:
        """Return the values of a column in a table with one row per drawing. Lists may be JSON text."""
        if pa.types.is_nested(column.type):
            return list(column.to_pylist())
        cells = values.convert_texts(column, self.table.delimiter)
        for index, cell in enumerate(cells) if role in _JSON_ROLES else ():
            try:
                if isinstance(cell, str) and cell.startswith(("[", "{")):
                    cells[index] = json_strokes.parse_json(cell.encode())
            except BadRecord as error:
                batch.errors.setdefault(index, f"{role}: {error}")
        return cells

    def _build_from_grouped_rows(self, rows: Rows) -> RecordBatch:
        group = DrawingRows.from_rows(rows, self.table.unit)
        batch = self._collect_drawing_fields(group)
        advice = self._format_id_advice()
        if self.layout.kind == "stroke":
            ordering.order_stroke_rows(group, advice)
            stroke_offsets = np.arange(len(group.rows) + 1)
            batch.inks = inks.build_from_strokes(group, self.context)
        else:
            if self.table.delimiter:
                _reject_totals(batch, group)
            self.context.counts["rows with the pen up were left out"] += ordering.remove_hover_rows(group)
            stroke_names = self.decoder.vocabularies.get("stroke")
            stroke_offsets = ordering.order_point_rows(group, stroke_names, bool(self.schema.varying), advice)
            batch.inks = inks.build_from_points(group, stroke_offsets, self.context)
        self._convert_time(batch, group)
        self._collect_stroke_fields(batch, group, stroke_offsets)
        return batch

    def _collect_drawing_fields(self, group: DrawingRows) -> RecordBatch:
        """Return a batch without ink that has the values for whole drawings, and shares its errors with `group`."""
        starts = group.offsets[:-1]
        batch = RecordBatch(InkBatch.create_empty(len(starts)), {}, {}, "", [""], group.errors)
        if self.layout.id_names:
            batch.unit = self.table.unit
            batch.positions = group.rows.positions[starts].tolist()
            batch.attributes["id"] = self.decoder.vocabularies["id"].decode(group["id"][starts])
        for role in filter(group.__contains__, _DRAWING_ROLES):
            batch.attributes[role] = self._get_unique_texts(group, role, group.offsets, "the drawing")
        for name in self.schema.types:
            if name not in self.schema.varying:
                codes = np.maximum.reduceat(group[UserColumn(name)], starts)  # the code of null is 0
                batch.columns[name] = self._decode_user_values(name, codes)
        return batch

    def _collect_stroke_fields(self, batch: RecordBatch, group: DrawingRows, stroke_offsets: Indices) -> None:
        def split_by_drawing(stroke_values: list[Any]) -> list[list[Any]]:
            return [stroke_values[start:stop] for start, stop in pairwise(batch.inks.drawing_offsets.tolist())]

        for role in filter(group.__contains__, fields.STROKE_FIELDS):
            texts = self._get_unique_texts(group, role, stroke_offsets, "a stroke")
            if any(texts):
                batch.attributes[fields.STROKE_FIELDS[role]] = split_by_drawing(texts)
        if self.layout.kind == "stroke" and (names := self.schema.varying):
            columns = [split_by_drawing(self._decode_user_values(name, group[UserColumn(name)])) for name in names]
            drawings = zip(*columns, strict=True)
            batch.attributes["stroke_columns"] = [dict(zip(names, lists, strict=True)) for lists in drawings]

    def _get_unique_texts(self, group: DrawingRows, role: str, offsets: Indices, subject: str) -> list[Any]:
        """Return the one non-null value of `role` in each range of rows, and reject drawings that have several."""
        codes = group[role]
        vocabulary = self.decoder.vocabularies[role]
        range_codes = np.maximum.reduceat(codes, offsets[:-1])
        if len(range_codes) < len(codes) and role != "recognized":
            expected = np.repeat(range_codes, np.diff(offsets))
            advice = f". {self._format_id_advice()}" if role in _DRAWING_ROLES else ""
            group.reject(
                (codes != expected) & (codes > 0),
                lambda row: (
                    f"{subject} has more than one {role}: "
                    f"{vocabulary.values[codes[row]]}, {vocabulary.values[expected[row]]}{advice}"
                ),
            )
        return vocabulary.decode(range_codes)

    def _convert_time(self, batch: RecordBatch, group: DrawingRows) -> None:
        """Convert the time of `batch` to seconds."""
        if "t" not in self.layout.roles or len(batch.errors) == len(batch):
            return
        ticks = self.layout.ticks_per_second or self.schema.ticks_per_second
        if not ticks:
            timestamps = group["t"].values if self.layout.kind == "stroke" else group["t"]
            origin = np.fmax.reduce(timestamps, initial=0)
            ticks = infer_ticks_per_second(
                self.layout.roles["t"], batch.inks.t, batch.inks.stroke_offsets, origin, self.context
            )
            self.schema.ticks_per_second = ticks
        batch.inks = replace(batch.inks, t=batch.inks.t / (ticks or 1))

    def _format_id_advice(self) -> str:
        options = " ".join(f"--columns id={name}" for name in (*self.layout.id_names, "NAME"))
        candidates = f" (these vary within a drawing: {', '.join(self.schema.varying[:8])})" * bool(self.schema.varying)
        return f"If the rows are several drawings, name the column that distinguishes them: {options}{candidates}"


def _iter_values(column: pa.Array) -> Iterator[object]:
    """Yield the values of a drawing column that can be parsed, lazily."""
    for scalar in column:
        value = scalar.as_py()
        with suppress(BadRecord):
            yield json_strokes.parse_json(value.encode()) if isinstance(value, str) else value


def _reject_rounded_ids(batch: RecordBatch) -> None:
    ids = batch.attributes.get("id", [])
    for index, id in enumerate(ids) if "+" in "".join(filter(None, ids)) else ():
        if id and _ROUNDED_ID.fullmatch(id):
            batch.errors.setdefault(index, f"a spreadsheet rounded the id to {id}; import that column as text")


def _reject_totals(batch: RecordBatch, group: DrawingRows) -> None:
    """Reject a spreadsheet's row of sums, which would be read as a drawing of one point."""
    ids = batch.get_attribute("id")
    for index in np.flatnonzero(np.diff(group.offsets) == 1).tolist():
        if _TOTAL_ID.fullmatch(ids[index] or ""):
            batch.errors.setdefault(index, "it looks like a row of totals, not a drawing")
