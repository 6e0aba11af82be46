"""Delimited text, Parquet and SVC, with one row per drawing, stroke or point."""

from collections.abc import Iterator
from dataclasses import replace
from typing import IO, TYPE_CHECKING

from pipeline.errors import BadRecord, FormatMismatchError
from pipeline.sources.batches import RecordBatch
from pipeline.sources.records import ReadContext, Span, SplittableFormat

if TYPE_CHECKING:
    from pipeline.sources.tables.reader import TableReader


class TabularFormat(SplittableFormat):
    """Imports `tables` only to read one, because pyarrow is slow to import and listing sources loads every format."""

    extensions = (".csv", ".tsv", ".parquet", ".svc")
    has_label_field = True
    skips_mismatches = False

    def read_records(self, stream: IO[bytes], context: ReadContext) -> Iterator[RecordBatch]:
        from pipeline.sources.tables.loading import translate_arrow_errors

        with translate_arrow_errors():
            yield from _open_reader(stream, context).read_batches()

    def find_spans(self, stream: IO[bytes], context: ReadContext) -> list[Span]:
        return _open_reader(stream, context).find_spans()


FORMAT = TabularFormat()


def _open_reader(stream: IO[bytes], context: ReadContext) -> "TableReader":
    from pipeline.sources.tables import delimited, layout
    from pipeline.sources.tables.parquet import ParquetTable
    from pipeline.sources.tables.reader import TableReader

    mapping = context.options.column_mapping
    if context.extension == ".parquet":
        return TableReader(ParquetTable(stream), mapping, context)
    if context.extension == ".svc":
        table = delimited.SvcTable(stream)
        if context.options.time_unit == "auto":
            context = replace(context, options=context.options.model_copy(update={"time_unit": "ms"}))
        return TableReader(table, (*mapping, *zip(table.DEFAULT_ROLES, table.names, strict=False)), context)

    def locate_header(first_lines: list[bytes]) -> delimited.Header:
        header = delimited.find_header(first_lines, lambda names: layout.has_ink(names, mapping))
        if header is None and not any(map(bytes.strip, first_lines)):
            raise BadRecord("the file holds no drawings")
        if header is None:
            raise FormatMismatchError(layout.MISSING_INK)
        return header

    return TableReader(delimited.DelimitedTable(stream, locate_header), mapping, context)
