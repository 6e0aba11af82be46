"""The network of `points`. One branch convolves the path over time, and the other over a spatial grid.

The names of submodules are the keys of stored weights.
"""

import copy
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from pipeline.models.points import path

GRID_SIZE = 12  # cells on each side
CELL_CHANNELS = 16
EMBEDDING_DIM = 256


def _build_convolution(
    in_channels: int, out_channels: int, kernel: tuple[int, int], stride: int = 1, relu: bool = True
) -> nn.Sequential:
    """A path is a feature map with one row, because CPUs convolve maps faster than sequences."""
    convolution = nn.Conv2d(in_channels, out_channels, kernel, stride, (kernel[0] // 2, kernel[1] // 2), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), *([nn.ReLU(True)] if relu else []))


class _GlobalResidualBlock(nn.Module):
    """A residual block whose input includes the maximum over the whole path."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _build_convolution(channels, channels, (1, 3), relu=False)
        self.second = _build_convolution(channels, channels, (1, 3), relu=False)
        self.whole = nn.Linear(channels, channels)

    def forward(self, states: Tensor) -> Tensor:
        hidden = self.first(states) + self.whole(states.amax((2, 3)))[..., None, None]
        return (states + self.second(hidden.relu_())).relu_()


class PointsNetwork(nn.Module):
    def __init__(self, class_count: int, hidden: int, dropout: float) -> None:
        super().__init__()
        stem_channels = hidden // 3
        grid_channels = 2 * stem_channels
        self.stem = _build_convolution(path.FEATURE_COUNT, stem_channels, (1, 5))
        self.in_time = nn.Sequential(
            _build_convolution(stem_channels, hidden // 2, (1, 3), stride=2),
            _GlobalResidualBlock(hidden // 2),
            _build_convolution(hidden // 2, hidden, (1, 3), stride=2),
            _GlobalResidualBlock(hidden),
        )
        self.to_cells = nn.Linear(stem_channels, CELL_CHANNELS)
        self.in_space = nn.Sequential(
            _build_convolution(CELL_CHANNELS, hidden // 4, (3, 3)),
            _build_convolution(hidden // 4, hidden // 2, (3, 3), stride=2),
            _build_convolution(hidden // 2, hidden // 2, (3, 3)),
            _build_convolution(hidden // 2, grid_channels, (3, 3), stride=2),
            _build_convolution(grid_channels, grid_channels, (3, 3)),
        )
        self.embed = nn.Sequential(
            nn.Linear(2 * (hidden + grid_channels), EMBEDDING_DIM),
            nn.LayerNorm(EMBEDDING_DIM),
            nn.ReLU(),
            nn.Dropout(dropout),
        )
        self.finished = nn.Linear(EMBEDDING_DIM, class_count)
        self.unfinished = nn.Linear(EMBEDDING_DIM, class_count)

    def forward(self, segments: Tensor) -> Tensor:
        """Return the logits of each class as a complete drawing, followed by those of each as a prefix."""
        states = self.stem(segments[:, None].permute(0, 3, 1, 2))
        cells = _compute_cell_weights(segments) @ self.to_cells(states[:, :, 0].transpose(1, 2))
        grid = cells.reshape(-1, GRID_SIZE, GRID_SIZE, CELL_CHANNELS).permute(0, 3, 1, 2)
        branches = (self.in_time(states), self.in_space(grid))
        pooled = [values for branch in branches for values in (branch.amax((2, 3)), branch.mean((2, 3)))]
        embedding = self.embed(torch.cat(pooled, 1))
        return torch.cat([self.finished(embedding), self.unfinished(embedding)], 1)

    def fuse_batch_norms(self) -> Self:
        """Return a copy for inference, with each batch norm folded into its convolution."""
        network = copy.deepcopy(self).eval()
        for layer in list(network.modules()):
            if isinstance(layer, nn.Sequential) and isinstance(layer[0], nn.Conv2d):
                layer[0] = fuse_conv_bn_eval(layer[0], layer.pop(1))  # type: ignore[arg-type]
        return network


def _compute_cell_weights(segments: Tensor) -> Tensor:
    """Return the bilinear weight of each segment's ink in each cell, as [drawing, cell, segment]."""
    positions = (segments[..., path.POSITION].transpose(1, 2)[:, :, None] + 1) * ((GRID_SIZE - 1) / 2)
    weights = (1 - (positions - torch.arange(GRID_SIZE, device=segments.device)[:, None]).abs()).relu()
    ink = (1 - segments[..., path.PEN_UP_FRACTION]) * (segments[..., path.PATH_LENGTH].exp() - 0.8)
    return ((weights[:, 1] * ink.transpose(1, 2))[:, :, None] * weights[:, 0, None]).flatten(1, 2)
