"""Reading the rows of a model's feature sets from a store."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.drawing import Indices
from pipeline.errors import StoreError
from pipeline.models.base.record import ModelInput
from pipeline.render.frames import count_frames, select_rows
from pipeline.store.features import commits
from pipeline.store.format.records import FeatureSet
from pipeline.store.snapshot import Snapshot

ROWS_PER_BLOCK = 256


@dataclass(frozen=True)
class FeatureSequences:
    """An array for each feature set. Drawing i has `counts[i]` rows of each, from `starts[i]`."""

    arrays: list[NDArray[np.floating]]
    counts: Indices

    @cached_property
    def starts(self) -> Indices:
        return self.counts.cumsum() - self.counts

    def iter_blocks(self) -> Iterator[NDArray[np.floating]]:
        """Yield all rows in blocks, with the columns of the arrays concatenated."""
        for start in range(0, len(self.arrays[0]), ROWS_PER_BLOCK):
            yield np.hstack([array[start : start + ROWS_PER_BLOCK] for array in self.arrays])


def find_common_frames(inputs: Sequence[ModelInput]) -> int | None:
    """Return the largest value of `--frames` whose frames all `inputs` have, or None if they have every frame."""
    # The frames of N include those of every divisor of N.
    return math.gcd(*(model_input.definition.frames or 0 for model_input in inputs)) or None


def find_matching_feature_set(snapshot: Snapshot, model_input: ModelInput, drawings: pl.DataFrame) -> FeatureSet:
    """Return the feature set with the definition of `model_input`, under any name, if it has rows for `drawings`."""
    for name, features in snapshot.manifest.features.items():
        if features.definition == model_input.definition:
            return commits.require_extracted(snapshot, name, drawings)
    snapshot.get_feature_set(model_input.name)  # raises a more specific error if the name is missing too
    raise StoreError(
        f'the feature set "{model_input.name}" in {snapshot.directory} has other weights or settings than the '
        "run was trained on. Extract with --weights RUN and the run's settings, under another --name."
    )


def read_sequences(
    snapshot: Snapshot, inputs: Sequence[ModelInput], drawings: pl.DataFrame, frames: int | None
) -> FeatureSequences:
    """Read the rows of `inputs` at `frames` frames of each of `drawings`, or at every stroke if `frames` is None."""
    from pipeline.store.features import shards

    stroke_counts = drawings["n_strokes"].to_numpy()
    rows = select_rows(drawings["row"].to_numpy(), stroke_counts, frames)
    feature_sets = [find_matching_feature_set(snapshot, model_input, drawings) for model_input in inputs]
    arrays = [shards.read_rows(snapshot, features, rows) for features in feature_sets]
    return FeatureSequences(arrays, count_frames(stroke_counts, frames))
