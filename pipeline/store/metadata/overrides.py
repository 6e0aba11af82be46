"""Applying rows of the overrides table to drawings."""

import polars as pl

STALE_NOTE = "Some drawings have another number of strokes now, so the annotations of their strokes do not apply."


def apply_overrides(drawings: pl.DataFrame, overrides: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return `drawings` with the values of `overrides`, in which later rows win, and notes for the summary."""
    notes = []
    for (name,), rows in overrides.partition_by("column", as_dict=True).items():
        if rows["stroke"].has_nulls():
            value = pl.col("value") == "true" if name == "recognized" else pl.col("value")
            values = rows.unique("stable_id", keep="last").select("stable_id", value.alias(name))
        else:
            values = _merge_stroke_values(drawings, name, rows)
            if _has_stale_strokes(drawings, rows):
                notes = [STALE_NOTE]
        drawings = drawings.update(values, on="stable_id", include_nulls=True)
    return drawings, notes


def _merge_stroke_values(drawings: pl.DataFrame, name: str, overrides: pl.DataFrame) -> pl.DataFrame:
    """Return the list column `name` of the drawings that have `overrides`, with those applied.

    Strokes are identified only by their indices, so an override is inactive while the stroke count differs.
    """
    keys = ["stable_id", "n_strokes", "stroke"]
    nulls = pl.lit(None, pl.String).repeat_by("n_strokes")
    strokes = (
        drawings.join(overrides, on="stable_id", how="semi")
        .select(
            *keys[:2], stroke=pl.int_ranges("n_strokes"), value=pl.col(name).cast(pl.List(pl.String)).fill_null(nulls)
        )
        .explode("stroke", "value")
        .update(overrides.unique(keys, keep="last").select(*keys, "value"), on=keys, include_nulls=True)
    )
    lists = strokes.group_by("stable_id").agg("value", has_value=pl.col("value").count() > 0)
    return lists.select("stable_id", pl.when("has_value").then("value").cast(drawings[name].dtype).alias(name))


def _has_stale_strokes(drawings: pl.DataFrame, overrides: pl.DataFrame) -> bool:
    latest = overrides.unique("stable_id", keep="last")
    latest = latest.join(drawings.select("stable_id", current_count="n_strokes"), on="stable_id")
    return bool(
        ((latest["n_strokes"] != latest["current_count"]) | (latest["stroke"] >= latest["current_count"])).any()
    )
