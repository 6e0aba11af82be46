"""What the tasks of an evaluation compute for a batch of drawings. They return only small tables and counts."""

import time

import numpy as np
import polars as pl
import torch

from pipeline.drawing import InkBatch
from pipeline.models.base.images import ImageModel
from pipeline.models.base.metric_tables import MetricCount
from pipeline.models.base.model import DataT, Model
from pipeline.models.base.pages import PageModel
from pipeline.models.base.sketches import SketchModel
from pipeline.models.base.targets import encode_targets
from pipeline.prediction.table import tabulate_predictions
from pipeline.store.snapshot import Snapshot


def predict_batch(snapshot: Snapshot, drawings: pl.DataFrame, model: Model) -> tuple[pl.DataFrame, list[MetricCount]]:
    """Return the predictions for `drawings`, and the counts of further accuracies on their `target`."""
    labels = torch.from_numpy(encode_targets(drawings, "target", model.classes))
    uncalibrated, counts = model.predict_with_metrics(model.read_data(snapshot, drawings), labels)
    outputs = model.calibrate(uncalibrated)
    if isinstance(model, SketchModel):
        top_classes = outputs.topk(min(5, len(model.classes))).indices
        counts.append(MetricCount.from_mask(None, "top5", (top_classes == labels[:, None]).any(1)))
    return tabulate_predictions(outputs, model), counts


def time_page_stages(snapshot: Snapshot, drawings: pl.DataFrame, model: PageModel) -> dict[str, float]:
    """Return the seconds that each stage takes on these pages, starting from their points."""
    inks = snapshot.read_inks(drawings)
    model.predict_inks(InkBatch.from_inks([inks[0].get_prefix(min(3, inks[0].n_strokes))]))  # loads the kernels
    timestamps = [time.perf_counter()]
    pages = list(model.iter_pages(model.compute_data(inks)))
    timestamps.append(time.perf_counter())
    outputs = [model.classify_page(page) for page in pages]
    timestamps.append(time.perf_counter())
    for page_outputs in outputs:
        model.calibrate(model.combine_outputs(page_outputs))
    seconds = np.diff([*timestamps, time.perf_counter()]).tolist()
    return dict(zip(("features", "classification", "combination", "total"), [*seconds, sum(seconds)], strict=True))


def predict_cached_prefixes(snapshot: Snapshot, prefixes: pl.DataFrame, *models: ImageModel) -> list[pl.Series]:
    """Return each model's labels for the first `n_strokes` of `total_strokes`, fitted to the finished drawing."""
    inks = snapshot.read_inks(prefixes.select("row", n_strokes="total_strokes"))
    lengths = prefixes["n_strokes"].to_numpy()
    return [_decode_labels(model, model.predict_uncalibrated(inks, lengths)) for model in models]


def predict_live_prefixes(snapshot: Snapshot, prefixes: pl.DataFrame, *models: Model) -> list[pl.Series]:
    """Return each model's labels for the first `n_strokes` as a drawing of their own. The models share their input."""
    data = models[0].compute_data(snapshot.read_inks(prefixes))
    return [_decode_labels(model, model.predict_uncalibrated(data)) for model in models]


def _decode_labels(model: Model[DataT], uncalibrated: torch.Tensor) -> pl.Series:
    return tabulate_predictions(model.calibrate(uncalibrated), model)["prediction"]
