"""The `sketchcnn` model."""

from typing import Annotated

from pydantic import Field, field_validator

from pipeline.models.base.options import Epochs, ImageOptions


class SketchCnnOptions(ImageOptions):
    """Train Sketch-a-Net from scratch on images of the sketches."""

    architecture_fields = frozenset({"hidden", "scales", "channels"})

    epochs: Epochs = 20
    hidden: int = Field(512, ge=8, multiple_of=8, description="Units in the last layer; a multiple of 8.")
    scales: list[Annotated[int, Field(ge=16, le=256)]] = Field(
        [256, 224, 192, 128, 64], min_length=1, description="Image sizes in pixels; one network is trained for each."
    )
    channels: int = Field(1, description="Input channels: 1, or 6 for stroke order and joint Bayesian fusion.")

    @field_validator("channels")
    @classmethod
    def _check_channels(cls, channels: int) -> int:
        if channels not in (1, 6):
            raise ValueError(f"must be 1 or 6, not {channels}")
        return channels

    @property
    def output_dim(self) -> int:
        return self.hidden * len(self.scales)

    def get_implementation(self) -> str:
        return f"{__name__}.model:{'SketchCnnModel' if self.channels == 1 else 'StrokeOrderModel'}"


OPTIONS = SketchCnnOptions
