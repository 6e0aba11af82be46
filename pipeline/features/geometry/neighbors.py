"""Distances between strokes, and the search for each stroke's spatial neighbours."""

from typing import NamedTuple

import numpy as np
from numba import njit

from pipeline.drawing import Floats, Indices
from pipeline.errors import BadRecord
from pipeline.features.geometry.grid import SpatialGrid, build_grid, find_first_visit
from pipeline.features.geometry.page import BOTTOM, EPSILON, LEFT, RIGHT, TOP, PageGeometry

# In a crowded cell, only this many visits before and after a stroke, in drawing order, are candidates.
MAX_CELL_VISITS = 64
MAX_COMPARISONS = 10**10  # of two sample points, for one page
_MAX_DIRECT_COMPARISONS = 100_000  # for one stroke; up to this, comparing cell by cell is not considered


class NeighborLists(NamedTuple):
    """The neighbours of the i-th requested stroke are `strokes[offsets[i]:offsets[i + 1]]`."""

    offsets: Indices
    strokes: Indices
    distances: Floats


@njit(cache=True, fastmath=True)
def find_min_squared_distance(
    xs: Floats, ys: Floats, start: int, stop: int, x: float, y: float, minimum: float
) -> float:
    """Return the smallest squared distance from (x, y) to points `start` to `stop`, or `minimum` if smaller."""
    for sample in range(np.uint64(start), np.uint64(stop)):
        squared_distance = (xs[sample] - x) ** 2 + (ys[sample] - y) ** 2
        minimum = squared_distance if squared_distance < minimum else minimum  # LLVM does not vectorise numba's `min`
    return minimum


@njit(cache=True, fastmath=True)
def compute_stroke_distance(page: PageGeometry, i: int, j: int, limit: float = 1e100) -> float:
    """Return the smallest distance between strokes i and j, or `limit` if that is smaller."""
    if page.lengths[i] < page.lengths[j]:
        i, j = j, i
    left, top, right, bottom = (page.boxes[j, LEFT], page.boxes[j, TOP], page.boxes[j, RIGHT], page.boxes[j, BOTTOM])
    minimum, xs, ys = limit * limit, page.sample_x, page.sample_y
    start, stop = page.sample_offsets[j], page.sample_offsets[j + 1]
    for sample in range(page.sample_offsets[i], page.sample_offsets[i + 1]):
        x, y = xs[sample], ys[sample]
        if max(left - x, x - right, 0.0) ** 2 + max(top - y, y - bottom, 0.0) ** 2 < minimum:
            minimum = find_min_squared_distance(xs, ys, start, stop, x, y, minimum)
    return float(np.sqrt(minimum))


def build_search_grid(page: PageGeometry, radius: float) -> SpatialGrid:
    """Return the grid for `find_neighbors`. Raise `BadRecord` if the search would exceed `MAX_COMPARISONS`."""
    grid = build_grid(page, radius)
    if len(page.sample_x) ** 2 > MAX_COMPARISONS and _count_comparisons(page, grid, MAX_COMPARISONS) > MAX_COMPARISONS:
        raise BadRecord(
            "too many long strokes overlap: finding their neighbours would take more than "
            f"the limit of {MAX_COMPARISONS:,} comparisons of points"
        )
    return grid


@njit(cache=True, nogil=True)
def find_neighbors(page: PageGeometry, grid: SpatialGrid, first: int, stop: int) -> NeighborLists:
    """For each of the strokes `first` to `stop`, find the strokes that are closer than the radius of `grid`."""
    stroke_count, radius = len(page.lengths), grid.radius
    offsets = np.zeros(stop - first + 1, np.int64)
    strokes, distances = np.empty(2 * stroke_count, np.int64), np.empty(2 * stroke_count)
    last_seen_by, buffer, minimum = (
        np.full(stroke_count, -1),
        np.empty(stroke_count + 1, np.int64),
        np.zeros(stroke_count),
    )
    for i in range(first, stop):
        count = offsets[i - first]
        if count + stroke_count > len(strokes):
            strokes, distances = np.concatenate((strokes, strokes)), np.concatenate((distances, distances))
        candidates, _, is_by_cells = _find_candidates(page, grid, i, last_seen_by, buffer)
        if is_by_cells:
            _compare_in_cells(grid, i, candidates, minimum)
        for j in candidates:
            distance = np.sqrt(minimum[j]) if is_by_cells else compute_stroke_distance(page, i, j, radius)
            if distance < radius - EPSILON:
                strokes[count], distances[count] = j, distance
                count += 1
        offsets[i - first + 1] = count
    return NeighborLists(offsets, strokes[: offsets[-1]], distances[: offsets[-1]])


@njit(cache=True, nogil=True)
def _count_comparisons(page: PageGeometry, grid: SpatialGrid, limit: int) -> int:
    """Count the comparisons that `find_neighbors` needs for the whole page, stopping once they exceed `limit`."""
    stroke_count, total = len(page.lengths), 0
    last_seen_by, buffer = np.full(stroke_count, -1), np.empty(stroke_count + 1, np.int64)
    for i in range(stroke_count):
        total += _find_candidates(page, grid, i, last_seen_by, buffer)[1]
        if total > limit:
            break
    return total


@njit(cache=True)
def _find_candidates(
    page: PageGeometry, grid: SpatialGrid, i: int, last_seen_by: Indices, buffer: Indices
) -> tuple[Indices, int, bool]:
    """Return the candidate neighbours of stroke i, the number of comparisons, and whether to compare cell by cell.

    Comparing whole strokes is fastest for handwriting. Long strokes are close in few cells, so cells are faster.
    """
    last_seen_by[i], count, scanned_count = i, 0, 0
    for visit in grid.visits[grid.stroke_offsets[i] : grid.stroke_offsets[i + 1]]:
        for direction in range(9):
            cell = grid.adjacent_cells[grid.cells[visit], direction]
            low, high = grid.cell_offsets[cell], grid.cell_offsets[cell + 1]
            if high - low >= MAX_CELL_VISITS:
                middle = find_first_visit(grid.strokes, low, high, i)
                low, high = max(low, middle - MAX_CELL_VISITS + 1), min(high, middle + MAX_CELL_VISITS)
            scanned_count += high - low
            for other in range(low, high):
                j = buffer[count] = grid.strokes[other]
                count += last_seen_by[j] != i
                last_seen_by[j] = i
    candidates, direct_count = buffer[:count], 0
    for j in candidates:
        direct_count += page.sample_offsets[j + 1] - page.sample_offsets[j]
    direct_count *= page.sample_offsets[i + 1] - page.sample_offsets[i]
    if direct_count <= _MAX_DIRECT_COMPARISONS:
        return candidates, scanned_count + direct_count, False
    cellwise_count, earliest, latest = 0, candidates.min(), candidates.max()
    for visit in grid.visits[grid.stroke_offsets[i] : grid.stroke_offsets[i + 1]]:
        for direction in range(9):
            cell = grid.adjacent_cells[grid.cells[visit], direction]
            start, stop = _find_visit_range(grid.cell_offsets, grid.strokes, cell, earliest, latest)
            sample_count = grid.sample_offsets[visit + 1] - grid.sample_offsets[visit]
            cellwise_count += sample_count * (grid.sample_offsets[stop] - grid.sample_offsets[start])
    return candidates, scanned_count + min(direct_count, cellwise_count), cellwise_count < direct_count


@njit(cache=True, fastmath=True)
def _compare_in_cells(grid: SpatialGrid, i: int, candidates: Indices, minimum: Floats) -> None:
    """Set `minimum[j]` to the squared distance from stroke i, or the squared radius, for each j in `candidates`."""
    earliest, latest = candidates.min(), candidates.max()
    minimum[candidates] = grid.radius**2
    for visit in grid.visits[grid.stroke_offsets[i] : grid.stroke_offsets[i + 1]]:
        for direction in range(9):
            cell = grid.adjacent_cells[grid.cells[visit], direction]
            start, stop = _find_visit_range(grid.cell_offsets, grid.strokes, cell, earliest, latest)
            for other in range(start, stop):
                best = minimum[grid.strokes[other]]
                low, high = grid.sample_offsets[other], grid.sample_offsets[other + 1]
                for sample in range(grid.sample_offsets[visit], grid.sample_offsets[visit + 1]):
                    best = find_min_squared_distance(grid.x, grid.y, low, high, grid.x[sample], grid.y[sample], best)
                minimum[grid.strokes[other]] = best


@njit(cache=True)
def _find_visit_range(
    cell_offsets: Indices, strokes: Indices, cell: int, earliest: int, latest: int
) -> tuple[int, int]:
    """Return the range of a cell's visits by strokes `earliest` to `latest`, or all of them if they are few."""
    low, high = cell_offsets[cell], cell_offsets[cell + 1]
    if high - low < MAX_CELL_VISITS:
        return low, high
    return find_first_visit(strokes, low, high, earliest), find_first_visit(strokes, low, high, latest + 1)


@njit(cache=True)
def get_stroke_distance(page: PageGeometry, nearby: NeighborLists, index: int, i: int, j: int) -> float:
    """Return the distance between strokes i and j, from `nearby` if present. Stroke i is at `index` there."""
    for entry in range(nearby.offsets[index], nearby.offsets[index + 1]):
        if nearby.strokes[entry] == j:
            return float(nearby.distances[entry])
    return compute_stroke_distance(page, i, j)
