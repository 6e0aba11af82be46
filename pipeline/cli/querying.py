"""The commands that read a store: query, show, similar and export."""

import logging
import sys

import typer

import pipeline
from pipeline.cli import output
from pipeline.cli.options import JsonFlag, with_options
from pipeline.errors import UsageError
from pipeline.io.urls import redact_url
from pipeline.querying.options import ExportOptions, QueryOptions, ShowOptions, SimilarOptions

logger = logging.getLogger(__name__)
app = typer.Typer()


@app.command("query")
@with_options(QueryOptions, "store", "sql")
def run_query(options: QueryOptions, json: JsonFlag = False) -> None:
    """Run SQL over a store."""
    from pipeline.querying import sql

    store = pipeline.open(options.store)
    if json or options.out or options.format not in (None, "table"):
        sql.write_query(store, options.model_copy(update={"format": "json"} if json else {}), sys.stdout.buffer)
        return
    preview = sql.preview_query(store, options.sql)
    output.print_table(preview.header, preview.rows)
    if preview.is_truncated:
        logger.info("only the first %d rows are shown; --format csv gives all", len(preview.rows))


@app.command("show")
@with_options(ShowOptions, "store", "id")
def run_show(options: ShowOptions, json: JsonFlag = False) -> None:
    """Draw a sketch stroke by stroke, a page in its labels' colours, or a contact sheet."""
    from pipeline.querying.plotting import show_drawings
    from pipeline.writers import FileNameAllocator

    path = options.out or f"{FileNameAllocator()(options.id or 'sheet')}.png"
    show_drawings(pipeline.open(options.store), options.model_copy(update={"out": path}))
    logger.info("wrote %s", path)
    if json:
        output.print_json({"out": redact_url(path)})


@app.command("similar")
@with_options(SimilarOptions, "store", "queries")
def run_similar(options: SimilarOptions, json: JsonFlag = False) -> None:
    """Find the drawings nearest to one in the store, to one in a file, or to a description."""
    from pipeline.querying.similarity import find_similar

    result = find_similar(pipeline.open(options.store), options)
    if json:
        output.print_json(result.to_dicts())
    else:
        rows = (
            [*(text or "" for text in texts), str(stroke), f"{score:.4f}"] for *texts, stroke, score in result.rows()
        )
        output.print_table(result.columns, rows)


@app.command("export")
@with_options(ExportOptions, "store")
def run_export(options: ExportOptions, json: JsonFlag = False) -> None:
    """Write a store's drawings or features to Parquet, ndjson, .npy or SVG, or a run to ONNX."""
    from pipeline.querying.export import export_store

    if options.out.lower().endswith(".onnx"):
        _export_run(options, json)
    else:
        output.report_written(export_store(pipeline.open(options.store), options), options.out, json)


def _export_run(options: ExportOptions, json: bool) -> None:
    if store_options := options.model_fields_set - {"store", "out", "replace", "trust_code"}:
        raise UsageError(f"--{min(store_options)} is for exporting a store, not a run")
    difference = pipeline.export(options.store, options.out, replace=options.replace, trust_code=options.trust_code)
    logger.info("wrote %s; its probabilities are within %.1e of those of predict", options.out, difference)
    if json:
        output.print_json({"out": redact_url(options.out), "difference": difference})
