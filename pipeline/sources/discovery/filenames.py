"""Parsing of file names into the id of their drawings, their format and their compression."""

from posixpath import basename, splitext
from typing import NamedTuple

from pipeline.sources import formats
from pipeline.sources.normalization import normalize_unicode

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
ARCHIVE_EXTENSIONS = (".zip", ".tar")

_EXTENSION_ALIASES = {".tgz": ".tar.gz", ".tbz2": ".tar.bz2", ".txz": ".tar.xz", ".svgz": ".svg.gz"}


class FileName(NamedTuple):
    path: str  # without the extensions of the format and the compression
    extension: str  # in lower case
    compression: str | None  # fsspec's name for it

    @property
    def stem(self) -> str:
        return basename(self.path)

    @property
    def is_format(self) -> bool:
        return self.extension in formats.get_formats()

    @property
    def is_archive(self) -> bool:
        return self.extension == ".tar" or (self.extension == ".zip" and not self.compression)


def parse_filename(path: str) -> FileName:
    base, extension = splitext(normalize_unicode(path))
    if alias := _EXTENSION_ALIASES.get(extension.lower()):
        return parse_filename(base + alias)
    if compression := COMPRESSIONS.get(extension.lower()):
        base, extension = splitext(base)
    return FileName(base, extension.lower(), compression)


def is_hidden(path: str) -> bool:
    """Return whether a component of `path` is a dot file or macOS archive metadata."""
    return any(part == "__MACOSX" or (part.startswith(".") and part.strip(".")) for part in path.split("/"))


def format_known_extensions() -> str:
    return ", ".join([*sorted(formats.get_formats()), *ARCHIVE_EXTENSIONS])
