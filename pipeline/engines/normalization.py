"""Converts the rasteriser's intensities to the normalised RGB input of networks that were trained on photographs."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn


class RgbNormalization(nn.Module):
    """Maps an intensity to `(1 - intensity / 255 - mean) / std` in each of three channels."""

    scale: Tensor
    shift: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        means, stds = (torch.tensor(values, dtype=torch.float32).view(1, -1, 1, 1) for values in (mean, std))
        self.register_buffer("scale", -1 / (255 * stds), persistent=False)
        self.register_buffer("shift", (1 - means) / stds, persistent=False)

    def forward(self, intensity: Tensor) -> Tensor:
        return torch.addcmul(self.shift, intensity, self.scale).contiguous(memory_format=torch.channels_last)


class RgbNetworkAdapter(nn.Module):
    """Makes `network`, which takes normalised RGB images, take intensities. `dropout` applies to its output."""

    def __init__(self, network: nn.Module, mean: Sequence[float], std: Sequence[float], dropout: float = 0) -> None:
        super().__init__()
        self.normalization = RgbNormalization(mean, std)
        self.network = network
        self.dropout = nn.Dropout(dropout)

    def forward(self, intensity: Tensor) -> Tensor:
        return self.dropout(self.network(self.normalization(intensity)))


def assign_weights(network: nn.Module, weights: Mapping[str, object]) -> nn.Module:
    """Replace the parameters and buffers of `network` by copies of the arrays in `weights`, and return it."""
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()}, assign=True)
    return network
