"""Output in Quick, Draw!'s ndjson format, extended by the fields that a store has."""

import numpy as np
import orjson

from pipeline.drawing import Drawing, Floats, InkBatch
from pipeline.sources.parsing import json_strokes

_OPTIONAL_FIELDS = (
    *("countrycode", "recognized", "split"),
    *("stroke_labels", "stroke_classes", "stroke_groups", "stroke_columns"),
)


def format_ndjson(drawing: Drawing) -> bytes:
    """Return `drawing` as one line of JSON, with time in milliseconds and unknown channel values as null."""
    ink = drawing.ink
    points = ink.points.copy()
    record: dict[str, object] = {"word": drawing.label, "key_id": drawing.id}
    record |= {name: value for name in _OPTIONAL_FIELDS if (value := getattr(drawing, name)) is not None}
    if len(points) == 3:
        rounded = (points[2] * 1000).round(3)
        points[2] = np.where(rounded / 1000 == points[2], rounded, points[2] * 1000)
        if not json_strokes.is_time_like(InkBatch.from_inks([ink]))[0]:
            record["third_row"] = json_strokes.MILLISECONDS

    def split_strokes(values: Floats) -> list[object]:
        compact = values.astype(np.int64) if (values == values.round()).all() else values
        return [stroke.tolist() for stroke in np.split(compact, ink.offsets[1:-1], axis=-1)]

    columns = {
        name: value for name, value in (drawing.columns or {}).items() if value is not None and name not in record
    }
    arrays = {name: split_strokes(values) for name, values in (ink.channels | {"drawing": points}).items()}
    return orjson.dumps(record | columns | arrays) + b"\n"
