"""Updating the source records, inks, strokes and channels with a batch of records that were read."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from pipeline.drawing import concat_ranges
from pipeline.ingestion.read.results import is_among
from pipeline.ingestion.reconcile.matching import RECORD_KEY, MatchScope, RecordMatches, match_records
from pipeline.store import migrations
from pipeline.store.features import commits, failures
from pipeline.store.format import tables
from pipeline.store.format.records import TableName, TablePart
from pipeline.store.format.tables import STROKE_LIST_COLUMNS
from pipeline.store.metadata import decision_log
from pipeline.store.metadata.source_patterns import DATA_FRAME_SOURCE
from pipeline.store.snapshot import Snapshot

# Copies staged records, each with its first `row`, into parts of the table `strokes` or `channels`.
StrokeWriter = Callable[[TableName, pl.DataFrame], list[TablePart]]
_VALUE_COLUMNS = ("ink", "label", "recognized", "countrycode", *STROKE_LIST_COLUMNS.values())
_COLUMNS_UNKNOWN_IF_PARTIAL = ("split", "user_columns")


@dataclass(frozen=True)
class MergeResult:
    ids: pl.Series  # of the drawings that may have changed
    reused_ids: pl.Series  # that have passed to another drawing
    renamed_ids: list[str]
    removed_count: int  # records of drawings that were removed by id
    unlabelled_ids: pl.Series  # of records to which --label-from would give a label
    notes: list[str]


def merge_records(
    snapshot: Snapshot, staged: pl.DataFrame, scope: MatchScope, write_strokes: StrokeWriter
) -> tuple[Snapshot, MergeResult]:
    """`staged` has STAGED_SCHEMA, changed_commit, changed_file_index and has_text_values."""
    matches = match_records(snapshot, staged, scope)
    previous = matches.previous
    snapshot, released_ids, notes = migrations.release_preserved_values(snapshot, matches.records, previous)
    keeps_label = previous["keeps_label"].fill_null(False) & matches.records["label"].is_null()
    records = matches.records.with_columns(
        label=previous["label"].zip_with(keeps_label, matches.records["label"]),
        keeps_label=keeps_label,
        is_partial=False,
    )
    records = _restore_change_order(records, previous, scope)
    snapshot, changed_ids = _write_changed_records(snapshot, records, matches)
    new_records = records.filter("is_new")
    snapshot = decision_log.bind_requested_ids(snapshot, new_records)

    is_removed = decision_log.is_removed(snapshot, records["stable_id"])
    active = records.with_columns(previous_channels_hash=previous["channels_hash"]).filter(~is_removed)
    first_new_row = snapshot.manifest.next_row
    snapshot, allocated_ids = _write_new_inks(snapshot, active, write_strokes)
    snapshot = _write_changed_channels(snapshot, active, write_strokes, first_new_row)
    return snapshot, MergeResult(
        ids=pl.concat([changed_ids, released_ids, allocated_ids]).unique(maintain_order=True),
        reused_ids=matches.outdated.join(new_records, on="id", how="semi")["id"],
        renamed_ids=matches.renamed_ids,
        removed_count=int(is_removed.sum()),
        unlabelled_ids=active.filter(
            pl.all_horizontal(pl.col("label", "stroke_labels").is_null()), pl.col("fallback_label").is_not_null()
        )["id"],
        notes=notes,
    )


def _restore_change_order(records: pl.DataFrame, previous: pl.DataFrame, scope: MatchScope) -> pl.DataFrame:
    """Let a record count as changed by this commit only if its values differ from the stored ones."""
    is_continued = previous["id"].is_not_null()
    is_same = is_continued & (records["source"] != DATA_FRAME_SOURCE)
    for name in _VALUE_COLUMNS:
        is_same &= records[name].eq_missing(previous[name])
    for name in _COLUMNS_UNKNOWN_IF_PARTIAL:
        is_same &= records[name].eq_missing(previous[name]) | previous["is_partial"]
    # A further record of a drawing that only now comes out of an unchanged file is older than any other.
    is_oldest = ~is_continued & ~pl.col("is_new") & is_among(pl.col("file"), scope.unchanged_files)
    return records.with_columns(
        pl.when(is_same).then(previous[name]).when(is_oldest).then(0).otherwise(name).alias(name)
        for name in ("changed_commit", "changed_file_index")
    )


def _write_changed_records(
    snapshot: Snapshot, records: pl.DataFrame, matches: RecordMatches
) -> tuple[Snapshot, pl.Series]:
    """Write the records that differ from the stored ones. Return their ids and those of the outdated records."""
    schema = tables.SCHEMAS["source_records"]
    is_equal = pl.all_horizontal(pl.lit(records[name].eq_missing(matches.previous[name])) for name in schema)
    changed = records.filter(~is_equal)
    outdated = matches.outdated.join(records.filter(is_equal), on=RECORD_KEY, how="anti")
    with_same_id = snapshot.find_rows("source_records", "id", outdated["id"])
    rows = pl.concat(
        [
            with_same_id.join(outdated, on=RECORD_KEY, how="anti", maintain_order="left"),
            changed.select(schema.names()).cast(schema),
        ]
    )
    snapshot = snapshot.write_table_update("source_records", "id", outdated["id"], rows)
    return snapshot, pl.concat([changed["id"], outdated["id"]])


def _write_new_inks(
    snapshot: Snapshot, records: pl.DataFrame, write_strokes: StrokeWriter
) -> tuple[Snapshot, pl.Series]:
    """Allocate rows for the inks that have none, and write their strokes. Return the ids of their drawings."""
    stored = snapshot.find_rows("inks", "ink", records["ink"])
    missing = records.select("id", "ink", "n_strokes", "stage_path", "stage_row").filter(
        ~pl.col("ink").is_in(stored["ink"].implode())
    )
    if missing.is_empty():
        return snapshot, missing["id"]
    snapshot = commits.skip_existing_shards(snapshot)
    first_row = snapshot.manifest.next_row + pl.col("n_strokes").cum_sum() - pl.col("n_strokes")
    inks = missing.filter(pl.col("ink").is_first_distinct()).with_columns(row=first_row)
    snapshot = snapshot.append_stroke_parts(write_strokes("strokes", inks), int(inks["n_strokes"].sum()))
    return snapshot.write_table_update("inks", add=inks), missing["id"]


def _write_changed_channels(
    snapshot: Snapshot, records: pl.DataFrame, write_strokes: StrokeWriter, first_new_row: int
) -> Snapshot:
    """Store the channels that are new or have changed. They belong to the ink, whose hash and rows stay the same."""
    records = records.filter(pl.col("channels_hash").is_not_null() | pl.col("previous_channels_hash").is_not_null())
    if records.is_empty():
        return snapshot
    stored = snapshot.find_rows("inks", "ink", records["ink"]).select("ink", "row", stored_hash="channels_hash")
    inks = records.join(stored, on="ink", maintain_order="left")
    has_changed = pl.col("channels_hash").ne_missing(pl.col("previous_channels_hash"))
    # A record that loses its channels deletes only those that came from it.
    may_replace = pl.col("channels_hash").is_not_null() | pl.col("previous_channels_hash").eq_missing(
        pl.col("stored_hash")
    )
    inks = inks.filter((has_changed & may_replace) | pl.col("stored_hash").is_null()).unique("ink", keep="last")
    inks = inks.filter(pl.col("channels_hash").ne_missing(pl.col("stored_hash"))).sort("row")
    replaced = inks.drop_nulls("stored_hash")
    snapshot = snapshot.write_table_update(
        "channels", "row", concat_ranges(replaced["row"].to_numpy(), replaced["n_strokes"].to_numpy())
    )
    if inks["channels_hash"].count():
        snapshot = snapshot.append_parts("channels", write_strokes("channels", inks.drop_nulls("channels_hash")))
    snapshot = failures.invalidate_channel_features(snapshot, inks.filter(pl.col("row") < first_new_row)["row"])
    return snapshot.write_table_update("inks", "ink", inks["ink"], inks)
