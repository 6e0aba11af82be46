"""A first pass over a table, for what must be known of the whole file before any part of it is read."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from pipeline.drawing import MAX_DRAWING_POINTS, MAX_STROKES, Indices
from pipeline.sources.options import StrokeLayout
from pipeline.sources.tables import values
from pipeline.sources.tables.decoding import RowDecoder
from pipeline.sources.tables.rows import Rows, UserColumn, mark_changes
from pipeline.sources.tables.values import ColumnType


@dataclass
class TableSchema:
    """What all spans of a table share."""

    types: dict[str, ColumnType | None]  # of the user columns that are kept; None if the table has its own types
    varying: list[str] = field(default_factory=list)  # user columns with several values in one drawing
    boundaries: list[int] = field(default_factory=list)  # positions at which no drawing has rows on both sides
    oversized: dict[str | None, str] = field(default_factory=dict)  # by id, the limit that a drawing exceeds
    # Inferred from the first drawings that determine them:
    ticks_per_second: float | None = None
    stroke_layout: StrokeLayout | None = None


class SchemaBuilder:
    """Infers a `TableSchema` from all rows of a table."""

    def __init__(self, decoder: RowDecoder) -> None:
        self.decoder = decoder
        self.kind = decoder.layout.kind
        self.block_starts: list[int] = []
        self.varying: list[str] = []
        self.runs: list[np.ndarray] = []  # rows: id code, first position and length of each run of one id
        self.pairs: dict[str, list[Indices]] = defaultdict(list)  # for each column, id code << 32 | value code

    def add_rows(self, rows: Rows) -> None:
        """Add the next block."""
        self.block_starts.append(int(rows.positions[0]))
        if self.kind == "drawing":
            return
        id_codes = rows.columns["id"]
        is_run_start = mark_changes(id_codes)
        starts = np.flatnonzero(is_run_start)
        self.runs.append(np.stack([id_codes[starts], rows.positions[starts], np.diff(starts, append=len(rows))]))
        for name in [name for name in self.decoder.user_columns if name not in self.varying]:
            codes = rows.columns[UserColumn(name)]
            is_new = is_run_start | mark_changes(codes)
            # A spreadsheet may give a drawing's value only once. Elsewhere, a stroke's null is a value of its own.
            if self.kind == "point" or (self.decoder.table.delimiter and not self.decoder.layout.is_from_store):
                is_new &= codes > 0
            self.pairs[name].append(np.unique(id_codes[is_new] << 32 | codes[is_new]))
            self._check_variation(name, self.pairs[name][-1])

    def _check_variation(self, name: str, sorted_pairs: Indices) -> None:
        if not mark_changes(sorted_pairs >> 32).all():
            self.varying.append(name)
            del self.pairs[name]
            if self.kind == "point":
                self.decoder.user_columns.remove(name)

    def build(self) -> TableSchema:
        """Return the schema of the rows that were added."""
        for name, pairs in list(self.pairs.items()) if len(self.block_starts) > 1 else ():
            self._check_variation(name, np.unique(np.concatenate(pairs)))
        delimiter = self.decoder.table.delimiter
        types = {
            name: values.infer_type(name, self.decoder.vocabularies[UserColumn(name)].codes, delimiter)
            if delimiter
            else None
            for name in self.decoder.user_columns
        }
        varying = [name for name in self.decoder.layout.user_columns if name in self.varying]
        if not self.runs:
            return TableSchema(types, varying, self.block_starts[1:])
        id_codes, positions, lengths = np.concatenate(self.runs, axis=1)
        return TableSchema(
            types, varying, self._find_boundaries(id_codes, positions), self._find_oversized(id_codes, lengths)
        )

    def _find_boundaries(self, id_codes: Indices, positions: Indices) -> list[int]:
        """Return the first position in or after each block before which all drawings that have started have ended."""
        if len(self.block_starts) == 1:
            return []
        last_positions = np.zeros(id_codes.max() + 1, np.int64)
        np.maximum.at(last_positions, id_codes, positions)
        candidates = positions[1:][positions[1:] > np.maximum.accumulate(last_positions[id_codes])[:-1]]
        indices = np.unique(np.searchsorted(candidates, self.block_starts[1:]))
        return list(map(int, candidates[indices[indices < len(candidates)]]))

    def _find_oversized(self, id_codes: Indices, lengths: Indices) -> dict[str | None, str]:
        limit, noun = (MAX_STROKES, "strokes") if self.kind == "stroke" else (MAX_DRAWING_POINTS, "points")
        row_counts = np.bincount(id_codes, lengths)
        return {
            self.decoder.vocabularies["id"].values[
                code
            ]: f"the drawing has {row_counts[code]:,.0f} {noun}; the limit is {limit:,}"
            for code in np.flatnonzero(row_counts > limit)
        }
