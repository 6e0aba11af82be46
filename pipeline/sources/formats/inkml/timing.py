"""Conversion of the T channels of all traces to seconds from a common origin."""

from datetime import UTC, datetime
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from pipeline.drawing import Floats
from pipeline.errors import BadRecord
from pipeline.sources.formats.inkml.contexts import TraceContext
from pipeline.sources.xml_parsing import MAX_DEPTH


class TraceTimes(NamedTuple):
    """The time information of one trace, in seconds."""

    seconds: Floats  # the T channel
    offset: float | None  # of the trace's start from `reference`
    reference: float  # the timestamp that the trace or its context refers to


def parse_times(ticks: Floats, trace: Element, context: TraceContext, elements_by_id: dict[str, Element]) -> TraceTimes:
    ticks_per_second = 1 / context.seconds_per_tick if context.seconds_per_tick else _infer_tick_rate(ticks[0])
    seconds = ticks / ticks_per_second
    if reference := context.channels["T"].get("respectTo"):  # overrides the attributes of the trace
        timestamp = elements_by_id.get(reference.removeprefix("#"))
        return TraceTimes(seconds, None, _resolve_timestamp(timestamp, elements_by_id))
    if start := trace.get("timeStamp"):
        return TraceTimes(seconds, float(start) / _infer_tick_rate(float(start)), 0)
    offset = float(trace.attrib["timeOffset"]) / 1000 if trace.get("timeOffset") else None
    return TraceTimes(seconds, offset, _resolve_timestamp(context.timestamp, elements_by_id))


def _infer_tick_rate(value: float) -> int:
    """Return the ticks per second of a time without a unit: 1000, unless `value` is a Unix time in seconds."""
    return 1 if 1e9 <= value < 1e10 else 1000


def _resolve_timestamp(timestamp: Element | None, elements_by_id: dict[str, Element]) -> float:
    milliseconds = 0.0
    for _ in range(MAX_DEPTH):
        if timestamp is None:
            return milliseconds / 1000
        milliseconds += float(timestamp.get("timeOffset", 0))
        if time := timestamp.get("time"):
            return (milliseconds + float(time)) / 1000
        if text := timestamp.get("timeString"):
            date = datetime.fromisoformat(text)
            return milliseconds / 1000 + date.replace(tzinfo=date.tzinfo or UTC).timestamp()
        timestamp = elements_by_id.get(timestamp.get("timestampRef", "").removeprefix("#"))
    raise BadRecord("timestampRef attributes form a cycle")


def align_times(traces: list[TraceTimes]) -> list[Floats]:
    """Add each trace's offset to its T channel, unless T already includes it, as it does in some programs' files."""
    starts = np.array([trace.seconds[0] for trace in traces])
    offsets = np.array([trace.offset or 0.0 for trace in traces])
    has_offset = np.array([trace.offset is not None for trace in traces])
    compared = has_offset if has_offset.sum() > 1 else slice(None)
    if np.ptp((starts - offsets)[compared]) < np.ptp(starts[compared]):
        offsets[:] = 0
    elif offsets[0] >= 1e9:
        offsets -= offsets[0]  # adding a Unix time would lose precision
    origin = traces[0].reference
    return [
        trace.seconds + (offset + (trace.reference - origin)) for trace, offset in zip(traces, offsets, strict=True)
    ]
