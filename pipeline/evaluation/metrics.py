"""Metrics of a table of predictions, whose rows are drawings or strokes."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from pipeline.drawing import Floats

CALIBRATION_BINS = 15
MAX_CONFUSIONS = 10
RESAMPLE_COUNT = 1000

# Computes named scores from a weight for each row, which is how often a bootstrap has drawn the row.
Scorer = Callable[[Floats], dict[str, float]]


def select_labelled_rows(predictions: pl.DataFrame) -> pl.DataFrame:
    """Return the rows that have a true label, which is then in the column `label` for strokes too."""
    return predictions.rename({"stroke_label": "label"}, strict=False).drop_nulls("label")


def compute_wilson_interval(correct_count: int, total_count: int) -> list[float]:
    """Return Wilson's 95% confidence interval for an accuracy."""
    interval = stats.binomtest(correct_count, total_count).proportion_ci(method="wilson")
    return [float(interval.low), float(interval.high)]


def compute_accuracy_interval(predictions: pl.DataFrame, group_column: str | None = None) -> list[float]:
    """Return a 95% interval. With `group_column`, it resamples whole groups, and is never narrower than Wilson's."""
    low, high = compute_wilson_interval(int(predictions["correct"].sum()), len(predictions))
    if group_column is None:
        return [low, high]
    groups = predictions.group_by(group_column, maintain_order=True).agg(pl.sum("correct"), pl.len())
    correct_counts = groups["correct"].to_numpy()
    total_counts = groups["len"].to_numpy()
    intervals = compute_bootstrap_intervals(
        lambda weights: {"accuracy": weights @ correct_counts / (weights @ total_counts)}, groups[group_column]
    )
    bounds = [low, high, *(intervals["accuracy"] or [])]
    return [min(bounds), max(bounds)]


def compute_bootstrap_intervals(scorer: Scorer, groups: pl.Series) -> dict[str, list[float] | None]:
    """Return a 95% interval for each score, from resampling whole `groups` of rows. It is None for a single group."""
    indices = groups.rank("dense").fill_null(0).rank("dense").to_numpy() - 1
    group_count = int(indices.max()) + 1
    names = list(scorer(np.ones(len(groups))))
    if group_count < 2:
        return dict.fromkeys(names)

    def score_resample(sample: np.ndarray) -> list[float]:
        return list(scorer(np.bincount(sample, minlength=group_count)[indices].astype(np.float64)).values())

    # A score is NaN on a resample that lacks a class or has one value. Those are left out, which scipy cannot do.
    with warnings.catch_warnings(action="ignore", category=stats.DegenerateDataWarning):
        result = stats.bootstrap(
            (np.arange(group_count),),
            score_resample,
            n_resamples=RESAMPLE_COUNT,
            batch=100,
            vectorized=False,
            method="percentile",
            rng=np.random.default_rng(0),
        )
    defined = (values[~np.isnan(values)] for values in result.bootstrap_distribution)
    return {
        name: np.quantile(values, [0.025, 0.975]).tolist() if len(values) else None
        for name, values in zip(names, defined, strict=True)
    }


def create_regression_scorer(predictions: pl.DataFrame) -> Scorer:
    """Return the scorer of `mae`, `rmse` and `r2`. R² is NaN if all targets are equal."""
    targets = predictions["label"].cast(pl.Float64).to_numpy()
    errors = predictions["prediction"].to_numpy() - targets

    def compute_scores(weights: Floats) -> dict[str, float]:
        mean_square = np.average(errors**2, weights=weights)
        variance = np.average((targets - np.average(targets, weights=weights)) ** 2, weights=weights)
        return {
            "mae": float(np.average(np.abs(errors), weights=weights)),
            "rmse": float(np.sqrt(mean_square)),
            "r2": float(1 - mean_square / variance) if np.ptp(targets[weights > 0]) else np.nan,
        }

    return compute_scores


def create_auc_scorer(predictions: pl.DataFrame, positive_class: str) -> Scorer:
    """Return the scorer of `auc`, the area under the ROC curve of two classes. It is NaN if one has no rows."""
    margins = predictions["probability"].to_numpy() - 0.5
    scores = np.where(predictions["prediction"].to_numpy() == positive_class, margins, -margins)
    ranks = np.unique(scores, return_inverse=True)[1]
    is_positive = (predictions["label"] == positive_class).to_numpy()

    def compute_scores(weights: Floats) -> dict[str, float]:
        positives = np.bincount(ranks, weights * is_positive)
        negatives = np.bincount(ranks, weights * ~is_positive)
        pair_count = positives.sum() * negatives.sum()
        ordered_count = positives @ (negatives.cumsum() - negatives / 2)  # a tie counts half
        return {"auc": float(ordered_count / pair_count) if pair_count else np.nan}

    return compute_scores


def compute_calibration_error(predictions: pl.DataFrame) -> float:
    """Return the expected gap between confidence and accuracy, over bins of confidence of equal width."""
    confidence = predictions["probability"].to_numpy()
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    gaps = np.bincount(bins, confidence - predictions["correct"].to_numpy())
    return float(np.abs(gaps).sum() / len(predictions))


def compute_class_metrics(predictions: pl.DataFrame) -> dict[str, Any]:
    """Return the metrics of the `classes`, their `macro` mean, and the pairs that are most often `confused`.

    Precision is null for a class that is never predicted, and counts as 0 in the mean. The mean is over the classes
    with support.
    """
    pairs = predictions.group_by("label", "prediction").len("count")
    is_correct = pl.col("label") == pl.col("prediction")
    actual = pairs.group_by("label").agg(support=pl.sum("count"), correct=pl.col("count").filter(is_correct).sum())
    predicted = pairs.group_by(label="prediction").agg(predicted=pl.sum("count"))
    correct_count = pl.col("correct").fill_null(0)
    classes = (
        actual.join(predicted, on="label", how="full", coalesce=True)
        .select(
            "label",
            pl.col("support").fill_null(0),
            precision=correct_count / pl.col("predicted"),
            recall=correct_count / pl.col("support"),
        )
        .sort("label")
    )
    macro = classes.filter(pl.col("support") > 0).select(pl.col("precision", "recall").fill_null(0).mean())
    confused = pairs.filter(~is_correct).sort("count", "label", "prediction", descending=[True, False, False])
    return {
        "macro": macro.row(0, named=True),
        "classes": classes.to_dicts(),
        "confused": confused.head(MAX_CONFUSIONS).to_dicts(),
    }


def compute_group_metrics(predictions: pl.DataFrame) -> list[dict[str, Any]]:
    """Return the number of `drawings` and their `accuracy`, or a regression's `mae`, for each `value`."""
    if "correct" in predictions.columns:
        score = pl.mean("correct").alias("accuracy")
    else:
        score = (pl.col("prediction") - pl.col("label")).abs().mean().alias("mae")
    groups = predictions.group_by("value").agg(pl.n_unique("id").alias("drawings"), score)
    return groups.sort("value", nulls_last=True).to_dicts()
