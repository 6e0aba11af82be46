"""The `alexnet` feature type: AlexNet's fc7 for each frame."""

from typing import TYPE_CHECKING

from pipeline.errors import UsageError
from pipeline.features.alexnet import architecture
from pipeline.features.base import NetworkFeatureType
from pipeline.features.weights import convert_state_dict, create_seeded_layers, select_tensors
from pipeline.io.tensors import Tensors

if TYPE_CHECKING:
    from torch import nn

MIN_SIZE = 63


class AlexNetFeatures(NetworkFeatureType):
    seconds_per_frame = 1 / 150

    def get_output_dim(self, weights: Tensors, size: int) -> int:
        if size < MIN_SIZE:
            raise UsageError(f"AlexNet needs images of at least {MIN_SIZE} pixels a side, not {size}")
        return architecture.OUTPUT_DIM

    def load_pretrained_weights(self) -> Tensors:
        from torchvision.models import AlexNet_Weights

        return convert_state_dict(AlexNet_Weights.IMAGENET1K_V1.get_state_dict(check_hash=True, weights_only=True))

    def create_seeded_weights(self) -> Tensors:
        return create_seeded_layers(architecture.SHAPES)

    def select_weights(self, state: Tensors) -> Tensors:
        return select_tensors(state, architecture.SHAPES, "torchvision's AlexNet")

    def build_network(self, weights: Tensors, size: int) -> "nn.Module":
        return self.build_trainable_network(weights, dropout=0)

    def build_trainable_network(self, weights: Tensors, dropout: float) -> "nn.Module":
        from pipeline.features.alexnet.network import build_alexnet

        return build_alexnet(weights, dropout)


FEATURE_TYPE = AlexNetFeatures
