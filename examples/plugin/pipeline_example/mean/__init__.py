"""The options of the `mean` model. The command line imports this module, so it must not import torch."""

from typing import TYPE_CHECKING

from pydantic import Field

from pipeline.models.base.options import GradientOptions, LearningRate

if TYPE_CHECKING:
    from pipeline.store.snapshot import Snapshot


class MeanOptions(GradientOptions):
    """Recognise sketches with one linear layer on the mean of their strokes' features."""

    implementation = "pipeline_example.mean.model:MeanModel"

    feature_set: str = Field("directions", description="The feature set that the model reads.")
    learning_rate: LearningRate = 0.1

    def list_feature_sets(self, snapshot: "Snapshot") -> list[str]:
        return [self.feature_set]


OPTIONS = MeanOptions
