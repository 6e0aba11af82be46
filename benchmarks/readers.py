"""Each reader on one core, against the plain way to parse that format."""

import csv
import gc
import io
import json
import shutil
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import polars as pl
import svgelements

from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import print_comparison, time_call, time_command
from pipeline import writers
from pipeline.drawing import Drawing
from pipeline.sources import reading
from pipeline.sources.discovery import listing
from pipeline.sources.discovery.partitioning import Partition


def read_with_json(path: Path) -> Iterator[Any]:
    with path.open() as file:
        yield from map(json.loads, file)


def read_with_csv(path: Path) -> Iterator[Any]:
    with path.open() as file:
        yield from (json.loads(row["drawing"]) for row in csv.DictReader(file))


def read_with_struct(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        while head := file.read(17):
            lengths = (struct.unpack("<H", file.read(2))[0] for _ in range(struct.unpack("<Q2sbIH", head)[-1]))
            yield [[struct.unpack(f"{n}B", file.read(n)) for _ in "xy"] for n in lengths]


def read_with_polars(path: Path) -> Iterator[Any]:
    """Any of the three layouts, as Python lists for each drawing."""
    table = pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path)
    if "drawing" in table:
        return table.iter_rows()
    if table["x"].dtype == pl.String:
        table = table.with_columns(pl.col("x", "y").str.json_decode(pl.List(pl.Float64)))
    if not table["x"].dtype.is_nested():
        table = table.group_by("id", "stroke", maintain_order=True).agg(pl.first("label"), "x", "y")
    return table.group_by("id", maintain_order=True).agg(pl.first("label"), "x", "y").iter_rows()


def read_with_numpy(path: Path) -> Iterator[Any]:
    for sketches in np.load(path, allow_pickle=True, encoding="latin1").values():
        yield from (np.split(s[:, :2].cumsum(0), np.flatnonzero(s[:-1, 2]) + 1) for s in sketches)


def read_with_svgelements(directory: Path) -> Iterator[Any]:
    for path in directory.rglob("*.svg"):
        shapes = [item for item in svgelements.SVG.parse(str(path)).elements() if isinstance(item, svgelements.Path)]
        yield [[segment.npoint(np.linspace(0, 1, 8)) for segment in shape[1:]] for shape in shapes]


def read_with_elementtree(directory: Path) -> Iterator[Any]:
    for path in directory.rglob("*.inkml"):
        traces = ElementTree.parse(path).iterfind(".//{*}trace")
        yield [[[float(value) for value in point.split()] for point in trace.text.split(",")] for trace in traces]


def _encode_files(drawings: list[Drawing]) -> dict[str, bytes]:
    strokes = [[stroke.astype(np.uint8) for stroke in item.ink.split_strokes()] for item in drawings]
    rows = [(n, [stroke.tolist() for stroke in drawing_strokes], "a") for n, drawing_strokes in enumerate(strokes)]
    by_drawing = pl.DataFrame(rows, ["key_id", "drawing", "word"], orient="row")
    rows = [
        (str(n), "a", s, *stroke.tolist())
        for n, drawing_strokes in enumerate(strokes)
        for s, stroke in enumerate(drawing_strokes)
    ]
    by_stroke = pl.DataFrame(rows, ["id", "label", "stroke", "x", "y"], orient="row")
    files = {}
    for layout, table in {"drawing": by_drawing, "stroke": by_stroke, "point": by_stroke.explode("x", "y")}.items():
        table.write_parquet(parquet := io.BytesIO())
        texts = (pl.Series(item.name, map(json.dumps, item.to_list())) for item in table if item.dtype.is_nested())
        files |= {
            f"a row a {layout}.parquet": parquet.getvalue(),
            f"a row a {layout}.csv": table.with_columns(texts).write_csv().encode(),
        }
    return files | {
        "a line a drawing.ndjson": b"".join(map(writers.format_ndjson, drawings)),
        "a record a drawing.bin": b"".join(
            struct.pack("<Q2sbIH", n, b"US", 1, 0, len(drawing_strokes))
            + b"".join(struct.pack("<H", stroke.shape[1]) + stroke.tobytes() for stroke in drawing_strokes)
            for n, drawing_strokes in enumerate(strokes)
        ),
    }


def read_files_with_polars(directory: Path) -> Iterator[Any]:
    """One drawing per file, as Python lists for each stroke."""
    for path in directory.iterdir():
        yield pl.read_csv(path).group_by("stroke", maintain_order=True).agg("x", "y").rows()


def _write_point_files(directory: Path, drawings: list[Drawing]) -> None:
    directory.mkdir()
    for index, drawing in enumerate(drawings):
        x, y = drawing.ink.points[:2]
        pl.DataFrame({"stroke": drawing.ink.get_stroke_indices(), "x": x, "y": y}).write_csv(directory / f"{index}.csv")


def _count_drawings(source: Path) -> int:
    """Read as ingest's tasks do, and count the drawings."""
    records = (
        item
        for file in listing.list_sources([str(source)]).files
        for item in reading.read_partition(Partition(file, file.size))
    )
    return sum(len(item.batch) for item in records if isinstance(item, reading.SourceBatch))


def _compare_readers(
    inputs: BenchmarkInputs, name: str, source: Path, peer: str, read_peer: Callable[[Path], Iterator[Any]]
) -> None:
    gc.freeze()  # else peers that make many lists pay for collecting among this process's other objects
    ours = time_call(partial(_count_drawings, source), 3)
    baseline = time_call(lambda: sum(1 for _ in read_peer(source)), 3)
    assert ours.result == baseline.result
    command_timing = time_command("ingest", source, "--store", inputs.make_path())
    print_comparison(
        f"read {name}",
        f"{ours.result:,} drawings",
        ours,
        peer,
        baseline.seconds,
        ours.result,
        "drawings",
        command_timing,
    )


def measure(inputs: BenchmarkInputs) -> None:
    (directory := inputs.make_path()).mkdir()
    peers = {"ndjson": ("`json.loads`", read_with_json), "bin": ("`struct`", read_with_struct)}
    for drawings in (inputs.quickdraw[:3000], inputs.quickdraw[:6000] * 5):
        points = sum(item.ink.points.shape[1] for item in drawings)
        for name, content in _encode_files(drawings).items():
            (path := directory / name).write_bytes(content)
            peer = (
                ("`csv` and `json`", read_with_csv)
                if name == "a row a drawing.csv"
                else ("polars, to lists", read_with_polars)
            )
            _compare_readers(
                inputs, f"{path.suffix[1:]}, {path.stem} ({points:,} points)", path, *peers.get(path.suffix[1:], peer)
            )
    _write_point_files(directory / "logs", inputs.quickdraw[:5000] * 4)
    _compare_readers(inputs, "csv, a file a drawing", directory / "logs", "polars, to lists", read_files_with_polars)
    kanji = np.load(inputs.data / "formats/npz/short_kanji.npz", allow_pickle=True, encoding="latin1")["train"]
    pages = ZipFile(inputs.data / "FCinkML.zip")
    for scale in (1, 10):
        np.savez(directory / "a.npz", train=kanji[: 1000 * scale])
        _compare_readers(inputs, "npz", directory / "a.npz", "`numpy.load`", read_with_numpy)
        for copy in range(scale):
            shutil.copytree(inputs.data / "tu-berlin-sample", directory / f"svg/{copy}", dirs_exist_ok=True)
        _compare_readers(inputs, "SVG", directory / "svg", "svgelements", read_with_svgelements)
        pages.extractall(
            directory / "pages", [name for name in pages.namelist() if name.endswith(".inkml")][: 40 * scale]
        )
        _compare_readers(inputs, "InkML", directory / "pages", "ElementTree and `float`", read_with_elementtree)
