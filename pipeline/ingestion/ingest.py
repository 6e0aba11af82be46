"""`ingest`: read the files that have changed, and commit all that follows from them at once."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import polars as pl

from pipeline.drawing import Reject
from pipeline.execution.session import open_session
from pipeline.ingestion import split_lists
from pipeline.ingestion.options import IngestOptions
from pipeline.ingestion.read import scheduling
from pipeline.ingestion.read.results import ReadResults, is_among
from pipeline.ingestion.reconcile import deleted_files, source_files
from pipeline.ingestion.reconcile.deleted_files import DeletedFiles, SourceMove
from pipeline.ingestion.reconcile.matching import MatchScope
from pipeline.ingestion.reconcile.merging import MergeResult, merge_records
from pipeline.ingestion.reconcile.source_files import FileEntry
from pipeline.ingestion.summary import IngestSummary, NothingReadError, log_summary
from pipeline.io.locations import Directory
from pipeline.io.progress import format_count
from pipeline.sources.discovery.listing import Listing, list_sources
from pipeline.sources.options import ReadOptions
from pipeline.store.features.failures import prune_failures
from pipeline.store.format.records import ListDecision
from pipeline.store.metadata import resolution
from pipeline.store.metadata.changes import DrawingChanges
from pipeline.store.metadata.source_patterns import DATA_FRAME_SOURCE
from pipeline.store.snapshot import Snapshot
from pipeline.store.writer import StoreWriter, open_writer

TASK_MODULE = "pipeline.ingestion.read.staging"
MAX_LISTED_REJECTS = 5


@dataclass(frozen=True)
class IngestInputs:
    """The sources, lists and options of one command, validated before any work starts."""

    store: Directory
    listing: Listing
    lists: list[split_lists.SplitList]
    read_options: dict[str, Any]  # only those that were given
    frame: Any  # a data frame instead of sources, or None
    start_time: float = field(default_factory=time.monotonic)

    @classmethod
    def from_options(cls, options: IngestOptions) -> Self:
        store = Directory.from_path(options.store)
        has_frame = options.frame is not None
        listing = (
            Listing(roots=[DATA_FRAME_SOURCE]) if has_frame else list_sources(options.sources, store_url=store.url)
        )
        read_options = options.model_dump(include=ReadOptions.model_fields.keys() & options.model_fields_set)
        return cls(store, listing, split_lists.read_split_lists(options.split), read_options, options.frame)

    def add_totals(self, summary: IngestSummary, snapshot: Snapshot, feature_paths: list[str]) -> IngestSummary:
        """Add the size of the store, and the rejects of these sources and feature sets, also from earlier commands."""
        drawings, strokes = snapshot.scan_table("drawings").select(pl.len(), pl.sum("n_strokes")).collect().row(0)
        files = [*self.listing.roots, *(file.location for file in self.listing.files), *feature_paths]
        rejects = snapshot.find_rows("rejects", "file", pl.Series(files, dtype=pl.String)).drop("file")
        return replace(
            summary,
            drawings=drawings,
            strokes=strokes,
            rejected=len(rejects),
            first_rejects=[str(Reject(*row)) for row in rejects.head(MAX_LISTED_REJECTS).iter_rows()],
            seconds=round(time.monotonic() - self.start_time, 2),
        )

    def complete_summary(self, summary: IngestSummary, snapshot: Snapshot, feature_paths: list[str]) -> IngestSummary:
        """Add the totals to `summary`, and log it."""
        summary = self.add_totals(summary, snapshot, feature_paths)
        log_summary(summary, str(self.store))
        return summary


def ingest_sources(options: IngestOptions) -> IngestSummary:
    """Run `ingest`."""
    with open_session(options.address, options.executor, preload=[TASK_MODULE]):
        inputs = IngestInputs.from_options(options)
        with ingest_and_open_writer(inputs) as (writer, summary):
            return inputs.complete_summary(summary, writer.read_snapshot(), [])


@contextmanager
def ingest_and_open_writer(inputs: IngestInputs) -> Iterator[tuple[StoreWriter, IngestSummary]]:
    """Ingest `inputs`, if there are any, and keep the store open for further writes."""
    has_sources = bool(inputs.listing.roots)
    with open_writer(inputs.store, create=has_sources) as writer:
        summary = _read_and_commit(writer, inputs) if has_sources or inputs.lists else IngestSummary()
        writer.directory.delete_tree(writer.staging_path)
        if has_sources and not summary.read:
            raise NothingReadError(inputs.add_totals(summary, writer.read_snapshot(), []))
        yield writer, summary


def _read_and_commit(writer: StoreWriter, inputs: IngestInputs) -> IngestSummary:
    snapshot = writer.read_snapshot()
    entries = source_files.read_entries(snapshot)

    def resolve_options(moves: list[SourceMove]) -> dict[str, ReadOptions]:
        return source_files.resolve_read_options(_record_options(snapshot, inputs, moves), inputs.listing.files)

    def read_changed_files(options: dict[str, ReadOptions]) -> ReadResults:
        return scheduling.read_files(
            writer, source_files.select_changed_files(inputs.listing.files, options, entries), options
        )

    if inputs.frame is None:
        results = read_changed_files(resolve_options([]))
    else:
        results = scheduling.read_frame(writer, inputs.frame, ReadOptions.from_dict(inputs.read_options))
    deleted = deleted_files.find_deleted_files(snapshot, inputs.listing, results, entries)
    # Only its ink shows that a source has moved, and so which options apply to it.
    if deleted.moves and (options := resolve_options(deleted.moves)) != results.options:
        results = read_changed_files(options)
    return writer.apply(partial(_apply_results, inputs, results, deleted))


def _record_options(snapshot: Snapshot, inputs: IngestInputs, moves: list[SourceMove]) -> Snapshot:
    return source_files.record_read_options(
        deleted_files.apply_moves(snapshot, moves), inputs.listing, inputs.read_options
    )


def _apply_results(
    inputs: IngestInputs, results: ReadResults, deleted: DeletedFiles, snapshot: Snapshot
) -> tuple[Snapshot, IngestSummary]:
    entries = source_files.read_entries(snapshot)
    counts = results.count_by_file()
    unread = [entries[file.location] for file in inputs.listing.files if file.location not in counts]
    record_count = sum(counts.values()) + sum(entry.drawings for entry in unread)

    if record_count:
        snapshot = _record_options(snapshot, inputs, deleted.moves)
    snapshot, batches = _merge_batches(snapshot, results, deleted.files, entries)
    snapshot = source_files.write_entries(snapshot, results, entries, deleted.files)
    rejects = [*results.rejects, *inputs.listing.unreadable, *deleted.dead_links]
    snapshot = source_files.write_rejects(snapshot, inputs.listing, rejects, {*counts, *deleted.files})
    lists_before = snapshot.manifest.get_decisions(ListDecision)
    snapshot, unmatched_lines = split_lists.record_split_lists(snapshot, inputs.lists, inputs.listing.roots)

    ids = _concat_ids([batch.ids for batch in batches])
    if snapshot.manifest.get_decisions(ListDecision) != lists_before or _has_unassigned_drawings(snapshot, inputs):
        ids = pl.concat([ids, resolution.list_all_ids(snapshot)])
    snapshot, changes = resolution.resolve_drawings(snapshot, ids, _concat_ids([batch.reused_ids for batch in batches]))
    summary = IngestSummary(
        read=record_count,
        renamed=[id for batch in batches for id in batch.renamed_ids],
        unmatched_lines=unmatched_lines,
        passed_over=inputs.listing.skipped_count + len(results.skipped) + sum(entry.skipped_files for entry in unread),
        notes=results.notes,
    )
    return prune_failures(snapshot), summary + changes + DrawingChanges(notes=_build_notes(snapshot, batches))


def _concat_ids(series: list[pl.Series]) -> pl.Series:
    return pl.concat([pl.Series("id", dtype=pl.String), *series])


def _has_unassigned_drawings(snapshot: Snapshot, inputs: IngestInputs) -> bool:
    """Return whether lists without one for `train` are given, while some drawings have no split."""
    if not inputs.lists or any(split_list.split == "train" for split_list in inputs.lists):
        return False
    return not snapshot.scan_drawings(pl.col("split").is_null()).head(1).collect().is_empty()


def _merge_batches(
    snapshot: Snapshot, results: ReadResults, deleted: set[str], entries: dict[str, FileEntry]
) -> tuple[Snapshot, list[MergeResult]]:
    """Merge the records in batches, so that many millions fit in memory. Moved records need one batch for all."""
    if not results.count_by_source() and not deleted:
        return snapshot, []
    paths = [file.location for file in results.files]
    unchanged_files = {
        path
        for path, file in zip(paths, results.files, strict=True)
        if source_files.has_same_content(file, results.options[path], entries.get(path))
    }
    columns = {
        "changed_commit": pl.lit(snapshot.manifest.number + 1, pl.Int64),
        "changed_file_index": pl.col("file").replace_strict(paths, range(len(paths)), default=0, return_dtype=pl.Int64),
        "has_text_values": is_among(pl.col("file"), [path for path in paths if results.options[path].text_values]),
    }
    is_deleted = results.build_deleted_filter(deleted)
    write_strokes = partial(scheduling.write_staged_strokes, snapshot.directory, results.files)
    batches = []
    for staged in results.iter_batches(None if deleted else entries):
        scope = MatchScope(deleted | (set(staged["file"].unique()) & entries.keys()), unchanged_files, is_deleted)
        snapshot, batch = merge_records(snapshot, staged.with_columns(**columns), scope, write_strokes)
        batches.append(batch)
    return snapshot, batches


def _build_notes(snapshot: Snapshot, batches: list[MergeResult]) -> list[str]:
    notes = [note for batch in batches for note in batch.notes]
    if removed_count := sum(batch.removed_count for batch in batches):
        notes.append(f"Left out {format_count(removed_count, 'drawing')} that had been removed by id.")
    candidates = snapshot.find_rows("drawings", "id", _concat_ids([batch.unlabelled_ids for batch in batches]))
    if unlabelled_count := candidates["label"].null_count():
        notes.append(
            f"No label for {format_count(unlabelled_count, 'drawing')}. "
            "To use the name of their file or directory, give --label-from file or --label-from directory."
        )
    return notes
