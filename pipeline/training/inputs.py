"""What a new run's model reads: feature sets of the store, or the images of its own network."""

from collections.abc import Set

import polars as pl

from pipeline.features import registry, weights
from pipeline.io.tensors import Tensors, hash_tensors
from pipeline.models.base.feature_rows import find_matching_feature_set
from pipeline.models.base.options import ImageOptions, ModelOptions
from pipeline.models.base.record import ModelInput
from pipeline.runs.record import RunRecord
from pipeline.runs.run import INITIAL_WEIGHTS_FILE, resolve_weights
from pipeline.store.snapshot import Snapshot
from pipeline.training.selection import TrainingData

_RENDER_OPTIONS = {"size", "fit"}


def resolve_feature_inputs(snapshot: Snapshot, options: ModelOptions, data: TrainingData) -> list[ModelInput]:
    """Return the model's feature sets. Raise an error unless the store has their rows for all of `data`."""
    tables = [*(data.train.with_columns(row=rows) for rows in data.variant_rows), data.val]
    drawings = pl.concat(table.select("row", "n_strokes") for table in tables)
    inputs: list[ModelInput] = []
    for name in dict.fromkeys(options.list_feature_sets(snapshot)):
        feature_set = snapshot.get_feature_set(name)
        index = sum(model_input.weights_file is not None for model_input in inputs)
        file_name = weights.BACKBONE_FILE.replace(".", f"-{index + 1}.") if index else weights.BACKBONE_FILE
        weights_file = file_name if feature_set.weights_file else None
        inputs.append(ModelInput(name=name, definition=feature_set.definition, weights_file=weights_file))
        find_matching_feature_set(snapshot, inputs[-1], drawings)
    return inputs


def resolve_image_input(
    options: ImageOptions, explicit: Set[str], resumed: RunRecord | None
) -> tuple[ImageOptions, ModelInput, Tensors]:
    """Return the completed options, the definition of the untrained network, and its initial weights.

    Render settings that are not `explicit` come from the `resumed` run if it started from the same weights, else
    from the run that `--weights` names, else from the defaults.
    """
    initial_weights: Tensors = {}
    base = None
    updates = {}
    if options.initial_weights:
        location, base = resolve_weights(options.initial_weights)
        initial_weights = weights.load_weights(registry.get_feature_type(options.model), location)
        updates["weights"] = weights.format_origin(options.initial_weights)
    if resumed and resumed.inputs[0].definition.weights == (hash_tensors(initial_weights) if initial_weights else None):
        base = resumed.inputs[0].definition
    rendering = options.model_dump(include=_RENDER_OPTIONS)
    if base and base.rendering:
        rendering = base.rendering.model_dump() | {name: rendering[name] for name in explicit & rendering.keys()}
        if rendering["size"] != base.rendering.size:
            del rendering["line_width"]  # its default depends on the size
    updates |= {name: rendering[name] for name in _RENDER_OPTIONS & type(options).model_fields.keys()}
    definition = registry.create_definition(options.model, None, rendering, initial_weights, options.output_layer)
    model_input = ModelInput(
        name=options.model,
        definition=definition.replace(width=options.output_dim or definition.width),
        weights_file=INITIAL_WEIGHTS_FILE if initial_weights else None,
    )
    return options.model_copy(update=updates), model_input, initial_weights
