"""Write docs/reference/: every command's options, and the public Python names."""

import inspect
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import typer

import pipeline
from pipeline.cli.main import app
from pipeline.cli.options import with_options
from pipeline.models.base.options import list_model_options
from pipeline.training.options import TrainOptions, build_model_options_class

NOTICE = "Generated from the source by `make generate`.\n"


def _format_parameter_rows(command: Any) -> list[str]:
    rows = []
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            name = parameter.metavar
        else:
            name = " ".join(filter(None, [" / ".join(parameter.opts + parameter.secondary_opts), parameter.metavar]))
        cells = f"`{name}`", parameter.help + " Required." * parameter.required
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return rows


def _format_section(heading: str, description: str | None, rows: list[str]) -> str:
    return "\n".join([heading, "", description or "", "", "| parameter | meaning |", "| --- | --- |", *rows, ""])


def _build_train_command(options_class: type[TrainOptions]) -> Any:
    def train(options: TrainOptions) -> None: ...

    train_app = typer.Typer(add_completion=False)
    train_app.command()(with_options(options_class, "model")(train))
    return typer.main.get_command(train_app)


def _iter_train_sections(description: str) -> Iterator[str]:
    shared_rows = _format_parameter_rows(_build_train_command(TrainOptions))
    yield _format_section("## train", description, shared_rows)
    for name, model_options in list_model_options().items():
        rows = _format_parameter_rows(_build_train_command(build_model_options_class(model_options)))
        model_rows = [row for row in rows if row not in shared_rows]
        yield _format_section(f"### train {name}", model_options.__doc__, model_rows)


def generate_cli_reference() -> str:
    sections = ["# Command-line reference\n", NOTICE]
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        if name == "train":
            sections += _iter_train_sections(command.help)
        else:
            sections.append(_format_section(f"## {name}", command.help, _format_parameter_rows(command)))
    return "\n".join(sections)


def _format_docstring(value: object) -> str:
    """Convert the `Args:` section of a docstring into a list."""
    text = re.sub(r"^(Args|Returns|Raises|Attributes):$", r"\1:\n", inspect.getdoc(value) or "", flags=re.MULTILINE)
    return re.sub(r"^    (\*?\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)


def _format_function(heading: str, function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    untyped = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return f"{heading}{inspect.Signature(untyped)}`\n\n{_format_docstring(function)}\n"


def _iter_class_sections(name: str, cls: type) -> Iterator[str]:
    fields = [field for base in reversed(cls.__mro__) for field in inspect.get_annotations(base)]
    fields += [field for field, _ in inspect.getmembers(cls, lambda member: isinstance(member, property))]
    attributes = ", ".join(f"`{field}`" for field in fields if not field.startswith("_"))
    yield f"## `pipeline.{name}`\n\n{_format_docstring(cls)}\n" + f"\nAttributes: {attributes}.\n" * bool(attributes)
    for method_name, method in inspect.getmembers(cls, inspect.isfunction):
        if not method_name.startswith("_") and method.__doc__ and method.__module__.startswith("pipeline."):
            yield _format_function(f"### `{name}.{method_name}", method)


def generate_python_reference() -> str:
    sections = ["# Python reference\n", f"{NOTICE}`**options` are those of the [command](cli.md), with `_` for `-`.\n"]
    members = {name: getattr(pipeline, name) for name in pipeline.__all__}
    for name, member in members.items():
        if inspect.isfunction(member):
            sections.append(_format_function(f"## `pipeline.{name}", member))
    for name, member in members.items():
        if inspect.isclass(member):
            sections += _iter_class_sections(name, member)
    return "\n".join(sections)


def generate_reference() -> Mapping[str, str]:
    return {"cli.md": generate_cli_reference(), "python.md": generate_python_reference()}


if __name__ == "__main__":
    for file_name, content in generate_reference().items():
        Path("docs/reference", file_name).write_text(content, "utf-8")
