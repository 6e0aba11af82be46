"""A spatial index: a page's sample points sorted into square cells, and within each cell by stroke."""

from typing import NamedTuple

import numpy as np
from numba import njit

from pipeline.drawing import Floats, Indices
from pipeline.features.geometry.page import RIGHT, PageGeometry


class SpatialGrid(NamedTuple):
    """A visit is the part of one stroke that lies in one cell. Only non-empty cells have an index."""

    radius: float  # the side of a cell
    adjacent_cells: Indices  # [cell, 9]: itself and its neighbours; the cell count stands for an empty cell
    cell_offsets: Indices  # into the visits
    cells: Indices  # of each visit
    strokes: Indices  # of each visit
    sample_offsets: Indices  # of each visit, into x and y
    x: Floats
    y: Floats
    visits: Indices  # the visits' indices, sorted by stroke
    stroke_offsets: Indices  # into `visits`


def build_grid(page: PageGeometry, radius: float) -> SpatialGrid:
    columns = int(page.boxes[:, RIGHT].max() / radius) + 3
    keys, starts, run_strokes = _find_cell_runs(page, radius, columns)
    # numpy sorts faster than numba does. The sort is stable, so each cell's runs stay in the order of strokes.
    order = np.argsort(keys, kind="stable")
    return SpatialGrid(radius, *_group_runs(page, columns, keys, starts, run_strokes, order))


@njit(cache=True, nogil=True)
def _find_cell_runs(page: PageGeometry, radius: float, columns: int) -> tuple[Indices, Indices, Indices]:
    """Return the cell key, first sample and stroke of each run of consecutive samples within one cell."""
    keys, starts, run_strokes = np.empty((3, len(page.sample_x) + 1), np.int64)
    count = 0
    for stroke in range(len(page.lengths)):
        for sample in range(page.sample_offsets[stroke], page.sample_offsets[stroke + 1]):
            key = (int(page.sample_y[sample] / radius) + 1) * columns + int(page.sample_x[sample] / radius) + 1
            if sample == page.sample_offsets[stroke] or key != keys[count - 1]:
                keys[count], starts[count], run_strokes[count] = key, sample, stroke
                count += 1
    starts[count] = len(page.sample_x)
    return keys[:count], starts[: count + 1], run_strokes[:count]


@njit(cache=True, nogil=True)
def _group_runs(
    page: PageGeometry, columns: int, keys: Indices, starts: Indices, run_strokes: Indices, order: Indices
) -> tuple[Indices, Indices, Indices, Indices, Indices, Floats, Floats, Indices, Indices]:
    """Merge the runs, taken in `order`, into visits and cells. Return the array fields of `SpatialGrid`."""
    cell_keys, cell_offsets = np.empty((2, len(keys) + 2), np.int64)
    cells, strokes, sample_offsets = np.empty((3, len(keys) + 1), np.int64)
    x, y = np.empty((2, len(page.sample_x)))
    run_visits = np.full(len(keys), -1)  # for the first run of each visit
    stroke_offsets = np.zeros(len(page.lengths) + 1, np.int64)
    cell_count = visit_count = sample_count = 0
    for run in order:
        is_new_cell = cell_count == 0 or keys[run] != cell_keys[cell_count - 1]
        if is_new_cell:
            cell_keys[cell_count], cell_offsets[cell_count] = keys[run], visit_count
            cell_count += 1
        if is_new_cell or run_strokes[run] != strokes[visit_count - 1]:
            cells[visit_count], strokes[visit_count], sample_offsets[visit_count] = (
                cell_count - 1,
                run_strokes[run],
                sample_count,
            )
            run_visits[run] = visit_count
            stroke_offsets[run_strokes[run] + 1] += 1
            visit_count += 1
        for sample in range(starts[run], starts[run + 1]):
            x[sample_count], y[sample_count] = page.sample_x[sample], page.sample_y[sample]
            sample_count += 1
    cell_offsets[cell_count : cell_count + 2], sample_offsets[visit_count] = visit_count, sample_count
    adjacent_cells, visits = _find_adjacent_cells(cell_keys[:cell_count], columns), run_visits[run_visits >= 0]
    return adjacent_cells, cell_offsets, cells, strokes, sample_offsets, x, y, visits, stroke_offsets.cumsum()


@njit(cache=True)
def _find_adjacent_cells(keys: Indices, columns: int) -> Indices:
    """Find the adjacent cells of each cell, in one merge pass over the sorted `keys` for each direction."""
    adjacent_cells = np.full((len(keys), 9), len(keys))
    for direction in range(9):
        step, other = (direction // 3 - 1) * columns + direction % 3 - 1, 0
        for cell in range(len(keys)):
            while other < len(keys) - 1 and keys[other] < keys[cell] + step:
                other += 1
            if keys[other] == keys[cell] + step:
                adjacent_cells[cell, direction] = other
    return adjacent_cells


@njit(cache=True)
def find_first_visit(strokes: Indices, low: int, high: int, stroke: int) -> int:
    """Return the first of one cell's visits, `low` to `high`, that belongs to `stroke` or a later one."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if strokes[middle] < stroke else (low, middle)
    return low
