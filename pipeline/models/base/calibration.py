"""Temperature scaling, which calibrates probabilities and changes no prediction."""

import torch
from torch import Tensor

TEMPERATURES = torch.logspace(-0.7, 0.7, 57)


def compute_log_probabilities(probabilities: Tensor) -> Tensor:
    """Return the logarithm of `probabilities`, which is finite even for 0."""
    return probabilities.clamp(min=1e-30).log()


def apply_temperature(probabilities: Tensor, temperature: float) -> Tensor:
    """Divide the logits of `probabilities` by `temperature`."""
    return (compute_log_probabilities(probabilities) / temperature).softmax(-1)


def compute_log_losses(probabilities: Tensor, labels: Tensor) -> Tensor:
    """Return the negative log probability of each row's label."""
    return -compute_log_probabilities(probabilities[torch.arange(len(labels)), labels])


def fit_temperature(batches: list[tuple[Tensor, Tensor]]) -> float:
    """Return the temperature with the least log loss on `batches` of probabilities and labels."""
    labelled = [(probabilities[labels >= 0], labels[labels >= 0]) for probabilities, labels in batches]
    # Without errors the optimum is a temperature of 0, which would be overconfident on new drawings.
    if all((probabilities.argmax(-1) == labels).all() for probabilities, labels in labelled):
        return 1.0

    def compute_loss(temperature: float) -> float:
        return sum(
            float(compute_log_losses(apply_temperature(probabilities, temperature), labels).sum())
            for probabilities, labels in labelled
        )

    return min(TEMPERATURES.tolist(), key=compute_loss)
