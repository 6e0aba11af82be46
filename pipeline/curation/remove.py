"""`remove`: drop drawings, sources or feature sets. Their rows stay until `gc`."""

import logging
from collections.abc import Sequence

import polars as pl

from pipeline.errors import StoreError, UsageError
from pipeline.io.locations import Directory
from pipeline.io.progress import format_count
from pipeline.io.urls import redact_url
from pipeline.sources.discovery import listing
from pipeline.sources.normalization import normalize_unicode
from pipeline.store.features.failures import prune_failures
from pipeline.store.format.records import RemoveDecision
from pipeline.store.maintenance.garbage_collection import run_despite_full_disk
from pipeline.store.metadata import decision_log
from pipeline.store.metadata.changes import MAX_EXAMPLES, DrawingChanges, log_changes
from pipeline.store.metadata.resolution import resolve_drawings
from pipeline.store.metadata.source_patterns import DATA_FRAME_SOURCE, is_covered
from pipeline.store.snapshot import Snapshot
from pipeline.store.writer import open_writer

logger = logging.getLogger(__name__)


def remove_from_store(
    directory: Directory, ids: Sequence[str] = (), sources: Sequence[str] = (), features: Sequence[str] = ()
) -> DrawingChanges:
    """Drop the drawings `ids`, the drawings of `sources` and the feature sets `features`.

    If any of them is not in the store, this raises StoreError and removes nothing.
    """
    if not (ids or sources or features):
        raise UsageError("name what to remove with --id, --source or --features")
    unique_ids = pl.Series(list(map(normalize_unicode, ids)), dtype=pl.String).unique(maintain_order=True)

    def remove(snapshot: Snapshot) -> tuple[Snapshot, DrawingChanges]:
        snapshot = _remove_ids(_remove_feature_sets(snapshot, features), unique_ids)
        snapshot, source_ids = _remove_sources(snapshot, sources)
        snapshot, changes = resolve_drawings(snapshot, pl.concat([unique_ids, source_ids]))
        return prune_failures(snapshot), changes

    def commit_removal(directory: Directory) -> DrawingChanges:
        with open_writer(directory) as writer:
            return writer.apply(remove)

    changes = run_despite_full_disk(directory, commit_removal)
    logger.info(
        "dropped %s and %s", format_count(changes.dropped, "drawing"), format_count(len(features), "feature set")
    )
    log_changes(changes)
    return changes


def _remove_feature_sets(snapshot: Snapshot, names: Sequence[str]) -> Snapshot:
    manifest = snapshot.manifest
    for name in names:
        snapshot.get_feature_set(name)
    return snapshot.replace(
        features={name: features for name, features in manifest.features.items() if name not in names},
        pending_features={name: features for name, features in manifest.pending_features.items() if name not in names},
    )


def _remove_ids(snapshot: Snapshot, ids: pl.Series) -> Snapshot:
    if ids.is_empty():
        return snapshot
    drawings = snapshot.find_rows("drawings", "id", ids)
    unknown = ids.filter(~ids.is_in(drawings["id"].implode()))
    if len(unknown):
        raise StoreError(f'store has no drawing with the id "{unknown[0]}"; nothing was removed')
    decision = RemoveDecision(drawing_count=len(ids), example_ids=ids[:MAX_EXAMPLES].to_list())
    return decision_log.record_decision(snapshot, decision, drawings.select("stable_id"))


def _remove_sources(snapshot: Snapshot, sources: Sequence[str]) -> tuple[Snapshot, pl.Series]:
    """Also return the ids of the drawings of `sources`. Those that another source has too will stay."""
    if not sources:
        return snapshot, pl.Series(dtype=pl.String)
    files = snapshot.scan_table("sources").select("file", "root", source="file")
    members = (snapshot.scan_table(table).select("source", "file").unique() for table in ("source_records", "rejects"))
    known = pl.concat([files, *members], how="diagonal").collect()
    removed = pl.concat(_match_source(known, source) for source in sources)
    ids = snapshot.find_rows("source_records", "source", removed["source"])["id"]
    # An archive that loses only some members stays in the sources table, and is read again.
    archives = snapshot.find_rows("sources", "file", removed["file"]).join(
        removed, left_on="file", right_on="source", how="anti"
    )
    snapshot = snapshot.write_table_update("sources", "file", removed["file"], archives.with_columns(fingerprint=None))
    snapshot = snapshot.write_table_update("source_records", "source", removed["source"])
    return snapshot.write_table_update("rejects", "source", removed["source"]), ids


def _match_source(known: pl.DataFrame, source: str) -> pl.DataFrame:
    if source != DATA_FRAME_SOURCE:
        source = normalize_unicode(redact_url(listing.canonicalize_source(source)))
    is_inside = pl.Series([is_covered(path, [source]) for path in known["source"]], dtype=pl.Boolean)
    matches = known.filter(is_inside | (known["root"] == source))
    if matches.is_empty():
        raise StoreError(f"store has nothing from {source}; nothing was removed")
    return matches
