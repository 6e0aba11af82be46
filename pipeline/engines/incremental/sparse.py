"""Sparse convolution of changes, which takes nearly all of the incremental engine's time.

Each changed position is a row of channels. Its non-zero values, times the weights of each tap (kernel element), are
added to the positions that it affects. Loading weights costs more than the arithmetic, so the loops are blocked:

    phase                  positions with equal (y, x) modulo the stride, which use the same taps
      batch of rows        at most ROW_BATCH_SIZE; their inputs and sums stay in L2
        panel              the weights of one tap for PANEL_WIDTH output channels
          block            BLOCK_INPUTS input channels of the panel; it stays in L1 while the next is prefetched
            group of rows  GROUP_SIZE rows, whose sums stay in vector registers (`accumulate_group`)

The order of a frame's additions does not depend on the other frames in its batch, so neither does its rounding.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pipeline.drawing import Indices
from pipeline.engines.incremental.graph import Convolution, Float32Array
from pipeline.engines.incremental.vectors import (
    CACHE_LINE_VALUES,
    GROUP_SIZE,
    MASK_WIDTH,
    PANEL_WIDTH,
    accumulate_group,
    compute_nonzero_mask,
    count_trailing_zeros,
    prefetch_panel,
)

SlotMap = NDArray[np.int32]  # [frame, y, x]: the row of a buffer that holds each position's sums, or -1

ROW_BATCH_SIZE = 512  # their inputs and sums stay in L2
BLOCK_INPUTS = 2 * MASK_WIDTH  # inputs, whose 32 KB of weights stay in L1


class SparseRows(NamedTuple):
    """The data that one stage passes to the next for a batch of frames: its non-zero positions, sorted by frame."""

    values: Float32Array  # [row, channel], followed by `MASK_WIDTH` values of padding
    positions: NDArray[np.int32]  # [row, frame or y or x]


class PackedConvolution(NamedTuple):
    """A convolution's weights in panels, sorted by phase."""

    panels: Float32Array  # [panel, input, PANEL_WIDTH]
    taps: Indices  # of each panel
    channels: Indices  # of each panel's first output
    offsets: Indices  # [tap, y or x]: from a position divided by the stride, to the one that the tap adds to
    bounds: Indices  # [phase + 1, tap or panel]: where each phase starts
    stride: Indices


def allocate_aligned(*shape: int) -> Float32Array:
    """Return zeros that start on a cache line, followed by `MASK_WIDTH` values of padding for vector loads."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + CACHE_LINE_VALUES + MASK_WIDTH, np.float32)
    padding = -buffer.ctypes.data % 64 // 4
    return buffer[padding : padding + size].reshape(shape)


def pack_convolution(term: Convolution, weight: Float32Array, channels: int) -> PackedConvolution:
    """Fold the scales of `term` into `weight`, and arrange it in order of use. The source has `channels` channels."""
    tap_shifts = [np.array(term.padding) - np.multiply(tap, term.dilation) for tap in np.ndindex(*term.kernel)]
    phases = np.ravel_multi_index((-np.array(tap_shifts) % term.stride).T, term.stride)
    order = np.argsort(phases, kind="stable")
    tiles = -(-len(weight) // PANEL_WIDTH)
    tap_bounds = np.searchsorted(phases[order], np.arange(np.prod(term.stride) + 1))
    # Each tile of output channels passes through all taps of a phase before the next, to limit the working set.
    pairs = np.array(list(product(range(len(order)), range(tiles))))
    pairs = pairs[np.lexsort((pairs[:, 1], phases[order][pairs[:, 0]]))]
    panels = allocate_aligned(len(pairs), channels, PANEL_WIDTH)
    for tile in range(tiles):
        outputs = slice(tile * PANEL_WIDTH, (tile + 1) * PANEL_WIDTH)
        tile_weights = weight[outputs].reshape(-1, len(term.input_scale), len(order))
        if (term.scale != 1).any() or (term.input_scale != 1).any():
            tile_weights = tile_weights * term.scale[outputs, None, None] * term.input_scale[:, None]
        tile_weights = tile_weights if channels == tile_weights.shape[1] else tile_weights.sum(1, keepdims=True)
        for panel, tap in zip(np.flatnonzero(pairs[:, 1] == tile), order, strict=True):
            panels[panel, :, : len(tile_weights)] = tile_weights[:, :, tap].T
    offsets = -(-np.array(tap_shifts)[order] // term.stride)
    bounds = np.stack([tap_bounds, tap_bounds * tiles], axis=1)
    return PackedConvolution(
        panels,
        pairs[:, 0].copy(),
        term.first_channel + pairs[:, 1] * PANEL_WIDTH,
        offsets,
        bounds,
        np.array(term.stride),
    )


@njit(cache=True, nogil=True)
def mark_targets(rows: SparseRows, packed: PackedConvolution, slots: SlotMap) -> None:
    """Set `slots` to 0 at the positions that `rows` affect."""
    height, width, (stride_y, stride_x) = slots.shape[1], slots.shape[2], packed.stride
    for row in range(len(rows.positions)):
        frame, y, x = rows.positions[row, 0], rows.positions[row, 1], rows.positions[row, 2]
        phase, y, x = y % stride_y * stride_x + x % stride_x, y // stride_y, x // stride_x
        for tap in range(packed.bounds[phase, 0], packed.bounds[phase + 1, 0]):
            target_y, target_x = np.uint64(y + packed.offsets[tap, 0]), np.uint64(x + packed.offsets[tap, 1])
            if target_y < height and target_x < width:
                slots[np.uint64(frame), target_y, target_x] = 0


@njit(cache=True, nogil=True)
def convolve_rows(rows: SparseRows, packed: PackedConvolution, slots: SlotMap, out: Float32Array) -> None:
    """Add the products of `rows` to the rows of `out` that `slots` gives. Its last row takes those outside the map."""
    positions, (stride_y, stride_x) = rows.positions, packed.stride
    phases = positions[:, 1] % stride_y * stride_x + positions[:, 2] % stride_x
    ends = np.bincount(phases, minlength=stride_y * stride_x).cumsum()
    order = np.empty(len(positions), np.int64)
    for row in range(len(positions) - 1, -1, -1):  # a counting sort by phase, which turns `ends` into starts
        ends[phases[row]] -= 1
        order[ends[phases[row]]] = row
    for phase, start in enumerate(ends):
        end = ends[phase + 1] if phase + 1 < len(ends) else len(order)
        while start < end:
            stop = min(start + ROW_BATCH_SIZE, end)
            # A batch ends between frames, or at a fixed offset within one, which fixes each frame's order of additions.
            if stop < end and positions[order[stop], 0] != positions[order[start], 0]:
                while positions[order[stop], 0] == positions[order[stop - 1], 0]:
                    stop -= 1
            _add_products(rows, order[start:stop], packed, phase, slots, out)
            start = stop


@njit(cache=True)
def _find_targets(
    positions: NDArray[np.int32], groups: Indices, packed: PackedConvolution, phase: int, slots: SlotMap
) -> SlotMap:
    """Return the slot to which each row adds, or -1, as [tap of the phase, group, member]."""
    offsets = packed.offsets[packed.bounds[phase, 0] : packed.bounds[phase + 1, 0]]
    targets, (_, height, width) = np.full((len(offsets), len(groups), GROUP_SIZE), -1, np.int32), slots.shape
    for group in range(len(groups)):
        for member in range(GROUP_SIZE):
            row = groups[group, member]
            if row < 0:
                continue
            frame, y, x = (
                np.uint64(positions[row, 0]),
                positions[row, 1] // packed.stride[0],
                positions[row, 2] // packed.stride[1],
            )
            for tap in range(len(offsets)):
                target_y, target_x = np.uint64(y + offsets[tap, 0]), np.uint64(x + offsets[tap, 1])
                if target_y < height and target_x < width:
                    targets[tap, group, member] = slots[frame, target_y, target_x]
    return targets


@njit(cache=True)
def _compress_columns(values: Float32Array, groups: Indices) -> tuple[Indices, NDArray[np.uint16], Float32Array]:
    """Compress the input channels in which any row of a group is non-zero, as in the CSR format.

    Return the start of the entries of each [block, group], each entry's weight offset in its block, and its values.
    """
    inputs, flat, count = values.shape[1], values.reshape(-1), np.uint64(0)
    bounds, starts = np.empty((-(-inputs // BLOCK_INPUTS), len(groups) + 1), np.int64), np.empty(GROUP_SIZE, np.uint64)
    columns, factors = (
        np.empty(len(groups) * inputs, np.uint16),
        np.empty((len(groups) * inputs, GROUP_SIZE), np.float32),
    )
    for block in range(len(bounds)):
        bounds[block, 0] = count
        for group in range(len(groups)):
            for first_input in range(block * BLOCK_INPUTS, min((block + 1) * BLOCK_INPUTS, inputs), MASK_WIDTH):
                mask = np.uint64(0)
                for member in range(GROUP_SIZE):
                    starts[member] = max(groups[group, member], groups[group, 0]) * inputs + first_input
                    mask |= compute_nonzero_mask(values, starts[member])
                mask &= ~np.uint64(0) >> np.uint64(max(first_input + MASK_WIDTH - inputs, 0))
                while mask:
                    column = count_trailing_zeros(mask)
                    columns[count] = (np.uint64(first_input % BLOCK_INPUTS) + column) * np.uint64(PANEL_WIDTH)
                    for member in range(GROUP_SIZE):
                        factors[count, member] = flat[starts[member] + column]
                    mask, count = mask & (mask - np.uint64(1)), count + np.uint64(1)
            bounds[block, group + 1] = count
    return bounds, columns, factors


@njit(cache=True)
def _add_products(
    rows: SparseRows, row_indices: Indices, packed: PackedConvolution, phase: int, slots: SlotMap, out: Float32Array
) -> None:
    """Add the products of the rows `row_indices`, which all have `phase`, to `out`."""
    (first_tap, first_panel), stop_panel = packed.bounds[phase], packed.bounds[phase + 1, 1]
    panels, inputs, width, discard_slot = packed.panels, rows.values.shape[1], out.shape[1], len(out) - 1
    groups = np.full((-(-len(row_indices) // GROUP_SIZE), GROUP_SIZE), -1)
    groups.reshape(-1)[: len(row_indices)] = row_indices
    targets = _find_targets(rows.positions, groups, packed, phase, slots)
    out_offsets = np.empty(GROUP_SIZE, np.int64)
    bounds, columns, factors = _compress_columns(rows.values, groups)
    for panel in range(first_panel, stop_panel):
        tap, channel = np.uint64(packed.taps[panel] - first_tap), packed.channels[panel]
        for block in range(len(bounds)):
            start, size = (
                (panel * inputs + block * BLOCK_INPUTS) * PANEL_WIDTH,
                min(BLOCK_INPUTS, inputs - block * BLOCK_INPUTS) * PANEL_WIDTH,
            )
            for group in range(len(groups)):
                if group * PANEL_WIDTH < size:
                    prefetch_panel(panels, start + size + group * PANEL_WIDTH)
                has_target = False
                for member in range(GROUP_SIZE):
                    slot = targets[tap, group, member]
                    has_target |= slot >= 0
                    out_offsets[member] = (slot if slot >= 0 else discard_slot) * width + channel
                if has_target:
                    accumulate_group(
                        panels,
                        start,
                        columns,
                        factors,
                        bounds[block, group],
                        bounds[block, group + 1],
                        out,
                        out_offsets,
                    )
