"""Decoded rows, and rows that are grouped by drawing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.drawing import Indices, Mask, compute_offsets
from pipeline.sources.batches import RecordErrors
from pipeline.sources.tables.values import NumberLists


class UserColumn(NamedTuple):
    """The key of a user column in `Rows.columns`. All other keys are strings."""

    name: str


@dataclass
class Rows:
    """Rows whose columns are arrays of numbers, arrays of vocabulary codes, or `NumberLists`."""

    columns: dict[str | UserColumn, Any]  # by role; "position" has each row's line or row number
    errors: dict[int, str]  # why a row is invalid, by its position

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all `parts`, with the columns of the last one."""
        if len(parts) == 1:
            return parts[0]
        columns: dict[str | UserColumn, Any] = {}
        for key, column in parts[-1].columns.items():
            arrays = [part.columns[key] for part in parts]
            columns[key] = NumberLists.concat(arrays) if isinstance(column, NumberLists) else np.concatenate(arrays)
        return cls(columns, {position: reason for part in parts for position, reason in part.errors.items()})

    @property
    def positions(self) -> Indices:
        """The line or row number of each row."""
        return np.asarray(self.columns["position"])

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Indices | slice) -> "Rows":
        """Return the rows at the indices `rows`."""
        return Rows({key: column[rows] for key, column in self.columns.items()}, self.errors)


@dataclass
class DrawingRows:
    """Rows in the order of their drawings. The first error of each drawing is the reason to reject it."""

    rows: Rows
    offsets: Indices  # the index of each drawing's first row, followed by the number of rows
    unit: str
    errors: RecordErrors = field(default_factory=dict)

    @classmethod
    def from_rows(cls, rows: Rows, unit: str) -> Self:
        """Group `rows` by id. Drawings, and the rows of each, keep the order of the file."""
        id_codes = rows.columns["id"]  # they ascend in order of first appearance
        if (id_codes[1:] < id_codes[:-1]).any():
            order = np.argsort(id_codes, kind="stable")
            rows = rows.take(order)
            rows.columns["file_index"] = order
        group = cls(rows, np.append(np.flatnonzero(mark_changes(rows.columns["id"])), len(rows)), unit)
        if rows.errors:
            positions = rows.positions
            group.reject(np.isin(positions, list(rows.errors)), lambda row: rows.errors[positions[row]])
        return group

    def __getitem__(self, key: str | UserColumn) -> Any:
        return self.rows.columns[key]

    def __contains__(self, role: str) -> bool:
        return role in self.rows.columns

    def format_position(self, row: int) -> str:
        """Return the position of the row at index `row`, such as "line 3"."""
        return f"{self.unit} {self.rows.positions[row]}"

    def find_drawings(self, rows: Any) -> Any:
        """Return the index of the drawing of each row index in `rows`."""
        return np.searchsorted(self.offsets, rows, "right") - 1

    def reject(self, is_invalid: Mask, describe: Callable[[int], str]) -> None:
        """Reject each drawing that has a row in `is_invalid`. `describe` gives the reason for its first such row."""
        if not is_invalid.any():
            return
        rows = np.flatnonzero(is_invalid)
        drawings, first_indices = np.unique(self.find_drawings(rows), return_index=True)
        for drawing, row in zip(drawings.tolist(), rows[first_indices].tolist(), strict=True):
            if drawing not in self.errors:
                self.errors[drawing] = describe(row)

    def mark_starts(self) -> Mask:
        """Return for each row whether it is the first of its drawing."""
        is_start = np.zeros(len(self.rows) + 1, bool)
        is_start[self.offsets] = True
        return is_start[:-1]

    def count_rows(self, mask: Mask) -> Indices:
        """Return the number of each drawing's rows that are in `mask`."""
        return np.diff(np.searchsorted(np.flatnonzero(mask), self.offsets))

    def broadcast(self, drawing_values: np.ndarray) -> Any:
        """Repeat each of `drawing_values` for the rows of its drawing."""
        return np.repeat(drawing_values, np.diff(self.offsets))

    def mark_drawings(self, mask: Mask) -> Mask:
        """Return for each row whether any row of its drawing is in `mask`."""
        return np.asarray(self.broadcast(self.count_rows(mask) > 0))

    def filter(self, mask: Mask) -> None:
        """Remove the rows that are not in `mask`. A drawing may be left without rows."""
        self.offsets = compute_offsets(self.count_rows(mask))
        self.rows = self.rows.take(np.flatnonzero(mask))


def mark_changes(values: np.ndarray) -> Mask:
    """Return for each of `values` whether it is the first or differs from the previous one."""
    is_changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_changed[1:])
    return is_changed
