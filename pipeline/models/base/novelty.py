"""The novelty of a sketch: the fraction of validation drawings on which the model is more confident."""

import numpy as np
from numpy.typing import NDArray

QUANTILE_COUNT = 200


def _compute_uncertainty(probabilities: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return the log probability of all classes but the top one. Unlike 1 - max, their sum does not round to 0."""
    return np.log(np.sort(probabilities.astype(np.float64), axis=1)[:, :-1].sum(1) + 1e-300)


def fit_novelty_quantiles(probabilities: NDArray[np.floating]) -> list[float] | None:
    """Return quantiles of the uncertainty in the `probabilities` of validation drawings, or None if there are none."""
    if not len(probabilities):
        return None
    return np.quantile(_compute_uncertainty(probabilities), np.linspace(0, 1, QUANTILE_COUNT + 1)).round(5).tolist()


def compute_novelty(probabilities: NDArray[np.floating], quantiles: list[float] | None) -> list[float] | list[None]:
    """Return the novelty, from 0 to 1, of each row of `probabilities`, or None for each without `quantiles`."""
    if quantiles is None:
        return [None] * len(probabilities)
    return np.interp(_compute_uncertainty(probabilities), quantiles, np.linspace(0, 1, len(quantiles))).tolist()
