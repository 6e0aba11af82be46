"""The commands that describe, curate and maintain a store."""

from collections.abc import Iterator
from typing import Any

import typer

import pipeline
from pipeline.cli import output
from pipeline.cli.options import JsonFlag, with_options
from pipeline.curation.options import AnnotateOptions, DecisionsOptions, RemoveOptions, SplitOptions
from pipeline.io.progress import format_count
from pipeline.options import StoreOptions

MAX_LISTED_CLASSES = 20

app = typer.Typer()


@app.command()
@with_options(StoreOptions, "store")
def info(options: StoreOptions, json: JsonFlag = False) -> None:
    """Describe a store or a run."""
    from pipeline.runs import description

    is_run = description.is_run_directory(options.store)
    facts = description.describe_run(options.store) if is_run else pipeline.open(options.store).info()
    if json:
        output.print_json(facts)
    else:
        output.print_line(description.format_run_description(facts) if is_run else "\n".join(_describe_store(facts)))


def _format_counts(counts: dict[str, int]) -> str:
    largest = sorted(counts, key=counts.__getitem__, reverse=True)[:MAX_LISTED_CLASSES]
    text = ", ".join(f"{name} {counts[name]:,}" for name in largest) or "none"
    return text + (
        f", and {len(counts) - len(largest):,} more (--json lists all)" if len(counts) > len(largest) else ""
    )


def _describe_store(info: dict[str, Any]) -> Iterator[str]:
    yield f"{info['store']} (format {info['format_version']})"
    yield ", ".join(format_count(info[f"{noun}s"], noun) for noun in ("drawing", "stroke", "label", "reject"))
    yield f"splits: {_format_counts(info['splits'])}"
    if info["classes"]:
        yield f"classes: {_format_counts(info['classes'])}"
    if info["unlabelled"]:
        yield f"unlabelled: {format_count(info['unlabelled'], 'drawing')}"
    if info["stroke_labels"]:
        yield f"stroke labels: {_format_counts(info['stroke_labels'])}"
    for name, features in info["features"].items():
        yield f"{name}: {_describe_feature_set(features)}"
    if info["columns"]:
        yield "columns: " + ", ".join(f"{name} ({column_type})" for name, column_type in info["columns"].items())
    if info["decisions"]:
        yield f"{format_count(info['decisions'], 'decision')}, which `pipeline decisions` lists"
    if info["variants"]:
        yield f"{format_count(info['variants'], 'variant')} of each training sketch"
    if info["damaged"]:
        yield f"{format_count(info['damaged'], 'file')} marked as damaged, which the next extract repairs"


def _describe_feature_set(features: dict[str, Any]) -> str:
    state = f"{format_count(features['missing_rows'], 'row')} not extracted" if features["missing_rows"] else "complete"
    settings = {"weights": features["weights_origin"]} | features["rendering"] if "rendering" in features else {}
    settings |= {key: features[key] for key in ("layer", "frames") if key in features}
    details = "".join(f", {key.replace('_', ' ')} {value}" for key, value in settings.items())
    return f"{features['width']} x {features['dtype']}, {state}; {features['kind']}{details}"


@app.command()
@with_options(AnnotateOptions, "store", "table")
def annotate(options: AnnotateOptions, json: JsonFlag = False) -> None:
    """Set or clear labels, stroke labels, splits and your own columns from a table."""
    from pipeline.curation.annotate import annotate_store

    result = annotate_store(options.store, options.table, clear_empty=options.clear_empty)
    if json:
        output.print_json(result.to_dict())


@app.command()
@with_options(SplitOptions, "store")
def split(options: SplitOptions, json: JsonFlag = False) -> None:
    """Assign all drawings to splits again: with other shares, by a column such as writer, or to folds."""
    from pipeline.curation.split import split_store

    result = split_store(options)
    if json:
        output.print_json(result.to_dict())


@app.command()
@with_options(DecisionsOptions, "store")
def decisions(options: DecisionsOptions, json: JsonFlag = False) -> None:
    """List the lists, annotations, splits, removals and reading options of a store, oldest first, or undo one."""
    from pipeline.curation.decisions import list_decisions

    result = list_decisions(options)
    if json:
        output.print_json(result.to_dict())
    else:
        output.print_table(result.decisions.columns, ([*map(str, row)] for row in result.decisions.iter_rows()))


@app.command()
@with_options(StoreOptions, "store")
def verify(options: StoreOptions, json: JsonFlag = False) -> None:
    """Check every file, and mark corrupt ones for the next extract to repair."""
    from pipeline.io.locations import Directory
    from pipeline.store.maintenance.verification import verify_store

    result = verify_store(Directory.from_path(options.store))
    if json:
        output.print_json(result.to_dict())
    if result.damaged:
        raise typer.Exit(1)


@app.command()
@with_options(RemoveOptions, "store")
def remove(options: RemoveOptions, json: JsonFlag = False) -> None:
    """Drop drawings or feature sets. Their rows stay until gc."""
    from pipeline.curation.remove import remove_from_store
    from pipeline.io.locations import Directory

    changes = remove_from_store(Directory.from_path(options.store), options.id, options.source, options.features)
    if json:
        output.print_json({"dropped": changes.dropped})


@app.command()
@with_options(StoreOptions, "store")
def gc(options: StoreOptions, json: JsonFlag = False) -> None:
    """Delete the rows of dropped drawings and the files of interrupted commands, and merge small files."""
    from pipeline.io.locations import Directory
    from pipeline.store.maintenance.garbage_collection import collect_garbage

    result = collect_garbage(Directory.from_path(options.store))
    if json:
        output.print_json(result.to_dict())
