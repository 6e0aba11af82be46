"""Serving the drawing page."""

from __future__ import annotations

from typing import Unpack

from pipeline.api import keywords
from pipeline.argument_types import PathArguments


def serve(runs: PathArguments = (), **options: Unpack[keywords.ServeKeywords]) -> None:
    """Serve the drawing page and its JSON API until interrupted.

    Args:
        runs: The finished runs that the page offers.
        options: The options of `pipeline serve`, as keyword arguments.
    """
    from pipeline.server.options import ServeOptions
    from pipeline.server.serving import serve

    serve(ServeOptions.from_dict({"runs": runs, **options}))
