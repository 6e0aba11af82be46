"""Reading a file in chunks, or in blocks of complete lines, in bounded memory."""

import io
import sys
from collections.abc import Iterator
from typing import IO, cast

from pipeline.errors import BadRecord
from pipeline.sources.records import MAX_RECORD_BYTES, Span

BLOCK_BYTES = 2**21


def read_chunks(stream: IO[bytes], size: int, total: int | None = None) -> Iterator[bytes]:
    """Yield `size` bytes at a time, and `total` in all. Unlike `read`, this keeps the data before an error."""
    buffer = bytearray()
    remaining = sys.maxsize if total is None else total
    try:
        while remaining and (data := cast(io.BufferedIOBase, stream).read1(min(size - len(buffer), remaining))):
            buffer += data
            remaining -= len(data)
            if len(buffer) == size:
                yield bytes(buffer)
                buffer.clear()
    except Exception:
        yield bytes(buffer)
        raise
    if total is not None and remaining:
        raise OSError("the file changed while it was read")
    if buffer:
        yield bytes(buffer)


def check_encoding(head: bytes) -> None:
    """Raise `BadRecord` if `head`, the start of a file, has the byte order mark of UTF-16 or UTF-32."""
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise BadRecord("the file is UTF-16 or UTF-32; save it as UTF-8")


def read_blocks(stream: IO[bytes], span: Span | None = None) -> Iterator[bytes]:
    """Yield `span`, or the rest of `stream`. A line over MAX_RECORD_BYTES is shortened, but stays over the limit."""
    if span:
        stream.seek(span.start)
    block = b""  # held back, so that a last line without a line end is part of the last block
    partial_line = bytearray()
    try:
        for index, chunk in enumerate(read_chunks(stream, BLOCK_BYTES, span and span.stop - span.start)):
            if not index:
                check_encoding(chunk)
            yield from [block] if block else ()
            del partial_line[MAX_RECORD_BYTES + 1 :]
            end = chunk.rfind(b"\n") + 1
            end = max(end, chunk.rfind(b"\r", end, -1) + 1)  # a final CR may be half of a CRLF
            block = b"".join((partial_line, memoryview(chunk)[:end])) if end else b""
            if end:
                partial_line.clear()
            partial_line += chunk[end:]
    except Exception:
        yield from [block] if block else ()
        raise
    if block or partial_line:
        yield block + partial_line
