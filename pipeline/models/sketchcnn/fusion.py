"""Joint Bayesian fusion (Chen et al. 2012), with which Sketch-a-Net combines its scales.

A feature vector is its class's mean plus noise, both Gaussian. The similarity of two sketches is the log likelihood
ratio of sharing a mean to having independent means.
"""

from typing import Self

import torch
from torch import Tensor, nn

NEIGHBOUR_COUNT = 5
SHRINKAGE = 0.1  # of the noise's mean variance; there are about as many features as sketches


class JointBayesian(nn.Module):
    centre: Tensor
    axes: Tensor  # a basis in which the noise is white and the class means are uncorrelated
    spread: Tensor  # the variance of the class means along each axis
    gallery: Tensor  # the training sketches in that basis
    labels: Tensor

    def __init__(self, state: dict[str, Tensor]) -> None:
        super().__init__()
        for name in ("centre", "axes", "spread", "gallery", "labels"):
            self.register_buffer(name, state[name])

    @classmethod
    def fit(cls, features: Tensor, labels: Tensor) -> Self:
        """Fit the model to the `features` and class indices of the training sketches."""
        centre = features.mean(0)
        centred = (features - centre).double()
        means = torch.stack([centred[labels == label].mean(0) for label in range(int(labels.max()) + 1)])
        noise = (centred - means[labels]).T.cov(correction=0)
        noise += (SHRINKAGE * noise.diagonal().mean() + 1e-9) * torch.eye(len(noise))
        whitening = torch.linalg.inv(torch.linalg.cholesky(noise)).T
        _, singular_values, directions = torch.linalg.svd(means @ whitening, full_matrices=False)
        axes = (whitening @ directions.T).float()
        spread = (singular_values**2 / len(means)).float()
        gallery = (features - centre) @ axes
        return cls({"centre": centre, "axes": axes, "spread": spread, "gallery": gallery, "labels": labels})

    def compute_similarities(self, features: Tensor) -> Tensor:
        """Return the log likelihood ratio with each gallery sketch, up to a constant."""
        projected = (features - self.centre) @ self.axes
        cross = self.spread / (1 + 2 * self.spread)
        square = cross * self.spread / (2 + 2 * self.spread)
        return (projected * cross) @ self.gallery.T - (projected**2 @ square)[:, None] - self.gallery**2 @ square

    def forward(self, features: Tensor) -> Tensor:
        """Return logits: the mean similarity to each class's nearest sketches."""
        similarities = self.compute_similarities(features)
        groups = (similarities[:, self.labels == label] for label in range(int(self.labels.max()) + 1))
        means = [group.topk(min(NEIGHBOUR_COUNT, group.shape[1])).values.mean(1) for group in groups]
        return torch.stack(means, 1) / NEIGHBOUR_COUNT
