"""The base classes of models that give a drawing one label."""

from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor

from pipeline.drawing import Drawing, Indices, Ink, InkBatch
from pipeline.errors import RunError
from pipeline.features import registry
from pipeline.features.base import ImageExtractor
from pipeline.models.base import targets
from pipeline.models.base.feature_rows import FeatureSequences
from pipeline.models.base.model import BatchT, DataT, FeatureModel, InkModel, Model, Prediction, TrainableModel
from pipeline.models.base.novelty import compute_novelty
from pipeline.models.base.options import DEFAULT_TOP_K, AugmentationOptions
from pipeline.render import augmentation, exportable
from pipeline.render.frames import select_frames
from pipeline.render.rasterizer import UInt8Array

# Maps one drawing's points [point, 2] and their stroke indices to uncalibrated probabilities [1, class].
ExportFunction = Callable[[Tensor, Tensor], Tensor]

# Maps a drawing to uncalibrated probabilities [1, class]. It may reuse work if the drawing extends the previous one.
StreamingPredictor = Callable[[Ink], Tensor]

# Maps images [frame, y, x] of one growing drawing (0 is the background) to uncalibrated probabilities [1, class].
ImagePredictor = Callable[[UInt8Array], Tensor]


class SketchModel(Model[DataT]):
    """A model that predicts one label for each drawing."""

    def predict_inks(self, inks: InkBatch, top_k: int = DEFAULT_TOP_K) -> list[Prediction]:
        return self.format_predictions(self.predict_probabilities(inks), top_k)

    def format_predictions(self, probabilities: Tensor, top_k: int = DEFAULT_TOP_K) -> list[Prediction]:
        """Convert calibrated `probabilities` [drawing, class] to predictions with the `top_k` labels."""
        ranking = probabilities.sort(dim=-1, descending=True, stable=True)
        novelties = compute_novelty(probabilities.numpy(), self.record.novelty)
        rows = zip(ranking.values[:, :top_k].tolist(), ranking.indices[:, :top_k].tolist(), novelties, strict=True)
        return [
            {
                "prediction": self.classes[indices[0]],
                "probability": values[0],
                "novelty": novelty,
                "guesses": [
                    {"label": self.classes[index], "probability": value}
                    for index, value in zip(indices, values, strict=True)
                ],
            }
            for values, indices, novelty in rows
        ]

    def start_stream(self) -> StreamingPredictor:
        """Return a predictor for one growing drawing. It is for one thread."""
        return lambda ink: self.predict_uncalibrated(self.compute_data(InkBatch.from_inks([ink])))

    def predict_prefixes(self, drawing: Drawing) -> Iterable[Tensor]:
        """Return batches of uncalibrated probabilities: a row for each prefix of `drawing`, as a drawing of its own."""
        return map(self.start_stream(), map(drawing.ink.get_prefix, range(1, drawing.ink.n_strokes + 1)))

    def get_image_predictor(self) -> ImagePredictor | None:
        """Return a predictor for photographs of a growing drawing, or None if the model needs the strokes."""
        return None

    def build_export_function(self) -> ExportFunction:
        """Return the whole model as torch operations that can be exported to ONNX."""
        raise RunError(f"{self.options.model} cannot be exported: it does not implement build_export_function")


class FeatureSketchModel(FeatureModel, SketchModel[FeatureSequences]):
    """A sketch model that reads feature sets."""

    def get_image_predictor(self) -> ImagePredictor | None:
        extractor = self.extractors[0]
        if len(self.extractors) > 1 or not isinstance(extractor, ImageExtractor):
            return None

        def predict_images(images: UInt8Array) -> Tensor:
            selected = images[select_frames(np.array([len(images)]), self.frames)]
            rows = registry.cast_rows(self.record.inputs[0].definition, extractor.extract_images(selected))
            return self.predict_uncalibrated(FeatureSequences([rows], np.array([len(rows)])))

        return predict_images

    def build_export_extractor(self) -> ExportFunction:
        """Return torch operations that map points and stroke indices to the concatenated rows [frame, feature]."""
        networks = []
        for model_input in self.record.inputs:
            definition = model_input.definition
            if not registry.is_exportable(definition):
                raise RunError(
                    f'a run on "{model_input.name}" features cannot be exported; '
                    "those of alexnet, sketchcnn, timm and hf can"
                )
            network = registry.build_network(definition, self.load_weights(model_input))
            networks.append((network.eval().requires_grad_(False), registry.get_canvas(definition)))

        def extract_features(points: Tensor, stroke: Tensor) -> Tensor:
            frames = _select_export_frames(stroke[-1] + 1, self.frames)
            rows = [network(exportable.render_frames(points, stroke, frames, canvas)) for network, canvas in networks]
            return torch.cat(rows, 1)

        return extract_features


def _select_export_frames(stroke_count: Tensor, frames: int | None) -> Tensor:
    """Compute `render.frames.select_frames` for one drawing in operations that can be exported."""
    frame_count = stroke_count if frames is None else stroke_count.clamp(max=frames)
    numbers = torch.arange(frame_count) + 1  # type: ignore[call-overload]
    return torch.div(numbers * stroke_count - 1, frame_count, rounding_mode="trunc")


class TrainableSketchModel(SketchModel[DataT], TrainableModel[DataT, Indices, BatchT], Generic[DataT, BatchT]):
    """A sketch model that the training loop fits. Its labels are one class index for each drawing."""

    def encode_labels(self, drawings: pl.DataFrame) -> Indices:
        return targets.encode_targets(drawings, self.options.target_column, self.classes)


class AugmentedSketch(NamedTuple):
    """A training example, of which the model sees the first `prefix_length` strokes."""

    ink: Ink
    prefix_length: int


class AugmentingModel(InkModel, TrainableSketchModel[InkBatch, BatchT]):
    """A sketch model that augments the points of each training example whenever it is sampled."""

    options: AugmentationOptions

    def augment_sketch(self, ink: Ink, rng: np.random.Generator) -> AugmentedSketch:
        """Return a random augmentation of `ink`."""
        options = self.options
        is_mirrored = options.mirror and rng.random() < 0.5
        augmented = augmentation.augment_sketch(ink, options.augment, rng, is_mirrored, options.rotate)
        is_prefix = rng.random() < options.partial
        return AugmentedSketch(augmented, int(rng.integers(ink.n_strokes)) + 1 if is_prefix else ink.n_strokes)

    def encode_outputs(self, labels: Indices, sketches: list[AugmentedSketch]) -> Indices:
        """Return the index of the correct network output for each of `sketches`."""
        return labels
