"""The drawings that each run is scored on: those of its fold and subset that are not in its lineage."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from pipeline.errors import StoreError, UsageError
from pipeline.evaluation.options import EvaluateOptions
from pipeline.io.locations import Directory
from pipeline.io.progress import format_count
from pipeline.runs.lineage import TrainingOverlap, WriterCounts, find_training_overlap
from pipeline.runs.run import Run
from pipeline.runs.splits import select_labelled_drawings
from pipeline.store.snapshot import Snapshot


@dataclass(frozen=True)
class EvaluationSet:
    run: Run
    name: str
    snapshot: Snapshot
    split: str
    fold: int | None
    where: str | None
    drawings: pl.DataFrame  # id, row, n_strokes, ink, `target`, and the `value` of the column of --by
    overlap_count: int = 0  # drawings that are excluded because this run was trained on them
    excluded_count: int = 0  # those, and the ones that a run compared with it was trained on
    writers: WriterCounts | None = None

    @cached_property
    def digest(self) -> str:
        """A hash of the drawings and their targets."""
        target = pl.col("target").alias(self.run.record.options.target_column)
        text = self.drawings.select("id", "ink", target).sort("id").write_ndjson()
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def scope(self) -> str:
        """The split, fold, store and condition, as a phrase."""
        fold = "" if self.fold is None else f" of fold {self.fold}"
        condition = f" where {self.where}" if self.where else ""
        return f"the {self.split} split{fold} of {self.snapshot.directory}{condition}"

    def to_dict(self) -> dict[str, Any]:
        """Return the keys of the metrics that describe what was scored."""
        description = f"{format_count(len(self.drawings), 'drawing')} in {self.scope}"
        if self.excluded_count:
            subject = "it" if self.overlap_count == self.excluded_count else "it or a run compared with it"
            description += f", excluding {self.excluded_count:,} that {subject} was trained on"
        writers = self.writers and {"scored": self.writers.scored, "trained_on": self.writers.trained_on}
        return {
            "run": self.name,
            "model": self.run.record.options.model,
            "split": self.split,
            "fold": self.fold,
            "where": self.where,
            "drawings": len(self.drawings),
            "seen_in_training": self.overlap_count,
            "scored": description,
            "scored_digest": self.digest,
        } | ({"writers": writers} if writers else {})


def select_evaluation_sets(options: EvaluateOptions) -> list[EvaluationSet]:
    """Return a set for each run. Runs with equal candidates stay comparable: all exclude what any was trained on."""
    runs = [Run.open_finished(path) for path in options.runs]
    name_counts = Counter(run.name for run in runs)
    candidates = [
        _select_candidates(run, run.name if name_counts[run.name] == 1 else str(run.directory), options) for run in runs
    ]
    overlaps = [
        find_training_overlap(candidate.run.read_lineage(), candidate.snapshot, candidate.drawings, options.split)
        for candidate in candidates
    ]
    excluded_ids = defaultdict(list)
    for candidate, overlap in zip(candidates, overlaps, strict=True):
        excluded_ids[candidate.digest].append(overlap.ids)
    return [
        _exclude_drawings(candidate, pl.concat(excluded_ids[candidate.digest]), overlap)
        for candidate, overlap in zip(candidates, overlaps, strict=True)
    ]


def _select_candidates(run: Run, name: str, options: EvaluateOptions) -> EvaluationSet:
    directory = Directory.from_path(options.store) if options.store else run.locate_store()
    snapshot = Snapshot.read_latest(directory)
    target = run.record.options.target_column
    if target not in snapshot.get_schema("drawings"):
        raise StoreError(f'{name} predicts the column "{target}", which {directory} does not have')
    # A store without folds, such as one that has only new test drawings, is evaluated by its splits.
    fold = run.record.options.fold if "fold" in snapshot.drawing_user_columns else None
    where = options.where or run.record.options.where
    model_options = run.record.options.model_copy(update={"where": where, "fold": fold})
    columns = ["id", "row", "n_strokes", "ink"]
    group_values = [_build_group_value(snapshot, options.by)] if options.by else []
    try:
        required_columns = list(dict.fromkeys([*columns, target, options.by or target]))
        labelled = select_labelled_drawings(snapshot, model_options, [options.split], required_columns)
    except UsageError as error:
        if options.where:
            raise
        message = f'{name} was trained --where "{where}", but on {directory} {error}. Give another --where.'
        raise UsageError(message) from None
    drawings = labelled.select(*columns, *group_values, target=pl.selectors.by_name(target)).sort("row", "id")
    if model_options.labels_strokes:
        drawings = drawings.filter(pl.col("target").list.drop_nulls().list.len() > 0)
    candidates = EvaluationSet(run, name, snapshot, options.split, fold, where, drawings)
    if drawings.is_empty():
        raise StoreError(f'no drawing in {candidates.scope} has a value in "{target}"')
    return candidates


def _build_group_value(snapshot: Snapshot, column: str) -> pl.Expr:
    """Return the column of `--by` as `value`, in a type that JSON has."""
    dtype = snapshot.scan_table("drawings").collect_schema().get(column)
    if dtype is None or dtype.is_nested():
        known = ", ".join(["label", "countrycode", "recognized", "n_strokes", "source", *snapshot.drawing_user_columns])
        raise UsageError(f'--by: the drawings have no column "{column}" (they have: {known})')
    value = pl.selectors.by_name(column).as_expr().alias("value")
    if dtype.is_float():
        return value.fill_nan(None)
    return value if dtype.is_integer() or dtype == pl.Boolean else value.cast(pl.String)


def _exclude_drawings(candidates: EvaluationSet, ids: pl.Series, overlap: TrainingOverlap) -> EvaluationSet:
    drawings = candidates.drawings.filter(~pl.col("id").is_in(ids.implode()))
    if drawings.is_empty():
        is_own = len(overlap.ids) == len(candidates.drawings)
        subject = candidates.name if is_own else f"{candidates.name} or a run compared with it"
        raise StoreError(f"{subject} was trained on every drawing in {candidates.scope}, so none can be scored")
    return replace(
        candidates,
        drawings=drawings,
        overlap_count=len(overlap.ids),
        excluded_count=len(candidates.drawings) - len(drawings),
        writers=overlap.count_writers(drawings["id"]),
    )
