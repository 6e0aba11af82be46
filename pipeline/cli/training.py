"""The commands that create runs: train and combine."""

import typer

from pipeline.cli import output
from pipeline.cli.help import PlainHelpCommand
from pipeline.cli.options import JsonFlag, with_options
from pipeline.ensembling.options import CombineOptions
from pipeline.models.base.options import list_model_options
from pipeline.training.options import TrainOptions, build_model_options_class, build_union_options_class

app = typer.Typer()


@app.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True}, add_help_option=False)
def train(context: typer.Context) -> None:
    """Train a model on a store, or resume its run."""
    # The options depend on the model, so the actual command is built only now.
    is_help = set(context.help_option_names) & set(context.args)
    options_class, help_text = _select_help(context.args) if is_help else (build_union_options_class(), None)
    command = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    command.command(help=help_text, cls=PlainHelpCommand)(with_options(options_class, "model")(_train_model))
    raise typer.Exit(command(context.args, prog_name="train", parent=context.parent, standalone_mode=False) or 0)


def _select_help(arguments: list[str]) -> tuple[type[TrainOptions], str | None]:
    """Return the options and the help text of the model that `arguments` name, or else the list of models."""
    models = list_model_options()
    families = {name.partition(":")[0]: options for name, options in models.items()}
    for argument in arguments:
        if options := families.get(argument.partition(":")[0]):
            return build_model_options_class(options), options.__doc__
    listing = "\n".join(f"{name:11}{options.__doc__}" for name, options in models.items())
    return TrainOptions, f"{train.__doc__} `pipeline train MODEL --help` gives a model's options.\n\n\b\n{listing}"


def _train_model(options: TrainOptions, json: JsonFlag = False) -> None:
    from pipeline.training.train import train

    run = train(options)
    if json:
        output.print_json(run.to_dict())


@app.command()
@with_options(CombineOptions, "runs")
def combine(options: CombineOptions, json: JsonFlag = False) -> None:
    """Join runs into an ensemble, weighted and calibrated on validation."""
    from pipeline.ensembling.combine import combine

    run = combine(options)
    if json:
        output.print_json(run.to_dict())
