"""`split`: assign all drawings to splits or folds again."""

import logging
import math
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any

import polars as pl

from pipeline.curation.options import SplitOptions
from pipeline.errors import StoreError
from pipeline.io.locations import Directory
from pipeline.io.progress import format_count
from pipeline.sources.fields import match_name
from pipeline.store.format.records import FoldsDecision, Manifest, SplitDecision
from pipeline.store.metadata import assignment, decision_log
from pipeline.store.metadata.assignment import DEFAULT_SPLIT, AssignmentPolicy
from pipeline.store.metadata.changes import DrawingChanges, log_changes
from pipeline.store.metadata.resolution import resolve_drawings
from pipeline.store.metadata.user_columns import FOLD_COLUMN
from pipeline.store.snapshot import Snapshot
from pipeline.store.writer import open_writer

logger = logging.getLogger(__name__)

_GROUP_COLUMNS = ("id", "label", "source", "file", "recognized", "countrycode")


@dataclass(frozen=True)
class SplitResult:
    """The number of drawings in each split and each fold, and what `split` changed."""

    splits: dict[str, int]
    folds: dict[int, int]
    changes: DrawingChanges

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def split_store(options: SplitOptions, *, skip_if_recorded: bool = False) -> SplitResult:
    """Run `split`. With `skip_if_recorded`, change nothing if the store has the decisions of an equal command."""
    with open_writer(Directory.from_path(options.store)) as writer:
        changes = writer.apply(lambda snapshot: _reassign_drawings(snapshot, options, skip_if_recorded))
        drawings = writer.read_snapshot().scan_table("drawings")

        def count_by(column: str) -> dict[Any, int]:
            return dict(drawings.group_by(column).len().drop_nulls().sort(column).collect().iter_rows())

        result = SplitResult(count_by("split"), count_by(FOLD_COLUMN) if options.folds else {}, changes)
    log_changes(changes)
    logger.info("splits: %s", ", ".join(f"{name} {count:,}" for name, count in result.splits.items()))
    if result.folds:
        logger.info("drawings in each fold: %s", ", ".join(f"{count:,}" for count in result.folds.values()))
    return result


def _parse_ratios(shares: str) -> list[int]:
    """Return the smallest integers that are in the proportion `shares`, to a hundredth of a percent."""
    hundredths = [round(100 * Fraction(share)) for share in shares.split("/")]
    return [share // math.gcd(*hundredths) for share in hundredths]


def _find_group_column(snapshot: Snapshot, options: SplitOptions) -> str | None:
    if options.by is None:
        return None
    columns = [*_GROUP_COLUMNS, *snapshot.drawing_user_columns]
    if FOLD_COLUMN in columns and (options.folds or snapshot.manifest.get_decisions(FoldsDecision)):
        columns.remove(FOLD_COLUMN)
    column = options.by if options.by in columns else match_name(options.by, columns)
    if column is None:
        raise StoreError(f'the drawings cannot be split by "{options.by}". The columns are: {", ".join(columns)}')
    return column


def _build_decisions(options: SplitOptions, by: str | None) -> list[SplitDecision | FoldsDecision]:
    decisions: list[SplitDecision | FoldsDecision] = []
    if options.shares or not options.folds:
        ratios = _parse_ratios(options.shares) if options.shares else DEFAULT_SPLIT.ratios
        decisions.append(SplitDecision(ratios=ratios, by=by, seed=options.seed))
    if options.folds:
        decisions.append(FoldsDecision(fold_count=options.folds, by=by, seed=options.seed))
    return decisions


def _build_implied_decisions(
    snapshot: Snapshot, options: SplitOptions, by: str | None
) -> list[SplitDecision | FoldsDecision]:
    """`--by` applies to both splits and folds. Return a decision for the one that the command leaves out, if needed."""
    manifest = snapshot.manifest
    if by is None or (options.folds and options.shares):
        return []
    latest: SplitDecision | FoldsDecision | None = manifest.get_latest_decision(FoldsDecision)
    if options.folds:
        latest = manifest.get_latest_decision(SplitDecision) or DEFAULT_SPLIT
    if latest is None:
        return []
    if latest.by != by:
        return [latest.replace(number=0, by=by, seed=options.seed)]
    policy = AssignmentPolicy.from_decision(latest)
    pairs = (
        snapshot.scan_table("drawings")
        .select(policy.select_group(snapshot), policy.column)
        .drop_nulls()
        .unique()
        .collect()
    )
    return [latest.replace(number=0)] if pairs["group"].is_duplicated().any() else []


def _find_equal_decisions(manifest: Manifest, decision: SplitDecision | FoldsDecision) -> list[Any]:
    return [old for old in manifest.decisions if old.replace(number=0) == decision]


def _reassign_drawings(
    snapshot: Snapshot, options: SplitOptions, skip_if_recorded: bool
) -> tuple[Snapshot, DrawingChanges]:
    by = _find_group_column(snapshot, options)
    requested = _build_decisions(options, by)
    if skip_if_recorded and all(_find_equal_decisions(snapshot.manifest, decision) for decision in requested):
        return snapshot, DrawingChanges()
    policies = [AssignmentPolicy.from_decision(decision) for decision in requested]
    columns = "ink", "label", policies[0].select_group(snapshot), pl.lit(None, pl.String).alias("suggested")
    drawings = snapshot.scan_table("drawings").select(columns).collect()
    for policy in policies:
        _check_enough_groups(policy, drawings)
    for decision in [*_build_implied_decisions(snapshot, options, by), *requested]:
        # A repeated command replaces its earlier decision.
        snapshot = decision_log.delete_decisions(snapshot, _find_equal_decisions(snapshot.manifest, decision))
        policy = AssignmentPolicy.from_decision(decision.replace(number=snapshot.manifest.next_decision))
        snapshot, _ = assignment.assign_drawings(decision_log.record_decision(snapshot, decision), policy, drawings)
    snapshot, changes = resolve_drawings(snapshot)
    if by and drawings["group"].has_nulls():
        ungrouped = format_count(drawings["group"].null_count(), "drawing")
        changes += DrawingChanges(notes=[f'Assigned {ungrouped} individually, for lack of a value of "{by}".'])
    return snapshot, changes


def _check_enough_groups(policy: AssignmentPolicy, drawings: pl.DataFrame) -> None:
    if policy.by and not drawings["group"].count():
        raise StoreError(f'no drawing has a value in the column "{policy.by}"')
    required = sum(weight > 0 for weight in policy.weights.values())
    count = drawings.select(pl.coalesce("group", "ink")).n_unique()
    if count < required:
        available = (
            f'{format_count(count, "value")} of "{policy.by}"'
            if policy.by
            else format_count(count, "different drawing")
        )
        raise StoreError(f"{required} {policy.column}s cannot be filled from {available}")
