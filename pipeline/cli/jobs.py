"""The commands that run job files."""

import logging
from typing import Annotated, Any

import typer

from pipeline.cli import output
from pipeline.cli.evaluation import show_evaluations
from pipeline.cli.options import JsonFlag, with_options
from pipeline.jobs.options import JobOptions

logger = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
def demo(
    directory: Annotated[
        str, typer.Argument(metavar="[DIR]", help="The directory for its data, stores and runs.")
    ] = "demo",
) -> None:
    """Run the whole pipeline on synthetic drawings, with no network."""
    from pipeline.jobs.demo import NOTICE, prepare_demo, run_demo_query

    job = prepare_demo(directory)
    logger.info(NOTICE)
    _run_and_print(job, json=False)
    query, result = run_demo_query(directory)
    print(f"\nThe store, through polars:\n{query}\n{result}\n")
    logger.info(f"{NOTICE}\nDraw for these models: pipeline serve {directory}/runs/gru {directory}/runs/blstm")


@app.command()
@with_options(JobOptions, "job")
def run(options: JobOptions, json: JsonFlag = False) -> None:
    """Run the steps of a job file, skipping those that are done."""
    _run_and_print(options, json)


def _run_and_print(job: JobOptions, json: bool) -> None:
    from pipeline.evaluation.report.comparison import build_document
    from pipeline.jobs.runner import run_job

    documents: list[dict[str, Any]] = []
    for step, result in run_job(job):
        documents.append(build_document(result) if step.command == "evaluate" else result.to_dict())
        if step.command == "evaluate" and not json:
            show_evaluations(result)
    if json:
        output.print_json({"steps": documents})
    if any(document.get("rejected") for document in documents):
        raise typer.Exit(output.EXIT_SOME_REJECTED)
