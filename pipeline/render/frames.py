"""Frame selection for `extract --frames`. A frame is the image of a drawing after one of its strokes.

`frames` is the number of frames to select from each drawing. None selects all, and 1 selects the last.
"""

import numpy as np

from pipeline.drawing import Indices, concat_ranges


def count_frames(stroke_counts: Indices, frames: int | None) -> Indices:
    """Return the number of selected frames of each drawing."""
    return stroke_counts if frames is None else np.minimum(stroke_counts, frames)


def select_frames(stroke_counts: Indices, frames: int | None) -> Indices:
    """Return the selected frames of each drawing, concatenated, as stroke indices within the drawing.

    They are the first frames at which 1/`frames`, 2/`frames`, ... of the strokes are drawn, each listed once.
    """
    stroke_counts = stroke_counts.astype(np.int64, copy=False)
    frame_counts = count_frames(stroke_counts, frames)
    numerators = concat_ranges(np.ones_like(frame_counts), frame_counts) * np.repeat(stroke_counts, frame_counts)
    return (numerators - 1) // np.repeat(frame_counts, frame_counts)


def select_rows(first_rows: Indices, stroke_counts: Indices, frames: int | None) -> Indices:
    """Return the rows of the selected frames, given the row of each drawing's first stroke."""
    return np.repeat(first_rows, count_frames(stroke_counts, frames)) + select_frames(stroke_counts, frames)
