"""The curves of accuracy by completion: the percentage of a sketch's strokes that the model sees.

The live curve treats each prefix as a drawing of its own. The cached curve fits its image to the finished drawing, as
stored features do, which reveals the final size. Predictions that need a backbone are cached in the run's directory.
"""

import io
import logging
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from pipeline.evaluation.options import EvaluateOptions
from pipeline.evaluation.results import Evaluation
from pipeline.evaluation.scoring import TASKS_MODULE
from pipeline.evaluation.selection import EvaluationSet
from pipeline.features import registry
from pipeline.models.base.metric_tables import CACHED_COMPLETION, COMPLETION_PERCENTAGES, count_prefix_strokes
from pipeline.prediction import store_tasks
from pipeline.render.frames import count_frames
from pipeline.runs.run import Run

logger = logging.getLogger(__name__)

MIN_CURVE_DRAWINGS = 100  # with fewer, a point's 95% interval is wider than 20 percentage points
CACHE_KEY = ["ink", "n_strokes"]


class Curve(NamedTuple):
    key: str  # in the metrics
    task: str
    file_prefix: str


class SampleLimit(NamedTuple):
    drawing_count: int
    seconds: float  # estimated, on one core


LIVE_CURVE = Curve("live_completion", "predict_live_prefixes", "completion-live")
CACHED_CURVE = Curve(CACHED_COMPLETION, "predict_cached_prefixes", "completion")
DEFAULT_LIMIT = SampleLimit(500, 15)
REPORT_LIMIT = SampleLimit(5000, 120)


def add_completion_curves(sets: list[EvaluationSet], results: list[Evaluation], options: EvaluateOptions) -> None:
    """Add the curves that `options` requests to the metrics of each sketch classifier, and remove the others."""
    groups = defaultdict(list)  # runs with the same input share the backbone's work
    for evaluation_set, result in zip(sets, results, strict=True):
        record = result.run.record
        for curve in _resolve_curves(result, options):
            definitions = tuple(model_input.definition for model_input in record.inputs)
            members = tuple(record.parts)
            key = (curve, evaluation_set.digest, definitions, record.options.get_implementation(), members)
            groups[key].append((evaluation_set, result))
    for (curve, *_), group in groups.items():
        _add_curve(curve, group[0][0], [result for _, result in group], options)


def _resolve_curves(result: Evaluation, options: EvaluateOptions) -> list[Curve]:
    """Keep or remove the cached curve that scoring has given, and return the curves that remain to be computed."""
    record = result.run.record
    cached_scores = result.metrics.pop(CACHED_CURVE.key, None)
    if record.options.labels_strokes or record.options.is_regression or options.curve_drawings == 0:
        return []
    curves = []
    renderings = [model_input.definition.rendering for model_input in record.inputs]
    if cached_scores and all(rendering and rendering.fit == "prefix" for rendering in renderings):
        result.metrics[LIVE_CURVE.key] = cached_scores  # such images do not depend on the finished drawing
    else:
        curves.append(LIVE_CURVE)
    if options.cached_completion and cached_scores:
        result.metrics[CACHED_CURVE.key] = cached_scores
    elif options.cached_completion and record.trains_backbone:
        curves.append(CACHED_CURVE)
    return curves


def _add_curve(
    curve: Curve, evaluation_set: EvaluationSet, results: list[Evaluation], options: EvaluateOptions
) -> None:
    drawing_count = _choose_sample_size(evaluation_set, options)
    if not drawing_count:
        logger.info(
            "the accuracy by completion of %s is omitted, since its network is slow. Add --curve-drawings 200 for it.",
            ", ".join(result.metrics["run"] for result in results),
        )
        return
    sample = evaluation_set.drawings.bottom_k(drawing_count, by=["ink", "id"])  # a hash orders them at random
    prefixes = _list_prefixes(sample)
    runs = [result.run for result in results]
    for result, guesses in zip(results, _predict_prefixes(curve, runs, evaluation_set, prefixes, options), strict=True):
        table = prefixes.join(guesses, on=CACHE_KEY, how="left").join(result.predictions, on="id")
        is_correct = pl.when(_is_partial()).then("guess").otherwise("prediction") == pl.col("label")
        accuracies = table.group_by("percent").agg(is_correct.mean()).sort("percent")
        result.metrics[curve.key] = {str(percent): accuracy for percent, accuracy in accuracies.iter_rows()}
        result.metrics["curve_drawings"] = len(sample)


def _list_prefixes(drawings: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each drawing and `percent`, with the prefix's `n_strokes` and the drawing's `total_strokes`."""
    table = drawings.select("id", "ink", "row", total_strokes="n_strokes")
    return pl.concat(
        table.with_columns(percent=percent, n_strokes=count_prefix_strokes(percent, pl.col("total_strokes")))
        for percent in COMPLETION_PERCENTAGES
    )


def _is_partial() -> pl.Expr:
    return pl.col("n_strokes") < pl.col("total_strokes")


def _choose_sample_size(evaluation_set: EvaluationSet, options: EvaluateOptions) -> int:
    """Return the number of drawings for a curve, or 0 if a useful number would take too long."""
    if options.curve_drawings:
        return options.curve_drawings
    limit = REPORT_LIMIT if options.out else DEFAULT_LIMIT
    sample = evaluation_set.drawings.bottom_k(limit.drawing_count, by=["ink", "id"])
    lengths = _list_prefixes(sample).filter(_is_partial()).unique(CACHE_KEY)["n_strokes"].to_numpy()
    seconds = 0.0
    for run in store_tasks.list_leaf_runs(evaluation_set.run):
        for model_input in run.record.inputs:
            row_count = count_frames(lengths, run.record.options.get_input_frames(model_input.definition)).sum()
            seconds += registry.estimate_seconds(model_input.definition, int(row_count))
    if seconds <= limit.seconds:
        return len(sample)
    drawing_count = int(len(sample) * limit.seconds / seconds)
    return drawing_count if drawing_count >= MIN_CURVE_DRAWINGS else 0


def _predict_prefixes(
    curve: Curve, runs: list[Run], evaluation_set: EvaluationSet, prefixes: pl.DataFrame, options: EvaluateOptions
) -> list[pl.DataFrame]:
    """Return each run's `guess` for the partial prefixes, computing only those that some run's cache lacks."""
    partial = prefixes.filter(_is_partial()).unique(CACHE_KEY).select(*CACHE_KEY, "row", "total_strokes")
    caches = [_read_cache(run, curve) for run in runs]
    missing = pl.concat(partial.join(cache, on=CACHE_KEY, how="anti") for cache in caches)
    missing = missing.unique().sort("row", "n_strokes")
    if missing.is_empty():
        return caches
    batches = store_tasks.map_stored_drawings(
        f"{TASKS_MODULE}:{curve.task}",
        runs,
        evaluation_set.snapshot,
        missing,
        options.device,
        stored=False,
        trust_code=options.trust_code,
    )
    guesses_by_run = zip(*(guesses for _, guesses in batches), strict=True)
    tables = []
    for run, cache, guesses in zip(runs, caches, guesses_by_run, strict=True):
        tables.append(pl.concat([cache, missing.select(*CACHE_KEY, guess=pl.concat(guesses))]).unique(CACHE_KEY))
        _write_cache(run, curve, tables[-1])
    return tables


def _get_cache_name(run: Run, curve: Curve) -> str:
    return f"{curve.file_prefix}-{run.compute_fingerprint()[:16]}.parquet"


def _read_cache(run: Run, curve: Curve) -> pl.DataFrame:
    try:
        return pl.read_parquet(io.BytesIO(run.directory.read_bytes(_get_cache_name(run, curve))))
    except (FileNotFoundError, pl.exceptions.PolarsError):
        return pl.DataFrame(schema={"ink": pl.String, "n_strokes": pl.Int64, "guess": pl.String})


def _write_cache(run: Run, curve: Curve, table: pl.DataFrame) -> None:
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    with suppress(OSError):  # a run may be read-only
        run.directory.write_bytes(_get_cache_name(run, curve), buffer.getvalue())
