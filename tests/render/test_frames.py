from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.render.frames import count_frames, select_frames, select_rows


@given(st.lists(st.integers(1, 40), max_size=5), st.integers(1, 50))
def test_selected_frames_are_the_first_to_reach_each_fraction(stroke_counts, frames):
    expected = [
        sorted({next(s for s in range(n) if Fraction(s + 1, n) >= Fraction(k, frames)) for k in range(1, frames + 1)})
        for n in stroke_counts
    ]
    counts = np.array(stroke_counts, np.int64)
    assert select_frames(counts, frames).tolist() == [stroke for strokes in expected for stroke in strokes]
    assert count_frames(counts, frames).tolist() == list(map(len, expected))


def test_rows_of_all_and_of_last_frames():
    first_rows, stroke_counts = np.array([10, 3]), np.array([3, 1])
    assert select_rows(first_rows, stroke_counts, None).tolist() == [10, 11, 12, 3]
    assert select_rows(first_rows, stroke_counts, 1).tolist() == [12, 3]
