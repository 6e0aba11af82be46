"""The `gru` model."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from pipeline.models.base.metric_tables import MetricTable
from pipeline.models.base.options import (
    Dropout,
    Epochs,
    GradientOptions,
    LabelSmoothing,
    Layers,
    SketchFeatureOptions,
    WeightDecay,
)

if TYPE_CHECKING:
    from pipeline.store.snapshot import Snapshot

Pooling = Literal["weighted", "last", "max", "mean"]
LossWeighting = Literal["early", "exponential", "linear", "last"]

TRAINING_EXAMPLES = 100_000  # over all epochs, by default
POOLING_TABLE = MetricTable(
    "pooling",
    "Pooling",
    "The accuracy with each method of pooling the predictions after each stroke into one.",
    {
        "weighted": "a mean whose weights rise exponentially towards the last stroke.",
        "last": "the prediction after the last stroke.",
        "max": "each class's highest probability after any stroke.",
        "mean": "each class's mean probability over the strokes.",
    },
)


class GruOptions(SketchFeatureOptions, GradientOptions):
    """Recognise sketches with a GRU that reads the stored features of each frame."""

    implementation = "pipeline.models.gru.model:RecurrentModel"
    architecture_fields = frozenset({"hidden", "layers"})

    epochs: Epochs | None = Field(
        None, description="Number of passes over the training split. Default: 10 to 30, fewer for more data."
    )
    weight_decay: WeightDecay = 0.1
    hidden: int = Field(256, ge=1, description="Units in each recurrent layer.")
    layers: Layers = 1
    dropout: Dropout = Field(0.5, description="Dropout probability before the classifier.")
    input_dropout: Dropout = Field(0.3, description="Dropout probability on the features.")
    label_smoothing: LabelSmoothing = 0.1
    loss: LossWeighting | None = Field(
        None,
        description="Weighting of the strokes' losses. early is exponential, with some weight on every stroke. "
        "Default: early for features with --fit prefix, which are for live prediction, and otherwise exponential.",
    )
    pooling: Pooling = Field("weighted", description="How the predictions after each stroke are pooled into one.")

    def resolve_defaults(self, snapshot: "Snapshot") -> Self:
        resolved = super().resolve_defaults(snapshot)
        renderings = [snapshot.get_feature_set(name).definition.rendering for name in resolved.features]
        is_live = all(rendering and rendering.fit == "prefix" for rendering in renderings)
        return resolved.model_copy(update={"loss": self.loss or ("early" if is_live else "exponential")})

    def compute_default_epochs(self, drawing_count: int, stroke_count: int) -> int:
        return min(max(round(TRAINING_EXAMPLES / drawing_count), 10), 30)

    def get_metric_tables(self) -> list[MetricTable]:
        return [POOLING_TABLE]


OPTIONS = GruOptions
