"""Dividing the rows of each drawing into strokes, and ordering strokes and points."""

import numpy as np

from pipeline.drawing import Floats, Indices, Mask
from pipeline.sources.tables import pen_states
from pipeline.sources.tables.pen_states import PenState
from pipeline.sources.tables.rows import DrawingRows, mark_changes
from pipeline.sources.tables.values import Vocabulary

_RESTART_FRACTION = 0.1  # time restarts if it falls below this fraction of the elapsed time; real clocks jitter less


def order_stroke_rows(group: DrawingRows, advice: str) -> None:
    """Sort rows that are strokes by their numbers. `advice` completes the error for rows of several drawings."""
    if "stroke" not in group:
        return
    numbers = group["stroke"]
    keys = np.where(group.mark_drawings(~np.isfinite(numbers)), np.arange(len(numbers)), numbers)
    is_repeated, _ = _sort_strokes(group, keys)
    group.reject(is_repeated, lambda row: f"the drawing has stroke {group['stroke'][row]:g} more than once. {advice}")


def order_point_rows(
    group: DrawingRows, stroke_names: Vocabulary | None, has_varying_columns: bool, advice: str
) -> Indices:
    """Sort rows that are points, and return the offsets of the strokes in them.

    Args:
        group: The rows. Drawings whose rows cannot be one drawing are rejected.
        stroke_names: The vocabulary of the stroke column, if there is one.
        has_varying_columns: Whether a user column varies within a drawing, and so may be a missing part of the id.
        advice: Completes the error for rows of several drawings.
    """
    is_start = group.mark_starts()
    is_same_stroke = ~is_start
    is_restart = np.zeros(len(is_start), bool)
    if stroke_names:
        is_same_stroke, is_restart = _sort_strokes(group, _get_stroke_keys(group, stroke_names))
    if "segment" in group:
        is_same_stroke &= ~mark_changes(group["segment"])

    if "point" in group and not np.isnan(group["point"]).all():
        _sort_points(group, group["point"], is_same_stroke)
        is_repeated = is_same_stroke & ~mark_changes(group["point"])
        group.reject(is_repeated, lambda row: f"point numbers restart at {group.format_position(row)}. {advice}")
    else:
        is_scattered = is_restart
        if "file_index" in group:  # rows of other drawings may be between those of a stroke
            is_scattered = is_restart | (is_same_stroke & (np.diff(group["file_index"], prepend=0) != 1))
        is_ambiguous = is_scattered if has_varying_columns else is_restart
        if "t" in group and is_scattered.any():
            is_ambiguous = _sort_by_time(group, is_same_stroke, is_restart, is_scattered)
        group.reject(
            is_ambiguous, lambda row: f"stroke numbers or time restart at {group.format_position(row)}. {advice}"
        )
    if "t" in group:
        # Numbered strokes may each have their own origin of time.
        _reject_time_restarts(group, is_same_stroke if stroke_names else ~is_start, advice)
    return np.append(np.flatnonzero(~is_same_stroke), len(is_start))


def remove_hover_rows(group: DrawingRows) -> int:
    """Remove the rows with the pen up and return their count. The new column "segment" numbers the runs of ink."""
    if "pen" in group:
        states = group["pen"]
    elif "pressure" in group and "stroke" not in group:
        # A device without a pressure sensor reports 0 throughout.
        is_hover = (group["pressure"] <= 0) & group.mark_drawings(group["pressure"] > 0)
        states = np.where(is_hover, PenState.HOVER, PenState.DOWN)
    else:
        return 0
    is_ink, is_stroke_start = pen_states.find_ink(states, group.mark_starts())
    group.rows.columns["segment"] = is_stroke_start.cumsum()
    group.filter(is_ink)
    return len(is_ink) - len(group.rows)


def _get_stroke_keys(group: DrawingRows, stroke_names: Vocabulary) -> Floats:
    """Return the sort key of each row's stroke: its number, or for a named stroke the index of its first row."""
    numbers: Floats = group["stroke"]
    if np.isfinite(numbers).all():
        return numbers
    name_codes = group["stroke_name"]
    group.reject(np.isnan(numbers) & (name_codes == 0), lambda row: f"{group.format_position(row)} has no stroke")
    # A name among numbers is an invalid cell, which would divide a stroke.
    is_invalid = np.isinf(numbers) | ((name_codes > 0) & group.mark_drawings(~np.isnan(numbers)))
    group.reject(
        is_invalid,
        lambda row: (
            f'{group.format_position(row)} has stroke = "{stroke_names.values[name_codes[row]] or numbers[row]}"'
            ", which is not a number"
        ),
    )
    _, first_rows, inverse = np.unique(group["id"] << 32 | name_codes, return_index=True, return_inverse=True)
    return np.where(np.isfinite(numbers), numbers, first_rows[inverse])


def _sort_strokes(group: DrawingRows, keys: Floats) -> tuple[Mask, Mask]:
    """Sort each drawing's rows by `keys`.

    Returns:
        For each row, whether it has the stroke of the previous row, and whether other strokes came between the two.
    """
    is_continued = ~group.mark_starts()
    if not (is_continued[1:] & (keys[1:] < keys[:-1])).any():
        return is_continued & ~mark_changes(keys), np.zeros(len(keys), bool)
    order = np.lexsort((keys, group["id"]))
    group.rows = group.rows.take(order)
    is_same_stroke = is_continued & ~mark_changes(keys[order])
    return is_same_stroke, is_same_stroke & (np.diff(order, prepend=0) != 1)


def _sort_points(group: DrawingRows, keys: Floats, is_same_stroke: Mask) -> Mask:
    """Sort each stroke's rows by `keys`, and return the rows whose key was less than the previous one."""
    is_descending = is_same_stroke & (np.diff(keys, prepend=np.nan) < 0)
    if is_descending.any():
        group.rows = group.rows.take(np.lexsort((keys, np.cumsum(~is_same_stroke))))
    return is_descending


def _sort_by_time(group: DrawingRows, is_same_stroke: Mask, is_restart: Mask, is_scattered: Mask) -> Mask:
    """Sort the points of drawings whose strokes have scattered rows. Return the rows that time cannot order.

    Other drawings keep the order of the file, because real clocks sometimes run backwards.
    """
    is_descending = _sort_points(group, np.where(group.mark_drawings(is_scattered), group["t"], 0.0), is_same_stroke)
    intervals = np.diff(group["t"], prepend=np.nan)
    is_tied = is_same_stroke & ~(intervals > 0) & group.mark_drawings(is_restart | is_descending)
    is_overlap = ~is_same_stroke & ~group.mark_starts() & (intervals < 0) & group.mark_drawings(is_restart)
    return np.asarray(is_tied | is_overlap)


def _reject_time_restarts(group: DrawingRows, is_continued: Mask, advice: str) -> None:
    t = group["t"]
    rows = np.flatnonzero(is_continued[1:] & (t[1:] < t[:-1])) + 1
    start_times = t[group.offsets[group.find_drawings(rows)]]
    elapsed = t[rows - 1] - start_times
    is_restart = np.zeros(len(t), bool)
    is_restart[rows] = (elapsed > 0) & (t[rows] - start_times < _RESTART_FRACTION * elapsed)
    group.reject(is_restart, lambda row: f"time restarts at {group.format_position(row)}. {advice}")
