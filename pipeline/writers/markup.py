"""SVG and InkML output."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from pipeline.drawing import Floats, Ink
from pipeline.sources.formats.inkml.contexts import CHANNEL_NAMES
from pipeline.sources.formats.inkml.labels import LABEL_GROUP_PREFIX
from pipeline.writers.colours import INK_COLOUR, create_palette

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def format_svg(
    ink: Ink,
    stroke_labels: Sequence[str | None] | None = None,
    id: str | None = None,
    label: str | None = None,
    *,
    colours: Mapping[str | None, str] | None = None,
    exact: bool = True,
) -> str:
    """Return an SVG document with one path per stroke.

    Args:
        ink: The strokes.
        stroke_labels: If given, strokes are coloured by label, above a legend.
        id: If given, the reader restores it and `label`, and takes every path as one stroke.
        label: The drawing's label.
        colours: The colour of each stroke label. Default: `create_palette(stroke_labels)`.
        exact: If false, coordinates are rounded to four significant digits of the drawing's size.
    """
    low = ink.points[:2].min(axis=1)
    size = np.ptp(ink.points[:2], axis=1)
    max_side = float(size.max()) or 1.0
    line_width = max_side * max(0.002, 0.015 / max(1, ink.n_strokes / 10) ** 0.5)
    colours = colours or create_palette(stroke_labels or ())
    used_labels = set(stroke_labels or ())
    legend = {name or "no label": colour for name, colour in colours.items() if name in used_labels}
    font_size = max_side / 30
    extent = np.maximum(
        size, [0.6 * font_size * max(map(len, legend), default=0), size[1] + 1.2 * font_size * len(legend)]
    )
    view_box = " ".join(map(repr, [*(low - 2 * line_width).tolist(), *(extent + 4 * line_width).tolist()]))
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=view_box, fill="none", stroke=INK_COLOUR)
    root.attrib |= {"stroke-width": repr(line_width), "stroke-linecap": "round", "stroke-linejoin": "round"}
    if id is not None:
        root.attrib |= {"data-drawing-id": id, "data-drawing-label": label or ""}
    decimals = 3 - int(np.floor(np.log10(max_side)))
    for index, stroke in enumerate(ink.split_strokes()):
        points = _format_points(stroke[:2] if exact else stroke[:2].round(decimals), ",")
        path = SubElement(root, "path", d=f"M{' '.join(points)}{'z' * (len(points) == 1)}")
        if stroke_labels:
            path.set("stroke", colours[stroke_labels[index]])
    for line, (name, colour) in enumerate(legend.items(), 1):
        # Browsers render very small font sizes badly, so the text is scaled instead.
        transform = f"translate({low[0]} {low[1] + size[1] + 1.2 * font_size * line}) scale({font_size / 16})"
        SubElement(root, "text", {"font-size": "16"}, transform=transform, fill=colour, stroke="none").text = name
    return _serialize_xml(root)


def format_inkml(ink: Ink, labels: Sequence[str | None], groups: Sequence[int | None] | None = None) -> str:
    """Return an InkML document with one trace per stroke, which includes time and all channels.

    Args:
        ink: The strokes.
        labels: The label of each stroke, written as the `truth` of a trace group.
        groups: The object of each stroke. Strokes without one are collected by label, and read back without a group.
    """
    root = Element("ink", xmlns="http://www.w3.org/2003/InkML")
    trace_format = SubElement(root, "traceFormat")
    for name in [*"XYT"[: len(ink.points)], *(CHANNEL_NAMES[channel] for channel in ink.channels)]:
        SubElement(trace_format, "channel", {"name": name, "type": "decimal"} | ({"units": "s"} if name == "T" else {}))
    values = np.vstack([ink.points, *ink.channels.values()])
    for index, stroke in enumerate(np.split(values, ink.offsets[1:-1], axis=1)):
        SubElement(root, "trace", {"xml:id": f"t{index}"}).text = ", ".join(_format_points(stroke, " ")).replace(
            "nan", "?"
        )
    members = defaultdict(list)
    for index, label in enumerate(labels):
        if label is not None:
            members[groups[index] if groups else None, label].append(index)
    for number, ((group, label), indices) in enumerate(members.items()):
        element = SubElement(root, "traceGroup", {"xml:id": f"{LABEL_GROUP_PREFIX if group is None else 'g'}{number}"})
        SubElement(element, "annotation", type="truth").text = label
        element.extend([Element("traceView", traceDataRef=f"#t{index}") for index in indices])
    return _serialize_xml(root)


def _format_points(values: Floats, separator: str) -> list[str]:
    return [separator.join(repr(value).removesuffix(".0") for value in point) for point in values.T.tolist()]


def _serialize_xml(root: Element) -> str:
    return _INVALID_XML_CHARACTER.sub("\ufffd", tostring(root, encoding="unicode"))
