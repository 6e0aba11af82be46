"""The rows of the `geometry` and `pairs` feature sets."""

import numpy as np
from numba import njit

from pipeline.drawing import Floats, Indices
from pipeline.features.geometry.neighbors import NeighborLists, compute_stroke_distance, get_stroke_distance
from pipeline.features.geometry.page import BOTTOM, EPSILON, LEFT, RIGHT, TOP, PageGeometry, compress_range
from pipeline.features.geometry.shapes import describe_shapes

PAIR_FEATURES = 19
NEIGHBOR_RADIUS = 1.0
MAX_PAUSE_SECONDS = 60
_RATIO_OFFSET = 0.01  # added to both sides of a ratio, so that dots and flat strokes give finite values


def describe_strokes(page: PageGeometry, first: int, stop: int, nearby: NeighborLists) -> np.ndarray:
    """Return the `geometry` rows of strokes `first` to `stop`. `nearby` needs at least `NEIGHBOR_RADIUS`."""
    return compress_range(
        np.hstack([describe_shapes(page, first, stop), _describe_neighborhoods(page, first, stop, nearby)])
    )


def describe_consecutive_pairs(page: PageGeometry, first: int, stop: int) -> np.ndarray:
    """Return the `pairs` rows of strokes `first` to `stop`. That of the page's last stroke is zero."""
    rows = np.zeros((stop - first, PAIR_FEATURES), np.float32)
    strokes = np.arange(first, min(stop, len(page.lengths) - 1))
    rows[: len(strokes)] = compress_range(describe_pairs(page, strokes, strokes + 1, np.full(len(strokes), -1.0)))
    return rows


@njit(cache=True, nogil=True)
def _describe_neighborhoods(page: PageGeometry, first: int, stop: int, nearby: NeighborLists) -> Floats:
    """Return descriptors 14 to 23: counts, then the mean and deviation of distances and lengths, of neighbours."""
    out = np.zeros((stop - first, 10))
    for i in range(first, stop):
        row = out[i - first]
        for j in range(max(i - 2, 0), min(i + 3, len(page.lengths))):
            if j != i:
                row[0] += 1
                _update_moments(row, 2, get_stroke_distance(page, nearby, i - first, i, j), row[0])
                _update_moments(row, 8, page.lengths[j], row[0])
        for entry in range(nearby.offsets[i - first], nearby.offsets[i - first + 1]):
            if nearby.distances[entry] < NEIGHBOR_RADIUS - EPSILON:
                row[1] += 1
                _update_moments(row, 4, page.lengths[nearby.strokes[entry]], row[1])
                _update_moments(row, 6, nearby.distances[entry], row[1])
        for column, count in ((3, row[0]), (9, row[0]), (5, row[1]), (7, row[1])):
            row[column] = np.sqrt(max(row[column], 0.0) / max(count, 1))
    return out


@njit(cache=True, inline="always")
def _update_moments(row: Floats, column: int, value: float, count: float) -> None:
    """Update a running mean by Welford's method, with the sum of squared deviations in the next column."""
    change = value - row[column]
    row[column] += change / count
    row[column + 1] += change * (value - row[column])


@njit(cache=True, nogil=True)
def describe_pairs(page: PageGeometry, first_strokes: Indices, second_strokes: Indices, distances: Floats) -> Floats:
    """Describe the position of each second stroke relative to its first. Negative `distances` are computed here."""
    out = np.empty((len(first_strokes), PAIR_FEATURES))
    x, y, boxes = page.x, page.y, page.boxes
    # Sizes are computed only for the strokes in use, because a shard may hold a small part of the page.
    used_strokes = np.concatenate((first_strokes, second_strokes))
    low, high = (used_strokes.min(), used_strokes.max() + 1) if len(used_strokes) else (0, 0)
    sizes, logs = np.empty((2, len(boxes), 5))
    for i in range(low, high):
        sizes[i, 0], sizes[i, 1] = boxes[i, RIGHT] - boxes[i, LEFT], boxes[i, BOTTOM] - boxes[i, TOP]
        sizes[i, 2], sizes[i, 3], sizes[i, 4] = page.lengths[i], page.times[i, 1] - page.times[i, 0], page.turns[i, 0]
    sizes[low:high] += _RATIO_OFFSET
    logs[low:high] = np.log(sizes[low:high])
    for pair in range(len(first_strokes)):
        i, j = first_strokes[pair], second_strokes[pair]
        out[pair, 0] = distances[pair] if distances[pair] >= 0 else compute_stroke_distance(page, i, j)
        minimum, maximum = np.inf, 0.0
        for a in (page.offsets[i], page.offsets[i + 1] - 1):
            for b in (page.offsets[j], page.offsets[j + 1] - 1):
                gap = (x[a] - x[b]) ** 2 + (y[a] - y[b]) ** 2
                minimum, maximum = min(minimum, gap), max(maximum, gap)
        out[pair, 1], out[pair, 2] = np.sqrt(minimum), np.sqrt(maximum)
        for edge in range(4):
            out[pair, 5 + edge] = boxes[j, edge] - boxes[i, edge]
        out[pair, 3] = (out[pair, 5 + LEFT] + out[pair, 5 + RIGHT]) / 2
        out[pair, 4] = (out[pair, 5 + TOP] + out[pair, 5 + BOTTOM]) / 2
        earlier, later = min(i, j), max(i, j)
        pen_up, pen_down = page.offsets[earlier + 1] - 1, page.offsets[later]
        dx, dy = x[pen_down] - x[pen_up], y[pen_down] - y[pen_up]
        out[pair, 9], out[pair, 10], out[pair, 11] = np.sqrt(dx * dx + dy * dy), dx, dy
        out[pair, 12] = min(max(page.times[later, 0] - page.times[earlier, 1], 0.0), MAX_PAUSE_SECONDS)
        width = max(boxes[i, RIGHT], boxes[j, RIGHT]) - min(boxes[i, LEFT], boxes[j, LEFT]) + _RATIO_OFFSET
        height = max(boxes[i, BOTTOM], boxes[j, BOTTOM]) - min(boxes[i, TOP], boxes[j, TOP]) + _RATIO_OFFSET
        out[pair, 13] = max(sizes[i, 0] * sizes[i, 1], sizes[j, 0] * sizes[j, 1]) / (width * height)
        for size in range(5):
            out[pair, 14 + size] = logs[j, size] - logs[i, size]
    return out
