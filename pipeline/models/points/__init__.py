"""The `points` model."""

from pydantic import Field

from pipeline.models.base.options import (
    AugmentationOptions,
    BatchSize,
    Dropout,
    Epochs,
    LearningRate,
    OptimizerName,
    PrefixFraction,
)

TRAINING_EXAMPLES = 280_000  # over all epochs, by default, for 10,000 drawings; it grows sublinearly with their number


class PointsOptions(AugmentationOptions):
    """Recognise sketches and symbols from the pen's path. Needs no extraction and no download."""

    implementation = "pipeline.models.points.model:PointsModel"
    architecture_fields = frozenset({"hidden", "samples"})

    epochs: Epochs | None = Field(
        None, description="Number of passes over the training split. Default: 2 to 60, fewer for more data."
    )
    batch_size: BatchSize = 128
    optimizer: OptimizerName = "muon"
    learning_rate: LearningRate = 1e-2
    dropout: Dropout = 0.1
    partial: PrefixFraction = 0.35
    hidden: int = Field(96, ge=12, multiple_of=12, description="Channels of the widest layers; a multiple of 12.")
    samples: int = Field(64, ge=8, le=1024, description="Number of points that the path is resampled to.")

    def compute_default_epochs(self, drawing_count: int, stroke_count: int) -> int:
        example_count = TRAINING_EXAMPLES * (drawing_count / 10_000) ** 0.45
        return min(max(round(example_count / drawing_count), 2), 60)


OPTIONS = PointsOptions
