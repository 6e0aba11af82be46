"""Writing the shards of a feature set, and reading rows from them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from pipeline.drawing import Indices
from pipeline.store.features import commits
from pipeline.store.features.codec import FeatureRows, decode_rows, encode_shard
from pipeline.store.format.records import FeatureDefinition, FeatureSet
from pipeline.store.snapshot import Snapshot, group_indices

READER_THREAD_COUNT = 8
RELATIVE_TOLERANCE = 0.02  # engines and devices differ by less than this


def write_shard(snapshot: Snapshot, features: FeatureSet, shard: int, rows: FeatureRows) -> None:
    """Write and commit all `rows` of `shard`. An existing file is replaced only if it is corrupt."""
    directory = snapshot.directory
    data = encode_shard(features.definition, rows)
    path = commits.get_shard_path(features, shard)
    commit_path = commits.get_commit_path(features, shard)
    if not directory.exists(commits.get_marker_path(path)):
        # Of two writers, or a killed one and its successor, the first one's bytes are committed.
        stored = data if directory.create_file(path, data) else directory.read_bytes(path)
        if stored is data or _has_equal_rows(features.definition, stored, rows):
            directory.create_file(commit_path, commits.build_commit_record(stored))
            return
    directory.write_bytes(path, data)
    directory.write_bytes(commit_path, commits.build_commit_record(data))
    directory.delete_files([commits.get_marker_path(path)])


def _has_equal_rows(definition: FeatureDefinition, data: bytes, rows: FeatureRows) -> bool:
    used = np.flatnonzero(~np.isnan(rows[:, 0]))
    expected = rows[used].astype(np.float32)
    actual = np.empty_like(expected)
    try:
        decode_rows(definition, len(rows), lambda a, b: data[a:b], len(data), used, actual, np.arange(len(used)))
    except ValueError:
        return False
    errors = np.linalg.norm(actual - expected, axis=1)
    return bool((errors <= RELATIVE_TOLERANCE * np.linalg.norm(expected, axis=1)).all())


def read_rows(snapshot: Snapshot, features: FeatureSet, rows: Indices, out: FeatureRows | None = None) -> FeatureRows:
    """Return `rows` in that order, reading only the chunks that hold them. Rows that are not extracted are NaN."""
    shard_rows = snapshot.manifest.shard_rows
    values = np.empty((len(rows), features.definition.width), features.definition.dtype) if out is None else out

    def read_shard(indices: Indices) -> None:
        shard = int(rows[indices[0]]) // shard_rows
        commit = commits.find_readable_commit(snapshot, features, shard)
        if commit is None:
            values[indices] = np.nan
            return
        indices = indices[np.argsort(rows[indices])]
        read = partial(commits.read_verified_range, snapshot.directory, commits.get_shard_path(features, shard), commit)
        decode_rows(features.definition, shard_rows, read, commit.size, rows[indices] % shard_rows, values, indices)

    groups = group_indices(rows // shard_rows)
    with ThreadPoolExecutor(READER_THREAD_COUNT) as pool:
        list((pool.map if len(groups) > 1 else map)(read_shard, groups))
    return values
