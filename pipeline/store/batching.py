"""Dividing a table of drawings into batches with a bounded number of strokes."""

from itertools import pairwise

import numpy as np
import polars as pl


def batch_drawings(drawings: pl.DataFrame, max_strokes: int) -> list[pl.DataFrame]:
    """Return batches that each have at most `max_strokes` strokes, not counting those of their first drawing."""
    batch_numbers = (drawings["n_strokes"].cum_sum().to_numpy() - 1) // max_strokes
    boundaries = [0, *(np.flatnonzero(np.diff(batch_numbers)) + 1).tolist(), len(drawings)]
    return [drawings[start:stop] for start, stop in pairwise(boundaries) if start < stop]
