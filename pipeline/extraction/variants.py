"""Cached augmentation: seeded distortions of the training drawings, which are stored as additional rows."""

from functools import partial

import numpy as np
import polars as pl

from pipeline.drawing import InkBatch
from pipeline.execution import tasks
from pipeline.ingestion.read.staging import STAGE_STROKES
from pipeline.render.augmentation import augment_sketch
from pipeline.store.features import commits
from pipeline.store.format import parts, tables
from pipeline.store.format.records import Manifest, TablePart
from pipeline.store.snapshot import Snapshot
from pipeline.store.writer import StoreWriter

VARIANTS_PER_SECOND = 3000  # approximately, on one core


def write_missing_variants(writer: StoreWriter, count: int | None, mirror: bool | None) -> None:
    """Give every training drawing `count` variants. A `count` or `mirror` of None keeps the stored value."""

    def add_variants(snapshot: Snapshot) -> Manifest:
        settings = {"variants": count, "mirror": mirror}
        snapshot = snapshot.replace(**{name: value for name, value in settings.items() if value is not None})
        if not snapshot.manifest.variants:
            return snapshot.manifest.replace(mirror=False)
        missing = _find_missing_variants(snapshot)
        if missing.is_empty():
            return snapshot.manifest
        base = commits.skip_existing_shards(snapshot)
        missing = missing.with_columns(pl.col("new_row") + base.manifest.next_row)
        results = tasks.run_tasks(
            partial(_write_variant_strokes, snapshot),
            missing.partition_by("task"),
            estimated_seconds=len(missing) / VARIANTS_PER_SECOND,
        )
        updated = base.append_stroke_parts([part for _, part in results], int(missing["n_strokes"].sum()))
        return updated.write_table_update("variants", add=missing.with_columns(row="new_row")).manifest

    writer.commit(add_variants)


def _find_missing_variants(snapshot: Snapshot) -> pl.DataFrame:
    """Return the variants to create, each with its `task` and its `new_row`, counted from 0."""
    offset = pl.col("n_strokes").cum_sum() - pl.col("n_strokes")
    return (
        snapshot.scan_table("drawings")
        .filter(split="train")
        .select("ink", "row", "n_strokes")
        .unique("ink")
        .join(pl.LazyFrame({"variant": range(1, snapshot.manifest.variants + 1)}), how="cross")
        .with_columns(mirrored=snapshot.is_mirrored_variant)
        .join(snapshot.scan_table("variants"), on=["ink", "variant", "mirrored"], how="anti")
        .sort("variant", "row")
        .with_columns(new_row=offset, task=offset // STAGE_STROKES)
        .collect()
    )


def _write_variant_strokes(snapshot: Snapshot, batch: list[pl.DataFrame], _: tasks.TaskContext) -> TablePart:
    (variants,) = batch
    settings = variants.select("ink", "variant", "mirrored").rows()
    inks = [
        augment_sketch(ink, 1, np.random.default_rng([int(digest, 16), variant]), mirror=mirrored)
        for ink, (digest, variant, mirrored) in zip(snapshot.read_inks(variants), settings, strict=True)
    ]
    strokes = tables.inks_to_strokes(InkBatch.from_inks(inks))
    rows = pl.int_range(pl.len()) + variants["new_row"][0]
    return parts.write_part(snapshot.directory, "strokes", strokes.with_columns(row=rows))
