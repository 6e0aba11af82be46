"""Chooses the unlabelled drawings that add most to the coverage of the feature space by labelled ones.

This is greedy facility location: a drawing is covered as well as its most similar labelled drawing covers it, and each
pick is the candidate that raises the total coverage most. So picks are typical of regions without labels, and differ
from each other.
"""

import numpy as np

from pipeline.auditing.vectors import BATCH_SIZE
from pipeline.drawing import Indices
from pipeline.models.linear.discriminant import Vectors

MAX_CANDIDATES = 4096  # a random sample of the unlabelled drawings; the kernel has this many rows and columns


def select_to_label(vectors: Vectors, candidates: Indices, labelled: Indices, count: int) -> Indices:
    """Return up to `count` of `candidates`, the most useful first. `candidates` and `labelled` index `vectors`."""
    sample = np.sort(np.random.default_rng(0).permutation(candidates)[: max(MAX_CANDIDATES, count)])
    if not len(sample):
        return sample
    sample_vectors = vectors[sample].astype(np.float32)
    coverage = np.zeros(len(sample), np.float32)
    for start in range(0, len(labelled), BATCH_SIZE):
        labelled_vectors = vectors[labelled[start : start + BATCH_SIZE]].astype(np.float32)
        coverage = np.maximum(coverage, (sample_vectors @ labelled_vectors.T).max(1))
    similarities = sample_vectors @ sample_vectors.T
    gains = np.maximum(similarities - coverage, 0).sum(1, dtype=np.float64)
    picks = []
    for _ in range(min(count, len(sample))):
        pick = int(gains.argmax())
        picks.append(pick)
        # Only the drawings that the pick covers better change the other candidates' gains.
        improved = np.flatnonzero(similarities[pick] > coverage)
        old = coverage[improved, None]
        new = similarities[pick, improved, None]
        gains -= (np.clip(similarities[improved], old, new) - old).sum(0)
        gains[pick] = -np.inf
        coverage[improved] = new[:, 0]
    return sample[picks]
