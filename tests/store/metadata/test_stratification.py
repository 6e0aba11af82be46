import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.store.metadata.stratification import apportion_counts, balance_groups, interleave_splits

RATIOS = [(0.57, 0.18, 0.25), (0.7, 0.15, 0.15), (0.8, 0, 0.2), (0.98, 0.01, 0.01)]
label_sizes = st.lists(st.integers(0, 3) | st.integers(0, 200), min_size=1, max_size=60)


@settings(max_examples=200)
@given(label_sizes, st.sampled_from(RATIOS))
def test_counts_match_ratios_within_each_label_and_overall(sizes, ratios):
    sizes, ratios = np.array(sizes), np.array(ratios)
    existing = np.zeros((len(sizes), 3))
    counts = apportion_counts(existing, sizes, ratios)
    assert counts.sum(1).tolist() == sizes.tolist()
    assert np.abs(counts - np.outer(sizes, ratios)).max() < 1
    assert np.abs(counts.sum(0) - sizes.sum() * ratios).max() < 2
    labels = np.repeat(np.arange(len(sizes)), sizes)
    cells = np.bincount(3 * labels + interleave_splits(existing, counts, ratios), minlength=counts.size)
    assert cells.tolist() == counts.ravel().tolist()


@pytest.mark.parametrize("label_count", [1, 2, 50, 1000])
def test_single_additions_converge_to_the_ratios(label_count):
    ratios = np.array(RATIOS[0])
    counts = np.zeros((label_count, 3))
    for label in np.random.default_rng(0).integers(label_count, size=400):
        counts += apportion_counts(counts, np.eye(1, label_count, label, np.int64)[0], ratios)
    assert np.abs(counts.sum(0) - 400 * ratios).max() <= 2
    assert np.abs(counts - np.outer(counts.sum(1), ratios)).max() < 2


@pytest.mark.parametrize("ratios", RATIOS[:3])
@pytest.mark.parametrize("label_count", [2, 100, 300, 100_000])
def test_groups_match_ratios_for_any_number_of_labels(ratios, label_count):
    rng = np.random.default_rng(0)
    sizes = np.sort(rng.integers(5, 20, 100))[::-1]
    labels = np.unique(rng.integers(label_count, size=sizes.sum()), return_inverse=True)[1]
    groups = [np.unique(group, return_counts=True) for group in np.split(labels, sizes.cumsum()[:-1])]
    choices = balance_groups(groups, np.zeros((3, labels.max() + 1)), np.array(ratios))
    assert np.bincount(choices, sizes, 3) / sizes.sum() == pytest.approx(ratios, abs=0.02)


def test_groups_of_one_label_each_are_stratified():
    groups = [(np.array([index // 10]), np.array([5])) for index in range(20)]
    choices = balance_groups(groups, np.zeros((3, 2)), np.array([0.6, 0.2, 0.2]))
    assert np.bincount(choices[:10]).tolist() == np.bincount(choices[10:]).tolist() == [6, 2, 2]
