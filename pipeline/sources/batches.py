"""Many records of one file, stored by column, and their validation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat
from types import NoneType
from typing import Any, Self

import numpy as np

from pipeline.drawing import MAX_COORDINATE, MAX_STROKE_POINTS, MAX_STROKES, Drawing, Floats, Ink, InkBatch, Mask
from pipeline.errors import BadRecord
from pipeline.sources import fields
from pipeline.sources.normalization import normalize_text

RecordErrors = dict[int, str]  # the reason to reject a record, by its index

_SCALAR_PARSERS: dict[str, Callable[[Any], object]] = {
    "id": normalize_text,
    "label": normalize_text,
    "split": fields.parse_split,
    "recognized": fields.parse_boolean,
    "countrycode": normalize_text,
}
_STROKE_PARSERS: dict[str, Callable[[Any], object]] = {
    "stroke_labels": normalize_text,
    "stroke_classes": normalize_text,
    "stroke_groups": fields.parse_group,
}
ATTRIBUTES = (*_SCALAR_PARSERS, *_STROKE_PARSERS, "stroke_columns")  # of Drawing, other than `ink` and `columns`


@dataclass
class RecordBatch:
    """Consecutive records. Each list has one value for each record, as the file gives it until `normalize` runs."""

    inks: InkBatch  # a record with an error may have no strokes
    attributes: dict[str, list[Any]]  # by names in ATTRIBUTES; a missing list means None for all records
    columns: dict[str, list[Any]] = field(default_factory=dict)  # user columns
    unit: str = ""  # of `positions`, such as "line"
    positions: Sequence[int | str] = ()
    errors: RecordErrors = field(default_factory=dict)

    @classmethod
    def from_drawings(cls, drawings: Sequence[Drawing], positions: Sequence[str] = ()) -> Self:
        """Return a batch of `drawings`, which were read at `positions`."""
        attributes = {name: [getattr(drawing, name) for drawing in drawings] for name in ATTRIBUTES}
        user_values = [drawing.columns or {} for drawing in drawings]
        names = dict.fromkeys(name for values in user_values for name in values)
        columns = {name: [values.get(name) for values in user_values] for name in names}
        return cls(InkBatch.from_inks([drawing.ink for drawing in drawings]), attributes, columns, "", positions)

    def __len__(self) -> int:
        return len(self.inks)

    def get_attribute(self, name: str) -> list[Any]:
        """Return the value of attribute `name` for each record."""
        return self.attributes.get(name) or [None] * len(self)

    def format_position(self, index: int) -> str:
        """Return the position of the record at `index`, such as "line 3"."""
        return f"{self.unit} {self.positions[index]}".strip()

    def iter_user_values(self) -> Iterator[dict[str, Any]]:
        """Yield the user columns of each record, without nulls."""
        for row in zip(*self.columns.values(), strict=True) if self.columns else repeat((), len(self)):
            yield {name: value for name, value in zip(self.columns, row, strict=True) if value is not None}

    def iter_drawings(self) -> Iterator[Drawing]:
        """Yield each record of a normalised batch without errors."""
        attributes = {name: self.attributes[name] for name in ATTRIBUTES if name in self.attributes}
        for index, (ink, user_values) in enumerate(zip(self.inks, self.iter_user_values(), strict=True)):
            yield Drawing(ink, columns=user_values or None, **{name: row[index] for name, row in attributes.items()})

    def drop_errors(self) -> "RecordBatch":
        """Return the records without an error."""
        if not self.errors:
            return self
        valid = [index for index in range(len(self)) if index not in self.errors]
        attributes = {name: [values[index] for index in valid] for name, values in self.attributes.items()}
        columns = {name: [values[index] for index in valid] for name, values in self.columns.items()}
        positions = [self.positions[index] for index in valid]
        return RecordBatch(self.inks.take(np.array(valid, np.int64)), attributes, columns, self.unit, positions)

    def normalize(self) -> None:
        """Convert attributes and user columns to their canonical form, and add invalid values to `errors`."""
        for name, values in self.attributes.items():
            if name in _SCALAR_PARSERS:
                self.attributes[name] = self._convert(name, _SCALAR_PARSERS[name], values)
            elif any(values):
                parse = (
                    _parse_stroke_columns if name == "stroke_columns" else partial(_parse_list, _STROKE_PARSERS[name])
                )
                stroke_counts = np.diff(self.inks.drawing_offsets).tolist()
                self.attributes[name] = self._convert_each(name, parse, values, stroke_counts)
            else:
                self.attributes[name] = [None] * len(self)
        for name, values in self.columns.items():
            self.columns[name] = self._convert(name, get_value_parser(name), values)

    def _convert(self, name: str, parse: Callable[[Any], object], values: list[Any]) -> list[Any]:
        try:
            if not set(map(type, values)) <= {str, bool, NoneType}:
                return list(map(parse, values))
            changes = {value: parsed for value in set(values) if (parsed := parse(value)) != value}
            return list(map(changes.get, values, values)) if changes else values
        except BadRecord:
            return self._convert_each(name, parse, values)

    def _convert_each(self, name: str, parse: Callable[..., object], *argument_lists: list[Any]) -> list[Any]:
        results: list[Any] = [None] * len(self)
        for index, arguments in enumerate(zip(*argument_lists, strict=True)):
            try:
                results[index] = parse(*arguments)
            except BadRecord as error:
                self.errors.setdefault(index, str(error) if name == "split" else f"{name}: {error}")
        return results


def get_value_parser(column_name: str) -> Callable[[Any], object]:
    """Return the function that normalises a value of the user column `column_name`."""
    return _parse_identifier if fields.is_identifier(column_name) else _parse_user_value


def _parse_user_value(value: object) -> object:
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return normalize_text(value)


def _parse_identifier(value: object) -> object:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else normalize_text(str(value))
    return _parse_user_value(value)


def _parse_list(parse: Callable[[Any], object], values: object, stroke_count: int) -> list[Any] | None:
    """Return one parsed value for each stroke, or None if no stroke has one."""
    if not values:
        return None
    if not isinstance(values, list) or len(values) != stroke_count:
        raise BadRecord(f"expected a list with an entry for each of the {stroke_count} strokes")
    parsed = list(map(parse, values))
    return parsed if parsed.count(None) < stroke_count else None


def _parse_stroke_columns(columns: object, stroke_count: int) -> dict[str, list[Any]] | None:
    if not isinstance(columns, dict | None):
        raise BadRecord("expected an object with a list for each column")
    lists = {
        name: _parse_list(get_value_parser(name), values, stroke_count) for name, values in (columns or {}).items()
    }
    return {name: values for name, values in lists.items() if values} or None


def _find_out_of_range(values: Floats, is_required: Mask | bool = True) -> Any:
    """Return the indices of the values that exceed MAX_COORDINATE, or are NaN where `is_required`."""
    if values.min(initial=0) >= -MAX_COORDINATE and values.max(initial=0) <= MAX_COORDINATE:
        return np.empty(0, np.int64)
    return np.flatnonzero((np.abs(values) > MAX_COORDINATE) | (np.isnan(values) & is_required))


@np.errstate(invalid="ignore")
def validate_inks(inks: InkBatch, has_time: Mask, errors: RecordErrors) -> InkBatch:
    """Apply `Ink.from_points` to a batch, and add the reasons to reject drawings to `errors`.

    Time is kept, in its current unit, only in the drawings that are marked in `has_time`.
    """
    point_offsets = inks.point_offsets
    point_counts = np.diff(point_offsets)
    stroke_counts = np.diff(inks.drawing_offsets)
    lengths = np.diff(inks.stroke_offsets)
    invalid_points = [_find_out_of_range(inks.x), _find_out_of_range(inks.y)]
    invalid_points += [_find_out_of_range(values, False) for values in inks.channels.values()]
    if has_time.any():
        start_times = np.where(has_time, np.append(inks.t, 0)[point_offsets[:-1]], np.nan)
        t = inks.t - np.repeat(start_times, point_counts) + 0.0
        invalid_points.append(_find_out_of_range(t, np.repeat(has_time, point_counts)))
    else:
        t = np.full(len(inks.x), np.nan)
    is_suspect = (stroke_counts == 0) | (stroke_counts > MAX_STROKES) | (point_counts > MAX_STROKE_POINTS)
    is_suspect[np.searchsorted(inks.drawing_offsets, np.flatnonzero(lengths == 0), "right") - 1] = True
    is_suspect[np.searchsorted(point_offsets, np.concatenate(invalid_points), "right") - 1] = True
    for index in set(np.flatnonzero(is_suspect).tolist()) - errors.keys():
        points = slice(point_offsets[index], point_offsets[index + 1])
        strokes = slice(inks.drawing_offsets[index], inks.drawing_offsets[index + 1])
        rows = [values[points] for values in (inks.x, inks.y, t)[: 2 + has_time[index]]]
        channels = {name: values[points] for name, values in inks.channels.items()}
        try:
            Ink.from_points(np.stack(rows), lengths[strokes].tolist(), channels)
        except BadRecord as error:
            errors[index] = str(error)
    return replace(inks, x=inks.x + 0.0, y=inks.y + 0.0, t=t)
