"""Expansion of sources (files, directories, globs and URLs) to the files to read."""

import glob
import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote, urlsplit

from pipeline.drawing import Reject
from pipeline.errors import SourceError
from pipeline.io.locations import get_filesystem
from pipeline.io.urls import is_http_url, is_url, redact_url, resolve_local_path
from pipeline.sources.discovery import filenames
from pipeline.sources.discovery.path_splits import SplitDetector, list_children
from pipeline.sources.normalization import normalize_unicode

# A path inside another file, such as zip://cats/*.svg::s3://bucket/all.zip.
_CHAINED_URL = re.compile(r"(?P<protocol>(?!http)\w+)://(?P<path>.*?)::(?P<container>.+)")
_VERSION_FIELDS = ("ETag", "etag", "generation", "md5Hash", "LastModified", "last_modified", "mtime", "CRC")


@dataclass(frozen=True)
class SourceFile:
    url: str = field(repr=False)  # may contain credentials
    root: str  # the source that named the file, redacted
    relative_path: str  # below `root`
    directory_name: str  # of the innermost directory that is not a split
    size: int
    version: str | None  # changes whenever the content may have changed; None if unknown
    split: str | None = None  # given by the name of the file or of a directory

    @cached_property
    def name(self) -> filenames.FileName:
        return filenames.parse_filename(self.relative_path)

    @cached_property
    def location(self) -> str:
        return redact_location(self.url)

    @property
    def is_http(self) -> bool:
        return is_http_url(self.url)

    @property
    def is_explicit(self) -> bool:
        """Whether the file was named itself, and not found in a directory or by a glob."""
        return self.root == self.location


@dataclass
class Listing:
    files: list[SourceFile] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)
    unreadable: list[tuple[str, Reject]] = field(default_factory=list)  # directories, each with its root
    skipped_count: int = 0


def redact_location(url: str) -> str:
    """Return the form of a path or URL that a store records: normalised, and without credentials."""
    return normalize_unicode(redact_url(url) if is_url(url) else url)


def canonicalize_source(source: str) -> str:
    """Return the absolute form of `source`. Links to directories are resolved, but a link to a file keeps its name."""
    if chain := _CHAINED_URL.fullmatch(source):
        return f"{chain['protocol']}://{chain['path'].strip('/')}::{canonicalize_source(chain['container'])}"
    if is_url(source):
        return source.rstrip("/")
    path = resolve_local_path(source)
    directory, name = os.path.split(path)
    return os.path.realpath(path) if os.path.isdir(path) else os.path.join(os.path.realpath(directory), name)


def list_sources(sources: Sequence[str], store_url: str | None = None) -> Listing:
    """List the readable files of `sources`, each once.

    Args:
        sources: Paths, globs and URLs. One without any readable file raises `SourceError`.
        store_url: A directory to leave out, because a store may be inside a source.
    """
    listing = Listing()
    files: dict[str, SourceFile] = {}
    local_splits = SplitDetector(_list_local_names)
    for source in sources:
        root = redact_location(canonicalize_source(source))
        if store_url and f"{root}/".startswith(f"{store_url}/"):
            raise SourceError(f"{root} is inside the store {store_url}. Give the store a directory of its own.")
        errors: list[OSError] = []
        candidates = (
            _list_remote(source, root) if is_url(source) else _list_local(source, root, store_url, local_splits, errors)
        )
        outside_store = [file for file in candidates if not (store_url and file.url.startswith(f"{store_url}/"))]
        readable = list(filter(_is_readable, outside_store))
        if not readable and not errors:
            raise SourceError(f"{root}: holds no file that can be read ({filenames.format_known_extensions()})")
        for file in readable:
            files.setdefault(file.location, file)
        for error in errors:
            reason = f"the directory cannot be listed: {error.strerror}"
            listing.unreadable.append(
                (root, Reject(redact_location(error.filename), "", reason, "rest", transient=True))
            )
        listing.skipped_count += len(outside_store) - len(readable)
        listing.roots.append(root)
    listing.files = list(files.values())
    return listing


def _is_readable(file: SourceFile) -> bool:
    is_supported = file.name.is_format or file.name.is_archive
    if file.is_explicit and not is_supported:
        raise SourceError(f"{file.root}: not a type that can be read ({filenames.format_known_extensions()})")
    return file.is_explicit or (is_supported and not filenames.is_hidden(file.relative_path))


def _get_glob_base(pattern: str) -> str:
    """Return the directories of `pattern` before its first wildcard."""
    return posixpath.dirname(re.split(r"[*?\[]", pattern)[0])


def _list_local(
    source: str, root: str, store_url: str | None, splits: SplitDetector, errors: list[OSError]
) -> Iterator[SourceFile]:
    source_path = resolve_local_path(source)
    if os.path.lexists(source_path):
        base = source_path if os.path.isdir(source_path) else os.path.dirname(source_path)
        matches = [source_path] if os.path.exists(source_path) else []
    else:
        # The pattern stays relative, because the name of the working directory may contain brackets.
        pattern = os.path.expanduser(source.removeprefix("file://"))
        base = resolve_local_path(_get_glob_base(pattern))
        matches = sorted(map(resolve_local_path, glob.glob(pattern, recursive=True)))
    if not matches:
        raise SourceError(f"{source}: no such file or directory")
    real_base = os.path.realpath(base)
    visited = {store_url} if store_url else set()
    for path in dict.fromkeys(path for match in matches for path in _walk_directory(match, visited, errors)):
        relative_path = os.path.relpath(path, base)
        size = 0
        version = None
        with suppress(OSError):  # reading the file fails too, and reports the error
            status = os.stat(path)
            size = status.st_size
            version = f"{size} {status.st_mtime_ns} {status.st_ctime_ns}"  # ctime changes even if mtime is restored
        directory_name, split = splits.describe_path(path, relative_path.count("/") + (matches != [path]))
        yield SourceFile(
            os.path.join(real_base, relative_path), root, relative_path, directory_name, size, version, split
        )


def _list_local_names(directory: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(directory)
    return []


def _walk_directory(path: str, visited: set[str], errors: list[OSError]) -> Iterator[str]:
    """Yield the files at or below `path`. Follow links, visit each directory once, and append failures to `errors`."""
    if not os.path.isdir(path):
        if os.path.isfile(path) or not os.path.exists(path):  # opening a pipe or a device would block
            yield path
    elif (real_path := os.path.realpath(path)) not in visited:
        visited.add(real_path)
        try:
            names = sorted(os.listdir(path))
        except OSError as error:
            errors.append(OSError(error.errno, error.strerror, real_path))
            return
        for name in names:
            yield from _walk_directory(os.path.join(path, name), visited, errors)


def _list_remote(source: str, root: str) -> Iterator[SourceFile]:
    url = canonicalize_source(source)
    filesystem, source_path = get_filesystem(url)
    try:
        base, entries = _find_remote_entries(filesystem, source_path, is_http_url(url))
    except FileNotFoundError:
        entries = {}
    except Exception as error:  # each back end has its own exception types
        raise SourceError(f"{root}: cannot be listed: {str(error).removeprefix(f'{root}: ')}") from None
    if not entries:
        raise SourceError(f"{root}: no such file or directory")

    def decode_path(name: str) -> str:
        return unquote(redact_url(name)) if is_http_url(url) else name

    def build_url(name: str) -> str:
        if chain := _CHAINED_URL.fullmatch(url):
            return f"{chain['protocol']}://{name}::{chain['container']}"
        if name == source_path:
            return url
        suffix = source_path.rstrip("/")
        return url.removesuffix(suffix) + name if url.endswith(suffix) else filesystem.unstrip_protocol(name)

    splits = SplitDetector(partial(list_children, list(map(decode_path, entries))))
    for name, entry in sorted(entries.items()):
        if entry["type"] == "file" and not name.endswith("/"):
            relative_path = decode_path(name)[len(decode_path(base)) :].lstrip("/")
            directory_name, split = splits.describe_path(
                decode_path(name), relative_path.count("/") + (name != source_path)
            )
            size = entry.get("size") or 0
            yield SourceFile(build_url(name), root, relative_path, directory_name, size, _get_version(entry), split)


def _find_remote_entries(filesystem: Any, path: str, is_http: bool) -> tuple[str, dict[str, dict[str, Any]]]:
    """Return the base directory of `path`, and fsspec's description of each file that it matches."""
    # Over HTTP every page is a file, and "?" starts a query.
    if (
        ("*" not in path and filenames.parse_filename(urlsplit(path).path).extension)
        if is_http
        else filesystem.isfile(path)
    ):
        return posixpath.dirname(path.partition("?")[0] if is_http else path), {path: filesystem.info(path)}
    if glob.has_magic(path) and not filesystem.isdir(path):
        base = _get_glob_base(path)
        entries = filesystem.glob(path, detail=True)
    else:
        base = path
        entries = filesystem.find(f"{path}/" if is_http else path, detail=True)
    if not entries and base:
        filesystem.ls(f"{base}/" if is_http else base)  # `find` and `glob` suppress errors such as HTTP 403 and 503
    return base, entries


def _get_version(entry: Mapping[str, object]) -> str | None:
    return next((f"{entry.get('size')} {entry[name]}" for name in _VERSION_FIELDS if entry.get(name)), None)
