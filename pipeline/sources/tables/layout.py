"""What one row of a table holds, and the role of each column."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.drawing import CHANNELS
from pipeline.errors import FormatMismatchError
from pipeline.sources import fields
from pipeline.sources.fields import ColumnMapping, Layout
from pipeline.sources.records import ReadContext
from pipeline.sources.tables import pen_states, values
from pipeline.sources.tables.base import Table

MISSING_INK = (
    'it has no "drawing" column, and no "x" and "y" columns. '
    "If they have other names, give those as in --columns x=NAME --columns y=NAME"
)
_EXPORT_COLUMNS = {"row", "n_strokes"}  # `export` writes these, and arrays of features, beside the strokes


class TableLayout(NamedTuple):
    """The columns of a table that are read."""

    kind: Layout
    roles: dict[str, str]  # the column name for each role; the time column has the role "t"
    id_names: tuple[str, ...]
    user_columns: tuple[str, ...]
    ticks_per_second: float | None  # if the name or type of the time column determines it
    is_from_store: bool  # the table is a store's `strokes()`


def has_ink(names: tuple[str, ...], mapping: ColumnMapping) -> bool:
    """Return whether the columns `names` include a drawing, or x and y."""
    has_drawing = "drawing" in fields.assign_roles(names, "drawing", mapping).roles
    return has_drawing or {"x", "y"} <= fields.assign_roles(names, "stroke", mapping).roles.keys()


def infer_layout(table: Table, mapping: ColumnMapping, context: ReadContext) -> TableLayout:
    """Assign roles to the columns of `table`, and add a note to `context` for each column that is not read."""
    kind = _infer_kind(table, mapping)
    excluded: frozenset[str] = frozenset()
    while True:
        assignment = fields.assign_roles(table.names, kind, mapping, excluded)
        mismatches = {
            name for role, name in assignment.roles.items() if not _fits_role(table, kind, role, name, mapping)
        }
        if not mismatches:
            break
        excluded |= mismatches
    nested = [name for name in assignment.user_columns if name in table.nested_names]
    is_export = _EXPORT_COLUMNS.issubset(assignment.reserved)
    reasons = dict.fromkeys(assignment.reserved, fields.RESERVED_REASON)
    if is_export:
        reasons = {name: reason for name, reason in reasons.items() if name not in _EXPORT_COLUMNS}
    else:
        reasons |= dict.fromkeys(nested, fields.NESTED_REASON)
    context.notes.update(assignment.notes, (fields.format_dropped_note(*item) for item in reasons.items()))

    roles = {role: name for role, name in assignment.roles.items() if role not in ("id", "t", "t_ms")}
    time_name = assignment.roles.get("t_ms") or assignment.roles.get("t")
    is_from_store = kind == "stroke" and "row" in assignment.reserved
    ticks_per_second = None
    if time_name and context.options.time_unit != "none":
        roles["t"] = time_name
        if not table.delimiter and _is_temporal(table.read_sample(time_name).type):
            ticks_per_second = 1e6
        elif "t_ms" in assignment.roles:
            ticks_per_second = 1e3
        elif is_from_store and context.options.time_unit == "auto":
            ticks_per_second = 1.0
    user_columns = tuple(name for name in assignment.user_columns if name not in nested)
    return TableLayout(kind, roles, assignment.id_names, user_columns, ticks_per_second, is_from_store)


def _infer_kind(table: Table, mapping: ColumnMapping) -> Layout:
    if not has_ink(table.names, mapping):
        raise FormatMismatchError(MISSING_INK)
    drawing_name = fields.assign_roles(table.names, "drawing", mapping).roles.get("drawing")
    stroke_roles = fields.assign_roles(table.names, "stroke", mapping).roles
    # Beside x and y, a column named "drawing" may only identify the drawing of each row.
    if not {"x", "y"} <= stroke_roles.keys() or (drawing_name and table.holds_lists(drawing_name)):
        return "drawing"
    return "stroke" if table.holds_lists(stroke_roles["x"]) else "point"


def _is_temporal(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_temporal(dtype.value_type if values.is_list_type(dtype) else dtype))


def _fits_role(table: Table, kind: Layout, role: str, name: str, mapping: ColumnMapping) -> bool:
    """Return whether the values of the column `name` can have `role`. Those that the user mapped always can."""
    if any(role == mapped_role and fields.match_name(mapped_name, [name]) for mapped_role, mapped_name in mapping):
        return True
    if role in ("label", "recognized", "countrycode"):
        return name not in table.nested_names
    if kind == "stroke" and role in CHANNELS:
        return table.holds_lists(name) or not any(values.convert_scalars(table.read_sample(name)))
    if not fields.match_name(name, fields.GENERIC_NAMES.get(role, ())):
        return True
    if name in table.nested_names:
        return False
    sample = table.read_sample(name).drop_null()
    if role == "pen":
        return pen_states.is_state_column(name, values.convert_scalars(sample))
    if pa.types.is_date(sample.type):
        return False
    # A timestamp or force that changes only between drawings is a user column.
    numbers, _ = values.parse_numbers(sample, table.delimiter)
    return 4 * int(np.count_nonzero(np.abs(np.diff(numbers)) > 0)) >= max(len(numbers), 1)
