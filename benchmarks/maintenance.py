"""Whether many small additions stay cheap, and leave a store as compact as a single ingest's."""

from functools import partial
from pathlib import Path
from statistics import median

import pipeline
from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import print_comparison, time_call

ADDITIONS, DRAWINGS = 400, 10


def _count_bytes(store: Path) -> int:
    return sum(path.stat().st_size for path in store.rglob("*") if path.is_file())


def measure(inputs: BenchmarkInputs) -> None:
    files = [
        inputs.write_drawings(f"addition-{n}", inputs.quickdraw[n * DRAWINGS :][:DRAWINGS]) for n in range(ADDITIONS)
    ]
    incremental, single_ingest = inputs.make_path(), inputs.make_path()
    seconds = [time_call(partial(pipeline.ingest, file, incremental)).seconds for file in files]
    print_comparison(
        "`ingest` of 10 drawings",
        "additions 381 to 400",
        median(seconds[-20:]),
        "additions 2 to 21",
        median(seconds[1:21]),
    )
    pipeline.ingest(files, single_ingest)
    for state in ("as grown", "after `gc`"):
        query = [
            time_call(pipeline.open(store).strokes().select("label", "x").collect, 5)
            for store in (incremental, single_ingest)
        ]
        byte_ratio = _count_bytes(incremental) / _count_bytes(single_ingest)
        size = f"{ADDITIONS} additions, {state}: {byte_ratio:.2f} times the bytes"
        print_comparison("a query of all strokes", size, query[0], "a single ingest", query[1].seconds)
        pipeline.open(incremental).gc()
