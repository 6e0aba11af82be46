"""The model of an ensemble, which `combine` creates from other runs."""

from pydantic import ConfigDict, Field

from pipeline.models.base.options import ModelOptions


class EnsembleOptions(ModelOptions):
    """Combine the predictions of several runs."""

    model_config = ConfigDict(extra="ignore")  # run.json may list the options of the training loop, which do not apply

    is_trained = False

    target: str = Field(description="The column of the drawings table that the members were trained on.")

    @property
    def target_column(self) -> str:
        return self.target

    def get_implementation(self) -> str:
        return f"{__name__}.model:{'PageEnsemble' if self.labels_strokes else 'SketchEnsemble'}"


OPTIONS = EnsembleOptions
