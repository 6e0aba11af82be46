import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.drawing import Ink, InkBatch
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import render_grayscale_frames, render_image
from tests.factories import ink_strategy


def render_reference(ink, canvas):
    """Render from the distance of every pixel to every segment."""
    low, high = ink.points[:2].min(axis=1), ink.points[:2].max(axis=1)
    scale = canvas.span * canvas.size / ((high - low).max() or 1)
    pixels = np.stack(np.meshgrid(*[np.arange(canvas.size) + 0.5] * 2), -1)
    nearest, frames = np.full((canvas.size,) * 2, np.inf), []
    for stroke in ink.split_strokes():
        points = (stroke[:2].T - (low + high) / 2) * scale + canvas.size / 2
        for a, b in zip(points, [*points[1:], points[-1]], strict=True):
            projection = np.clip((pixels - a) @ (b - a) / max((b - a) @ (b - a), 1e-24), 0, 1)
            nearest = np.minimum(nearest, np.linalg.norm(pixels - a - projection[..., None] * (b - a), axis=-1))
        frames.append(255 - 255 * np.clip(canvas.line_width / 2 + 0.5 - nearest, 0, 1))
    return np.stack(frames)


@given(ink_strategy(), st.sampled_from([1, 2.5, 4.5]))
def test_images_equal_the_plain_reference(ink, width):
    canvas = Canvas(64, width)
    assert (
        np.abs(render_grayscale_frames(InkBatch.from_inks([ink]), canvas) - render_reference(ink, canvas)).max() <= 0.51
    )


def test_default_line_has_the_documented_width_and_length():
    (image,) = render_grayscale_frames(InkBatch.from_inks([Ink.from_strokes([([0, 10], [3, 3])])]), Canvas())
    coverage = (255 - image) / 255
    assert image.shape == (224, 224)
    assert abs(coverage[:, 112].sum() - 4.5) < 0.01
    assert abs(coverage[112].sum() - (0.9 * 224 + 4.5)) < 0.2
    assert np.array_equal(image, image[::-1, ::-1])


@given(ink_strategy())
def test_prefix_fit_does_not_depend_on_later_strokes(ink):
    frames = render_grayscale_frames(InkBatch.from_inks([ink]), Canvas(64, fit="prefix"))
    for stop, frame in enumerate(frames, 1):
        assert np.array_equal(
            frame, render_grayscale_frames(InkBatch.from_inks([ink.get_prefix(stop)]), Canvas(64))[-1]
        )
        assert np.array_equal(frame, 255 - render_image(ink, Canvas(64, fit="prefix"), 0, stop))
