"""The bytes of a shard, as the Zarr codecs in `paths.build_array_metadata` define them.

Zarr's own implementation takes twice as long and holds the GIL, which would starve a GPU.
"""

from collections.abc import Callable
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Zstd
from numpy.typing import NDArray

from pipeline.drawing import Indices
from pipeline.store.format import paths
from pipeline.store.format.records import FeatureDefinition

FeatureRows = NDArray[np.floating[Any]]

_EMPTY_CHUNK = 2**64 - 1  # Zarr's offset and size for a chunk that holds only the fill value
_INDEX_ENTRY_BYTES = 16
_CHECKSUM_BYTES = 4


def _append_checksum(data: bytes) -> bytes:
    return data + google_crc32c.value(data).to_bytes(_CHECKSUM_BYTES, "little")


def _strip_checksum(data: bytes) -> bytes:
    body = data[:-_CHECKSUM_BYTES]
    if len(data) < _CHECKSUM_BYTES or google_crc32c.value(body) != int.from_bytes(data[-_CHECKSUM_BYTES:], "little"):
        raise ValueError("a chunk does not match its checksum")
    return body


def encode_shard(definition: FeatureDefinition, rows: FeatureRows) -> bytes:
    """Encode all `rows` of a shard. Rows without a value are NaN."""
    values = np.ascontiguousarray(rows, np.dtype(definition.dtype).newbyteorder("<"))
    chunks = values.reshape(-1, paths.get_chunk_rows(definition, len(rows)), definition.width)
    is_used = ~np.isnan(chunks[:, :, 0]).all(axis=1)
    zstd = Zstd(paths.ZSTD_LEVEL)
    compressed = [_append_checksum(zstd.encode(chunks[number])) for number in np.flatnonzero(is_used)]
    sizes = np.array([len(chunk) for chunk in compressed], "<u8")
    index = np.full((len(chunks), 2), _EMPTY_CHUNK, "<u8")
    index[is_used] = np.stack([sizes.cumsum() - sizes, sizes], axis=1)
    return b"".join([*compressed, _append_checksum(index.tobytes())])


def decode_rows(
    definition: FeatureDefinition,
    shard_rows: int,
    read_range: Callable[[int, int], bytes],
    size: int,
    rows: Indices,
    out: FeatureRows,
    out_indices: Indices,
) -> None:
    """Set `out[out_indices]` to the ascending `rows` of a shard of `size` bytes. Adjacent chunks take one read."""
    chunk_rows = paths.get_chunk_rows(definition, shard_rows)
    dtype = np.dtype(definition.dtype).newbyteorder("<")
    index_start = size - _INDEX_ENTRY_BYTES * (shard_rows // chunk_rows) - _CHECKSUM_BYTES
    index = np.frombuffer(_strip_checksum(read_range(index_start, size)), "<u8").reshape(-1, 2)
    chunks, starts = np.unique(rows // chunk_rows, return_index=True)
    stops = np.r_[starts[1:], len(rows)]
    is_stored = index[chunks, 0] != _EMPTY_CHUNK
    out[out_indices[np.repeat(~is_stored, stops - starts)]] = np.nan
    # For each chunk to read: its byte offset, its byte count, and its range within `rows`.
    requests = np.stack([*index[chunks].astype(np.int64).T, starts, stops], axis=1)[is_stored]
    gaps = np.flatnonzero(np.diff(requests[:, 0]) != requests[:-1, 1]) + 1
    for adjacent in np.split(requests, gaps) if len(requests) else []:
        base = int(adjacent[0, 0])
        data = read_range(base, base + int(adjacent[:, 1].sum()))
        for offset, length, start, stop in adjacent.tolist():
            values = np.frombuffer(Zstd().decode(_strip_checksum(data[offset - base : offset - base + length])), dtype)
            out[out_indices[start:stop]] = values.reshape(chunk_rows, -1)[rows[start:stop] % chunk_rows]
