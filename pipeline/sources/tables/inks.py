"""Building ink from the columns of a table. Time keeps the unit of its column."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from pipeline.drawing import CHANNELS, Floats, Indices, InkBatch, Mask, compute_offsets, concat_ranges
from pipeline.errors import BadRecord
from pipeline.sources import fields
from pipeline.sources.batches import RecordBatch, validate_inks
from pipeline.sources.options import StrokeLayout
from pipeline.sources.parsing import json_strokes
from pipeline.sources.records import ReadContext
from pipeline.sources.tables import values
from pipeline.sources.tables.rows import DrawingRows, Rows
from pipeline.sources.tables.values import NumberLists


def build_from_points(group: DrawingRows, stroke_offsets: Indices, context: ReadContext) -> InkBatch:
    """Return the ink of rows that are points, in strokes that start at `stroke_offsets`."""
    for axis in "xy":
        group.reject(np.isnan(group[axis]), lambda row, axis=axis: f"{group.format_position(row)} has no {axis}")  # type: ignore[misc]
    t = group["t"] if "t" in group else np.empty(0)
    channels = {name: group[name] for name in CHANNELS if name in group}
    inks = InkBatch(group["x"], group["y"], t, stroke_offsets, np.searchsorted(stroke_offsets, group.offsets), channels)
    return validate_inks(inks, _mark_timed(group, np.isnan(t) if "t" in group else None, context), group.errors)


def build_from_strokes(group: DrawingRows, context: ReadContext) -> InkBatch:
    """Return the ink of rows that are strokes."""
    x: NumberLists = group["x"]
    group.reject(x.is_null | group["y"].is_null, lambda row: f"{group.format_position(row)} has no x or no y")

    def align_to_x(role: str) -> Floats:
        lists: NumberLists = group[role]
        is_aligned = lists.lengths == x.lengths
        if is_aligned.all():
            return lists.values

        def describe(row: int) -> str:
            number = row - group.offsets[group.find_drawings(row)] + 1
            return f"stroke {number} has {x.lengths[row]} x values but {lists.lengths[row]} {role} values"

        group.reject(~is_aligned & ~lists.is_null, describe)
        aligned = np.full(len(x.values), np.nan)
        aligned[np.repeat(is_aligned, x.lengths)] = lists.values[np.repeat(is_aligned, lists.lengths)]
        return aligned

    y = align_to_x("y")
    t = align_to_x("t") if "t" in group else np.empty(0)
    channels = {name: align_to_x(name) for name in CHANNELS if name in group and not group[name].is_null.all()}
    inks = InkBatch(x.values, y, t, compute_offsets(x.lengths), group.offsets, channels)
    return validate_inks(inks, _mark_timed(group, group["t"].is_null if "t" in group else None, context), group.errors)


def _mark_timed(group: DrawingRows, is_missing: Mask | None, context: ReadContext) -> Mask:
    """Return for each drawing whether all its rows have time. `is_missing` is None without a time column."""
    row_counts = np.diff(group.offsets)
    if is_missing is None:
        return np.zeros(len(row_counts), bool)
    missing_counts = group.count_rows(is_missing)
    if ((missing_counts > 0) & (missing_counts < row_counts)).any():
        context.notes.add("Some drawings have time in only some of their rows, so they are stored without time.")
    return (missing_counts == 0) & (row_counts > 0)


def read_drawing_column(
    batch: RecordBatch, column: pa.Array, layout: StrokeLayout, context: ReadContext
) -> dict[int, object]:
    """Set the inks of `batch` that `column` gives without a Python object per number, and return the other values."""
    for index in np.flatnonzero(values.convert_to_numpy(column.is_null())).tolist():
        batch.errors.setdefault(index, "the drawing is empty")
    if not pa.types.is_nested(column.type):
        return _scan_json(batch, column, layout)
    if pa.types.is_struct(column.type):
        stroke_counts, lists = _unpack_struct(column, context)
        batch.attributes["third_row"] = [json_strokes.MILLISECONDS] * len(batch)
    elif layout == "rows" and (unpacked := _unpack_rows(column)):
        stroke_counts, lists = unpacked
    else:
        return dict(enumerate(column.to_pylist()))
    rows = Rows({"position": np.repeat(batch.positions, stroke_counts)}, {})
    rows.columns.update(lists.items())
    inks = build_from_strokes(DrawingRows(rows, compute_offsets(stroke_counts), batch.unit, batch.errors), context)
    batch.inks = replace(inks, t=inks.t / 1000) if "t" in lists else inks
    return {}


def _scan_json(batch: RecordBatch, column: pa.Array, layout: StrokeLayout) -> dict[int, object]:
    text, offsets = values.get_text_buffer(column)
    ends = np.full(len(batch), -1)
    if layout == "rows":
        batch.inks, ends = json_strokes.scan_strokes(text, offsets[:-1], offsets[1:])
    unscanned = {}
    for index in np.flatnonzero(ends != offsets[1:]).tolist():
        try:
            unscanned[index] = json_strokes.parse_json(text[offsets[index] : offsets[index + 1]])
        except BadRecord as error:
            batch.errors.setdefault(index, str(error))
    return unscanned


def _unpack_struct(column: pa.Array, context: ReadContext) -> tuple[Indices, dict[str, NumberLists]]:
    """Return the stroke counts and each stroke's lists, for a struct whose fields have a list for each stroke."""
    arrays = {field.name: array for field, array in zip(column.type, column.flatten(), strict=True)}
    list_names = tuple(name for name, array in arrays.items() if values.is_list_type(array.type))
    roles = fields.assign_roles(list_names, "point", context.options.column_mapping).roles
    if not {"x", "y"} <= roles.keys():
        raise BadRecord(f'"drawing" holds {column.type}, but a struct must have lists "x" and "y"')
    stroke_counts = values.get_lengths(arrays[roles["x"]])
    lists = {}
    for role in roles.keys() & {"x", "y", "t", *CHANNELS}:
        array = arrays[roles[role]]
        counts = values.get_lengths(array)
        strokes = concat_ranges(compute_offsets(counts)[:-1], stroke_counts)
        is_present = np.repeat(counts == stroke_counts, stroke_counts)
        lists[role] = values.parse_lists(roles[role], array.flatten())[0].take_where(strokes, is_present)
    return stroke_counts, lists


def _unpack_rows(column: pa.Array) -> tuple[Indices, dict[str, NumberLists]] | None:
    """Return the stroke counts and each stroke's lists, or None unless each is two or three lists of numbers."""
    dtype = column.type
    for _ in range(3):
        if not values.is_list_type(dtype):
            return None
        dtype = dtype.value_type
    strokes = column.flatten()
    row_counts = values.get_lengths(strokes)
    if not (pa.types.is_integer(dtype) or pa.types.is_floating(dtype)) or ((row_counts < 2) | (row_counts > 3)).any():
        return None
    rows, _ = values.parse_lists("drawing", strokes.flatten())
    first_rows = compute_offsets(row_counts)[:-1]
    roles = "xyt"[: row_counts.max(initial=2)]
    lists = {role: rows.take_where(first_rows + index, row_counts > index) for index, role in enumerate(roles)}
    return values.get_lengths(column), lists
