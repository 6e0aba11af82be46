import numpy as np

from pipeline.auditing import duplicates
from pipeline.auditing.duplicates import find_cross_split_neighbours
from pipeline.models.linear.discriminant import normalize_rows
from tests.auditing.clusters import make_clusters


def test_small_store_gets_the_exact_neighbour_in_an_earlier_split():
    vectors, _ = make_clusters(200, 5)
    splits = np.arange(200) % 4 - 1
    similarities = vectors.astype(np.float32) @ vectors.astype(np.float32).T
    similarities[(splits[:, None] <= splits) | (splits < 0)] = -np.inf
    neighbours = find_cross_split_neighbours(vectors, splits)
    assert np.allclose(neighbours.similarities, similarities.max(1), atol=1e-5)
    assert (neighbours.indices == similarities.argmax(1)).all()


def test_trees_find_near_duplicates(monkeypatch):
    monkeypatch.setattr(duplicates, "LEAF_SIZE", 16)  # as many levels as 250,000 drawings have
    originals, _ = make_clusters(8000, 20)
    noise = normalize_rows(np.random.default_rng(1).standard_normal((200, 64)))
    copies = normalize_rows(originals[:200] + 0.2 * noise)  # a similarity of 0.98
    neighbours = find_cross_split_neighbours(np.vstack([originals, copies]), np.repeat([0, 2], [8000, 200]))
    assert (neighbours.indices[8000:] == np.arange(200)).sum() >= 195
