"""The unit of a column or field of timestamps."""

import numpy as np

from pipeline.drawing import Floats, Indices
from pipeline.errors import BadRecord
from pipeline.sources.records import ReadContext

TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

_EPOCH_SECONDS = (1e9, 4e9)  # the years 2001 to 2096
_MILLISECOND_INTERVALS = (2, 200)  # sampling rates of 500 Hz to 5 Hz; in no other unit is that a pen's rate


def infer_ticks_per_second(
    name: str, t: Floats, stroke_offsets: Indices, timestamp: float, context: ReadContext
) -> float | None:
    """Return the number of units of `t` in a second, or None if time does not advance in `t`.

    The unit is that of --time-unit, or that in which `timestamp`, a value as the file gives it, is a Unix time, or that
    in which the median interval within strokes is plausible for a pen.
    Otherwise `BadRecord` is raised for the field `name`.
    """
    if context.options.time_unit in TICKS_PER_SECOND:
        return TICKS_PER_SECOND[context.options.time_unit]
    intervals = np.diff(t, prepend=np.nan)
    is_positive = intervals > 0
    if not is_positive.any():
        return None
    is_within_stroke = is_positive.copy()
    is_within_stroke[stroke_offsets[stroke_offsets < len(t)]] = False
    interval = np.median(intervals[is_within_stroke if is_within_stroke.any() else is_positive])
    for ticks in TICKS_PER_SECOND.values():
        # A device's uptime in milliseconds can look like a Unix time in seconds, but its intervals are longer.
        if _EPOCH_SECONDS[0] <= timestamp / ticks < _EPOCH_SECONDS[1] and (ticks > 1 or interval <= 1):
            return ticks
    if interval < 1:
        return 1.0
    if _MILLISECOND_INTERVALS[0] <= interval <= _MILLISECOND_INTERVALS[1]:
        context.notes.add(f'The unit of "{name}" was inferred as milliseconds. If that is wrong, use --time-unit.')
        return 1e3
    raise BadRecord(
        f'the unit of "{name}" is unknown, with a median interval of {interval:g}. '
        f"Use --time-unit s, ms, us, ns or none, or for milliseconds --columns t_ms={name}"
    )
