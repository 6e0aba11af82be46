"""A network as a graph of stages. Each stage sums linear terms, then applies max pooling and an activation.

A change propagates through a linear term without its constants, so terms have no bias. Each stage has its sums for a
blank image instead. Stage 0 is the image. This module does not import torch.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
IntPair = tuple[int, int]  # for y and x

PIECEWISE_LINEAR, SILU, GELU, HARDSWISH, SIGMOID, TANH = range(6)


class Activation(NamedTuple):
    """With `PIECEWISE_LINEAR`, negative values are multiplied by `slope`, and all are clipped to `low` and `high`."""

    kind: int = PIECEWISE_LINEAR
    slope: float = 1.0
    low: float = -np.inf
    high: float = np.inf


@dataclass(frozen=True)
class Convolution:
    """A convolution of the stage `source`. A linear layer is one whose kernel and stride cover the whole map."""

    source: int
    weight: Float32Array | str  # [output, input * y * x], or its name among the network's weights
    kernel: IntPair
    stride: IntPair
    padding: IntPair
    dilation: IntPair
    input_scale: Float32Array  # of each input channel; a source with one channel feeds all of them
    scale: Float32Array  # of each output channel
    first_channel: int = 0  # the stage's channel that receives the first output

    @property
    def multiply_adds(self) -> float:
        """The number of multiply-adds for each input value."""
        return float(len(self.scale) * np.prod(self.kernel) / np.prod(self.stride))


@dataclass(frozen=True)
class Resampling:
    """Maps each channel of `source` to `scale * y_matrix @ map @ x_matrix.T`: a copy, average or interpolation."""

    source: int
    y_matrix: Float32Array
    x_matrix: Float32Array
    scale: Float32Array
    first_channel: int = 0


Term = Convolution | Resampling


@dataclass(frozen=True)
class Stage:
    terms: list[Term]
    blank_sums: Float32Array  # [y, x, channel]
    blank_outputs: Float32Array
    activation: Activation = field(default_factory=Activation)
    windows: tuple[NDArray[np.int64], ...] = ()  # of max pooling: each output's [start, stop) along y, and along x


@dataclass(frozen=True)
class StageGraph:
    """The last stage is the network's output.

    In deep layers a stroke changes nearly every value, so a map has fewer non-zero values than changes. The stages in
    `full_stages` therefore emit their full map instead of changes, and their consumers are reset for each frame.
    """

    stages: list[Stage]
    full_stages: frozenset[int]

    def reads_full_maps(self, stage: Stage) -> bool:
        return any(term.source in self.full_stages for term in stage.terms)
