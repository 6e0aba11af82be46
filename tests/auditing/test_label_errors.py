import numpy as np

from pipeline.auditing import label_errors
from pipeline.auditing.label_errors import score_labels
from tests.auditing.clusters import make_clusters


def test_planted_errors_rank_first_with_their_true_label_suggested(monkeypatch):
    monkeypatch.setattr(label_errors, "BATCH_SIZE", 64)
    vectors, true_labels = make_clusters(2000, 20, noise=1.5)
    labels = true_labels.copy()
    labels[:100] = (labels[:100] + 7) % 20
    scores = score_labels(vectors, labels, np.arange(2000) % 10, 20)
    assert (np.argsort(-scores.margins)[:100] < 100).sum() >= 95
    assert (scores.suggestions[:100] == true_labels[:100]).sum() >= 95


def test_scores_are_out_of_fold():
    """With more dimensions than drawings, a classifier that had seen a drawing would confirm its random label."""
    vectors, _ = make_clusters(60, 1, dimensions=256)
    scores = score_labels(vectors - vectors.mean(0), np.arange(60) % 3, np.arange(60) % 10, 3)
    assert (scores.margins > 0).mean() > 0.5


def test_unlabelled_drawings_and_labels_without_other_examples_are_not_scored():
    vectors, labels = make_clusters(50, 2)
    labels[:2] = [-1, 2]
    scores = score_labels(vectors, labels, np.arange(50) % 10, 3)
    assert np.flatnonzero(np.isnan(scores.margins)).tolist() == [0, 1]
