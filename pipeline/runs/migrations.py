"""Presents runs of formats 1 and 2 as format 3, in memory. No other module knows these formats."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray


def upgrade_record(fields: Any) -> Any:
    """Return the parsed run.json in the current format. Invalid content is left for validation to report."""
    if not isinstance(fields, dict):
        return fields
    if fields.get("format_version") == 1 and isinstance(fields.get("recipe"), dict):
        fields = _upgrade_format_1_record(fields)
    return fields | {"format_version": 3} if fields.get("format_version") == 2 else fields


def _upgrade_format_1_record(fields: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in fields.pop("recipe").items() if value != []}
    if options.get("model") in ("gru", "lstm"):
        options.setdefault("variants", 0)
    # Format 1 had no options for these augmentations, and always applied them.
    if "augment" in options:
        options |= {"rotate": True} if options.get("model") == "context" else {"rotate": True, "mirror": True}
    if options.get("model") == "context":
        options["wide"] = False
    details = {name: value for name in ("rule", "finer_classes") if (value := fields.pop(name, None))}
    return fields | {"format_version": 2, "options": options, "details": details}


def upgrade_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Format 1 wrote checkpoints only between epochs, so it has no position within an epoch."""
    return {"position": (0, 0.0)} | checkpoint


def upgrade_lineage(lineage: pl.DataFrame) -> pl.DataFrame:
    """Add the missing columns as nulls. Format 2 has `id`, `ink` and `by`; format 1 has no `id`."""
    missing = [name for name in ("store_id", "stable_id", "id", "writer") if name not in lineage.columns]
    return lineage.with_columns(pl.lit(None, pl.String).alias(name) for name in missing)


def read_backbone_lineage(tensor: NDArray[np.uint8]) -> pl.DataFrame | None:
    """Return the lineage in a backbone of format 1 or 2, which is one content hash per row, or None for format 3."""
    if tensor.ndim == 1:
        return None
    inks = pl.DataFrame({"ink": [bytes(ink).hex() for ink in tensor]}, {"ink": pl.String})
    return upgrade_lineage(inks.with_columns(by=pl.lit("backbone")))


def infer_identities(lineage: pl.DataFrame, store_id: str, drawings: pl.LazyFrame) -> pl.DataFrame:
    """Attribute rows of format 2, which have an `id` but no store identity, to the store that holds `drawings`.

    Consecutive rows with one role come from one store. That is this store if it has most of them unchanged.
    """
    is_unattributed = pl.col("store_id").is_null() & pl.col("id").is_not_null()
    if lineage.filter(is_unattributed).is_empty():
        return lineage
    stored = drawings.select("id", "ink", is_unchanged=True).collect()
    joined = lineage.join(stored, on=["id", "ink"], how="left", maintain_order="left")
    joined = joined.with_columns(block=pl.struct("by", is_unattributed=is_unattributed).rle_id())
    is_from_store = is_unattributed & (pl.col("is_unchanged").fill_null(False).mean().over("block") > 0.5)
    return joined.with_columns(
        store_id=pl.when(is_from_store).then(pl.lit(store_id)).otherwise("store_id"),
        stable_id=pl.when(is_from_store).then("id").otherwise("stable_id"),
    ).select(lineage.columns)
