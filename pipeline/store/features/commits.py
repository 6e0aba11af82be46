"""Which shards of a feature set are complete. A shard is valid once its commit record exists."""

import zlib
from urllib.parse import quote, unquote

import numpy as np
import polars as pl

from pipeline.errors import StoreError
from pipeline.io.locations import Directory
from pipeline.render.frames import select_rows
from pipeline.store.format import paths
from pipeline.store.format.manifests import CorruptFileError
from pipeline.store.format.records import FeatureSet, ShardCommit
from pipeline.store.snapshot import Snapshot, check_not_collected

BLOCK_SIZE = 65_536
MAX_PROBED_SHARDS = 64  # up to this count, a request for each shard is quicker than a listing of a large store


def get_shard_path(features: FeatureSet, shard: int) -> str:
    return f"{features.path}/c.{shard}.0"


def get_commit_path(features: FeatureSet, shard: int) -> str:
    return f"{features.path}/commits/{shard}.json"


def get_marker_path(path: str) -> str:
    """Return the path of the file by which `verify` marks the file `path` as corrupt."""
    return f"damaged/{quote(path, safe='')}"


def list_corrupt_files(directory: Directory) -> list[str]:
    return [path for path in map(unquote, directory.list_names("damaged")) if paths.is_store_file(path)]


def list_corrupt_shards(directory: Directory, features: FeatureSet) -> set[int]:
    prefix = f"{features.path}/c."
    names = (path.removeprefix(prefix) for path in list_corrupt_files(directory) if path.startswith(prefix))
    return {int(name.partition(".")[0]) for name in names}


def list_committed_shards(directory: Directory, features: FeatureSet) -> set[int]:
    stems = (name.removesuffix(".json") for name in directory.list_names(f"{features.path}/commits"))
    return {int(stem) for stem in stems if stem.isdecimal()}


def count_rows_by_shard(drawings: pl.DataFrame, shard_rows: int, frames: int | None = None) -> dict[int, int]:
    """Return how many rows of `drawings` each shard has, if any. With `frames`, only selected frames count."""
    if drawings.is_empty():
        return {}
    if frames is not None:
        inks = drawings.select("row", "n_strokes").unique("row")
        rows = select_rows(inks["row"].to_numpy(), inks["n_strokes"].to_numpy(), frames)
        shards, counts = np.unique(rows // shard_rows, return_counts=True)
        return dict(zip(shards.tolist(), counts.tolist(), strict=True))
    # Two drawings have either the same rows or none in common, so their starts and stops sort in the same order.
    starts = np.sort(drawings["row"].to_numpy())
    stops = np.sort((drawings["row"] + drawings["n_strokes"]).to_numpy())
    cumulative_rows = np.where(np.r_[True, starts[1:] != starts[:-1]], stops - starts, 0).cumsum()
    shards = np.arange(starts[0] // shard_rows, (stops[-1] - 1) // shard_rows + 1)
    shard_stops = (shards + 1) * shard_rows
    last = np.searchsorted(starts, shard_stops) - 1
    counts = np.diff(cumulative_rows[last] - np.maximum(stops[last] - shard_stops, 0), prepend=0)
    return dict(zip(shards[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True))


def count_live_rows(snapshot: Snapshot, frames: int | None = None) -> dict[int, int]:
    """Apply `count_rows_by_shard` to all drawings and their active variants."""
    tables = snapshot.scan_table("drawings"), snapshot.scan_active_variants()
    inks = pl.concat(table.select("row", "n_strokes") for table in tables).collect()
    return count_rows_by_shard(inks, snapshot.manifest.shard_rows, frames)


def find_missing_shards(directory: Directory, features: FeatureSet, row_counts: dict[int, int]) -> dict[int, int]:
    """Return the entries of `row_counts` whose shards are not committed, or are marked as corrupt."""
    if len(row_counts) <= MAX_PROBED_SHARDS:
        complete = {shard for shard in row_counts if directory.exists(get_commit_path(features, shard))}
    else:
        complete = list_committed_shards(directory, features)
    complete -= list_corrupt_shards(directory, features)
    return {shard: count for shard, count in row_counts.items() if shard not in complete}


def require_extracted(snapshot: Snapshot, name: str, drawings: pl.DataFrame) -> FeatureSet:
    """Return the feature set `name`. Raise StoreError unless it has every selected frame of `drawings`."""
    features = snapshot.get_feature_set(name)
    row_counts = count_rows_by_shard(drawings, snapshot.manifest.shard_rows, features.definition.frames)
    if missing := find_missing_shards(snapshot.directory, features, row_counts):
        raise StoreError(
            f'{sum(missing.values()):,} rows of "{name}" are not extracted. '
            f"Run: pipeline extract --store {snapshot.directory} --features {name}"
        )
    if failed_count := drawings["row"].is_in(features.failed).sum():
        raise StoreError(
            f'"{name}" could not be computed for {failed_count:,} of these drawings; the table rejects says which and '
            "why, unless their channels have changed. Run extract again, or leave them out with --where or with: "
            f"pipeline remove {snapshot.directory} --id ID"
        )
    return features


def get_recorded_shards(features: FeatureSet) -> set[int]:
    """Return the shards that the manifest records as extracted."""
    return {shard for start, stop in features.extracted for shard in range(start, stop)}


def with_recorded_shards(features: FeatureSet, shards: set[int]) -> FeatureSet:
    starts = sorted(shard for shard in shards if shard - 1 not in shards)
    stops = sorted(shard + 1 for shard in shards if shard + 1 not in shards)
    return features.replace(extracted=list(zip(starts, stops, strict=True)))


def skip_existing_shards(snapshot: Snapshot) -> Snapshot:
    """Move `next_row` past all shard files. That has an effect only if the newest manifests were lost."""
    manifest = snapshot.manifest
    names = (name for features in manifest.all_feature_sets for name in snapshot.directory.list_names(features.path))
    numbers = (name.split(".")[1] for name in names if name.startswith("c."))
    shard_count = max((int(number) + 1 for number in numbers if number.isdecimal()), default=0)
    return snapshot.replace(next_row=max(manifest.next_row, shard_count * manifest.shard_rows))


def _compute_checksums(data: bytes, block_size: int) -> list[int]:
    view = memoryview(data)
    return [zlib.crc32(view[start : start + block_size]) for start in range(0, len(data), block_size)]


def build_commit_record(data: bytes) -> bytes:
    commit = ShardCommit(size=len(data), block_size=BLOCK_SIZE, crc32=_compute_checksums(data, BLOCK_SIZE))
    return commit.model_dump_json().encode()


def read_commit(directory: Directory, features: FeatureSet, shard: int) -> ShardCommit | None:
    """Return the commit record of `shard`, or None if it has none."""
    path = get_commit_path(features, shard)
    try:
        commit = ShardCommit.model_validate_json(directory.read_bytes(path))
        if commit.block_size >= 1 and len(commit.crc32) == -(-commit.size // commit.block_size):
            return commit
    except FileNotFoundError:
        return None
    except ValueError:
        pass
    raise CorruptFileError.from_path(directory, path, "is not a commit record")


def find_readable_commit(snapshot: Snapshot, features: FeatureSet, shard: int) -> ShardCommit | None:
    """Return None only for a shard that is not extracted yet. One that is lost or was freed by gc is an error."""
    if commit := read_commit(snapshot.directory, features, shard):
        return commit
    check_not_collected(snapshot.directory, snapshot.manifest.number)
    was_extracted = any(start <= shard < stop for start, stop in features.extracted)
    if was_extracted and not snapshot.directory.exists(get_shard_path(features, shard)):
        raise CorruptFileError.from_path(snapshot.directory, get_shard_path(features, shard), "is missing")
    return None


def read_verified_range(directory: Directory, path: str, commit: ShardCommit, start: int, stop: int) -> bytes:
    """Return the bytes from `start` up to `stop` of the shard `path`, after verifying the blocks that hold them."""
    first_block = start // commit.block_size
    stop_block = -(-stop // commit.block_size)
    offset = first_block * commit.block_size
    try:
        size = directory.get_size(path)
        if size != commit.size:
            raise CorruptFileError.from_path(directory, path, f"has {size:,} bytes instead of {commit.size:,}")
        data = directory.read_bytes(path, offset, min(stop_block * commit.block_size, size))
    except FileNotFoundError:
        raise CorruptFileError.from_path(directory, path, "is missing") from None
    if _compute_checksums(data, commit.block_size) != commit.crc32[first_block:stop_block]:
        raise CorruptFileError.from_path(directory, path, "does not match its checksum")
    return data[start - offset : stop - offset]
