"""`predict --store`: a table with a run's prediction for each stored drawing."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
import pyarrow.parquet as pq

from pipeline import writers
from pipeline.errors import StoreError, UsageError
from pipeline.execution.session import open_session
from pipeline.io.locations import Directory
from pipeline.io.outputs import create_output
from pipeline.models.base.novelty import compute_novelty
from pipeline.prediction import store_tasks
from pipeline.prediction.options import PredictOptions
from pipeline.runs.run import Run
from pipeline.store.snapshot import Snapshot, translate_sql_errors

if TYPE_CHECKING:
    from torch import Tensor

    from pipeline.models.base.model import DataT, Model

MAX_DRIVER_DRAWINGS = 1_000_000  # in memory at a time


def write_store_predictions(options: PredictOptions) -> int:
    """Write `id`, `prediction`, `probability`, and a sketch's `novelty` and `guesses`. Return the number of rows."""
    run = Run.open_finished(options.run)
    if options.top_k and (run.record.options.labels_strokes or run.record.options.is_regression):
        raise UsageError(f"--top-k is for classifiers of sketches, and this is {run.record.options.model}")
    snapshot = Snapshot.read_latest(Directory.from_path(str(options.store)))
    drawings = snapshot.scan_drawings(options.where).select("id", "row", "n_strokes")
    with translate_sql_errors():
        drawing_count = drawings.select(pl.len()).collect().item()
    if not drawing_count:
        raise StoreError(f"{snapshot.directory} has no drawing{' that meets the condition' if options.where else ''}")
    with create_output(str(options.out), options.replace) as path, open_session(options.address, options.executor):
        parquet_path = path.with_suffix(".parquet") if options.table_format == "csv" else path
        _write_parquet(_predict_tables(run, snapshot, drawings, options), parquet_path)
        if options.table_format == "csv":
            writers.write_table(pl.scan_parquet(parquet_path, glob=False), path, "csv")
    return drawing_count


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    tables = (frame.to_arrow() for frame in frames)
    first_table = next(tables)
    with pq.ParquetWriter(path, first_table.schema, compression="zstd") as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)


def _predict_tables(
    run: Run, snapshot: Snapshot, drawings: pl.LazyFrame, options: PredictOptions
) -> Iterator[pl.DataFrame]:
    for window in drawings.collect_batches(chunk_size=MAX_DRIVER_DRAWINGS):
        results = store_tasks.map_stored_drawings(
            f"{__name__}:predict_batch",
            [run],
            snapshot,
            window.sort("row", "id"),
            options.device,
            trust_code=options.trust_code,
            top_k=options.top_k,
        )
        yield from (table for _, table in results)


def predict_batch(snapshot: Snapshot, drawings: pl.DataFrame, model: "Model", top_k: int | None) -> pl.DataFrame:
    """Return a row of the output for each of `drawings`. This is the task that workers run."""
    probabilities = model.calibrate(model.predict_uncalibrated(model.read_data(snapshot, drawings)))
    table = tabulate_predictions(probabilities, model)
    if model.options.labels_strokes:
        stroke_ids = drawings.select(pl.col("id").repeat_by("n_strokes").explode())
        return stroke_ids.hstack(table).group_by("id", maintain_order=True).all()
    table = drawings.select("id").hstack(table)
    if model.options.is_regression:
        return table
    novelty = pl.Series("novelty", compute_novelty(probabilities.numpy(), model.record.novelty), pl.Float32)
    return table.hstack([novelty, _tabulate_guesses(probabilities, model.classes, top_k)] if top_k else [novelty])


def tabulate_predictions(outputs: "Tensor", model: "Model[DataT]") -> pl.DataFrame:
    """Return the `prediction` for each row of the model's calibrated `outputs`, and for a class its `probability`."""
    if model.options.is_regression:
        return pl.DataFrame({"prediction": outputs[:, 0].numpy()})
    top = outputs.max(1)
    labels = pl.Series(model.classes).gather(top.indices.numpy())
    return pl.DataFrame({"prediction": labels, "probability": top.values.numpy()})


def _tabulate_guesses(probabilities: "Tensor", classes: list[str], top_k: int) -> pl.Series:
    values, indices = (array[:, :top_k].numpy() for array in probabilities.sort(dim=1, descending=True, stable=True))
    guesses = pl.DataFrame({"label": pl.Series(classes).gather(indices.ravel()), "probability": values.ravel()})
    return guesses.to_struct("guesses").reshape(indices.shape).arr.to_list()
