"""Opening and filling a store."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from pipeline.api import keywords
from pipeline.argument_types import DataFrameLike, PathArgument, PathArguments

if TYPE_CHECKING:
    from pipeline.api.store import Store
    from pipeline.ingestion.summary import IngestSummary


def open(store: PathArgument) -> Store:
    """Open a store, to query, curate or maintain it.

    Args:
        store: The store's directory or URL.
    """
    from pipeline.api.store import Store

    return Store(store)


def ingest(
    sources: PathArguments | DataFrameLike, store: PathArgument, **options: Unpack[keywords.IngestKeywords]
) -> IngestSummary:
    """Read drawings into a store, which is created if it does not exist.

    Args:
        sources: Files, directories, globs, archives or URLs, or one data frame.
        store: The store's directory or URL.
        options: The options of `pipeline ingest`, as keyword arguments. `split` maps train, val and test to files.
    """
    from pipeline.ingestion.ingest import ingest_sources
    from pipeline.ingestion.options import IngestOptions

    return ingest_sources(IngestOptions.from_dict({"sources": sources, "store": store, **options}))
