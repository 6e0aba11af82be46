"""The tasks of `extract`. Each computes whole shards and commits them, so rows never leave the worker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pipeline.drawing import Indices, InkBatch
from pipeline.errors import BadRecord
from pipeline.execution.tasks import TaskContext
from pipeline.features.base import Extractor, ReportingExtractor
from pipeline.features.registry import cast_rows, extract_strokes, select_strokes
from pipeline.sources.reading import WORKER_CRASH_REASON
from pipeline.store.features import commits, shards
from pipeline.store.features.codec import FeatureRows
from pipeline.store.format.records import FeatureDefinition, FeatureSet
from pipeline.store.snapshot import Snapshot

RowBlock = tuple[Indices, FeatureRows]  # stroke indices, and their rows


@dataclass(frozen=True)
class ShardPlan:
    snapshot: Snapshot
    features: FeatureSet
    extractors: dict[str, Extractor]  # by device
    first_shard: int  # only its task reports compilation, so that a cluster does not repeat the message
    skipped: frozenset[int] = frozenset()  # the first rows of the inks that have failed in this command


@dataclass(frozen=True)
class ShardResult:
    row_count: int = 0
    is_complete: bool = True  # False if the shard was not written, because the manifest lacks its failures
    errors: dict[int, str] = field(default_factory=dict)  # by the first row of each ink that cannot be computed
    repaired: tuple[int, ...] = ()  # the first rows of the inks that had failed before, and now have their rows
    messages: tuple[str, ...] = ()  # from the extractor


def compute_shards(plan: ShardPlan, shard_indices: list[int], context: TaskContext) -> list[ShardResult]:
    """Compute and commit each of the shards `shard_indices`."""
    from pipeline.extraction.compilation import log_compilation  # numba is slow to import; the driver may need none

    compute = partial(_compute_shard, plan, plan.extractors[context.device], context)
    with log_compilation() if plan.first_shard in shard_indices else nullcontext():
        if context.core_count == 1:
            return list(map(compute, shard_indices))  # each new thread would leave a malloc arena in the worker
        # A GPU task has many cores: while one shard is in the network, others are rendered or compressed.
        with ThreadPoolExecutor(context.core_count) as pool:
            return list(pool.map(compute, shard_indices))


def _compute_shard(plan: ShardPlan, extractor: Extractor, context: TaskContext, shard: int) -> ShardResult:
    snapshot, features = plan.snapshot, plan.features
    directory, definition = snapshot.directory, features.definition
    marker = commits.get_marker_path(commits.get_shard_path(features, shard))
    is_committed = directory.exists(commits.get_commit_path(features, shard)) and not directory.exists(marker)
    if is_committed and not features.failed:
        return ShardResult()  # committed by another writer, or by a worker that died before it returned

    start_row, stop_row = (index * snapshot.manifest.shard_rows for index in (shard, shard + 1))
    inks, rows = snapshot.read_inks_between(start_row, stop_row)
    strokes = select_strokes(definition, inks)
    strokes = strokes[(rows[strokes] >= start_row) & (rows[strokes] < stop_row)]
    first_rows = rows[inks.drawing_offsets[:-1]]
    has_rows = np.diff(np.searchsorted(strokes, inks.drawing_offsets)) > 0
    had_failed = np.isin(first_rows, features.failed)
    is_pending = has_rows & (had_failed | (not is_committed)) & ~np.isin(first_rows, list(plan.skipped))

    blocks, errors = None, dict[int, str]()
    if len(strokes) and np.array_equal(is_pending, has_rows) and not context.is_tracking:
        with suppress(BadRecord):  # the inks are then computed separately, to find the invalid ones
            blocks = [(strokes, _extract_rows(definition, extractor, inks, strokes))]
    if blocks is None:
        pending = {int(index): int(first_rows[index]) for index in np.flatnonzero(is_pending)}
        blocks, errors = _extract_separately(definition, extractor, context, inks, strokes, pending)
    if errors.keys() - set(features.failed):
        return ShardResult(is_complete=False, errors=errors)
    if is_committed and not blocks:
        return ShardResult(errors=errors)

    values = np.full((stop_row - start_row, definition.width), np.nan, definition.dtype)
    if is_committed:
        shards.read_rows(snapshot, features, np.arange(start_row, stop_row), values)
        directory.write_bytes(marker, b"rows are being added")  # only a marked shard can be overwritten
    for indices, block in blocks:
        values[rows[indices] - start_row] = block
    shards.write_shard(snapshot, features, shard, values)
    return ShardResult(
        row_count=sum(len(indices) for indices, _ in blocks),
        errors=errors,
        repaired=tuple(row for row in first_rows[is_pending & had_failed].tolist() if row not in errors),
        messages=tuple(extractor.messages) if isinstance(extractor, ReportingExtractor) else (),
    )


def _extract_rows(definition: FeatureDefinition, extractor: Extractor, inks: InkBatch, strokes: Indices) -> FeatureRows:
    if definition.frames is None:
        return cast_rows(definition, extractor(inks, int(strokes[0]), int(strokes[-1]) + 1))
    return cast_rows(definition, extract_strokes(extractor, inks, strokes))


def _extract_separately(
    definition: FeatureDefinition,
    extractor: Extractor,
    context: TaskContext,
    inks: InkBatch,
    strokes: Indices,
    first_rows: dict[int, int],
) -> tuple[list[RowBlock], dict[int, str]]:
    """Compute `strokes` one ink at a time, for the inks in `first_rows`, which maps each index to its first row.

    Return the rows, and the error of each ink that failed, by its first row.
    """
    blocks, errors = [], {}
    for index, first_row in first_rows.items():
        begin, end = inks.drawing_offsets[index : index + 2]
        indices = strokes[(strokes >= begin) & (strokes < end)]
        try:
            if not context(first_row):
                raise BadRecord(WORKER_CRASH_REASON)
            blocks.append(
                (indices, _extract_rows(definition, extractor, inks.take(np.array([index])), indices - begin))
            )
        except BadRecord as error:
            errors[first_row] = str(error)
    context(None)
    return blocks, errors
