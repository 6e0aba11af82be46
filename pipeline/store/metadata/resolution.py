"""Computing the drawings table from its three precedence levels: overrides, source records and assignments."""

import polars as pl

from pipeline.store.format import tables
from pipeline.store.format.tables import STROKE_LIST_COLUMNS
from pipeline.store.metadata import assignment, changes, list_matching, user_columns
from pipeline.store.metadata.changes import DrawingChanges
from pipeline.store.metadata.decision_log import IS_REMOVAL
from pipeline.store.metadata.overrides import apply_overrides
from pipeline.store.metadata.splits import resolve_splits
from pipeline.store.snapshot import Snapshot

DRAWING_BATCH_SIZE = 250_000


def list_all_ids(snapshot: Snapshot) -> pl.Series:
    return snapshot.scan_table("source_records").select("id").collect()["id"]


def resolve_drawings(
    snapshot: Snapshot, ids: pl.Series | None = None, reused_ids: pl.Series | None = None
) -> tuple[Snapshot, DrawingChanges]:
    """Update the rows of the drawings `ids`, by default all. `reused_ids` now belong to other drawings than before."""
    ids = list_all_ids(snapshot) if ids is None else ids
    total = DrawingChanges()
    for batch in ids.unique(maintain_order=True).to_frame().iter_slices(DRAWING_BATCH_SIZE):
        snapshot, batch_changes = _resolve_batch(
            snapshot, batch.to_series(), ids[:0] if reused_ids is None else reused_ids
        )
        total += batch_changes
    if total.added or total.relabelled:
        total += DrawingChanges(notes=changes.describe_case_variants(snapshot))
    if len(ids):
        total += DrawingChanges(notes=changes.describe_group_violations(snapshot))
    return snapshot, total


def _resolve_batch(snapshot: Snapshot, ids: pl.Series, reused_ids: pl.Series) -> tuple[Snapshot, DrawingChanges]:
    records, before = _read_with_duplicates(snapshot, ids)
    overrides = snapshot.find_rows("overrides", "stable_id", records["stable_id"])
    records = records.join(overrides.filter(IS_REMOVAL), on="stable_id", how="anti", maintain_order="left")
    overrides, unlisted = list_matching.add_list_overrides(snapshot, records, overrides.filter(~IS_REMOVAL))

    snapshot, drawings, source_notes = _merge_source_records(snapshot, records)
    drawings, override_notes = apply_overrides(drawings, overrides.sort("decision", maintain_order=True))
    drawings = _parse_user_columns(snapshot, drawings)

    continued = before.filter(~pl.col("id").is_in(reused_ids.implode()))
    inks = drawings.select("id", "ink").join(continued.select("id", old_ink="ink"), on="id")
    inherited = assignment.inherit_assignments(snapshot, inks.filter(pl.col("ink") != pl.col("old_ink")))
    snapshot, after = resolve_splits(inherited, drawings, overrides, unlisted)

    counts = changes.count_changes(inherited, before, continued, after)
    return _write_differences(snapshot, before, after), counts + DrawingChanges(notes=source_notes + override_notes)


def _read_with_duplicates(snapshot: Snapshot, ids: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the source records and current rows of `ids` and of their duplicates, which share their splits."""
    records = snapshot.find_rows("source_records", "id", ids)
    drawings = snapshot.find_rows("drawings", "id", ids)
    duplicates = snapshot.find_rows("drawings", "ink", pl.concat([records["ink"], drawings["ink"]]))
    duplicates = duplicates.filter(~pl.col("id").is_in(ids.implode()))
    duplicate_records = snapshot.find_rows("source_records", "id", duplicates["id"])
    return pl.concat([records, duplicate_records]), pl.concat([drawings, duplicates])


def _merge_source_records(snapshot: Snapshot, records: pl.DataFrame) -> tuple[Snapshot, pl.DataFrame, list[str]]:
    """Return a row of the drawings table for each id, with the user columns as text, and notes for the summary.

    Where several sources have a drawing, the record that changed last wins, and the others fill in its nulls.
    """
    is_shared = pl.col("id").is_duplicated()
    shared = records.filter(is_shared).sort("changed_commit", "changed_file_index", "source")
    records = pl.concat([records.filter(~is_shared), shared])
    texts, columns, notes = user_columns.decode_user_columns(snapshot.manifest, records["user_columns"])
    snapshot = user_columns.add_user_columns(snapshot, columns)
    columns = snapshot.manifest.columns
    text_dtypes = {name: user_columns.get_text_dtype(column) for name, column in columns.items()}
    drawings = records.select(pl.exclude(set(records.columns) - tables.SCHEMAS["drawings"].keys()))
    drawings = drawings.hstack([values.alias(name) for name, values in texts.items()])
    drawings = tables.conform_to_schema(drawings, pl.Schema({**tables.SCHEMAS["drawings"], **text_dtypes})).drop("row")
    if len(shared):
        lists = [*STROKE_LIST_COLUMNS.values(), *(name for name, column in columns.items() if column.per_stroke)]
        has_latest_ink = pl.col("ink") == pl.col("ink").last()
        merged = (
            drawings.tail(len(shared))
            .group_by("id", maintain_order=True)
            .agg(pl.exclude(lists).drop_nulls().last(), pl.col(lists).filter(has_latest_ink).drop_nulls().last())
        )
        drawings = pl.concat([drawings.head(-len(shared)), merged.select(drawings.columns)])
    # gc may have freed the ink of a removed drawing. Then the drawing is omitted until its file is read again.
    rows = snapshot.find_rows("inks", "ink", drawings["ink"]).select("ink", "row")
    return snapshot, drawings.join(rows, on="ink", maintain_order="left"), notes


def _parse_user_columns(snapshot: Snapshot, drawings: pl.DataFrame) -> pl.DataFrame:
    columns = snapshot.manifest.columns.items()
    return drawings.with_columns(user_columns.parse_text(pl.col(name), column) for name, column in columns)


def _write_differences(snapshot: Snapshot, before: pl.DataFrame, after: pl.DataFrame) -> Snapshot:
    """Write only the rows that differ, so that a command which changes nothing commits nothing."""
    schema = snapshot.get_schema("drawings")
    old = tables.conform_to_schema(before.join(after, on="id", how="semi").sort("id"), schema)
    new = tables.conform_to_schema(after.join(before, on="id", how="semi").sort("id"), schema)
    unchanged = old.filter(pl.all_horizontal(pl.lit(old[name].eq_missing(new[name])) for name in schema)).select("id")
    outdated_ids = before.join(unchanged, on="id", how="anti")["id"]
    changed = after.join(unchanged, on="id", how="anti", maintain_order="left")
    return snapshot.write_table_update("drawings", "id", outdated_ids, changed)
