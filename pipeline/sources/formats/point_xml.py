"""`.xml` files: IAM-OnDB sessions and $1 or $N gesture logs, which have one element per point, or else InkML."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO
from xml.etree.ElementTree import Element

import numpy as np

from pipeline.drawing import Drawing, Ink, check_stroke_count
from pipeline.errors import BadRecord, FormatMismatchError
from pipeline.sources.formats import inkml
from pipeline.sources.records import MAX_RECORD_BYTES, TOO_LARGE, ReadContext, Record, SourceFormat
from pipeline.sources.xml_parsing import parse_xml

_KNOWN_TAG = re.compile(rb"<(?:[\w.-]{1,40}:)?(ink|WhiteboardCaptureSession|Gesture)[\s>]")


class PointXmlFormat(SourceFormat):
    extensions = (".xml",)

    def read_records(self, stream: IO[bytes], context: ReadContext) -> Iterator[Record]:
        data = stream.read(MAX_RECORD_BYTES + 1)
        # The tag is found without parsing, so that XML of other kinds is skipped even if it is large or invalid.
        if not (tag := _KNOWN_TAG.search(data.replace(b"\0", b""))):
            raise FormatMismatchError("the XML is not InkML, an IAM-OnDB session or a $1 or $N gesture")
        if len(data) > MAX_RECORD_BYTES:
            raise BadRecord(TOO_LARGE)
        parse = {b"ink": inkml.parse_page, b"Gesture": _parse_gesture}.get(tag[1], _parse_whiteboard)
        yield "", partial(parse, data, context)


def _parse_whiteboard(data: bytes, context: ReadContext) -> Drawing:
    root = parse_xml(data)
    annotations = {name: value for form in root.iter("Form") for name, value in form.attrib.items()}
    ink = _parse_strokes(list(root.iter("Stroke")), ("x", "y", "time"), ticks_per_second=1)
    return Drawing(ink, columns=inkml.select_columns(annotations, context))


def _parse_gesture(data: bytes, context: ReadContext) -> Drawing:
    gesture, *others = parse_xml(data).iter("Gesture")
    if others:
        raise BadRecord(f"the file has {len(others) + 1} <Gesture> elements; expected one")
    ink = _parse_strokes(gesture.findall("Stroke") or [gesture], ("X", "Y", "T"), ticks_per_second=1000)
    # The name ends in the repetition number: "arrow01" in $1, and "arrowhead~01" in $N.
    name = gesture.get("Name", "")
    number = gesture.get("Number", "").zfill(2)
    label = re.sub(r"~\d+$" if "~" in name else f"{re.escape(number)}$" if name.endswith(number) else r"\d+$", "", name)
    return Drawing(ink, label=label or name or None, columns=inkml.select_columns(gesture.attrib, context))


def _parse_strokes(elements: list[Element], attributes: Sequence[str], ticks_per_second: int) -> Ink:
    """Read the `<Point>` children of each element. `attributes` names x, y and time, which is optional."""
    strokes = [points for element in elements if (points := element.findall("Point"))]
    check_stroke_count(len(strokes))
    has_time = all(attributes[2] in point.attrib for points in strokes for point in points)
    arrays = []
    for number, points in enumerate(strokes, 1):
        try:
            rows = [[point.attrib[name] for point in points] for name in attributes[: 2 + has_time]]
            arrays.append(np.array([*rows, [point.get("Pressure", "nan") for point in points]], np.float64))
        except (KeyError, ValueError) as error:
            reason = (
                f"a point has no {error.args[0]}" if isinstance(error, KeyError) else f"a point is invalid: {error}"
            )
            raise BadRecord(reason, position=f"stroke {number}") from None
    values = np.concatenate(arrays, axis=1)
    if has_time:
        values[2] = (values[2] - values[2, 0]) / ticks_per_second
    return Ink.from_points(values[:-1], [len(points) for points in strokes], {"pressure": values[-1]})


FORMAT = PointXmlFormat()
