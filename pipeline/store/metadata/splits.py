"""Resolving the columns `split` and `fold`. In order of precedence, a drawing gets:

1. the value of a list or annotation that is later than the latest `split` command;
2. the value in its source, if `split` has not been run;
3. the value that a duplicate of it has by 1 or 2, unless it belongs to a group;
4. the assignment of its group, or else of its ink. If that split has a list that omits the drawing, it is assigned
   again among the splits without a list.
"""

import polars as pl

from pipeline.store.metadata import assignment
from pipeline.store.metadata.assignment import AssignmentPolicy
from pipeline.store.snapshot import Snapshot

_HELD_OUT_SPLITS = ("val", "test")
# Whether `value` is a split whose list omits the drawing.
_IS_EXCLUDED = pl.any_horizontal(pl.col(split) & pl.col("value").eq_missing(split) for split in _HELD_OUT_SPLITS)


def resolve_splits(
    snapshot: Snapshot, drawings: pl.DataFrame, overrides: pl.DataFrame, unlisted: pl.DataFrame
) -> tuple[Snapshot, pl.DataFrame]:
    """Fill in the split and fold of `drawings`, which include all their duplicates and have `overrides` applied."""
    for policy in assignment.get_policies(snapshot.manifest):
        rows = _find_unassigned(
            snapshot, policy, drawings, overrides, unlisted if policy.column == "split" else unlisted[:0]
        )
        snapshot, assigned = _assign_rows(snapshot, policy, rows)
        values = rows["value"].scatter(assigned["index"], assigned["value"])
        drawings = drawings.with_columns(values.cast(drawings[policy.column].dtype).alias(policy.column))
    return snapshot, drawings


def _find_unassigned(
    snapshot: Snapshot,
    policy: AssignmentPolicy,
    drawings: pl.DataFrame,
    overrides: pl.DataFrame,
    unlisted: pl.DataFrame,
) -> pl.DataFrame:
    """Return a row for each drawing, with its current `value` and whether it `needs_assignment`."""
    latest = overrides.filter(column=policy.column).group_by("stable_id").agg(set_by=pl.max("decision"))
    rows = (
        drawings.select(
            "stable_id", "ink", "label", policy.select_group(snapshot), value=pl.col(policy.column).cast(pl.String)
        )
        .join(latest, on="stable_id", how="left", maintain_order="left")
        .join(unlisted, on="stable_id", how="left", maintain_order="left")
        .with_columns(pl.col("set_by", "decision").fill_null(0), pl.col(_HELD_OUT_SPLITS).fill_null(False))
    )
    is_missing = pl.col("value").is_null()
    overrides_source = policy.decision != assignment.DEFAULT_SPLIT.number
    is_unset = (pl.col("set_by") <= policy.decision) & (is_missing | overrides_source)
    is_unset_by_list = (pl.col("decision") > pl.col("set_by")) & (is_missing | _IS_EXCLUDED)
    return rows.with_columns(needs_assignment=is_unset | is_unset_by_list).with_row_index()


def _assign_rows(snapshot: Snapshot, policy: AssignmentPolicy, rows: pl.DataFrame) -> tuple[Snapshot, pl.DataFrame]:
    """Return the `index` and new `value` of the rows that need an assignment."""
    explicit = rows.filter(needs_assignment=False).select("ink", "value").drop_nulls().unique().sort("value")
    suggestions = explicit.unique("ink", keep="first").rename({"value": "suggested"})
    rows = rows.filter("needs_assignment").join(suggestions, on="ink", how="left", maintain_order="left")
    rows = rows.with_columns(suggested=pl.when(pl.col("group").is_null()).then("suggested"))
    # After `split --by`, a new drawing waits for its group: assigned alone, it could put that group in two splits.
    snapshot, values = assignment.assign_drawings(snapshot, policy, rows, assign_ungrouped=policy.by is None)
    rows = rows.with_columns(value=values)
    if len(explicit):
        matches_duplicate = pl.struct("ink", "value").is_in(explicit.to_struct().implode())
        rows = rows.with_columns(
            value=pl.when(matches_duplicate).then("value").otherwise(pl.coalesce("suggested", "value"))
        )
    return _avoid_listed_splits(snapshot, policy, rows)


def _avoid_listed_splits(
    snapshot: Snapshot, policy: AssignmentPolicy, rows: pl.DataFrame
) -> tuple[Snapshot, pl.DataFrame]:
    if not rows["decision"].max():
        return snapshot, rows
    # Duplicates stay together, so a split that is excluded for one is excluded for all.
    rows = rows.with_columns(pl.col(_HELD_OUT_SPLITS).any().over("ink"))
    moving = rows.filter(_IS_EXCLUDED, pl.col("suggested").is_null())
    rows = rows.update(moving.filter(*_HELD_OUT_SPLITS).select("index", value=pl.lit("train")), on="index")
    for split in _HELD_OUT_SPLITS:
        excluded = moving.filter(pl.col("val") != pl.col("test"), value=split)
        snapshot, values = assignment.assign_drawings(snapshot, policy.exclude_split(split), excluded)
        rows = rows.update(excluded.select("index", value=values), on="index")
    return snapshot, rows
