"""`demo`: a job that generates its own data and needs no network."""

import os
from pathlib import Path

import polars as pl

from pipeline.io.locations import Directory
from pipeline.io.outputs import write_outputs
from pipeline.jobs.options import JobOptions
from pipeline.jobs.synthetic import generate_pages, generate_sketches
from pipeline.store.reader import StoreReader
from pipeline.writers import format_inkml, format_ndjson

SKETCHES_PER_LABEL = 60
PAGE_COUNT = 60
NOTICE = (
    "This demo generates synthetic drawings, and AlexNet has seeded random weights, not ImageNet's.\n"
    "It shows how the pipeline works; its accuracy says nothing about real sketches."
)
QUERY = """\
pipeline.open({store!r}).strokes("alexnet")
    .group_by("label")
    .agg(rows=pl.len(), active_features=pl.col("alexnet").arr.eval(pl.element() > 0).arr.sum().mean())
    .sort("label").collect()"""


def prepare_demo(out: str) -> JobOptions:
    """Write the demo's data below the directory `out`, and return its job."""
    data = Directory.from_path(out) / "data"
    files = {"sketches.ndjson": b"".join(map(format_ndjson, generate_sketches(SKETCHES_PER_LABEL)))}
    for page in generate_pages(PAGE_COUNT):
        stroke_labels = [str(label) for label in page.stroke_labels or ()]
        files[f"pages/{page.id}.inkml"] = format_inkml(page.ink, stroke_labels).encode()
    # An existing file is kept: an earlier release may have formatted the same drawings differently.
    write_outputs(data, {name: content for name, content in files.items() if not data.exists(name)}, replace=False)
    return JobOptions.from_dict(
        {"job": Path(__file__).with_suffix(".toml"), "data": data.url, "out": out, "executor": "ray"}
    )


def run_demo_query(out: str) -> tuple[str, pl.DataFrame]:
    """Return the text of an example query on the demo's store in the directory `out`, and its result."""
    store = os.path.join(out, "store")
    active_features = pl.col("alexnet").arr.eval(pl.element() > 0).arr.sum().mean()
    strokes = StoreReader(store).strokes("alexnet")
    result = strokes.group_by("label").agg(rows=pl.len(), active_features=active_features)
    return QUERY.format(store=store), result.sort("label").collect()
