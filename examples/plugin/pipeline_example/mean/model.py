"""The network of the `mean` model, its inference, and its batches and loss."""

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.drawing import Indices
from pipeline.models.base.feature_rows import FeatureSequences
from pipeline.models.base.model import Examples
from pipeline.models.base.sketches import FeatureSketchModel, TrainableSketchModel

Batch = tuple[Tensor, Tensor]  # the mean features and the label of each drawing


class MeanModel(FeatureSketchModel, TrainableSketchModel[FeatureSequences, Batch]):
    def build_network(self) -> nn.Module:
        return nn.Linear(self.record.inputs[0].definition.width, len(self.classes))

    def _compute_means(self, data: FeatureSequences, indices: Indices) -> Tensor:
        spans = zip(data.starts[indices], data.counts[indices], strict=True)
        means = [data.arrays[0][start : start + count].mean(0, dtype=np.float32) for start, count in spans]
        return self.to_device(np.stack(means))

    @torch.inference_mode()
    def predict_uncalibrated(self, data: FeatureSequences) -> Tensor:
        return self.network(self._compute_means(data, np.arange(len(data.counts)))).softmax(-1).cpu()

    def prepare_batch(
        self, examples: Examples[FeatureSequences, Indices], indices: Indices, rng: np.random.Generator
    ) -> Batch:
        return self._compute_means(examples.data, indices), self.to_device(examples.labels[indices])

    def compute_loss(self, batch: Batch) -> Tensor:
        means, labels = batch
        return nn.functional.cross_entropy(self.network(means), labels, reduction="sum")
