"""What a timm network adds to other image models: a classifier on an inner layer, and prefix classes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.drawing import InkBatch
from pipeline.models.base.images import ImageBatch, ImageModel
from pipeline.models.base.prefix_classes import PrefixClassModel
from pipeline.models.timm import TimmOptions

MIN_STATISTICS_BATCH_SIZE = 8


class _SmallBatchNorm(nn.BatchNorm1d):
    """Uses its running statistics if a worker's part of a batch is too small to estimate them."""

    def forward(self, features: Tensor) -> Tensor:
        if self.training and len(features) < MIN_STATISTICS_BATCH_SIZE:
            return functional.batch_norm(features, self.running_mean, self.running_var, self.weight, self.bias)
        return super().forward(features)


class TimmModel(ImageModel):
    options: TimmOptions

    def build_network(self) -> nn.ModuleDict:
        network = super().build_network()
        if self.options.layer:  # the outputs of an inner layer have no common scale, which slows training
            feature_dim = self.record.inputs[0].definition.width
            network["neck"] = nn.Sequential(_SmallBatchNorm(feature_dim), nn.Dropout(self.options.dropout))
        return network

    def compute_logits(self, features: Tensor) -> Tensor:
        inputs = self.network["neck"](features) if self.options.layer else features
        return torch.cat([head(inputs) for head in self.get_class_layers()], 1)[..., None]


class TimmPrefixClassModel(TimmModel, PrefixClassModel[ImageBatch]):
    def build_heads(self, feature_dim: int) -> list[nn.Linear]:
        return [nn.Linear(feature_dim, len(self.classes)) for _ in range(2)]

    @torch.no_grad()
    def compute_class_logits(self, inks: InkBatch) -> Tensor:
        return torch.cat([self.compute_logits(features)[..., 0].cpu() for features in self.embed_inks(inks)])

    def classify_features(self, features: Tensor) -> Tensor:
        return self.merge_prefix_classes(self.compute_logits(features)[..., 0]).cpu()
