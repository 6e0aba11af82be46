"""The commands that fill a store."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import typer

from pipeline.cli import output
from pipeline.cli.options import JsonFlag, with_options
from pipeline.extraction.options import ExtractOptions
from pipeline.ingestion.options import IngestOptions

if TYPE_CHECKING:
    from pipeline.ingestion.summary import IngestSummary

app = typer.Typer()


@app.command()
@with_options(IngestOptions, "sources")
def ingest(options: IngestOptions, json: JsonFlag = False) -> None:
    """Read drawings into a store."""
    from pipeline.ingestion.ingest import ingest_sources

    _run_ingestion(partial(ingest_sources, options), json)


@app.command()
@with_options(ExtractOptions, "sources")
def extract(options: ExtractOptions, json: JsonFlag = False) -> None:
    """Ingest, then compute the features that the store does not have."""
    from pipeline.extraction.extract import extract_features

    _run_ingestion(partial(extract_features, options), json)


def _run_ingestion(command: Callable[[], "IngestSummary"], json: bool) -> None:
    from pipeline.ingestion.summary import NothingReadError

    try:
        summary = command()
    except NothingReadError as error:
        if json:
            output.print_json(error.summary.to_dict())
        raise
    if json:
        output.print_json(summary.to_dict())
    if summary.rejected:
        raise typer.Exit(output.EXIT_SOME_REJECTED)
