"""How an epoch is divided into windows: the sets of drawings that are in memory together.

Reading is efficient only for adjacent rows, and stores are sorted by class. So blocks of adjacent rows are assigned to
windows such that each window has every class in proportion, and drawings are shuffled within a window.
"""

import math

import numpy as np
import polars as pl

from pipeline.drawing import Indices
from pipeline.errors import UsageError
from pipeline.execution.machine import get_memory_limit
from pipeline.models.base.options import GradientOptions, ImageOptions, ModelOptions
from pipeline.models.base.record import ModelInput
from pipeline.store.snapshot import Snapshot
from pipeline.training.selection import TrainingData

DEFAULT_MEMORY_FRACTION = 0.25
BLOCKS_PER_WINDOW = 1024
MIN_BLOCK_ROWS = 64  # two chunks of AlexNet's rows; a drawing that crosses the end of a block costs a third
MIN_BATCHES_PER_WINDOW = 2
SAMPLE_DRAWING_COUNT = 64


def compute_window_size(
    memory: int | None, snapshot: Snapshot, data: TrainingData, options: ModelOptions, inputs: list[ModelInput]
) -> int:
    """Return the number of strokes in a window, or 0 if all of `data` fits in `memory` bytes."""
    if not isinstance(options, GradientOptions):
        return 0
    if inputs and not isinstance(options, ImageOptions):
        definitions = [model_input.definition for model_input in inputs]
        stroke_bytes = sum(definition.width * np.dtype(definition.dtype).itemsize for definition in definitions)
    else:
        sample = snapshot.read_inks(data.train.head(SAMPLE_DRAWING_COUNT))
        stroke_bytes = 2 * 3 * sample.x.nbytes // sample.n_strokes  # x, y and t, and their copy while they are read
    memory = memory or int(DEFAULT_MEMORY_FRACTION * get_memory_limit())
    total_bytes = stroke_bytes * (data.train_stroke_count + int(data.val["n_strokes"].sum()))
    if total_bytes <= memory:
        return 0
    # One window is read while the model trains on another.
    batch_bytes = options.batch_size * stroke_bytes * data.train_stroke_count / len(data.train)
    min_bytes = min(total_bytes, int(2 * MIN_BATCHES_PER_WINDOW * batch_bytes))
    if memory < min_bytes:
        raise UsageError(
            f"--memory must be at least {math.ceil(min_bytes / 1000)}KB for batches of {options.batch_size} of these "
            "drawings"
        )
    return memory // (2 * stroke_bytes)


def shuffle_blocks(drawings: pl.DataFrame, window_size: int, rng: np.random.Generator) -> Indices:
    """Put the blocks in a random order that spreads each class evenly. Return the position of each drawing's block."""
    block_rows = max(MIN_BLOCK_ROWS, 2 ** (window_size // BLOCKS_PER_WINDOW).bit_length())
    _, first_drawings, block_indices = np.unique(
        drawings["row"].to_numpy() // block_rows, return_index=True, return_inverse=True
    )
    blocks = drawings.select(pl.col("label").gather(first_drawings)).with_columns(key=rng.random(len(first_drawings)))
    key = pl.col("key")
    quantiles = blocks.select(((key.rank("ordinal") - key.first()) / pl.len()).over("label")).to_series()
    return quantiles.to_numpy().argsort().argsort()[block_indices]


def partition_drawings(stroke_counts: Indices, window_size: int) -> list[Indices]:
    """Split drawings into consecutive ranges of similar size, each of about `window_size` strokes at most."""
    total = int(stroke_counts.sum())
    if not total:
        return []
    window_count = math.ceil(total / window_size) if window_size else 1
    window_indices = (stroke_counts.cumsum() - stroke_counts) * window_count // total
    return np.split(np.arange(len(stroke_counts)), np.flatnonzero(np.diff(window_indices)) + 1)
