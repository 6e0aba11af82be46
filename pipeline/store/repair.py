"""Restoring manifests and table parts from their backups."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pipeline.errors import CorruptionError
from pipeline.io.locations import Directory
from pipeline.store.features import commits
from pipeline.store.format import manifests, parts, paths
from pipeline.store.format.manifests import BACKUP_SUFFIX, LATEST_PATH, CorruptFileError
from pipeline.store.format.records import Manifest
from pipeline.store.snapshot import Snapshot

logger = logging.getLogger(__name__)

FileCheck = Callable[[], object]  # raises CorruptionError


def run_check(check: FileCheck) -> str | None:
    """Return a description of the corruption that `check` finds, if any."""
    try:
        check()
    except CorruptionError as error:
        return error.description if isinstance(error, CorruptFileError) else str(error)
    return None


def recover_manifest(directory: Directory) -> Manifest:
    """Return the current manifest from any valid copy of it."""
    path = manifests.find_latest_path(directory)
    for copy_path in (path, path + BACKUP_SUFFIX, LATEST_PATH):
        with suppress(CorruptionError):
            manifest = Snapshot.from_fields(directory, manifests.read_manifest_fields(directory, copy_path)).manifest
            if manifests.get_manifest_path(manifest.number) == path:
                return manifest
    raise CorruptionError(f"{directory}/{path} and its backup are both damaged. Restore one from another copy.")


def build_table_checks(directory: Directory, manifest: Manifest) -> dict[str, FileCheck]:
    """Return a check for the manifest, each part and each of their backups, by path."""
    path = manifests.get_manifest_path(manifest.number)
    checks: dict[str, FileCheck] = {path: partial(manifests.read_manifest_fields, directory, path)}
    if directory.exists(path + BACKUP_SUFFIX):  # it is written after the commit, so a crash can leave it out
        checks[path + BACKUP_SUFFIX] = partial(manifests.read_manifest_fields, directory, path + BACKUP_SUFFIX)
    for part in manifest.all_parts:
        for suffix in ("", BACKUP_SUFFIX):
            checks[part.path + suffix] = partial(parts.read_verified_bytes, directory, part, suffix)
    return checks


def restore_corrupt_files(directory: Directory) -> None:
    """Restore a lost manifest, and the tables and metadata that `verify` marked. `extract` repairs the rest."""
    number = manifests.find_latest_number(directory)
    if number is None:
        return
    manifest_path = manifests.get_manifest_path(number)
    corrupt_paths = commits.list_corrupt_files(directory)
    if not corrupt_paths and directory.exists(manifest_path):
        return
    manifest = recover_manifest(directory)
    checks = build_table_checks(directory, manifest)
    metadata_files = paths.build_metadata_files(manifest)
    for path in dict.fromkeys([manifest_path, *corrupt_paths]):
        if path in metadata_files:
            directory.write_bytes(path, metadata_files[path])
        elif path in checks and run_check(checks[path]):
            directory.write_bytes(path, directory.read_bytes(_find_valid_copy(directory, path, checks)))
            logger.info("restored %s from its other copy", path)
        elif path not in checks and not path.startswith("manifests/"):
            continue
        directory.delete_files([commits.get_marker_path(path)])


def _find_valid_copy(directory: Directory, path: str, checks: dict[str, FileCheck]) -> str:
    other_path = path.removesuffix(BACKUP_SUFFIX) if path.endswith(BACKUP_SUFFIX) else path + BACKUP_SUFFIX
    if other_path in checks and not run_check(checks[other_path]):
        return other_path
    if path.startswith("manifests/"):
        return LATEST_PATH  # recover_manifest could read one copy, so it is this one
    raise CorruptionError(
        f"{directory}/{path} and its other copy are both damaged. "
        "Restore one from a backup, or ingest the sources into a new store."
    )
