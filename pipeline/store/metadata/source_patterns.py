"""Which files belong to a source as the user named it: a file, a directory, an archive or a glob."""

import glob
import re
from collections.abc import Iterable

DATA_FRAME_SOURCE = "<data frame>"  # the source of drawings that came from Python


def is_covered(path: str, sources: Iterable[str]) -> bool:
    """Return whether `path` is one of `sources`, matches one, or is below such a path."""
    return any(_is_covered_by(path, source) for source in sources)


def _is_covered_by(path: str, source: str) -> bool:
    if "::" in source:  # a chained URL, whose first part is a path inside the rest
        source, _, source_archive = source.partition("::")
        path, _, archive = path.partition("::")
        if archive != source_archive:
            return False
    source = source.removesuffix("/")
    if f"{path}/".startswith(f"{source}/"):
        return True
    if not glob.has_magic(source):
        return False
    from fsspec.utils import glob_translate  # --help imports this module

    return any(re.match(glob_translate(pattern), path) for pattern in (source, f"{source}/**"))
