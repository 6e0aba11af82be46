"""Reading the drawings of `predict` and `sparsify` in batches, and the directories of photographs among sources."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import cast

from pipeline.argument_types import DataFrameLike
from pipeline.drawing import Drawing, Reject
from pipeline.errors import SourceError
from pipeline.io.progress import format_count
from pipeline.io.urls import is_url, resolve_local_path
from pipeline.sources.discovery import filenames
from pipeline.sources.normalization import normalize_unicode
from pipeline.sources.options import ReadOptions
from pipeline.sources.reading import read_sources
from pipeline.sources.tables.frames import is_frame

logger = logging.getLogger(__name__)

STROKES_PER_BATCH = 8192
MAX_LOGGED_REJECTS = 20
FRAME_SOURCE = "<data frame>"

RejectCallback = Callable[[Reject], None]


def separate_frame(sources: object) -> tuple[DataFrameLike | None, object]:
    """Return the data frame that `sources` is, if any, and the value for the option that names the sources."""
    return (cast(DataFrameLike, sources), FRAME_SOURCE) if is_frame(sources) else (None, sources)


def read_drawing_batches(
    sources: Sequence[str] | DataFrameLike, options: ReadOptions, on_reject: RejectCallback | None = None
) -> Iterator[list[Drawing]]:
    """Yield the drawings of `sources` in batches. Invalid records are logged, passed to `on_reject` and skipped."""
    batch: list[Drawing] = []
    stroke_count = 0
    for drawing in _read_drawings(sources, options, on_reject):
        batch.append(drawing)
        stroke_count += drawing.ink.n_strokes
        if stroke_count >= STROKES_PER_BATCH:
            yield batch
            batch = []
            stroke_count = 0
    if batch:
        yield batch


def _read_drawings(
    sources: Sequence[str] | DataFrameLike, options: ReadOptions, on_reject: RejectCallback | None
) -> Iterator[Drawing]:
    rejects = []
    is_empty = True
    for event in read_sources(sources, options):
        if not isinstance(event, Reject):
            is_empty = False
            yield event.drawing
        elif event.extent == "whole":  # such as a failed checksum, which invalidates the drawings already yielded
            raise SourceError(str(event))
        else:
            rejects.append(event)
            if on_reject:
                on_reject(event)
    if is_empty:
        raise SourceError(f"no drawing was read: {rejects[0]}" if rejects else "no drawing was read")
    for reject in rejects[:MAX_LOGGED_REJECTS]:
        logger.info("rejected %s", reject)
    if rejects:
        logger.info("rejected %s", format_count(len(rejects), "record"))


def find_photograph_directories(source: str) -> dict[str, Path]:
    """Return each directory of photographs in `source` by its id, unless `source` contains files of strokes."""
    root = Path(resolve_local_path(source))
    if is_url(source) or not root.is_dir():
        return {}
    directories = {}
    for path, _, files in os.walk(root):
        if any(name.is_format or name.is_archive for name in map(filenames.parse_filename, files)):
            return {}
        directory = Path(path)
        name = normalize_unicode(root.name if directory == root else directory.relative_to(root).as_posix())
        if directory == root or not filenames.is_hidden(name):
            directories[name] = directory
    from pipeline.render import photographs  # scipy is slow to import

    return {name: directory for name, directory in sorted(directories.items()) if photographs.list_images(directory)}
