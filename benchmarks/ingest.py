"""Whether ingest stays linear, and a large store quick."""

import shutil
from pathlib import Path

import orjson
import polars as pl

import pipeline
from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import print_comparison, time_call, time_command
from pipeline import writers

DRAWING_COUNT = 10_000_000


def write_unique_drawings(inputs: BenchmarkInputs, start: int, count: int) -> Path:
    """Real drawings, each with its first point moved to a unique position."""
    if not (path := inputs.scratch / f"different-{start}-{count}.ndjson").exists():
        records = [orjson.loads(writers.format_ndjson(item)) for item in inputs.quickdraw]
        with path.open("wb") as file:
            for index in range(start, start + count):
                record = records[index % len(records)]
                record["key_id"], record["drawing"][0][0][0] = str(5 * 10**15 + index), index // len(records)
                file.write(orjson.dumps(record) + b"\n")
    return path


def measure(inputs: BenchmarkInputs) -> None:
    small, large = (
        write_unique_drawings(inputs, 0, DRAWING_COUNT // 10),
        write_unique_drawings(inputs, 0, DRAWING_COUNT),
    )
    store, size = inputs.make_path(), f"{DRAWING_COUNT:,} drawings"
    tenth, ours = (
        time_command("ingest", small, "--store", inputs.make_path()),
        time_command("ingest", large, "--store", store),
    )
    large.unlink()
    assert pipeline.open(store).info()["drawings"] == DRAWING_COUNT
    print_comparison("`ingest`", size, ours, "a tenth of them", 10 * tenth.seconds, DRAWING_COUNT, "drawings")
    addition = write_unique_drawings(inputs, DRAWING_COUNT, 1000)
    added, into_empty_store = (
        time_command("ingest", addition, "--store", item) for item in (store, inputs.make_path())
    )
    print_comparison("`ingest`", "1,000 more", added, "into an empty store", into_empty_store.seconds)
    label = inputs.quickdraw[0].label
    drawings = pl.scan_parquet(
        [store / part.path for part in pipeline.open(store).snapshot().manifest.tables["drawings"]]
    )
    plain = time_call(drawings.filter(label=label).select("id", "split").collect, 3).seconds
    for name in ("drawings", "strokes"):
        frame = getattr(pipeline.open(store), name)().filter(label=label).select("id", "split")
        command_timing = time_command("query", store, f"SELECT count(*) FROM {name} WHERE label = '{label}'", repeats=3)
        print_comparison(
            f"filter `{name}()` on a label",
            size,
            time_call(frame.collect, 3),
            "plain Parquet",
            plain,
            as_command=command_timing,
        )
    shutil.rmtree(store)
