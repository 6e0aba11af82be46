"""Driver overhead: 2 million drawings in 20,000 shards of a feature set that costs nothing."""

import shutil
import time
from typing import Any
from unittest import mock

import numpy as np
import polars as pl

import pipeline
from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import print_comparison, time_call
from pipeline.drawing import InkBatch
from pipeline.features import registry
from pipeline.features.base import Extractor, FeatureType
from pipeline.io.locations import Directory
from pipeline.store.format import manifests, parts, tables
from pipeline.store.format.records import Manifest

DRAWINGS, SHARDS = 2_000_000, 20_000


class ConstantFeatureType(FeatureType):
    shards_per_task = 32

    def get_output_dim(self, *_: Any) -> int:
        return 1

    def create_extractor(self, *_: Any) -> Extractor:
        return lambda _, first, stop: np.zeros((stop - first, 1), np.float32)


def write_synthetic_store(directory: Directory, count: int) -> None:
    """One-stroke drawings, written as tables: reading them from files is timed elsewhere."""
    written = {"source_records": [], "drawings": [], "strokes": [], "inks": []}
    for start in range(0, count, parts.PART_ROWS):
        rows = np.arange(start, min(start + parts.PART_ROWS, count))
        text, offsets = pl.col("row").hash().cast(pl.String), np.arange(len(rows) + 1)
        frame = tables.inks_to_strokes(InkBatch(rows * 1.0, rows * 1.0, rows * np.nan, offsets, offsets)).with_columns(
            row=rows
        )
        frame = frame.with_columns(id=text, key=text, ink=text.str.zfill(32), n_strokes=1, split=pl.lit("train"))
        frame = frame.with_columns(**dict.fromkeys(("label", "source", "file"), pl.lit(str(start))))
        frame = frame.with_columns(stable_id="id", is_positional=False, changed_commit=1, changed_file_index=0)
        for table, table_parts in written.items():
            table_parts.append(parts.write_part(directory, table, frame))
    manifests.create_manifest(
        directory, Manifest(shard_rows=DRAWINGS // SHARDS).with_tables(**written).allocate_rows(count)
    )


@mock.patch.object(registry, "get_feature_type", ConstantFeatureType)
def measure(inputs: BenchmarkInputs) -> None:
    timings, addition = [], inputs.write_drawings("quickdraw-1000", inputs.quickdraw[:1000])
    pipeline.extract(addition, inputs.make_path(), features="free")
    for count in (DRAWINGS // 100, DRAWINGS):
        write_synthetic_store(Directory.from_path(store := inputs.make_path()), count)
        started = time.thread_time()
        extraction = time_call(lambda s=store: pipeline.extract(store=s, features="free").computed)
        assert extraction.result == count
        timings.append(
            {
                "commit shards, workers included": extraction,
                "plan and collect shards, driver's time": time.thread_time() - started,
                "open": time_call(lambda s=store: pipeline.open(s)),
                "`info`": time_call(pipeline.open(store).info),
                "resume with nothing to do": time_call(lambda s=store: pipeline.extract(store=s, features="free")),
                "add 1,000 drawings": time_call(lambda s=store: pipeline.extract(addition, s, features="free")),
            }
        )
        shutil.rmtree(store)
    for name, ours in timings[1].items():
        small, size = getattr(timings[0][name], "seconds", timings[0][name]), f"{SHARDS:,} shards"
        if "shards" in name:
            print_comparison(name, size, ours, "a store of 200 shards", 100 * small, SHARDS, "shards")
        else:
            print_comparison(name, size, ours, "a store of 200 shards", small)
