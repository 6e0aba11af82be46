import numpy as np

from pipeline.auditing import selection
from pipeline.auditing.selection import select_to_label
from tests.auditing.clusters import make_clusters


def test_picks_equal_those_of_plain_greedy_facility_location():
    vectors, _ = make_clusters(130, 8)
    similarities = np.maximum(vectors.astype(np.float64) @ vectors[10:].astype(np.float64).T, 0)
    chosen = list(range(10))
    for _ in range(12):
        chosen.append(np.maximum(similarities, similarities[chosen].max(0)).sum(1)[10:].argmax() + 10)
    assert select_to_label(vectors, np.arange(10, 130), np.arange(10), 12).tolist() == chosen[10:]


def test_picks_cover_the_classes_that_have_no_label(monkeypatch):
    monkeypatch.setattr(selection, "MAX_CANDIDATES", 500)
    vectors, labels = make_clusters(2000, 30, noise=0.7)
    is_labelled = (labels < 10) & (np.arange(2000) < 300)
    picks = select_to_label(vectors, np.flatnonzero(~is_labelled), np.flatnonzero(is_labelled), 20)
    assert sorted(labels[picks]) == list(range(10, 30))


def test_no_drawing_is_picked_twice():
    vectors = np.ones((5, 1), np.float16)
    assert sorted(select_to_label(vectors, np.arange(5), np.arange(0), 100)) == [0, 1, 2, 3, 4]
