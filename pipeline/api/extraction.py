"""Computing feature sets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from pipeline.api import keywords
from pipeline.argument_types import DataFrameLike, PathArgument, PathArguments

if TYPE_CHECKING:
    from pipeline.ingestion.summary import IngestSummary


def extract(
    sources: PathArguments | DataFrameLike = (), store: PathArgument = "", **options: Unpack[keywords.ExtractKeywords]
) -> IngestSummary:
    """Ingest the sources, if any, and compute the rows that are missing from the feature sets.

    Args:
        sources: Files, directories, globs, archives or URLs, or one data frame.
        store: The store's directory or URL.
        options: The options of `pipeline extract`, as keyword arguments.
    """
    from pipeline.extraction.extract import extract_features
    from pipeline.extraction.options import ExtractOptions

    return extract_features(ExtractOptions.from_dict({"sources": sources, "store": store, **options}))
