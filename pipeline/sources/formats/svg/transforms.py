"""Parsing of SVG and CSS transforms. svgelements silently skips the functions that it does not support."""

import math
import re

from svgelements import Matrix

from pipeline.errors import BadRecord
from pipeline.sources.formats.svg import paths
from pipeline.sources.xml_parsing import NUMBER_PATTERN

_FUNCTION_CALL = re.compile(r"[\s,]*+(\w++)\s*+\(([^()]*+)\)")
_DIMENSION = re.compile(rf"({NUMBER_PATTERN})(px|pt|pc|mm|cm|in|deg|grad|rad|turn)")
_PIXELS_PER_UNIT = {"px": 1, "pt": 4 / 3, "pc": 16, "mm": 96 / 25.4, "cm": 96 / 2.54, "in": 96}
_UNIT_FACTORS = _PIXELS_PER_UNIT | {"deg": 1, "grad": 0.9, "rad": 180 / math.pi, "turn": 360}
_ORIGIN_KEYWORDS = {"left": "0%", "top": "0%", "center": "50%", "right": "100%", "bottom": "100%"}
# The SVG equivalent of each function, by name and argument count.
_SVG_TEMPLATES = {
    ("matrix", 6): "matrix({} {} {} {} {} {})",
    ("translate", 1): "translate({})",
    ("translate", 2): "translate({} {})",
    ("translate3d", 3): "translate({} {})",
    ("translatex", 1): "translate({} 0)",
    ("translatey", 1): "translate(0 {})",
    ("translatez", 1): "translate(0 0)",
    ("scale", 1): "scale({})",
    ("scale", 2): "scale({} {})",
    ("scalex", 1): "scale({} 1)",
    ("scaley", 1): "scale(1 {})",
    ("rotate", 1): "rotate({})",
    ("rotate", 3): "rotate({} {} {})",
    ("rotatez", 1): "rotate({})",
    ("skew", 1): "skewX({})",
    ("skewx", 1): "skewX({})",
    ("skewy", 1): "skewY({})",
}


def prepend_transforms(text: str, matrix: Matrix) -> Matrix:
    """Return the matrix that applies the transform list `text`, and then `matrix`."""
    end = 0
    while call := _FUNCTION_CALL.match(text, end):
        arguments = paths.parse_numbers(_DIMENSION.sub(_convert_dimension, call[2]))
        if not (template := _SVG_TEMPLATES.get((call[1], len(arguments)))):
            break
        matrix = Matrix(template.format(*map(repr, arguments))) * matrix
        end = call.end()
    if text[end:].strip():
        raise BadRecord(f'"{text[end : end + 40].strip()}" is not a transform that can be applied')
    return matrix


def _convert_dimension(match: re.Match[str]) -> str:
    return f"{float(match[1]) * _UNIT_FACTORS[match[2]]!r} "


def parse_origin(text: str) -> tuple[str, str]:
    """Return the x and y of a `transform-origin` value as CSS lengths."""
    x, y, *_ = *text.split(), "center", "center"
    if x in ("top", "bottom") or y in ("left", "right"):
        x, y = y, x
    return _ORIGIN_KEYWORDS.get(x, x), _ORIGIN_KEYWORDS.get(y, y)
