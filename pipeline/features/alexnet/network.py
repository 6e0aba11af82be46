"""AlexNet up to fc7 as a torch module."""

from collections import OrderedDict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from pipeline.engines.normalization import RgbNetworkAdapter, assign_weights
from pipeline.features.alexnet.architecture import CONVOLUTIONS, FC6_INPUT_DIM, MEAN, OUTPUT_DIM, SHAPES, STD


class _OptionalAdaptivePool(nn.AdaptiveAvgPool2d):
    """Skips pooling where it is the identity, as at 224 pixels, because ONNX has no adaptive pooling."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps if maps.shape[-1] == self.output_size else super().forward(maps)


def build_alexnet(weights: Mapping[str, object], dropout: float) -> nn.Module:
    """Build the network with torchvision's layer names, so that torchvision can load its state dict."""
    with torch.device("meta"):
        features = nn.Sequential()
        for spec in CONVOLUTIONS:
            features.append(nn.Conv2d(spec.in_channels, spec.out_channels, spec.kernel_size, spec.stride, spec.padding))
            features.append(nn.ReLU(True))
            if spec.is_pooled:
                features.append(nn.MaxPool2d(3, 2))
        classifier = nn.Sequential()
        for input_dim in (FC6_INPUT_DIM, OUTPUT_DIM):
            classifier.extend([nn.Dropout(dropout), nn.Linear(input_dim, OUTPUT_DIM), nn.ReLU(True)])
    layers = OrderedDict(
        features=features, avgpool=_OptionalAdaptivePool(6), flatten=nn.Flatten(), classifier=classifier
    )
    network = assign_weights(nn.Sequential(layers), {name: weights[name] for name in SHAPES})
    return RgbNetworkAdapter(network, MEAN, STD)
