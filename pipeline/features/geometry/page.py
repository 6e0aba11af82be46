"""A page in units of its median stroke height, with the per-stroke measurements that all descriptors use."""

from typing import NamedTuple

import numpy as np
from numba import njit

from pipeline.drawing import Floats, Indices, InkBatch
from pipeline.errors import BadRecord

EPSILON = 1e-7  # smaller lengths are rounding errors, which must not affect a comparison
SAMPLE_SPACING = 0.125  # between the sample points from which distances between strokes are computed
MAX_STROKE_SAMPLES = 1024  # longer strokes get a larger spacing
MAX_PAGE_SAMPLES = 10_000_000
LEFT, TOP, RIGHT, BOTTOM = range(4)


class PageGeometry(NamedTuple):
    x: Floats
    y: Floats
    offsets: Indices
    boxes: Floats  # [stroke, edge]
    lengths: Floats
    times: Floats  # [stroke, first or last]; zeros without time
    turns: Floats  # [stroke, sum of the angles' absolute values, squared sines or cubed sines]
    sample_x: Floats
    sample_y: Floats
    sample_offsets: Indices


def measure_page(inks: InkBatch, index: int, unit_scale: float = 1.0) -> PageGeometry:
    """Measure the drawing at `index` of `inks`. `unit_scale` multiplies the unit of length, for augmentation."""
    offsets = inks.stroke_offsets[inks.drawing_offsets[index] : inks.drawing_offsets[index + 1] + 1]
    points = slice(offsets[0], offsets[-1])
    x, y, offsets, boxes, lengths, times, turns, sample_offsets = _measure_strokes(
        inks.x[points], inks.y[points], inks.t[points], offsets - offsets[0], unit_scale
    )
    if sample_offsets[-1] > MAX_PAGE_SAMPLES:
        raise BadRecord(
            f"the strokes are too long for their median height: measuring distances between them takes "
            f"{sample_offsets[-1]:,} sample points, and the limit is {MAX_PAGE_SAMPLES:,}"
        )
    sample_x, sample_y = _sample_strokes(x, y, offsets, lengths, sample_offsets)
    return PageGeometry(x, y, offsets, boxes, lengths, times, turns, sample_x, sample_y, sample_offsets)


@njit(cache=True, nogil=True)
def _measure_strokes(
    x: Floats, y: Floats, t: Floats, offsets: Indices, unit_scale: float
) -> tuple[Floats, Floats, Indices, Floats, Floats, Floats, Floats, Indices]:
    stroke_count = len(offsets) - 1
    x, y = x - x.min(), y - y.min()
    boxes, times = np.empty((stroke_count, 4)), np.zeros((stroke_count, 2))
    for i in range(stroke_count):
        xs, ys = x[offsets[i] : offsets[i + 1]], y[offsets[i] : offsets[i + 1]]
        boxes[i, LEFT], boxes[i, TOP], boxes[i, RIGHT], boxes[i, BOTTOM] = (xs.min(), ys.min(), xs.max(), ys.max())
        if not np.isnan(t[0]):
            times[i, 0], times[i, 1] = (t[offsets[i] : offsets[i + 1]].min(), t[offsets[i] : offsets[i + 1]].max())
    unit = _compute_unit(boxes) * unit_scale
    x, y, boxes = x / unit, y / unit, boxes / unit

    lengths, turns = np.zeros(stroke_count), np.zeros((stroke_count, 3))
    sample_offsets = np.zeros(stroke_count + 1, np.int64)
    for i in range(stroke_count):
        last_dx = last_dy = 0.0
        for point in range(offsets[i] + 1, offsets[i + 1]):
            dx, dy = x[point] - x[point - 1], y[point] - y[point - 1]
            step = np.sqrt(dx * dx + dy * dy)
            if step > EPSILON:
                dx, dy = dx / step, dy / step
                if lengths[i] > 0:
                    sine = last_dx * dy - last_dy * dx
                    turns[i, 0] += abs(np.arctan2(sine, last_dx * dx + last_dy * dy))
                    turns[i, 1] += sine**2
                    turns[i, 2] += sine**3
                lengths[i] += step
                last_dx, last_dy = dx, dy
        sample_count = min(int(np.ceil(lengths[i] / SAMPLE_SPACING - 1e-4)) + 1, MAX_STROKE_SAMPLES)
        sample_offsets[i + 1] = sample_offsets[i] + sample_count
    return x, y, offsets, boxes, lengths, times, turns, sample_offsets


@njit(cache=True, nogil=True)
def _sample_strokes(
    x: Floats, y: Floats, offsets: Indices, lengths: Floats, sample_offsets: Indices
) -> tuple[Floats, Floats]:
    sample_x, sample_y = np.empty(sample_offsets[-1]), np.empty(sample_offsets[-1])
    for i in range(len(lengths)):
        points, samples = slice(offsets[i], offsets[i + 1]), slice(sample_offsets[i], sample_offsets[i + 1])
        resample_stroke(x[points], y[points], lengths[i], sample_x[samples], sample_y[samples])
    return sample_x, sample_y


@njit(cache=True)
def _compute_unit(boxes: Floats) -> float:
    """Return the median height, or the median width if most strokes are flat, or the page's size if most are dots."""
    extent = boxes.max()
    for sizes in (boxes[:, BOTTOM] - boxes[:, TOP], boxes[:, RIGHT] - boxes[:, LEFT]):
        if np.median(sizes) > 1.1e-6 * extent:
            return float(np.median(sizes))
    return extent or 1.0


@njit(cache=True)
def resample_stroke(x: Floats, y: Floats, length: float, out_x: Floats, out_y: Floats) -> None:
    """Fill `out_x` and `out_y` with evenly spaced points along a stroke, including both ends."""
    point, arc_length, step = 0, 0.0, 0.0
    for sample in range(len(out_x)):
        target = length * sample / max(len(out_x) - 1, 1)
        while arc_length <= target and point + 1 < len(x):
            point += 1
            step = np.sqrt((x[point] - x[point - 1]) ** 2 + (y[point] - y[point - 1]) ** 2)
            arc_length += step
        fraction, previous = max(arc_length - target, 0.0) / step if step > 0 else 0.0, max(point - 1, 0)
        out_x[sample] = x[point] - fraction * (x[point] - x[previous])
        out_y[sample] = y[point] - fraction * (y[point] - y[previous])


def compress_range(values: Floats) -> np.ndarray:
    """Apply a signed logarithm, because lengths span orders of magnitude and networks need inputs near 1."""
    float32_values = values.astype(np.float32)
    return np.copysign(np.log1p(4 * np.abs(float32_values)), float32_values)
