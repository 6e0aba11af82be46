"""One short unit vector for each drawing, so that a million drawings fit in memory."""

import numpy as np
import polars as pl

from pipeline.io.progress import show_progress
from pipeline.models.base.feature_rows import read_sequences
from pipeline.models.base.record import ModelInput
from pipeline.models.linear.discriminant import Vectors, normalize_rows
from pipeline.models.linear.vectors import pool_rows
from pipeline.store.features import commits
from pipeline.store.snapshot import Snapshot

MAX_DIMENSIONS = 512
SAMPLE_SIZE = 4096  # drawings from which the mean, the scales and the projection are estimated
BATCH_SIZE = 4096


def read_vectors(snapshot: Snapshot, name: str, drawings: pl.DataFrame) -> Vectors:
    """Return a centred float16 unit vector for each of `drawings`, from the feature set `name`."""
    definition = commits.require_extracted(snapshot, name, drawings).definition
    model_input = ModelInput(name=name, definition=definition)
    is_embedding = definition.rendering is not None

    def read_batch(batch: pl.DataFrame) -> Vectors:
        sequences = read_sequences(snapshot, [model_input], batch, 1 if is_embedding else definition.frames)
        return pool_rows(model_input, sequences)

    sample = read_batch(drawings.gather_every(-(-len(drawings) // SAMPLE_SIZE)))
    mean = sample.mean(0)
    # Features that are not an embedding have different units.
    scale = np.ones_like(mean) if is_embedding else 1 / np.where(np.ptp(sample, axis=0) > 0, sample.std(0), 1)
    basis = _find_principal_subspace((sample - mean) * scale) if len(mean) > MAX_DIMENSIONS else None
    vectors = np.empty((len(drawings), min(len(mean), MAX_DIMENSIONS)), np.float16)
    with show_progress("reading features", len(drawings), "drawings") as advance:
        for start in range(0, len(drawings), BATCH_SIZE):
            rows = (read_batch(drawings[start : start + BATCH_SIZE]) - mean) * scale
            vectors[start : start + BATCH_SIZE] = normalize_rows(rows if basis is None else rows @ basis)
            advance(len(rows))
    return vectors


def _find_principal_subspace(centred: Vectors) -> Vectors:
    """Return an orthonormal basis near the leading principal components, by one randomised power iteration."""
    probe = np.random.default_rng(0).standard_normal((len(centred), MAX_DIMENSIONS), np.float32)
    basis = np.linalg.qr(centred.T @ probe).Q
    return np.linalg.qr(centred.T @ (centred @ basis)).Q
