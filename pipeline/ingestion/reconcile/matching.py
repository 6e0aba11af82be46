"""Which stored record each record that was read continues, and which drawing it belongs to."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from pipeline.ingestion.read.results import is_among
from pipeline.ingestion.reconcile.ids import HAS_PATH_KEY, allocate_ids
from pipeline.store.format.stable_ids import create_stable_ids
from pipeline.store.metadata.source_patterns import DATA_FRAME_SOURCE
from pipeline.store.snapshot import Snapshot

RECORD_KEY = ["source", "key", "ink"]  # the primary key of the table source_records


@dataclass(frozen=True)
class MatchScope:
    """The files whose stored records an ingest may replace."""

    files: Collection[str]  # that were read again or are deleted
    unchanged_files: Collection[str]  # that were read again only because the readers or their options are new
    is_deleted: pl.Expr  # for a stored record that was not read again


@dataclass(frozen=True)
class RecordMatches:
    records: pl.DataFrame  # each with its `id` and `stable_id`, and whether it `is_new` under that id
    previous: pl.DataFrame  # for each of them, the stored record that it continues, or nulls
    outdated: pl.DataFrame  # stored records that are continued or deleted
    renamed_ids: list[str]  # ids that differ from their keys, which were in use


class _PairingRule(NamedTuple):
    equal_columns: list[str]
    new_filter: pl.Expr
    stored_filter: pl.Expr
    keeps_id: bool = True


def match_records(snapshot: Snapshot, records: pl.DataFrame, scope: MatchScope) -> RecordMatches:
    if records["key"].n_unique() < len(records):
        records = records.filter(pl.struct(RECORD_KEY).is_last_distinct())
    stored = _find_related_records(snapshot, records, scope)
    pairs = _pair_records(records.with_row_index(), stored, scope)
    previous = records.with_row_index().select("index").join(pairs, on="index", how="left", maintain_order="left")
    previous = previous.join(stored, on="stored_index", how="left", maintain_order="left")
    is_outdated = pl.col("is_deleted") | pl.col("stored_index").is_in(pairs["stored_index"].implode())
    outdated = stored.filter(is_outdated)
    kept = stored.filter(~is_outdated)

    records = records.hstack(previous.select("stable_id", id=pl.when("keeps_id").then("id")))
    records = _join_existing_drawings(records.with_columns(is_new=pl.col("id").is_null()), kept)
    records, renamed_ids = _name_new_drawings(snapshot, records, kept, outdated)
    return RecordMatches(records, previous, outdated, renamed_ids)


def _find_related_records(snapshot: Snapshot, records: pl.DataFrame, scope: MatchScope) -> pl.DataFrame:
    lookups = {
        "file": pl.Series(list(scope.files), dtype=pl.String),
        "key": records["key"],
        "ink": records.filter("is_positional")["ink"],
        "id": records.filter(source=DATA_FRAME_SOURCE)["key"],
    }
    stored = pl.concat(snapshot.find_rows("source_records", key, values) for key, values in lookups.items())
    is_deleted = is_among(pl.col("file"), scope.files) & scope.is_deleted
    return (
        stored.unique(RECORD_KEY, maintain_order=True)
        .with_columns(is_deleted=is_deleted)
        .with_row_index("stored_index")
    )


def _pair_records(records: pl.DataFrame, stored: pl.DataFrame, scope: MatchScope) -> pl.DataFrame:
    """Return the `index` of each record with the `stored_index` that it continues. The first matching rule applies."""
    always = pl.lit(True)
    deleted = pl.col("is_deleted")
    named = ~pl.col("is_positional")
    in_scope = is_among(pl.col("file"), scope.files) | (pl.col("source") == DATA_FRAME_SOURCE)
    rules = [
        _PairingRule(RECORD_KEY, always, always),
        _PairingRule(["key", "ink"], always, deleted),  # in another file
        _PairingRule(["source", "key"], named | is_among(pl.col("file"), scope.unchanged_files), in_scope),  # edited
        _PairingRule(["key"], named, deleted & named),  # edited, and in another file
        _PairingRule(["source", "ink"], named & HAS_PATH_KEY, deleted & HAS_PATH_KEY),  # under another root
        _PairingRule(["source", "ink"], ~named, in_scope & ~named, keeps_id=False),  # on another line
        _PairingRule(["ink"], ~named, deleted & ~named, keeps_id=False),  # on a line of another file
    ]
    pairs = [pl.DataFrame(schema={"index": pl.UInt32, "stored_index": pl.UInt32, "keeps_id": pl.Boolean})]
    for columns, new_filter, stored_filter, keeps_id in rules:
        candidates = stored.filter(stored_filter)
        if records.is_empty() or candidates.is_empty():
            continue
        copy = pl.int_range(pl.len()).over(columns).alias("copy")  # equal records are paired in order
        new = records.filter(new_filter).select("index", *columns, copy)
        paired = new.join(candidates.select("stored_index", *columns, copy), on=[*columns, "copy"])
        pairs.append(paired.select("index", "stored_index", keeps_id=keeps_id))
        records = records.join(paired, on="index", how="anti", maintain_order="left")
        stored = stored.join(paired, on="stored_index", how="anti", maintain_order="left")
    return pl.concat(pairs)


def _join_existing_drawings(records: pl.DataFrame, kept: pl.DataFrame) -> pl.DataFrame:
    """The same key with the same ink is one drawing, in any source. A data frame replaces drawings by id alone."""
    columns = "key", "ink", "id", "stable_id"
    existing = pl.concat([kept.select(columns), records.select(columns).drop_nulls("id")])
    if existing.is_empty():
        return records
    records = records.with_row_index()
    unmatched = records.filter("is_new").select("index", "source", "key", "ink")
    by_id = unmatched.filter(source=DATA_FRAME_SOURCE).join(
        kept.select("id", "stable_id", key="id").unique("id"), on="key"
    )
    by_ink = unmatched.join(existing.unique(["key", "ink"], keep="first"), on=["key", "ink"])
    matches = pl.concat(frame.select("index", "id", "stable_id", is_new=False) for frame in (by_id, by_ink))
    return records.update(matches.unique("index", keep="first"), on="index").drop("index")


def _name_new_drawings(
    snapshot: Snapshot, records: pl.DataFrame, kept: pl.DataFrame, outdated: pl.DataFrame
) -> tuple[pl.DataFrame, list[str]]:
    """Give each new drawing an id and a stable id. Also return the ids that differ from their keys."""
    existing = pl.concat(
        frame.select("key", "id", "stable_id", "source") for frame in (kept, records.filter(is_new=False))
    )

    def find_used_ids(ids: pl.Series) -> pl.Series:
        owners = snapshot.find_rows("source_records", "id", ids).join(outdated, on=RECORD_KEY, how="anti")
        return pl.concat([owners["id"], existing["id"]])

    new_records = records.filter("is_new").select("key", "ink", "source", "is_positional", "stable_id")
    has_copies = new_records["key"].n_unique() < len(new_records)
    new = new_records.unique(["key", "ink"], keep="first", maintain_order=True) if has_copies else new_records
    new = new.with_columns(id=allocate_ids(new, existing, find_used_ids))
    is_missing = new["stable_id"].is_null()
    stable_ids = create_stable_ids(
        new.filter(is_missing), pl.concat([existing["stable_id"], new["stable_id"].drop_nulls()])
    )
    new = new.with_columns(new["stable_id"].scatter(is_missing.arg_true(), stable_ids))
    renamed_ids = new.filter(pl.col("id") != pl.col("key"))["id"].to_list()
    if has_copies:
        new = new_records.select("key", "ink").join(new, on=["key", "ink"], maintain_order="left")
    indices = records["is_new"].arg_true()
    return records.with_columns(records[name].scatter(indices, new[name]) for name in ("id", "stable_id")), renamed_ids
