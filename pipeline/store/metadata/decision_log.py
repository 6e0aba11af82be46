"""Adding, changing and deleting decisions, and their rows in the tables overrides and assignments."""

from collections.abc import Iterable

import polars as pl

from pipeline.store.format.records import BaseDecision, Decision, RemoveDecision
from pipeline.store.snapshot import Snapshot

IS_REMOVAL = pl.col("column").is_null()  # of a row of the overrides table


def record_decision(snapshot: Snapshot, decision: Decision, overrides: pl.DataFrame | None = None) -> Snapshot:
    """Make `decision` the latest one, and write its `overrides`."""
    number = snapshot.manifest.next_decision
    decisions = [*snapshot.manifest.decisions, decision.replace(number=number)]
    snapshot = snapshot.replace(decisions=decisions, next_decision=number + 1)
    if overrides is None:
        return snapshot
    return snapshot.write_table_update("overrides", add=overrides.with_columns(decision=number))


def update_decision(snapshot: Snapshot, decision: Decision) -> Snapshot:
    """Replace the decision that has the same number. Its precedence does not change."""
    decisions = [decision if old.number == decision.number else old for old in snapshot.manifest.decisions]
    return snapshot.replace(decisions=decisions)


def delete_decisions(snapshot: Snapshot, decisions: Iterable[BaseDecision]) -> Snapshot:
    numbers = [decision.number for decision in decisions]
    snapshot = snapshot.replace(decisions=[old for old in snapshot.manifest.decisions if old.number not in numbers])
    snapshot = snapshot.write_table_update("overrides", "decision", numbers)
    return snapshot.write_table_update("assignments", "decision", numbers)


def scan_active_records(snapshot: Snapshot) -> pl.LazyFrame:
    """Return the source records of the drawings that were not removed by id."""
    removals = snapshot.scan_table("overrides").filter(IS_REMOVAL)
    return snapshot.scan_table("source_records").join(removals, on="stable_id", how="anti")


def is_removed(snapshot: Snapshot, stable_ids: pl.Series) -> pl.Series:
    """Return whether each of `stable_ids` was removed by id."""
    candidates = stable_ids if snapshot.manifest.get_decisions(RemoveDecision) else stable_ids[:0]
    removals = snapshot.find_rows("overrides", "stable_id", candidates).filter(IS_REMOVAL)
    return stable_ids.is_in(removals["stable_id"].implode())


def bind_requested_ids(snapshot: Snapshot, new_records: pl.DataFrame) -> Snapshot:
    """Attach list lines and annotations to the new drawings whose ids they name."""
    requests = snapshot.find_rows("overrides", "requested_id", new_records["id"])
    if requests.is_empty():
        return snapshot
    drawings = new_records.select("is_positional", requested_id="id", new_stable_id="stable_id", new_count="n_strokes")
    requests = requests.join(drawings.unique("requested_id"), on="requested_id", maintain_order="left")
    # A position stays with the first ink that had it, whereas a name goes to whichever drawing has it.
    is_available = pl.col("stable_id").is_null() | ~pl.col("is_positional")
    binds = is_available & pl.col("stable_id").ne_missing(pl.col("new_stable_id"))
    if requests.filter(binds).is_empty():
        return snapshot
    requests = requests.with_columns(
        stable_id=pl.when(binds).then("new_stable_id").otherwise("stable_id"),
        n_strokes=pl.when(pl.col("stroke").is_not_null()).then(pl.coalesce("n_strokes", "new_count")),
    )
    return snapshot.write_table_update("overrides", "requested_id", requests["requested_id"], requests)
