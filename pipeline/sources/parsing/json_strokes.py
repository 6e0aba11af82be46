"""The strokes of a `drawing` field: rows `[xs, ys]`, points `[[x, y], ...]`, or objects `[{"x": 1, "y": 2}, ...]`."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import orjson

from pipeline.drawing import (
    CHANNELS,
    MAX_DRAWING_POINTS,
    MAX_STROKES,
    Floats,
    Indices,
    Ink,
    InkBatch,
    Mask,
    compute_offsets,
)
from pipeline.errors import BadRecord
from pipeline.sources import fields
from pipeline.sources.options import StrokeLayout
from pipeline.sources.parsing.loading import load_scanners
from pipeline.sources.parsing.time_units import infer_ticks_per_second
from pipeline.sources.records import MAX_RECORD_BYTES, NOT_UTF8, TOO_LARGE, ReadContext

MILLISECONDS = "milliseconds"  # the value of `third_row` in a record whose third row is time, whatever its values
_NOT_TIME_NOTE = (
    "Some strokes have a third row that does not increase like time, so it is not kept. "
    f'If it is time, give their records the field third_row with the value "{MILLISECONDS}".'
)
_AMBIGUOUS_LAYOUT_NOTE = (
    "A file has only strokes that could be [xs, ys] or [[x, y], ...]. They were read as [xs, ys]. "
    "If that is wrong, use --stroke-layout points."
)
_MAX_SCANNED_BYTES = 2**24  # the scanner allocates 12 bytes for each
_MAX_OTHER_VALUES = 100_000  # in a record, apart from its strokes
_LAYOUT_SAMPLE_RECORDS = 1000
_LAYOUT_SAMPLE_STROKES = 20


def parse_json(text: bytes, max_drawings: int = 1) -> Any:
    """Parse `text`, which may be as large as `max_drawings` drawings at the limits. Raises `BadRecord`."""
    if len(text) > MAX_RECORD_BYTES:
        raise BadRecord(TOO_LARGE)
    # Counted first, because parsing millions of strokes would take gigabytes.
    if len(text) > 4 * MAX_STROKES:
        max_lists = max_drawings * (4 * MAX_STROKES + _MAX_OTHER_VALUES)
        if text.count(b"]") > max_lists:
            raise BadRecord(f"the record exceeds the limit of {MAX_STROKES:,} strokes or {max_lists:,} JSON lists")
        if text.count(b",") > max_drawings * (3 * MAX_DRAWING_POINTS + _MAX_OTHER_VALUES):
            raise BadRecord(f"the drawing has more than the limit of {MAX_DRAWING_POINTS:,} points")
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        try:
            text.decode()
        except UnicodeDecodeError:
            raise BadRecord(NOT_UTF8) from None
        if error.doc[error.pos :].lstrip("-").startswith(("NaN", "Infinity")):
            raise BadRecord(f"NaN or Infinity at character {error.pos + 1}; values must be finite") from None
        raise BadRecord(f"not valid JSON at character {error.pos + 1}: {error.msg}") from None


def scan_strokes(text: bytes, starts: Indices, stops: Indices) -> tuple[InkBatch, Indices]:
    """Scan strokes in the rows layout at each of `starts`. Return them, and their ends: -1 if they must be parsed."""
    scanners = load_scanners(len(text)) if len(text) <= _MAX_SCANNED_BYTES else None
    if scanners is None:
        return InkBatch.create_empty(len(starts)), np.full(len(starts), -1)
    *arrays, ends = scanners.scan_drawings(text, starts, stops)
    return InkBatch(*arrays), ends


def infer_layout(drawings: Iterable[object], context: ReadContext, is_quickdraw: bool) -> StrokeLayout:
    """Return the layout of most of the first strokes in `drawings` that only one layout fits.

    A stroke of two or three points fits both. If all do, rows are assumed, with a note unless the file `is_quickdraw`.
    """
    if context.options.stroke_layout != "auto":
        return context.options.stroke_layout
    votes = Counter[StrokeLayout]()
    for strokes in islice(drawings, _LAYOUT_SAMPLE_RECORDS):
        votes.update(filter(None, map(_classify_stroke, strokes if isinstance(strokes, list) else ())))
        if votes["rows"] + votes["points"] >= _LAYOUT_SAMPLE_STROKES:
            break
    if set(votes) == {"auto"} and not is_quickdraw:
        context.notes.add(_AMBIGUOUS_LAYOUT_NOTE)
    return "points" if votes["points"] > votes["rows"] else "rows"


def _classify_stroke(stroke: object) -> StrokeLayout | None:
    """Return the layout that `stroke` fits: "auto" if it fits both, and None if it fits neither."""
    if not isinstance(stroke, list) or not all(isinstance(item, list) for item in stroke):
        return None
    lengths = set(map(len, stroke))
    fits_points = lengths in ({2}, {3})
    if len(stroke) in (2, 3) and len(lengths) == 1:
        return "auto" if fits_points else "rows"
    return "points" if fits_points else None


def has_point_objects(strokes: object) -> bool:
    """Return whether the points of `strokes` have named fields."""
    match strokes:
        case [dict() | [dict(), *_], *_] | dict():
            return True
    return False


def parse_strokes(strokes: object, layout: StrokeLayout, context: ReadContext) -> Ink:
    """Convert the parsed value of a `drawing` field, or raise a `BadRecord` that names the invalid stroke."""
    if not isinstance(strokes, list):
        raise BadRecord('"drawing" must be a list of strokes, each [xs, ys] or [xs, ys, milliseconds]')
    if has_point_objects(strokes):
        return _parse_objects(strokes, context)
    if layout == "points":
        strokes = [_transpose_points(number, stroke) for number, stroke in enumerate(strokes, 1)]
    return _parse_rows(strokes)


def _transpose_points(number: int, stroke: Any) -> list[list[Any]]:
    if _classify_stroke(stroke) not in ("auto", "points"):
        raise BadRecord(f"stroke {number} must be a list of [x, y] or [x, y, milliseconds], as the file's others are")
    return list(map(list, zip(*stroke, strict=True)))


def _parse_rows(strokes: list[Any]) -> Ink:
    # Plain lists until one final conversion, because numpy's overhead per call would dominate.
    xs: list[float] = []
    ys: list[float] = []
    ts: list[float] = []
    lengths = []
    for number, stroke in enumerate(strokes, 1):
        match stroke:
            case [list(x), list(y)]:
                pass
            case [list(x), list(y), list(t)]:
                if len(t) != len(x):
                    raise BadRecord(f"stroke {number} has {len(x)} x values but {len(t)} t values")
                ts += t
            case _:
                hint = "; for lists of points use --stroke-layout points" * (_classify_stroke(stroke) == "points")
                raise BadRecord(f"stroke {number} must be [xs, ys] or [xs, ys, milliseconds]{hint}")
        if len(x) != len(y):
            raise BadRecord(f"stroke {number} has {len(x)} x values but {len(y)} y values")
        xs += x
        ys += y
        lengths.append(len(x))
    row_count = 3 if len(ts) == len(xs) else 2
    xs += ys + ts if row_count == 3 else ys
    ink = Ink.from_points(_convert_numbers(xs, lengths).reshape(row_count, len(ys)), lengths)
    if row_count == 3:
        ink.points[2] /= 1000
    return ink


def _convert_numbers(values: list[Any], lengths: list[int]) -> Floats:
    """Convert `values`, which are one or more rows with a value for each point of strokes with `lengths` points."""
    try:
        return np.frombuffer(array("d", values))
    except TypeError:
        index, value = next(item for item in enumerate(values) if not isinstance(item[1], int | float))
        number = np.searchsorted(np.cumsum(lengths), index % sum(lengths), "right") + 1
        text = "a nested value" if isinstance(value, list | dict) else orjson.dumps(value).decode()[:40]
        raise BadRecord(f"stroke {number} holds {text} where a number belongs") from None


def _parse_objects(strokes: list[Any], context: ReadContext) -> Ink:
    """Convert strokes that are lists of point objects. signature_pad wraps each list as `{"points": [...]}`."""
    point_lists: list[Any] = [stroke.get("points") if isinstance(stroke, dict) else stroke for stroke in strokes]
    for number, stroke in enumerate(point_lists, 1):
        if not isinstance(stroke, list) or not all(isinstance(point, dict) for point in stroke):
            raise BadRecord(f'stroke {number} must be a list of objects with "x" and "y"')
    lengths = list(map(len, point_lists))
    points = [point for stroke in point_lists for point in stroke]
    names = tuple(dict.fromkeys(name for point in points for name in point))
    roles = fields.assign_roles(names, "point", context.options.column_mapping).roles
    if points and not {"x", "y"} <= roles.keys():
        raise BadRecord('the points have no "x" and "y". For other names, use --columns x=NAME --columns y=NAME')

    def get_values(role: str) -> Floats:
        values = [point.get(roles[role]) for point in points]
        return _convert_numbers([np.nan if value is None else value for value in values], lengths)

    rows = [get_values("x"), get_values("y")]
    time_role = next((role for role in ("t_ms", "t") if role in roles), None)
    if time_role and context.options.time_unit != "none" and not np.isnan(t := get_values(time_role)).all():
        offsets = compute_offsets(np.array(lengths))
        ticks = 1e3 if time_role == "t_ms" else infer_ticks_per_second(roles["t"], t, offsets, t[0], context)
        rows.append((t - t[0]) / (ticks or 1))
    return Ink.from_points(np.stack(rows), lengths, {name: get_values(name) for name in CHANNELS if name in roles})


def is_time_like(inks: InkBatch) -> Mask:
    """Return for each drawing whether its third row, in seconds, can be time. Pressure and part numbers cannot."""
    point_offsets = inks.point_offsets
    steps = np.diff(inks.t, prepend=0)
    steps[point_offsets[point_offsets < len(steps)]] = 0

    def count_points(mask: Mask) -> Indices:
        return np.diff(np.searchsorted(np.flatnonzero(mask), point_offsets))

    # A pen state or a pressure from 0 to 1 rises and falls, and as time it would last at most a millisecond.
    is_unit_range = (count_points(steps < 0) > 0) & (count_points(np.abs(inks.t) > 1e-3) == 0)
    steps[inks.stroke_offsets[inks.stroke_offsets < len(steps)]] = 0
    increases = count_points(steps > 0)
    decreases = count_points(steps < 0)
    has_only_dots = np.diff(point_offsets) == np.diff(inks.drawing_offsets)
    return has_only_dots | ((increases > 0) & ~is_unit_range & ((decreases < 2) | (2 * decreases <= increases)))


def drop_invalid_time(inks: InkBatch, is_declared: Mask, context: ReadContext) -> InkBatch:
    """Remove the third rows that cannot be time, except in the drawings whose time `is_declared`."""
    is_dropped = inks.has_time & ~is_declared
    if is_dropped.any():
        is_dropped &= ~is_time_like(inks)
    if not is_dropped.any():
        return inks
    context.notes.add(_NOT_TIME_NOTE)
    return replace(inks, t=np.where(np.repeat(is_dropped, inks.point_counts), np.nan, inks.t))
