"""Inks for which a feature set could not be computed. Their drawings stay, with null rows and an entry in rejects."""

import polars as pl

from pipeline.store.format.records import FeatureSet
from pipeline.store.snapshot import Snapshot


def record_failures(
    snapshot: Snapshot, name: str, features: FeatureSet, reasons: dict[int, str], repaired: set[int]
) -> Snapshot:
    """Record `reasons`, by the first row of each ink that failed. The inks at the rows `repaired` have values now."""
    current = next((stored for stored in snapshot.manifest.all_feature_sets if stored.path == features.path), None)
    if current is None:  # another command has removed it
        return snapshot
    failed = sorted(set(current.failed) - repaired | reasons.keys())
    snapshot = snapshot.with_manifest(snapshot.manifest.with_feature_set(current.replace(failed=failed)))
    drawings = snapshot.find_rows("drawings", "row", pl.Series(list(reasons), dtype=pl.Int64))
    reason = f'"{name}" could not be computed: ' + pl.col("row").replace_strict(reasons, return_dtype=pl.String)
    new = drawings.select("source", position="id " + pl.col("id"), reason=reason, file=pl.lit(features.path))
    old = snapshot.find_rows("rejects", "file", pl.Series([features.path]))
    if len(new.join(old, on=new.columns, how="anti")):
        rejects = pl.concat([old.join(new, on="position", how="anti"), new])
        snapshot = snapshot.write_table_update("rejects", "file", [features.path], rejects)
    return prune_failures(snapshot)


def invalidate_channel_features(snapshot: Snapshot, first_rows: pl.Series) -> Snapshot:
    """Let the next `extract` compute the inks at `first_rows` again, in each feature set that reads channels."""
    manifest = snapshot.manifest
    for features in manifest.all_feature_sets:
        if features.definition.reads_channels:
            manifest = manifest.with_feature_set(features.replace(failed=sorted({*features.failed, *first_rows})))
    return snapshot.with_manifest(manifest)


def prune_failures(snapshot: Snapshot) -> Snapshot:
    """Delete the rejects whose drawing or feature set is gone, or whose rows have been computed since."""
    rejects = snapshot.scan_table("rejects").filter(pl.col("file").str.starts_with("features/")).collect()
    if rejects.is_empty():
        return snapshot
    current = rejects[:0]
    for path, failed in {features.path: features.failed for features in snapshot.manifest.all_feature_sets}.items():
        ids = snapshot.find_rows("drawings", "row", pl.Series(failed, dtype=pl.Int64))["id"]
        current = pl.concat([current, rejects.filter(pl.col("position").is_in(("id " + ids).implode()), file=path)])
    if len(current) == len(rejects):
        return snapshot
    return snapshot.write_table_update("rejects", "file", rejects["file"], current)
