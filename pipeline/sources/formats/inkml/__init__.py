"""W3C InkML: one page per file. Annotations about the writer are read only if `--annotations` names them."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from pipeline.drawing import MAX_STROKES, RESERVED_COLUMNS, Drawing, Floats, Ink
from pipeline.errors import BadRecord
from pipeline.sources import fields
from pipeline.sources.formats.inkml import contexts, labels, timing, traces
from pipeline.sources.records import ReadContext, Record, SourceFormat, read_limited
from pipeline.sources.xml_parsing import parse_xml


class _Trace(NamedTuple):
    element: Element
    points: Floats
    channels: dict[str, Floats]


class InkmlFormat(SourceFormat):
    extensions = (".inkml",)

    def read_records(self, stream: IO[bytes], context: ReadContext) -> Iterator[Record]:
        yield "", partial(parse_page, read_limited(stream), context)


@np.errstate(all="ignore")  # Ink.from_points reports the stroke that has non-finite values
def parse_page(data: bytes, context: ReadContext) -> Drawing:
    """Convert the XML document `data`, which has an `<ink>` element at any depth, to a drawing."""
    root = parse_xml(data)
    if (page := next(root.iter("ink"), None)) is None:
        raise BadRecord("the file has no <ink> element")
    elements_by_id = contexts.index_elements(root)
    strokes = _join_continuations(_parse_traces(root, elements_by_id), elements_by_id)
    point_counts = [{trace.element: trace.points.shape[1] for trace in stroke} for stroke in strokes]
    stroke_labels, classes, groups = labels.label_strokes(
        point_counts, root, elements_by_id, context.options.text_values
    )
    annotations = {
        annotation.get("type", "").lower(): (annotation.text or "").strip()
        for annotation in reversed(page.findall("annotation"))
    }
    # A flowchart's `truth` is the number of the chart that its writer copied, not a class.
    is_flowchart = any("FlowchartML" in element.get("encoding", "") for element in page.findall("annotationXML"))
    return Drawing(
        _build_ink(strokes),
        label=annotations.get("label") or (None if is_flowchart else annotations.get("truth")) or None,
        split=annotations.get("split") or annotations.get("splittagoriginal"),
        stroke_labels=stroke_labels if any(stroke_labels) else None,
        stroke_classes=classes if any(classes) else None,
        stroke_groups=groups if 0 in groups else None,
        columns=select_columns(annotations, context),
    )


def _parse_traces(root: Element, elements_by_id: dict[str, Element]) -> list[_Trace]:
    """Return the pen-down traces. They have time only if all of them have it."""
    parsed: list[_Trace] = []
    times = []
    unit = None
    for number, (element, context) in enumerate(contexts.iter_traces(root, elements_by_id), 1):
        if element.get("type") == "penUp" or not (text := element.text) or text.isspace():
            continue
        if len(parsed) == MAX_STROKES:
            raise BadRecord(f"the page has more than the limit of {MAX_STROKES:,} strokes")
        try:
            values = traces.parse_trace(text, len(context.channels), context.required_count, context.intermittent_count)
            unit = unit or context.unit
            points = context.extract_points(values, unit)
            if len(points) == 3:
                times.append(timing.parse_times(points[2], element, context, elements_by_id))
        except (BadRecord, ValueError) as error:
            raise BadRecord(str(error), position=f"trace {number}") from None
        parsed.append(_Trace(element, points, context.extract_channels(values)))
    if not parsed:
        raise BadRecord("no strokes: the file has no trace with the pen down")
    if len(times) < len(parsed):
        return [trace._replace(points=trace.points[:2]) for trace in parsed]
    for trace, seconds in zip(parsed, timing.align_times(times), strict=True):
        trace.points[2] = seconds
    return parsed


def _join_continuations(parsed: list[_Trace], elements_by_id: dict[str, Element]) -> list[list[_Trace]]:
    """Return the traces of each stroke. A trace with `continuation` extends the stroke of its `priorRef`."""
    strokes: list[list[_Trace]] = []
    open_strokes: dict[Element | None, list[_Trace]] = {}  # by last trace
    for trace in parsed:
        continuation = trace.element.get("continuation")
        stroke = None
        if continuation in ("middle", "end"):
            prior_id = trace.element.get("priorRef", "").removeprefix("#")
            prior = elements_by_id.get(prior_id) if prior_id else next(reversed(open_strokes), None)
            stroke = open_strokes.pop(prior, None)
        if stroke is None:
            stroke = []
            strokes.append(stroke)
        stroke.append(trace)
        if continuation in ("begin", "middle"):
            open_strokes[trace.element] = stroke
    return strokes


def _build_ink(strokes: list[list[_Trace]]) -> Ink:
    ordered = [trace for stroke in strokes for trace in stroke]
    channels = {
        name: np.concatenate([trace.channels.get(name, trace.points[0] * np.nan) for trace in ordered])
        for name in dict.fromkeys(name for trace in ordered for name in trace.channels)
    }
    lengths = [sum(trace.points.shape[1] for trace in stroke) for stroke in strokes]
    return Ink.from_points(np.concatenate([trace.points for trace in ordered], axis=1), lengths, channels)


def select_columns(annotations: Mapping[str, str], context: ReadContext) -> dict[str, str | int | float | bool] | None:
    """Return the values that `--annotations` names as user columns. Names are matched without regard to case."""
    values = {name.lower(): value for name, value in annotations.items()}
    columns: dict[str, str | int | float | bool] = {}
    for name in context.options.annotations:
        if name in RESERVED_COLUMNS:
            context.notes.add(fields.format_dropped_note(name, fields.RESERVED_REASON))
        elif name.lower() not in values:
            context.notes.add(f'Some files have no annotation "{name}".')
        elif values[name.lower()]:
            columns[name] = values[name.lower()]
    return columns or None


FORMAT = InkmlFormat()
