import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.drawing import Ink, InkBatch
from pipeline.errors import BadRecord
from tests.factories import ink_strategy

STROKES = [[[0, 1], [2, 3]], [[4], [5]]]


@given(st.lists(st.tuples(ink_strategy(), st.booleans()), min_size=1, max_size=5))
def test_batch_digests_equal_digests_of_each_ink(examples):
    expected = [
        Ink(np.vstack([ink.points, ink.points[:1]]), ink.offsets) if has_time else ink for ink, has_time in examples
    ]
    assert InkBatch.from_inks(expected).compute_digests() == [ink.compute_digest() for ink in expected]


def test_channels_do_not_change_digest():
    ink = Ink.from_strokes(STROKES, {"pressure": [[0.5, None], None], "tilt_x": [None, None]})
    assert list(ink.channels) == ["pressure"]
    np.testing.assert_equal(ink.channels["pressure"], [0.5, np.nan, np.nan])
    assert ink.compute_digest() == Ink.from_strokes(STROKES).compute_digest()


def test_channels_follow_their_drawings_through_batch_operations():
    plain = Ink.from_strokes(STROKES)
    pressed = Ink.from_strokes(STROKES, {"pressure": [[1, 2], [3]]})
    batch = InkBatch.concat([InkBatch.from_inks([plain]), InkBatch.from_inks([plain, pressed])]).take(np.array([2, 0]))
    assert batch[0].channels["pressure"].tolist() == [1, 2, 3]
    assert batch[0].get_prefix(1).channels["pressure"].tolist() == [1, 2]
    assert batch[1].channels == {}


@pytest.mark.parametrize(
    ("channels", "reason"),
    [
        ({"pressure": [[1, 2]]}, "a list for each of the 2 strokes"),
        ({"pressure": [[1], [3]]}, "stroke 1 must have a pressure number for each of its 2 points"),
        ({"pressure": [[1, "a"], [3]]}, "stroke 1 must have a pressure number"),
        ({"pressure": [[1, np.inf], [3]]}, "finite"),
        ({"speed": [[1, 2], [3]]}, "not a channel"),
    ],
)
def test_invalid_channel_is_rejected(channels, reason):
    with pytest.raises(BadRecord, match=reason):
        Ink.from_strokes(STROKES, channels)
