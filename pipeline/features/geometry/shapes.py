"""Descriptors that depend only on one stroke's points."""

import numpy as np
from numba import njit

from pipeline.drawing import Floats
from pipeline.features.geometry.page import BOTTOM, EPSILON, LEFT, RIGHT, TOP, PageGeometry

SHAPE_FEATURES = 13
MAX_DIRECTIONS = 256  # for the minimum-area rectangle, whose cost is otherwise quadratic in the hull's size


@njit(cache=True, nogil=True)
def describe_shapes(page: PageGeometry, first: int, stop: int) -> Floats:
    """Return descriptors 1 to 13 of strokes `first` to `stop`."""
    out = np.zeros((stop - first, SHAPE_FEATURES))
    for i in range(first, stop):
        x, y = page.x[page.offsets[i] : page.offsets[i + 1]], page.y[page.offsets[i] : page.offsets[i + 1]]
        row, length = out[i - first], page.lengths[i]
        row[0], row[2] = length, page.times[i, 1] - page.times[i, 0]
        if length > 0:
            x, y = x - x.mean(), y - y.mean()
            area, rectangle = _compute_hull_areas(x, y)
            row[1], row[4] = area, area / rectangle if rectangle > 1e-6 * length**2 else 0.0
            row[3], row[5], row[6] = _compute_moments(x, y)
            row[7] = np.sqrt((x[-1] - x[0]) ** 2 + (y[-1] - y[0]) ** 2) / length
        row[8], row[9], row[10] = page.turns[i, 0], page.turns[i, 1], page.turns[i, 2]
        row[11], row[12] = (page.boxes[i, RIGHT] - page.boxes[i, LEFT], page.boxes[i, BOTTOM] - page.boxes[i, TOP])
    return out


@njit(cache=True)
def _compute_moments(x: Floats, y: Floats) -> tuple[float, float, float]:
    """Return the ratio of the axes, the circular variance and the centroid's offset of centred points."""
    xx = xy = yy = radii = 0.0
    for point in range(len(x)):
        xx, xy, yy = xx + x[point] ** 2, xy + x[point] * y[point], yy + y[point] ** 2
        radii += np.sqrt(x[point] ** 2 + y[point] ** 2)
    spread = np.sqrt((xx - yy) ** 2 + 4 * xy**2)
    ratio = np.sqrt(max(xx + yy - spread, 0.0) / (xx + yy + spread))
    # A round stroke has no main axis, so it gets the horizontal one instead of one that depends on rounding.
    angle = np.arctan2(2 * xy, xx - yy) / 2 if spread > 1e-6 * (xx + yy) else 0.0
    low, high = _project_extent(x, y, np.cos(angle), np.sin(angle))
    return ratio, max((xx + yy) * len(x) / radii**2 - 1, 0.0), abs(low + high) / 2 / max(high - low, EPSILON)


@njit(cache=True, inline="always")
def _project_extent(x: Floats, y: Floats, dx: float, dy: float) -> tuple[float, float]:
    """Return the range of the points' projections on the direction (dx, dy)."""
    low, high = np.inf, -np.inf
    for point in range(len(x)):
        projection = x[point] * dx + y[point] * dy
        low, high = min(low, projection), max(high, projection)
    return low, high


@njit(cache=True)
def _compute_hull_areas(x: Floats, y: Floats) -> tuple[float, float]:
    """Return the areas of the convex hull, found by the monotone chain, and of the smallest rectangle around it."""
    # Sorting along an irrational direction avoids ties between points on a grid.
    order = np.argsort(x + 0.7390851332 * y, kind="mergesort")
    hull_x, hull_y = np.empty(2 * len(x)), np.empty(2 * len(x))
    size = 0
    for side in range(2):
        min_size = size + 1
        for step in range(len(x)):
            point = order[len(x) - 1 - step if side else step]
            while size > min_size and (hull_x[size - 1] - hull_x[size - 2]) * (y[point] - hull_y[size - 2]) <= (
                hull_y[size - 1] - hull_y[size - 2]
            ) * (x[point] - hull_x[size - 2]):
                size -= 1
            hull_x[size], hull_y[size] = x[point], y[point]
            size += 1
        size -= 1 - side  # the ends are shared; the first point is repeated at the end, closing the hull
    hull_x, hull_y = hull_x[:size], hull_y[:size]
    area, min_rectangle = 0.0, np.inf
    for edge in range(size - 1):
        area += (hull_x[edge] * hull_y[edge + 1] - hull_x[edge + 1] * hull_y[edge]) / 2
        dx, dy = hull_x[edge + 1] - hull_x[edge], hull_y[edge + 1] - hull_y[edge]
        if edge % (size // MAX_DIRECTIONS + 1) == 0 and dx * dx + dy * dy > 0:
            (low, high), (left, right) = (
                _project_extent(hull_x, hull_y, dx, dy),
                _project_extent(hull_x, hull_y, -dy, dx),
            )
            min_rectangle = min(min_rectangle, (high - low) * (right - left) / (dx * dx + dy * dy))
    return abs(area), min_rectangle
