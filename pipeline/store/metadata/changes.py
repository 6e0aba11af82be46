"""What a command changed in the drawings table, and what the user should know about the result."""

import logging
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import polars as pl

from pipeline.io.progress import format_count
from pipeline.sources.normalization import find_case_variants
from pipeline.store.metadata import assignment
from pipeline.store.snapshot import Snapshot

logger = logging.getLogger(__name__)

MAX_EXAMPLES = 3


@dataclass(frozen=True)
class DrawingChanges:
    """What a command changed in the drawings table."""

    added: int = 0
    edited: int = 0  # drawings whose ink changed
    dropped: int = 0
    relabelled: int = 0  # drawings whose label or stroke labels changed
    moved: int = 0  # drawings that are in another split than they, or their ink, were
    parted: int = 0  # inks that are newly in more than one split
    notes: list[str] = field(default_factory=list)

    def __add__(self, other: "DrawingChanges") -> Self:
        sums = {name: getattr(self, name) + value for name, value in vars(other).items()}
        sums["notes"] = list(dict.fromkeys(sums["notes"]))
        return replace(self, **sums)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def log_changes(changes: DrawingChanges) -> None:
    """Log the changes that can invalidate earlier results."""
    if changes.relabelled:
        logger.info("changed the labels of %s", format_count(changes.relabelled, "drawing"))
    if changes.moved:
        logger.info("%s moved to another split", format_count(changes.moved, "drawing"))
    if changes.parted:
        logger.warning("%s now in more than one split", format_count(changes.parted, "duplicate drawing"))
    for note in changes.notes:
        logger.info(note)


def count_changes(
    snapshot: Snapshot, before: pl.DataFrame, continued: pl.DataFrame, after: pl.DataFrame
) -> DrawingChanges:
    """Compare rows of the drawings table.

    `continued` are the rows of `before` whose id has not passed to another drawing, and `snapshot` does not yet
    have the assignments that were made for `after`.
    """

    def differs(name: str) -> pl.Expr:
        return pl.col(name).ne_missing(pl.col(f"{name}_right"))

    columns = "id", "ink", "split", "label", "stroke_labels"
    kept = after.select(columns).join(continued.select(columns), on="id")
    new = after.select("id", "stable_id", "ink", "split").join(kept, on="id", how="anti")
    gone = before.select("id", "stable_id", "ink").join(kept, on="id", how="anti")
    # A record that has only moved within its file has another id, but is neither new nor gone.
    shifted_count = len(new.join(gone, on=["stable_id", "ink"], how="semi"))
    return DrawingChanges(
        added=len(new) - shifted_count,
        edited=len(kept.filter(differs("ink"))),
        dropped=len(gone) - shifted_count,
        relabelled=len(kept.filter(differs("label") | differs("stroke_labels"))),
        moved=len(kept.filter(differs("split"))) + _count_moved_inks(snapshot, before, new, gone),
        parted=len(
            _find_cross_split_values(after, "ink").join(_find_cross_split_values(before, "ink"), on="ink", how="anti")
        ),
    )


def _count_moved_inks(snapshot: Snapshot, before: pl.DataFrame, new: pl.DataFrame, gone: pl.DataFrame) -> int:
    """Count the `new` drawings whose ink has left a split: that of a `gone` drawing, or else its assigned one."""
    replacing = new.join(gone, on="ink", how="semi").join(before, on=["ink", "split"], how="anti", nulls_equal=True)
    returned = new.join(before, on="ink", how="anti")
    decision = assignment.get_policies(snapshot.manifest)[-1].decision
    assigned = snapshot.find_rows("assignments", "ink", returned["ink"]).filter(decision=decision)
    assigned = assigned.select("ink", split="value")
    return len(replacing) + len(
        returned.join(assigned, on="ink", how="semi").join(assigned, on=["ink", "split"], how="anti")
    )


def _find_cross_split_values(drawings: pl.DataFrame, key: str, column: str = "split") -> pl.DataFrame:
    """Return the values of `key` that occur with more than one value of `column`."""
    pairs = drawings.select(key, column).filter(pl.col(key).is_duplicated()).drop_nulls().unique()
    return pairs.filter(pl.col(key).is_duplicated()).select(key).unique()


def describe_case_variants(snapshot: Snapshot) -> list[str]:
    """Return a note if labels, or stroke labels, differ only in case."""
    drawings = snapshot.scan_table("drawings")
    variants = []
    for labels in (pl.col("label"), pl.col("stroke_labels").drop_nulls().explode()):
        variants += find_case_variants(drawings.select(labels).unique().drop_nulls().collect().to_series().sort())
    examples = "; ".join(" and ".join(f'"{label}"' for label in labels) for labels in variants[:MAX_EXAMPLES])
    return [f"Some labels differ only in case, and are separate classes: {examples}."] if variants else []


def describe_group_violations(snapshot: Snapshot) -> list[str]:
    """After `split --by`, return notes on drawings that have no group, and on groups that later decisions divide."""
    notes = []
    for policy in assignment.get_policies(snapshot.manifest):
        if policy.by is None:
            continue
        counts = snapshot.scan_table("drawings").group_by(policy.select_group(snapshot), policy.column).len().collect()
        if waiting := counts.filter(pl.all_horizontal(pl.col("group", policy.column).is_null()))["len"].sum():
            notes.append(
                f'No {policy.column} for {format_count(int(waiting), "drawing")} without a value of "{policy.by}". '
                f"Set it with: pipeline annotate {snapshot.directory} TABLE"
            )
        if divided := len(_find_cross_split_values(counts, "group", policy.column)):
            notes.append(
                f'A later list or annotation puts {format_count(divided, "value")} of "{policy.by}" '
                f"in more than one {policy.column}."
            )
    return notes
