"""Vectors with a known class structure."""

import numpy as np

from pipeline.models.linear.discriminant import normalize_rows


def make_clusters(count, class_count, noise=1.0, dimensions=64, seed=0):
    """Return unit vectors around random class centres, and their classes."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(class_count, size=count)
    centres = rng.standard_normal((class_count, dimensions))
    return normalize_rows(centres[labels] + noise * rng.standard_normal((count, dimensions))).astype(np.float16), labels
