"""The options of `train`: those of the model, and where and on what it is trained."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import AliasChoices, ByteSize, Field, create_model

from pipeline.errors import UsageError
from pipeline.models.base.options import ModelOptions, get_options_class, list_model_options
from pipeline.options import DeviceOption, ExecutionOptions, PathOption, TrustOptions


class TrainOptions(ExecutionOptions, TrustOptions):
    """`from_dict` returns an instance of the subclass that also has the options of the named model."""

    model: str = Field(description="The model's name.")
    store: PathOption = Field(description="The store to train on.")
    out: PathOption = Field(description="The run's directory. An unfinished run in it is resumed.")
    from_: PathOption | None = Field(
        None,
        validation_alias=AliasChoices("from", "from_"),
        description="A finished run of this model to start from, also one with other classes. Default: none.",
    )
    workers: int = Field(1, ge=1, description="Number of processes that share each batch.")
    memory: ByteSize | None = Field(
        None,
        gt=0,
        description="Maximum size of the data that a worker holds, such as 8GB. Default: a quarter of the memory.",
    )
    replace: bool = Field(
        False,
        description="Replace a run that is corrupt, or has other options or data. Omitted options take their defaults.",
    )
    device: DeviceOption = "auto"

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "TrainOptions":
        explicit = {name: value for name, value in values.items() if value is not None and value != []}
        model = explicit.get("model")
        if not isinstance(model, str):
            return super().from_dict(explicit)  # raises the validation error
        model_options = get_options_class(model)
        if not model_options.is_trained:
            raise UsageError(f"a {model} run is not trained. Make one with: pipeline combine RUN... --out RUN")
        options_class: Any = build_model_options_class(model_options)
        unknown = explicit.keys() - options_class.model_fields.keys() - {"from"}
        if unknown and (inapplicable := unknown & build_union_options_class().model_fields.keys()):
            raise UsageError(f"--{min(inapplicable).replace('_', '-')} does not apply to {model}")
        return super(TrainOptions, options_class).from_dict(explicit)

    def get_explicit_model_options(self) -> dict[str, Any]:
        """Return the model's name, and those of its options that were not omitted."""
        return self.model_dump(exclude_unset=True, exclude=TrainOptions.model_fields.keys() - {"model"})


@cache
def build_model_options_class(model_options: type[ModelOptions]) -> type[TrainOptions]:
    """Return the subclass of `TrainOptions` that also has the fields of `model_options`."""
    bases: Any = TrainOptions, model_options
    return create_model("TrainOptions", __base__=bases, __doc__=model_options.__doc__)


@cache
def build_union_options_class() -> type[TrainOptions]:
    """Return a subclass of `TrainOptions` with the fields of all models. It only lists them; `from_dict` validates."""
    fields: dict[str, Any] = {}
    for model_options in list_model_options().values():
        fields = {name: (field.annotation, field) for name, field in model_options.model_fields.items()} | fields
    return create_model("TrainOptions", __base__=TrainOptions, **fields)
