"""Converts photographs or screenshots of a growing drawing to frames that match the rasteriser's."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from scipy import ndimage

from pipeline.errors import SourceError
from pipeline.render.canvas import Canvas

EXTENSIONS = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
MAX_IMAGE_SIZE = 1024  # larger images are downscaled first
MIN_CONTRAST = 0.2  # of a line against its background


def list_images(directory: Path) -> list[Path]:
    """Return the image files in `directory` in natural order, in which frame10 follows frame9."""
    paths = [path for path in directory.iterdir() if path.suffix.lower() in EXTENSIONS and path.name[0] != "."]
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(24), path.name.lower()))


def load_frames(paths: Sequence[Path], canvas: Canvas) -> np.ndarray:
    """Return the intensities of the images at `paths` as [frame, y, x]. Blank images are skipped."""
    images = [_read_grayscale(path) for path in paths]
    for path, image in zip(paths, images, strict=True):
        if image.shape != images[-1].shape:
            raise SourceError(f"{path}: its shape differs from that of {paths[-1].name}; all images must have one size")
    if _matches_canvas(images[-1], canvas):
        return 255 - np.stack([image for image in images if image.min() < 255])
    masks = [mask for mask in map(_segment_lines, images) if mask.any()]
    if not masks:
        raise SourceError(f"{paths[-1].parent}: the images show no dark lines on a light background")
    return np.stack([_render_mask(mask, mask if canvas.fit == "prefix" else masks[-1], canvas) for mask in masks])


def _read_grayscale(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
    except (UnidentifiedImageError, Image.DecompressionBombError, OSError) as error:
        raise SourceError(f"{path}: not a readable image ({error})") from None
    image = (image.point(lambda value: value / 256) if image.mode.startswith("I;16") else image).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("L")
    if max(image.size) > MAX_IMAGE_SIZE:
        image = ImageOps.contain(image, (MAX_IMAGE_SIZE,) * 2, Image.Resampling.BOX)
    return np.asarray(image)


def _matches_canvas(image: np.ndarray, canvas: Canvas) -> bool:
    """Return whether `image` is already centred and scaled on pure white, like the results of `Store.images`."""
    rows, columns = np.nonzero(image < 255)
    if image.shape != (canvas.size,) * 2 or not len(rows):
        return False
    is_centered = all(abs(axis.min() + axis.max() + 1 - canvas.size) <= 2 for axis in (rows, columns))
    extent = int(max(np.ptp(rows), np.ptp(columns)))
    return is_centered and abs(extent - canvas.span * canvas.size - canvas.line_width) <= 2


def _segment_lines(image: np.ndarray) -> np.ndarray:
    """Return the mask of the pixels that belong to lines."""
    # A morphological closing estimates the background, so shadows and other large dark areas have no contrast.
    smoothed = ndimage.gaussian_filter(image.astype(np.float32), 0.7)
    contrast = 1 - smoothed / np.maximum(ndimage.grey_closing(smoothed, max(image.shape) // 12 + 3), 32)
    mask = (contrast > max(MIN_CONTRAST, contrast.max() / 2.5)) & (ndimage.maximum_filter(smoothed, 31) > 64)
    components, _ = ndimage.label(mask, np.ones((3, 3)))
    return mask & (np.bincount(components.ravel())[components] > 3)


def _render_mask(mask: np.ndarray, reference: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Return the intensities of `mask`, fitted to the bounding box of `reference`, with the canvas's line width."""
    margin = max(mask.shape) // 8
    mask = np.pad(mask, margin)
    reference = np.pad(reference, margin)
    # A thin line's area is its radius times its perimeter. Counting pixel edges overestimates that by 4 / pi.
    perimeter = (np.diff(reference, axis=0).sum() + np.diff(reference, axis=1).sum()) * np.pi / 4
    radius = reference.sum() / perimeter
    rows, columns = np.nonzero(reference)
    extent = max(np.ptp(rows) + 1 - 2 * radius, np.ptp(columns) + 1 - 2 * radius, 4 * radius)
    scale = extent / (canvas.span * canvas.size)
    corner = [(axis.min() + axis.max() - scale * (canvas.size - 1)) / 2 for axis in (rows, columns)]
    to_edge = np.where(mask, 0.5 - ndimage.distance_transform_edt(mask), ndimage.distance_transform_edt(~mask) - 0.5)
    to_center = ndimage.affine_transform(to_edge + radius, [scale] * 2, corner, (canvas.size,) * 2, order=1, cval=1e9)
    return (np.clip(canvas.line_width / 2 + 0.5 - to_center / scale, 0, 1) * 255).round().astype(np.uint8)
