"""Fitting the members' weights on validation drawings. Their sum acts as a temperature, so this also calibrates."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from pipeline.drawing import Indices
from pipeline.models.base.prefix_weight import CANDIDATE_WEIGHTS, select_prefix_weight
from pipeline.store.snapshot import Snapshot

if TYPE_CHECKING:
    from pipeline.models.base.model import Model

LogProbabilities = NDArray[np.float32]  # [example, class, member]

REGULARIZATION = 4  # towards equal weights; with few validation errors, the weights would grow without bound


def predict_candidates(snapshot: Snapshot, drawings: pl.DataFrame, *members: "Model") -> NDArray[np.float32]:
    """Return `LogProbabilities` for each candidate prefix weight, or only one if no member has prefix classes."""
    outputs = []
    for member in members:
        candidates = member.predict_candidates(member.read_data(snapshot, drawings))
        outputs.append(np.stack([member.calibrate(output).clamp(min=1e-30).log().numpy() for output in candidates]))
    return np.stack(np.broadcast_arrays(*outputs), axis=3)


def select_candidate(candidates: NDArray[np.float32], labels: Indices) -> tuple[LogProbabilities, float]:
    """Return the log probabilities under the best prefix weight, and that weight."""
    if len(candidates) == 1:
        return candidates[0], 0.0
    predictions = (candidates @ fit_ensemble_weights(candidates[-1], labels)).argmax(2)
    prefix_weight = select_prefix_weight((predictions == labels).sum(1), len(labels))
    return candidates[CANDIDATE_WEIGHTS.index(prefix_weight)], prefix_weight


def join_members(log_probabilities: LogProbabilities, weights: np.ndarray) -> np.ndarray:
    """Return the ensemble's log probabilities, as [example, class]."""
    return log_softmax(log_probabilities @ weights, axis=1)


def fit_ensemble_weights(log_probabilities: LogProbabilities, labels: Indices) -> np.ndarray:
    """Return the non-negative weights that minimise the regularised log loss."""
    examples = np.arange(len(labels))
    member_count = log_probabilities.shape[2]
    equal_weights = np.full(member_count, 1 / member_count)
    label_sums = log_probabilities[examples, labels].sum(0, np.float64)

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        joined = join_members(log_probabilities, weights)
        offset = weights - equal_weights
        loss = REGULARIZATION * offset @ offset - joined[examples, labels].sum()
        return loss, 2 * REGULARIZATION * offset + np.tensordot(np.exp(joined), log_probabilities, 2) - label_sums

    return minimize(compute_loss_and_gradient, equal_weights, jac=True, bounds=[(0, None)] * member_count).x
