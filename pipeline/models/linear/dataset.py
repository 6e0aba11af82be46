"""The one pass of `train linear` over the stored features.

Tasks sum the statistics of the training vectors, and return the vectors of a bounded sample for validation. So memory
for features does not depend on the number of drawings.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.drawing import Floats, Indices
from pipeline.models.base.closed_form import FitContext
from pipeline.models.base.record import ModelRecord
from pipeline.models.base.targets import encode_targets
from pipeline.models.linear.discriminant import ClassStatistics, Vectors
from pipeline.models.linear.vectors import describe_blocks, read_blocks
from pipeline.store.snapshot import Snapshot

MIN_VAL_DRAWINGS = 200  # with fewer, the training drawings are cross-validated too
MAX_SAMPLE_VECTORS = 5000
MAX_SAMPLE_LOGITS = 2**22  # vectors times classes
FOLD_COUNT = 5
VAL_FOLD = FOLD_COUNT  # the fold of validation drawings, which are not in the statistics

VALUES_PER_TASK = 2**24  # vectors times columns
DRAWINGS_PER_READ = 1024
# Estimates for one core, which decide whether Ray is started.
DRAWINGS_PER_SECOND = 20_000
PRODUCTS_PER_SECOND = 2e10


class Fold(NamedTuple):
    """Held-out `vectors` and their `targets`, and the `statistics` of the training vectors without them."""

    statistics: ClassStatistics
    vectors: Vectors
    targets: Floats | Indices


@dataclass(frozen=True)
class Dataset:
    """The statistics of all training vectors, and a `sample` of examples with their `vectors`."""

    record: ModelRecord
    statistics: ClassStatistics
    sample: pl.DataFrame  # `target`, `fold` and `is_variant`
    vectors: Vectors

    @property
    def is_cross_validated(self) -> bool:
        return bool((self.sample["fold"] < VAL_FOLD).any())

    def iter_folds(self) -> Iterator[Fold]:
        """Yield each fold that can be scored. The variants of a held-out drawing are held out with it."""
        targets = self.sample["target"].to_numpy()
        for fold in self.sample["fold"].unique().sort():
            is_held_out = (self.sample["fold"] == fold).to_numpy()
            statistics = self.statistics
            if fold != VAL_FOLD:
                statistics -= _compute_statistics(self.record, self.vectors[is_held_out], targets[is_held_out])
            is_scored = is_held_out & ~self.sample["is_variant"].to_numpy()
            if fold != VAL_FOLD and self.record.classes:
                is_scored &= statistics.counts[targets] > 0  # a class's only examples say nothing about the final model
            if is_scored.any() and statistics.counts.any():
                yield Fold(statistics, self.vectors[is_scored], targets[is_scored])


def read_dataset(context: FitContext) -> Dataset:
    """Read each training and sampled validation drawing's vector once, in tasks."""
    record = context.record
    examples = _plan_examples(context).sort("row", maintain_order=True)
    width = sum(block.width for block in describe_blocks(record.inputs))
    chunks = list(enumerate(examples.iter_slices(max(1, VALUES_PER_TASK // width))))
    seconds = len(examples) * (1 / DRAWINGS_PER_SECOND + width**2 / PRODUCTS_PER_SECOND)
    vectors = [np.empty((0, width), np.float32)]
    statistics = _compute_statistics(record, vectors[0], np.empty(0, np.int64))
    # Adding in the order of the chunks makes the rounding independent of the executor.
    pending = {}
    for index, result in context.map_tasks(partial(_read_chunk, context.snapshot, record), chunks, seconds):
        pending[index] = result
        while len(vectors) - 1 in pending:
            chunk_statistics, chunk_vectors = pending.pop(len(vectors) - 1)
            statistics += chunk_statistics
            vectors.append(chunk_vectors)
    return Dataset(record, statistics, examples.drop_nulls("fold"), np.concatenate(vectors))


def _plan_examples(context: FitContext) -> pl.DataFrame:
    """Return the `row`, `n_strokes`, `target`, `fold` (null unless sampled) and `is_variant` of each vector to read."""
    record = context.record
    sample_size = min(MAX_SAMPLE_VECTORS, MAX_SAMPLE_LOGITS // max(len(record.classes), 1))
    val = _encode_drawings(context.val, record)
    if record.classes:
        val = val.filter(pl.col("target") >= 0)
    val = val.sample(min(len(val), sample_size), seed=record.options.seed)
    train = _encode_drawings(context.train, record)
    training_sample_size = math.ceil(sample_size / len(context.variant_rows)) if len(val) < MIN_VAL_DRAWINGS else 0
    folds = _assign_folds(context, train, training_sample_size)
    variants = [
        train.with_columns(row=rows, fold=folds, is_variant=index > 0)
        for index, rows in enumerate(context.variant_rows)
    ]
    return pl.concat([*variants, val.with_columns(fold=VAL_FOLD, is_variant=False)], how="vertical_relaxed")


def _encode_drawings(drawings: pl.DataFrame, record: ModelRecord) -> pl.DataFrame:
    column = record.options.target_column
    targets = encode_targets(drawings, column, record.classes) if record.classes else drawings[column].cast(pl.Float64)
    return drawings.select("row", "n_strokes").with_columns(target=pl.Series(targets))


def _assign_folds(context: FitContext, train: pl.DataFrame, sample_size: int) -> pl.Series:
    """Return a fold for `sample_size` random training drawings, and null for the others.

    Folds are by writer if the store has enough, and otherwise stratified by the target.
    """
    order = np.random.default_rng(context.record.options.seed).permutation(len(train))
    ranks = train.select(pl.struct("target", order=pl.Series(order)).rank("ordinal")).to_series()
    if sample_size and "writer" in context.snapshot.drawing_user_columns:
        writers = context.snapshot.scan_table("drawings").select("id", "writer")
        joined = context.train.lazy().select("id").join(writers, on="id", how="left", maintain_order="left").collect()
        if joined["writer"].n_unique() >= FOLD_COUNT:
            ranks = joined["writer"].rank("dense").fill_null(0)
    return pl.select(pl.when(pl.Series(order < sample_size)).then(ranks % FOLD_COUNT)).to_series()


def _read_chunk(
    snapshot: Snapshot, record: ModelRecord, chunk: tuple[int, pl.DataFrame]
) -> tuple[int, tuple[ClassStatistics, Vectors]]:
    """Return the index of the chunk, the statistics of its training vectors, and its sampled vectors."""
    index, examples = chunk
    batches = examples.iter_slices(DRAWINGS_PER_READ)
    vectors = np.vstack([np.hstack(read_blocks(snapshot, record, batch)) for batch in batches])
    is_training = examples["fold"].ne_missing(VAL_FOLD).to_numpy()
    statistics = _compute_statistics(record, vectors[is_training], examples["target"].to_numpy()[is_training])
    return index, (statistics, vectors[examples["fold"].is_not_null().to_numpy()])


def _compute_statistics(record: ModelRecord, vectors: Vectors, targets: Floats | Indices) -> ClassStatistics:
    """A regression's target is the last column of its statistics."""
    if record.classes:
        return ClassStatistics.from_vectors(vectors, targets.astype(np.int64), len(record.classes))
    return ClassStatistics.from_vectors(np.column_stack([vectors, targets]), np.zeros(len(vectors), np.int64), 1)
