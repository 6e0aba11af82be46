"""`verify`: check every committed byte, and mark the corrupt files."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from pipeline.io import tensors
from pipeline.io.locations import Directory
from pipeline.io.progress import format_count, show_progress
from pipeline.store import repair
from pipeline.store.features import commits
from pipeline.store.format import manifests
from pipeline.store.format.records import FeatureSet

logger = logging.getLogger(__name__)

THREAD_COUNT = 8


@dataclass(frozen=True)
class VerifyResult:
    """The result of `verify`."""

    files: int  # that were checked
    damaged: dict[str, str]  # a description of each corrupt file, by its path
    marked: bool  # False if the markers could not be written, as in a read-only store

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def verify_store(directory: Directory) -> VerifyResult:
    """Check the store in `directory`, and mark corrupt files for the next `extract` to repair."""
    checks = _build_checks(directory)
    damaged = {}
    with ThreadPoolExecutor(THREAD_COUNT) as pool, show_progress("verify", len(checks), "files") as advance:
        for path, description in zip(checks, pool.map(repair.run_check, checks.values()), strict=True):
            advance(1)
            if description:
                damaged[path] = description
                logger.warning(description)
    marked = _write_markers(directory, damaged)
    advice = "Run" if marked else "The store cannot be written. Once it can, run verify, then"
    outcome = f"{len(damaged):,} damaged. {advice}: pipeline extract --store {directory}" if damaged else "all valid"
    logger.info("checked %s: %s", format_count(len(checks), "file"), outcome)
    return VerifyResult(len(checks), damaged, marked)


def _write_markers(directory: Directory, damaged: dict[str, str]) -> bool:
    try:
        for path, description in damaged.items():
            directory.write_bytes(commits.get_marker_path(path), description.encode())
        valid_paths = set(commits.list_corrupt_files(directory)) - damaged.keys()
        directory.delete_files(map(commits.get_marker_path, valid_paths))
    except OSError:
        return False
    return True


def _build_checks(directory: Directory) -> dict[str, repair.FileCheck]:
    manifest = repair.recover_manifest(directory)
    checks = repair.build_table_checks(directory, manifest)
    for features in manifest.all_feature_sets:
        if path := features.weights_file:
            checks[path] = partial(tensors.read_verified_tensors, directory, path, features.definition.weights)
        metadata_path = f"{features.path}/zarr.json"
        checks[metadata_path] = partial(manifests.read_json, directory, metadata_path)
        for shard in sorted(commits.list_committed_shards(directory, features) | commits.get_recorded_shards(features)):
            checks[commits.get_shard_path(features, shard)] = partial(_check_shard, directory, features, shard)
    return checks


def _check_shard(directory: Directory, features: FeatureSet, shard: int) -> None:
    commit = commits.read_commit(directory, features, shard)
    if commit is None:
        raise manifests.CorruptFileError.from_path(directory, commits.get_commit_path(features, shard), "is missing")
    commits.read_verified_range(directory, commits.get_shard_path(features, shard), commit, 0, commit.size)
