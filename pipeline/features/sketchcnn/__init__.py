"""The `sketchcnn` feature type: the last layer of each scale of a single-channel Sketch-a-Net."""

from typing import TYPE_CHECKING

from pipeline.errors import UsageError, WeightsError
from pipeline.features.base import NetworkFeatureType
from pipeline.io.tensors import TRAINED_ON, Tensors

if TYPE_CHECKING:
    from torch import nn

SIZE = 256
_FIRST_WEIGHT = "networks.0.0.weight"  # [hidden / 8, channels, 15, 15]


class SketchCnnFeatures(NetworkFeatureType):
    weights_hint = "Give --weights a finished run of `pipeline train sketchcnn --channels 1`."
    seconds_per_frame = 1 / 150

    def get_default_size(self, weights: Tensors) -> int:
        return SIZE

    def select_weights(self, state: Tensors) -> Tensors:
        if "scales" not in state or _FIRST_WEIGHT not in state:
            raise WeightsError("it is not a sketchcnn run")
        if state[_FIRST_WEIGHT].shape[1] != 1:
            raise WeightsError("its input has six channels, and features need a run with --channels 1")
        return state

    def get_output_dim(self, weights: Tensors, size: int) -> int:
        if size != SIZE:
            raise UsageError(f"sketchcnn takes images of {SIZE} pixels a side, not {size}")
        return 8 * len(weights[_FIRST_WEIGHT]) * len(weights["scales"]) if weights else 0

    def build_network(self, weights: Tensors, size: int) -> "nn.Module":
        return self.build_trainable_network(weights, dropout=0)

    def build_trainable_network(self, weights: Tensors, dropout: float) -> "nn.Module":
        from pipeline.engines.normalization import assign_weights
        from pipeline.features.sketchcnn.network import SketchANet

        filter_count, channels = weights[_FIRST_WEIGHT].shape[:2]
        network = SketchANet(weights["scales"].tolist(), channels, 8 * filter_count, dropout)
        return assign_weights(network, {name: value for name, value in weights.items() if name != TRAINED_ON})


FEATURE_TYPE = SketchCnnFeatures
