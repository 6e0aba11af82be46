"""The meaning of a record's fields: which have a role, such as label or split, and which are user columns."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from pipeline.drawing import CHANNELS, RESERVED_COLUMNS
from pipeline.errors import BadRecord
from pipeline.sources.normalization import normalize_text

Layout = Literal["drawing", "stroke", "point"]  # what one row or record holds
ColumnMapping = tuple[tuple[str, str], ...]  # the (role, name) pairs of --columns

STROKE_FIELDS = {"stroke_label": "stroke_labels", "stroke_class": "stroke_classes", "stroke_group": "stroke_groups"}

# Names that may also be ordinary user columns. They have their role only if their values fit it.
GENERIC_NAMES = {
    "t": ("time", "timestamp"),
    "pressure": ("force",),
    "pen": ("pen", "event", "event_type", "type", "state", "action", "phase"),
}
_PEN_NAMES = (
    "pen_down",
    "is_writing",
    "is_drawing",
    "is_down",
    "pen_state",
    "pen_status",
    "on_surface",
    "button_status",
)

_COMMON_ROLES = {name: (name,) for name in ("split", "recognized", "countrycode", *CHANNELS)}
_STROKE_ROLES = {
    "id": ("id", "key_id", "drawing_id", "key"),
    "label": ("label", "word"),
    **{name: (name,) for name in ("stroke", "x", "y", "t", "t_ms", *STROKE_FIELDS)},
    **_COMMON_ROLES,
}
# For each layout and role, the default field names in order of precedence.
ROLES: dict[Layout, dict[str, tuple[str, ...]]] = {
    "drawing": {
        "id": ("key_id", "id", "key"),
        "label": ("word", "label"),
        "drawing": ("drawing", "strokes"),
        **{name: (name,) for name in ("third_row", "stroke_columns", *STROKE_FIELDS.values())},
        **_COMMON_ROLES,
    },
    "stroke": _STROKE_ROLES,
    "point": {
        **_STROKE_ROLES,
        "stroke": ("stroke", "stroke_id"),
        "point": ("point", "point_id"),
        "t": ("t", *GENERIC_NAMES["t"]),
        "t_ms": ("t_ms", "time_ms", "timestamp_ms"),
        "pressure": ("pressure", *GENERIC_NAMES["pressure"]),
        "pen": (*_PEN_NAMES, *GENERIC_NAMES["pen"]),
    },
}

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "devel", "development"), "val"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_IDENTIFIER_NAME = re.compile(
    r"(?i:(writer|participant|subject|user|person|author|session|trial)|.*[\s_-]id)|.*[a-z]I[dD]"
)

RESERVED_REASON = "its name is reserved"
NESTED_REASON = "it is not a single value"


class FieldRoles(NamedTuple):
    """The result of `assign_roles`."""

    roles: dict[str, str]  # the field name for each role
    id_names: tuple[str, ...]  # the fields that together identify a drawing
    user_columns: tuple[str, ...]
    reserved: tuple[str, ...]  # fields whose names are reserved or repeated, so that they cannot be user columns
    notes: tuple[str, ...]


def format_dropped_note(name: str, reason: str) -> str:
    """Return the summary sentence for a field `name` that is not stored."""
    return f'The field "{name[:60]}" is not kept as a column, because {reason}.'


def fold_name(name: str) -> str:
    """Return `name` in lower case without spaces, underscores and hyphens, which is the form in which names match."""
    return re.sub(r"[\s_-]", "", name.casefold())


def match_name(name: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate that matches `name`, preferring an identical one, or None."""
    matches = [candidate for candidate in candidates if fold_name(candidate) == fold_name(name)]
    return name if name in matches else next(iter(matches), None)


@lru_cache(1024)
def is_identifier(name: str) -> bool:
    """Return whether the user column `name` holds identifiers, in which 1.1 and 1.10 are not numbers."""
    return bool(_IDENTIFIER_NAME.fullmatch(name))


@lru_cache(1024)
def assign_roles(
    names: tuple[str, ...], layout: Layout, mapping: ColumnMapping = (), excluded: frozenset[str] = frozenset()
) -> FieldRoles:
    """Match field names to roles.

    Args:
        names: The field names of a record or table.
        layout: What one record or row holds.
        mapping: The user's (role, name) pairs, which take precedence over the default names.
        excluded: Names that have no role.
    """
    spellings = defaultdict(list)
    for name in names:
        spellings[fold_name(name)].append(name)
    mapping = tuple((role, name) for role, name in mapping if role in ROLES[layout])
    defaults = [(role, name) for role, role_names in ROLES[layout].items() for name in role_names]
    roles: dict[str, str] = {}
    for role, expected in (*mapping, *defaults):
        # One field can be both the pressure and the pen state.
        assigned = {name for other, name in roles.items() if {role, other} != {"pen", "pressure"}}
        matches = [name for name in spellings[fold_name(expected)] if name not in assigned | excluded]
        if matches and role not in roles:
            matches = [name for name in matches if name == expected] or matches
            if len(matches) > 1:
                raise BadRecord(f'two columns are named "{expected}"')
            roles[role] = matches[0]

    mapped_ids = dict.fromkeys(match_name(name, names) for role, name in mapping if role == "id")
    id_names = tuple(filter(None, mapped_ids)) or ((roles["id"],) if "id" in roles else ())
    if len(id_names) > 1:
        del roles["id"]  # each part of a composite id is also a user column
    others = [name for name in dict.fromkeys(names) if name and name not in roles.values()]
    reserved = [name for name in others if name in RESERVED_COLUMNS or names.count(name) > 1]
    notes = [
        f'--columns {role}={name} was not used for a file that has no field "{name}".'
        for role, name in mapping
        if not spellings[fold_name(name)]
    ]
    user_columns = tuple(name for name in others if name not in reserved)
    return FieldRoles(
        roles, id_names, user_columns, tuple(name for name in reserved if name not in id_names), tuple(notes)
    )


def join_id(parts: Iterable[object]) -> str | None:
    """Return the id that consists of the values `parts`, or None if one of them is empty."""
    texts = [normalize_text(part) or "" for part in parts]
    return "/".join(texts) if all(texts) else None


def parse_split(value: object) -> str | None:
    """Return train, val or test for any usual spelling of them, or None for an empty value."""
    text = normalize_text(value)
    if text is None:
        return None
    split = _SPLIT_NAMES.get(text) or _SPLIT_NAMES.get(fold_name(text).removesuffix("set"))
    if split is None:
        raise BadRecord(f'the split "{text[:40]}" is not train, val or test, or another spelling of them')
    return split


def parse_boolean(value: object) -> bool | None:
    """Return the boolean that `value` spells, or None if it is not true, false, yes, no, 1 or 0."""
    if value is None or isinstance(value, bool):
        return value
    return _BOOLEANS.get(str(value).strip().lower().removesuffix(".0"))


def parse_group(value: object) -> int | None:
    """Return a stroke's group number, or None for an empty value."""
    text = normalize_text(value)
    if text is not None and not re.fullmatch("-?[0-9]{1,18}", text):
        raise BadRecord(f'expected an integer, not "{text[:40]}"')
    return None if text is None else int(text)
