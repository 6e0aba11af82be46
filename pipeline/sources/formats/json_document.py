"""A JSON file with one drawing, or with an array of records like those of ndjson."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO, Any

from pipeline.drawing import InkBatch
from pipeline.errors import BadRecord, FormatMismatchError
from pipeline.sources.batches import RecordBatch
from pipeline.sources.formats import ndjson
from pipeline.sources.parsing import drawing_records, json_strokes, lines
from pipeline.sources.records import ReadContext, Record, SourceFormat, read_limited

_MAX_DRAWINGS_AT_LIMIT = 10
_OBJECT_PER_LINE = re.compile(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")


class JsonFormat(SourceFormat):
    """The document is a record, a list of records, or a list of strokes."""

    extensions = (".json",)
    has_label_field = True

    def read_records(self, stream: IO[bytes], context: ReadContext) -> Iterator[Record | RecordBatch]:
        data = read_limited(stream).removeprefix(codecs.BOM_UTF8)
        lines.check_encoding(data)
        if _OBJECT_PER_LINE.match(data):
            _find_strokes([json_strokes.parse_json(data.strip().splitlines()[0])], context)
            yield from ndjson.FORMAT.read_records(io.BytesIO(data), context)
            return
        document = json_strokes.parse_json(data, _MAX_DRAWINGS_AT_LIMIT)
        match document:
            case [[[int() | float(), *_] | dict(), *_] | {"points": list()}, *_]:
                batch = _parse_records([{"drawing": document}], context)
            case list():
                batch = _parse_records(document, context)
                batch.unit = "record"
                batch.positions = range(1, len(document) + 1)
            case _:
                batch = _parse_records([document], context)
        yield batch


FORMAT = JsonFormat()


def _find_strokes(records: list[Any], context: ReadContext) -> tuple[dict[int, object], dict[int, str]]:
    """Return the strokes of the `records` that have them, and the errors of the others. At least one must have them."""
    strokes = {}
    errors = {}
    for index, record in enumerate(records):
        try:
            strokes[index] = drawing_records.get_strokes(record, context)
        except BadRecord as error:
            errors[index] = str(error)
    if not any(isinstance(value, list) for value in strokes.values()):
        raise FormatMismatchError(drawing_records.MISSING_DRAWING)
    return strokes, errors


def _parse_records(records: list[Any], context: ReadContext) -> RecordBatch:
    strokes, errors = _find_strokes(records, context)
    objects: list[dict[str, Any]] = [record if index in strokes else {} for index, record in enumerate(records)]
    layout = json_strokes.infer_layout(strokes.values(), context, is_quickdraw="key_id" in objects[0])
    batch = RecordBatch(InkBatch.create_empty(len(records)), {}, {}, "", [""], errors)
    drawing_records.collect_fields(batch, objects, context)
    return drawing_records.complete_inks(batch, strokes, layout, context)
