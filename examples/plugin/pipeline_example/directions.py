"""The `directions` feature set: the fraction of each stroke's length that runs in each of eight directions."""

from itertools import pairwise

import numpy as np

from pipeline.drawing import Floats, InkBatch
from pipeline.features.base import Extractor, FeatureType
from pipeline.io.tensors import Tensors
from pipeline.store.format.records import FeatureDefinition

DIRECTION_COUNT = 8


class DirectionsFeatureType(FeatureType):
    def get_output_dim(self, weights: Tensors, size: int) -> int:
        return DIRECTION_COUNT

    def create_extractor(self, definition: FeatureDefinition, weights: Tensors, device: str, engine: str) -> Extractor:
        return _extract_rows  # it is sent to other processes, so it must be picklable


def _extract_rows(inks: InkBatch, start: int, stop: int) -> Floats:
    rows = []
    for first_point, end_point in pairwise(inks.stroke_offsets[start : stop + 1]):
        dx = np.diff(inks.x[first_point:end_point])
        dy = np.diff(inks.y[first_point:end_point])
        directions = np.rint(np.arctan2(dy, dx) / (2 * np.pi) * DIRECTION_COUNT).astype(int) % DIRECTION_COUNT
        lengths = np.bincount(directions, np.hypot(dx, dy), DIRECTION_COUNT)
        rows.append(lengths / (lengths.sum() or 1))
    return np.array(rows).reshape(-1, DIRECTION_COUNT)


FEATURE_TYPE = DirectionsFeatureType
