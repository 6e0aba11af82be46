"""The names and types of user columns. Values are passed as text, and get their type in the drawings table."""

from collections.abc import Iterable, Mapping
from typing import Any

import orjson
import polars as pl

from pipeline.drawing import RESERVED_COLUMNS
from pipeline.sources import fields
from pipeline.store.format import parts, tables
from pipeline.store.format.records import AnnotateDecision, ColumnType, FoldsDecision, Manifest, UserColumn
from pipeline.store.snapshot import Snapshot

FOLD_COLUMN = "fold"
MAX_COLUMNS = 256
MAX_NAME_LENGTH = 100
_COLUMN_TYPES: dict[type, ColumnType] = {bool: "bool", int: "int", float: "float"}
_MAX_EXACT_INTEGERS = {"int": 2**63 - 1, "float": 2**53}


def find_name_error(manifest: Manifest, name: str, new_names: Iterable[str]) -> str | None:
    """Return why there cannot be a user column `name` in addition to the stored ones and `new_names`, if so."""
    if name in manifest.columns:
        return None
    if name in RESERVED_COLUMNS or name in manifest.features:
        return fields.RESERVED_REASON
    if name in ("", "*") or (name[0], name[-1]) == ("^", "$") or len(name) > MAX_NAME_LENGTH:
        return f"a name needs 1 to {MAX_NAME_LENGTH} characters, and must not be a pattern such as * or ^a$"
    if len(manifest.columns.keys() | set(new_names)) >= MAX_COLUMNS:
        return f"the limit is {MAX_COLUMNS} columns"
    return None


def find_common_type(types: Iterable[ColumnType]) -> ColumnType:
    """Return the narrowest type that holds values of all `types`."""
    distinct = set(types)
    if len(distinct) == 1:
        return distinct.pop()
    return "float" if distinct == {"int", "float"} else "text"


def get_value_type(values: Iterable[Any]) -> ColumnType:
    """Return the narrowest type that holds these Python values exactly."""
    values = [value for value in values if value is not None]
    column_type = find_common_type(_COLUMN_TYPES.get(value_type, "text") for value_type in set(map(type, values)))
    limit = _MAX_EXACT_INTEGERS.get(column_type)
    return "text" if limit and any(type(value) is int and abs(value) > limit for value in values) else column_type


def format_value(value: Any) -> Any:
    """Return a scalar as text, or a list of scalars as a list of texts."""
    if isinstance(value, list):
        return list(map(format_value, value))
    return value if value is None or isinstance(value, str) else str(value).lower()


def get_text_dtype(column: UserColumn) -> Any:
    return tables.get_dtype(column.replace(type="text"))


def parse_text(text: pl.Expr, column: UserColumn) -> pl.Expr:
    """Invert `format_value`."""
    if column.per_stroke:
        return text.list.eval(parse_text(pl.element(), column.replace(per_stroke=False)))
    return text == "true" if column.type == "bool" else text.cast(tables.COLUMN_DTYPES[column.type])


def decode_user_columns(
    manifest: Manifest, objects: pl.Series
) -> tuple[dict[str, pl.Series], dict[str, UserColumn], list[str]]:
    """From a JSON object for each record, return each column as text, its type, and notes on omitted columns."""
    distinct = objects.drop_nulls().unique(maintain_order=True)
    if distinct.is_empty():
        return {}, {}, []
    records = [orjson.loads(text) for text in distinct]
    indices = objects.replace_strict(distinct, pl.int_range(len(distinct), eager=True), default=None)
    texts: dict[str, pl.Series] = {}
    columns: dict[str, UserColumn] = {}
    notes = []
    for name in dict.fromkeys(name for record in records for name, value in record.items() if value is not None):
        values = [record.get(name) for record in records]
        shapes = [isinstance(value, list) for value in values if value is not None]
        per_stroke = manifest.columns[name].per_stroke if name in manifest.columns else shapes[0]
        name_error = find_name_error(manifest, name, columns)
        if name_error or set(shapes) != {per_stroke}:
            reason = name_error or f"the store's column has a value for each {'stroke' if per_stroke else 'drawing'}"
            notes.append(fields.format_dropped_note(name, reason))
        if name_error or per_stroke not in shapes:
            continue
        values = [value if isinstance(value, list) == per_stroke else None for value in values]
        scalars = (entry for value in values for entry in value or ()) if per_stroke else values
        columns[name] = UserColumn(type=get_value_type(scalars), per_stroke=per_stroke)
        texts[name] = pl.Series(format_value(values), dtype=get_text_dtype(columns[name])).gather(indices)
    return texts, columns, notes


def add_user_columns(snapshot: Snapshot, source_columns: Mapping[str, UserColumn]) -> Snapshot:
    """Add or widen columns of the drawings table, to hold `source_columns` and the columns that decisions set."""
    manifest = snapshot.manifest
    required = [source_columns, *(decision.user_columns for decision in manifest.get_decisions(AnnotateDecision))]
    if manifest.get_decisions(FoldsDecision):
        required.append({FOLD_COLUMN: UserColumn(type="int")})
    columns = dict(manifest.columns)
    for name, column in (item for named in required for item in named.items()):
        columns[name] = column.replace(type=find_common_type([column.type, columns.get(name, column).type]))
    return rewrite_column_types(snapshot, columns)


def rewrite_column_types(snapshot: Snapshot, columns: dict[str, UserColumn]) -> Snapshot:
    """Give the drawings table exactly these user columns. Every part is rewritten, so that all have one schema."""
    if columns == snapshot.manifest.columns:
        return snapshot
    snapshot = snapshot.replace(columns=columns)
    schema = snapshot.get_schema("drawings")
    frames = (parts.read_part(snapshot.directory, part) for part in snapshot.manifest.tables["drawings"])
    written = [parts.write_part(snapshot.directory, "drawings", rows, schema) for rows in frames]
    return snapshot.with_manifest(snapshot.manifest.with_tables(drawings=written))
