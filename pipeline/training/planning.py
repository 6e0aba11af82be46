"""What a run will be: its options, drawings and inputs. Planning writes nothing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from pipeline.errors import RunError, UsageError
from pipeline.features.weights import load_stored_weights
from pipeline.io.tensors import Tensors
from pipeline.models.base.options import GradientOptions, ImageOptions, ModelOptions, get_options_class
from pipeline.runs.lineage import build_lineage, decode_backbone_lineage, inherit_lineage, merge_lineages
from pipeline.runs.record import RunRecord
from pipeline.runs.run import INITIAL_WEIGHTS_FILE, Run
from pipeline.store.snapshot import Snapshot
from pipeline.training.inputs import resolve_feature_inputs, resolve_image_input
from pipeline.training.options import TrainOptions
from pipeline.training.selection import TrainingData, select_training_data
from pipeline.training.windows import compute_window_size


@dataclass(frozen=True)
class RunPlan:
    record: RunRecord
    snapshot: Snapshot
    data: TrainingData
    parent: Run | None
    initial_weights: Tensors  # of a backbone that is fine-tuned

    @cached_property
    def backbones(self) -> dict[str, Tensors]:
        """The weights that the run starts with, by the name of their file in the run."""
        if self.initial_weights:
            return {INITIAL_WEIGHTS_FILE: self.initial_weights}
        backbones = {}
        for model_input in self.record.inputs:
            if model_input.weights_file:
                stored_file = self.snapshot.get_feature_set(model_input.name).weights_file
                weights = load_stored_weights(self.snapshot.directory, stored_file, model_input.definition)
                backbones[model_input.weights_file] = weights
        return backbones

    def build_inherited_lineage(self) -> pl.DataFrame:
        """Return the lineage of the backbones and of the parent."""
        lineages = [decode_backbone_lineage(weights) for weights in self.backbones.values()]
        return merge_lineages([*lineages, *([inherit_lineage(self.parent.read_lineage())] if self.parent else [])])

    def build_own_lineage(self) -> pl.DataFrame:
        train = build_lineage(self.snapshot, self.data.train["id"], "model")
        return pl.concat([train, build_lineage(self.snapshot, self.data.val["id"], "validation")])


def plan_run(options: TrainOptions, snapshot: Snapshot, resumed: RunRecord | None, *, is_job_step: bool) -> RunPlan:
    """Return the run that `options` ask for.

    Args:
        options: The options of the command.
        snapshot: The store.
        resumed: The run that is resumed or repeated, which supplies the omitted options.
        is_job_step: If set, an option that `resumed` was given explicitly has been deleted from the job file if it
            is omitted now, and so takes its default.
    """
    explicit = options.get_explicit_model_options()
    explicit_names = explicit.keys() | ({"from"} if options.from_ else set())
    if resumed and resumed.options.model != options.model:
        resumed = None
    if resumed and is_job_step and set(resumed.explicit_options) - explicit_names:
        resumed = None
    parent = Run.open_finished(options.from_) if options.from_ else None
    values = _inherit_parent_options(parent, explicit) if parent else {}
    if resumed:
        values |= resumed.options.model_dump(exclude={"weights"} if parent else None)
    model_options = get_options_class(options.model).from_dict(values | explicit).resolve_defaults(snapshot)
    data = select_training_data(snapshot, model_options)
    model_options = _resolve_default_epochs(model_options, data)

    initial_weights: Tensors = {}
    if isinstance(model_options, ImageOptions):
        model_options, image_input, initial_weights = resolve_image_input(model_options, explicit.keys(), resumed)
        inputs = [image_input]
    else:
        inputs = resolve_feature_inputs(snapshot, model_options, data)
        if parent and [own.definition for own in inputs] != [other.definition for other in parent.record.inputs]:
            raise RunError(
                f"{parent.directory} was trained on other features. Extract with --weights {parent.directory}."
            )
    classes = list(data.class_counts)
    record = RunRecord(
        options=model_options,
        explicit_options=sorted(explicit_names),
        version=model_options.version,
        classes=classes,
        details=model_options.compute_details(data.train, classes),
        class_counts=[max(count, 1) for count in data.class_counts.values()] if model_options.balance else None,
        inputs=inputs,
        store=str(snapshot.directory),
        store_id=snapshot.manifest.store_id,
        data=data.compute_digest(model_options),
        mirrored_variants=snapshot.manifest.mirror if model_options.variant_count else None,
        window=compute_window_size(options.memory, snapshot, data, model_options, inputs),
    )
    if parent:
        record = record.replace(parent=str(parent.directory), parent_model=parent.record.model)
    elif resumed:
        record = record.replace(parent=resumed.parent, parent_model=resumed.parent_model)
    return RunPlan(record, snapshot, data, parent, initial_weights)


def _resolve_default_epochs(options: ModelOptions, data: TrainingData) -> ModelOptions:
    if not isinstance(options, GradientOptions) or options.epochs is not None:
        return options
    epochs = options.compute_default_epochs(len(data.train), data.train_stroke_count)
    return options.model_copy(update={"epochs": epochs})


def _inherit_parent_options(parent: Run, explicit: dict[str, Any]) -> dict[str, Any]:
    """Return the defaults that `parent` supplies. Raise an error if `explicit` changes its architecture."""
    options = parent.record.options
    if options.model != explicit["model"]:
        raise UsageError(f"--from needs a run of {explicit['model']}, and {parent.directory} is one of {options.model}")
    if not isinstance(options, GradientOptions):
        raise UsageError(f"--from does not apply to {options.model}, which is fitted in closed form")
    inherited = options.model_dump(exclude=set(options.data_fields))
    if "weights" in inherited:
        inherited["weights"] = parent.directory.url
    for name in sorted(options.architecture_fields & explicit.keys()):
        if explicit[name] != inherited[name]:
            option = f"--{name.replace('_', '-')} {inherited[name]}"
            raise UsageError(f"--from keeps that run's network, which has {option}, not {explicit[name]}")
    return inherited
