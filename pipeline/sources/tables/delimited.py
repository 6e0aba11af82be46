"""Delimited text, parsed by `pyarrow.csv` in blocks of complete lines."""

import codecs
import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import IO, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import compute, csv

from pipeline.drawing import Indices, compute_offsets
from pipeline.errors import BadRecord, FormatMismatchError
from pipeline.sources.normalization import normalize_unicode
from pipeline.sources.parsing import lines
from pipeline.sources.records import MAX_RECORD_BYTES, NOT_UTF8, TOO_LARGE, Span
from pipeline.sources.tables import values
from pipeline.sources.tables.base import SAMPLE_ROWS, Block, Table

MAX_HEADER_LINE = 20

_HEAD_BYTES = 2**20
_SAMPLE_BYTES = 2**16
_MAX_QUOTED_BYTES = 2**24  # of a row that has a line break within quotes
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")
_LINE_BREAK = r"\r\n|\r|\n"
# Group 1 matches quoted text, which is kept. The other alternatives match the spaces to remove.
_EXTRA_SPACES = re.compile(rb'("[^"]*")|(?<![^\r\n]) +| +(?![^ \r\n])')
_SPACES_BEFORE_QUOTE = re.compile(rb'("[^"]*")|(?<=[,;\t|]) +(?=")')


class Header(NamedTuple):
    """The column names of a table, and where they are."""

    names: tuple[str, ...]
    delimiter: str
    line: int


class _ParsedRows(NamedTuple):
    table: pa.Table
    line_offsets: Indices  # the index of each row's first line, followed by the number of parsed lines
    errors: dict[int, str]  # by line index
    unparsed: bytes  # the lines from the first incomplete row on


@lru_cache(256)  # a data set with one file per drawing repeats its header
def split_line(text: str, delimiter: str) -> tuple[str, ...]:
    """Return the stripped cells of one line, or none if a quote is not closed."""
    data = _remove_spaces(text.encode(), delimiter) + b"\n"
    try:
        read_options = csv.ReadOptions(use_threads=False, block_size=len(data) + 1)
        table = csv.read_csv(pa.BufferReader(data), read_options, csv.ParseOptions(delimiter=delimiter))
    except pa.ArrowInvalid:
        return ()
    return tuple(name.strip() for name in table.column_names)


def find_header(first_lines: Sequence[bytes], is_header: Callable[[tuple[str, ...]], bool]) -> Header | None:
    """Return the first of `first_lines` whose cells, with one of the usual delimiters, satisfy `is_header`."""
    # Spaces are tried last, since the words of a title could be mistaken for column names.
    for delimiters in (",;\t|", " "):
        for number, line in enumerate(first_lines, 1):
            try:
                text = line.decode("utf-8-sig").rstrip("\r\n").removeprefix("# ")  # numpy writes a header as a comment
            except UnicodeDecodeError:
                raise BadRecord(NOT_UTF8, position=f"line {number}") from None
            for delimiter in [delimiter for delimiter in delimiters if delimiter in text] or delimiters[0]:
                names = tuple(normalize_unicode(values.unescape_cell(name)) for name in split_line(text, delimiter))
                if is_header(names):
                    return Header(names, delimiter, number)
    return None


class DelimitedTable(Table):
    """CSV with any delimiter. Empty rows and repeated headers are skipped, and empty cells are null."""

    unit = "line"
    delimiter: str

    def __init__(self, stream: IO[bytes], locate_header: Callable[[list[bytes]], Header]) -> None:
        """Open `stream`. `locate_header` receives its first MAX_HEADER_LINE lines."""
        chunks = lines.read_chunks(stream, _HEAD_BYTES)
        head = next(chunks, b"")
        lines.check_encoding(head)
        self.stream = stream
        with suppress(EOFError):  # raised again when the rows are read
            if next(chunks, None) is None:
                self.stream = io.BytesIO(head)  # seeking backwards in a compressed archive is slow
        first_lines = [match[0] for match, _ in zip(_LINE.finditer(head), range(MAX_HEADER_LINE), strict=False)]
        self.names, self.delimiter, header_line = locate_header(first_lines)
        self.header_text = first_lines[header_line - 1].removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
        self.first_line = header_line + 1
        self.body_start = sum(map(len, first_lines[:header_line]))
        self.sample_text = head[self.body_start : self.body_start + _SAMPLE_BYTES]
        self.has_plain_numbers = True  # until Arrow fails to convert one

    @cached_property
    def _sample(self) -> pa.Table:
        sample_lines = self.sample_text.decode(errors="ignore").encode().splitlines(keepends=True)[:SAMPLE_ROWS]
        if len(self.sample_text) == _SAMPLE_BYTES and len(sample_lines) > 1:
            sample_lines.pop()  # it may be incomplete
        return self._parse_csv(self._remove_non_data(b"".join(sample_lines)) + b"\n", ())[0]

    def read_sample(self, name: str) -> pa.Array:
        return self._sample.column(self.names.index(name)).combine_chunks()

    def holds_lists(self, name: str) -> bool:
        if b"[" not in self.sample_text:
            return False
        cells = list(filter(None, values.convert_scalars(self.read_sample(name))))
        # The sample has no cells if the first row is longer than it, as a row with lists can be.
        return not cells or any(str(cell).startswith("[") for cell in cells)

    def find_offsets(self, positions: Indices) -> list[int]:
        offsets: list[int] = []
        offset = self.stream.seek(self.body_start)
        line = self.first_line
        for data in lines.read_blocks(self.stream):
            line_starts = np.r_[0, np.flatnonzero(_mark_line_ends(data)[:-1]) + 1][: len(data)]
            in_block = positions[(positions >= line) & (positions < line + len(line_starts))]
            offsets += (offset + line_starts[in_block - line]).tolist()
            offset += len(data)
            line += len(line_starts)
        return [*offsets, offset]

    def read_blocks(
        self, names: Sequence[str], number_names: Collection[str] = (), span: Span | None = None
    ) -> Iterator[Block]:
        line = span.first_line if span else self.first_line
        unparsed = b""  # starts with a row whose quote is not closed yet
        is_truncated = False
        self.stream.seek(span.start if span else self.body_start)
        try:
            for data in _validate_text(lines.read_blocks(self.stream, span)):
                is_truncated = not data.endswith((b"\n", b"\r"))
                data = self._remove_non_data(unparsed + data + b"\n" * is_truncated)
                parsed = self._parse_rows(data, number_names, is_truncated)
                block = self._build_block(parsed, names, line)
                line += int(parsed.line_offsets[-1])
                unparsed = parsed.unparsed
                if len(block.positions):
                    yield block
                if len(unparsed) > _MAX_QUOTED_BYTES:
                    break
            if unparsed and is_truncated and _count_lines(unparsed) == 1:
                raise BadRecord("the file ends in the middle of a row; it was cut off")
            if unparsed:
                raise BadRecord("a quote is not closed, or a row of several lines has the wrong number of fields")
        except BadRecord as error:
            raise BadRecord(str(error), position=f"line {line}") from None

    def _remove_non_data(self, data: bytes) -> bytes:
        """Remove padding spaces, and the repeated headers of concatenated files. The number of lines is unchanged."""
        if self.header_text in data:
            header_pattern = rb"(?<![^\r\n])(?:%b)?%b(?![^\r\n])" % (codecs.BOM_UTF8, re.escape(self.header_text))
            data = re.sub(header_pattern, b"", data)
        return _remove_spaces(data, self.delimiter)

    def _parse_csv(self, data: bytes, number_names: Collection[str]) -> tuple[pa.Table, list[csv.InvalidRow]]:
        """Return the rows that have the right number of fields, including empty lines, and the other rows."""
        invalid_rows = []

        def skip_row(row: csv.InvalidRow) -> str:
            invalid_rows.append(row)
            return "skip"

        number_names = number_names if self.has_plain_numbers else ()
        types = {
            str(index): pa.float64() if name in number_names else pa.string() for index, name in enumerate(self.names)
        }
        try:
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False, invalid_row_handler=skip_row),
                csv.ConvertOptions(
                    column_types=types, null_values=["", " "], strings_can_be_null=True, check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            if not number_names:
                raise
            self.has_plain_numbers = False
            return self._parse_csv(data, ())
        return table, invalid_rows

    def _parse_rows(self, data: bytes, number_names: Collection[str], is_truncated: bool = False) -> _ParsedRows:
        """Parse the lines `data` up to the first incomplete row. If `is_truncated`, the last line may be incomplete."""
        # An extra empty line becomes a row of nulls, unless it is inside a quote that is not closed.
        table, invalid_rows = self._parse_csv(data + (data[-1:] or b"\n"), number_names)
        line_counts = _count_row_lines(table, invalid_rows, _count_lines(data) + 1)
        line_offsets = compute_offsets(line_counts[:-1])
        if not invalid_rows and line_counts[-1] == 1:
            return _ParsedRows(table[:-1], line_offsets, {}, b"")

        # Arrow skips rows with the wrong number of fields. They are resized and parsed again, for their ids.
        data_lines = data.splitlines(keepends=True)
        errors: dict[int, str] = {}
        stop = int(line_offsets[-1])
        for row in invalid_rows:
            index = int(line_offsets[row.number - 1])
            text, error = self._resize_row(row)
            is_cut_off = is_truncated and index == len(data_lines) - 1 and row.actual_columns < row.expected_columns
            if line_counts[row.number - 1] > 1 or (error and is_cut_off):
                stop = index
                break
            data_lines[index] = data_lines[index].replace(row.text.encode(), text.encode(), 1)
            if error:
                errors[index] = error
        parsed = self._parse_rows(b"".join(data_lines[:stop]), number_names)
        return parsed._replace(errors=errors, unparsed=b"".join(data_lines[stop:]))

    def _resize_row(self, row: csv.InvalidRow) -> tuple[str, str | None]:
        """Return `row` with the header's number of fields, which shows its drawing, and the error if it is invalid."""
        width = len(self.names)
        if not row.text.strip(f'{self.delimiter}" \t\x1a'):
            return "", None
        if row.actual_columns > width and row.text.endswith(surplus := self.delimiter * (row.actual_columns - width)):
            return row.text.removesuffix(surplus), None
        cells = (*split_line(row.text, self.delimiter), *[""] * width)
        text = self.delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells[:width])
        is_valid = row.actual_columns > width and not any(cells[width:])
        return text, None if is_valid else f"the row has {row.actual_columns} fields but the header has {width}"

    def _build_block(self, parsed: _ParsedRows, names: Sequence[str], first_line: int) -> Block:
        """Return the columns `names` of the rows that are not empty."""
        table = parsed.table
        positions = first_line + parsed.line_offsets[:-1]
        errors = {first_line + index: reason for index, reason in parsed.errors.items()}
        if all(column.null_count for column in table.columns):
            has_value = [values.convert_to_numpy(column.is_valid()) for column in table.columns]
            is_kept = np.any([*has_value, np.isin(positions, list(errors))], axis=0)
            table = table.filter(pl.Series(is_kept).to_arrow())
            positions = positions[is_kept]
        return Block({name: table.column(self.names.index(name)).combine_chunks() for name in names}, positions, errors)


class SvcTable(DelimitedTable):
    """SVC: a line with the number of rows, then numbers separated by spaces. Columns are named "1", "2" and so on."""

    DEFAULT_ROLES = ("x", "y", "t", "pen", "azimuth", "altitude", "pressure")

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, self._locate_header)

    def _locate_header(self, first_lines: list[bytes]) -> Header:
        rows = [(number, line.removeprefix(codecs.BOM_UTF8).split()) for number, line in enumerate(first_lines, 1)]
        match [(number, cells) for number, cells in rows if cells]:
            case [(number, [count]), (_, cells), *_] if count.isdigit() and len(cells) >= 2:
                self.declared_row_count = int(count)
                return Header(tuple(str(index + 1) for index in range(len(cells))), " ", number)
        raise FormatMismatchError("it does not start with a point count and a row of numbers, as an SVC file must")

    def read_blocks(
        self, names: Sequence[str], number_names: Collection[str] = (), span: Span | None = None
    ) -> Iterator[Block]:
        row_count = 0
        for block in super().read_blocks(names, number_names, span):
            row_count += len(block.positions)
            yield block
        if row_count < self.declared_row_count:
            raise BadRecord(f"the file declares {self.declared_row_count} points but has {row_count}; it was cut off")


def _remove_spaces(data: bytes, delimiter: str) -> bytes:
    """Remove the spaces that Arrow would read as empty cells, or that would make it read a quote as text."""
    if delimiter == " ":
        return _EXTRA_SPACES.sub(rb"\1", data.replace(b"\t", b" "))
    return _SPACES_BEFORE_QUOTE.sub(rb"\1", data) if b'"' in data and b' "' in data else data


def _validate_text(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield `blocks` up to the first line that is too long or not UTF-8, and raise `BadRecord` there."""
    for data in blocks:
        if len(data) > MAX_RECORD_BYTES:
            raise BadRecord(TOO_LARGE)
        try:
            if not data.isascii():
                data.decode()
        except UnicodeDecodeError as error:
            line_start = max(data.rfind(b"\n", 0, error.start), data.rfind(b"\r", 0, error.start)) + 1
            yield from [data[:line_start]] if line_start else ()
            raise BadRecord(NOT_UTF8) from None
        if data:
            yield data


def _mark_line_ends(data: bytes) -> np.ndarray:
    codes = np.frombuffer(data, np.uint8)
    is_end = codes == ord("\n")
    if b"\r" in data:
        is_end |= (codes == ord("\r")) & ~np.append(is_end[1:], False)
    return np.asarray(is_end)


def _count_lines(data: bytes) -> int:
    return int(np.count_nonzero(_mark_line_ends(data)))


def _count_row_lines(table: pa.Table, invalid_rows: list[csv.InvalidRow], line_count: int) -> Indices:
    """Return the number of lines of each valid or invalid row, in order. Together they cover `line_count` lines."""
    line_counts = np.ones(len(table) + len(invalid_rows), np.int64)
    if len(line_counts) != line_count:
        is_valid = np.ones(len(line_counts), bool)
        for row in invalid_rows:
            is_valid[row.number - 1] = False
            line_counts[row.number - 1] += len(re.findall(_LINE_BREAK, row.text))
        for column in table.columns:
            if pa.types.is_string(column.type):
                line_counts[is_valid] += compute.count_substring_regex(column, _LINE_BREAK).fill_null(0).to_numpy()
    return line_counts
