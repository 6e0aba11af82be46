"""The `timm:NAME` models."""

from pydantic import Field

from pipeline.models.base.options import Dropout, Epochs, FineTuningOptions, ImageSize

TRAINING_EXAMPLES = 60_000  # over all epochs, by default, for 10,000 drawings; it grows sublinearly with their number


class TimmOptions(FineTuningOptions):
    """Fine-tune any of timm's networks on images of the sketches."""

    takes_name = True
    architecture_fields = frozenset({"weights", "layer", "partial_apart"})

    epochs: Epochs | None = Field(
        None, description="Number of passes over the training split. Default: 2 to 30, fewer for more data."
    )
    dropout: Dropout = 0.0
    size: ImageSize = 128
    layer: str | None = Field(
        None,
        min_length=1,
        description="Classify the output of this module, such as layer3, and run nothing after it. Default: the last.",
    )
    partial_apart: bool = Field(
        False, description="Learn prefixes as separate classes, which protects the accuracy on complete sketches."
    )

    @property
    def output_layer(self) -> str | None:
        return self.layer

    def get_implementation(self) -> str:
        return f"{__name__}.model:{'TimmPrefixClassModel' if self.partial_apart else 'TimmModel'}"

    def compute_default_epochs(self, drawing_count: int, stroke_count: int) -> int:
        example_count = TRAINING_EXAMPLES * (drawing_count / 10_000) ** 0.25
        return min(max(round(example_count / drawing_count), 2), 30)


OPTIONS = TimmOptions
