"""`gc`: delete what nothing refers to, and merge the small parts of the tables."""

import errno
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import numpy as np
import polars as pl

from pipeline.drawing import concat_ranges
from pipeline.errors import CorruptionError, StoreError
from pipeline.io.locations import Directory
from pipeline.io.progress import format_count
from pipeline.store import migrations
from pipeline.store.features import commits
from pipeline.store.format import manifests, parts, paths
from pipeline.store.format.manifests import BACKUP_SUFFIX
from pipeline.store.format.records import Manifest, TablePart
from pipeline.store.metadata import decision_log
from pipeline.store.snapshot import Snapshot
from pipeline.store.writer import WRITERS_DIRECTORY, list_active_writers, open_writer

logger = logging.getLogger(__name__)

Result = TypeVar("Result")


@dataclass(frozen=True)
class GcResult:
    """What `gc` deleted."""

    files: int
    bytes: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def collect_garbage(directory: Directory) -> GcResult:
    """Free the rows of dropped drawings and the files of interrupted commands in the store `directory`."""
    before = _list_store_files(directory)
    run_despite_full_disk(directory, _compact_and_delete)
    after = _list_store_files(directory)
    result = GcResult(len(before.keys() - after.keys()), max(0, sum(before.values()) - sum(after.values())))
    logger.info(f"deleted {format_count(result.files, 'file')}, {result.bytes / 1e6:,.1f} MB")
    return result


def _compact_and_delete(directory: Directory) -> None:
    """List the files, then commit a manifest, and only then delete.

    So a writer that was not detected loses its commit and writes its parts again: no commit can come to refer to a
    listed file.
    """
    with open_writer(directory) as writer:
        _check_no_writers(directory, writer.token)
        candidates = set(_list_store_files(directory)) - {f"{WRITERS_DIRECTORY}/{writer.token}"}

        def compact(snapshot: Snapshot) -> Manifest:
            manifest = _drop_unused_rows(snapshot).manifest
            candidates.update(_get_table_files(manifest))
            tables = {table: parts.merge_parts(directory, table, old) for table, old in manifest.tables.items()}
            return manifest.replace(tables=tables, number=manifest.number + 1)

        snapshot = writer.commit(compact)
        _check_no_writers(directory, writer.token)
        _delete_files(directory, candidates - _get_referenced_files(snapshot))
        _write_missing_backups(directory, snapshot.manifest)


def _check_no_writers(directory: Directory, own_token: str = "") -> None:
    if writers := list_active_writers(directory, own_token):
        raise StoreError(f"{writers[0]} is writing to {directory}, so nothing was deleted. Run gc when it is done.")


def _list_store_files(directory: Directory) -> dict[str, int]:
    """Return the size of each file that this package has written, by path."""
    manifests.find_latest_path(directory)  # raises if it is not a store
    sizes = (directory.list_sizes(name) for name in (*paths.DIRECTORIES, *migrations.OLD_DIRECTORIES))
    return {path: size for files in sizes for path, size in files.items() if paths.is_store_file(path)}


def _drop_unused_rows(snapshot: Snapshot) -> Snapshot:
    """Drop the unused inks and variants, and their points. One that returns later gets new rows."""
    inks = snapshot.scan_table("inks").join(decision_log.scan_active_records(snapshot), on="ink", how="anti")
    variants = snapshot.scan_table("variants").join(snapshot.scan_active_variants(), on="row", how="anti")
    unused = pl.concat(table.select("row", "n_strokes") for table in (inks, variants)).sort("row").collect()
    first_rows = unused["row"]
    strokes = (
        _rewrite_without_inks(snapshot.directory, part, first_rows) for part in snapshot.manifest.tables["strokes"]
    )
    snapshot = snapshot.with_manifest(snapshot.manifest.with_tables(strokes=list(filter(None, strokes))))
    snapshot = snapshot.write_table_update("inks", "row", first_rows).write_table_update("variants", "row", first_rows)
    rows = concat_ranges(first_rows.to_numpy(), unused["n_strokes"].to_numpy())
    snapshot = snapshot.write_table_update("channels", "row", rows)
    manifest = snapshot.manifest
    used_shards = _find_used_shards(snapshot)
    for features in manifest.all_feature_sets:
        features = commits.with_recorded_shards(features, commits.get_recorded_shards(features) & used_shards)
        failed = [row for row in features.failed if row not in first_rows]
        manifest = manifest.with_feature_set(features.replace(failed=failed))
    return snapshot.with_manifest(manifest)


def _rewrite_without_inks(directory: Directory, part: TablePart, first_rows: pl.Series) -> TablePart | None:
    """Return a part of the strokes table without the inks at the ascending `first_rows`, or None if it is empty."""
    start, stop = np.searchsorted(first_rows.to_numpy(), part.row_range or ()).tolist()
    if start == stop:
        return part
    is_unused = (pl.col("row") - pl.col("stroke")).is_in(first_rows[start:stop].implode())
    strokes = parts.read_part(directory, part).filter(~is_unused)
    return parts.write_part(directory, "strokes", strokes) if len(strokes) else None


def _find_used_shards(snapshot: Snapshot) -> set[int]:
    tables = snapshot.scan_table("inks"), snapshot.scan_table("variants")
    inks = pl.concat(table.select("row", "n_strokes") for table in tables).collect()
    return set(commits.count_rows_by_shard(inks, snapshot.manifest.shard_rows))


def _get_table_files(manifest: Manifest) -> set[str]:
    return {part.path + suffix for part in manifest.all_parts for suffix in ("", BACKUP_SUFFIX)}


def _get_referenced_files(snapshot: Snapshot) -> set[str]:
    manifest_path = manifests.get_manifest_path(snapshot.manifest.number)
    referenced = _get_table_files(snapshot.manifest) | {manifest_path, manifest_path + BACKUP_SUFFIX}
    shards = _find_used_shards(snapshot)
    for features in snapshot.manifest.all_feature_sets:
        referenced |= {f"{features.path}/zarr.json", features.weights_file or ""}
        referenced |= {commits.get_shard_path(features, shard) for shard in shards}
        referenced |= {commits.get_commit_path(features, shard) for shard in shards}
    return referenced | set(map(commits.get_marker_path, referenced))


def _delete_files(directory: Directory, files: set[str]) -> None:
    # Old manifests go first, which is how an open reader detects gc. Commit records go before shards, so that a
    # crash leaves no record of a deleted shard.
    directory.delete_files(sorted(files, key=lambda path: (not path.startswith("manifests/"), "/commits/" not in path)))
    nested = {"/".join(path.split("/")[:2]) for path in files if path.startswith(("features/", "staging/"))}
    for subdirectory in nested.union(migrations.OLD_DIRECTORIES):
        directory.delete_empty_directories(subdirectory)


class _DirectoryWithoutBackups(Directory):
    def write_bytes(self, name: str, *pieces: bytes | memoryview) -> None:
        if not name.endswith(BACKUP_SUFFIX):
            super().write_bytes(name, *pieces)


def run_despite_full_disk(directory: Directory, command: Callable[[Directory], Result]) -> Result:
    """Run a command that frees space. If the disk is full, delete the tables' backups and write them again after it.

    The backups are as large as the tables, so any change to the tables fits.
    """
    try:
        return command(directory)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
    logger.info("the disk is full, so unused files are deleted first, and the tables have no backups meanwhile")
    for part in _delete_unreferenced_files(directory).all_parts:
        with suppress(CorruptionError):  # the backup of a corrupt part is the only valid copy
            parts.read_verified_bytes(directory, part)
            directory.delete_files([part.path + BACKUP_SUFFIX])
    try:
        return command(_DirectoryWithoutBackups(directory.url))
    finally:
        try:
            _write_missing_backups(directory, _delete_unreferenced_files(directory))
        except OSError:
            logger.warning("there is no space yet for every backup. Free more, then run: pipeline gc %s", directory)


def _delete_unreferenced_files(directory: Directory) -> Manifest:
    """Delete the files that the current manifest does not refer to, which needs no write. Return that manifest."""
    candidates = set(_list_store_files(directory))
    _check_no_writers(directory)
    snapshot = Snapshot.read_latest(directory)
    _delete_files(directory, candidates - _get_referenced_files(snapshot))
    return snapshot.manifest


def _write_missing_backups(directory: Directory, manifest: Manifest) -> None:
    for part in manifest.all_parts:
        if not directory.exists(part.path + BACKUP_SUFFIX):
            directory.write_bytes(part.path + BACKUP_SUFFIX, parts.read_verified_bytes(directory, part))
