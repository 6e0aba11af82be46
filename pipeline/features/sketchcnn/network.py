"""Sketch-a-Net (Yu et al. 2015): one network for each scale, with their outputs concatenated."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

SIZE = 256


class SketchANet(nn.Module):
    def __init__(self, scales: Sequence[int], channels: int, hidden: int, dropout: float = 0) -> None:
        super().__init__()
        self.sizes = list(scales)
        self.register_buffer("scales", torch.tensor(scales))
        self.networks = nn.ModuleList(_build_scale_network(channels, hidden, dropout) for _ in scales)

    def forward(self, intensity: Tensor) -> Tensor:
        images = intensity / 255
        return torch.cat(
            [network(_blur_images(images, size)) for size, network in zip(self.sizes, self.networks, strict=True)], 1
        )


def _build_block(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, padding: int = 0, pool: bool = False
) -> list[nn.Module]:
    # Batch normalisation is not in the paper; without it the network needs hundreds of epochs.
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
    return [convolution, *[nn.MaxPool2d(3, 2)] * pool, nn.BatchNorm2d(out_channels), nn.ReLU(True)]


def _build_scale_network(channels: int, hidden: int, dropout: float) -> nn.Sequential:
    half = hidden // 2
    return nn.Sequential(
        *_build_block(channels, hidden // 8, 15, stride=3, pool=True),
        *_build_block(hidden // 8, hidden // 4, 5, pool=True),
        *_build_block(hidden // 4, half, 3, padding=1),
        *_build_block(half, half, 3, padding=1),
        *_build_block(half, half, 3, padding=1, pool=True),
        *_build_block(half, hidden, 7),
        nn.Dropout(dropout),
        *_build_block(hidden, hidden, 1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )


def _blur_images(images: Tensor, size: int) -> Tensor:
    """Downscale `images` to `size` pixels and upscale them again."""
    if size != SIZE and torch.onnx.is_in_onnx_export():  # ONNX cannot average windows of unequal size
        starts = np.arange(size) * SIZE // size
        stops = -(-np.arange(1, size + 1) * SIZE // size)
        windows = (starts[:, None] <= np.arange(SIZE)) & (np.arange(SIZE) < stops[:, None])
        averaging = torch.from_numpy(windows / windows.sum(1, keepdims=True)).float()
        return functional.interpolate(averaging @ images @ averaging.T, SIZE, mode="bilinear")
    if size != SIZE:
        downscaled = functional.interpolate(images.float(), size, mode="area")
        images = functional.interpolate(downscaled, images.shape[-1], mode="bilinear").to(images.dtype)
    return images.contiguous(memory_format=torch.channels_last)
