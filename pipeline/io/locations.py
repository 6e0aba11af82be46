"""Files and directories, local or remote. Writes are atomic, and printing a location never shows its credentials."""

import io
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self
from urllib.parse import unquote

import fsspec

from pipeline.errors import PipelineError, StorageError, create_missing_extra_error
from pipeline.io.retries import MAX_ATTEMPTS, create_retrying
from pipeline.io.urls import is_http_url, is_url, redact_url, resolve_local_path

TEMPORARY_SUFFIX = ".partial"
MIN_LINK_BYTES = 2**22
READ_BLOCK_BYTES = 2**23
S3_PROTOCOLS = ("s3", "s3a")


def get_cache_directory() -> Path:
    """Return the directory for this package's cache files, which may not exist yet."""
    from platformdirs import user_cache_path

    return user_cache_path("stroke-pipeline")


def _get_storage_options(url: str) -> dict[str, Any]:
    """Return the options of the fsspec file system for the protocol of `url`."""
    if is_http_url(url):
        from pipeline.io.http import get_http_options

        return get_http_options()
    # Other writers change directories, so no listing may be cached.
    options = {"use_listings_cache": False}
    is_anonymous = os.environ.get("AWS_NO_SIGN_REQUEST", "").lower() in ("yes", "true", "on", "1")
    return options | {"anon": True} if is_anonymous and url.partition("://")[0] in S3_PROTOCOLS else options


def get_filesystem(url: str) -> tuple[Any, str]:
    """Return the fsspec file system for a path or URL, and the path within it."""
    if not is_url(url):
        return fsspec.filesystem("file"), resolve_local_path(url)
    try:
        return _get_remote_filesystem(url)
    except (ImportError, ValueError) as error:
        if isinstance(error, ImportError) and any(f"{protocol}://" in url for protocol in S3_PROTOCOLS):
            raise create_missing_extra_error("S3", "s3") from error
        raise PipelineError(f"{redact_url(url)}: {error}") from error


def _get_remote_filesystem(url: str) -> tuple[Any, str]:
    if is_http_url(url):
        from pipeline.io.http import RetryingHttpFileSystem

        return RetryingHttpFileSystem(**_get_storage_options(url)), url
    protocol, _, path = url.partition("://")
    if protocol in S3_PROTOCOLS:
        from pipeline.io.s3 import ErrorMappingS3FileSystem

        return ErrorMappingS3FileSystem(**_get_storage_options(url)), path.rstrip("/")
    # In a chained URL, such as zip://cats/*.svg::s3://bucket/all.zip, the later protocols take their options by name.
    chained_options = {
        part.partition("://")[0]: _get_storage_options(part) for part in url.split("::")[1:] if is_url(part)
    }
    return fsspec.url_to_fs(url, **_get_storage_options(url), **chained_options)


@dataclass(frozen=True, repr=False)
class Location:
    """A file. `str` and `repr` are redacted; `url` has the credentials, and is only for opening the file."""

    url: str  # absolute, because workers have other working directories

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Self:
        """Return the location of a URL, or of a local path that is absolute or relative to the working directory."""
        text = os.fspath(path)
        return cls(text if is_url(text) else resolve_local_path(text))

    def __str__(self) -> str:
        return redact_url(self.url)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    @property
    def is_remote(self) -> bool:
        return is_url(self.url)

    @property
    def name(self) -> str:
        """The last component of the path, without a query string."""
        if is_http_url(self.url):
            return unquote(PurePosixPath(str(self)).name)
        return PurePosixPath(self.url.partition("::")[0] if self.is_remote else self.url).name

    @property
    def suffix(self) -> str:
        """The extension of `name` in lower case, such as ".safetensors"."""
        return PurePosixPath(self.name).suffix.lower()

    def get_info(self) -> dict[str, Any]:
        """Return fsspec's description of the file, which has the keys `size` and `type`."""
        filesystem, path = get_filesystem(self.url)
        return filesystem.info(path)

    def read_all(self) -> bytes:
        """Return the file's content."""
        filesystem, path = get_filesystem(self.url)
        return b"".join(filesystem.stream_content(path)) if is_http_url(self.url) else filesystem.cat_file(path)

    def open_binary(self) -> IO[bytes]:
        """Open the file as a seekable stream."""
        filesystem, path = get_filesystem(self.url)
        if not self.is_remote:
            return open(path, "rb")
        if not is_http_url(self.url):
            stream = io.BufferedReader(filesystem.open(path, "rb", block_size=READ_BLOCK_BYTES))
            vars(stream)["filesystem"] = filesystem  # that of a chained URL closes its archive when it is collected
            return stream
        with ExitStack() as on_error:  # a copy, because not every server supports range requests
            copy = on_error.enter_context(tempfile.TemporaryFile())
            copy.writelines(filesystem.stream_content(path))
            copy.seek(0)
            on_error.pop_all()
        return copy


class _UnconfirmedWriteError(StorageError):
    """A conditional write failed, and the file does not exist."""


class Directory(Location):
    """A directory. Its methods take names relative to it, with "/" as the separator."""

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Self:
        """Return the directory at a path or URL. Symbolic links are resolved, so equal directories compare equal."""
        text = os.fspath(path)
        return cls(text.rstrip("/") if is_url(text) else os.path.realpath(resolve_local_path(text)))

    def __truediv__(self, name: str) -> "Directory":
        return Directory(f"{self.url}/{name}")

    def locate(self, name: str) -> Location:
        """Return the location of the file `name`."""
        return Location(f"{self.url}/{name}")

    def _resolve(self, name: str) -> tuple[Any, str]:
        filesystem, root = get_filesystem(self.url)
        return filesystem, f"{root}/{name}".rstrip("/")

    def read_bytes(self, name: str, start: int | None = None, stop: int | None = None) -> bytes:
        """Return the bytes `start:stop` of a file."""
        filesystem, path = self._resolve(name)
        return filesystem.cat_file(path, start=start, end=stop)

    def exists(self, name: str = "") -> bool:
        """Return whether a file or subdirectory exists."""
        filesystem, path = self._resolve(name)
        return filesystem.exists(path)

    def get_size(self, name: str) -> int:
        """Return a file's size in bytes."""
        filesystem, path = self._resolve(name)
        return filesystem.size(path)

    def list_names(self, subdirectory: str = "") -> list[str]:
        """List the entries of `subdirectory`, except temporary files and the marker that the S3 console creates."""
        filesystem, path = self._resolve(subdirectory)
        try:
            entries = filesystem.ls(path, detail=False) if self.is_remote else os.listdir(path)
        except FileNotFoundError:
            return []
        return [entry.rpartition("/")[2] for entry in entries if not entry.endswith((TEMPORARY_SUFFIX, "/"))]

    def list_sizes(self, subdirectory: str = "") -> dict[str, int]:
        """Map the name of each file below `subdirectory` to its size. Symbolic links and markers are skipped."""
        filesystem, path = self._resolve(subdirectory)
        prefix_length = len(self._resolve("")[1]) + 1
        return {
            name[prefix_length:]: info["size"]
            for name, info in filesystem.find(path, detail=True).items()
            if not info.get("islink") and not name.endswith("/")
        }

    def write_bytes(self, name: str, *chunks: bytes | memoryview) -> None:
        """Write the concatenated `chunks` to a file atomically, replacing any previous content."""
        filesystem, path = self._resolve(name)
        if self.is_remote:
            filesystem.pipe_file(path, b"".join(chunks))
        else:
            _write_local_file(Path(path), chunks, is_exclusive=False)

    def create_file(self, name: str, data: bytes) -> bool:
        """Write a file atomically unless it exists. Of concurrent writers with different `data`, one gets True."""
        if self.is_remote:
            retrying = create_retrying(lambda error: isinstance(error, _UnconfirmedWriteError))
            return retrying(self._create_remote_file, name, data)
        try:
            _write_local_file(Path(self._resolve(name)[1]), [data], is_exclusive=True)
        except FileExistsError:
            return False
        return True

    def _create_remote_file(self, name: str, data: bytes) -> bool:
        """After an error, compare the content: servers report a lost race in many ways, and a reply can be lost."""
        filesystem, path = self._resolve(name)
        try:
            filesystem.pipe_file(path, data, mode="create")
        except (PermissionError, FileNotFoundError):
            raise
        except Exception as error:  # each back end has its own exception types
            with suppress(FileNotFoundError):  # a competing PUT is still in flight, or this one never arrived
                return self.read_bytes(name) == data
            message = f"{self}/{name} could not be written in {MAX_ATTEMPTS} attempts: {error}"
            raise _UnconfirmedWriteError(message) from error
        return True

    def link_or_copy(self, name: str, source_directory: "Directory", source_name: str) -> None:
        """Give a file the content of another, by a hard link if possible."""
        if not self.try_link(name, source_directory, source_name):
            self.write_bytes(name, source_directory.read_bytes(source_name))

    def try_link(self, name: str, source_directory: "Directory", source_name: str) -> bool:
        """Hard-link a local file of at least `MIN_LINK_BYTES`, and make it read-only. Return whether that was done."""
        if self.is_remote or source_directory.is_remote or source_directory.get_size(source_name) < MIN_LINK_BYTES:
            return False
        target = Path(self._resolve(name)[1])
        with suppress(OSError), _reserve_temporary_path(target) as temporary:
            os.link(source_directory._resolve(source_name)[1], temporary)
            temporary.chmod(temporary.stat().st_mode & ~0o222)
            os.replace(temporary, target)
            return True
        return False

    def delete_files(self, names: Iterable[str]) -> None:
        """Delete those of the files that exist."""
        for name in names:
            filesystem, path = self._resolve(name)
            with suppress(FileNotFoundError):
                filesystem.rm_file(path)

    def delete_tree(self, subdirectory: str) -> None:
        """Delete `subdirectory` and its contents."""
        self.delete_files(self.list_sizes(subdirectory))
        self.delete_empty_directories(subdirectory)

    def delete_empty_directories(self, subdirectory: str) -> None:
        """Delete the empty directories at and below `subdirectory`."""
        if not self.is_remote:
            for path, _, _ in os.walk(self._resolve(subdirectory)[1], topdown=False):
                with suppress(OSError):
                    os.rmdir(path)


@contextmanager
def _reserve_temporary_path(target: Path) -> Iterator[Path]:
    """Yield an unused path in the directory of `target`, and delete any file at it afterwards."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(f"{error.filename} is a file, not a directory") from error
    temporary = target.with_name(f"{target.name}.{secrets.token_hex(6)}{TEMPORARY_SUFFIX}")
    try:
        yield temporary
    except OSError as error:
        error.filename = str(target)
        del error.filename2
        raise
    finally:
        temporary.unlink(missing_ok=True)


def _write_local_file(target: Path, chunks: Iterable[bytes | memoryview], is_exclusive: bool) -> None:
    with _reserve_temporary_path(target) as temporary:
        with temporary.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        (os.link if is_exclusive else os.replace)(temporary, target)
    descriptor = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
