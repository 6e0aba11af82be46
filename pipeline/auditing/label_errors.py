"""Ranks given labels by how strongly a classifier that has not seen the drawing contradicts them."""

import operator
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from pipeline.auditing.vectors import BATCH_SIZE
from pipeline.drawing import Indices
from pipeline.models.linear.discriminant import ClassStatistics, Vectors, fit_discriminant

FOLD_COUNT = 10


class LabelScores(NamedTuple):
    suggestions: Indices  # the most probable other class
    margins: Vectors  # its logit minus that of the given label; NaN if the other folds lack the label


def score_labels(vectors: Vectors, labels: Indices, folds: Indices, class_count: int) -> LabelScores:
    """Score each labelled drawing with a linear discriminant that is fitted on the other folds.

    Args:
        vectors: A vector for each drawing.
        labels: Each drawing's class index, or -1 if it is unlabelled.
        folds: Each drawing's fold.
        class_count: The number of classes.
    """
    scores = LabelScores(np.zeros(len(labels), np.int64), np.full(len(labels), np.nan, np.float32))
    members = [np.flatnonzero((folds == fold) & (labels >= 0)) for fold in np.unique(folds[labels >= 0])]
    fold_statistics = [_sum_statistics(vectors, labels, indices, class_count) for indices in members]
    if len(members) < 2 or class_count < 2:
        return scores
    total = reduce(operator.add, fold_statistics)
    for indices, held_out in zip(members, fold_statistics, strict=True):
        statistics = total - held_out
        classifier = fit_discriminant(statistics)
        for batch in _split_batches(indices[statistics.counts[labels[indices]] > 0]):
            logits = classifier.compute_logits(vectors[batch].astype(np.float32))
            given = np.arange(len(batch)), labels[batch]
            given_logits = logits[given]
            logits[given] = -np.inf
            scores.suggestions[batch] = logits.argmax(1)
            scores.margins[batch] = logits.max(1) - given_logits
    return scores


def _sum_statistics(vectors: Vectors, labels: Indices, indices: Indices, class_count: int) -> ClassStatistics:
    batches = _split_batches(indices)
    parts = (
        ClassStatistics.from_vectors(vectors[batch].astype(np.float32), labels[batch], class_count) for batch in batches
    )
    return reduce(operator.add, parts)


def _split_batches(indices: Indices) -> Iterator[Indices]:
    return (indices[start : start + BATCH_SIZE] for start in range(0, len(indices), BATCH_SIZE))
