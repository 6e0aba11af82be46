"""The command that scores runs."""

from typing import TYPE_CHECKING

import typer

from pipeline.cli import output
from pipeline.cli.options import JsonFlag, with_options
from pipeline.evaluation.options import EvaluateOptions

if TYPE_CHECKING:
    from pipeline.evaluation.results import Evaluation

app = typer.Typer()


@app.command()
@with_options(EvaluateOptions, "runs")
def evaluate(options: EvaluateOptions, json: JsonFlag = False) -> None:
    """Score and compare runs."""
    from pipeline.evaluation.evaluate import evaluate
    from pipeline.evaluation.report.comparison import build_document

    results = evaluate(options)
    if json:
        output.print_json(build_document(results))
    else:
        show_evaluations(results)


def show_evaluations(results: "list[Evaluation]") -> None:
    """Print the tables that compare `results`."""
    from pipeline.evaluation.report.comparison import build_tables

    for table in build_tables(results):
        output.print_table(table.header, table.rows, table.title)
