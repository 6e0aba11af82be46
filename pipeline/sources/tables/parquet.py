"""Parquet files, including the class names in the metadata that Hugging Face writes."""

from collections.abc import Collection, Iterator, Sequence
from typing import IO

import numpy as np
import orjson
import pyarrow as pa
from pyarrow import parquet

from pipeline.drawing import Indices, compute_offsets
from pipeline.errors import BadRecord
from pipeline.sources.records import Span
from pipeline.sources.tables import values
from pipeline.sources.tables.base import SAMPLE_ROWS, Block, Table

BLOCK_VALUES = 2**20
MAX_SPANS_PER_GROUP = 16  # each span decodes its row group from the start

_SCALAR_TYPE_TESTS = (pa.types.is_primitive, pa.types.is_decimal, pa.types.is_null, values.is_text_type)


class ParquetTable(Table):
    """Dictionary columns are decoded, and class indices are replaced by their names."""

    unit = "row"

    def __init__(self, stream: IO[bytes]) -> None:
        self.file = parquet.ParquetFile(stream, page_checksum_verification=True, buffer_size=2**20, pre_buffer=False)
        self.schema = self.file.schema_arrow
        self.names = tuple(name for name in self.schema.names if not name.startswith("__index_level_"))  # from pandas
        self.nested_names = {field.name for field in self.schema if not _is_scalar(field.type)}
        self.groups = [self.file.metadata.row_group(index) for index in range(self.file.num_row_groups)]
        self.row_count: int = self.file.metadata.num_rows
        self.min_span_size = self.row_count // max(MAX_SPANS_PER_GROUP, len(self.groups)) or 1
        self.class_names = _read_class_names(self.schema)

    def read_sample(self, name: str) -> pa.Array:
        batch = next(self.file.iter_batches(SAMPLE_ROWS, columns=[name], use_threads=False), None)
        return pa.nulls(0) if batch is None else self._decode_column(name, batch[name])

    def holds_lists(self, name: str) -> bool:
        if name in self.nested_names or pa.types.is_primitive(self.schema.field(name).type):
            return name in self.nested_names
        return any(str(value).startswith("[") for value in values.convert_scalars(self.read_sample(name)))

    def find_offsets(self, positions: Indices) -> list[int]:
        return [*(positions - 1).tolist(), self.row_count]

    def read_blocks(
        self, names: Sequence[str], number_names: Collection[str] = (), span: Span | None = None
    ) -> Iterator[Block]:
        start, stop = (span.start, span.stop) if span else (0, self.row_count)
        group_offsets = compute_offsets(np.array([group.num_rows for group in self.groups], np.int64))
        group_indices = np.flatnonzero((group_offsets[1:] > start) & (group_offsets[:-1] < stop)).tolist()
        if not group_indices:
            return
        offset = int(group_offsets[group_indices[0]])
        for batch in self.file.iter_batches(self._count_block_rows(), group_indices, list(names), use_threads=False):
            first = max(offset, start)
            last = min(offset + len(batch), stop)
            if first < last:
                rows = batch.slice(first - offset, last - first)
                yield Block(
                    {name: self._decode_column(name, rows[name]) for name in names}, np.arange(first, last) + 1, {}
                )
            offset += len(batch)
            if offset >= stop:
                return

    def _count_block_rows(self) -> int:
        """Return the number of rows that hold about BLOCK_VALUES values. A long text counts as many values."""
        group = max(self.groups, key=lambda group: group.num_rows)
        chunks = map(group.column, range(group.num_columns))
        value_count = sum(max(chunk.num_values, chunk.total_uncompressed_size // 8) for chunk in chunks)
        return max(1, int(BLOCK_VALUES * group.num_rows // max(value_count, 1)))

    def _decode_column(self, name: str, column: pa.Array) -> pa.Array:
        if name in self.class_names and pa.types.is_integer(column.type):
            class_names = self.class_names[name]
            indices = column.cast(pa.int64()).fill_null(-1).to_numpy()  # -1 marks an unlabelled row
            if indices.max(initial=-1) >= len(class_names):
                raise BadRecord(f'"{name}" has the class index {indices.max()} but only {len(class_names)} class names')
            return pa.array(class_names, pa.string()).take(pa.array(indices, mask=indices < 0))
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def _is_scalar(dtype: pa.DataType) -> bool:
    value_type = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
    return any(has_type(value_type) for has_type in _SCALAR_TYPE_TESTS)


def _read_class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the names of the classes of each ClassLabel column."""
    metadata = orjson.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    features = metadata.get("info", {}).get("features") or {}
    class_labels = {name: feature for name, feature in features.items() if isinstance(feature, dict)}
    return {name: feature["names"] for name, feature in class_labels.items() if feature.get("_type") == "ClassLabel"}
