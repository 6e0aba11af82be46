"""The one vector that `linear` computes from a drawing's feature rows.

An image network gives the unit-length row of the finished drawing. Other feature sets describe single strokes, and
give the mean of their rows followed by the last row.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.models.base.feature_rows import FeatureSequences, read_sequences
from pipeline.models.base.record import ModelInput, ModelRecord
from pipeline.models.linear.discriminant import ColumnBlock, Vectors, normalize_rows
from pipeline.store.snapshot import Snapshot


def describe_blocks(inputs: Sequence[ModelInput]) -> list[ColumnBlock]:
    """Return the columns that each of `inputs` has in the vector."""
    definitions = [model_input.definition for model_input in inputs]
    return [
        ColumnBlock(definition.width) if definition.rendering else ColumnBlock(2 * definition.width, is_embedding=False)
        for definition in definitions
    ]


def pool_rows(model_input: ModelInput, sequences: FeatureSequences) -> Vectors:
    """Return the columns [drawing, column] of `model_input`, whose rows are the only array of `sequences`."""
    (rows,) = sequences.arrays
    last_rows = rows[sequences.starts + sequences.counts - 1]
    if model_input.definition.rendering:
        return normalize_rows(last_rows)
    means = np.add.reduceat(rows, sequences.starts, dtype=np.float64) / sequences.counts[:, None]
    return np.hstack([means, last_rows], dtype=np.float32)


def read_blocks(snapshot: Snapshot, record: ModelRecord, drawings: pl.DataFrame) -> list[Vectors]:
    """Return the columns of each input of `record` for stored `drawings`."""
    blocks = []
    for model_input in record.inputs:
        frames = record.options.get_input_frames(model_input.definition)
        blocks.append(pool_rows(model_input, read_sequences(snapshot, [model_input], drawings, frames)))
    return blocks
