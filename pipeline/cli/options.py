"""Typer commands whose parameters are the fields of an options class."""

import inspect
import types
from collections.abc import Callable
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from pipeline.options import BaseOptions

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]

_NUMBER_METAVARS = {int: "N", float: "X"}


class OptionsCommand:
    """A typer callback that validates its parameters as one options object, and passes that to `function`."""

    def __init__(
        self, function: Callable[..., Any], options_class: type[BaseOptions], argument_names: tuple[str, ...]
    ) -> None:
        self.function = function
        self.options_class = options_class
        self.argument_names = argument_names
        self.__name__ = function.__name__
        self.__doc__ = function.__doc__
        fields = options_class.model_fields
        names = sorted(fields, key=lambda name: (name not in argument_names, not fields[name].is_required()))
        parameters = [_build_parameter(name, fields[name], name in argument_names) for name in names]
        _, *extra_parameters = inspect.signature(function).parameters.values()
        parameters += [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in extra_parameters]
        self.__signature__ = inspect.Signature(parameters)
        self.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}

    def __call__(self, **values: Any) -> Any:
        field_values = {name: values.pop(name) for name in self.options_class.model_fields}
        explicit_values = {name: value for name, value in field_values.items() if value not in (None, [], ())}
        return self.function(self.options_class.from_dict(explicit_values), **values)


def with_options(
    options_class: type[BaseOptions], *argument_names: str
) -> Callable[[Callable[..., Any]], OptionsCommand]:
    """Decorate a function whose first parameter is an `options_class`, and whose others are typer options.

    The fields in `argument_names` become positional arguments, and the rest become options.
    """
    return lambda function: OptionsCommand(function, options_class, argument_names)


def _unwrap_type(annotation: Any) -> Any:
    """Strip `Annotated` and `| None` from a type."""
    if get_origin(annotation) in (Annotated, Union, types.UnionType):
        return _unwrap_type(get_args(annotation)[0])
    return annotation


def _format_default(field: FieldInfo) -> str:
    # A default of None depends on other values, and the field's description explains it.
    value = field.default
    if field.is_required() or value is None or value is False or value == []:
        return ""
    return f" Default: {', '.join(map(str, value)) if isinstance(value, list) else value}."


def _format_metavar(name: str, item_type: Any, is_variadic: bool) -> str:
    if get_origin(item_type) is Literal:
        return "|".join(get_args(item_type))
    metavar = _NUMBER_METAVARS.get(item_type, name.upper().rstrip("_"))
    if not is_variadic:
        return metavar
    return metavar.removesuffix("IES") + "Y" if metavar.endswith("IES") else metavar.removesuffix("S")


def _build_parameter(name: str, field: FieldInfo, is_argument: bool) -> inspect.Parameter:
    """Declare a field to typer as text, so that pydantic's errors are the same here, in jobs and in Python."""
    field_type = _unwrap_type(field.annotation)
    is_list = get_origin(field_type) is list
    item_type = _unwrap_type(get_args(field_type)[0]) if is_list else field_type
    metavar = _format_metavar(name, item_type, is_list and is_argument)
    help_text = (field.description or "") + " May be repeated." * (is_list and not is_argument) + _format_default(field)
    flag = name.rstrip("_").replace("_", "-")
    if is_argument:
        declaration = typer.Argument(help=help_text, metavar=metavar, show_default=False)
    elif field_type is bool:
        declaration = typer.Option(f"--{flag}/--no-{flag}", help=help_text, show_default=False)
    else:
        declaration = typer.Option(f"--{flag}", help=help_text, metavar=metavar, show_default=False)
    annotation = bool | None if field_type is bool else list[str] | None if is_list else str | None
    default = inspect.Parameter.empty if field.is_required() else None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[annotation, declaration]
    )
