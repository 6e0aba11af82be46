"""Image networks, which classify one image of the strokes so far. Sketches are augmented before they are rendered."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.drawing import Drawing, Indices, Ink, InkBatch
from pipeline.engines.layers import TruncatedNetwork
from pipeline.engines.normalization import RgbNetworkAdapter
from pipeline.errors import UsageError
from pipeline.features import registry
from pipeline.features.base import TrainableFeatureType
from pipeline.io.tensors import Tensors
from pipeline.models.base.model import Examples
from pipeline.models.base.options import ImageOptions
from pipeline.models.base.sketches import AugmentingModel, ExportFunction, ImagePredictor
from pipeline.render import exportable
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import UInt8Array, render_grayscale_frames, render_image

IMAGE_BATCH_SIZE = 64

ImageBatch = tuple[UInt8Array, Indices]  # images [example, channel, y, x], and the correct outputs


class ImageModel(AugmentingModel[ImageBatch]):
    """A backbone and linear heads. The backbone's weights are saved apart, so that `extract` can use them."""

    options: ImageOptions
    network: nn.ModuleDict

    uses_mixed_precision = True
    has_expensive_batches = True

    @cached_property
    def canvas(self) -> Canvas:
        return registry.get_canvas(self.record.inputs[0].definition)

    def build_backbone(self, weights: Tensors) -> nn.Module:
        """Return a module from images to features, with the initial or trained `weights`."""
        feature_type = registry.get_feature_type(self.record.inputs[0].name)
        if not isinstance(feature_type, TrainableFeatureType):
            raise UsageError(f"the feature type {feature_type.name} does not implement build_trainable_network")
        return feature_type.build_trainable_network(weights, self.options.dropout)

    def build_heads(self, feature_dim: int) -> list[nn.Linear]:
        """Return the classifiers. By default, each reads an equal slice of the backbone's `feature_dim` outputs."""
        return [nn.Linear(feature_dim, len(self.classes))]

    def build_network(self) -> nn.ModuleDict:
        (model_input,) = self.record.inputs
        backbone = self.build_backbone(self.load_weights(model_input))
        self._saved_backbone = backbone.network if isinstance(backbone, RgbNetworkAdapter) else backbone
        if model_input.definition.layer:
            backbone = TruncatedNetwork(backbone, model_input.definition.layer)
        heads = nn.ModuleList(self.build_heads(model_input.definition.width))
        return nn.ModuleDict({"backbone": backbone, "heads": heads}).to(memory_format=torch.channels_last)

    def get_state(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.network.state_dict().items() if not name.startswith("backbone.")}

    def load_state(self, state: dict[str, Tensor]) -> None:
        for name, module in self.network.items():
            if name != "backbone":
                module.load_state_dict(select_substate(state, f"{name}."))

    def get_class_layers(self) -> list[nn.Linear]:
        return [head for head in self.network["heads"].children() if isinstance(head, nn.Linear)]

    def get_backbone_state(self) -> dict[str, Tensor]:
        return self._saved_backbone.state_dict()

    def render_prefix(self, ink: Ink, canvas: Canvas, prefix_length: int) -> UInt8Array:
        """Return the image [channel, y, x] of the first `prefix_length` strokes."""
        return render_image(ink, canvas, 0, prefix_length)[None]

    def embed_images(self, images: UInt8Array) -> Tensor:
        """Return the backbone's features of `images` [image, channel, y, x]."""
        return self.network["backbone"](self.to_device(images).to(torch.float32, memory_format=torch.channels_last))

    @torch.no_grad()
    def embed_inks(self, inks: InkBatch, prefix_lengths: Indices | None = None) -> Iterator[Tensor]:
        """Yield batches of features of the first `prefix_lengths` strokes of each drawing. Default: all strokes."""
        lengths = (np.diff(inks.drawing_offsets) if prefix_lengths is None else prefix_lengths).tolist()
        for start in range(0, len(inks), IMAGE_BATCH_SIZE):
            indices = range(start, min(start + IMAGE_BATCH_SIZE, len(inks)))
            images = [self.render_prefix(inks[index], self.canvas, lengths[index]) for index in indices]
            yield self.embed_images(np.stack(images))

    def compute_logits(self, features: Tensor) -> Tensor:
        """Return logits [drawing, class, head]."""
        heads = self.get_class_layers()
        return torch.stack([head(part) for head, part in zip(heads, features.chunk(len(heads), 1), strict=True)], 2)

    def classify_features(self, features: Tensor) -> Tensor:
        """Return uncalibrated probabilities on the CPU."""
        return self.compute_logits(features).softmax(1).mean(2).cpu()

    @torch.no_grad()
    def predict_uncalibrated(self, data: InkBatch, prefix_lengths: Indices | None = None) -> Tensor:
        return torch.cat([self.classify_features(features) for features in self.embed_inks(data, prefix_lengths)])

    @torch.no_grad()
    def _classify_images(self, images: UInt8Array) -> Tensor:
        return self.classify_features(self.embed_images(images[:, None]))

    def predict_prefixes(self, drawing: Drawing) -> Iterator[Tensor]:
        inks = InkBatch.from_inks([drawing.ink])
        canvas = replace(self.canvas, fit="prefix")
        for start in range(0, inks.n_strokes, IMAGE_BATCH_SIZE):
            frames = render_grayscale_frames(inks, canvas, start, min(start + IMAGE_BATCH_SIZE, inks.n_strokes))
            yield self._classify_images(255 - frames)

    def get_image_predictor(self) -> ImagePredictor | None:
        return lambda images: self._classify_images(images[-1:])

    def build_export_function(self) -> ExportFunction:
        def predict_points(points: Tensor, stroke: Tensor) -> Tensor:
            image = exportable.render_frames(points, stroke, stroke[-1:], self.canvas)
            return self.classify_features(self.network["backbone"](image))

        return predict_points

    def prepare_batch(
        self, examples: Examples[InkBatch, Indices], indices: Indices, rng: np.random.Generator
    ) -> ImageBatch:
        sketches = []
        images = []
        for index in indices:
            sketch = self.augment_sketch(examples.data[index], rng)
            span = self.canvas.span * (1 + self.options.augment * rng.uniform(-0.1, 0.05))
            images.append(self.render_prefix(sketch.ink, replace(self.canvas, span=span), sketch.prefix_length))
            sketches.append(sketch)
        return np.stack(images), self.encode_outputs(examples.labels[indices], sketches)

    def compute_loss(self, batch: ImageBatch) -> Tensor:
        images, outputs = batch
        logits = self.compute_logits(self.embed_images(images)).float()
        head_count = logits.shape[2]
        labels = self.to_device(outputs)[:, None].expand(-1, head_count)
        loss = functional.cross_entropy(logits, labels, reduction="sum", label_smoothing=self.options.label_smoothing)
        return loss / head_count


def select_substate(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the tensors whose names start with `prefix`, without that prefix."""
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
