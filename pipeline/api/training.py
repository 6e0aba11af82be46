"""Training and combining runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from pipeline.api import keywords
from pipeline.argument_types import PathArgument

if TYPE_CHECKING:
    from pipeline.runs.run import Run


def train(model: str, store: PathArgument, out: PathArgument, **options: Unpack[keywords.TrainKeywords]) -> Run:
    """Train a model, or resume its run. `load`, `evaluate` and `predict` accept the result.

    Args:
        model: The model's name, such as "points" or "gru".
        store: The store's directory or URL.
        out: The run's directory or URL.
        options: The options of `pipeline train MODEL`, as keyword arguments. `--from` is `from_`.
    """
    from pipeline.training.options import TrainOptions
    from pipeline.training.train import train

    return train(TrainOptions.from_dict({"model": model, "store": store, "out": out, **options}))


def combine(
    runs: Sequence[PathArgument],
    out: PathArgument,
    *,
    store: PathArgument | None = None,
    **options: Unpack[keywords.CombineKeywords],
) -> Run:
    """Combine finished runs into an ensemble, weighted and calibrated on the validation split.

    Args:
        runs: The member runs, which must have equal classes.
        out: The ensemble's directory or URL.
        store: The store to validate on. Default: the first run's.
        options: The options of `pipeline combine`, as keyword arguments.
    """
    from pipeline.ensembling.combine import combine
    from pipeline.ensembling.options import CombineOptions

    return combine(CombineOptions.from_dict({"runs": runs, "out": out, "store": store, **options}))
