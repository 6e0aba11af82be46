"""ndjson with one drawing per line, such as Quick, Draw!'s simplified and raw files."""

import codecs
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any, cast

import numpy as np
import orjson

from pipeline.drawing import Drawing, InkBatch
from pipeline.errors import BadRecord
from pipeline.sources.batches import RecordBatch
from pipeline.sources.options import ReadOptions, StrokeLayout
from pipeline.sources.parsing import drawing_records, json_strokes, lines
from pipeline.sources.records import MAX_RECORD_BYTES, ReadContext, Record, Span, SplittableFormat

_KEY_ID = re.compile(rb'"key_id"\s*:\s*"?([^",}]{1,200})')
_DRAWING_KEY = b'"drawing":'
_PLACEHOLDER = secrets.token_hex(8)
_PLACEHOLDER_JSON = orjson.dumps(_PLACEHOLDER)


class NdjsonFormat(SplittableFormat):
    """Each line is a JSON object with a `drawing` field."""

    extensions = (".ndjson", ".jsonl")
    has_label_field = True

    def read_records(self, stream: IO[bytes], context: ReadContext) -> Iterator[Record | RecordBatch]:
        first_line = context.span.first_line if context.span else 1
        layout = cast(StrokeLayout | None, context.span and context.span.schema)
        for block in lines.read_blocks(stream, context.span):
            numbers, texts, first_line = _split_lines(block, first_line)
            is_truncated = texts and not block.endswith((b"\n", b"\r")) and _is_truncated(texts[-1])
            truncated_line = numbers.pop() if is_truncated else None
            del texts[len(numbers) :]
            if texts:
                layout = layout or _infer_layout(texts, context)
                if context.isolate_records:
                    for number, text in zip(numbers, texts, strict=True):
                        yield f"line {number}", partial(_parse_line, text, layout, context)
                else:
                    yield _parse_lines(numbers, texts, layout, context)
            if truncated_line:
                reason = "the file ends in the middle of a record; it was cut off"
                raise BadRecord(reason, position=f"line {truncated_line}")

    def find_spans(self, stream: IO[bytes], context: ReadContext) -> list[Span]:
        spans = []
        span = Span(start=0, stop=0, first_line=1, first_record=1)
        layout = None
        for block in lines.read_blocks(stream):
            if len(block) > MAX_RECORD_BYTES:
                return []  # a line was shortened, so byte offsets are unknown
            _, texts, next_line = _split_lines(block, span.first_line)
            layout = layout or (_infer_layout(texts, context) if texts else None)
            stop = span.start + len(block)
            # The first span infers the layout again, and so reports any note.
            spans.append(span._replace(stop=stop))
            span = Span(stop, stop, next_line, span.first_record + len(texts), layout)
        return spans


FORMAT = NdjsonFormat()


def parse_line(line: bytes) -> Drawing:
    """Parse one `line` whose strokes are `[xs, ys]` or `[xs, ys, milliseconds]`. Raises `BadRecord`."""
    return _parse_line(line, "rows", ReadContext("", "", ".ndjson", ReadOptions.from_dict({})), normalize=True)


def _parse_line(line: bytes, layout: StrokeLayout, context: ReadContext, normalize: bool = False) -> Drawing:
    batch = _parse_lines([1], [line], layout, context)
    if normalize:
        batch.normalize()
    if batch.errors:
        raise BadRecord(batch.errors[0], id=batch.get_attribute("id")[0])
    drawing = next(batch.iter_drawings())
    drawing.id = "" if drawing.id is None else drawing.id
    return drawing


def _split_lines(block: bytes, first_line: int) -> tuple[list[int], list[bytes], int]:
    """Return the numbers and the texts of the lines that are not blank, and the number of the line after `block`."""
    texts = block.splitlines() if b"\r" in block else block.removesuffix(b"\n").split(b"\n")
    # Concatenated files keep their byte order marks.
    texts = [text if text[:1] == b"{" else text.removeprefix(codecs.BOM_UTF8).strip(b" \t\x1a") for text in texts]
    numbers = [number for number, text in enumerate(texts, first_line) if text]
    return numbers, list(filter(None, texts)), first_line + len(texts)


def _is_truncated(line: bytes) -> bool:
    return len(line) < 2**24 and line.startswith(b"{") and not line.rstrip().endswith(b"}")


def _infer_layout(texts: list[bytes], context: ReadContext) -> StrokeLayout:
    def iter_drawings() -> Iterator[object]:
        for text in texts:
            with suppress(BadRecord):
                yield drawing_records.get_strokes(json_strokes.parse_json(text), context)

    return json_strokes.infer_layout(iter_drawings(), context, is_quickdraw=b'"key_id"' in texts[0])


def _scan_lines(texts: list[bytes]) -> tuple[InkBatch, list[Any]]:
    """Scan the strokes of each line. Return them, and the line's other fields, or None if it must be parsed in full."""
    sizes = np.array(list(map(len, texts)))
    line_starts = sizes.cumsum() - sizes
    starts = [text.find(_DRAWING_KEY) + len(_DRAWING_KEY) for text in texts]
    inks, ends = json_strokes.scan_strokes(b"".join(texts), line_starts + starts, line_starts + sizes)
    records: list[Any] = [None] * len(texts)
    for index, (text, start, end) in enumerate(zip(texts, starts, (ends - line_starts).tolist(), strict=True)):
        try:
            # The placeholder shows that the scanned strokes are the record's own, and not those of a nested object.
            record = orjson.loads(text[:start] + _PLACEHOLDER_JSON + text[end:]) if end > 0 else None
        except orjson.JSONDecodeError:
            continue
        if isinstance(record, dict) and record.get("drawing") == _PLACEHOLDER:
            records[index] = record
    return inks, records


def _parse_lines(numbers: list[int], texts: list[bytes], layout: StrokeLayout, context: ReadContext) -> RecordBatch:
    if layout == "rows" and not any("drawing" in pair for pair in context.options.column_mapping):
        inks, records = _scan_lines(texts)
    else:
        inks = InkBatch.create_empty(len(texts))
        records = [None] * len(texts)
    batch = RecordBatch(inks, {}, {}, "line", numbers)
    unscanned = {}
    for index in [index for index, record in enumerate(records) if record is None]:
        try:
            records[index] = json_strokes.parse_json(texts[index])
            unscanned[index] = drawing_records.get_strokes(records[index], context)
        except BadRecord as error:
            batch.errors[index] = str(error)
            key_id = _KEY_ID.search(texts[index])
            records[index] = {"key_id": key_id[1].decode(errors="replace")} if key_id else {}
    drawing_records.collect_fields(batch, records, context)
    return drawing_records.complete_inks(batch, unscanned, layout, context)
