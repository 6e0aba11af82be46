"""Numbered manifests. A store changes only by the exclusive creation of the next one."""

import json
import re
from contextlib import suppress
from typing import Any, Self

from pipeline.errors import CorruptionError, StoreError
from pipeline.io.locations import Directory
from pipeline.store.format.records import FORMAT_VERSION, Manifest, check_format_version, compute_checksum

# Manifests and tables are about 1% of a store and cannot be recomputed, so each has a backup.
BACKUP_SUFFIX = ".spare"
# A third copy of the newest manifest. Without it, the loss of the newest manifests could not be detected.
LATEST_PATH = "latest.json"
_MANIFEST_NAME_PATTERN = re.compile(r"(\d{8})\.json(\.spare)?")


class CorruptFileError(CorruptionError):
    """A file of a store is missing or has changed. polars and pickle rebuild an error from its message alone."""

    description = ""  # the message without the advice

    @classmethod
    def from_path(cls, directory: Directory, path: str, reason: str) -> Self:
        error = cls(f"{directory}/{path} {reason}. Run: pipeline verify {directory}")
        error.description = f"{directory}/{path} {reason}"
        return error


def read_required_file(directory: Directory, path: str) -> bytes:
    try:
        return directory.read_bytes(path)
    except FileNotFoundError:
        raise CorruptFileError.from_path(directory, path, "is missing") from None


def read_json(directory: Directory, path: str) -> Any:
    try:
        return json.loads(read_required_file(directory, path))
    except ValueError:
        raise CorruptFileError.from_path(directory, path, "is not valid JSON") from None


def get_manifest_path(number: int) -> str:
    return f"manifests/{number:08d}.json"


def _has_valid_checksum(fields: Any) -> bool:
    return isinstance(fields, dict) and fields.get("crc32") == compute_checksum(fields)


def find_latest_number(directory: Directory) -> int | None:
    """Return the number of the current manifest, or None if `directory` is not a store."""
    numbers = []
    try:
        with suppress(CorruptFileError):
            fields = read_json(directory, LATEST_PATH)
            if _has_valid_checksum(fields):
                numbers.append(fields["number"])
        matches = map(_MANIFEST_NAME_PATTERN.fullmatch, directory.list_names("manifests"))
    except NotADirectoryError:
        return None
    return max([*numbers, *(int(match[1]) for match in matches if match)], default=None)


def find_latest_path(directory: Directory) -> str:
    """Return the path of the current manifest. Raise StoreError if `directory` is not a store."""
    number = find_latest_number(directory)
    if number is None:
        reason = "is not a store" if directory.exists() else "does not exist"
        raise StoreError(f"{directory} {reason}. Make one with: pipeline extract SOURCE --store {directory}")
    return get_manifest_path(number)


def read_manifest_fields(directory: Directory, path: str) -> dict[str, Any]:
    """Return the verified JSON of a manifest, which may be of an older format."""
    fields = read_json(directory, path)
    check_format_version(fields, f"the store {directory}", FORMAT_VERSION)
    if not _has_valid_checksum(fields):
        raise CorruptFileError.from_path(directory, path, "does not match its checksum")
    return fields


def read_latest_fields(directory: Directory) -> dict[str, Any]:
    path = find_latest_path(directory)
    try:
        return read_manifest_fields(directory, path)
    except CorruptionError:
        if path == find_latest_path(directory):
            raise
        return read_latest_fields(directory)  # gc has just replaced it


def create_manifest(directory: Directory, manifest: Manifest) -> bool:
    """Commit `manifest`. Return False if another writer took its number first."""
    fields = manifest.model_dump(mode="json", exclude_none=True)
    data = json.dumps(fields | {"crc32": compute_checksum(fields)}).encode()
    path = get_manifest_path(manifest.number)
    # gc deletes old manifests, so an unused path alone does not show that the number is new.
    latest_number = find_latest_number(directory)
    if (latest_number is not None and latest_number >= manifest.number) or not directory.create_file(path, data):
        return False
    with suppress(OSError):  # the commit is valid even if the disk has no space for its copies
        directory.write_bytes(LATEST_PATH, data)
        directory.write_bytes(path + BACKUP_SUFFIX, data)
    return True


def initialize_store(directory: Directory) -> None:
    """Create an empty store in `directory`, unless it is a store already."""
    if find_latest_number(directory) is not None:
        return
    try:
        names = directory.list_names()
    except NotADirectoryError:
        raise StoreError(f"{directory} is a file, but a store is a directory") from None
    other_names = [name for name in names if name not in ("manifests", "lost+found") and not name.startswith(".")]
    if other_names and find_latest_number(directory) is None:
        raise StoreError(
            f'{directory} is not a store and holds other files ("{other_names[0]}"). Name a new directory.'
        )
    create_manifest(directory, Manifest())
