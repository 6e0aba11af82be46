"""One `train` step that stands for many runs: over seeds, folds and the values of any option."""

import math
import re
from collections import Counter
from itertools import product
from typing import Annotated, Any

from pydantic import Field

from pipeline.errors import UsageError
from pipeline.options import BaseOptions

MAX_RUNS = 10_000
_UNSAFE_NAME_CHARACTERS = re.compile(r"[^\w.+-]+")


class SweepOptions(BaseOptions):
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {}, description="Options, each with a list of values. A run is trained for every combination."
    )
    folds: Annotated[int, Field(ge=1)] | list[int] = Field([], description="The number of folds, or a list of folds.")
    seeds: list[int] = Field([], description="A run is trained for each seed.")


def expand_sweep(step: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a step for each run. Its `out` gets a suffix for each swept value, as in `gru-hidden-64-fold-2-0`."""
    options = {name: value for name, value in step.items() if name not in SweepOptions.model_fields}
    sweep = SweepOptions.from_dict({name: value for name, value in step.items() if name not in options})
    folds = range(sweep.folds) if isinstance(sweep.folds, int) else sweep.folds
    axes = sweep.sweep | {name: values for name, values in (("fold", folds), ("seed", sweep.seeds)) if values}
    if "out" in axes:
        raise UsageError("out cannot be swept: each run's directory is named after its values")
    if (run_count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise UsageError(f"the sweep has {run_count:,} runs; the limit is {MAX_RUNS:,}")
    if not axes or not isinstance(options.get("out"), str):
        return [options]
    combinations = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    names = [options["out"] + "".join(_format_suffix(*item) for item in values.items()) for values in combinations]
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"two runs of the sweep would both be named {name}")
    return [options | values | {"out": name} for values, name in zip(combinations, names, strict=True)]


def _format_suffix(option: str, value: object) -> str:
    text = "+".join(map(str, value)) if isinstance(value, list) else str(value)
    return f"-{text}" if option == "seed" else f"-{option}-{_UNSAFE_NAME_CHARACTERS.sub('_', text)}"
