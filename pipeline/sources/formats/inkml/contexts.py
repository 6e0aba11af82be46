"""The meaning of a trace's values: channel order, resolution and the canvas transform."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from xml.etree.ElementTree import Element

import numpy as np

from pipeline.drawing import Floats
from pipeline.errors import BadRecord
from pipeline.sources.xml_parsing import MAX_DEPTH, XML_ID

# InkML's name for each of `pipeline.drawing.CHANNELS`.
CHANNEL_NAMES = {"pressure": "F", "tilt_x": "OTx", "tilt_y": "OTy", "azimuth": "OA", "altitude": "OE"}


_MILLIMETRES_PER_UNIT = {"m": 1000, "cm": 10, "mm": 1, "in": 25.4, "pt": 25.4 / 72, "pc": 25.4 / 6, "himetric": 0.01}
_SECONDS_PER_UNIT = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


def index_elements(root: Element) -> dict[str, Element]:
    """Return the elements by their `xml:id` or `id`."""
    return {name: element for element in root.iter() if (name := element.get(XML_ID) or element.get("id"))}


@dataclass(frozen=True)
class TraceContext:
    """The InkML context of a trace. Channel names are in upper case."""

    channels: dict[str, Element] = field(default_factory=lambda: {name: Element("channel") for name in "XY"})
    intermittent_channels: tuple[str, ...] | None = None  # None if no format is declared
    resolutions: dict[str, Element] = field(default_factory=dict)
    mapping: Element | None = None
    timestamp: Element | None = None

    @cached_property
    def unit(self) -> float:
        """The length of one step in X."""
        return self._get_step("X", _MILLIMETRES_PER_UNIT) or 1

    @property
    def seconds_per_tick(self) -> float | None:
        return self._get_step("T", _SECONDS_PER_UNIT)

    @cached_property
    def intermittent_count(self) -> int | None:
        return None if self.intermittent_channels is None else len(self.intermittent_channels)

    @cached_property
    def required_count(self) -> int:
        """The number of values up to and including X and Y. Some files declare further channels that they lack."""
        return 1 + max(self._point_rows[:2])

    @cached_property
    def _point_rows(self) -> list[int]:
        return [list(self.channels).index(name) for name in "XYT" if name in self.channels]

    @cached_property
    def _channel_rows(self) -> dict[str, int]:
        declared = [*self.channels, *(self.intermittent_channels or ())]
        return {name: declared.index(code.upper()) for name, code in CHANNEL_NAMES.items() if code.upper() in declared}

    @cached_property
    def _signed_steps(self) -> list[float]:
        signs = {name: -1 if self.channels[name].get("orientation") == "-ve" else 1 for name in "XY"}
        return [sign * (self._get_step(name, _MILLIMETRES_PER_UNIT) or self.unit) for name, sign in signs.items()]

    def extract_points(self, values: Floats, unit: float) -> Floats:
        """Return the rows x, y and, if present, T of a trace's `values`, with both axes in steps of `unit`."""
        points = values.take([row for row in self._point_rows if row < len(values)], axis=0)
        for axis, step in enumerate(self._signed_steps):
            if step != unit:
                points[axis] *= step / unit
        if self.mapping is not None:
            linear, translation = _parse_affine(self.mapping, list(self.channels))
            points[:2] = linear @ points[:2] + translation
        return points

    def extract_channels(self, values: Floats) -> dict[str, Floats]:
        """Return the pressure and pen orientation rows of a trace's `values`, in the file's units."""
        return {name: values[row] for name, row in self._channel_rows.items() if row < len(values)}

    def _get_step(self, channel: str, units: dict[str, float]) -> float | None:
        declared_unit = self.channels[channel].get("units", "")
        resolution = self.resolutions.get(channel)
        if resolution is None or not (steps_per_unit := float(resolution.get("value", 0))) > 0:
            return units.get(declared_unit)
        # An unknown length unit still gives the ratio of X to Y.
        unit = units.get(resolution.get("units", declared_unit).removeprefix("1/"), None if channel == "T" else 1)
        return unit and unit / steps_per_unit


def _parse_affine(mapping: Element, channels: list[str]) -> tuple[Floats, Floats]:
    text = mapping.findtext("matrix") or mapping.findtext("affine") or ""
    sources = [name for bind in mapping.iter("bind") if (name := bind.get("source"))] or channels
    targets = [name for bind in mapping.iter("bind") if (name := bind.get("target"))] or channels
    try:
        matrix = np.array([row.split() for row in text.split(",") if row.strip()], np.float64)
        rows = matrix[[targets.index("X"), targets.index("Y")]]
        return rows[:, :-1][:, [sources.index("X"), sources.index("Y")]], rows[:, -1:]
    except (IndexError, ValueError):
        raise BadRecord("the canvas transform is not an affine matrix over X and Y") from None


def iter_traces(root: Element, elements_by_id: dict[str, Element]) -> Iterator[tuple[Element, TraceContext]]:
    """Yield each trace in document order, with its context."""
    resolver = _ContextResolver(root, elements_by_id)
    for ink in root.iter("ink"):
        yield from resolver.iter_traces(ink, resolver.default_context)


class _ContextResolver:
    def __init__(self, root: Element, elements_by_id: dict[str, Element]) -> None:
        self.elements_by_id = elements_by_id
        self.resolved: dict[Element, TraceContext] = {}
        self.default_context = TraceContext()
        trace_formats = list(root.iter("traceFormat"))
        if len(trace_formats) == 1:  # files often define one format and never refer to it
            self.default_context = _apply_source(
                _apply_format(TraceContext(), *trace_formats), root.find(".//inkSource")
            )

    def iter_traces(self, parent: Element, current: TraceContext) -> Iterator[tuple[Element, TraceContext]]:
        for element in parent:
            if element.tag == "context":
                current = self._apply_context(current, element)
            elif element.tag == "traceFormat":
                current = _apply_format(current, element)
            elif element.tag == "inkSource":
                current = _apply_source(current, element)
            elif element.tag in ("trace", "traceGroup"):
                referenced = self._find_component(element, "context") if element.get("contextRef") else None
                context = current if referenced is None else self._resolve_context(referenced, 0)
                yield from [(element, context)] if element.tag == "trace" else self.iter_traces(element, context)

    def _find_component(self, element: Element, tag: str) -> Element | None:
        """Return the element that the attribute `{tag}Ref` refers to, or else a context's child `tag`."""
        reference = element.get(f"{tag}Ref", "").removeprefix("#")
        if reference in self.elements_by_id:
            return self.elements_by_id[reference]
        if reference and not reference.startswith("Default"):
            raise BadRecord(f'{tag}Ref names "{reference[:60]}", which is not in this file')
        return element.find(tag) if element.tag == "context" else None

    def _resolve_context(self, element: Element, depth: int) -> TraceContext:
        if depth > MAX_DEPTH:
            raise BadRecord("contextRef attributes form a cycle")
        return self.resolved.get(element) or self._apply_context(self.default_context, element, depth)

    def _apply_context(self, context: TraceContext, element: Element, depth: int = 0) -> TraceContext:
        if (base := self._find_component(element, "context")) is not None:
            context = self._resolve_context(base, depth + 1)
        context = _apply_source(context, self._find_component(element, "inkSource"))
        context = _apply_format(context, self._find_component(element, "traceFormat"))
        if (transform := self._find_component(element, "canvasTransform")) is not None:
            mapping = transform.find("mapping")
            mapping_type = "identity" if mapping is None else mapping.get("type", "unknown")
            if mapping_type not in ("identity", "unknown", "affine"):
                raise BadRecord(f'the canvas transform has the type "{mapping_type[:20]}"; only affine is supported')
            context = replace(context, mapping=mapping if mapping_type == "affine" else None)
        timestamp = self.elements_by_id.get(
            element.get("timestampRef", "").removeprefix("#"), element.find("timestamp")
        )
        self.resolved[element] = context if timestamp is None else replace(context, timestamp=timestamp)
        return self.resolved[element]


def _apply_source(context: TraceContext, ink_source: Element | None) -> TraceContext:
    if ink_source is None:
        return context
    properties = ink_source.iterfind(".//channelProperty[@name='resolution']")
    resolutions = {element.get("channel", "").upper(): element for element in properties}
    return replace(_apply_format(context, ink_source.find("traceFormat")), resolutions=resolutions)


def _apply_format(context: TraceContext, trace_format: Element | None) -> TraceContext:
    if trace_format is None:
        return context
    elements = trace_format.findall("channel") or trace_format.findall("regularChannels/channel")
    channels = {element.get("name", "").upper(): element for element in elements}
    if not {"X", "Y"} <= channels.keys() or len(channels) < len(elements):
        raise BadRecord(f"a traceFormat needs X and Y, and no channel twice; it has: {', '.join(channels)}")
    intermittent = (
        element.get("name", "").upper() for element in trace_format.iterfind("intermittentChannels/channel")
    )
    return replace(context, channels=channels, intermittent_channels=tuple(intermittent))
