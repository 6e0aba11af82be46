"""Inference and training of `gru` and `lstm`."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence

from pipeline.drawing import Drawing, Indices, Ink, InkBatch
from pipeline.errors import SourceError
from pipeline.features import registry
from pipeline.features.base import StreamingExtractor
from pipeline.models.base.feature_rows import FeatureSequences
from pipeline.models.base.metric_tables import (
    CACHED_COMPLETION,
    COMPLETION_PERCENTAGES,
    MetricCount,
    count_prefix_strokes,
)
from pipeline.models.base.model import Examples
from pipeline.models.base.sketches import (
    ExportFunction,
    FeatureSketchModel,
    StreamingPredictor,
    TrainableSketchModel,
)
from pipeline.models.gru import POOLING_TABLE, GruOptions, Pooling
from pipeline.models.gru.network import RecurrentState, SketchRecogniser, compute_stroke_weights, pool_steps
from pipeline.render.frames import count_frames

INFERENCE_BATCH_ROWS = 2048
MAX_PREFIX_ROWS = 250_000  # of features, for all prefixes of one drawing


class PackedBatch(NamedTuple):
    """The features, label and loss weight of each frame, in the order of a `PackedSequence` with `batch_sizes`."""

    features: Tensor
    labels: Tensor
    weights: Tensor
    batch_sizes: Tensor


class RecurrentModel(FeatureSketchModel, TrainableSketchModel[FeatureSequences, PackedBatch]):
    options: GruOptions
    network: SketchRecogniser

    max_gradient_norm = 5.0

    def build_network(self) -> SketchRecogniser:
        return SketchRecogniser(
            cell=self.options.model,
            input_dim=sum(model_input.definition.width for model_input in self.record.inputs),
            class_count=len(self.classes),
            **self.options.model_dump(include={"hidden", "layers", "dropout", "input_dropout"}),
        )

    def _gather_features(self, sequences: FeatureSequences, rows: Indices) -> Tensor:
        features = [self.to_device(np.take(array, rows, axis=0)) for array in sequences.arrays]
        return features[0] if len(features) == 1 else torch.cat(features, -1)

    @torch.inference_mode()
    def _predict_steps(self, sequences: FeatureSequences) -> Iterator[tuple[Indices, Tensor]]:
        """Yield the indices of drawings of equal length, and their probabilities [frame, drawing, class]."""
        for length in np.unique(sequences.counts).tolist():
            group = np.flatnonzero(sequences.counts == length)
            batch_size = max(1, INFERENCE_BATCH_ROWS // length)
            for indices in np.split(group, range(batch_size, len(group), batch_size)):
                rows = np.arange(length)[:, None] + sequences.starts[indices]
                logits, _ = self.network(self._gather_features(sequences, rows))
                yield indices, logits.softmax(-1).cpu()

    def predict_uncalibrated(self, data: FeatureSequences) -> Tensor:
        probabilities = torch.empty(len(data.counts), len(self.classes))
        for indices, steps in self._predict_steps(data):
            probabilities[indices] = pool_steps(steps, self.options.pooling)
        return probabilities

    def predict_with_metrics(self, data: FeatureSequences, labels: Tensor) -> tuple[Tensor, list[MetricCount]]:
        probabilities = torch.empty(len(data.counts), len(self.classes))
        counts = []
        for indices, steps in self._predict_steps(data):
            probabilities[indices] = pool_steps(steps, self.options.pooling)
            for table, column, pooled in self._pool_alternatives(steps):
                counts.append(MetricCount.from_mask(table, column, self.calibrate(pooled).argmax(1) == labels[indices]))
        return probabilities, counts

    def _pool_alternatives(self, steps: Tensor) -> Iterator[tuple[str, str, Tensor]]:
        for pooling in get_args(Pooling):
            yield POOLING_TABLE.key, pooling, pool_steps(steps, pooling)
        if self.frames is None:  # selected frames do not fall on these percentages
            for percent in COMPLETION_PERCENTAGES:
                prefix = steps[: count_prefix_strokes(percent, len(steps))]
                yield CACHED_COMPLETION, str(percent), pool_steps(prefix, self.options.pooling)

    def find_stable_lengths(self, ink: Ink) -> list[int]:
        """Return each prefix length at which the next stroke changes the earlier rows, and the length of `ink`."""
        renderings = [model_input.definition.rendering for model_input in self.record.inputs]
        fits = {rendering.fit if rendering else None for rendering in renderings}
        if None in fits or self.frames:  # features without an image, and the selection of frames, depend on all strokes
            return list(range(1, ink.n_strokes + 1))
        if "drawing" not in fits:
            return [ink.n_strokes]
        extents = np.concatenate([ink.points[:2], -ink.points[:2]])
        boxes = np.maximum.accumulate(extents, axis=1)[:, ink.offsets[1:] - 1]
        return [*(np.flatnonzero(np.diff(boxes).any(axis=0)) + 1).tolist(), ink.n_strokes]

    def start_stream(self) -> StreamingPredictor:
        return super().start_stream() if self.frames else _RecurrentStream(self)

    def predict_prefixes(self, drawing: Drawing) -> Iterator[Tensor]:
        """Compute the features once for each range of prefixes in which the earlier rows do not change."""
        if self.frames:
            yield from super().predict_prefixes(drawing)
            return
        lengths = self.find_stable_lengths(drawing.ink)
        if sum(lengths) > MAX_PREFIX_ROWS:
            raise SourceError(
                f'"{drawing.id}" needs {sum(lengths):,} rows of features for --each-stroke, since {len(lengths):,} of '
                f"its strokes change all earlier rows; the limit is {MAX_PREFIX_ROWS:,}. Features extracted with "
                "--fit prefix never change."
            )
        for start, stop in pairwise([0, *lengths]):
            ((_, steps),) = self._predict_steps(self.compute_data(InkBatch.from_inks([drawing.ink.get_prefix(stop)])))
            yield torch.cat([pool_steps(steps[: index + 1], self.options.pooling) for index in range(start, stop)])

    def build_export_function(self) -> ExportFunction:
        extract_features = self.build_export_extractor()

        def predict_points(points: Tensor, stroke: Tensor) -> Tensor:
            logits, _ = self.network(extract_features(points, stroke)[:, None])
            return pool_steps(logits.softmax(-1), self.options.pooling)

        return predict_points

    def fit_statistics(self, data: FeatureSequences) -> None:
        self.network.standardise.update(map(self.to_device, data.iter_blocks()))

    def plan_batches(self, stroke_counts: Indices, batch_size: int, rng: np.random.Generator) -> list[Indices]:
        """Batch sketches of similar length, longest first, which minimises the number of recurrent steps."""
        order = rng.permutation(len(stroke_counts))
        # Counting frames keeps the batches random where all drawings have the same number.
        lengths = count_frames(stroke_counts, self.frames)[order]
        batches = np.array_split(order[np.argsort(-lengths, kind="stable")], math.ceil(len(order) / batch_size))
        return [batches[index] for index in rng.permutation(len(batches))]

    def prepare_batch(
        self, examples: Examples[FeatureSequences, Indices], indices: Indices, rng: np.random.Generator
    ) -> PackedBatch:
        sequences = examples.data
        longest_first = indices[np.argsort(-sequences.counts[indices], kind="stable")]
        lengths = sequences.counts[longest_first]
        coordinates = torch.from_numpy(np.indices((lengths[0], len(lengths))).transpose(1, 2, 0))
        packed = pack_padded_sequence(coordinates, lengths.tolist())
        frame_indices, batch_indices = packed.data.numpy().T
        drawing_indices = longest_first[batch_indices]
        completion = self.to_device((frame_indices + 1) / lengths[batch_indices])
        return PackedBatch(
            features=self._gather_features(sequences, sequences.starts[drawing_indices] + frame_indices),
            labels=self.to_device(examples.labels[drawing_indices]),
            weights=compute_stroke_weights(self.options.loss or "exponential", completion),
            batch_sizes=packed.batch_sizes,
        )

    def compute_loss(self, batch: PackedBatch) -> Tensor:
        logits, _ = self.network(batch.features, batch_sizes=batch.batch_sizes)
        smoothing = self.options.label_smoothing
        losses = functional.cross_entropy(logits, batch.labels, reduction="none", label_smoothing=smoothing)
        return losses @ batch.weights


class _StreamState(NamedTuple):
    ink: Ink
    recurrent_state: RecurrentState
    steps: Tensor  # probabilities [stroke, 1, class]


class _RecurrentStream:
    """Extracts and feeds only the new strokes, unless they change the rows of the earlier ones."""

    def __init__(self, model: RecurrentModel) -> None:
        self._model = model
        self._extractors = [
            extractor.start_stream() if isinstance(extractor, StreamingExtractor) else extractor
            for extractor in model.extractors
        ]
        self._previous: _StreamState | None = None

    def _find_reusable_state(self, ink: Ink) -> _StreamState | None:
        previous = self._previous
        if previous is None or ink.n_strokes <= previous.ink.n_strokes:
            return None
        prefix = ink.get_prefix(previous.ink.n_strokes)
        is_extension = np.array_equal(prefix.offsets, previous.ink.offsets) and np.array_equal(
            prefix.points, previous.ink.points
        )
        changes_rows = any(length >= prefix.n_strokes for length in self._model.find_stable_lengths(ink)[:-1])
        return previous if is_extension and not changes_rows else None

    @torch.inference_mode()
    def __call__(self, ink: Ink) -> Tensor:
        model = self._model
        previous = self._find_reusable_state(ink)
        inks = InkBatch.from_inks([ink])
        start = previous.ink.n_strokes if previous else 0
        arrays = [
            registry.cast_rows(model_input.definition, extractor(inks, start, ink.n_strokes))
            for model_input, extractor in zip(model.record.inputs, self._extractors, strict=True)
        ]
        features = model.to_device(np.hstack(arrays))[:, None]
        logits, recurrent_state = model.network(features, previous.recurrent_state if previous else None)
        new_steps = logits.softmax(-1).cpu()
        steps = torch.cat([previous.steps, new_steps]) if previous else new_steps
        self._previous = _StreamState(ink, recurrent_state, steps)
        return pool_steps(steps, model.options.pooling)
