import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.drawing import InkBatch
from pipeline.render.canvas import Canvas
from pipeline.render.device_frames import DeviceFrames
from pipeline.render.rasterizer import render_changes, render_grayscale_frames
from tests.factories import ink_strategy


@given(st.lists(ink_strategy(), min_size=1, max_size=4), st.sampled_from(["drawing", "prefix"]), st.integers(1, 5))
def test_frames_decoded_on_a_device_equal_the_rasterizers(drawings, fit, batch_size):
    inks = InkBatch.from_inks(drawings)
    canvas = Canvas(48, fit=fit)
    device_frames = DeviceFrames(render_changes(inks, canvas), 48, "cpu")
    frames = [None]
    for start in range(0, inks.n_strokes, batch_size):
        frames += device_frames.decode_range(start, min(start + batch_size, inks.n_strokes), frames[-1])
    assert np.array_equal(255 - torch.stack(frames[1:]).numpy(), render_grayscale_frames(inks, canvas))
