"""Whether the hand-written JSON scanner, Zarr codec and dropout speed up whole commands.

Each command runs from a copy of the package, in which the library's version is appended to one module to replace ours.
"""

import contextlib
import os
import shutil
from pathlib import Path

import pipeline
from benchmarks.ingest import write_unique_drawings
from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import Timing, print_comparison, time_command

SKETCHES_EXTRACTED, SKETCHES_READ = 1200, 4000

ORJSON = """
def load_scanners(size):
    return None
"""
DROPOUT = """
def apply_dropout(inputs, rate):
    return nn.functional.dropout(inputs, rate)
"""
ZARR = """
import zarr
from zarr.core.buffer import cpu

def _open_array(definition, shard_rows, files):
    files["zarr.json"] = cpu.Buffer.from_bytes(paths.build_array_metadata(definition, shard_rows, shard_rows))
    return zarr.open_array(zarr.storage.MemoryStore(files), mode="r+")

def encode_shard(definition, rows):
    _open_array(definition, len(rows), files := {})[:] = rows
    return files["c.0.0"].to_bytes()

def decode_rows(definition, shard_rows, read, size, rows, out, output_indices):
    array = _open_array(definition, shard_rows, {"c.0.0": cpu.Buffer.from_bytes(read(0, size))})
    out[output_indices] = array[rows[0] : rows[-1] + 1][rows - rows[0]]
"""


def _copy_package(inputs: BenchmarkInputs, module: str = "__init__.py", addition: str = "") -> Path:
    package = shutil.copytree(Path(pipeline.__file__).parent, inputs.make_path() / "pipeline")
    with (package / module).open("a") as file:
        file.write(addition)
    return package.parent


def _time_copy(copy: Path, *arguments: object) -> Timing:
    os.environ["PYTHONPATH"] = str(copy)  # for the workers
    with contextlib.chdir(copy):
        return time_command(*arguments)


def measure(inputs: BenchmarkInputs) -> None:
    store = inputs.build_sketch_store(SKETCHES_READ)
    ours, zarr = _copy_package(inputs), _copy_package(inputs, "store/features/codec.py", ZARR)
    libraries = {"Zarr's codecs": zarr}

    def time_extract(copy: Path, source: Path) -> Timing:
        return _time_copy(copy, "extract", source, "--store", inputs.make_path(), "--weights", inputs.weights)

    for copy in (ours, *libraries.values()):  # so that no timing includes compiling
        time_extract(copy, inputs.write_sketches(2))
    for count in (10, SKETCHES_EXTRACTED):
        extracted = time_extract(ours, source := inputs.write_sketches(count))
        for name, copy in libraries.items():
            print_comparison("`extract`", f"{count:,} sketches", extracted, name, time_extract(copy, source).seconds)
    for name, arguments in {
        "`query` of all features": ("query", store, "SELECT count(alexnet) FROM strokes"),
        "`export` to `.npy`": ("export", store, "--out", f"{inputs.make_path()}.npy", "--replace"),
    }.items():
        best = [min(_time_copy(copy, *arguments) for _ in range(2)) for copy in (ours, zarr)]
        print_comparison(name, f"{SKETCHES_READ:,} sketches", best[0], "Zarr's codecs", best[1].seconds)
    for peer, module, addition, size, arguments in (
        (
            "orjson alone",
            "sources/parsing/loading.py",
            ORJSON,
            "500,000 drawings",
            ("ingest", write_unique_drawings(inputs, 0, 500_000), "--store"),
        ),
        (
            "torch's dropout",
            "models/gru/network.py",
            DROPOUT,
            f"{SKETCHES_READ:,} sketches",
            ("train", "gru", "--store", store, "--epochs", 8, "--out"),
        ),
    ):
        own_timing, baseline = (
            _time_copy(copy, *arguments, inputs.make_path()) for copy in (ours, _copy_package(inputs, module, addition))
        )
        print_comparison(f"`{arguments[0]}`", size, own_timing, peer, baseline.seconds)
