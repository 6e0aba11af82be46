"""Recovery of the pen's path from a filled outline, which is how tldraw, Excalidraw and brush tools write a stroke.

An outline runs along one side of the stroke and back along the other. Its minimum-weight strip triangulation pairs the
two sides by chords, and the midpoints of the chords are the centre line. Unlike a raster skeleton, this keeps the
order of the points where a stroke crosses itself.
"""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from svgelements import Matrix

from pipeline.errors import BadRecord
from pipeline.sources.formats.svg import paths
from pipeline.sources.formats.svg.document import Mark, compute_size

Points = NDArray[np.complex128]

MAX_SAMPLES = 1024  # per outline; the triangulation takes quadratic time
MIN_ELONGATION = 40  # perimeter² / area: about that of a stroke eight widths long
MAX_PEN_WIDTH = 0.05  # of the drawing's size; a wider outline that is not elongated is a solid shape
MAX_CHORD_WIDTHS = 4  # a longer chord spans a branch or a blot

_ADVICE = "Export the strokes as lines, or give --keep-outlines to read each outline as a pen path"


class _Outline(NamedTuple):
    points: Points  # a closed polygon
    distances: NDArray[np.float64]  # along the polygon, from its first point
    signed_area: float

    @property
    def perimeter(self) -> float:
        return float(self.distances[-1])

    @property
    def mean_width(self) -> float:
        return 2 * abs(self.signed_area) / (self.perimeter or 1)

    @property
    def is_elongated(self) -> bool:
        return self.perimeter**2 >= MIN_ELONGATION * abs(self.signed_area)


def replace_with_centre_lines(marks: list[Mark]) -> list[Mark]:
    """Replace the filled outlines of strokes in `marks` by their centre lines. Solid shapes keep their outlines.

    Raises:
        BadRecord: An outline has branches or holes, so that no single pen path produces it.
    """
    filled = [mark for mark in marks if _is_filled_curve(mark)]
    closed = {mark for mark in filled if abs(mark.get_point(0) - mark.get_point(-1)) <= 0.02 * mark.box.max_side}
    # Open paths without a stroke are pen paths that the embedding web page styles; so are the closed ones among them.
    if not closed or (2 * len(closed) < len(filled) and not any("fill" in mark.style for mark in closed)):
        return marks
    max_pen_width = MAX_PEN_WIDTH * compute_size(marks)
    result: list[Mark] = []
    for (_, is_closed), group in groupby(marks, lambda mark: (mark.instance, mark in closed)):
        subpaths = list(group)
        result += _convert_outlines(subpaths, max_pen_width) if is_closed else subpaths
    return result


def _is_filled_curve(mark: Mark) -> bool:
    if not mark.fill or mark.element.tag not in ("path", "polyline") or len(mark.subpath) <= 4:
        return False
    return not mark.stroke or ("fill" in mark.style and mark.stroke.rgb == mark.fill.rgb)


def _convert_outlines(marks: list[Mark], max_pen_width: float) -> list[Mark]:
    """Convert the closed subpaths of one element. tldraw starts a new one at each sharp corner of a stroke."""
    outlines = [_flatten_outline(mark) for mark in marks]
    largest = max(outlines, key=lambda outline: abs(outline.signed_area))
    result: list[Mark] = []
    previous_line: list[complex] = []
    for mark, outline in zip(marks, outlines, strict=True):
        is_solid = not outline.is_elongated and outline.mean_width > max_pen_width
        if _is_hole(outline, largest, mark.style.get("fill-rule")):
            raise BadRecord(
                f"filled outlines: outline {mark.index + 1} is a hole, so there is no centre line. {_ADVICE}"
            )
        if is_solid or outline.mean_width <= 1e-6 * outline.perimeter:
            result.append(mark)
            previous_line = []
            continue
        line = _compute_centre_line(outline)
        if line is None:
            raise BadRecord(f"filled outlines: outline {mark.index + 1} branches, so it has no centre line. {_ADVICE}")
        if previous_line and abs(line[0] - previous_line[-1]) <= 1.5 * outline.mean_width:
            result.pop()
            line = [*previous_line[:-1], (previous_line[-1] + line[0]) / 2, *line[1:]]
        result.append(replace(mark, subpath=paths.build_polyline(line), matrix=Matrix(), stroke=None))
        previous_line = line
    return result


def _flatten_outline(mark: Mark) -> _Outline:
    x, y = paths.flatten_strokes([[(mark.subpath, mark.matrix)]]).points
    points = np.append(x + 1j * y, x[0] + 1j * y[0])
    relative = points - points[0]
    signed_area = (relative[:-1].conj() * relative[1:]).imag.sum() / 2
    return _Outline(points, np.append(0, np.abs(np.diff(points)).cumsum()), float(signed_area))


def _is_hole(outline: _Outline, outer: _Outline, fill_rule: str | None) -> bool:
    """Return whether `outline` is inside `outer` and is cut out of it."""
    if outline is outer or (outline.signed_area * outer.signed_area >= 0 and fill_rule != "evenodd"):
        return False
    rays = outer.points - outline.points[:: len(outline.points) // 4 + 1, None]
    winding_angles = np.angle(rays[:, 1:] * rays[:, :-1].conj()).sum(axis=1)
    return bool((np.abs(winding_angles) > np.pi).all())


def _compute_centre_line(outline: _Outline) -> list[complex] | None:
    """Return the centre line from the end nearest to the outline's first point, or None if the outline branches."""
    sample_count = int(np.clip(4 * outline.perimeter / outline.mean_width, 32, MAX_SAMPLES))
    spacing = outline.perimeter / sample_count
    samples = np.interp(spacing * np.arange(sample_count), outline.distances, outline.points)
    left, right = _pair_sides(samples)
    chords = np.abs(left - right)
    if chords.max() > MAX_CHORD_WIDTHS * max(outline.mean_width, spacing):
        return None
    # The pen's path ends at the centres of the caps. Within a round cap, a chord is over 2 / π of the arc it cuts off.
    span = np.arange(sample_count + 1)
    is_between_caps = chords < 2 / np.pi * spacing * np.minimum(span, sample_count - span)
    if not outline.is_elongated and np.count_nonzero(is_between_caps) * spacing < outline.mean_width:
        return [complex(samples.mean())]
    line = ((left + right) / 2)[is_between_caps]
    if abs(line[-1] - samples[0]) < abs(line[0] - samples[0]):
        line = line[::-1]
    return _simplify_line(line, outline.mean_width / 8)


def _pair_sides(samples: Points) -> tuple[Points, Points]:
    """Return the two ends of each chord in the minimum-weight strip triangulation of the closed polygon `samples`.

    Chord (start, span) joins the samples `start` and `start + span`. The strip begins with a chord of span 0 at one
    tip, grows by one sample on either side per step, and ends with a chord of span `len(samples)` at the other tip.
    """
    count = len(samples)
    doubled = np.tile(samples, 2)
    costs = np.zeros(count + 1)
    grew_backwards = np.zeros((count + 1, count), bool)
    for span in range(1, count + 1):
        costs[-1] = costs[0]
        grew_backwards[span] = costs[1:] < costs[:-1]
        costs[:-1] = np.minimum(costs[1:], costs[:-1]) + np.abs(samples - doubled[span : span + count])
    starts = np.empty(count + 1, np.int64)
    starts[-1] = costs[:-1].argmin()
    for span in range(count, 0, -1):
        starts[span - 1] = (starts[span] + grew_backwards[span, starts[span]]) % count
    return samples[starts], doubled[starts + np.arange(count + 1)]


def _simplify_line(line: Points, tolerance: float) -> list[complex]:
    """Remove the points within `tolerance` of the remaining polyline (Ramer-Douglas-Peucker)."""
    is_kept = np.zeros(len(line), bool)
    is_kept[[0, -1]] = True
    pending = [(0, len(line) - 1)]
    while pending:
        first, last = pending.pop()
        offsets = line[first : last + 1] - line[first]
        projections = (offsets / (offsets[-1] or 1)).real.clip(0, 1) * offsets[-1]
        distances = np.abs(offsets - projections)
        if distances.max() > tolerance:
            furthest = first + int(distances.argmax())
            is_kept[furthest] = True
            pending += (first, furthest), (furthest, last)
    return list(map(complex, line[is_kept]))
