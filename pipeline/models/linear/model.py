"""Inference of `linear`."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.drawing import InkBatch
from pipeline.models.base.feature_rows import FeatureSequences
from pipeline.models.base.model import FeatureModel, Prediction
from pipeline.models.base.sketches import ExportFunction, FeatureSketchModel
from pipeline.models.linear import vectors
from pipeline.store.snapshot import Snapshot


class _LinearFeatureModel(FeatureModel):
    """Its data has one row for each drawing: the result of `vectors.pool_rows` for each input."""

    @property
    def frames(self) -> int:
        return 1

    def build_network(self) -> nn.Module:
        self.blocks = vectors.describe_blocks(self.record.inputs)
        return nn.Linear(sum(block.width for block in self.blocks), len(self.classes) or 1)

    def read_data(self, snapshot: Snapshot, drawings: pl.DataFrame) -> FeatureSequences:
        return FeatureSequences(vectors.read_blocks(snapshot, self.record, drawings), np.ones(len(drawings), int))

    def compute_data(self, inks: InkBatch) -> FeatureSequences:
        arrays = []
        for index, model_input in enumerate(self.record.inputs):
            frames = self.options.get_input_frames(model_input.definition)
            arrays.append(vectors.pool_rows(model_input, self.extract_input(inks, index, frames)))
        return FeatureSequences(arrays, np.ones(len(inks), int))

    @torch.inference_mode()
    def compute_outputs(self, data: FeatureSequences) -> Tensor:
        """Return the logits, or the predicted values, on the CPU."""
        return self._apply_network([self.to_device(array).float() for array in data.arrays]).cpu()

    def _apply_network(self, arrays: Sequence[Tensor]) -> Tensor:
        # The rows of photographs and of an exported network have not passed through `pool_rows`.
        normalized = [
            functional.normalize(array) if block.is_embedding else array
            for block, array in zip(self.blocks, arrays, strict=True)
        ]
        return self.network(torch.cat(normalized, 1))


class LinearModel(_LinearFeatureModel, FeatureSketchModel):
    def predict_uncalibrated(self, data: FeatureSequences) -> Tensor:
        return self.compute_outputs(data).softmax(1)

    def build_export_function(self) -> ExportFunction:
        extract_features = self.build_export_extractor()
        widths = [block.width for block in self.blocks]
        return lambda points, stroke: self._apply_network(extract_features(points, stroke).split(widths, 1)).softmax(1)


class LinearRegressionModel(_LinearFeatureModel):
    def predict_uncalibrated(self, data: FeatureSequences) -> Tensor:
        return self.compute_outputs(data)

    def calibrate(self, probabilities: Tensor) -> Tensor:
        return probabilities

    def predict_inks(self, inks: InkBatch) -> list[Prediction]:
        return [{"prediction": value} for (value,) in self.compute_outputs(self.compute_data(inks)).tolist()]
