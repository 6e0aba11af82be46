"""Lineage: the drawings that a run, its backbone, its parent and its members were trained and validated on.

A lineage is a table. `ink` is a drawing's content hash, which matches copies in any store. `store_id` and `stable_id`
match the same drawing after an edit, wherever its store has moved. `by` is the drawing's role.
"""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.io.tensors import TRAINED_ON, Tensors
from pipeline.runs import migrations
from pipeline.store.snapshot import Snapshot

Role = Literal["model", "backbone", "validation"]  # "backbone" is training data of a backbone or a parent

WRITER_COLUMN = "writer"
SCHEMA = pl.Schema(dict.fromkeys(("store_id", "stable_id", "id", "ink", WRITER_COLUMN, "by"), pl.String()))
TRAINING_ROLES: list[Role] = ["model", "backbone"]

# Validation drawings select the epoch and the temperature, so they are not test data either.
_EXCLUDED_ROLES: dict[str, list[Role]] = {"train": [], "val": TRAINING_ROLES, "test": [*TRAINING_ROLES, "validation"]}


def _scan_identities(snapshot: Snapshot) -> pl.LazyFrame:
    """Return the store's drawings with the columns of a lineage, except `by`."""
    writer = pl.col(WRITER_COLUMN) if WRITER_COLUMN in snapshot.drawing_user_columns else pl.lit(None)
    store_id = pl.lit(snapshot.manifest.store_id).alias("store_id")
    columns = [store_id, "stable_id", "id", "ink", writer.cast(pl.String).alias(WRITER_COLUMN)]
    return snapshot.scan_table("drawings").select(columns)


def build_lineage(snapshot: Snapshot, ids: pl.Series, role: Role) -> pl.DataFrame:
    """Return the lineage of the drawings with these `ids`, all in one `role`."""
    drawings = _scan_identities(snapshot).filter(pl.col("id").is_in(ids.implode()))
    return drawings.with_columns(by=pl.lit(role)).collect()


def merge_lineages(lineages: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([SCHEMA.to_frame(), *lineages]).unique(maintain_order=True)


def inherit_lineage(lineage: pl.DataFrame) -> pl.DataFrame:
    """Return the lineage of a parent or a backbone as a run that builds on it records it."""
    return lineage.with_columns(pl.col("by").replace("model", "backbone"))


def encode_lineage(lineage: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    lineage.write_parquet(buffer)
    return buffer.getvalue()


def decode_lineage(data: bytes) -> pl.DataFrame:
    return migrations.upgrade_lineage(pl.read_parquet(data)).select(SCHEMA.names())


def encode_backbone_lineage(lineage: pl.DataFrame) -> NDArray[np.uint8]:
    """Return the tensor that carries a lineage in a weights file. Weights get shared, so it names no writers."""
    anonymous = inherit_lineage(lineage).drop(WRITER_COLUMN)
    return np.frombuffer(encode_lineage(anonymous), np.uint8)


def decode_backbone_lineage(weights: Tensors) -> pl.DataFrame:
    """Return the lineage that `weights` carry, which is empty unless `train` wrote them."""
    if TRAINED_ON not in weights:
        return SCHEMA.to_frame()
    legacy = migrations.read_backbone_lineage(weights[TRAINED_ON])
    return decode_lineage(weights[TRAINED_ON].tobytes()) if legacy is None else legacy.select(SCHEMA.names())


class WriterCounts(NamedTuple):
    scored: int  # distinct writers of the scored drawings
    trained_on: int  # those of them who also wrote a training drawing


@dataclass(frozen=True)
class TrainingOverlap:
    """What a run has in common with the drawings that it is to be scored on."""

    ids: pl.Series  # the drawings to exclude
    lineage: pl.DataFrame
    snapshot: Snapshot

    def count_writers(self, scored_ids: pl.Series) -> WriterCounts | None:
        """Count the writers of the drawings with `scored_ids`. Return None if the store has no `writer` column."""
        if WRITER_COLUMN not in self.snapshot.drawing_user_columns:
            return None
        drawings = _scan_identities(self.snapshot).collect()
        trained = self.lineage.filter(pl.col("by").is_in(TRAINING_ROLES))
        # The store has the current writer of a drawing. Only for a removed drawing is the recorded one used.
        removed = trained.filter(store_id=self.snapshot.manifest.store_id).join(drawings, on="stable_id", how="anti")
        present = drawings.filter(_matches_lineage(trained, self.snapshot))
        trained_writers = {*present[WRITER_COLUMN], *removed[WRITER_COLUMN]}
        scored_writers = set(drawings.filter(pl.col("id").is_in(scored_ids.implode()))[WRITER_COLUMN].drop_nulls())
        return WriterCounts(len(scored_writers), len(scored_writers & trained_writers))


def _matches_lineage(lineage: pl.DataFrame, snapshot: Snapshot) -> pl.Expr:
    stable_ids = lineage.filter(store_id=snapshot.manifest.store_id)["stable_id"]
    return pl.col("ink").is_in(lineage["ink"].implode()) | pl.col("stable_id").is_in(stable_ids.implode())


def find_training_overlap(
    lineage: pl.DataFrame, snapshot: Snapshot, drawings: pl.DataFrame, split: str
) -> TrainingOverlap:
    """Find the drawings that a run must not be scored on.

    Args:
        lineage: The result of `Run.read_lineage`.
        snapshot: The store that is scored.
        drawings: The candidates, with the column `id`.
        split: The split that is scored. `test` excludes training and validation drawings, `val` only training
            drawings, and `train` none.
    """
    stored = snapshot.scan_table("drawings")
    lineage = migrations.infer_identities(lineage, snapshot.manifest.store_id, stored)
    excluded = lineage.filter(pl.col("by").is_in(_EXCLUDED_ROLES[split]))
    matches = stored.filter(_matches_lineage(excluded, snapshot)).select("id").collect()
    return TrainingOverlap(drawings.join(matches, on="id", how="semi")["id"], lineage, snapshot)
