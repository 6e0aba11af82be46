"""The command that downloads public data sets."""

import typer

from pipeline.cli import output
from pipeline.cli.options import JsonFlag, with_options
from pipeline.datasets.options import FetchOptions

app = typer.Typer()


@app.command()
@with_options(FetchOptions, "dataset", "categories")
def fetch(options: FetchOptions, json: JsonFlag = False) -> None:
    """Download Quick, Draw! categories, or TU-Berlin with the paper's splits."""
    from pipeline.datasets.fetching import fetch_dataset

    directory = fetch_dataset(options)
    if json:
        output.print_json({"to": str(directory)})
