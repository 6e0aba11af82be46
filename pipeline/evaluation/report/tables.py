"""The table type that the terminal and the HTML report both show, and the formats of its cells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import NamedTuple


class TableCell(NamedTuple):
    """A cell's text, and the number by which it sorts. Without a number it sorts as text."""

    text: str
    number: float | None = None
    is_missing: bool = False  # sorts last in both directions


EMPTY_CELL = TableCell("", is_missing=True)


class MainScore(NamedTuple):
    """The metric by which runs and groups are ranked."""

    key: str
    name: str
    title: str
    sign: int  # 1 if higher is better, else -1
    scale: float
    spec: str
    unit: str

    def format_cell(self, values: Iterable[float]) -> TableCell:
        return format_mean_cell(values, self.scale, self.spec)


ACCURACY = MainScore("accuracy", "accuracy", "Accuracy", sign=1, scale=100, spec=".2f", unit="%")
MAE = MainScore("mae", "MAE", "Error", sign=-1, scale=1, spec=".4g", unit="")


@dataclass(frozen=True)
class ReportTable:
    """A table of results. The terminal shows its `title`, `header` and `rows`; the report adds the explanations."""

    heading: str
    header: list[str]
    cells: list[list[TableCell]]
    notes: Sequence[str] = ()
    description: str = ""
    terms: Mapping[str, str] = field(default_factory=dict)  # explanations by column; those of absent columns are unused

    @property
    def title(self) -> str:
        return "\n".join([self.heading, *self.notes])

    @property
    def rows(self) -> list[list[str]]:
        return [[cell.text for cell in row] for row in self.cells]


def format_count_cell(count: int) -> TableCell:
    return TableCell(f"{count:,}", count)


def format_mean_cell(values: Iterable[float | None], scale: float = 100, spec: str = ".2f") -> TableCell:
    """Format the values that are not None, times `scale`: one as it is, several as their mean and spread."""
    scaled = [scale * value for value in values if value is not None]
    if not scaled:
        return EMPTY_CELL
    mean = fmean(scaled)
    spread = f" ± {stdev(scaled):{spec}} ({min(scaled):{spec}} to {max(scaled):{spec}})" if len(scaled) > 1 else ""
    return TableCell(f"{mean:{spec}}{spread}", mean)


def format_percent_cell(*fractions: float | None, separator: str = ", ") -> TableCell:
    """Format fractions as percentages in one cell, which sorts by the first."""
    cells = [format_mean_cell([fraction]) for fraction in fractions]
    return cells[0]._replace(text=separator.join(cell.text for cell in cells))


def format_estimate_cell(value: float, interval: Sequence[float] | None) -> TableCell:
    bounds = " ({:.4g} to {:.4g})".format(*interval) if interval else ""
    return TableCell(f"{value:.4g}{bounds}", value)


def format_value_cell(value: object) -> TableCell:
    """Format a value of a store's column. Dates arrive as ISO 8601 text, which sorts chronologically."""
    if value is None:
        return TableCell("(none)", is_missing=True)
    return TableCell(str(value), value if isinstance(value, int | float) else None)
