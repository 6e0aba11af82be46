"""The layer sizes and input normalisation of torchvision's AlexNet, up to fc7."""

from typing import NamedTuple

MEAN = 0.485, 0.456, 0.406
STD = 0.229, 0.224, 0.225
FC6_INPUT_DIM = 256 * 6 * 6
OUTPUT_DIM = 4096


class ConvolutionSpec(NamedTuple):
    name: str
    in_channels: int
    out_channels: int
    kernel_size: int
    stride: int
    padding: int
    is_pooled: bool  # by a 3x3 maximum with stride 2


CONVOLUTIONS = (
    ConvolutionSpec("features.0", 3, 64, 11, 4, 2, True),
    ConvolutionSpec("features.3", 64, 192, 5, 1, 2, True),
    ConvolutionSpec("features.6", 192, 384, 3, 1, 1, False),
    ConvolutionSpec("features.8", 384, 256, 3, 1, 1, False),
    ConvolutionSpec("features.10", 256, 256, 3, 1, 1, True),
)

_WEIGHT_SHAPES: dict[str, tuple[int, ...]] = {
    **{spec.name: (spec.out_channels, spec.in_channels, spec.kernel_size, spec.kernel_size) for spec in CONVOLUTIONS},
    "classifier.1": (OUTPUT_DIM, FC6_INPUT_DIM),
    "classifier.4": (OUTPUT_DIM, OUTPUT_DIM),
}
SHAPES = {
    name: shape
    for layer, weight_shape in _WEIGHT_SHAPES.items()
    for name, shape in [(f"{layer}.weight", weight_shape), (f"{layer}.bias", weight_shape[:1])]
}
