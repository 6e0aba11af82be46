"""The interface that delimited text and Parquet share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from pipeline.drawing import Indices
from pipeline.sources.records import Span

SAMPLE_ROWS = 1000


class Block(NamedTuple):
    """Consecutive rows of a table."""

    columns: dict[str, pa.Array]
    positions: Indices  # the line or row number of each row
    errors: dict[int, str]  # why a row is invalid, by its position


class Table(ABC):
    """A table that is read in blocks of bounded size."""

    names: tuple[str, ...]
    unit: str  # of positions: "line" or "row"
    delimiter: str | None = None  # None if the columns have types of their own
    nested_names: Collection[str] = ()  # the columns whose values are not scalars
    min_span_size = 1  # in the unit of `find_offsets`

    @abstractmethod
    def read_blocks(
        self, names: Sequence[str], number_names: Collection[str] = (), span: Span | None = None
    ) -> Iterator[Block]:
        """Yield the columns `names` of `span`, or of the whole table. Text in `number_names` may be parsed already."""

    @abstractmethod
    def read_sample(self, name: str) -> pa.Array:
        """Return the column `name` of up to SAMPLE_ROWS first rows."""

    @abstractmethod
    def holds_lists(self, name: str) -> bool:
        """Return whether the column `name` holds lists, possibly as text."""

    @abstractmethod
    def find_offsets(self, positions: Indices) -> list[int]:
        """Return the `Span.start` of each of the ascending `positions`, followed by the end of the table."""
