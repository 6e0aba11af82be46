"""Runs the tasks that compute the missing shards of one feature set, and records their results in the manifest."""

import logging
from dataclasses import replace
from functools import partial

import polars as pl

from pipeline.execution import checks, devices, tasks
from pipeline.extraction.feature_sets import FeatureRequest, find_feature_set
from pipeline.extraction.options import ExtractOptions
from pipeline.extraction.shard_tasks import ShardPlan, compute_shards
from pipeline.features import registry
from pipeline.features.base import Extractor
from pipeline.io.progress import show_progress
from pipeline.store.features import commits, failures
from pipeline.store.format.records import FeatureSet, Manifest
from pipeline.store.snapshot import Snapshot
from pipeline.store.writer import StoreWriter

logger = logging.getLogger(__name__)


def compute_missing_shards(
    writer: StoreWriter, request: FeatureRequest, features: FeatureSet, drawings: pl.DataFrame, options: ExtractOptions
) -> int:
    """Compute the missing or failed rows of `drawings`, and any corrupt shards. Return the number of rows computed."""
    snapshot = writer.read_snapshot()
    features = find_feature_set(snapshot.manifest, request.name, features)
    shard_rows = snapshot.manifest.shard_rows
    count_rows = partial(commits.count_rows_by_shard, shard_rows=shard_rows, frames=features.definition.frames)
    requested = count_rows(drawings)
    failed = count_rows(snapshot.find_rows("drawings", "row", pl.Series(features.failed, dtype=pl.Int64)))
    row_counts = (
        {shard: row_count for shard, row_count in failed.items() if shard in requested}
        | dict.fromkeys(commits.list_corrupt_shards(writer.directory, features), shard_rows)
        | commits.find_missing_shards(writer.directory, features, requested)
    )
    computed = _run_shard_tasks(writer, snapshot, request, features, row_counts, options) if row_counts else 0

    def record_shards(latest: Snapshot) -> Manifest:
        current = find_feature_set(latest.manifest, request.name, features)
        committed = commits.list_committed_shards(writer.directory, current) & requested.keys()
        recorded = commits.with_recorded_shards(current, commits.get_recorded_shards(current) | committed)
        return latest.manifest.with_feature_set(recorded)

    if requested.keys() - commits.get_recorded_shards(features):
        writer.commit(record_shards)
    return computed


def _run_shard_tasks(
    writer: StoreWriter,
    snapshot: Snapshot,
    request: FeatureRequest,
    features: FeatureSet,
    row_counts: dict[int, int],
    options: ExtractOptions,
) -> int:
    """Compute the shards in `row_counts`, which gives each one's number of rows. Return the number computed."""
    checks.require_node_access([writer.lease_url], writer.directory.url)
    definition = features.definition
    device_types = devices.select_devices(options.device if definition.rendering else "cpu")
    extractors = _build_extractors(snapshot, request, features, device_types, options.engine)
    plan = ShardPlan(snapshot, features, extractors, min(row_counts))
    seconds = registry.estimate_seconds(definition, sum(row_counts.values()))
    batch_size = registry.get_feature_type(definition.kind).shards_per_task
    run_tasks = partial(tasks.run_tasks, estimated_seconds=seconds, batch_size=batch_size, devices=device_types)
    logger.info("computing %s on %s", request.name, tasks.describe_resources(seconds, device_types))
    computed, remaining = 0, set(row_counts)
    errors, repaired, messages = dict[int, str](), set[int](), set[str]()

    def record_failures(latest: Snapshot) -> Manifest:
        current = find_feature_set(latest.manifest, request.name, features)
        return failures.record_failures(latest, request.name, current, errors, repaired).manifest

    with show_progress(request.name, sum(row_counts.values()), "rows") as advance:
        while remaining:
            batches = run_tasks(partial(compute_shards, plan), sorted(remaining))
            for shard, result in (pair for batch in batches for pair in zip(*batch, strict=True)):
                if result.is_complete:
                    remaining.remove(shard)
                    advance(row_counts[shard])
                computed += result.row_count
                errors.update(result.errors)
                repaired.update(result.repaired)
                for message in sorted(set(result.messages) - messages):
                    logger.info(message)
                messages.update(result.messages)
            # A shard with failed rows is written only after the manifest records them, so it needs another round.
            if errors or repaired:
                writer.commit(record_failures)
                plan = replace(plan, skipped=frozenset(errors))
    return computed


def _build_extractors(
    snapshot: Snapshot, request: FeatureRequest, features: FeatureSet, device_types: list[str], engine: str
) -> dict[str, Extractor]:
    weights = request.load_weights(snapshot.directory, features)
    build = partial(
        registry.build_extractor, features.definition, weights, engine=engine, trust_code=request.trust_code
    )
    if features.definition.rendering is None:
        return {device: build(device) for device in device_types}
    from pipeline.extraction.compilation import log_compilation  # numba is slow to import

    with log_compilation():  # the self-check of an engine runs its kernels
        return {device: build(device) for device in device_types}
