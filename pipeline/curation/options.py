"""The options of the commands that record decisions in a store."""

from fractions import Fraction
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from pipeline.options import NameListOption, PathListOption, PathOption, StoreOptions


def _normalize_shares(value: Any) -> str:
    """Accept 70/15/15, 0.7/0.15/0.15 or a sequence of three numbers, and return them in the first form."""
    try:
        numbers = [Fraction(str(part).strip(" %")) for part in (value.split("/") if isinstance(value, str) else value)]
    except (TypeError, ValueError, ZeroDivisionError):
        numbers = []
    if len(numbers) != 3 or min(numbers) < 0 or not numbers[0] or sum(numbers) not in (1, 100):
        raise ValueError(f"must be the shares of train, val and test that add up to 100, such as 70/15/15, not {value}")
    return "/".join(f"{float(100 * number / sum(numbers)):g}" for number in numbers)


class AnnotateOptions(StoreOptions):
    table: PathOption = Field(
        description="A CSV or Parquet file with the column id, and label, split or any others to set. "
        "With the column stroke, each row is for one stroke."
    )
    clear_empty: bool = Field(False, description="An empty cell clears the value. Default: it leaves it unchanged.")


class SplitOptions(StoreOptions):
    by: str | None = Field(
        None, description="A column, such as writer, whose equal values stay in one split and one fold."
    )
    shares: Annotated[str, BeforeValidator(_normalize_shares)] | None = Field(
        None, description="Percentages for train, val and test, such as 70/15/15. Default: 57/18/25."
    )
    folds: int | None = Field(
        None,
        ge=2,
        le=1000,
        description="Fill the column fold with this many folds, from 0. Splits then change only with --shares or --by.",
    )
    seed: int = Field(0, ge=0, description="Random seed. The same seed assigns the same drawings in the same way.")


class DecisionsOptions(StoreOptions):
    undo: list[int] = Field([], description="The number of a decision to undo.")


class RemoveOptions(StoreOptions):
    id: NameListOption = Field(
        [], description="The id of a drawing to drop. It stays out when its source is read again."
    )
    source: PathListOption = Field([], description="A file, directory, archive or glob whose drawings to drop.")
    features: NameListOption = Field([], description="The name of a feature set to drop.")
