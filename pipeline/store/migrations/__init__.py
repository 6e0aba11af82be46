"""The only code that knows older formats.

An old store is presented as a current one in memory, and the first command that writes to it commits that.
"""

from typing import Any

from pipeline.io.locations import Directory
from pipeline.store.migrations.format_1 import Format1Store, matches_old_fingerprint, release_preserved_values
from pipeline.store.migrations.format_2 import OLD_DIRECTORIES, Format2Store

__all__ = ["OLD_DIRECTORIES", "Format2Store", "matches_old_fingerprint", "open_old_store", "release_preserved_values"]


def open_old_store(directory: Directory, fields: dict[str, Any]) -> Format2Store | None:
    """Return the adapter for the manifest JSON `fields`, or None if it has the current format."""
    adapter = {1: Format1Store, 2: Format2Store}.get(fields["format_version"])
    return adapter(directory, fields) if adapter else None
