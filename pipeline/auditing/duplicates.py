"""Approximate nearest neighbours across splits, in a forest of random projection trees.

Each tree halves the drawings by random hyperplanes until the leaves are small, and compares all pairs within a leaf.
Two vectors with a similarity of 0.98 fall on the same side of a hyperplane about 94% of the time, so some tree nearly
always puts them in one leaf.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipeline.auditing.vectors import BATCH_SIZE
from pipeline.drawing import Indices
from pipeline.models.linear.discriminant import Vectors

TREE_COUNT = 8
LEAF_SIZE = 512


class Neighbours(NamedTuple):
    indices: Indices
    similarities: Vectors  # cosine; -inf without a neighbour


def find_cross_split_neighbours(vectors: Vectors, splits: Indices) -> Neighbours:
    """Return each drawing's most similar drawing in an earlier split.

    Args:
        vectors: A unit vector for each drawing.
        splits: Each drawing's split as 0 (train), 1 (val) or 2 (test), or -1 if it has none.
    """
    neighbours = Neighbours(np.zeros(len(vectors), np.int64), np.full(len(vectors), -np.inf, np.float32))
    for leaf in _iterate_leaves(vectors, np.flatnonzero(splits >= 0)):
        queries = leaf[splits[leaf] > 0]
        if not len(queries):
            continue
        similarities = vectors[queries].astype(np.float32) @ vectors[leaf].astype(np.float32).T
        similarities[splits[queries, None] <= splits[leaf]] = -np.inf
        best = similarities.max(1)
        is_closer = best > neighbours.similarities[queries]
        neighbours.indices[queries[is_closer]] = leaf[similarities.argmax(1)[is_closer]]
        neighbours.similarities[queries[is_closer]] = best[is_closer]
    return neighbours


def _iterate_leaves(vectors: Vectors, indices: Indices) -> Iterator[Indices]:
    if len(indices) <= LEAF_SIZE:
        yield indices
        return
    depth = int(np.ceil(np.log2(len(indices) / LEAF_SIZE)))
    normals = np.random.default_rng(0).standard_normal((vectors.shape[1], TREE_COUNT * depth), np.float32)
    starts = range(0, len(vectors), BATCH_SIZE)
    projections = np.concatenate([vectors[start : start + BATCH_SIZE].astype(np.float32) @ normals for start in starts])
    for tree in np.split(projections.T, TREE_COUNT):
        nodes = [indices]
        for level in tree:
            nodes = [half for node in nodes for half in np.array_split(node[np.argsort(level[node])], 2)]
        yield from nodes
