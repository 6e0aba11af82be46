"""The pen's path, including pen-up moves, fitted to a square and resampled into segments of equal length.

Every value is a continuous function of the points, so that an exported model agrees despite its lower precision.
"""

import torch
from torch import Tensor

# A segment's features: x, y, its direction (2), its pen-up fraction, its pen lifts, and the length of the path.
FEATURE_COUNT = 7
POSITION = slice(0, 2)
PEN_UP_FRACTION = slice(4, 5)
PATH_LENGTH = slice(6, 7)

# A pen-up move counts for less than ink of the same length, but even a short one counts.
PEN_UP_WEIGHT = 0.3
MIN_PEN_UP_LENGTH = 0.05


def resample_paths(
    points: Tensor, stroke: Tensor, drawing: Tensor, first_indices: Tensor, last_indices: Tensor, segment_count: int
) -> Tensor:
    """Return the features [drawing, segment, feature] of concatenated drawings.

    Args:
        points: [point, 2].
        stroke: The stroke index of each point.
        drawing: The drawing index of each point.
        first_indices: The index of each drawing's first point.
        last_indices: The index of each drawing's last point.
        segment_count: The number of segments in each drawing.
    """
    positions = _fit_to_square(points, drawing, first_indices)
    previous = (torch.arange(points.shape[0]) - 1).clamp(min=0)
    lifts = (stroke != stroke[previous]).to(positions.dtype)
    distances = (positions - positions[previous]).square().sum(1).sqrt()
    lengths = torch.where(lifts > 0, PEN_UP_WEIGHT * distances + MIN_PEN_UP_LENGTH, distances)
    arc_lengths = lengths.cumsum(0)
    values = torch.cat([positions, torch.stack([(lengths * lifts).cumsum(0), lifts.cumsum(0)], 1)], 1)

    first = first_indices[:, None]
    last = last_indices[:, None]
    path_lengths = arc_lengths[last] - arc_lengths[first]
    boundaries = arc_lengths[first] + path_lengths * torch.linspace(0, 1, segment_count + 1, dtype=positions.dtype)
    left = torch.minimum(torch.maximum(_search_sorted(arc_lengths, boundaries) - 1, first), last)
    right = torch.minimum(left + 1, last)
    fractions = (boundaries - arc_lengths[left]) / (arc_lengths[right] - arc_lengths[left]).clamp(min=1e-9)
    endpoints = values[left] + fractions.clamp(0, 1)[..., None] * (values[right] - values[left])
    return _compute_segment_features(endpoints, path_lengths[..., None], segment_count)


def _fit_to_square(points: Tensor, drawing: Tensor, first_indices: Tensor) -> Tensor:
    """Centre each drawing in the square from -1 to 1."""
    if len(first_indices) == 1:  # as in an export, where scatter_reduce would make ONNX Runtime log shape warnings
        low = points.amin(0, keepdim=True)
        extent = points.amax(0, keepdim=True) - low
    else:
        index = drawing[:, None].expand_as(points)
        low = points[first_indices].scatter_reduce(0, index, points, "amin")
        extent = points[first_indices].scatter_reduce(0, index, points, "amax") - low
    side = extent.amax(1, keepdim=True).clamp(min=1e-30)
    return (2 * (points - low[drawing]) - extent[drawing]) / side[drawing]


def _compute_segment_features(endpoints: Tensor, path_lengths: Tensor, segment_count: int) -> Tensor:
    """`endpoints` has x, y, and the cumulative pen-up length and pen lifts, at each segment boundary."""
    deltas = endpoints[:, 1:] - endpoints[:, :-1]
    segment_lengths = path_lengths / segment_count + 1e-6
    directions = deltas[..., :2] / (deltas[..., :2].square().sum(2, keepdim=True).sqrt() + 0.1 * segment_lengths)
    log_lengths = (path_lengths / 8).log1p().expand_as(deltas[..., 3:])
    midpoints = endpoints[:, :-1, :2] + deltas[..., :2] / 2
    return torch.cat(
        [midpoints, directions, deltas[..., 2:3] / segment_lengths, deltas[..., 3:], log_lengths], 2
    ).float()


def _search_sorted(arc_lengths: Tensor, boundaries: Tensor) -> Tensor:
    """Count the points up to each of `boundaries`. ONNX has no binary search."""
    if torch.onnx.is_in_onnx_export():
        return (arc_lengths <= boundaries[..., None]).long().sum(2)
    return torch.searchsorted(arc_lengths, boundaries, right=True)
