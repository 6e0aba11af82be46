"""Compiled scanners for the plain numbers that nearly all files hold.

A Python object for each number would dominate a reader's time. The scanners accept only valid input that they can
convert exactly. All other input is left to the reader's own parser, which reads it or reports the error.

An index of -1 means that scanning failed. `_get_byte` returns 0 for it, so the failure propagates without branches.
"""

import numpy as np
from numba import njit, typeof

from pipeline.drawing import Floats, Indices

_MAX_BYTES = 1_000_000  # too few for a drawing to exceed the limits on strokes and points
_MAX_DIGITS = 15  # a double holds this many exactly, so one division gives the nearest value
_POWERS_OF_TEN = 10.0 ** np.arange(_MAX_DIGITS + 1)
_OPEN, _CLOSE, _COMMA, _MINUS, _POINT, _ZERO, _SPACE = b"[],-.0 "
_WHITESPACE_BITS = sum(1 << byte for byte in b" \t\n\r")
_inline = njit(forceinline=True, error_model="numpy", _nrt=False)  # reference counting would cost more than the work


@_inline
def _get_byte(text: bytes, index: int) -> int:
    return int(text[np.uint64(index)]) if np.uint64(index) < np.uint64(len(text)) else 0


@_inline
def _skip_whitespace(text: bytes, index: int) -> int:
    while _get_byte(text, index) <= _SPACE and _WHITESPACE_BITS >> _get_byte(text, index) & 1:
        index += 1
    return index


@_inline
def _scan_digits(text: bytes, index: int, total: int) -> tuple[int, int]:
    while _ZERO <= _get_byte(text, index) <= _ZERO + 9:
        total = 10 * total + _get_byte(text, index) - _ZERO
        index += 1
    return total, index


@_inline
def _scan_number(text: bytes, index: int) -> tuple[float, int]:
    """Return a JSON number without an exponent, and the index after the white space that follows it."""
    is_negative = _get_byte(text, index) == _MINUS
    start = index + is_negative
    digits, index = _scan_digits(text, start, 0)
    is_valid = index == start + 1 or (index > start and _get_byte(text, start) != _ZERO)
    value = float(digits)
    if _get_byte(text, index) == _POINT:
        fraction_start = index + 1
        start += 1  # the point is not a digit
        digits, index = _scan_digits(text, fraction_start, digits)
        value = digits / _POWERS_OF_TEN[min(index - fraction_start, _MAX_DIGITS)]
        is_valid = is_valid and index > fraction_start
    end = _skip_whitespace(text, index) if is_valid and index - start <= _MAX_DIGITS else -1
    return 0.0 - value if is_negative else value, end


@_inline
def _scan_list(text: bytes, index: int, values: Floats, count: int) -> tuple[int, int]:
    """Store `[1, 2, ...]` in `values` from `count` on. Return the index after the list, and the new count."""
    expected = _OPEN
    while _get_byte(text, index) == expected:
        values[count], index = _scan_number(text, _skip_whitespace(text, index + 1))
        count += 1
        expected = _COMMA
    return _skip_whitespace(text, index + 1) if expected == _COMMA and _get_byte(text, index) == _CLOSE else -1, count


@njit(cache=True)
def scan_lists(text: bytes, offsets: Indices) -> tuple[Floats, Indices, bool]:
    """Scan `[1, 2, ...]`, or no text, between consecutive `offsets`. Return the values, the lengths, and success."""
    values = np.empty(len(text) // 2 + 1)
    lengths = np.zeros(len(offsets) - 1, np.int64)
    count = 0
    for row in range(len(lengths)):
        if offsets[row] < offsets[row + 1]:
            end, new_count = _scan_list(text, _skip_whitespace(text, offsets[row]), values, count)
            if end != _skip_whitespace(text, offsets[row + 1]):
                return values[:0], lengths, False
            lengths[row] = new_count - count
            count = new_count
    return values[:count], lengths, True


@njit(cache=True)
def scan_drawings(
    text: bytes, starts: Indices, stops: Indices
) -> tuple[Floats, Floats, Floats, Indices, Indices, Indices]:
    """Scan `[[xs, ys], ...]` or `[[xs, ys, milliseconds], ...]` at each of `starts`, up to its stop.

    Returns:
        The arrays of an `InkBatch`, and the end of each drawing. One that fails has no strokes, and ends at -1.
    """
    capacity = len(text) // 2 + 1  # of each of x, y and t; pages that are never written take no memory
    values = np.empty(3 * capacity)
    stroke_offsets = np.empty(len(text) // 8 + 2, np.int64)
    drawing_offsets = np.zeros(len(starts) + 1, np.int64)
    ends = np.full(len(starts), -1)
    stroke_offsets[0] = 0
    for drawing in range(len(starts)):
        stroke_count = drawing_offsets[drawing]
        expected_rows = 0
        index = _skip_whitespace(text, starts[drawing])
        stroke_prefix = _OPEN
        while _get_byte(text, index) == stroke_prefix:
            index = _skip_whitespace(text, index + 1)
            row_prefix = _OPEN
            row_count = 0
            stroke_stop = 0
            while row_count < 3 and _get_byte(text, index) == row_prefix:
                row_start = row_count * capacity + stroke_offsets[stroke_count]
                index, row_stop = _scan_list(text, _skip_whitespace(text, index + 1), values, row_start)
                index = -1 if row_count and row_stop - row_count * capacity != stroke_stop else index
                stroke_stop = row_stop - row_count * capacity
                row_count += 1
                row_prefix = _COMMA
            expected_rows = expected_rows or row_count
            if _get_byte(text, index) != _CLOSE or row_count != expected_rows or row_count < 2:
                index = -1
            else:
                stroke_count += 1
                stroke_offsets[stroke_count] = stroke_stop
                index = _skip_whitespace(text, index + 1)
                stroke_prefix = _COMMA
        drawing_offsets[drawing + 1] = drawing_offsets[drawing]
        if (
            _get_byte(text, index) == _CLOSE
            and expected_rows
            and index < min(stops[drawing], starts[drawing] + _MAX_BYTES)
        ):
            drawing_offsets[drawing + 1] = stroke_count
            ends[drawing] = index + 1
            first = 2 * capacity + stroke_offsets[drawing_offsets[drawing]]
            for point in range(2 * capacity + stroke_offsets[stroke_count] - 1, first - 1, -1):
                values[point] = (values[point] - values[first]) / 1000 if expected_rows == 3 else np.nan
    point_count = stroke_offsets[drawing_offsets[-1]]
    x = values[:point_count]
    y = values[capacity : capacity + point_count]
    t = values[2 * capacity : 2 * capacity + point_count]
    return x, y, t, stroke_offsets[: drawing_offsets[-1] + 1], drawing_offsets, ends


@njit(cache=True)
def _scan_trace(text: bytes, channel_count: int) -> Floats:
    """Return InkML's `1 2, 3 4, ...` as [channel, point], or no points if `text` is anything else."""
    values = np.empty(len(text) // 2 + channel_count)
    count = 0
    index = _skip_whitespace(text, 0)
    while index < len(text):
        for channel in range(channel_count):
            values[count], index = _scan_number(text, index)
            count += 1
            is_point_end = index == len(text) or _get_byte(text, index) == _COMMA
            if not (is_point_end if channel == channel_count - 1 else 0 < _get_byte(text, index - 1) <= _SPACE):
                return np.empty((channel_count, 0))
        index = _skip_whitespace(text, index + 1)
    return values[:count].reshape(-1, channel_count).T.copy()


# Calling the compiled function directly avoids inferring the type of `bytes`, which would add a third to each call.
scan_trace = _scan_trace.compile((typeof(b""), typeof(0)))
