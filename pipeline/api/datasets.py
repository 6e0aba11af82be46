"""Downloading public data sets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Unpack

from pipeline.api import keywords
from pipeline.argument_types import PathArgument

if TYPE_CHECKING:
    from pathlib import Path


def fetch(
    dataset: Literal["quickdraw", "tu-berlin"],
    categories: Sequence[str] = (),
    *,
    to: PathArgument,
    **options: Unpack[keywords.FetchKeywords],
) -> Path:
    """Download a public data set, and return its directory.

    Args:
        dataset: "quickdraw", or "tu-berlin" with the split lists of the sketch paper.
        categories: The Quick, Draw! categories to download.
        to: The local directory to download into.
        options: The options of `pipeline fetch`, as keyword arguments.
    """
    from pipeline.datasets.fetching import fetch_dataset
    from pipeline.datasets.options import FetchOptions

    return fetch_dataset(FetchOptions.from_dict({"dataset": dataset, "categories": categories, "to": to, **options}))
