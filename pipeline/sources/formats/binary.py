"""Quick, Draw!'s `.bin`: consecutive little-endian records."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from pipeline.drawing import MAX_DRAWING_POINTS, InkBatch, Mask, compute_offsets, concat_ranges
from pipeline.errors import BadRecord, FormatMismatchError
from pipeline.sources.batches import RecordBatch, validate_inks
from pipeline.sources.parsing import lines
from pipeline.sources.records import ReadContext, SourceFormat

BLOCK_BYTES = 2**19
_HEADER = np.dtype([("key", "<u8"), ("country", "u1", 2), ("recognized", "u1"), ("time", "<u4"), ("strokes", "<u2")])
_MAX_BYTES = _HEADER.itemsize + 2 * (2**16 + MAX_DRAWING_POINTS)


class BinaryFormat(SourceFormat):
    """A record is a header and its strokes. A stroke is a 16-bit point count, then the x bytes and the y bytes."""

    extensions = (".bin",)

    def read_records(self, stream: IO[bytes], context: ReadContext) -> Iterator[RecordBatch]:
        data = b""
        number = 1
        for block in lines.read_chunks(stream, BLOCK_BYTES):
            data += block
            record_offsets, stroke_starts = _find_offsets(data)
            header_starts = np.array(record_offsets, np.int64)
            header_starts = header_starts[header_starts + _HEADER.itemsize <= len(data)]
            header_bytes = np.frombuffer(data, np.uint8)[header_starts[:, None] + np.arange(_HEADER.itemsize)]
            headers = header_bytes.view(_HEADER)[:, 0]
            # Records have no marker, so everything after an invalid header is unreliable.
            valid_count = int(np.append(_is_plausible(headers), False).argmin())
            count = min(valid_count, len(record_offsets) - 1)
            if count:
                yield _build_batch(data, headers[:count], stroke_starts, number, context)
            data = data[record_offsets[count] :]
            number += count
            if valid_count < len(headers) and number == 1:
                raise FormatMismatchError("it does not start with a Quick, Draw! record")
            if valid_count < len(headers):
                raise BadRecord("not a Quick, Draw! record; the file is corrupt from here", position=f"record {number}")
            if len(data) > _MAX_BYTES:
                reason = f"the drawing has more than the limit of {MAX_DRAWING_POINTS:,} points"
                raise BadRecord(reason, position=f"record {number}")
        if data:
            raise BadRecord("the file ends in the middle of a record; it was cut off", position=f"record {number}")


FORMAT = BinaryFormat()


def _find_offsets(data: bytes) -> tuple[list[int], list[int]]:
    """Return the starts of the complete records followed by the end of the last one, and the starts of strokes."""
    record_offsets = [0]
    stroke_starts = []
    offset = 0
    try:
        while True:
            offset += _HEADER.itemsize
            for _ in range(data[offset - 2] + 256 * data[offset - 1]):
                stroke_starts.append(offset)
                offset += 2 + 2 * data[offset] + 512 * data[offset + 1]
            if offset > len(data):
                return record_offsets, stroke_starts
            record_offsets.append(offset)
    except IndexError:
        return record_offsets, stroke_starts


def _is_alphabetic(countries: np.ndarray) -> Mask:
    return np.asarray(((countries | 0x20) - np.uint8(ord("a")) < 26).all(axis=1))


def _is_plausible(headers: np.ndarray) -> np.ndarray:
    countries = headers["country"]
    is_blank = (countries == 0).all(axis=1) | (countries == ord(" ")).all(axis=1)
    return (headers["recognized"] <= 1) & (_is_alphabetic(countries) | is_blank)


def _build_batch(
    data: bytes, headers: np.ndarray, stroke_starts: list[int], first_number: int, context: ReadContext
) -> RecordBatch:
    count = len(headers)
    values = np.frombuffer(data, np.uint8)
    drawing_offsets = compute_offsets(headers["strokes"])
    starts = np.array(stroke_starts[: drawing_offsets[-1]], np.int64)
    lengths = values[starts] + 256 * values[starts + 1].astype(np.int64)
    x_indices = concat_ranges(starts + 2, lengths)
    x = values[x_indices].astype(np.float64)
    y = values[x_indices + np.repeat(lengths, lengths)].astype(np.float64)
    inks = InkBatch(x, y, np.full(len(x), np.nan), compute_offsets(lengths), drawing_offsets)
    attributes = {
        "id": headers["key"].tolist(),
        "label": [context.get_path_label("file")] * count,
        "recognized": (headers["recognized"] == 1).tolist(),
        "countrycode": headers["country"].astype(np.uint32).view("U2")[:, 0].tolist(),
    }
    batch = RecordBatch(inks, attributes, {}, "record", range(first_number, first_number + count))
    # Bytes are always in range, so only drawings with unusual counts need validation.
    if not lengths.all() or not headers["strokes"].all() or len(x) > MAX_DRAWING_POINTS:
        batch.inks = validate_inks(inks, np.zeros(count, bool), batch.errors)
    return batch
