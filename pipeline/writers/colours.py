"""Colours for stroke labels."""

import colorsys
from collections.abc import Iterable
from itertools import count

from pipeline.drawing import NON_TEXT, TEXT

INK_COLOUR = "#1a1a1a"

_FIXED_COLOURS = {TEXT: "#0072b2", NON_TEXT: "#d55e00", None: "#999999"}
_FIRST_COLOURS = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b", "#bcbd22", "#17becf")
_HUE_STEP = 0.618034  # the golden ratio, so that no hue repeats


def create_palette(labels: Iterable[str | None]) -> dict[str | None, str]:
    """Return a distinct colour for each distinct value of `labels`, in sorted order."""
    colours = map(_generate_colour, count())
    names = sorted(set(labels), key=lambda label: label or "")
    return {name: _FIXED_COLOURS.get(name) or next(colours) for name in names}


def _generate_colour(index: int) -> str:
    if index < len(_FIRST_COLOURS):
        return _FIRST_COLOURS[index]
    rgb = colorsys.hsv_to_rgb(index * _HUE_STEP % 1, 0.9, 0.45 + 0.2 * (index % 3))
    return "#" + bytes(round(255 * channel) for channel in rgb).hex()
