"""The settings that determine how strokes are scaled and rasterised."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Canvas:
    """A square image of `size` pixels, with lines of `line_width` pixels."""

    size: int = 224
    line_width: float = 4.5
    span: float = 0.9  # the longer side of the bounding box, as a fraction of `size`
    fit: Literal["drawing", "prefix"] = "drawing"  # the bounding box of the finished drawing, or of the strokes so far
