"""Random distortions of strokes, for data augmentation. A `strength` of 0 changes nothing."""

import numpy as np

from pipeline.drawing import Floats, Indices, Ink, concat_ranges

MEAN_BLOCK_STROKES = 40  # the mean length of the blocks of consecutive strokes that `augment_page` shuffles

# Each triple is the rotation in radians, the log of the stretch, and the shear.
SKETCH_STDS = (0.12, 0.12, 0.1)
PAGE_STDS = (0.08, 0.15, 0.15)
UPRIGHT_LIMITS = (0.05, 0.1, 0.05)  # the maxima with `rotate=False`: a vertical line tilts by at most 6 degrees


def _sample_transform(rng: np.random.Generator, strength: float, stds: tuple[float, ...], rotate: bool) -> Floats:
    """Return a random 2 x 2 matrix, with the standard deviations `stds` if `rotate`, else within `UPRIGHT_LIMITS`."""
    limits = strength * np.array(UPRIGHT_LIMITS)
    values = rng.normal(0, strength * np.array(stds) if rotate else limits / 2)
    angle, stretch, shear = values if rotate else values.clip(-limits, limits)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return rotation @ np.array([[np.exp(stretch), shear], [0, 1]])


def augment_sketch(
    ink: Ink, strength: float, rng: np.random.Generator, mirror: bool = False, rotate: bool = True
) -> Ink:
    """Return a copy of `ink` that is rotated, sheared and stretched, with each stroke shifted.

    `mirror` flips it horizontally. Without `rotate`, it stays nearly upright.
    """
    if not strength:
        return ink
    flip = np.diag([1 - 2.0 * mirror, 1.0])
    points = _sample_transform(rng, strength, SKETCH_STDS, rotate) @ flip @ ink.points[:2]
    shifts = rng.normal(0, 0.008 * strength * np.ptp(points, axis=1).max(), (2, ink.n_strokes))
    return Ink(points + np.repeat(shifts, np.diff(ink.offsets), axis=1), ink.offsets)


def augment_page(ink: Ink, strength: float, rng: np.random.Generator, rotate: bool = True) -> tuple[Ink, Indices]:
    """Return a distorted copy of the page with its strokes reordered, and the original index of each new stroke."""
    if not strength:
        return ink, np.arange(ink.n_strokes)
    points, order = _reorder_strokes(ink, strength, rng, rotate)
    lengths = np.diff(ink.offsets)[order]
    starts = lengths.cumsum() - lengths
    ends = starts + lengths - 1

    height = np.median(np.maximum.reduceat(points[1], starts) - np.minimum.reduceat(points[1], starts))
    points[:2] += np.repeat(rng.normal(0, 0.04 * strength * height, (2, ink.n_strokes)), lengths, axis=1)
    points[:2] = _sample_transform(rng, strength, PAGE_STDS, rotate) @ points[:2]

    keep_mask = rng.random(int(lengths.sum())) >= rng.uniform(-0.3, 0.3) * strength  # simulates lower sampling rates
    keep_mask[starts] = keep_mask[ends] = True
    return Ink(points[:, keep_mask], np.r_[0, keep_mask.cumsum()[ends]]), order


def _reorder_strokes(ink: Ink, strength: float, rng: np.random.Generator, reverse: bool) -> tuple[Floats, Indices]:
    """Shuffle blocks of strokes, and with `reverse` reverse some strokes. Return the points and the stroke order."""
    block_starts = np.flatnonzero(rng.random(ink.n_strokes) < strength / MEAN_BLOCK_STROKES)
    blocks = np.split(np.arange(ink.n_strokes), block_starts)
    order = np.concatenate([blocks[block] for block in rng.permutation(len(blocks))])
    starts = ink.offsets[order]
    lengths = np.diff(ink.offsets)[order]
    forward = concat_ranges(starts, lengths)
    backward = np.repeat(2 * starts + lengths - 1, lengths) - forward
    is_reversed = np.repeat(rng.random(ink.n_strokes) < 0.1 * strength * reverse, lengths)
    points = ink.points[:, np.where(is_reversed, backward, forward)]
    if len(points) == 3:
        # Each point keeps its interval from the previous point, so each stroke keeps the pause that precedes it.
        points[2] = np.diff(ink.points[2], prepend=0)[forward].cumsum() * np.exp(rng.normal(0, 0.15 * strength))
    return points, order
