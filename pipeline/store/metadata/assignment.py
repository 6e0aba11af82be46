"""Assigning inks and groups to splits or folds. An assignment is permanent, also for ink that is dropped."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.drawing import SPLITS, Floats
from pipeline.store.format.records import FoldsDecision, Manifest, SplitDecision
from pipeline.store.metadata import stratification
from pipeline.store.metadata.user_columns import FOLD_COLUMN
from pipeline.store.snapshot import Snapshot

DEFAULT_SPLIT = SplitDecision(number=0, ratios=[57, 18, 25])  # applies until `split` is run


@dataclass(frozen=True)
class AssignmentPolicy:
    """How the column `split` or `fold` is filled."""

    decision: int
    column: str
    weights: Mapping[str, int]  # by split or fold
    by: str | None
    seed: int | None
    excluded_split: str | None = None

    @classmethod
    def from_decision(cls, decision: SplitDecision | FoldsDecision) -> Self:
        if isinstance(decision, FoldsDecision):
            weights = dict.fromkeys(map(str, range(decision.fold_count)), 1)
            return cls(decision.number, FOLD_COLUMN, weights, decision.by, decision.seed)
        return cls(
            decision.number, "split", dict(zip(SPLITS, decision.ratios, strict=True)), decision.by, decision.seed
        )

    def exclude_split(self, split: str) -> Self:
        """Return the policy that divides drawings among the other splits."""
        return replace(self, weights={**self.weights, split: 0}, excluded_split=split)

    @property
    def ratios(self) -> Floats:
        return np.array(list(self.weights.values())) / sum(self.weights.values())

    def select_group(self, snapshot: Snapshot) -> pl.Expr:
        """Return the group of a drawing, or null. 3 and 3.0 are one group, since an integer column may be widened."""
        values = pl.col(self.by) if self.by and self.by in snapshot.get_schema("drawings") else pl.lit(None)
        return values.cast(pl.String).str.replace(r"^(-?\d+)\.0$", "$1").alias("group")

    @property
    def is_own_row(self) -> pl.Expr:
        """Whether a row of the assignments table belongs to this policy."""
        return (pl.col("decision") == self.decision) & pl.col("excluded_split").eq_missing(self.excluded_split)


def get_policies(manifest: Manifest) -> list[AssignmentPolicy]:
    """Return the policies in effect: that for folds, if any, and then that for splits."""
    folds = manifest.get_latest_decision(FoldsDecision)
    split = manifest.get_latest_decision(SplitDecision) or DEFAULT_SPLIT
    return [AssignmentPolicy.from_decision(decision) for decision in (folds, split) if decision]


def assign_drawings(
    snapshot: Snapshot, policy: AssignmentPolicy, drawings: pl.DataFrame, *, assign_ungrouped: bool = True
) -> tuple[Snapshot, pl.Series]:
    """Return the split or fold of each drawing, after assigning the inks and groups that have none.

    `drawings` has the columns ink, group, label and suggested. A new ink takes its `suggested` value, if any.
    Without `assign_ungrouped`, the other new inks that have no group stay null.
    """
    stored = [snapshot.find_rows("assignments", key, drawings[key].drop_nulls()) for key in ("ink", "group")]
    values = _look_up_values(drawings, pl.concat(stored).filter(policy.is_own_row))
    new = drawings.filter(values.is_null())
    if new.is_empty():
        return snapshot, values
    inks = new.filter(pl.col("group").is_null()).sort("ink", "label").unique("ink", keep="first", maintain_order=True)
    frames = [inks.drop_nulls("suggested").with_columns(value="suggested", is_stratified=False)]
    if assign_ungrouped and inks["suggested"].has_nulls():
        frames.append(_assign_inks(snapshot, policy, inks.filter(pl.col("suggested").is_null())))
    if new["group"].count():
        frames.append(_assign_groups(snapshot, policy, new.drop_nulls("group")))
    rows = pl.concat(frames, how="diagonal")
    values = values.fill_null(_look_up_values(drawings, rows))
    rows = rows.with_columns(decision=policy.decision, excluded_split=pl.lit(policy.excluded_split))
    return snapshot.write_table_update("assignments", add=rows), values


def _look_up_values(drawings: pl.DataFrame, assignments: pl.DataFrame) -> pl.Series:
    def look_up(key: str) -> pl.Expr:
        rows = assignments.drop_nulls(key)
        return pl.col(key).replace_strict(rows[key], rows["value"], default=None, return_dtype=pl.String)

    value = pl.when(pl.col("group").is_null()).then(look_up("ink")).otherwise(look_up("group"))
    return drawings.with_columns(value=value)["value"]


def inherit_assignments(snapshot: Snapshot, edits: pl.DataFrame) -> Snapshot:
    """Give the `ink` of each edited drawing the assignments of its `old_ink`, unless it has its own."""
    stored = snapshot.find_rows("assignments", "ink", pl.concat([edits["ink"], edits["old_ink"]]))
    key = ["decision", "excluded_split", "ink"]
    copies = edits.join(stored.rename({"ink": "old_ink"}), on="old_ink").with_columns(is_stratified=False)
    copies = copies.sort("old_ink").unique(key, keep="first", maintain_order=True)
    return snapshot.write_table_update("assignments", add=copies.join(stored, on=key, how="anti", nulls_equal=True))


def _count_by_label(counts: pl.DataFrame, labels: pl.Series, policy: AssignmentPolicy) -> Floats:
    """Return the columns label, value and len as a [label, value] matrix. Its last row sums all other labels."""
    label = pl.col("label").replace_strict(labels, pl.int_range(len(labels), eager=True), default=len(labels))
    value = pl.col("value").replace_strict(list(policy.weights), range(len(policy.weights)), default=None)
    cells = counts.select(label, value, "len").drop_nulls().cast(pl.Int64).to_numpy()
    matrix = np.zeros((len(labels) + 1, len(policy.weights)))
    np.add.at(matrix, (cells[:, 0], cells[:, 1]), cells[:, 2])
    return matrix


def _assign_inks(snapshot: Snapshot, policy: AssignmentPolicy, inks: pl.DataFrame) -> pl.DataFrame:
    """Assign `inks` within each label. Earlier assignments count too, so small additions converge to the ratios."""
    if policy.seed is not None:  # otherwise they are in the order of their hashes, which is as good as random
        inks = inks[np.random.default_rng(policy.seed).permutation(len(inks))]
    labels = inks.group_by("label", maintain_order=True).len()
    inks = labels.select("label").join(inks, on="label", nulls_equal=True, maintain_order="left_right")
    earlier = snapshot.scan_table("assignments").filter(policy.is_own_row, "is_stratified")
    earlier_counts = earlier.group_by("label", "value").len().collect()
    if policy.column == FOLD_COLUMN:  # one round-robin over all labels, so that rare ones do not all start at fold 0
        indices = (np.arange(len(inks)) + int(earlier_counts["len"].sum())) % len(policy.weights)
    else:
        existing = _count_by_label(earlier_counts, labels["label"], policy)
        counts = stratification.apportion_counts(
            existing, np.r_[labels["len"].to_numpy().astype(np.int64), 0], policy.ratios
        )
        indices = stratification.interleave_splits(existing, counts, policy.ratios)
    return inks.with_columns(value=pl.Series(list(policy.weights)).gather(indices), is_stratified=True)


def _assign_groups(snapshot: Snapshot, policy: AssignmentPolicy, drawings: pl.DataFrame) -> pl.DataFrame:
    """Assign the groups of `drawings`, largest first, taking into account the drawings that the store has."""
    labels = drawings["label"].unique().sort()
    label_index = pl.col("label").replace_strict(labels, pl.int_range(len(labels), eager=True))
    counts = drawings.group_by("group", label_index).len().sort("group", "label")
    groups = counts.group_by("group", maintain_order=True).all()
    groups = groups[np.random.default_rng(policy.seed).permutation(len(groups))]
    groups = groups.sort(pl.col("len").list.sum(), descending=True, maintain_order=True)

    existing = np.zeros((len(labels) + 1, len(policy.weights)))
    has_earlier = len(snapshot.scan_table("assignments").filter(policy.is_own_row).head(1).collect())
    if has_earlier and not policy.excluded_split:
        stored = snapshot.scan_table("drawings").group_by("label", value=pl.col(policy.column).cast(pl.String)).len()
        existing = _count_by_label(stored.collect(), labels, policy)
    members = [(np.array(indices), np.array(sizes)) for _, indices, sizes in groups.iter_rows()]
    choices = stratification.balance_groups(members, existing.T, policy.ratios)
    return groups.select("group", value=pl.Series(list(policy.weights)).gather(choices), is_stratified=False)
