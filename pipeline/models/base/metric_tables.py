"""The tables of accuracies that a model adds to an evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

if TYPE_CHECKING:
    import polars as pl
    from torch import Tensor

# The accuracy on prefixes whose images are fitted to the finished drawing, for each of these percentages of strokes.
CACHED_COMPLETION = "completion"
COMPLETION_PERCENTAGES = (20, 40, 60, 80, 100)

CountT = TypeVar("CountT", int, "pl.Expr")


@dataclass(frozen=True)
class MetricTable:
    """The explanation of a table, for the report."""

    key: str  # `metrics[key]` maps each column to an accuracy or None
    title: str
    description: str
    terms: Mapping[str, str] = field(default_factory=dict)  # an explanation for each column that needs one


class MetricCount(NamedTuple):
    """One batch's contribution to the accuracy `metrics[table][column]`."""

    table: str | None  # None for `metrics[column]`
    column: str
    correct_count: int
    total_count: int

    @classmethod
    def from_mask(cls, table: str | None, column: str, is_correct: "Tensor") -> Self:
        return cls(table, column, int(is_correct.sum()), len(is_correct))


def count_prefix_strokes(percent: int, stroke_count: CountT) -> CountT:
    """Return the length of the shortest prefix that has at least `percent` of `stroke_count` strokes."""
    return (stroke_count * percent + 99) // 100
