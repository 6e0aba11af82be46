"""Conversion of one SVG document to a drawing."""

from pipeline.drawing import Drawing
from pipeline.errors import BadRecord
from pipeline.sources.formats.svg import background, document, outlines, paths, strokes
from pipeline.sources.records import REMOVED_BACKGROUND, ReadContext
from pipeline.sources.xml_parsing import parse_xml

_CONVERTED_OUTLINES = "filled outlines were read as their centre lines; --keep-outlines reads them as drawn"


def parse_drawing(data: bytes, context: ReadContext) -> Drawing:
    root = parse_xml(data)
    if root.tag != "svg":
        raise BadRecord(f"the root element is <{root.tag}>, not <svg>")
    page = document.parse_page(root)
    if "data-drawing-id" in root.attrib:  # written by `export`: each path is one stroke, and there is no background
        mark_groups = [[mark] for mark in page.marks if mark.stroke]
    else:
        mark_groups = _find_strokes(page, context, is_excalidraw=b"svg-source:excalidraw" in data)
    if not mark_groups:
        raise BadRecord("no strokes: the file has no visible path, line, polyline or outlined shape")
    ink = paths.flatten_strokes([[(mark.subpath, mark.matrix) for mark in group] for group in mark_groups])
    label = root.get("data-drawing-label", context.get_path_label("directory"))
    return Drawing(ink, root.get("data-drawing-id", ""), label or None)


def _find_strokes(page: document.SvgPage, context: ReadContext, *, is_excalidraw: bool) -> list[list[document.Mark]]:
    marks, background_marks = background.separate_background(page)
    if context.options.keep_background:
        marks = sorted([*marks, *background_marks], key=lambda mark: mark.index)
    elif background_marks:
        context.counts[REMOVED_BACKGROUND] += len(background_marks)
    if is_excalidraw:
        marks = strokes.drop_doubled_subpaths(marks)
    if not context.options.keep_outlines:
        outline_marks = marks
        marks = outlines.replace_with_centre_lines(marks)
        context.counts[_CONVERTED_OUTLINES] += len(set(outline_marks) - set(marks))
    return strokes.join_segments(marks)
