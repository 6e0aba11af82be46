"""Traversal of an SVG document, which collects every subpath that it draws."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element

from svgelements import Ellipse, Length, Matrix, Rect, Viewbox

from pipeline.drawing import MAX_DRAWING_POINTS, MAX_STROKES
from pipeline.errors import BadRecord
from pipeline.sources.formats.svg import paths, styles, transforms
from pipeline.sources.formats.svg.paths import Subpath
from pipeline.sources.formats.svg.styles import Paint, Style
from pipeline.sources.xml_parsing import MAX_DEPTH, MAX_ELEMENTS, NUMBER_PATTERN

MAX_SUBPATHS = 5 * MAX_STROKES
LINE_TAGS = ("path", "polyline", "line")

_SHAPE_TAGS = ("rect", "circle", "ellipse", "polygon")
_GROUP_TAGS = ("svg", "g", "a", "switch")
_RENDERED_TAGS = (*_GROUP_TAGS, *LINE_TAGS, *_SHAPE_TAGS, "use")
_EXPANSION_ERROR = f"<use> expands past the limits of {MAX_DEPTH} levels and {MAX_ELEMENTS:,} elements"
_XLINK_HREF = "{http://www.w3.org/1999/xlink}href"
_INKSCAPE_ORIGINAL_PATH = "{http://www.inkscape.org/namespaces/inkscape}original-d"
_LENGTH = re.compile(rf"{NUMBER_PATTERN}(px|pt|pc|mm|cm|in|em|%)?")
_VERTICAL_ATTRIBUTES = ("y", "y1", "y2", "cy", "ry", "height")


class BoundingBox(NamedTuple):
    low: complex
    high: complex

    @classmethod
    def from_points(cls, points: list[complex]) -> Self:
        xs = [point.real for point in points]
        ys = [point.imag for point in points]
        return cls(complex(min(xs), min(ys)), complex(max(xs), max(ys)))

    @property
    def size(self) -> complex:
        return self.high - self.low

    @property
    def max_side(self) -> float:
        return max(self.size.real, self.size.imag)


@dataclass(eq=False)
class Mark:
    """One subpath that an element draws."""

    index: int  # in document order
    subpath: Subpath
    matrix: Matrix
    element: Element
    instance: int  # shared by the subpaths of one element; each `use` of the element has its own
    style: Style
    stroke: Paint | None
    fill: Paint | None
    width: float  # of the stroke, after transforms
    clip_path: Element | None

    def get_point(self, index: int) -> complex:
        """Return a point of `subpath` in page coordinates."""
        return _transform_point(self.subpath[index], self.matrix)

    @cached_property
    def box(self) -> BoundingBox:
        return BoundingBox.from_points([_transform_point(point, self.matrix) for point in set(self.subpath)])


class SvgPage(NamedTuple):
    marks: list[Mark]
    box: BoundingBox | None  # None if the file gives no size
    background: Paint | None
    elements_by_id: dict[str | None, Element]


def compute_size(marks: list[Mark]) -> float:
    """Return the longer side of the box around `marks`."""
    return BoundingBox.from_points([corner for mark in marks for corner in mark.box]).max_side


def _transform_point(point: complex, m: Matrix) -> complex:
    return complex(m.a * point.real + m.c * point.imag + m.e, m.b * point.real + m.d * point.imag + m.f)


def get_href(element: Element) -> str:
    return element.get("href") or element.get(_XLINK_HREF) or ""


def parse_page(root: Element) -> SvgPage:
    """Collect the marks of the document `root`, with their computed styles and transforms."""
    visitor = _Visitor(root)
    visitor.count_expanded_elements(root, 0)
    visitor.visit_element(root, styles.INITIAL_STYLE, Matrix(), 0, None)
    style = visitor.style_sheet.compute_style(root, styles.INITIAL_STYLE)
    background = styles.get_paint(style, "background-color") or styles.get_paint(style, "background")
    return SvgPage(visitor.marks, visitor.compute_page_box(style), background, visitor.elements_by_id)


class _Visitor:
    def __init__(self, root: Element) -> None:
        self.root = root
        self.style_sheet = styles.StyleSheet(root)
        self.elements_by_id = {element.get("id"): element for element in root.iter()}
        self.marks: list[Mark] = []
        self.tag_counts: Counter[str] = Counter()
        self.expanded_counts: dict[Element, int] = {}
        self.visit_count = self.point_count = 0
        view_box = re.split(r"[\s,]+", root.get("viewBox", "").strip())
        self.view_box = view_box if len(view_box) == 4 else ["0", "0", root.get("width", ""), root.get("height", "")]

    def compute_page_box(self, style: Style) -> BoundingBox | None:
        if not all(_LENGTH.fullmatch(text) and "%" not in text for text in self.view_box):
            return None
        x, y, width, height = (self._parse_length(text, "x") for text in self.view_box)
        matrix = self._apply_transform(style, Matrix())
        corners = [_transform_point(complex(x + dx, y + dy), matrix) for dx in (0, width) for dy in (0, height)]
        box = BoundingBox.from_points(corners)
        return box if box.size.real > 0 and box.size.imag > 0 else None

    def count_expanded_elements(self, element: Element, depth: int) -> int:
        """Count the elements that `element` expands to, without expanding it, and enforce the limits."""
        if depth <= MAX_DEPTH and element not in self.expanded_counts:
            # A dangling reference is an error only if it is visible.
            is_dangling = element.tag == "use" and get_href(element)[1:] not in self.elements_by_id
            children = [] if is_dangling else self._list_children(element)
            self.expanded_counts[element] = 1 + sum(self.count_expanded_elements(c, depth + 1) for c in children)
        if depth > MAX_DEPTH or self.expanded_counts[element] > MAX_ELEMENTS:
            raise BadRecord(_EXPANSION_ERROR)
        return self.expanded_counts[element]

    def visit_element(
        self, element: Element, parent_style: Style, matrix: Matrix, depth: int, clip_path: Element | None
    ) -> None:
        self.visit_count += 1
        if depth > MAX_DEPTH:
            raise BadRecord(_EXPANSION_ERROR)
        if element.tag not in _RENDERED_TAGS and element.tag != "symbol":
            return
        self.tag_counts[element.tag] += 1
        style = self.style_sheet.compute_style(element, parent_style)
        if styles.hides_subtree(style):
            return
        if "clip-path" in style:
            clip_path = self.elements_by_id.get(style["clip-path"].partition("#")[2].strip("\"') "))
        try:
            matrix = self._apply_viewport(element, self._apply_transform(style, matrix))
            if element.tag in (*LINE_TAGS, *_SHAPE_TAGS) and style["visibility"] == "visible":
                self._add_marks(element, style, matrix, clip_path)
            children = self._list_children(element)
        except (BadRecord, ArithmeticError, ValueError) as error:
            raise BadRecord(str(error), position=f"<{element.tag}> {self.tag_counts[element.tag]}") from None
        for child in children:
            self.visit_element(child, style, matrix, depth + 1, clip_path)

    def _list_children(self, element: Element) -> list[Element]:
        if element.tag == "use":
            return [self._resolve_href(element)]
        children = [child for child in element if child.tag != "symbol"]
        if element.tag == "switch":
            return [c for c in children if c.tag in _RENDERED_TAGS and "requiredExtensions" not in c.attrib][:1]
        return children if element.tag in (*_GROUP_TAGS, "symbol") else []

    def _resolve_href(self, use: Element) -> Element:
        href = get_href(use)
        if not href.startswith("#") or href[1:] not in self.elements_by_id:
            raise BadRecord(f'href refers to "{href[:60]}", which is not in this file')
        return self.elements_by_id[href[1:]]

    def _parse_length(self, text: str, attribute: str) -> float:
        """Convert `text` to user units. `attribute` selects the side of the page that a percentage refers to."""
        if not _LENGTH.fullmatch(text):
            raise BadRecord(f'{attribute}="{text[:20]}" is not a length')
        page_side = Length(self.view_box[2 + (attribute in _VERTICAL_ATTRIBUTES)] or "100")
        relative_length = page_side.value(ppi=96, relative_length=100, font_size=16)
        return float(Length(text).value(ppi=96, relative_length=relative_length, font_size=16))

    def _get_length(self, element: Element, attribute: str, default: str = "0") -> float:
        return self._parse_length(element.get(attribute, "").strip().removeprefix("auto") or default, attribute)

    def _get_lengths(self, element: Element, attributes: str) -> list[float]:
        return [self._get_length(element, attribute) for attribute in attributes.split()]

    def _apply_transform(self, style: Style, matrix: Matrix) -> Matrix:
        if not (text := style.get("transform", "").removeprefix("none")):
            return matrix
        if style.get("transform-box", "view-box") != "view-box" and re.search("rotate|scale|skew|matrix", text):
            raise BadRecord("a transform relative to the element's bounding box (transform-box) is not supported")
        if "transform-origin" not in style:
            return transforms.prepend_transforms(text, matrix)
        x, y = map(self._parse_length, transforms.parse_origin(style["transform-origin"]), "xy")
        return Matrix.translate(-x, -y) * transforms.prepend_transforms(text, Matrix.translate(x, y) * matrix)

    def _apply_viewport(self, element: Element, matrix: Matrix) -> Matrix:
        """Apply the position and size of a `use` or a nested `svg`."""
        if element.tag != "use" and (element.tag != "svg" or element is self.root):
            return matrix
        target = self._resolve_href(element) if element.tag == "use" else element
        for positioned in (element, target) if target.tag == "symbol" else (element,):
            matrix = Matrix.translate(*self._get_lengths(positioned, "x y")) * matrix
        if "viewBox" not in target.attrib or (target is not element and target.tag != "symbol"):
            return matrix
        view_box = paths.parse_numbers(target.attrib["viewBox"])
        if len(view_box) != 4:
            raise BadRecord(f"viewBox has {len(view_box)} numbers; expected 4")
        size = [
            self._get_length(element if name in element.attrib else target, name, "100%")
            for name in ("width", "height")
        ]
        return Matrix(Viewbox.viewbox_transform(0, 0, *size, *view_box, target.get("preserveAspectRatio"))) * matrix

    def _add_marks(self, element: Element, style: Style, matrix: Matrix, clip_path: Element | None) -> None:
        stroke = styles.get_paint(style, "stroke")
        fill = styles.get_paint(style, "fill")
        try:
            if fill and not stroke and _INKSCAPE_ORIGINAL_PATH in element.attrib:
                # A path effect such as PowerStroke: `d` is the outline of this pen path.
                subpaths = paths.parse_path(element.attrib[_INKSCAPE_ORIGINAL_PATH])
                stroke, fill = fill, None
            else:
                subpaths = self._parse_geometry(element)
        except BadRecord:
            if stroke or element.tag in LINE_TAGS:
                raise
            return  # a shape without a stroke is not ink, so no ink is lost
        width = styles.get_quantity(style, "stroke-width") * abs(matrix.a * matrix.d - matrix.b * matrix.c) ** 0.5
        for subpath in filter(None, subpaths):
            index = len(self.marks)
            self.marks.append(
                Mark(index, subpath, matrix, element, self.visit_count, style, stroke, fill, width, clip_path)
            )
            self.point_count += len(subpath) // 3
        if len(self.marks) > MAX_SUBPATHS or self.point_count > MAX_DRAWING_POINTS:
            raise BadRecord(f"past the limits of {MAX_SUBPATHS:,} subpaths and {MAX_DRAWING_POINTS:,} points")

    def _parse_geometry(self, element: Element) -> list[Subpath]:
        match element.tag:
            case "path":
                return paths.parse_path(element.get("d", ""))
            case "line":
                return [paths.build_polyline(paths.pair_coordinates(self._get_lengths(element, "x1 y1 x2 y2")))]
            case "polyline" | "polygon":
                points = paths.pair_coordinates(paths.parse_numbers(element.get("points", "")))
                return [paths.build_polyline(points + (points[:1] if element.tag == "polygon" else []))]
            case "rect":
                x, y, width, height, rx, ry = self._get_lengths(element, "x y width height rx ry")
                shape = Rect(x, y, width, height, rx or ry, ry or rx)
            case _:
                shape = Ellipse(*self._get_lengths(element, "cx cy r r" if element.tag == "circle" else "cx cy rx ry"))
        return paths.parse_path(shape.d(relative=False))
