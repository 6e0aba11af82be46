"""The base classes and shared field types of options. The command line, job files and Python validate with these."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from pipeline.errors import UsageError, redact_credentials

MAX_REPORTED_INPUT_LENGTH = 60

SplitName = Literal["train", "val", "test"]
ExecutorName = Literal["auto", "local", "ray"]


def coerce_path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def coerce_list(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def coerce_split_lists(value: Any) -> Any:
    """Convert a mapping from split names to list files into the command line's `NAME=LIST` form."""
    if isinstance(value, Mapping):
        return [f"{name}={coerce_path(path)}" for name, paths in value.items() for path in coerce_list(paths)]
    return coerce_list(value)


def _validate_split_lists(pairs: list[str]) -> list[str]:
    for pair in pairs:
        name, _, path = pair.partition("=")
        if name not in get_args(SplitName) or not path:
            raise ValueError(f'"{pair}" is not train=LIST, val=LIST or test=LIST')
    return pairs


PathOption = Annotated[str, BeforeValidator(coerce_path), Field(min_length=1)]

PathListOption = Annotated[list[PathOption], BeforeValidator(coerce_list)]

NameListOption = Annotated[list[str], BeforeValidator(coerce_list)]

SplitListsOption = Annotated[
    list[str],
    BeforeValidator(coerce_split_lists),
    AfterValidator(_validate_split_lists),
    Field(description="NAME=LIST: a text file of ids or file names for train, val or test."),
]

DeviceOption = Annotated[
    Literal["auto", "cpu", "cuda"], Field(description="Device for networks; auto is a GPU if one is usable.")
]

AddressOption = Annotated[
    str | None, Field(description="Address of a Ray cluster. Default: RAY_ADDRESS, or this machine.")
]

ExecutorOption = Annotated[
    ExecutorName, Field(description="Where tasks run; auto is a local process for short work, and otherwise Ray.")
]

TrustCodeOption = Annotated[
    bool, Field(description="Allow loading a torch feature set from a store or run, which executes its code.")
]

WhereOption = Annotated[
    str | None, Field(description="An SQL condition on drawings, such as \"label = 'cat'\". Default: all drawings.")
]

ReplaceOption = Annotated[bool, Field(description="Overwrite the output file if it exists.")]


class BaseOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, and raise `UsageError` if any is invalid."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UsageError(format_validation_error(error)) from None


class StoreOptions(BaseOptions):
    store: PathOption = Field(description="The store's directory or URL.")


class ExecutionOptions(BaseOptions):
    executor: ExecutorOption = "auto"
    address: AddressOption = None


class TrustOptions(BaseOptions):
    trust_code: TrustCodeOption = False


def format_validation_error(error: ValidationError) -> str:
    """Return one line that names each invalid field and its cause."""
    return "; ".join(map(_format_field_error, error.errors()))


def _format_field_error(details: ErrorDetails) -> str:
    field_path = ".".join(str(part + 1 if isinstance(part, int) else part) for part in details["loc"])
    match details["type"]:
        case "extra_forbidden":
            message = "no such option"
        case "missing":
            message = "is required"
        case "value_error":
            message = details["msg"].removeprefix("Value error, ")
        case _:
            # Redact before truncating, which could cut the URL inside its password.
            value = redact_credentials(repr(details["input"]))
            message = f"{details['msg']}, not {value[:MAX_REPORTED_INPUT_LENGTH]}"
    return f"{field_path}: {message}" if field_path else message
