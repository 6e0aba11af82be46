"""The `geometry` and `pairs` feature types, which describe each stroke in the context of its page."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from pipeline.drawing import Indices, InkBatch
from pipeline.features.base import Extractor, FeatureType
from pipeline.io.tensors import Tensors
from pipeline.store.format.records import SHARD_ROWS, FeatureDefinition

PageExtractor = Callable[[int, int], np.ndarray]  # returns the rows of one page's strokes `start` to `stop`
PagePreparer = Callable[[InkBatch, int], PageExtractor]  # does the work that depends on the whole page at an index

_last_pages: dict[PagePreparer, tuple[list[Indices], PageExtractor]] = {}
_cache_lock = threading.Lock()


class GeometryFeatures(FeatureType):
    shards_per_task = 16

    def get_output_dim(self, weights: Tensors, size: int) -> int:
        return 23

    def create_extractor(self, definition: FeatureDefinition, weights: Tensors, device: str, engine: str) -> Extractor:
        return partial(_extract_rows, _prepare_geometry)


class PairFeatures(FeatureType):
    shards_per_task = 16

    def get_output_dim(self, weights: Tensors, size: int) -> int:
        return 19

    def create_extractor(self, definition: FeatureDefinition, weights: Tensors, device: str, engine: str) -> Extractor:
        return partial(_extract_rows, _prepare_pairs)


def _prepare_geometry(inks: InkBatch, index: int) -> PageExtractor:
    from pipeline.features.geometry import descriptors, neighbors  # numba is slow to import; the driver needs none
    from pipeline.features.geometry.page import measure_page

    page = measure_page(inks, index)
    grid = neighbors.build_search_grid(page, descriptors.NEIGHBOR_RADIUS)
    return lambda start, stop: descriptors.describe_strokes(
        page, start, stop, neighbors.find_neighbors(page, grid, start, stop)
    )


def _prepare_pairs(inks: InkBatch, index: int) -> PageExtractor:
    from pipeline.features.geometry.descriptors import describe_consecutive_pairs
    from pipeline.features.geometry.page import measure_page

    return partial(describe_consecutive_pairs, measure_page(inks, index))


def _extract_rows(prepare: PagePreparer, inks: InkBatch, start: int, stop: int) -> np.ndarray:
    offsets = inks.drawing_offsets
    blocks = []
    for index in range(np.searchsorted(offsets, start, "right") - 1, np.searchsorted(offsets, stop)):
        begin, end = offsets[index : index + 2].tolist()
        extract = _prepare_cached(prepare, inks, index) if end - begin > SHARD_ROWS else prepare(inks, index)
        blocks.append(extract(max(start, begin) - begin, min(stop, end) - begin))
    return np.concatenate(blocks)


def _prepare_cached(prepare: PagePreparer, inks: InkBatch, index: int) -> PageExtractor:
    """Prepare a page that spans several shards once, and reuse the result for the following shards."""
    offsets = inks.stroke_offsets[inks.drawing_offsets[index] : inks.drawing_offsets[index + 1] + 1]
    # The values are compared as integers, because a page without timestamps has NaN, which equals nothing.
    key = [offsets - offsets[0], *(row[offsets[0] : offsets[-1]].view(np.int64) for row in (inks.x, inks.y, inks.t))]
    with _cache_lock:
        if prepare not in _last_pages or not all(map(np.array_equal, _last_pages[prepare][0], key)):
            _last_pages[prepare] = [array.copy() for array in key], prepare(inks, index)
        return _last_pages[prepare][1]
