"""Getting features into and out of a store, against doing the same with Zarr directly."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

import pipeline
from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import print_comparison, time_call, time_command
from pipeline.io.locations import Directory
from pipeline.store.features import shards
from pipeline.store.maintenance.verification import verify_store
from pipeline.store.snapshot import Snapshot


def iterate_blocks(array: zarr.Array) -> Iterator[np.ndarray]:
    return (array[start : start + 4096] for start in range(0, array.shape[0], 4096))


def search_with_numpy(array: zarr.Array) -> np.ndarray:
    query, float_blocks = array[0].astype(np.float32), (block.astype(np.float32) for block in iterate_blocks(array))
    return np.concatenate([block @ query / np.sqrt(np.vecdot(block, block)) for block in float_blocks]).argsort()


def export_with_pyarrow(array: zarr.Array, path: Path) -> None:
    schema = pa.schema({"alexnet": pa.list_(pa.float16(), array.shape[1])})
    with pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=False) as writer:
        for block in iterate_blocks(array):
            writer.write_table(
                pa.table([pa.FixedSizeListArray.from_arrays(block.ravel(), array.shape[1])], schema=schema)
            )


def _compare_shard_writes(inputs: BenchmarkInputs, snapshot: Snapshot, array: zarr.Array, rows: int) -> None:
    """A shard at a time, as a worker does. Ours also makes each durable, and commits it."""
    size, empty_snapshot = (
        snapshot.manifest.shard_rows,
        Snapshot(Directory.from_path(inputs.make_path()), snapshot.manifest),
    )
    values = [array[start : start + size] for start in range(0, rows - size + 1, size)]
    features, count = snapshot.get_feature_set("alexnet"), size * len(values)
    ours = time_call(lambda: [shards.write_shard(empty_snapshot, features, *shard) for shard in enumerate(values)])
    copy = zarr.from_array(inputs.make_path(), data=array, write_data=False)
    plain = time_call(
        lambda: [copy.set_basic_selection(slice(n * size, (n + 1) * size), v) for n, v in enumerate(values)]
    )
    print_comparison("write shards", f"{count:,} rows", ours, "plain Zarr", plain.seconds, count, "rows")


def _measure_store(inputs: BenchmarkInputs, path: Path) -> None:
    store = pipeline.open(path)
    info, ids = store.info(), store.drawings().collect()["id"].sample(21, seed=0)
    array, rows = zarr.open_array(path / info["features"]["alexnet"]["path"], mode="r"), info["strokes"]
    _compare_shard_writes(inputs, store.snapshot(), array, rows)

    def compare_rates(
        name: str, ours: Callable[[], Any], peer: str, plain: Callable[[], Any], *arguments: object
    ) -> None:
        print_comparison(
            name,
            f"{rows:,} rows",
            time_call(ours, 2),
            peer,
            time_call(plain, 2).seconds,
            rows,
            "rows",
            time_command(*arguments),
        )

    def read_all() -> int:
        return sum(map(len, iterate_blocks(array)))

    scan = store.strokes("alexnet").select(pl.col("alexnet").arr.first().cast(pl.Float32).sum())
    query = "query", path, "SELECT count(alexnet) FROM strokes"
    compare_rates("scan through polars", partial(scan.collect, engine="streaming"), "plain Zarr", read_all, *query)
    nearest, arguments = partial(store.similar, ids[0], partial=True), ("similar", path, ids[0], "--partial")
    compare_rates("`similar`", nearest, "Zarr and numpy", partial(search_with_numpy, array), *arguments)
    for extension, peer, plain in (
        ("npy", "Zarr and numpy", lambda: np.save(inputs.make_path(), array[:])),
        ("parquet", "Zarr and pyarrow", lambda: export_with_pyarrow(array, inputs.make_path())),
    ):
        arguments = "export", path, "--out", f"{inputs.make_path()}.{extension}", "--features", "alexnet"
        export = partial(store.export, f"{inputs.make_path()}.{extension}", features="alexnet", replace=True)
        compare_rates(f"`export` to `.{extension}`", export, peer, plain, *arguments)
    compare_rates("`verify`", partial(verify_store, store.directory), "plain Zarr, reading", read_all, "verify", path)
    ours = median(time_call(lambda id=id: store.strokes("alexnet").filter(id=id).collect()).seconds for id in ids)
    spans = store.find_drawings(ids.to_list()).select("row", "n_strokes").rows()
    plain = median(time_call(partial(array.__getitem__, slice(row, row + count))).seconds for row, count in spans)
    command_timing = time_command("query", path, f"SELECT alexnet FROM strokes WHERE id = '{ids[0]}'")
    print_comparison(
        "one drawing by id", f"{rows:,} rows", ours, "plain Zarr, rows known", plain, as_command=command_timing
    )


def measure(inputs: BenchmarkInputs) -> None:
    for count in (400, 4000):
        _measure_store(inputs, inputs.build_sketch_store(count))
