"""Dividing drawings or groups among splits, so that ratios hold overall and as far as possible within each label."""

import numpy as np
from numpy.typing import NDArray

from pipeline.drawing import Floats, Indices, concat_ranges

# The weight of the overall ratios against those within labels, in each pass over the groups.
OVERALL_WEIGHTS = (1, 10, 10)


def apportion_counts(existing: NDArray[np.number], new_counts: Indices, ratios: Floats) -> Indices:
    """Return how many of each label's `new_counts` go to each split, as [label, split].

    `existing` is [label, split], and `ratios` sum to 1. Each label gets its quota, rounded up or down. The rounding
    errors are carried from label to label, so that the totals match `ratios` even if every label has one drawing.
    """
    deficits = np.outer(existing.sum(1) + new_counts, ratios) - existing
    quotas = deficits.clip(0)
    quotas *= (new_counts / quotas.sum(1).clip(1e-12))[:, None]
    counts = np.floor(quotas + 1e-9).astype(np.int64)
    errors = (deficits - quotas).sum(0).tolist()
    remainders = new_counts - counts.sum(1)
    labels = np.flatnonzero(remainders)
    rounded_up = []
    for label, fractions in zip(labels.tolist(), (quotas - counts)[labels].tolist(), strict=True):
        errors = [error + fraction for error, fraction in zip(errors, fractions, strict=True)]
        candidates = [split for split, fraction in enumerate(fractions) if fraction > 1e-9]
        for split in sorted(candidates, key=errors.__getitem__, reverse=True)[: remainders[label]]:
            errors[split] -= 1
            rounded_up.append(label * len(ratios) + split)
    counts.flat[rounded_up] += 1
    return counts


def interleave_splits(existing: NDArray[np.number], counts: Indices, ratios: Floats) -> Indices:
    """Return a split for each new drawing, ordered by label. Within a label, the splits alternate by `ratios`."""
    labels, splits = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(ratios))
    positions = (concat_ranges(existing.astype(np.int64).ravel(), counts.ravel()) + 0.5) / ratios[splits]
    return splits[np.lexsort((-splits, positions.round(6), labels))]


def balance_groups(groups: list[tuple[Indices, Indices]], existing: Floats, ratios: Floats) -> list[int]:
    """Return a split or fold for each group, which is given as its labels and their counts.

    `existing` is [split, label]. Each group goes where it lowers the chi-squared distance from `ratios` most, and
    later passes reconsider it. A label that is too rare to be in every split counts only toward the overall sizes.
    """
    counts = existing.copy()
    totals = counts.sum(0)
    occurrences = totals.copy()
    for labels, group_counts in groups:
        totals[labels] += group_counts
        occurrences[labels] += 1
    expected = np.maximum(np.outer(ratios, totals), 1e-9)
    expected_sizes = expected.sum(1)
    label_weights = (occurrences >= np.count_nonzero(ratios)) / expected
    sizes = counts.sum(1)
    choices: list[int] = []
    for pass_index, overall_weight in enumerate(OVERALL_WEIGHTS):
        for index, (labels, group_counts) in enumerate(groups):
            size = group_counts.sum()
            if pass_index:
                counts[choices[index], labels] -= group_counts
                sizes[choices[index]] -= size
            increases = group_counts * (2 * (counts[:, labels] - expected[:, labels]) + group_counts)
            costs = (increases * label_weights[:, labels]).sum(1)
            costs += overall_weight * size * (2 * (sizes - expected_sizes) + size) / expected_sizes
            is_empty = (sizes == 0) & (ratios > 0)
            must_fill = is_empty.sum() >= (1 if pass_index else len(groups) - index)
            choice = int(np.where(is_empty if must_fill else ratios > 0, costs, np.inf).argmin())
            choices[index : index + 1] = [choice]
            counts[choice, labels] += group_counts
            sizes[choice] += size
    return choices
