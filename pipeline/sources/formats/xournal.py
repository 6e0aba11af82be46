"""Xournal++ and Xournal notebooks: XML, usually gzipped, with one drawing per page."""

import gzip
import io
from collections.abc import Iterator
from functools import partial
from typing import IO
from xml.etree.ElementTree import Element

import numpy as np

from pipeline.drawing import Drawing, Floats, Ink
from pipeline.errors import BadRecord
from pipeline.sources.records import REMOVED_BACKGROUND, ReadContext, Record, SourceFormat, read_limited
from pipeline.sources.xml_parsing import parse_xml

_GZIP_MAGIC = b"\x1f\x8b"


class XournalFormat(SourceFormat):
    extensions = (".xopp", ".xoj")

    def read_records(self, stream: IO[bytes], context: ReadContext) -> Iterator[Record]:
        data = read_limited(stream)
        if data.startswith(_GZIP_MAGIC):
            data = read_limited(io.BufferedReader(gzip.GzipFile(fileobj=io.BytesIO(data))))
        root = parse_xml(data)
        if root.tag != "xournal":
            raise BadRecord(f"the root element is <{root.tag}>, not <xournal>")
        for number, page in enumerate(root.iterfind("page"), 1):
            if strokes := _select_strokes(page, context):
                yield f"page {number}", partial(_parse_page, strokes)
            else:
                context.counts["Xournal++ pages without strokes were skipped"] += 1


def _select_strokes(page: Element, context: ReadContext) -> list[Element]:
    """Return the strokes of all layers. Whiteout strokes and strokes in the page's colour are background."""
    strokes = page.findall("layer/stroke")
    page_colours = {background.get("color") for background in page.iterfind("background[@color]")}
    ink = [stroke for stroke in strokes if stroke.get("tool") != "eraser" and stroke.get("color") not in page_colours]
    if context.options.keep_background or len(ink) == len(strokes):
        return strokes
    context.counts[REMOVED_BACKGROUND] += len(strokes) - len(ink)
    return ink


def _parse_page(strokes: list[Element]) -> Drawing:
    arrays = []
    for number, stroke in enumerate(strokes, 1):
        try:
            arrays.append(_parse_stroke(stroke))
        except ValueError as error:
            raise BadRecord(f"stroke {number} is invalid: {error}") from None
    values = np.concatenate(arrays, axis=1)
    return Drawing(Ink.from_points(values[:2], [array.shape[1] for array in arrays], {"pressure": values[2]}))


def _parse_stroke(stroke: Element) -> Floats:
    """Return the rows x, y and pressure. `width` is the pen's nominal width, then optionally that of each segment."""
    coordinates = np.array((stroke.text or "").split(), np.float64)
    if len(coordinates) % 2:
        raise ValueError(f"it has {len(coordinates)} coordinates, which is not an even count")
    widths = np.array(stroke.get("width", "").split(), np.float64)
    ratios = widths[1:] / widths[0] if len(widths) > 1 and widths[0] > 0 else np.array([np.nan])
    pressure = ratios.take(np.arange(len(coordinates) // 2), mode="clip")  # the last point starts no segment
    return np.stack([coordinates[::2], coordinates[1::2], pressure])


FORMAT = XournalFormat()
