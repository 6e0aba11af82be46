"""The options of all readers."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from pipeline.options import BaseOptions, NameListOption
from pipeline.sources.fields import ROLES, ColumnMapping

LabelSource = Literal["file", "directory"]
StrokeLayout = Literal["auto", "rows", "points"]


def _format_pairs(value: object) -> object:
    if not isinstance(value, Mapping):
        return value
    name_lists = {role: names if isinstance(names, list | tuple) else [names] for role, names in value.items()}
    return [f"{role}={name}" for role, names in name_lists.items() for name in names]


def _validate_pairs(pairs: list[str]) -> list[str]:
    known_roles = dict.fromkeys(role for roles in ROLES.values() for role in roles)
    for pair in pairs:
        role, _, name = pair.partition("=")
        if role not in known_roles or not name:
            raise ValueError(f'"{pair}" is not ROLE=NAME, where ROLE is one of {", ".join(known_roles)}')
    return pairs


class ReadOptions(BaseOptions):
    """How a source is read. A store records these options for each source."""

    text_values: NameListOption = Field(
        [], description="InkML annotation values that mean text; all others are non-text."
    )
    columns: Annotated[NameListOption, BeforeValidator(_format_pairs), AfterValidator(_validate_pairs)] = Field(
        [],
        description="ROLE=NAME: the column that holds id, label, split, drawing, stroke, x, y, t, pen, pressure and "
        "so on. Repeat id=NAME if several columns identify a drawing together.",
    )
    annotations: NameListOption = Field([], description="Types of InkML annotation to keep as columns, such as writer.")
    npz_points: Literal["auto", "offsets", "positions"] = Field(
        "auto", description="Whether the rows of an .npz file are offsets from the previous point, or positions."
    )
    label_from: LabelSource | None = Field(
        None, description="Use the name of the file or of its directory as the label of records that have none."
    )
    y_up: bool = Field(False, description="The source's y axis points up, so y is negated.")
    time_unit: Literal["auto", "s", "ms", "us", "ns", "none"] = Field(
        "auto", description="The unit of time in tables, SVC files and JSON point objects; none discards time."
    )
    stroke_layout: StrokeLayout = Field(
        "auto", description="Whether a stroke in a drawing field is rows, [xs, ys], or points, [[x, y], ...]."
    )
    keep_background: bool = Field(
        False,
        description="Keep what SVG and Xournal++ files draw as page background: page fills, ruling, grids and strokes "
        "in the page's colour.",
    )
    keep_outlines: bool = Field(
        False,
        description="Read the filled outlines in SVG files as pen paths, instead of recovering their centre lines.",
    )

    @cached_property
    def column_mapping(self) -> ColumnMapping:
        """The (role, name) pairs of `columns`."""
        return tuple((role, name) for role, _, name in (pair.partition("=") for pair in self.columns))
