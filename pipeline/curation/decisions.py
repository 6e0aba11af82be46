"""`decisions`: list the decisions of a store, and undo some."""

import logging
from dataclasses import dataclass
from typing import Any

import polars as pl

from pipeline.curation.options import DecisionsOptions
from pipeline.errors import StoreError
from pipeline.io.locations import Directory
from pipeline.io.progress import format_count
from pipeline.store.format import records
from pipeline.store.metadata import decision_log, user_columns
from pipeline.store.metadata.changes import DrawingChanges, log_changes
from pipeline.store.metadata.resolution import resolve_drawings
from pipeline.store.snapshot import Snapshot
from pipeline.store.writer import open_writer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DecisionsResult:
    """The decisions in effect, oldest first, and what `undo` changed."""

    decisions: pl.DataFrame  # number, kind and description
    changes: DrawingChanges

    def to_dict(self) -> dict[str, Any]:
        return {"decisions": self.decisions.to_dicts(), "changes": self.changes.to_dict()}


def list_decisions(options: DecisionsOptions) -> DecisionsResult:
    """Undo the decisions numbered in `options.undo`, and return the remaining ones."""
    directory = Directory.from_path(options.store)
    changes = DrawingChanges()
    if options.undo:
        with open_writer(directory) as writer:
            changes = writer.apply(lambda snapshot: _undo_decisions(snapshot, options.undo))
    if changes.added:
        logger.info("restored %s", format_count(changes.added, "drawing"))
    log_changes(changes)
    decisions = Snapshot.read_latest(directory).manifest.decisions
    rows = [(decision.number, decision.kind, _describe_decision(decision)) for decision in decisions]
    return DecisionsResult(pl.DataFrame(rows, {"number": int, "kind": str, "description": str}, orient="row"), changes)


def _undo_decisions(snapshot: Snapshot, numbers: list[int]) -> tuple[Snapshot, DrawingChanges]:
    undone = [decision for decision in snapshot.manifest.decisions if decision.number in numbers]
    if unknown := set(numbers) - {decision.number for decision in undone}:
        raise StoreError(
            f"the store has no decision {min(unknown)}. List them with: pipeline decisions {snapshot.directory}"
        )
    kinds = {decision.kind for decision in undone}
    snapshot = decision_log.delete_decisions(snapshot, undone)
    if kinds & {"annotate", "folds"}:
        snapshot = user_columns.rewrite_column_types(snapshot, {})  # resolution adds those that are still needed
    snapshot, changes = resolve_drawings(snapshot)

    freed = decision_log.scan_active_records(snapshot).join(snapshot.scan_table("inks"), on="ink", how="anti")
    files = freed.select("file").collect()["file"]
    entries = snapshot.find_rows("sources", "file", files).with_columns(fingerprint=None)
    if len(files):
        note = f"gc had freed {format_count(len(files), 'drawing')}. Ingest their sources to restore them."
        changes += DrawingChanges(notes=[note])
    if "options" in kinds:
        changes += DrawingChanges(notes=["Reading options take effect when a source is ingested again."])
    return snapshot.write_table_update("sources", "file", entries["file"], entries), changes


def _describe_decision(decision: records.Decision) -> str:
    match decision:
        case records.ListDecision(split=split, path=path, line_count=count, sources=sources):
            return f"{split}={path}, {format_count(count, 'line')}" + (
                f", given with {', '.join(sources)}" if sources else ""
            )
        case records.AnnotateDecision(column_names=names, drawing_count=count, path=path):
            return f"{', '.join(names)} of {format_count(count, 'drawing')}, from {path or 'a data frame'}"
        case records.RemoveDecision(drawing_count=count, example_ids=ids):
            return f"{format_count(count, 'drawing')}: {', '.join(ids)}{', ...' if count > len(ids) else ''}"
        case records.SplitDecision(ratios=ratios):
            return "/".join(f"{100 * ratio / sum(ratios):g}" for ratio in ratios) + _describe_grouping(decision)
        case records.FoldsDecision(fold_count=count):
            return f"{count} folds{_describe_grouping(decision)}"
        case records.ReadOptionsDecision(options=options, sources=sources):
            return f"{', '.join(f'{name} = {value}' for name, value in options.items())} for {', '.join(sources)}"
    return decision.description


def _describe_grouping(decision: records.SplitDecision | records.FoldsDecision) -> str:
    return f"{f' by {decision.by}' if decision.by else ''}, seed {decision.seed}"
