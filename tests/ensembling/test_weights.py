import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from pipeline.ensembling.weights import fit_ensemble_weights, join_members, select_candidate


@given(st.integers(0, 999))
def test_weights_beat_every_member_and_ignore_noise(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(5, size=2000)
    members = log_softmax(rng.normal(size=(2000, 5, 3)) + np.eye(5)[labels][..., None] * [2, 1, 0], axis=1)
    weights = fit_ensemble_weights(members, labels)
    likelihoods = [join_members(members, candidate)[range(2000), labels].mean() for candidate in (weights, *np.eye(3))]
    assert np.argmax(likelihoods) == 0
    assert weights == pytest.approx([2, 1, 0], abs=0.3)


@pytest.mark.parametrize(
    ("error_counts", "expected"), [([0, 0, 0, 0, 0], 1), ([9, 2, 1, 0, 0], 0.3), ([9, 9, 9, 3, 0], 0)]
)
def test_prefix_weight_is_largest_that_costs_one_drawing_in_thousand(error_counts, expected):
    candidates = np.log(np.tile([[0.9, 0.8], [0.1, 0.2]], (5, 2000, 1, 1)))
    for candidate, count in zip(candidates, error_counts, strict=True):
        candidate[:count] = candidate[:count, ::-1]
    selected, prefix_weight = select_candidate(candidates, np.zeros(2000, int))
    assert prefix_weight == expected
    assert (selected[:, 0, 0] < selected[:, 1, 0]).sum() <= 2
