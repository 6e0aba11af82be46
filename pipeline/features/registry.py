"""Finds feature types by name, and defines, builds and runs feature sets."""

import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pipeline import plugins
from pipeline.drawing import Indices, InkBatch
from pipeline.errors import StoreError, UsageError, WeightsError
from pipeline.features.base import (
    Extractor,
    FeatureType,
    ImageExtractor,
    NetworkFeatureType,
    TextEmbedder,
)
from pipeline.features.base import get_canvas as get_canvas
from pipeline.io.tensors import TRAINED_ON, Tensors, hash_tensors
from pipeline.render.canvas import Canvas
from pipeline.render.frames import select_rows
from pipeline.store.format.records import FeatureDefinition, RenderSettings

if TYPE_CHECKING:
    from torch import nn

    from pipeline.engines.base import FeatureRows

DEFAULT_FEATURE_TYPE = "alexnet"
MAX_RENDERED_PIXELS = 512 * 224**2  # of the selected frames that are in memory together


def get_feature_type(name: str) -> FeatureType:
    """Return the feature type `name`, such as "alexnet" or "timm:resnet18", which is built in or from a plugin."""
    family, colon, _ = name.partition(":")
    modules = plugins.find_modules("pipeline.features")
    feature_class = _import_feature_class(modules[family]) if family in modules else None
    if feature_class and feature_class.takes_model_name == bool(colon):
        return feature_class(name)
    classes = {family: _import_feature_class(module) for family, module in modules.items()}
    names = [family + ":NAME" * cls.takes_model_name for family, cls in classes.items() if cls]
    raise UsageError(f'"{name}" is not a feature type ({", ".join(names)}) or the name of a feature set in the store')


def _import_feature_class(module: str) -> type[FeatureType] | None:
    return vars(importlib.import_module(module)).get("FEATURE_TYPE")


def create_definition(
    name: str,
    base: FeatureDefinition | None,
    rendering: Mapping[str, object],
    weights: Tensors | None,
    layer: str | None = None,
    *,
    trust_code: bool = False,
) -> FeatureDefinition:
    """Return the definition of a feature set.

    Args:
        name: The feature type.
        base: A definition that supplies the omitted settings.
        rendering: The explicit values among `size`, `line_width`, `span` and `fit`.
        weights: The network's weights. None keeps the weights of `base`, and requires its size and layer.
        layer: The module whose output is taken.
        trust_code: Whether a program in `weights` may run.
    """
    feature_type = get_feature_type(name)
    layer = layer or (base.layer if base else None)
    settings = None
    if feature_type.default_weights:
        settings = _resolve_rendering(feature_type, base.rendering if base else None, rendering, weights or {})
    if base and weights is None:
        width, digest = base.width, base.weights
    else:
        _require_trust(feature_type, trust_code)
        width = _measure_width(feature_type, weights or {}, settings.size if settings else Canvas.size, layer)
        digest = hash_tensors(weights) if weights else None
    return FeatureDefinition(
        kind=name,
        version=feature_type.version,
        dtype=feature_type.dtype,
        width=width,
        rendering=settings,
        weights=digest,
        layer=layer,
        reads_channels=feature_type.reads_channels,
    )


def _resolve_rendering(
    feature_type: FeatureType, base: RenderSettings | None, explicit: Mapping[str, object], weights: Tensors
) -> RenderSettings:
    """Fill in omitted settings. A line width that was the default for the size of `base` follows a new size."""

    def get_line_width(size: int) -> float:
        return max(1, feature_type.get_default_line_width(weights) * size / 224)

    inherited = base.model_dump() if base else vars(Canvas(feature_type.get_default_size(weights)))
    settings = RenderSettings.model_validate({**inherited, **explicit})
    is_derived = base is None or (settings.size != base.size and base.line_width == get_line_width(base.size))
    if is_derived and "line_width" not in explicit:
        return settings.replace(line_width=float(get_line_width(settings.size)))
    return settings


def _measure_width(feature_type: FeatureType, weights: Tensors, size: int, layer: str | None) -> int:
    width = feature_type.get_output_dim(weights, size)  # this also validates the size
    if layer is None:
        return width
    if not isinstance(feature_type, NetworkFeatureType):
        raise UsageError(f"--layer applies to networks, not to {feature_type.name}")
    from pipeline.engines.dense import measure_output_dim

    network = feature_type.build_truncated_network(layer, weights, size)
    return measure_output_dim(network, size, f"{feature_type.name} up to {layer}")


def _require_trust(feature_type: FeatureType, trust_code: bool) -> None:
    if feature_type.runs_stored_code and not trust_code:
        raise UsageError(
            f'computing "{feature_type.name}" features runs a program that is saved in the store or run, and it can '
            "execute arbitrary code. If you trust its author, pass --trust-code (in Python, trust_code=True)."
        )


def _load_feature_type(definition: FeatureDefinition, trust_code: bool) -> FeatureType:
    """Return the feature type of `definition`, if this release can compute it and is allowed to."""
    feature_type = get_feature_type(definition.kind)
    if feature_type.version != definition.version:
        raise StoreError(
            f"these {feature_type.name} features follow version {definition.version} of their definition, and this "
            f"release computes version {feature_type.version}. Extract them again under another name."
        )
    _require_trust(feature_type, trust_code)
    return feature_type


def _drop_lineage(weights: Tensors) -> Tensors:
    return {name: tensor for name, tensor in weights.items() if name != TRAINED_ON}


def build_extractor(
    definition: FeatureDefinition, weights: Tensors, device: str, engine: str = "auto", *, trust_code: bool = False
) -> Extractor:
    """Return the extractor of a feature set on `device`. `trust_code` allows a program in `weights` to run."""
    feature_type = _load_feature_type(definition, trust_code)
    return feature_type.create_extractor(definition, _drop_lineage(weights), device, engine)


def build_network(definition: FeatureDefinition, weights: Tensors, *, trust_code: bool = False) -> "nn.Module":
    """Return the module of a feature set, from intensities as [image, 1, y, x] to rows."""
    feature_type = _load_feature_type(definition, trust_code)
    if not isinstance(feature_type, NetworkFeatureType):
        raise UsageError(f"{definition.kind} features do not come from a network")
    return feature_type.build_truncated_network(definition.layer, _drop_lineage(weights), get_canvas(definition).size)


def is_exportable(definition: FeatureDefinition) -> bool:
    """Return whether an ONNX model can include the computation of a feature set."""
    feature_type = get_feature_type(definition.kind)
    return isinstance(feature_type, NetworkFeatureType) and feature_type.is_exportable


def estimate_seconds(definition: FeatureDefinition, row_count: int) -> float:
    """Return the approximate time that one core needs for `row_count` rows of a feature set."""
    return row_count * get_feature_type(definition.kind).estimate_row_seconds(definition)


def supports_text(definition: FeatureDefinition, weights: Tensors) -> bool:
    """Return whether `embed_texts` works for a feature set."""
    feature_type = get_feature_type(definition.kind)
    return (
        definition.layer is None and isinstance(feature_type, TextEmbedder) and feature_type.has_text_encoder(weights)
    )


def embed_texts(definition: FeatureDefinition, weights: Tensors, texts: Sequence[str]) -> NDArray[np.float32]:
    """Return a unit vector for each of `texts`, in the vector space of the rows of a feature set."""
    feature_type = _load_feature_type(definition, trust_code=False)
    if not (isinstance(feature_type, TextEmbedder) and supports_text(definition, weights)):
        raise UsageError(
            f"{definition.kind} features have no text encoder. Extract those of an image-text model without --layer, "
            "such as --features hf:laion/CLIP-ViT-B-32-laion2B-s34B-b79K."
        )
    if not texts:
        return np.empty((0, definition.width), np.float32)
    vectors = feature_type.embed_texts(_drop_lineage(weights), texts)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def extract_strokes(extractor: Extractor, inks: InkBatch, strokes: Indices) -> "FeatureRows":
    """Compute only the rows of `strokes`, a non-empty ascending array of indices into the strokes of `inks`."""
    if isinstance(extractor, ImageExtractor):
        from pipeline.render.rasterizer import render_selected_frames

        batch_count = -(-len(strokes) * extractor.canvas.size**2 // MAX_RENDERED_PIXELS)
        batches = np.array_split(strokes, min(batch_count, len(strokes)))
        images = (render_selected_frames(inks, extractor.canvas, batch) for batch in batches)
        return np.concatenate(list(map(extractor.extract_images, images)))
    ranges = np.split(strokes, np.flatnonzero(np.diff(strokes) != 1) + 1)
    return np.concatenate([extractor(inks, int(indices[0]), int(indices[-1]) + 1) for indices in ranges])


def select_strokes(definition: FeatureDefinition, inks: InkBatch) -> Indices:
    """Return the indices of the strokes of `inks` that a feature set has rows for."""
    return select_rows(inks.drawing_offsets[:-1], np.diff(inks.drawing_offsets), definition.frames)


def extract_rows(definition: FeatureDefinition, extractor: Extractor, inks: InkBatch) -> "FeatureRows":
    """Return the rows of the selected frames of all `inks`, as a store would hold them."""
    if definition.frames is None:
        return cast_rows(definition, extractor(inks, 0, inks.n_strokes))
    return cast_rows(definition, extract_strokes(extractor, inks, select_strokes(definition, inks)))


def cast_rows(definition: FeatureDefinition, rows: "FeatureRows") -> "FeatureRows":
    """Convert `rows` to the data type of a feature set. Raise an error if they do not fit its definition."""
    if rows.shape[1] != definition.width:
        raise StoreError(
            f"{definition.kind} gave rows of {rows.shape[1]:,} values, but the feature set has {definition.width:,}. "
            "Extract it again with --replace."
        )
    with np.errstate(over="ignore"):
        converted = rows.astype(definition.dtype, copy=False)
    if not np.isfinite(converted).all():
        raise WeightsError(f"{definition.kind} gave values that {definition.dtype} cannot hold; check its weights")
    return converted
