"""Phan and Nakagawa's context models and combination rules.

`single` is [stroke, class] for two classes. `pair` is [stroke - 1, 3]: both strokes of the first class, mixed,
or both of the second.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from pipeline.models.base.targets import UNLABELLED

RULES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {  # of equally accurate rules, the first is selected
    "product": torch.mul,
    "min": torch.minimum,
    "sum": torch.add,
    "max": torch.maximum,
}


def encode_pair_labels(labels: Tensor) -> Tensor:
    """Return the class of each pair of consecutive strokes, or `UNLABELLED` unless both have a class."""
    return torch.where((labels[:-1] >= 0) & (labels[1:] >= 0), labels[:-1] + labels[1:], UNLABELLED)


def compute_context_scores(single: Tensor, pair: Tensor) -> dict[str, Tensor]:
    """Return the preceding, succeeding and bidirectional scores. Normalising them would make all four rules equal."""

    def score_from_neighbour(neighbour: Tensor) -> Tensor:
        return pair[:, ::2] * neighbour + pair[:, 1:2] * neighbour.flip(1)

    padding = single.new_zeros(1, 2)
    preceding = torch.cat([padding, score_from_neighbour(single[:-1])])
    succeeding = torch.cat([score_from_neighbour(single[1:]), padding])
    bidirectional = preceding + succeeding if len(single) > 1 else single.clone()
    # A stroke without that neighbour falls back to the single-stroke classifier.
    preceding[0] = single[0]
    succeeding[-1] = single[-1]
    return {"PM": preceding, "SM": succeeding, "BM": bidirectional}


def apply_rule(rule: str, single: Tensor, context: Tensor) -> Tensor:
    """Combine `single` and `context` by one of `RULES`, and normalise the result."""
    scores = RULES[rule](single, context).clamp(min=1e-30)
    return scores / scores.sum(1, keepdim=True)
