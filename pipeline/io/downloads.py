"""Resumable HTTP downloads. The destination appears only when the download is complete."""

import shutil
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path

from pipeline.errors import SourceError, StorageError
from pipeline.io.locations import TEMPORARY_SUFFIX, Location, get_filesystem
from pipeline.io.progress import show_progress

COMPARED_BYTES = 4096


def download_file(
    source: Location, destination: Path, *, signature: bytes = b"", max_lines: int | None = None, extend: bool = False
) -> None:
    """Download a file, continuing an interrupted download of it if there is one.

    Args:
        source: An HTTP or HTTPS URL.
        destination: The local file. If it exists, it is left unchanged unless `extend` is set.
        signature: The bytes with which the file must start, to detect an error page sent with status 200.
        max_lines: Download only this many lines. Default: all.
        extend: Append the missing lines to an existing `destination`, which must be a prefix of `source`.
    """
    partial = destination.with_name(f".{destination.name}{TEMPORARY_SUFFIX}")
    if destination.exists():
        if not extend or (max_lines and _count_lines(destination) >= max_lines):
            return
        _require_prefix(destination, source)
        if not partial.exists() or partial.stat().st_size < destination.stat().st_size:
            shutil.copyfile(destination, partial)
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        _append_content(source, partial, max_lines)
    except StorageError as error:
        raise StorageError(f"{error}. Run the same command to resume.") from None
    with partial.open("r+b") as file:
        has_signature = file.read(len(signature)) == signature
        if max_lines:
            file.seek(0)
            file.truncate(sum(map(len, islice(file, max_lines))))
    if not has_signature:
        partial.unlink()
        raise SourceError(f"{source}: the server sent something other than the requested file")
    partial.replace(destination)


def _stream_content(source: Location, offset: int) -> Generator[bytes, None, None]:
    filesystem, url = get_filesystem(source.url)
    return filesystem.stream_content(url, offset)


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(line.endswith(b"\n") for line in file)


def _require_prefix(path: Path, source: Location) -> None:
    """Raise `SourceError` unless the last bytes of the local file equal those of `source` at the same offset."""
    offset = max(0, path.stat().st_size - COMPARED_BYTES)
    with path.open("rb") as file:
        file.seek(offset)
        local_bytes = file.read()
    remote_bytes = b""
    for chunk in _stream_content(source, offset):
        remote_bytes += chunk
        if len(remote_bytes) >= len(local_bytes):
            break
    if not remote_bytes.startswith(local_bytes):
        raise SourceError(f"{path} already exists and is not a download of {source}. Name another directory.")


def _append_content(source: Location, partial: Path, max_lines: int | None) -> None:
    file_size = source.get_info()["size"] or 0
    with partial.open("ab") as file:
        line_count = _count_lines(partial) if max_lines else 0
        total = max_lines - line_count if max_lines else (file_size - file.tell()) / 1e6
        with (
            show_progress(source.name, max(total, 1e-6), "lines" if max_lines else "MB") as advance,
            closing(_stream_content(source, file.tell())) as chunks,
        ):
            for chunk in chunks:
                file.write(chunk)
                line_count += chunk.count(b"\n")
                advance(chunk.count(b"\n") if max_lines else len(chunk) / 1e6)
                if max_lines and line_count >= max_lines:
                    break
