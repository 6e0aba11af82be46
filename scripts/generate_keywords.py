"""Write pipeline/api/keywords.py: each command's options as a TypedDict, which editors and mypy can read."""

import types
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BeforeValidator
from pydantic.fields import FieldInfo

from pipeline import options
from pipeline.api import keywords
from pipeline.cli.main import list_commands
from pipeline.cli.options import OptionsCommand
from pipeline.training.options import build_union_options_class

HEADER = '''"""The keyword arguments of the Python functions. Generated from the options classes by `make generate`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from pipeline.argument_types import PathArgument
'''


def format_accepted_type(annotation: Any) -> str:
    """Return the type that callers may pass, which is wider than the field's own if a validator converts it."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return _format_converted_type(*arguments)
    if origin in (Union, types.UnionType):
        return " | ".join(map(format_accepted_type, arguments))
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]".replace("'", '"')
    if origin is list:
        return f"Sequence[{format_accepted_type(arguments[0])}]"
    if annotation is types.NoneType:
        return "None"
    return annotation.__name__ if annotation in (str, int, float, bool) else "Any"


def _format_converted_type(field_type: Any, *metadata: Any) -> str:
    match [item.func for item in metadata if isinstance(item, BeforeValidator)]:
        case []:
            return format_accepted_type(field_type)
        case [options.coerce_path]:
            return "PathArgument"
        case [options.coerce_list]:
            return f"{format_accepted_type(get_args(field_type)[0])} | {format_accepted_type(field_type)}"
        case [options.coerce_split_lists]:
            return "Mapping[str, PathArgument | Sequence[PathArgument]] | Sequence[str]"
    return "Any"


def _list_option_fields(command_name: str, command: object) -> dict[str, FieldInfo]:
    if command_name == "train":  # its options depend on the model, so its command is built when it is called
        return build_union_options_class().model_fields
    if not isinstance(command, OptionsCommand):
        return {}
    fields = command.options_class.model_fields
    return {name: field for name, field in fields.items() if name not in command.argument_names}


def generate_keywords() -> str:
    source = HEADER
    for command_name, command in list_commands().items():
        lines = [
            f"    {name}: {format_accepted_type(field.rebuild_annotation())}\n"
            for name, field in _list_option_fields(command_name, command).items()
            if not field.is_required() and name != "store"  # the functions declare those as parameters
        ]
        if lines:
            source += f"\n\nclass {command_name.capitalize()}Keywords(TypedDict, total=False):\n{''.join(lines)}"
    return source


if __name__ == "__main__":
    Path(keywords.__file__).write_text(generate_keywords(), "utf-8")
