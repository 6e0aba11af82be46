"""Inference and training of `points`."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.drawing import Indices, Ink, InkBatch
from pipeline.models.base.model import Examples
from pipeline.models.base.prefix_classes import PrefixClassModel
from pipeline.models.base.sketches import ExportFunction, StreamingPredictor
from pipeline.models.points import PointsOptions
from pipeline.models.points.network import PointsNetwork
from pipeline.models.points.path import resample_paths

INFERENCE_BATCH_SIZE = 256

SegmentBatch = tuple[Tensor, Indices]  # segments [example, segment, feature], and the correct outputs


class PointsModel(PrefixClassModel[SegmentBatch]):
    options: PointsOptions
    network: PointsNetwork

    uses_mixed_precision = True

    def build_network(self) -> PointsNetwork:
        network = PointsNetwork(len(self.classes), self.options.hidden, self.options.dropout)
        return network.to(memory_format=torch.channels_last)

    def get_class_layers(self) -> list[nn.Linear]:
        return [self.network.finished, self.network.unfinished]

    def _compute_segments(self, inks: InkBatch) -> Tensor:
        points = torch.from_numpy(np.stack([inks.x, inks.y], 1))
        stroke = torch.from_numpy(np.repeat(np.arange(inks.n_strokes), np.diff(inks.stroke_offsets)))
        drawing = torch.from_numpy(np.repeat(np.arange(len(inks)), inks.point_counts))
        offsets = torch.from_numpy(inks.stroke_offsets[inks.drawing_offsets])
        return resample_paths(points, stroke, drawing, offsets[:-1], offsets[1:] - 1, self.options.samples)

    @torch.inference_mode()
    def compute_class_logits(self, inks: InkBatch) -> Tensor:
        starts = range(INFERENCE_BATCH_SIZE, len(inks), INFERENCE_BATCH_SIZE)
        batches = map(inks.take, np.split(np.arange(len(inks)), starts)) if starts else [inks]
        return torch.cat([self.network(self._compute_segments(batch).to(self.device)) for batch in batches]).cpu()

    def predict_uncalibrated(self, data: InkBatch) -> Tensor:
        return self.merge_prefix_classes(self.compute_class_logits(data))

    @cached_property
    def _fused_network(self) -> nn.Module:
        """The latency for one drawing is mostly the overhead of calling layers, and this copy has fewer."""
        return self.network.fuse_batch_norms()

    @torch.inference_mode()
    def _predict_ink(self, ink: Ink) -> Tensor:
        segments = self._compute_segments(InkBatch.from_inks([ink])).to(self.device)
        return self.merge_prefix_classes(self._fused_network(segments).cpu())

    def start_stream(self) -> StreamingPredictor:
        return self._predict_ink

    def build_export_function(self) -> ExportFunction:
        def predict_points(points: Tensor, stroke: Tensor) -> Tensor:
            drawing = torch.zeros_like(stroke)
            last_index = (drawing + 1).sum(0, keepdim=True) - 1
            segments = resample_paths(points, stroke, drawing, drawing[:1], last_index, self.options.samples)
            return self.merge_prefix_classes(self.network(segments))

        return predict_points

    def prepare_batch(
        self, examples: Examples[InkBatch, Indices], indices: Indices, rng: np.random.Generator
    ) -> SegmentBatch:
        sketches = [self.augment_sketch(examples.data[index], rng) for index in indices]
        prefixes = InkBatch.from_inks([ink.get_prefix(prefix_length) for ink, prefix_length in sketches])
        return self._compute_segments(prefixes), self.encode_outputs(examples.labels[indices], sketches)

    def compute_loss(self, batch: SegmentBatch) -> Tensor:
        segments, outputs = batch
        logits = self.network(segments.to(self.device)).float()
        smoothing = self.options.label_smoothing
        return functional.cross_entropy(logits, self.to_device(outputs), reduction="sum", label_smoothing=smoothing)
