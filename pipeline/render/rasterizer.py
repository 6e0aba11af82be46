"""The rasteriser. It draws each stroke once and emits only the pixels that the stroke changes."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pipeline.drawing import Floats, Indices, Ink, InkBatch
from pipeline.render.canvas import Canvas

UInt8Array = NDArray[np.uint8]
BoundingBox = tuple[float, float, float, float]  # left, top, right, bottom
_EMPTY_BOX = (np.inf, np.inf, -np.inf, -np.inf)

# Strokes between two keyframes of a long drawing. Keyframes bound the rounding error of engines that accumulate
# changes, and make a row's bits independent of the shard that contains it.
KEYFRAME_INTERVAL = 256


class PixelChanges(NamedTuple):
    """Frame f adds `amounts` to the intensity of `pixels[offsets[f]:offsets[f + 1]]`, each given as y * size + x."""

    offsets: Indices
    pixels: NDArray[np.int32]
    amounts: UInt8Array
    keyframes: NDArray[np.bool_]  # a keyframe starts from a blank image; the first frame is always one

    @property
    def frame_count(self) -> int:
        return len(self.keyframes)


def render_changes(inks: InkBatch, canvas: Canvas, start: int = 0, stop: int | None = None) -> PixelChanges:
    """Return one frame for each of the strokes `start` to `stop`."""
    first_drawing = int(np.searchsorted(inks.drawing_offsets, start, "right")) - 1
    arrays = inks.x, inks.y, inks.stroke_offsets, inks.drawing_offsets[first_drawing:]
    settings = canvas.size, canvas.line_width / 2, float(canvas.span), canvas.fit == "prefix"
    return PixelChanges(*_render_changes(*arrays, start, inks.n_strokes if stop is None else stop, *settings))


def find_previous_keyframe(inks: InkBatch, stroke: int) -> int:
    """Return the last stroke up to `stroke` whose frame is a keyframe regardless of where rendering starts."""
    drawing_start = inks.drawing_offsets[np.searchsorted(inks.drawing_offsets, stroke, "right") - 1]
    return stroke - int(stroke - drawing_start) % KEYFRAME_INTERVAL


def encode_keyframes(images: UInt8Array) -> PixelChanges:
    """Return one keyframe for each of `images`, which are intensities as [image, y, x]."""
    indices = np.flatnonzero(images != 0)
    pixel_count = images[0].size
    offsets = np.searchsorted(indices, np.arange(len(images) + 1) * pixel_count)
    pixels = (indices % pixel_count).astype(np.int32)
    return PixelChanges(offsets, pixels, images.ravel()[indices], np.ones(len(images), np.bool_))


def decode_frames(changes: PixelChanges, size: int, frames: Indices) -> UInt8Array:
    """Return the intensities of `frames`, which must be ascending, as [frame, y, x]."""
    images = np.empty((len(frames), size**2), np.uint8)
    image = np.zeros(size**2, np.uint8)
    for output, (previous, requested) in zip(images, pairwise([-1, *frames.tolist()]), strict=True):
        for frame in range(previous + 1, requested + 1):
            if changes.keyframes[frame]:
                image[:] = 0
            changed = slice(changes.offsets[frame], changes.offsets[frame + 1])
            image[changes.pixels[changed]] += changes.amounts[changed]
        output[:] = image
    return images.reshape(-1, size, size)


def render_grayscale_frames(inks: InkBatch, canvas: Canvas, start: int = 0, stop: int | None = None) -> UInt8Array:
    """Return the frames of strokes `start` to `stop` as black lines on white: 255 is the background."""
    changes = render_changes(inks, canvas, start, stop)
    images = decode_frames(changes, canvas.size, np.arange(changes.frame_count))
    return np.subtract(255, images, out=images)


def render_image(ink: Ink, canvas: Canvas, start: int = 0, stop: int | None = None) -> UInt8Array:
    """Return the intensities of strokes `start` to `stop` alone, positioned as in the frame of the last of them."""
    offsets = ink.offsets[start : None if stop is None else stop + 1]
    x, y = np.ascontiguousarray(ink.points[:2])
    box = _extend_box(_EMPTY_BOX, x, y, 0, offsets[-1] if canvas.fit == "prefix" and offsets[-1] else len(x))
    image = np.zeros(canvas.size**2, np.uint8)
    _draw_strokes(image, x, y, offsets, box, canvas.size, canvas.line_width / 2, float(canvas.span))
    return image.reshape(canvas.size, canvas.size)


def render_selected_frames(inks: InkBatch, canvas: Canvas, strokes: Indices) -> UInt8Array:
    """Return the intensities of the frames of `strokes`, which index the strokes of `inks`, as [frame, y, x]."""
    drawings = np.searchsorted(inks.drawing_offsets, strokes, "right") - 1
    stops = strokes - inks.drawing_offsets[drawings] + 1
    return np.stack([render_image(inks[index], canvas, 0, stop) for index, stop in zip(drawings, stops, strict=True)])


@njit(cache=True, nogil=True)
def _render_changes(
    x: Floats,
    y: Floats,
    stroke_offsets: Indices,
    drawing_offsets: Indices,
    start: int,
    stop: int,
    size: int,
    radius: float,
    span: float,
    fit_prefix: bool,
) -> tuple[Indices, NDArray[np.int32], UInt8Array, NDArray[np.bool_]]:
    """Draw each stroke into `image`, and emit its difference from `emitted` within the stroke's bounding box.

    Earlier strokes are drawn again only when the fitted box changes. A keyframe emits the whole image.
    """
    offsets = np.zeros(stop - start + 1, np.int64)
    keyframes = np.zeros(stop - start, np.bool_)
    pixels = np.empty(size * size, np.int32)
    amounts = np.empty(size * size, np.uint8)
    image = np.zeros(size * size, np.uint8)
    emitted = np.zeros(size * size, np.uint8)
    count = 0
    for drawing in range(len(drawing_offsets) - 1):
        begin, end = drawing_offsets[drawing], drawing_offsets[drawing + 1]
        if begin >= stop:
            break
        fitted_box, next_stroke = _EMPTY_BOX, begin
        box = _EMPTY_BOX if fit_prefix else _extend_box(_EMPTY_BOX, x, y, stroke_offsets[begin], stroke_offsets[end])
        for stroke in range(begin, min(end, stop)):
            if fit_prefix:
                box = _extend_box(box, x, y, stroke_offsets[stroke], stroke_offsets[stroke + 1])
            if stroke < start:
                continue
            is_keyframe = keyframes[stroke - start] = box != fitted_box or (stroke - begin) % KEYFRAME_INTERVAL == 0
            if box != fitted_box:
                image[:] = 0
                fitted_box, next_stroke = box, begin
            xs, ys = _draw_strokes(image, x, y, stroke_offsets[next_stroke : stroke + 2], box, size, radius, span)
            next_stroke = stroke + 1
            left, right = _get_pixel_range(xs.min(), xs.max(), radius, size)
            top, bottom = _get_pixel_range(ys.min(), ys.max(), radius, size)
            if is_keyframe:
                emitted[:] = 0
                left, right, top, bottom = 0, size, 0, size
            if count + size * size > len(pixels):
                pixels = np.concatenate((pixels, pixels))
                amounts = np.concatenate((amounts, amounts))
            for row in range(top, bottom):
                for pixel in range(row * size + left, row * size + right):
                    if image[pixel] != emitted[pixel]:
                        pixels[count], amounts[count] = pixel, image[pixel] - emitted[pixel]
                        emitted[pixel] = image[pixel]
                        count += 1
            offsets[stroke - start + 1] = count
    return offsets, pixels[:count], amounts[:count], keyframes


@njit(cache=True, nogil=True)
def _draw_strokes(
    image: UInt8Array, x: Floats, y: Floats, offsets: Indices, box: BoundingBox, size: int, radius: float, span: float
) -> tuple[Floats, Floats]:
    """Draw the strokes that `offsets` delimits, and return the last one's points in pixel coordinates."""
    xs, ys = x[:0], y[:0]
    for stroke in range(len(offsets) - 1):
        points = slice(offsets[stroke], offsets[stroke + 1])
        xs, ys = _map_to_pixels(x[points], y[points], box, size, span)
        for point in range(max(len(xs) - 1, 1)):
            next_point = min(point + 1, len(xs) - 1)
            _draw_segment(image, size, radius, xs[point], ys[point], xs[next_point], ys[next_point])
    return xs, ys


@njit(cache=True)
def _extend_box(box: BoundingBox, x: Floats, y: Floats, start: int, stop: int) -> BoundingBox:
    x, y = x[start:stop], y[start:stop]
    return min(box[0], x.min()), min(box[1], y.min()), max(box[2], x.max()), max(box[3], y.max())


@njit(cache=True)
def _map_to_pixels(x: Floats, y: Floats, box: BoundingBox, size: int, span: float) -> tuple[Floats, Floats]:
    """Scale and centre `box` in the image. The centre of pixel i has the coordinate i."""
    width, height = box[2] - box[0], box[3] - box[1]
    extent = max(width, height) or 1.0
    center = (size - 1) / 2
    return (
        ((x - box[0]) / extent - width / extent / 2) * (span * size) + center,
        ((y - box[1]) / extent - height / extent / 2) * (span * size) + center,
    )


@njit(cache=True, inline="always")
def _get_pixel_range(low: float, high: float, radius: float, size: int) -> tuple[int, int]:
    """Return the start and stop of the pixels along one axis that a line from `low` to `high` can touch."""
    return max(int(np.ceil(low - radius - 0.5)), 0), min(int(np.floor(high + radius + 0.5)) + 1, size)


@njit(cache=True, error_model="numpy")
def _draw_segment(image: UInt8Array, size: int, radius: float, x0: float, y0: float, x1: float, y1: float) -> None:
    """Draw an anti-aliased segment. Intensity falls to 0 across one pixel at its edge, so its width is exact."""
    dx, dy = x1 - x0, y1 - y0
    outer_radius = radius + 0.5
    inverse_squared_length = 1 / max(dx * dx + dy * dy, 1e-24)
    top, bottom = _get_pixel_range(min(y0, y1), max(y0, y1), radius, size)
    for row in range(top, bottom):
        # The segment is clipped to the band around this row, so a diagonal costs its length and not its area.
        entry_x, exit_x = x0, x1
        if abs(dy) > 1:
            entry_x = x0 + dx * min(max((row - outer_radius - y0) / dy, 0.0), 1.0)
            exit_x = x0 + dx * min(max((row + outer_radius - y0) / dy, 0.0), 1.0)
        left, right = _get_pixel_range(min(entry_x, exit_x), max(entry_x, exit_x), radius, size)
        for column in range(left, right):
            px, py = column - x0, row - y0
            projection = min(max((px * dx + py * dy) * inverse_squared_length, 0.0), 1.0)
            distance = np.sqrt((px - projection * dx) ** 2 + (py - projection * dy) ** 2)
            intensity = np.uint8(min(max(outer_radius - distance, 0.0), 1.0) * 255 + 0.5)
            image[row * size + column] = max(image[row * size + column], intensity)
