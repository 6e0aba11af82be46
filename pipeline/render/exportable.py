"""The rasteriser in torch operations that ONNX export supports."""

import math

import torch
from torch import Tensor

from pipeline.render.canvas import Canvas

MAX_SEGMENT_PIXELS = 2  # longer segments are subdivided, so that each touches only a small square of pixels


def render_frames(points: Tensor, stroke: Tensor, frames: Tensor, canvas: Canvas) -> Tensor:
    """Return the intensities after each of the strokes `frames`, as [frame, 1, y, x].

    `points` is [point, x or y], and `stroke` holds each point's stroke index, ascending.
    """
    size = canvas.size
    frame, start, end = _list_segments(points, stroke, frames, canvas)
    segment, start, step = _subdivide_segments(start, end)

    outer_radius = canvas.line_width / 2 + 0.5
    window = torch.arange(math.ceil(2 * outer_radius + MAX_SEGMENT_PIXELS) + 1)
    corner = (torch.minimum(start, start + step) - outer_radius).ceil().long()
    x, y = corner[:, 0, None, None] + window, corner[:, 1, None, None] + window[:, None]
    dx, dy = step[..., None, None].unbind(1)
    px, py = x - start[:, 0, None, None], y - start[:, 1, None, None]
    projection = ((px * dx + py * dy) / (dx * dx + dy * dy).clamp(min=1e-12)).clamp(0, 1)
    coverage = (outer_radius - ((px - projection * dx) ** 2 + (py - projection * dy) ** 2).sqrt()).clamp(0, 1)
    intensity = (255 * coverage + 0.5).floor() * ((x >= 0) & (x < size) & (y >= 0) & (y < size)).to(coverage.dtype)

    pixels = (frame[segment, None, None] * size + y.clamp(0, size - 1)) * size + x.clamp(0, size - 1)
    background = torch.zeros(frames.shape[0] * size * size, dtype=intensity.dtype)
    return background.scatter_reduce(0, pixels.flatten(), intensity.flatten(), "amax").reshape(-1, 1, size, size)


def _list_segments(points: Tensor, stroke: Tensor, frames: Tensor, canvas: Canvas) -> tuple[Tensor, Tensor, Tensor]:
    """Return the frame, start and end of every segment of every frame, in pixel coordinates."""
    is_drawn = stroke <= frames[:, None]
    is_fitted = (is_drawn if canvas.fit == "prefix" else torch.ones_like(is_drawn))[..., None]
    low = torch.where(is_fitted, points, math.inf).amin(1)
    extent = torch.where(is_fitted, points, -math.inf).amax(1) - low
    scale = canvas.span * canvas.size / extent.amax(1, keepdim=True).clamp(min=1e-30)

    # Each point ends a segment from the previous point. The first point of a stroke has a segment of length 0.
    frame, point = is_drawn.nonzero().unbind(1)
    previous = (point - 1).clamp(min=0)
    start, end = (
        (points[index] - low[frame] - extent[frame] / 2) * scale[frame] + (canvas.size - 1) / 2
        for index in (torch.where(stroke[previous] == stroke[point], previous, point), point)
    )
    return frame, start, end


def _subdivide_segments(start: Tensor, end: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the original segment, the start and the vector of each subdivision."""
    counts = ((end - start).abs().amax(1) / MAX_SEGMENT_PIXELS).long() + 1
    offsets = counts.cumsum(0) - counts
    indices = torch.arange(counts.sum())  # type: ignore[call-overload]
    segment = torch.zeros_like(indices).scatter(0, offsets, torch.ones_like(offsets)).cumsum(0) - 1
    step = (end - start)[segment] / counts[segment, None]
    return segment, start[segment] + step * (indices - offsets[segment])[:, None], step
