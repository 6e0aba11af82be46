"""The directory of `serve --collect`: ndjson files that hold one record for each saved drawing."""

import fcntl
import hashlib
import logging
import os
import secrets
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import NamedTuple, TypedDict

import orjson
from cachetools import LRUCache
from fastapi import HTTPException

from pipeline import writers
from pipeline.drawing import Drawing, Reject
from pipeline.errors import UsageError
from pipeline.io.locations import Directory
from pipeline.io.urls import is_url, resolve_local_path
from pipeline.sources import reading
from pipeline.sources.formats import ndjson

logger = logging.getLogger(__name__)

MAX_DIRECTORY_BYTES = 2**30
MAX_FILE_BYTES = 2**24  # bounds the cost of replacing or deleting a record, which rewrites its file
MAX_LABELS = 10_000
MAX_REVISIONS = 10_000
FILE_PATTERN = "drawings-*-*-*.ndjson"  # the server changes no other file


class LabelCount(TypedDict):
    label: str | None
    count: int


class _IndexEntry(NamedTuple):
    path: Path
    label: str | None
    annotation_hash: int  # of the label and stroke labels


class Collection:
    """Saves, replaces and deletes drawings. A change is on disk when its method returns. Thread-safe."""

    def __init__(self, location: str) -> None:
        if is_url(location):
            raise UsageError("--collect needs a local directory, as drawings are appended to a file")
        self._directory = Path(resolve_local_path(location))
        self._directory.mkdir(parents=True, exist_ok=True)
        if not os.access(self._directory, os.W_OK):
            raise UsageError(f"drawings cannot be saved in {self._directory}, which is read-only")
        self._lock = Lock()
        self._path = self._choose_path()
        self._index: dict[str, _IndexEntry] = {}  # by id
        self._counts = Counter[str | None]()
        self._revisions = LRUCache[str, int](MAX_REVISIONS)
        self._byte_count = 0
        for path in sorted(self._directory.glob("[!.]*.ndjson")):
            self._index_file(path)

    def get_counts(self) -> list[LabelCount]:
        with self._lock:
            return [{"label": label, "count": count} for label, count in self._counts.items() if count]

    def save(self, drawing: Drawing, revision: int = 0) -> None:
        """Save `drawing` as `ingest` will read it, or raise `BadRecord` if `ingest` would reject it.

        Args:
            drawing: With an id, it replaces the record that has this id. Without, its ink and writer identify it.
            revision: A request with a lower revision than an earlier one for the same id is refused.
        """
        identified = replace(drawing, id=drawing.id or _derive_id(drawing))
        parsed = ndjson.parse_line(writers.format_ndjson(identified))
        line = writers.format_ndjson(parsed)
        with self._lock_for_writing(parsed.id, revision):
            entry = self._index.get(parsed.id)
            if entry and not drawing.id:
                if entry.annotation_hash != _hash_annotations(parsed):
                    raise HTTPException(409, "this drawing is already saved, with another label")
                return
            self._check_limits(parsed.label, len(line))
            path = self._replace_line(parsed.id, line) if entry else self._append_line(line)
            self._index_drawing(parsed, path)

    def delete(self, drawing_id: str, revision: int = 0) -> None:
        """Delete the record with `drawing_id`, if there is one. `revision` is as for `save`."""
        with self._lock_for_writing(drawing_id, revision):
            if drawing_id in self._index:
                self._replace_line(drawing_id, b"")
                self._counts[self._index.pop(drawing_id).label] -= 1

    @contextmanager
    def _lock_for_writing(self, drawing_id: str, revision: int) -> Iterator[None]:
        """Exclude other threads and other servers on the directory, and refuse a request that was overtaken."""
        with self._lock:
            if revision < self._revisions.get(drawing_id, 0):
                raise HTTPException(409, f"revision {revision} of this drawing arrived after a later one")
            try:
                with _lock_directory(self._directory):
                    yield
            except OSError as error:
                raise HTTPException(507, f"the server cannot write: {error.strerror}") from None
            self._revisions[drawing_id] = revision

    def _check_limits(self, label: str | None, byte_count: int) -> None:
        label_count = len((+self._counts).keys() | {label})
        if self._byte_count + byte_count > MAX_DIRECTORY_BYTES or label_count > MAX_LABELS:
            limits = f"{MAX_DIRECTORY_BYTES // 2**30} GiB and {MAX_LABELS:,} labels"
            raise HTTPException(413, f"the directory may hold {limits}")

    def _choose_path(self) -> Path:
        return self._directory / f"drawings-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}.ndjson"

    def _index_file(self, path: Path) -> None:
        size = path.stat().st_size
        self._byte_count += size
        for record in reading.read_sources([str(path)]) if size else ():
            if isinstance(record, Reject):
                logger.warning("not counted: %s", record)
            else:
                self._index_drawing(record.drawing, path)

    def _index_drawing(self, drawing: Drawing, path: Path) -> None:
        if drawing.id in self._index:
            self._counts[self._index[drawing.id].label] -= 1
        self._counts[drawing.label] += 1
        self._index[drawing.id] = _IndexEntry(path, drawing.label, _hash_annotations(drawing))

    def _append_line(self, line: bytes) -> Path:
        size = self._path.stat().st_size if self._path.exists() else 0
        if 0 < size < MAX_FILE_BYTES:
            _append_durably(self._path, line, size)
        else:
            self._path = self._choose_path()
            Directory.from_path(self._directory).write_bytes(self._path.name, line)
        self._byte_count += len(line)
        return self._path

    def _replace_line(self, drawing_id: str, new_line: bytes) -> Path:
        """Atomically rewrite the file that holds `drawing_id`, with `new_line` in place of its record."""
        path = self._index[drawing_id].path
        if not path.match(FILE_PATTERN):
            raise HTTPException(409, "a file that the server did not write has a drawing with this id")
        content = path.read_bytes() if path.exists() else b""
        id_field = b'"key_id":' + orjson.dumps(drawing_id)  # inside a JSON string, its quotes would be escaped
        new_content = b"".join(line + b"\n" for line in content.splitlines() if id_field not in line) + new_line
        if new_content:
            Directory.from_path(self._directory).write_bytes(path.name, new_content)
        else:
            path.unlink(missing_ok=True)  # `ingest` rejects an empty file
        self._byte_count += len(new_content) - len(content)
        return path


@contextmanager
def _lock_directory(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
        os.fsync(descriptor)  # makes the deletion of a file durable
    finally:
        os.close(descriptor)


def _append_durably(path: Path, line: bytes, size: int) -> None:
    try:
        with path.open("ab") as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        os.truncate(path, size)  # a partial line would corrupt the next one
        raise


def _derive_id(drawing: Drawing) -> str:
    return hashlib.sha256(orjson.dumps([drawing.ink.compute_digest(), drawing.columns or None])).hexdigest()[:32]


def _hash_annotations(drawing: Drawing) -> int:
    return hash((drawing.label, tuple(drawing.stroke_labels or ()), tuple(drawing.stroke_classes or ())))
