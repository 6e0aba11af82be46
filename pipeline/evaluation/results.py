"""The result of evaluating one run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from pipeline.models.base.metric_tables import MetricTable
from pipeline.runs.run import Run


@dataclass(frozen=True)
class Evaluation:
    """The scores of a run.

    Attributes:
        run: The run.
        metrics: What `evaluate --json` prints.
        predictions: A row for each drawing, or for each stroke of a page. Join it to the store on `id`.
    """

    run: Run
    metrics: dict[str, Any]
    predictions: pl.DataFrame

    @property
    def accuracy(self) -> float:
        """The fraction of correct predictions. A regression has `metrics["mae"]` instead."""
        return self.metrics["accuracy"]

    @property
    def metric_tables(self) -> Sequence[MetricTable]:
        """The explanations of the tables in `metrics` that are specific to the run's model."""
        return [table for table in self.run.record.options.get_metric_tables() if table.key in self.metrics]

    def to_dict(self) -> dict[str, Any]:
        """Return `metrics`."""
        return self.metrics

    def __repr__(self) -> str:
        score = f"MAE {self.metrics['mae']:.4g}" if "mae" in self.metrics else f"accuracy {self.accuracy:.2%}"
        return f"<Evaluation of {self.metrics['run']}: {score} on {self.metrics['scored']}>"
