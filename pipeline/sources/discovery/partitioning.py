"""Division of files into partitions for tasks, and access to the files in a partition."""

import io
import posixpath
import secrets
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, NamedTuple

from fsspec.compression import compr

from pipeline.errors import BadRecord
from pipeline.io.locations import Directory, Location, get_filesystem
from pipeline.sources import formats
from pipeline.sources.discovery.filenames import FileName, parse_filename
from pipeline.sources.discovery.listing import SourceFile
from pipeline.sources.discovery.path_splits import SplitDetector, list_children
from pipeline.sources.normalization import normalize_unicode
from pipeline.sources.options import ReadOptions
from pipeline.sources.records import ReadContext, Span, SplittableFormat

PARTITION_BYTES = 8 * 2**20
PARTITION_FILES = 200
COMPRESSION_RATIO = 4  # assumed for compressed files, whose decompressed size is unknown

_COPY_BYTES = 2**20

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class Partition:
    """A file, a range of the members of a zip archive, or a span of one file or member."""

    file: SourceFile
    size: float  # its part of the file's bytes
    member_range: range | None = None
    span: Span | None = None
    decompressed_url: str | None = None  # a copy of the file, or of the only member


class SourceMember(NamedTuple):
    """A file, or one file in an archive."""

    source: str
    name: FileName
    directory_name: str
    open: Opener
    split: str | None = None  # given by the path

    def create_context(
        self, options: ReadOptions, span: Span | None = None, isolate_records: bool = False
    ) -> ReadContext:
        return ReadContext(self.name.stem, self.directory_name, self.name.extension, options, span, isolate_records)

    @contextmanager
    def open_decompressed(self) -> Iterator[IO[bytes]]:
        with self.open() as stream:
            yield compr[self.name.compression](stream, mode="rb") if self.name.compression else stream


def is_splittable(file: SourceFile) -> bool:
    if file.name.extension == ".zip":
        return not file.is_http
    is_compressed = file.name.compression or file.name.extension == ".parquet"
    size = file.size * (COMPRESSION_RATIO if is_compressed else 1)
    return size > PARTITION_BYTES and isinstance(formats.get_formats().get(file.name.extension), SplittableFormat)


def select_files_to_partition(files: Sequence[SourceFile], core_count: int) -> list[SourceFile]:
    """Return the splittable `files`, except those that must be copied first while other files occupy the cores."""
    min_copied_size = sum(file.size for file in files) / (2 * core_count)
    return [file for file in files if is_splittable(file) and (file.size > min_copied_size or not _needs_copy(file))]


def _needs_copy(file: SourceFile) -> bool:
    return bool(file.name.compression) or file.is_http


def partition_file(
    file: SourceFile, options: ReadOptions | None = None, scratch: Directory | None = None
) -> list[Partition]:
    """Divide `file` among tasks. A file without random access is divided only if it can be copied to `scratch`."""
    whole_file = Partition(file, file.size)
    split_into_spans = partial(_split_into_spans, options=options or ReadOptions.from_dict({}), scratch=scratch)
    with suppress(Exception):  # reading the whole file raises the same error, and reports it
        return (_partition_zip(file, split_into_spans) if file.name.is_archive else split_into_spans(whole_file)) or [
            whole_file
        ]
    return [whole_file]


def _partition_zip(file: SourceFile, split_into_spans: Callable[[Partition], list[Partition]]) -> list[Partition]:
    with Location(file.url).open_binary() as stream:
        sizes = [entry.file_size for entry in _open_zip(stream).infolist()]
    # Each partition reads the archive's whole index, so their number is bounded to keep the total cost linear.
    max_member_count = max(PARTITION_FILES, len(sizes) // 64)
    max_member_size = max(PARTITION_BYTES, sum(sizes) // 8)
    partitions = []
    start = total_size = 0
    for stop, size in enumerate(sizes, 1):
        total_size += size
        is_full = total_size >= PARTITION_BYTES or stop - start >= max_member_count
        if is_full or stop == len(sizes) or sizes[stop] > max_member_size:
            partition = Partition(file, file.size * (stop - start) / len(sizes), range(start, stop))
            partitions += split_into_spans(partition) if size > max_member_size else [partition]
            start = stop
            total_size = 0
    return partitions


def _split_into_spans(partition: Partition, options: ReadOptions, scratch: Directory | None) -> list[Partition]:
    """Divide a partition of one file into the spans that its format finds."""
    spans = []
    for member in iter_members(partition):
        source_format = formats.get_formats().get(member.name.extension)
        if not isinstance(source_format, SplittableFormat):
            break
        if partition.member_range or _needs_copy(partition.file):
            if scratch is None:
                break
            partition = replace(partition, decompressed_url=_write_decompressed_copy(member, scratch))
        with Location(partition.decompressed_url or partition.file.url).open_binary() as stream:
            spans = source_format.find_spans(stream, member.create_context(options))
    if len(spans) < 2:
        return [partition]
    return [
        replace(partition, size=partition.size * (span.stop - span.start) / spans[-1].stop, span=span) for span in spans
    ]


def _write_decompressed_copy(member: SourceMember, scratch: Directory) -> str:
    location = scratch.locate(f"{secrets.token_hex(8)}.unpacked")
    filesystem, path = get_filesystem(location.url)
    if not location.is_remote:
        filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
    try:
        with member.open_decompressed() as stream, filesystem.open(path, "wb") as copy:
            shutil.copyfileobj(stream, copy, _COPY_BYTES)
    except Exception:
        scratch.delete_files([location.name])  # if the disk is full, the file can still be read as a stream
        raise
    return location.url


def iter_members(partition: Partition) -> Iterator[SourceMember]:
    """Yield the file of `partition`, or its members if it is an archive. A member is valid until the next one."""
    file = partition.file
    plain_file = SourceMember(file.location, file.name, file.directory_name, Location(file.url).open_binary, file.split)
    for member in _iter_archive(plain_file, partition) if file.name.is_archive else [plain_file]:
        if url := partition.decompressed_url:
            yield member._replace(name=member.name._replace(compression=None), open=Location(url).open_binary)
        else:
            yield member


def _iter_archive(archive_file: SourceMember, partition: Partition) -> Iterator[SourceMember]:
    with archive_file.open_decompressed() as stream:
        archive = (
            _ZipReader(stream, partition.member_range) if archive_file.name.extension == ".zip" else _TarReader(stream)
        )
        splits = SplitDetector(
            lambda directory: list_children(map(_normalize_member_path, archive.list_paths()), directory)
        )
        for raw_path, opener in archive.iter_entries():
            path = _normalize_member_path(raw_path)
            # Ids are those that the files would have if the archive were extracted in its directory.
            name = parse_filename(posixpath.join(posixpath.dirname(partition.file.relative_path), path))
            directory_name, split = splits.describe_path(path, path.count("/"))
            source = f"{archive_file.source}/{path}"
            yield SourceMember(
                source, name, directory_name or archive_file.name.stem, opener, split or archive_file.split
            )


def _normalize_member_path(path: str) -> str:
    return normalize_unicode(posixpath.normpath(path.replace("\\", "/")).lstrip("/"))


def _open_zip(stream: IO[bytes]) -> zipfile.ZipFile:
    with suppress(
        UnicodeDecodeError
    ):  # macOS writes UTF-8 names without setting the flag; Windows writes code page 437
        return zipfile.ZipFile(stream, metadata_encoding="utf-8")
    return zipfile.ZipFile(stream)


class _ZipReader:
    def __init__(self, stream: IO[bytes], member_range: range | None) -> None:
        self._archive = _open_zip(stream)
        self._selection = slice(member_range.start, member_range.stop) if member_range else slice(None)

    def list_paths(self) -> list[str]:
        return self._archive.namelist()

    def iter_entries(self) -> Iterator[tuple[str, Opener]]:
        entries = self._archive.infolist()[self._selection]
        return ((entry.filename, partial(self._open_entry, entry)) for entry in entries if not entry.is_dir())

    def _open_entry(self, entry: zipfile.ZipInfo) -> IO[bytes]:
        try:
            return self._archive.open(entry)
        except RuntimeError as error:  # encrypted, or compressed by an unsupported method
            raise BadRecord("the archive member is encrypted" if entry.flag_bits & 1 else str(error)) from None


class _TarReader:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._archive = tarfile.TarFile(fileobj=stream)

    def list_paths(self) -> list[str]:
        return self._archive.getnames()

    def iter_entries(self) -> Iterator[tuple[str, Opener]]:
        for entry in self._archive:
            if entry.isfile() or entry.islnk():
                yield entry.name, partial(self._open_entry, entry)
        # tarfile treats truncation as the end of the archive, and does not read as far as the compression's checksum.
        self._stream.seek(self._archive.offset + tarfile.BLOCKSIZE)
        padding = self._stream.read(_COPY_BYTES)
        if not padding or padding.strip(b"\0"):
            raise EOFError
        while self._stream.read(_COPY_BYTES):
            pass

    def _open_entry(self, entry: tarfile.TarInfo) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(self._archive.extractfile(entry) or io.BytesIO())
