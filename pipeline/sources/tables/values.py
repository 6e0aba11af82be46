"""Converting columns to numbers, lists and scalars, and inferring the types of delimited text."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import polars as pl
import pyarrow as pa

from pipeline.drawing import Floats, Indices, compute_offsets, concat_ranges
from pipeline.errors import BadRecord
from pipeline.sources import fields
from pipeline.sources.normalization import normalize_text
from pipeline.sources.parsing.loading import load_scanners

ColumnType = Literal["bool", "int", "float", "text"]

MISSING_MARKERS = ("NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", "None")  # in a column that is not text
_NO_INDICES = np.empty(0, np.int64)

_ESCAPED_FORMULA = re.compile(r"'+[=+\-@\t\r]")
_THOUSANDS = re.compile(r"^-?[1-9][0-9]{0,2},[0-9]{3}$")  # a decimal comma only in a file with semicolons
# Narrowest first. A leading zero or a 19th digit would be lost in a number.
_TYPE_PATTERNS: dict[ColumnType, re.Pattern[str]] = {
    "bool": re.compile(r"(?i)true|false"),
    "int": re.compile(r"-?(0|[1-9][0-9]{0,17})"),
    "float": re.compile(r"-?((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?([0-2]?[0-9]{1,2}))?"),
}


def is_text_type(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is one of Arrow's string types."""
    return bool(pa.types.is_string(dtype) or pa.types.is_large_string(dtype) or pa.types.is_string_view(dtype))


def is_list_type(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is one of Arrow's list types."""
    return bool(pa.types.is_list(dtype) or pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype))


def convert_to_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return booleans, or numbers with NaN for null. Arrow's own conversion would import pandas, which is slow."""
    return pl.Series(column).to_numpy()


def unescape_cell(text: str) -> str:
    """Remove the apostrophe that `writers.write_csv` adds to text that a spreadsheet would evaluate."""
    return text[1:] if text.startswith("'") and _ESCAPED_FORMULA.match(text) else text


def convert_scalars(column: pa.Array) -> list[Any]:
    """Return booleans, integers, finite floats or stripped strings, with None for empty values.

    Durations become seconds, and dates and times become text.
    """
    series = pl.Series(column)
    if series.dtype == pl.Duration:
        series = series.dt.total_microseconds() / 1e6
    if series.dtype.is_integer() or series.dtype == pl.Boolean:
        return series.to_list()
    if series.dtype.is_numeric():
        numbers = series.cast(pl.Float64).to_numpy()
        return list(np.where(np.isfinite(numbers), numbers, None))  # type: ignore[call-overload]
    return [(text or "").strip() or None for text in series.cast(pl.String).to_list()]


def convert_texts(column: pa.Array, delimiter: str | None) -> list[Any]:
    """Return the scalars of a column with a role, such as labels, without the escaping of delimited text."""
    scalars = convert_scalars(column)
    return [text and unescape_cell(text) for text in scalars] if delimiter else scalars


def _replace_decimal_comma(text: str, delimiter: str | None) -> str:
    return text.replace(",", ".", 1) if "," in text and (delimiter == ";" or not _THOUSANDS.match(text)) else text


def infer_type(name: str, texts: Collection[str | None], delimiter: str) -> ColumnType:
    """Return the narrowest type that holds the distinct `texts` of the column `name` without loss.

    A column is text if it would merge different spellings of a number, such as 1.1 and 1.10, and a column of
    identifiers is never float.
    """
    is_identifier = fields.is_identifier(name)
    present = [_replace_decimal_comma(text, delimiter) for text in texts if text and text not in MISSING_MARKERS]
    if is_identifier:
        present = [normalize_text(text) or "" for text in present]
    column_type: ColumnType = next(
        (key for key, pattern in _TYPE_PATTERNS.items() if all(map(pattern.fullmatch, present))), "text"
    )
    if column_type == "float" and (
        is_identifier or len(set(map(float, present))) < len(set(map(normalize_text, present)))
    ):
        return "text"
    return column_type


def parse_cell(text: Any, column_type: ColumnType | None, delimiter: str | None) -> Any:
    """Convert the stripped `text` of a cell to `column_type`, which is None in a table that has types of its own."""
    if column_type is None or text is None:
        return text
    if column_type == "text":
        return unescape_cell(text)
    if text in MISSING_MARKERS:
        return None
    if column_type == "bool":
        return text.lower() == "true"
    number = _replace_decimal_comma(text, delimiter)
    return float(number) if column_type == "float" else int(number.removesuffix(".0"))


def parse_numbers(column: pa.Array | pl.Series, delimiter: str | None) -> tuple[Floats, Indices]:
    """Return floats with NaN for missing values, and the indices of texts that are not numbers.

    Dates, times and durations become microseconds.
    """
    if isinstance(column, pa.Array) and (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        return convert_to_numpy(column).astype(np.float64, copy=False), _NO_INDICES
    series = pl.Series(column)
    if series.dtype == pl.Datetime:
        series = series.dt.epoch("us")
    elif series.dtype in (pl.Duration, pl.Time):
        series = series.cast(pl.Duration("us")).dt.total_microseconds()
    if series.dtype != pl.String:
        return series.cast(pl.Float64).to_numpy(), _NO_INDICES
    texts = series.str.strip_chars()
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() == texts.null_count():
        return numbers.to_numpy(), _NO_INDICES
    numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if delimiter != ";":
        numbers = numbers.set(texts.str.contains(_THOUSANDS.pattern).fill_null(False), None)
    is_invalid = numbers.is_null() & ~texts.is_in(["", *MISSING_MARKERS]).fill_null(True)
    return numbers.to_numpy(), is_invalid.arg_true().to_numpy().astype(np.int64)


class Vocabulary:
    """Assigns integer codes to the values of a column, in order of first appearance. The code of None is 0."""

    def __init__(self, convert: Callable[[pa.Array], Sequence[Any]]) -> None:
        """`convert` turns the distinct values of a block into the values that receive codes."""
        self.convert = convert
        self.codes: dict[Any, int] = {None: 0}
        self._values: list[Any] = []

    @property
    def values(self) -> list[Any]:
        """The value of each code."""
        if len(self._values) < len(self.codes):
            self._values = list(self.codes)
        return self._values

    def add_values(self, values: Sequence[Any]) -> Indices:
        """Return the code of each of `values`."""
        codes = self.codes
        return np.array([codes.setdefault(value, len(codes)) for value in values], np.int64)

    def encode(self, column: pa.Array) -> Indices:
        """Return the code of each row of `column`."""
        if column.null_count == len(column):
            return np.zeros(len(column), np.int64)
        encoded = column.dictionary_encode(null_encoding="encode")
        return self.add_values(self.convert(encoded.dictionary)).take(convert_to_numpy(encoded.indices))

    def decode(self, codes: Indices) -> list[Any]:
        """Return the value of each of `codes`."""
        return list(map(self.values.__getitem__, codes.tolist()))


@dataclass(frozen=True)
class NumberLists:
    """A column with a list of numbers in each row."""

    values: Floats
    lengths: Indices  # 0 for null
    is_null: np.ndarray

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all `parts`."""
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: Indices | slice) -> "NumberLists":
        offsets = compute_offsets(self.lengths)
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self.lengths))
            return NumberLists(self.values[offsets[start] : offsets[stop]], self.lengths[rows], self.is_null[rows])
        indices = concat_ranges(offsets[rows], self.lengths[rows])
        return NumberLists(self.values[indices], self.lengths[rows], self.is_null[rows])

    def take_where(self, rows: Indices, is_present: np.ndarray) -> "NumberLists":
        """Return the lists at `rows` where `is_present`, and null elsewhere."""
        padded = NumberLists(self.values, np.append(self.lengths, 0), np.append(self.is_null, True))
        return padded[np.where(is_present, rows, len(self.lengths))]


def get_lengths(lists: pa.Array) -> Indices:
    """Return the length of each of `lists`, or 0 for null."""
    return np.nan_to_num(convert_to_numpy(lists.value_lengths())).astype(np.int64)


def parse_lists(name: str, column: pa.Array) -> tuple[NumberLists, Indices]:
    """Return the lists of numbers in the column `name`, and the indices of the rows whose text is no such list."""
    is_null = convert_to_numpy(column.is_null())
    if is_null.all():
        return NumberLists(np.empty(0), np.zeros(len(column), np.int64), is_null), _NO_INDICES
    if is_list_type(column.type):
        return NumberLists(parse_numbers(column.flatten(), None)[0], get_lengths(column), is_null), _NO_INDICES
    if not is_text_type(column.type):
        raise BadRecord(f'the column "{name}" holds {column.type}, but with one row per stroke it must hold lists')
    text, offsets = get_text_buffer(column)
    if scanners := load_scanners(len(text)):
        numbers, lengths, is_complete = scanners.scan_lists(text, offsets)
        if is_complete:
            return NumberLists(numbers, lengths, is_null), _NO_INDICES
    lists = pl.Series(column).str.strip_chars("[] ").str.split(",")
    lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
    numbers, invalid = parse_numbers(lists.drop_nulls().explode(empty_as_null=False), None)
    return NumberLists(numbers, lengths, is_null), np.unique(np.searchsorted(lengths.cumsum(), invalid, "right"))


def get_text_buffer(column: pa.Array) -> tuple[bytes, Indices]:
    """Return the concatenated texts of `column`, and the offsets of the rows in them."""
    column = column.cast(pa.large_string())
    _, offset_buffer, data = column.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[column.offset : column.offset + len(column) + 1]
    return data[offsets[0] : offsets[-1]].to_pybytes() if data else b"", offsets - offsets[0]
