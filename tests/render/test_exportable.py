import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.drawing import InkBatch
from pipeline.render.canvas import Canvas
from pipeline.render.exportable import render_frames
from pipeline.render.rasterizer import render_grayscale_frames
from tests.factories import ink_strategy


@given(ink_strategy(), st.sampled_from(["drawing", "prefix"]))
def test_exportable_frames_are_within_one_gray_level(ink, fit):
    canvas = Canvas(48, 2, fit=fit)
    stroke = torch.from_numpy(ink.get_stroke_indices())
    actual = render_frames(torch.from_numpy(ink.points.T).float(), stroke, stroke.unique(), canvas)
    assert np.abs(255 - actual[:, 0].numpy() - render_grayscale_frames(InkBatch.from_inks([ink]), canvas)).max() <= 1
