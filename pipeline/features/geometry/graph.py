"""A page as a graph, for the `context` model: each stroke has edges to its temporal and spatial neighbours."""

from typing import NamedTuple

import numpy as np
from numba import njit

from pipeline.drawing import Floats, Indices
from pipeline.features.geometry import descriptors
from pipeline.features.geometry.grid import SpatialGrid
from pipeline.features.geometry.neighbors import (
    NeighborLists,
    build_search_grid,
    find_min_squared_distance,
    find_neighbors,
    get_stroke_distance,
)
from pipeline.features.geometry.page import BOTTOM, LEFT, RIGHT, TOP, PageGeometry, compress_range, resample_stroke

NEIGHBOR_COUNT = 16  # the stroke itself, two before, two after, and the nearest others
SEARCH_RADIUS = 3.0
OUTLINE_POINTS = 16
STROKES_PER_BLOCK = 1024  # bounds the memory that neighbour lists take
NODE_FEATURES = 23 + 2 * descriptors.PAIR_FEATURES
EDGE_FEATURES = descriptors.PAIR_FEATURES + 5


class StrokeGraph(NamedTuple):
    nodes: np.ndarray  # [stroke, feature]
    outlines: np.ndarray  # [stroke, point, x, y and direction]
    neighbors: Indices  # [stroke, neighbour]; -1 where there are too few
    edges: np.ndarray  # [stroke, neighbour, feature]
    centers: np.ndarray  # [stroke, x or y]


def build_stroke_graph(page: PageGeometry) -> StrokeGraph:
    stroke_count, grid = len(page.lengths), build_search_grid(page, SEARCH_RADIUS)
    blocks = [
        _build_block(page, grid, first, min(first + STROKES_PER_BLOCK, stroke_count))
        for first in range(0, stroke_count, STROKES_PER_BLOCK)
    ]
    node_rows, neighbors, edges = map(np.concatenate, zip(*blocks, strict=True))
    temporal_edges = edges[:, 1:3, : descriptors.PAIR_FEATURES].reshape(stroke_count, -1)
    centers = (page.boxes[:, [LEFT, TOP]] + page.boxes[:, [RIGHT, BOTTOM]]) / 2
    return StrokeGraph(
        np.hstack([node_rows, temporal_edges]),
        _resample_outlines(page),
        neighbors,
        edges,
        (centers - centers[0]).astype("f"),
    )


def _build_block(
    page: PageGeometry, grid: SpatialGrid, first: int, stop: int
) -> tuple[np.ndarray, Indices, np.ndarray]:
    """Return the descriptors, neighbours and edges of strokes `first` to `stop`."""
    nearby = find_neighbors(page, grid, first, stop)
    neighbors, distances = _select_neighbors(page, nearby, first)
    is_present = neighbors >= 0
    first_strokes, second_strokes = np.nonzero(is_present)[0] + first, neighbors[is_present]
    relations = descriptors.describe_pairs(page, first_strokes, second_strokes, distances[is_present])
    edges = np.zeros((stop - first, NEIGHBOR_COUNT, EDGE_FEATURES), np.float32)
    edges[is_present] = compress_range(np.hstack([relations, _measure_endpoints(page, first_strokes, second_strokes)]))
    return descriptors.describe_strokes(page, first, stop, nearby), neighbors, edges


@njit(cache=True, nogil=True)
def _select_neighbors(page: PageGeometry, nearby: NeighborLists, first: int) -> tuple[Indices, Floats]:
    """Return the `NEIGHBOR_COUNT` neighbours of each stroke from `first` on, and their distances."""
    stroke_count, count = len(page.lengths), len(nearby.offsets) - 1
    neighbors, distances = np.full((count, NEIGHBOR_COUNT), -1), np.zeros((count, NEIGHBOR_COUNT))
    for row in range(count):
        i = neighbors[row, 0] = first + row
        for slot, j in enumerate((i - 1, i + 1, i - 2, i + 2), 1):
            if 0 <= j < stroke_count:
                neighbors[row, slot], distances[row, slot] = j, get_stroke_distance(page, nearby, row, i, j)
        entries = slice(nearby.offsets[row], nearby.offsets[row + 1])
        strokes, gaps, slot = nearby.strokes[entries], nearby.distances[entries], 5
        # Quantising the distances sorts ties by stroke order, independently of rounding.
        for entry in np.argsort(np.round(gaps * 99_991).astype(np.int64) * stroke_count + strokes):
            if abs(strokes[entry] - i) > 2 and slot < NEIGHBOR_COUNT:
                neighbors[row, slot], distances[row, slot] = strokes[entry], gaps[entry]
                slot += 1
    return neighbors, distances


@njit(cache=True, nogil=True, fastmath=True)
def _measure_endpoints(page: PageGeometry, first_strokes: Indices, second_strokes: Indices) -> Floats:
    """Return each pair's distance in stroke order, and that from each end of one stroke to the other stroke."""
    out = np.empty((len(first_strokes), 5))
    for pair in range(len(first_strokes)):
        i, j = first_strokes[pair], second_strokes[pair]
        out[pair, 0] = min(max(j - i, -50), 50)
        ends = ((page.offsets[i], j), (page.offsets[i + 1] - 1, j), (page.offsets[j], i), (page.offsets[j + 1] - 1, i))
        for column, (point, other) in enumerate(ends):
            start, stop = page.sample_offsets[other], page.sample_offsets[other + 1]
            squared_distance = find_min_squared_distance(
                page.sample_x, page.sample_y, start, stop, page.x[point], page.y[point], 1e300
            )
            out[pair, 1 + column] = np.sqrt(squared_distance)
    return out


@njit(cache=True, nogil=True)
def _resample_outlines(page: PageGeometry) -> np.ndarray:
    """Return each stroke as `OUTLINE_POINTS` evenly spaced points and directions, scaled to its bounding box."""
    out = np.zeros((len(page.lengths), OUTLINE_POINTS, 4), np.float32)
    x, y = np.empty(OUTLINE_POINTS), np.empty(OUTLINE_POINTS)
    for i, box in enumerate(page.boxes):
        points = slice(page.offsets[i], page.offsets[i + 1])
        resample_stroke(page.x[points], page.y[points], page.lengths[i], x, y)
        half = max(box[RIGHT] - box[LEFT], box[BOTTOM] - box[TOP], 0.1) / 2
        step = max(page.lengths[i], 0.1) / (OUTLINE_POINTS - 1)
        for point in range(OUTLINE_POINTS):
            out[i, point, 0] = (x[point] - (box[LEFT] + box[RIGHT]) / 2) / half
            out[i, point, 1] = (y[point] - (box[TOP] + box[BOTTOM]) / 2) / half
            if point:
                out[i, point, 2], out[i, point, 3] = (
                    (x[point] - x[point - 1]) / step,
                    (y[point] - y[point - 1]) / step,
                )
    return out
