import numpy as np

from pipeline.drawing import Ink
from pipeline.render.augmentation import augment_page, augment_sketch
from tests.factories import make_ink


def test_augment_page_returns_the_original_index_of_each_stroke():
    ink = Ink.from_strokes([([0, 10 * 1.1**n], [n, n + 1]) for n in range(100)])
    augmented, order = augment_page(ink, 1, np.random.default_rng(1))
    lengths = [np.hypot(*np.ptp(stroke, axis=1)) for stroke in augmented.split_strokes()]
    assert sorted(order) == list(range(100)) != list(order)
    assert np.array_equal(np.argsort(lengths), np.argsort(order))


def test_zero_strength_changes_nothing():
    assert augment_sketch(make_ink(0), 0, np.random.default_rng(1)).compute_digest() == make_ink(0).compute_digest()
