"""Scoring one run on its evaluation set."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from pipeline.evaluation import metrics
from pipeline.evaluation.options import EvaluateOptions
from pipeline.evaluation.results import Evaluation
from pipeline.evaluation.selection import EvaluationSet
from pipeline.io.progress import format_count
from pipeline.models.base.metric_tables import MetricCount
from pipeline.prediction import store_tasks

logger = logging.getLogger(__name__)

TASKS_MODULE = "pipeline.evaluation.tasks"
MAX_LOGGED_LABELS = 5
MAX_TIMED_STROKES = 3000


def score_run(evaluation_set: EvaluationSet, options: EvaluateOptions) -> Evaluation:
    """Return the run's predictions and metrics, except the curves that need further predictions."""
    run = evaluation_set.run
    results = list(_run_tasks("predict_batch", evaluation_set, evaluation_set.drawings, options))
    predictions = _join_targets(evaluation_set, pl.concat(table for table, _ in results))
    rows = metrics.select_labelled_rows(predictions)
    if options.by:
        rows = rows.join(evaluation_set.drawings.select("id", "value"), on="id", maintain_order="left")
    # The errors on one writer's drawings, and on one page's strokes, are correlated.
    group_column = "value" if options.by == "writer" else "id" if run.record.options.labels_strokes else None
    scores = evaluation_set.to_dict()
    if run.record.options.is_regression:
        scores |= _score_with_intervals(metrics.create_regression_scorer(rows), rows[group_column or "id"])
    else:
        scores |= _score_classes(evaluation_set, rows, group_column)
        scores |= _sum_metric_counts([count for _, counts in results for count in counts])
    if run.record.options.labels_strokes:
        scores |= {"strokes": len(rows), "ms_per_page": _time_pages(evaluation_set, options)}
        scores |= {
            key: run.record.details[key] for key in run.record.options.reported_details & run.record.details.keys()
        }
    if options.by:
        scores |= {"by": options.by, "groups": metrics.compute_group_metrics(rows)}
    if evaluation_set.writers and evaluation_set.writers.trained_on and options.split != "train":
        logger.info(
            "%s was trained on other drawings of %s of the %s scored. To test on new writers, use split --by writer.",
            evaluation_set.name,
            f"{evaluation_set.writers.trained_on:,}",
            format_count(evaluation_set.writers.scored, "writer"),
        )
    return Evaluation(run, scores, predictions)


def _run_tasks(
    function: str, evaluation_set: EvaluationSet, drawings: pl.DataFrame, options: EvaluateOptions
) -> Iterator[Any]:
    results = store_tasks.map_stored_drawings(
        f"{TASKS_MODULE}:{function}",
        [evaluation_set.run],
        evaluation_set.snapshot,
        drawings.select("row", "n_strokes", "target"),
        options.device,
        trust_code=options.trust_code,
    )
    return (result for _, result in results)


def _join_targets(evaluation_set: EvaluationSet, predictions: pl.DataFrame) -> pl.DataFrame:
    """Add the `id`, the true value, and for classes whether the prediction is `correct`."""
    drawings = evaluation_set.drawings
    model_options = evaluation_set.run.record.options
    if model_options.is_regression:
        return drawings.select("id", label=pl.col("target").cast(pl.Float64)).hstack(predictions)
    if model_options.labels_strokes:
        strokes = drawings.select("id", stroke=pl.int_ranges("n_strokes"), stroke_label="target")
        targets = strokes.explode("stroke", "stroke_label")
    else:
        targets = drawings.select("id", label=pl.col("target").cast(pl.String))
    return targets.hstack(predictions).with_columns(correct=pl.col("prediction") == pl.col(targets.columns[-1]))


def _score_with_intervals(scorer: metrics.Scorer, groups: pl.Series) -> dict[str, Any]:
    scores = {name: None if math.isnan(value) else value for name, value in scorer(np.ones(len(groups))).items()}
    return {**scores, "intervals": metrics.compute_bootstrap_intervals(scorer, groups)}


def _score_classes(evaluation_set: EvaluationSet, rows: pl.DataFrame, group_column: str | None) -> dict[str, Any]:
    record = evaluation_set.run.record
    scores = {
        "accuracy": int(rows["correct"].sum()) / len(rows),
        "interval": metrics.compute_accuracy_interval(rows, group_column),
        "calibration_error": metrics.compute_calibration_error(rows),
        **metrics.compute_class_metrics(rows),
        "unseen_labels": _report_unseen_labels(evaluation_set, rows),
    }
    known = rows.filter(pl.col("label").is_in(record.classes))
    if len(record.classes) == 2 and len(known) and not record.options.labels_strokes:
        scores |= _score_with_intervals(
            metrics.create_auc_scorer(known, record.classes[1]), known[group_column or "id"]
        )
    return scores


def _sum_metric_counts(counts: list[MetricCount]) -> dict[str, Any]:
    totals = defaultdict[tuple[str | None, str], np.ndarray](lambda: np.zeros(2, np.int64))
    for count in counts:
        totals[count.table, count.column] += (count.correct_count, count.total_count)
    scores: dict[str, Any] = {}
    for (table, column), (correct_count, total_count) in totals.items():
        cells = scores.setdefault(table, {}) if table else scores
        cells[column] = float(correct_count / total_count) if total_count else None
    return scores


def _report_unseen_labels(evaluation_set: EvaluationSet, rows: pl.DataFrame) -> list[str]:
    """Log and return the labels that are not among the run's classes."""
    unseen = rows.filter(~pl.col("label").is_in(evaluation_set.run.record.classes))
    labels = unseen["label"].unique().sort().to_list()
    if labels:
        names = [f'"{label}"' for label in labels[:MAX_LOGGED_LABELS]] + ["…"] * (len(labels) > MAX_LOGGED_LABELS)
        logger.info(
            "%s never saw %s in training (%s), so it is wrong on %s of %s for that reason alone",
            evaluation_set.name,
            format_count(len(labels), "label"),
            ", ".join(names),
            format_count(len(unseen), "stroke" if "stroke" in rows.columns else "drawing"),
            f"{len(rows):,}",
        )
    return labels


def _time_pages(evaluation_set: EvaluationSet, options: EvaluateOptions) -> dict[str, float]:
    """Return the mean milliseconds of each stage on the first pages."""
    pages = evaluation_set.drawings.filter(pl.col("n_strokes").cum_sum() - pl.col("n_strokes") < MAX_TIMED_STROKES)
    seconds = pl.DataFrame(list(_run_tasks("time_page_stages", evaluation_set, pages, options)))
    return (seconds.sum() * (1000 / len(pages))).row(0, named=True)
