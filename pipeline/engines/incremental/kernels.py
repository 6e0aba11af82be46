"""The incremental engine's kernels for resampling, activations and max pooling.

Their innermost loops run over channels and use unsigned indices, so that LLVM vectorises them without bounds logic.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pipeline.drawing import Indices
from pipeline.engines.incremental.graph import (
    GELU,
    HARDSWISH,
    PIECEWISE_LINEAR,
    SIGMOID,
    SILU,
    Activation,
    Float32Array,
)
from pipeline.engines.incremental.sparse import SlotMap, SparseRows

BoolArray = NDArray[np.bool_]
_kernel = njit(cache=True, nogil=True, fastmath={"nnan", "nsz", "contract"}, error_model="numpy")


class PackedResampling(NamedTuple):
    """A `Resampling` for the kernels. Input i along an axis affects the outputs `spans[i, 0]` to `spans[i, 1]`."""

    y_matrix: Float32Array
    y_spans: Indices
    x_matrix: Float32Array
    x_spans: Indices
    scale: Float32Array
    first_channel: int


class MapState(NamedTuple):
    """A feature map whose `values` equal `initial` wherever `changed` is false, which makes a reset cheap."""

    initial: Float32Array  # [y, x, channel]
    values: Float32Array
    changed: BoolArray


@_kernel
def mark_targets(rows: SparseRows, resampling: PackedResampling, slots: SlotMap) -> None:
    """Set `slots` to 0 at the positions that `rows` affect."""
    for row in range(len(rows.positions)):
        frame, y, x = rows.positions[row, 0], rows.positions[row, 1], rows.positions[row, 2]
        for target_y in range(resampling.y_spans[y, 0], resampling.y_spans[y, 1]):
            for target_x in range(resampling.x_spans[x, 0], resampling.x_spans[x, 1]):
                slots[frame, target_y, target_x] = 0


@_kernel
def resample_rows(rows: SparseRows, resampling: PackedResampling, slots: SlotMap, out: Float32Array) -> None:
    """Add the resampled `rows` to the rows of `out` that `slots` gives."""
    values, scale, first = rows.values, resampling.scale, np.uint64(resampling.first_channel)
    for row in range(len(values)):
        frame, y, x = rows.positions[row, 0], rows.positions[row, 1], rows.positions[row, 2]
        for target_y in range(resampling.y_spans[y, 0], resampling.y_spans[y, 1]):
            for target_x in range(resampling.x_spans[x, 0], resampling.x_spans[x, 1]):
                slot, weight = (
                    np.uint64(slots[frame, target_y, target_x]),
                    resampling.y_matrix[target_y, y] * resampling.x_matrix[target_x, x],
                )
                if values.shape[1] == 1:
                    for channel in range(np.uint64(len(scale))):
                        out[slot, first + channel] += weight * scale[channel] * values[row, 0]
                else:
                    for channel in range(np.uint64(len(scale))):
                        out[slot, first + channel] += weight * scale[channel] * values[row, channel]


@_kernel
def assign_slots(slots: SlotMap) -> int:
    """Number the marked positions of `slots` consecutively, and return their count."""
    flat, count = slots.ravel(), 0
    for index in range(len(flat)):
        is_marked = flat[index] >= 0
        flat[index] = count if is_marked else -1
        count += is_marked
    return count


@_kernel
def _reset_state(state: MapState) -> None:
    initial, values, changed = state
    for y in range(len(changed)):
        for x in range(changed.shape[1]):
            if changed[y, x]:
                changed[y, x] = False
                for channel in range(initial.shape[2]):
                    values[y, x, channel] = initial[y, x, channel]


@njit(inline="always")
def _apply_piecewise_linear(value: float, slope: float, low: float, high: float) -> float:
    return min(max(value * slope if value < 0 else value, low), high)


@_kernel
def _apply_smooth_activation(kind: int, values: Float32Array) -> None:
    for channel, value in enumerate(values):
        if kind == GELU:
            values[channel] = value * (1 + math.erf(value / math.sqrt(2))) / 2
        elif kind == HARDSWISH:
            values[channel] = value * min(max(value + 3, 0), 6) / 6
        elif kind in (SILU, SIGMOID):
            values[channel] = (value if kind == SILU else 1) / (1 + math.exp(-value))
        else:
            values[channel] = math.tanh(value)


@_kernel
def apply_activation(
    resets: BoolArray,
    is_full: bool,
    activation: Activation,
    slots: SlotMap,
    increments: Float32Array,
    state: MapState,
    out: SparseRows,
) -> int:
    """Add `increments` to the sums frame by frame, and zero them. Return the number of rows written to `out`.

    `out` receives the changes of the outputs, or with `is_full` the outputs. The activation must be piecewise linear
    and without pooling, so that the previous outputs can be recomputed from the previous sums.
    """
    sums, (rows, positions), zero, count = state.values, out, np.float32(0), 0
    slope, low, high = np.float32(activation.slope), np.float32(activation.low), np.float32(activation.high)
    previous_weight, discard_slot = np.float32(not is_full), np.uint64(len(increments) - 1)
    increments[discard_slot] = zero
    for frame in range(len(slots)):
        if resets[frame]:
            _reset_state(state)
        for y in range(slots.shape[1]):
            for x in range(slots.shape[2]):
                if slots[frame, y, x] < 0 and not is_full:
                    continue
                slot = np.uint64(slots[frame, y, x]) if slots[frame, y, x] >= 0 else discard_slot
                row, is_changed, state.changed[y, x] = np.uint64(count), False, True
                for channel in range(sums.shape[2]):
                    before = sums[y, x, channel]
                    after = sums[y, x, channel] = before + increments[slot, channel]
                    change = _apply_piecewise_linear(
                        after, slope, low, high
                    ) - previous_weight * _apply_piecewise_linear(before, slope, low, high)
                    rows[row, channel], increments[slot, channel] = change, zero
                    is_changed |= change != zero
                positions[row, 0], positions[row, 1], positions[row, 2] = frame, y, x
                count += is_changed
    return count


@_kernel
def pool_and_activate(
    resets: BoolArray,
    is_full: bool,
    activation: Activation,
    slots: SlotMap,
    increments: Float32Array,
    state: MapState,
    out: SparseRows,
    windows: tuple[Indices, Indices],
    output_state: MapState,
) -> int:
    """Like `apply_activation`, but take the maximum over each of `windows` first, and support any activation.

    `output_state` holds the previous outputs. Only windows that contain a changed position are recomputed.
    """
    sums, outputs, (rows, positions), (y_windows, x_windows) = state.values, output_state.values, out, windows
    slope, low, high = np.float32(activation.slope), np.float32(activation.low), np.float32(activation.high)
    channels, zero, previous_weight, count = sums.shape[2], np.float32(0), np.float32(not is_full), 0
    maxima, touched = np.empty(channels, np.float32), np.empty(slots.shape[2], np.bool_)
    for frame in range(len(slots)):
        if resets[frame]:
            _reset_state(state)
            _reset_state(output_state)
        for y in range(slots.shape[1]):
            for x in range(slots.shape[2]):
                if slots[frame, y, x] >= 0:
                    slot, state.changed[y, x] = np.uint64(slots[frame, y, x]), True
                    for channel in range(channels):
                        sums[y, x, channel] += increments[slot, channel]
                        increments[slot, channel] = zero
        for y in range(len(y_windows)):
            top, bottom = np.uint64(y_windows[y, 0]), np.uint64(y_windows[y, 1])
            touched[:] = is_full
            for source_y in range(top, bottom):
                for x in range(len(touched)):
                    touched[x] |= slots[frame, source_y, x] >= 0
            for x in range(len(x_windows)):
                left, right, is_stale = np.uint64(x_windows[x, 0]), np.uint64(x_windows[x, 1]), False
                for source_x in range(left, right):
                    is_stale |= touched[source_x]
                if not is_stale:
                    continue
                maxima[:] = -np.inf
                for source_y in range(top, bottom):
                    for source_x in range(left, right):
                        for channel in range(channels):
                            maxima[channel] = max(maxima[channel], sums[source_y, source_x, channel])
                if activation.kind != PIECEWISE_LINEAR:
                    _apply_smooth_activation(activation.kind, maxima)
                row, is_changed, output_state.changed[y, x] = np.uint64(count), False, True
                for channel in range(channels):
                    value = _apply_piecewise_linear(maxima[channel], slope, low, high)
                    change = rows[row, channel] = value - previous_weight * outputs[y, x, channel]
                    outputs[y, x, channel] = value
                    is_changed |= change != zero
                positions[row, 0], positions[row, 1], positions[row, 2] = frame, y, x
                count += is_changed
    return count
