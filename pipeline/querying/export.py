"""`export`: a filtered subset of a store, written in bounded memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from pipeline import writers
from pipeline.drawing import Drawing
from pipeline.errors import StoreError, UsageError
from pipeline.io.outputs import create_output
from pipeline.querying.embeddings import scan_embeddings
from pipeline.querying.options import ExportOptions
from pipeline.render.frames import select_rows
from pipeline.store import stroke_view
from pipeline.store.features import commits, shards
from pipeline.store.reader import StoreReader

ROW_BATCH_SIZE = 8192
DRAWING_BATCH_SIZE = 1024

_DRAWING_FIELDS = (
    "id",
    "label",
    "split",
    "stroke_labels",
    "stroke_classes",
    "stroke_groups",
    "recognized",
    "countrycode",
)


def export_store(store: StoreReader, options: ExportOptions) -> int:
    """Write the drawings that meet `options.where` to `options.out`, and return their number."""
    write_functions = {"parquet": _write_parquet, "ndjson": _write_ndjson, "npy": _write_npy, "svg": _write_svg}
    file_format = options.format or Path(options.out).suffix.lower().lstrip(".")
    if file_format not in write_functions:
        raise UsageError(
            f"{options.out}: end the name in .parquet, .ndjson or .npy, or give --format (svg makes a directory)"
        )
    if (options.features or options.embeddings) and file_format in ("ndjson", "svg"):
        raise UsageError(f"{file_format} holds no features; use parquet or npy")
    if len(options.features) > 1 and (file_format == "npy" or options.embeddings):
        raise UsageError(f"an .npy file or --embeddings takes one feature set, not {', '.join(options.features)}")
    drawings = store.filter_drawings(options.where)
    if drawings.is_empty():
        raise StoreError("no drawing meets the condition, so nothing was written")
    with create_output(options.out, options.replace) as path:
        write_functions[file_format](store, drawings, path, options)
    return len(drawings)


def _iter_drawings(store: StoreReader, drawings: pl.DataFrame) -> Iterator[Drawing]:
    snapshot = store.snapshot()
    stroke_column_names = [name for name, column in snapshot.manifest.columns.items() if column.per_stroke]
    for batch in drawings.iter_slices(DRAWING_BATCH_SIZE):
        for ink, row in zip(snapshot.read_inks(batch), batch.iter_rows(named=True), strict=True):
            yield Drawing(
                ink,
                **{name: row[name] for name in _DRAWING_FIELDS},
                columns={name: row[name] for name in snapshot.drawing_user_columns if row[name] is not None},
                stroke_columns={name: row[name] for name in stroke_column_names if row[name] is not None} or None,
            )


def _write_ndjson(store: StoreReader, drawings: pl.DataFrame, path: Path, _: ExportOptions) -> None:
    with path.open("wb") as file:
        file.writelines(map(writers.format_ndjson, _iter_drawings(store, drawings)))


def _write_svg(store: StoreReader, drawings: pl.DataFrame, path: Path, _: ExportOptions) -> None:
    path.mkdir()
    allocate_name = writers.FileNameAllocator()
    labels = drawings.select(pl.coalesce("stroke_labels", "stroke_classes").explode().unique()).to_series()
    colours = writers.create_palette(labels)
    for drawing in _iter_drawings(store, drawings):
        stroke_labels = drawing.stroke_labels or drawing.stroke_classes
        text = writers.format_svg(drawing.ink, stroke_labels, drawing.id, drawing.label, colours=colours)
        (path / f"{allocate_name(drawing.id)}.svg").write_text(text, "utf-8")


def _write_parquet(store: StoreReader, drawings: pl.DataFrame, path: Path, options: ExportOptions) -> None:
    is_selected = pl.col("id").is_in(drawings["id"].implode())
    if options.embeddings:
        name = store.resolve_feature_name(*options.features)
        commits.require_extracted(store.snapshot(), name, drawings)
        rows = scan_embeddings(store, name).filter(is_selected)
    else:
        metadata = drawings.lazy().select("id", "recognized", "countrycode")
        rows = (
            store.strokes(*options.features)
            .filter(is_selected)
            .join(metadata, on="id", how="left", maintain_order="left")
        )
    writers.write_table(rows, path, "parquet")


def _write_npy(store: StoreReader, drawings: pl.DataFrame, path: Path, options: ExportOptions) -> None:
    """Write the selected frames of one feature set as [row, feature], and a Parquet table that identifies each row."""
    snapshot = store.snapshot()
    feature_set = commits.require_extracted(snapshot, store.resolve_feature_name(*options.features), drawings)
    definition = feature_set.definition
    frames = 1 if options.embeddings else definition.frames
    rows = select_rows(drawings["row"].to_numpy(), drawings["n_strokes"].to_numpy(), frames)
    index = stroke_view.scan_strokes(snapshot, [], drawings=drawings.lazy())
    if frames:
        index = index.filter(pl.col("row").is_in(pl.Series(rows).implode()))
    index_url = f"{options.out.removesuffix('.npy')}.rows.parquet"
    with create_output(index_url, options.replace) as index_path, path.open("wb") as file:
        header = {
            "descr": np.dtype(definition.dtype).str,
            "fortran_order": False,
            "shape": (len(rows), definition.width),
        }
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(rows), ROW_BATCH_SIZE):
            file.write(shards.read_rows(snapshot, feature_set, rows[start : start + ROW_BATCH_SIZE]).data)
        writers.write_table(
            index.select("id", "label", "split", "stroke", *snapshot.manifest.columns), index_path, "parquet"
        )
