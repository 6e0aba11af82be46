import numpy as np
import polars as pl
import pytest
from scipy.stats import mannwhitneyu

from pipeline.evaluation import metrics


def test_class_metrics_on_worked_example():
    scores = metrics.compute_class_metrics(pl.DataFrame({"label": list("aaaabbc"), "prediction": list("aaabbda")}))
    assert [tuple(row.values()) for row in scores["classes"]] == [
        ("a", 4, 0.75, 0.75),
        ("b", 2, 0.5, 0.5),
        ("c", 1, None, 0),
        ("d", 0, 0, None),
    ]
    assert scores["macro"] == pytest.approx({"precision": 1.25 / 3, "recall": 1.25 / 3})
    assert [tuple(row.values()) for row in scores["confused"]] == [("a", "b", 1), ("b", "d", 1), ("c", "a", 1)]


def test_wilson_interval():
    assert metrics.compute_wilson_interval(81, 263) == pytest.approx([0.2553, 0.3662], abs=1e-4)


def test_interval_over_groups_is_wider_if_errors_are_correlated():
    writers = np.repeat(np.arange(10), 50)
    predictions = pl.DataFrame({"writer": writers, "correct": writers < 7})
    assert np.ptp(metrics.compute_accuracy_interval(predictions)) < 0.1
    assert metrics.compute_accuracy_interval(predictions, "writer") == pytest.approx([0.4, 0.95], abs=0.06)
    one_writer = predictions.filter(writer=0)
    assert metrics.compute_accuracy_interval(one_writer, "writer") == metrics.compute_accuracy_interval(one_writer)


def test_regression_scores_on_worked_example():
    scorer = metrics.create_regression_scorer(pl.DataFrame({"label": [1, 2, 6], "prediction": [2.0, 2.0, 4.0]}))
    assert scorer(np.ones(3)) == pytest.approx({"mae": 1, "rmse": (5 / 3) ** 0.5, "r2": 1 - 5 / 14})
    assert np.isnan(scorer(np.array([3.0, 0, 0]))["r2"])


def test_auc_equals_mann_whitney_statistic_and_its_interval_skips_resamples_of_one_class():
    rng = np.random.default_rng(0)
    is_positive = np.arange(80) < 40
    scores = (0.2 * is_positive + 0.8 * rng.random(80)).round(1)  # with ties
    predictions = pl.DataFrame(
        {
            "label": np.where(is_positive, "yes", "no"),
            "prediction": np.where(scores > 0.5, "yes", "no"),
            "probability": np.maximum(scores, 1 - scores),
        }
    )
    scorer = metrics.create_auc_scorer(predictions, "yes")
    expected = mannwhitneyu(scores[:40], scores[40:]).statistic / 40**2
    assert scorer(np.ones(80))["auc"] == pytest.approx(expected)
    low, high = metrics.compute_bootstrap_intervals(scorer, pl.Series(np.arange(80) // 20))["auc"]
    assert 0.5 < low < expected < high < 1
