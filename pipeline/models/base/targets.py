"""The labels that a model is trained and scored on."""

from collections.abc import Sequence

import polars as pl

from pipeline.drawing import Indices

UNLABELLED = -1
UNKNOWN = -2  # a label that is not among the model's classes, so that every prediction is incorrect


def encode_targets(drawings: pl.DataFrame, column: str, classes: Sequence[str]) -> Indices:
    """Return the index in `classes` of each drawing's value in `column`, or of each stroke's for a list column."""
    labels = drawings[column]
    if labels.dtype == pl.List:
        filled = pl.col(column).fill_null(pl.lit(None, pl.String).repeat_by("n_strokes"))
        labels = drawings.select(filled.explode())[column].head(int(drawings["n_strokes"].sum()))
    label = pl.first().cast(pl.String)
    index = label.replace_strict(list(classes), range(len(classes)), default=UNKNOWN, return_dtype=pl.Int64)
    encoded = labels.to_frame().select(pl.when(label.is_null()).then(UNLABELLED).otherwise(index))
    return encoded.to_series().to_numpy(writable=True)
