"""Records that each hold a complete drawing, from ndjson, JSON or a table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.drawing import CHANNELS, Floats, InkBatch, flatten_channel
from pipeline.errors import BadRecord
from pipeline.sources import fields
from pipeline.sources.batches import ATTRIBUTES, RecordBatch, validate_inks
from pipeline.sources.options import StrokeLayout
from pipeline.sources.parsing import json_strokes
from pipeline.sources.records import ReadContext

MISSING_DRAWING = 'expected an object with a "drawing" field; if it has another name, use --columns drawing=NAME'


def get_strokes(record: object, context: ReadContext) -> object:
    """Return the value of the drawing field of a parsed JSON record, or raise `BadRecord` if it has none."""
    if isinstance(record, dict):
        roles = fields.assign_roles(tuple(record), "drawing", context.options.column_mapping).roles
        if "drawing" in roles:
            return record[roles["drawing"]]
    raise BadRecord(MISSING_DRAWING)


def collect_fields(batch: RecordBatch, records: Sequence[dict[str, Any]], context: ReadContext) -> None:
    """Copy the fields of JSON objects to `batch`: those with a role to its attributes, the others to its columns."""
    indices_by_names = defaultdict(list)
    for index, record in enumerate(records):
        indices_by_names[tuple(record)].append(index)

    def copy_field(name: str, indices: list[int], target: list[Any], allow_nested: bool) -> None:
        for index in indices:
            target[index] = records[index][name]
        if not allow_nested and {list, dict} & set(map(type, map(target.__getitem__, indices))):
            context.notes.add(fields.format_dropped_note(name, fields.NESTED_REASON))
            for index in indices:
                target[index] = None if isinstance(target[index], list | dict) else target[index]

    attributes: dict[str, list[Any]] = defaultdict(lambda: [None] * len(records))
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(records))
    for names, indices in indices_by_names.items():
        try:
            assignment = fields.assign_roles(names, "drawing", context.options.column_mapping)
        except BadRecord as error:
            batch.errors = dict.fromkeys(indices, str(error)) | batch.errors
            continue
        if "drawing" in assignment.roles:
            context.notes.update(assignment.notes)
            context.notes.update(
                fields.format_dropped_note(name, fields.RESERVED_REASON) for name in assignment.reserved
            )
        for role, name in assignment.roles.items():
            # Derived data sets use "id" and "label" for nested values with other meanings.
            copy_field(name, indices, attributes[role], allow_nested=name not in ("id", "label", "key"))
        for name in assignment.user_columns:
            copy_field(name, indices, columns[name], allow_nested=False)
        for index in indices if len(assignment.id_names) > 1 else ():
            try:
                attributes["id"][index] = fields.join_id(records[index][name] for name in assignment.id_names)
            except BadRecord as error:
                batch.errors.setdefault(index, f"id: {error}")
    batch.attributes = dict(attributes)
    batch.columns = dict(columns)


def complete_inks(
    batch: RecordBatch, unscanned: Mapping[int, object], layout: StrokeLayout, context: ReadContext
) -> RecordBatch:
    """Complete and return `batch`, whose attributes still include the roles that belong to its ink.

    Args:
        batch: Records whose `inks` hold the drawings that were scanned.
        unscanned: The value of the drawing field of each other record, by index.
        layout: The layout of the strokes in `unscanned`.
        context: Supplies options, and receives notes.
    """
    is_declared = np.zeros(len(batch), bool)
    if "third_row" in batch.attributes:
        is_declared[:] = [value == json_strokes.MILLISECONDS for value in batch.attributes["third_row"]]
    parsed = {}
    for index, strokes in unscanned.items():
        try:
            parsed[index] = json_strokes.parse_strokes(strokes, layout, context)
        except BadRecord as error:
            batch.errors.setdefault(index, str(error))
        if json_strokes.has_point_objects(strokes):
            is_declared[index] = True
    if parsed:
        order = np.arange(len(batch))
        order[list(parsed)] = len(batch) + np.arange(len(parsed))
        parsed_inks = InkBatch.from_inks(list(parsed.values()))
        batch.inks = (
            parsed_inks if len(parsed) == len(batch) else InkBatch.concat([batch.inks, parsed_inks]).take(order)
        )
    batch.inks = json_strokes.drop_invalid_time(batch.inks, is_declared, context)
    if channels := {name: _collect_channel(batch, name, context) for name in CHANNELS if name in batch.attributes}:
        inks = replace(batch.inks, channels=batch.inks.channels | channels)
        batch.inks = validate_inks(inks, inks.has_time, batch.errors)
    batch.attributes = {name: values for name, values in batch.attributes.items() if name in ATTRIBUTES}
    return batch


def _collect_channel(batch: RecordBatch, name: str, context: ReadContext) -> Floats:
    """Flatten the field `name`, which has a list for each stroke with a number for each point."""
    inks = batch.inks
    values = inks.channels.get(name, np.full(len(inks.x), np.nan))
    for index, strokes in enumerate(batch.attributes[name]):
        offsets = inks.stroke_offsets[inks.drawing_offsets[index] : inks.drawing_offsets[index + 1] + 1]
        if isinstance(strokes, list):
            try:
                values[offsets[0] : offsets[-1]] = flatten_channel(name, strokes, np.diff(offsets).tolist())
            except BadRecord as error:
                batch.errors.setdefault(index, str(error))
        elif strokes is not None:
            context.notes.add(fields.format_dropped_note(name, "its name is reserved for a list of values per stroke"))
    return values
