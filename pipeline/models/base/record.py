"""The description of a model, which a run stores in run.json."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, WithJsonSchema

from pipeline.io.tensors import Tensors
from pipeline.models.base.options import ModelOptions, get_options_class
from pipeline.store.format.records import FeatureDefinition, FrozenRecord


class ModelInput(FrozenRecord):
    """A feature set that the model reads; for an image network, the one that it defines."""

    name: str
    definition: FeatureDefinition
    weights_file: str | None = None  # None for seeded weights, which are regenerated


WeightsLoader = Callable[[ModelInput], Tensors]


def _parse_options(value: object) -> object:
    if isinstance(value, dict) and isinstance(value.get("model"), str):
        return get_options_class(value["model"]).model_validate(value)
    return value


class ModelRecord(FrozenRecord):
    """Everything that a model is built from, except its weights."""

    options: Annotated[
        SerializeAsAny[ModelOptions], BeforeValidator(_parse_options), WithJsonSchema({"type": "object"})
    ]
    version: int = 1  # `ModelOptions.version` when the model was trained
    classes: list[str]
    inputs: list[ModelInput]
    details: dict[str, Any] = {}  # JSON values that are specific to the model, such as blstm's combination rule
    temperature: float = 1
    class_counts: list[int] | None = None  # in the training split, if `options.balance` is set
    novelty: list[float] | None = None  # from `fit_novelty_quantiles`; None for pages, and without validation
