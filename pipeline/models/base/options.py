"""The base classes of a model's options, and the registry that finds them by name. None of this imports torch."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, JsonValue

from pipeline import plugins
from pipeline.errors import UsageError
from pipeline.models.base.metric_tables import MetricTable
from pipeline.options import BaseOptions, NameListOption, PathOption, WhereOption

if TYPE_CHECKING:
    import polars as pl

    from pipeline.store.format.records import FeatureDefinition
    from pipeline.store.snapshot import Snapshot

STROKE_TARGETS = ("stroke_labels", "stroke_classes")
DEFAULT_TOP_K = 5

Epochs = Annotated[int, Field(ge=1, description="Number of passes over the training split.")]
BatchSize = Annotated[int, Field(ge=1, description="Drawings in each step, over all workers.")]
LearningRate = Annotated[float, Field(gt=0, description="Peak learning rate.")]
WeightDecay = Annotated[float, Field(ge=0, description="Weight decay; decoupled under AdamW.")]
Layers = Annotated[int, Field(ge=1, le=64, description="Number of layers.")]
Dropout = Annotated[float, Field(ge=0, lt=1, description="Dropout probability.")]
LabelSmoothing = Annotated[float, Field(ge=0, lt=1, description="Label smoothing in the loss.")]
AugmentationStrength = Annotated[float, Field(ge=0, le=2, description="Strength of augmentation; 0 disables it.")]
PrefixFraction = Annotated[float, Field(ge=0, le=1, description="Fraction of examples that are prefixes of sketches.")]
OptimizerName = Annotated[Literal["adamw", "sgd", "muon"], Field(description="Optimizer; SGD has momentum 0.9.")]
ImageSize = Annotated[int, Field(ge=32, le=1024, description="Side of the image in pixels.")]


class ModelOptions(BaseOptions):
    """The options that determine what a model learns from a store. The docstring of a subclass is its help text."""

    implementation: ClassVar[str]  # the `Model` subclass, as "module:class"
    version: ClassVar[int] = 1  # increment it when stored weights would give other predictions
    takes_name: ClassVar[bool] = False  # the model is written with a colon, as in timm:NAME
    is_trained: ClassVar[bool] = True  # `train` creates its runs
    architecture_fields: ClassVar[frozenset[str]] = frozenset()  # --from cannot change these
    data_fields: ClassVar[frozenset[str]] = frozenset({"where", "fold", "seed", "epochs", "variants", "balance"})
    reported_details: ClassVar[frozenset[str]] = frozenset()  # the keys of `record.details` that `evaluate` reports

    model: str = Field(description="The model's name.")
    where: WhereOption = None
    fold: int | None = Field(
        None,
        ge=0,
        description="Test on this fold, validate on the next, train on the rest. Default: the store's splits.",
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Random seed.")
    balance: float = Field(
        0.0, ge=0, le=1, description="Divide class probabilities by class_count ** balance. Range: 0 to 1."
    )

    @property
    def target_column(self) -> str:
        """The column of the drawings table that the model learns."""
        return "label"

    @property
    def labels_strokes(self) -> bool:
        """Whether the model labels each stroke of a page, and not whole sketches."""
        return self.target_column in STROKE_TARGETS

    @property
    def is_regression(self) -> bool:
        """Whether the target is a number. The model then has no classes, and its outputs are [drawing, 1] values."""
        return False

    @property
    def variant_count(self) -> int:
        """The number of stored variants of each training drawing that the model learns from."""
        return 0

    def get_implementation(self) -> str:
        """Return the `Model` subclass for these options, as "module:class"."""
        return self.implementation

    def resolve_defaults(self, snapshot: "Snapshot") -> Self:
        """Return the options with the defaults that depend on the store filled in."""
        return self

    def list_feature_sets(self, snapshot: "Snapshot") -> list[str]:
        """Return the names of the feature sets that a `FeatureModel` reads."""
        return []

    def get_input_frames(self, definition: "FeatureDefinition") -> int | None:
        """Return the frames of a drawing at which the model needs this feature set, as a value of `--frames`."""
        return definition.frames

    def compute_details(self, train: "pl.DataFrame", classes: list[str]) -> dict[str, JsonValue]:
        """Validate the training drawings, and return the values that the model needs in `record.details`."""
        return {}

    def get_metric_tables(self) -> Sequence[MetricTable]:
        """Return the explanations of the tables that the model's `predict_with_metrics` yields."""
        return ()


class GradientOptions(ModelOptions):
    """The options of a `TrainableModel`."""

    seconds_per_stroke: ClassVar[float] = 2e-4  # estimated training time on one core; short runs do not start Ray

    epochs: Epochs | None = Field(10, description="Number of passes over the training split.")
    batch_size: BatchSize = 64
    optimizer: OptimizerName = "adamw"
    learning_rate: LearningRate = 1e-3
    schedule: Literal["one-cycle", "constant"] = Field("one-cycle", description="Learning rate schedule.")
    weight_decay: WeightDecay = 0.05

    def compute_default_epochs(self, drawing_count: int, stroke_count: int) -> int:
        """Return the number of epochs for a training split of this size. Called only if `epochs` is None."""
        return 10


class SketchFeatureOptions(ModelOptions):
    """The options of a sketch model that reads stored features."""

    features: NameListOption = Field(
        [], description="A feature set that the model reads. Default: the store's only one, or else alexnet."
    )
    variants: int | None = Field(
        None,
        ge=0,
        description="Number of the store's augmented copies of each sketch to use. Default: all, or 0 with --fold.",
    )

    @property
    def variant_count(self) -> int:
        return self.variants or 0

    def resolve_defaults(self, snapshot: "Snapshot") -> Self:
        features = self.features or [snapshot.resolve_feature_name(None)]
        default_variants = snapshot.manifest.variants if self.fold is None else 0  # only the train split has variants
        variants = default_variants if self.variants is None else self.variants
        return self.model_copy(update={"features": features, "variants": variants})

    def list_feature_sets(self, snapshot: "Snapshot") -> list[str]:
        return self.features


class PageOptions(GradientOptions):
    """The options of a model that labels each stroke of a page."""

    # Data sets of pages differ widely in size, so the default length of training is a number of strokes.
    training_strokes: ClassVar[int] = 2_300_000
    max_epochs: ClassVar[int] = 40

    epochs: Epochs | None = Field(
        None, description="Number of passes over the training split. Default: 5 to 300, fewer for more data."
    )
    batch_size: BatchSize = 1
    learning_rate: LearningRate = 3e-3

    @property
    def target_column(self) -> str:
        return "stroke_labels"

    def compute_default_epochs(self, drawing_count: int, stroke_count: int) -> int:
        return min(max(round(self.training_strokes / stroke_count), 5), self.max_epochs)


class AugmentationOptions(GradientOptions):
    """The options of a model that augments each sketch whenever it is sampled."""

    label_smoothing: LabelSmoothing = 0.1
    augment: AugmentationStrength = 1.0
    mirror: bool = Field(False, description="Mirror half of the examples. Only for classes with no left and right.")
    rotate: bool = Field(False, description="Rotate, shear and stretch widely. Only where that changes no class.")
    partial: PrefixFraction = 0.0


class ImageOptions(AugmentationOptions):
    """The options of an image network. The feature type with the model's name provides the backbone."""

    implementation = "pipeline.models.base.images:ImageModel"
    seconds_per_stroke = 5e-3

    epochs: Epochs | None = Field(6, description="Number of passes over the training split.")
    learning_rate: LearningRate = 2e-3
    dropout: Dropout = 0.5
    fit: Literal["drawing", "prefix"] = Field(
        "drawing", description="Fit the image of a prefix to the finished drawing, or to the strokes so far."
    )

    @property
    def output_dim(self) -> int | None:
        """The length of the backbone's output, if the options determine it rather than the initial weights."""
        return None

    @property
    def initial_weights(self) -> str | None:
        """The value of `--weights`, or None for a network that is trained from scratch."""
        return None

    @property
    def output_layer(self) -> str | None:
        """The module at which the backbone is truncated, or None."""
        return None

    def get_input_frames(self, definition: "FeatureDefinition") -> int:
        return 1


class FineTuningOptions(ImageOptions):
    """The options of an image network that starts from trained weights."""

    architecture_fields = frozenset({"weights"})

    weights: PathOption = Field(
        "imagenet", description="Initial weights: imagenet, a .safetensors or .pth state dict, a run, or random."
    )
    size: ImageSize = 224

    @property
    def initial_weights(self) -> str:
        return self.weights


def list_model_options() -> dict[str, type[ModelOptions]]:
    """Return the options class of each model that `train` accepts, built in or from a plugin, by its name."""
    classes = {name: _import_options(module) for name, module in plugins.find_modules("pipeline.models").items()}
    return {
        f"{name}:NAME" if options_class.takes_name else name: options_class
        for name, options_class in classes.items()
        if options_class and options_class.is_trained
    }


def get_options_class(model: str) -> type[ModelOptions]:
    """Return the options class of a `model` such as "gru" or "timm:resnet18"."""
    family, colon, name = model.partition(":")
    module = plugins.find_modules("pipeline.models").get(family)
    options_class = _import_options(module) if module else None
    if options_class is None or not options_class.takes_name == bool(colon) == bool(name):
        raise UsageError(f'"{model}" is not a model ({", ".join(list_model_options())})')
    return options_class


def _import_options(module: str) -> type[ModelOptions] | None:
    return vars(importlib.import_module(module)).get("OPTIONS")
