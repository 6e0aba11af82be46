"""The overwrite policy for the files that commands write for the user.

An output appears atomically. An existing file with other content is an error unless `replace` is set. A directory that
contains files is never deleted, and nothing but a regular file is replaced.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import UsageError
from pipeline.io.locations import TEMPORARY_SUFFIX, Directory, Location, get_filesystem


@contextmanager
def create_output(location: str, replace: bool) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and move that to `location` when the block ends without error.

    The content is not known in advance, so without `replace` any existing file is an error before the block starts.
    """
    destination = Location.from_path(location)
    _check_destination(destination, replace)
    filesystem, path = get_filesystem(destination.url)
    parent = None if destination.is_remote else os.path.dirname(path)
    if parent:
        os.makedirs(parent, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", suffix=TEMPORARY_SUFFIX, dir=parent) as temporary_directory:
        temporary = Path(temporary_directory, os.path.basename(path))
        yield temporary
        _check_destination(destination, replace)  # another program may have created it in the meantime
        if parent:
            os.replace(temporary, path)
        else:  # the trailing slash copies a directory's contents, even if `path` exists as an empty directory
            filesystem.put(f"{temporary}/" if temporary.is_dir() else str(temporary), path, recursive=True)


def check_outputs(directory: Directory, names: Iterable[str], replace: bool) -> None:
    """Raise `UsageError` if the overwrite policy forbids writing new content to any of `names` in `directory`."""
    filesystem, path = get_filesystem(directory.url)
    if filesystem.isfile(path):
        raise UsageError(f"{directory} is a file, not a directory")
    for name in names:
        _check_destination(directory.locate(name), replace)


def write_outputs(directory: Directory, files: Mapping[str, bytes], replace: bool) -> None:
    """Write `files`, a mapping from name to content. If the policy forbids any of them, none is written."""
    changed_files = {name: data for name, data in files.items() if not _has_content(directory.locate(name), data)}
    check_outputs(directory, changed_files, replace)
    for name, data in changed_files.items():
        if replace:
            directory.write_bytes(name, data)
        elif not directory.create_file(name, data):
            raise _create_exists_error(directory.locate(name))


def _has_content(location: Location, data: bytes) -> bool:
    filesystem, path = get_filesystem(location.url)
    return filesystem.isfile(path) and filesystem.size(path) == len(data) and location.read_all() == data


def _create_exists_error(destination: Location) -> UsageError:
    return UsageError(f"{destination} already exists. Name another output, or use --replace.")


def _check_destination(destination: Location, replace: bool) -> None:
    filesystem, path = get_filesystem(destination.url)
    if filesystem.isdir(path):
        if Directory(destination.url).list_names():
            raise UsageError(f"{destination} is a directory that contains files. Name a new one.")
    elif filesystem.isfile(path):
        if not replace:
            raise _create_exists_error(destination)
    elif not destination.is_remote and os.path.lexists(path):
        raise UsageError(f"{destination} is a device, a pipe or a broken link. Name a regular file.")
