"""Sketch-a-Net as a classifier: a head for each scale and, with six channels, joint Bayesian fusion."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.drawing import Drawing, Indices, Ink, InkBatch
from pipeline.errors import RunError
from pipeline.features.sketchcnn.network import SketchANet
from pipeline.io.tensors import Tensors
from pipeline.models.base.images import ImageModel, select_substate
from pipeline.models.base.model import Examples
from pipeline.models.base.sketches import ExportFunction, SketchModel
from pipeline.models.sketchcnn import SketchCnnOptions
from pipeline.models.sketchcnn.fusion import JointBayesian
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import UInt8Array, render_image


class SketchCnnModel(ImageModel):
    options: SketchCnnOptions

    def build_backbone(self, weights: Tensors) -> nn.Module:
        if weights:
            return super().build_backbone(weights)
        return SketchANet(self.options.scales, self.options.channels, self.options.hidden, self.options.dropout)

    def build_heads(self, feature_dim: int) -> list[nn.Linear]:
        return [nn.Linear(self.options.hidden, len(self.classes)) for _ in self.options.scales]


class StrokeOrderModel(SketchCnnModel):
    """The six-channel network. Once it is trained, joint Bayesian fusion replaces its heads."""

    fusion: JointBayesian | None = None

    def get_state(self) -> dict[str, Tensor]:
        return super().get_state() | (self.fusion.state_dict(prefix="fusion.") if self.fusion else {})

    def load_state(self, state: dict[str, Tensor]) -> None:
        super().load_state(state)
        self.fusion = JointBayesian(select_substate(state, "fusion."))

    def render_prefix(self, ink: Ink, canvas: Canvas, prefix_length: int) -> UInt8Array:
        """The channels are each third of the strokes, the two pairs of adjacent thirds, and all strokes."""
        fitted_ink = ink.get_prefix(prefix_length) if canvas.fit == "prefix" else ink
        boundaries = [math.ceil(prefix_length * index / 3) for index in range(4)]
        fitted_canvas = replace(canvas, fit="drawing")
        thirds = np.stack([render_image(fitted_ink, fitted_canvas, *span) for span in pairwise(boundaries)])
        return np.stack([*thirds, thirds[:2].max(0), thirds[1:].max(0), thirds.max(0)])

    def classify_features(self, features: Tensor) -> Tensor:
        return self.fusion(features.cpu()).softmax(1) if self.fusion else super().classify_features(features)

    def predict_prefixes(self, drawing: Drawing) -> Iterator[Tensor]:
        yield from SketchModel.predict_prefixes(self, drawing)  # each prefix has other thirds

    def get_image_predictor(self) -> None:
        return None

    def build_export_function(self) -> ExportFunction:
        raise RunError("a network that encodes the order of strokes in six channels cannot be exported")

    def finish_training(
        self, train: Iterable[Examples[InkBatch, Indices]], val: Iterable[Examples[InkBatch, Indices]]
    ) -> None:
        features: list[Tensor] = []
        labels = []
        for examples in train:
            features.extend(batch.cpu() for batch in self.embed_inks(examples.data))
            labels.append(torch.from_numpy(examples.labels))
        self.fusion = JointBayesian.fit(torch.cat(features), torch.cat(labels))
