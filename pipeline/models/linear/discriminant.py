"""Linear discriminant analysis and ridge regression from sufficient statistics, in numpy.

The statistics of disjoint sets of vectors add up, so tasks can compute them in parallel, and cross-validation can
subtract a fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from pipeline.drawing import Floats, Indices

Vectors = NDArray[np.floating]

ABSENT_CLASS_LOGIT = -1e9
VARIANCE_PRIOR_COUNT = 5  # the weight, in examples, of the guess that half of the variance is within classes

NAME_LOGIT_SCALE = 100  # of the cosine similarity with a name, as in CLIP
MIN_NAME_RELEVANCE = 0.2  # less relevant names are ignored

# These were selected on TU-Berlin's validation sketches, with CLIP and 1 to 16 examples of some or all classes.
NAME_PRIOR_COUNT = 5  # the weight, in examples, of the class mean that a name predicts
EXAMPLE_LOGIT_SCALE = 1 / 7  # of the discriminant, where it is added to the similarity with a name


class ColumnBlock(NamedTuple):
    """The adjacent columns of one feature set. Those of an embedding share one scale; others each have their own."""

    width: int
    is_embedding: bool = True


class LinearClassifier(NamedTuple):
    """An affine map with `weights` [column, class] and `bias` [class]. A regression has one class."""

    weights: Floats
    bias: Floats

    def compute_logits(self, vectors: Vectors) -> Floats:
        return vectors @ self.weights + self.bias


@dataclass(frozen=True)
class ClassStatistics:
    """The `counts` [class] and `sums` [class, column] of labelled vectors, and the sum of their outer products."""

    counts: Floats
    sums: Floats
    scatter: Floats

    @classmethod
    def from_vectors(cls, vectors: Vectors, labels: Indices, class_count: int) -> Self:
        """Return the statistics of `vectors` [example, column], whose `labels` are below `class_count`."""
        values = vectors.astype(np.float64)
        sums = np.zeros((class_count, values.shape[1]))
        np.add.at(sums, labels, values)
        return cls(np.bincount(labels, minlength=class_count).astype(np.float64), sums, values.T @ values)

    def __add__(self, other: Self) -> "ClassStatistics":
        return ClassStatistics(self.counts + other.counts, self.sums + other.sums, self.scatter + other.scatter)

    def __sub__(self, other: Self) -> "ClassStatistics":
        return ClassStatistics(self.counts - other.counts, self.sums - other.sums, self.scatter - other.scatter)

    def compute_means(self) -> Floats:
        """Return each class's mean, or zeros for a class without examples."""
        return self.sums / np.maximum(self.counts, 1)[:, None]

    def compute_within_scatter(self) -> Floats:
        """Return the sum of the outer products of each vector's difference from its class mean."""
        return self.scatter - self.sums.T @ self.compute_means()


def normalize_rows(vectors: Vectors) -> NDArray[np.float32]:
    """Return `vectors` scaled to unit length. A row of zeros stays."""
    values = vectors.astype(np.float32)
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)


def fit_discriminant(
    statistics: ClassStatistics,
    blocks: Sequence[ColumnBlock] = (),
    shrinkage: float = 1,
    name_vectors: Vectors | None = None,
) -> LinearClassifier:
    """Fit Gaussian classes with a shared covariance and equal priors. The logits are only roughly calibrated.

    Args:
        statistics: Those of the training vectors.
        blocks: The feature sets that the columns belong to. Default: one embedding.
        shrinkage: The weight of the diagonal prior on a block's covariance, in examples for each of its columns.
        name_vectors: The text embedding [class, column] of each class's name, with zeros in the columns of feature
            sets without one. Without it, a class that has no example gets `ABSENT_CLASS_LOGIT`.
    """
    has_examples = statistics.counts > 0
    relevance = 0.0 if name_vectors is None else estimate_name_relevance(statistics, name_vectors)
    if name_vectors is None or not relevance:
        weights, bias = _solve_discriminant(statistics, blocks, shrinkage, _centre_means(statistics))
        # The errors of the estimated means make the discriminant overconfident, the more the fewer examples.
        temperature = np.sqrt(len(weights)) * (1 + 2 * has_examples.sum() / statistics.counts.sum())
        return LinearClassifier(weights / temperature, np.where(has_examples, bias / temperature, ABSENT_CLASS_LOGIT))
    name_weights = relevance * NAME_LOGIT_SCALE * name_vectors.T.astype(np.float64)
    if not has_examples.any():
        return LinearClassifier(name_weights, np.zeros(len(name_vectors)))
    offsets = _shrink_towards_names(_centre_means(statistics), statistics.counts, name_vectors, relevance)
    weights, bias = _solve_discriminant(statistics, blocks, shrinkage, offsets)
    # Examples of only some classes say little about how those differ from the others.
    coverage = has_examples.mean() ** 2
    scale = coverage * EXAMPLE_LOGIT_SCALE
    temperature = 1 + 2 * coverage  # the two terms largely repeat each other's evidence
    return LinearClassifier((scale * weights + name_weights) / temperature, scale * bias / temperature)


def estimate_name_relevance(statistics: ClassStatistics, name_vectors: Vectors) -> float:
    """Return how far above chance the class means are most similar to their own names, from 0 to 1."""
    (classes,) = np.nonzero(statistics.counts)
    correct_count = ((statistics.sums[classes] @ name_vectors.T).argmax(1) == classes).sum()
    # Classes without examples need their names, so these are trusted until a few examples contradict them.
    prior_count = min(len(name_vectors) - len(classes), 2)
    accuracy = (correct_count + prior_count) / (len(classes) + prior_count)
    chance = 1 / len(name_vectors)
    relevance = float((accuracy - chance) / (1 - chance))
    return relevance if relevance >= MIN_NAME_RELEVANCE else 0.0


def _compute_centre(statistics: ClassStatistics) -> Floats:
    return statistics.compute_means()[statistics.counts > 0].mean(0)


def _centre_means(statistics: ClassStatistics) -> Floats:
    """Return each class mean's offset from the mean of them all, or zeros for a class without examples."""
    return (statistics.compute_means() - _compute_centre(statistics)) * (statistics.counts > 0)[:, None]


def _solve_discriminant(
    statistics: ClassStatistics, blocks: Sequence[ColumnBlock], shrinkage: float, offsets: Floats
) -> LinearClassifier:
    """Return the log likelihoods, up to a constant, of classes whose means are at `offsets` from the centre."""
    weights = _solve_positive(_estimate_covariance(statistics, blocks, shrinkage), offsets.T)
    return LinearClassifier(weights, -((_compute_centre(statistics) + offsets / 2).T * weights).sum(0))


def _solve_positive(matrix: Floats, right_side: Floats) -> Floats:
    """Solve by Cholesky's method, which is accurate even if columns differ widely in scale. Overwrites `matrix`."""
    return cho_solve(cho_factor(matrix.T, overwrite_a=True), right_side)


def _shrink_towards_names(offsets: Floats, counts: Floats, name_vectors: Vectors, relevance: float) -> Floats:
    """Move the centred class means towards a multiple of the centred name vectors, the more the fewer examples."""
    has_examples = counts > 0
    names = name_vectors - name_vectors[has_examples].mean(0)
    slope = max(0, (names * offsets).sum() / max((names[has_examples] ** 2).sum(), 1e-12))
    prior_count = relevance * NAME_PRIOR_COUNT
    prior_weights = np.outer(prior_count / (counts + prior_count), name_vectors.any(0))
    return offsets + prior_weights * (slope * names - offsets)


def _estimate_covariance(statistics: ClassStatistics, blocks: Sequence[ColumnBlock], shrinkage: float) -> Floats:
    """Return the covariance within classes, shrunk towards a diagonal. It is defined even for one example a class."""
    covariance = statistics.compute_within_scatter()
    count = statistics.counts.sum()
    degrees_of_freedom = count - np.count_nonzero(statistics.counts)
    total_variances = (statistics.scatter.diagonal() - statistics.sums.sum(0) ** 2 / count) / max(count - 1, 1)
    variances = (covariance.diagonal() + VARIANCE_PRIOR_COUNT * total_variances / 2) / (
        degrees_of_freedom + VARIANCE_PRIOR_COUNT
    )
    prior_variances, widths = _pool_variances(variances, statistics, blocks)
    covariance[np.diag_indices_from(covariance)] += shrinkage * widths * prior_variances
    scales = (degrees_of_freedom + shrinkage * widths) ** -0.5
    covariance *= scales
    covariance *= scales[:, None]
    return covariance


def _pool_variances(
    variances: Floats, statistics: ClassStatistics, blocks: Sequence[ColumnBlock]
) -> tuple[Floats, Indices]:
    """Return each column's prior variance, which is positive, and the width of its block."""
    blocks = blocks or [ColumnBlock(len(variances))]
    widths = np.array([block.width for block in blocks])
    parts = zip(blocks, np.split(variances, widths.cumsum()[:-1]), strict=True)
    pooled = np.concatenate([np.full_like(part, part.mean()) if block.is_embedding else part for block, part in parts])
    # A constant column has only rounding error for a variance. A large prior variance gives it no weight.
    mean_squares = statistics.scatter.diagonal()[: len(pooled)] / statistics.counts.sum()
    return np.where(pooled > 1e-10 * mean_squares, pooled, 1 + mean_squares), np.repeat(widths, widths)


def fit_ridge(statistics: ClassStatistics, blocks: Sequence[ColumnBlock], shrinkage: float) -> LinearClassifier:
    """Fit the last column of the vectors from the others, given `statistics` with one class.

    The penalty of a weight is `shrinkage` times its column's variance times the width of its block, so that each
    feature set starts with equal influence.
    """
    scatter = statistics.compute_within_scatter()
    (means,) = statistics.compute_means()
    variances, widths = _pool_variances(scatter.diagonal()[:-1] / statistics.counts[0], statistics, blocks)
    weights = _solve_positive(scatter[:-1, :-1] + np.diag(shrinkage * widths * variances), scatter[:-1, -1:])
    return LinearClassifier(weights, means[-1] - means[:-1] @ weights)
