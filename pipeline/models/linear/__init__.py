"""The `linear` model."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, field_validator

from pipeline.errors import UsageError
from pipeline.models.base.closed_form import ClosedFormOptions, FitContext, FitResult
from pipeline.models.base.options import SketchFeatureOptions
from pipeline.options import PathOption

if TYPE_CHECKING:
    from pipeline.store.format.records import FeatureDefinition
    from pipeline.store.snapshot import Snapshot


class LinearOptions(SketchFeatureOptions, ClosedFormOptions):
    """Fit a linear classifier or regression to stored features, in one pass. Class names can replace examples."""

    classes: PathOption | None = Field(
        None, description="A text file with a class name on each line; these need no drawings. Default: the labels."
    )
    name_prior: bool | None = Field(
        None,
        description="Use the class names as a prior, which needs the features of an image-text model. "
        "Default: with --classes, or if a class has fewer than 20 training drawings.",
    )
    prompt: str = Field("a sketch of a {}.", description="The text that is embedded for a class; {} is its name.")
    target: str = Field("label", min_length=1, description="The column to predict: label, or a user column.")
    task: Literal["classification", "regression"] | None = Field(
        None, description="Default: regression if --target is numeric and has more than two values."
    )
    shrinkage: float | None = Field(
        None, gt=0, description="Strength of the regularisation. Default: selected on validation, starting from 1."
    )

    @field_validator("prompt")
    @classmethod
    def _check_prompt(cls, prompt: str) -> str:
        if "{}" not in prompt:
            raise ValueError("must contain {}, which stands for the class name")
        return prompt

    @property
    def target_column(self) -> str:
        return self.target

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    def get_implementation(self) -> str:
        return f"{__name__}.model:{'LinearRegressionModel' if self.is_regression else 'LinearModel'}"

    def resolve_defaults(self, snapshot: "Snapshot") -> Self:
        targets = ["label", *snapshot.drawing_user_columns]
        if self.target not in targets:
            raise UsageError(f'--target: the drawings have no column "{self.target}" (they have: {", ".join(targets)})')
        values = snapshot.scan_table("drawings").select(self.target).drop_nulls()
        is_numeric = values.collect_schema()[self.target].is_numeric()
        task = self.task or (
            "regression" if is_numeric and len(values.unique().head(3).collect()) > 2 else "classification"
        )
        if task == "regression" and not is_numeric:
            raise UsageError(f'--task regression needs a numeric --target, and "{self.target}" is not')
        if task == "regression" and (self.classes or self.name_prior or self.balance):
            raise UsageError(f'--classes, --name-prior and --balance do not apply to the regression of "{self.target}"')
        return super().resolve_defaults(snapshot).model_copy(update={"task": task})

    def get_input_frames(self, definition: "FeatureDefinition") -> int | None:
        return 1 if definition.rendering else definition.frames

    def read_classes(self) -> list[str] | None:
        from pipeline.models.linear.names import read_class_names

        return read_class_names(self.classes) if self.classes else None

    def fit(self, context: FitContext) -> FitResult:
        from pipeline.models.linear.fitting import fit_linear_model

        return fit_linear_model(self, context)


OPTIONS = LinearOptions
