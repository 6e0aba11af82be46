"""The entry point of `extract`: validate the options, ingest the sources, then compute the missing shards."""

import logging
from contextlib import suppress
from dataclasses import replace

import polars as pl

from pipeline.errors import StoreError, UsageError
from pipeline.execution import devices
from pipeline.execution.session import open_session
from pipeline.extraction.feature_sets import FeatureRequest, commit_replacement, register_feature_set, resolve_requests
from pipeline.extraction.options import ExtractOptions
from pipeline.extraction.scheduling import compute_missing_shards
from pipeline.extraction.variants import write_missing_variants
from pipeline.features import registry
from pipeline.features.base import FeatureType, TextEmbedder
from pipeline.ingestion import ingest
from pipeline.ingestion.ingest import IngestInputs
from pipeline.ingestion.summary import IngestSummary
from pipeline.io.locations import Directory
from pipeline.store.features import commits
from pipeline.store.format import manifests
from pipeline.store.repair import restore_corrupt_files
from pipeline.store.snapshot import Snapshot, translate_sql_errors
from pipeline.store.writer import StoreWriter

logger = logging.getLogger(__name__)


def extract_features(options: ExtractOptions) -> IngestSummary:
    """Ingest the sources of `options`, and compute the rows that its feature sets lack."""
    with open_session(options.address, options.executor, preload=_list_task_modules(options)):
        inputs = IngestInputs.from_options(options)
        allows_empty = _allows_empty_store(options)
        is_new = (bool(options.sources) or allows_empty) and manifests.find_latest_number(inputs.store) is None
        requests = resolve_requests(options, {}, []) if is_new else _resolve_stored_requests(inputs.store, options)
        if options.device == "cuda":
            devices.select_devices("cuda")  # fail before a long ingest
        if is_new and not options.sources:
            manifests.initialize_store(inputs.store)
            logger.info("created the empty store %s", inputs.store)
        with ingest.ingest_and_open_writer(inputs) as (writer, summary):
            if not allows_empty and not writer.read_snapshot().manifest.tables["drawings"]:
                raise StoreError(f"{writer.directory} has no drawings. Name the sources to read.")
            write_missing_variants(writer, options.variants, options.mirror)
            drawings = _select_drawings(writer.read_snapshot(), options.where)
            computed, paths = 0, []
            for request in requests:
                features = register_feature_set(writer, request, options.replace)
                computed += compute_missing_shards(writer, request, features, drawings, options)
                commit_replacement(writer, request.name, features)
                paths.append(features.path)
            computed += _repair_shards(writer, drawings.clear(), options)
            return inputs.complete_summary(replace(summary, computed=computed), writer.read_snapshot(), paths)


def _list_task_modules(options: ExtractOptions) -> list[str]:
    """Return the modules that the tasks are likely to import."""
    modules = [ingest.TASK_MODULE] if options.sources else []
    modules.append("pipeline.extraction.shard_tasks")
    for feature_type in _find_feature_types(options.features or [registry.DEFAULT_FEATURE_TYPE]):
        modules += feature_type.preloaded_modules
    return modules


def _allows_empty_store(options: ExtractOptions) -> bool:
    """An image-text model is useful without drawings, because `train linear` can classify by class names alone."""
    return any(isinstance(feature_type, TextEmbedder) for feature_type in _find_feature_types(options.features))


def _find_feature_types(names: list[str]) -> list[FeatureType]:
    """Return the feature types among `names`, skipping the names of stored feature sets."""
    feature_types = []
    for name in names:
        with suppress(UsageError):
            feature_types.append(registry.get_feature_type(name))
    return feature_types


def _resolve_stored_requests(directory: Directory, options: ExtractOptions) -> list[FeatureRequest]:
    restore_corrupt_files(directory)
    stored = Snapshot.read_latest(directory).manifest.features
    return resolve_requests(options, stored, commits.list_corrupt_files(directory))


def _select_drawings(snapshot: Snapshot, where: str | None) -> pl.DataFrame:
    """Return the `row` and `n_strokes` of the drawings that meet `where`, and of their variants."""
    variants = snapshot.scan_active_variants()
    if where is None:
        drawings = snapshot.scan_table("drawings")
    else:
        with translate_sql_errors():
            matches = snapshot.scan_drawings(where).select("ink", "row", "n_strokes").collect()
        if matches.is_empty():
            raise StoreError(f"no drawing in {snapshot.directory} meets --where {where}")
        drawings = matches.lazy()
        variants = variants.join(drawings, on="ink", how="semi")
    return pl.concat(frame.select("row", "n_strokes") for frame in (drawings, variants)).collect()


def _repair_shards(writer: StoreWriter, no_drawings: pl.DataFrame, options: ExtractOptions) -> int:
    """Recompute the shards that `verify` marked as corrupt, in all feature sets. Return the number of rows."""
    computed = 0
    for name, features in writer.read_snapshot().manifest.features.items():
        if commits.list_corrupt_shards(writer.directory, features):
            request = FeatureRequest(name, features.definition, features.weights_origin, None, options.trust_code)
            computed += compute_missing_shards(writer, request, features, no_drawings, options)
    return computed
