"""Format 2, which had other names for its internal tables and encoded some of their values in strings."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, get_args

import orjson
import polars as pl

from pipeline.drawing import RESERVED_COLUMNS
from pipeline.io.locations import Directory
from pipeline.store.format import parts, tables
from pipeline.store.format.records import FORMAT_VERSION, Manifest, TableName, TablePart

_OLD_TABLE_NAMES = {"source_records": "said", "overrides": "decided", "assignments": "dealt"}
OLD_DIRECTORIES = tuple(_OLD_TABLE_NAMES.values())
_UNCHANGED_TABLES = ("strokes", "channels", "rejects")
_USER_COLUMN_PREFIX = "column:"
_FILES_PER_COMMIT = 2**24  # `changed` was (commit + 1) * 2**24 + file index; 0 and 1 came from format 1, -1 is older

# For each kind of decision: the fields that it keeps, by their old names.
_DECISION_FIELDS = {
    "list": {"split": "split", "path": "path", "digest": "digest", "count": "line_count", "places": "sources"},
    "annotate": {"path": "path", "digest": "digest", "count": "drawing_count"},
    "remove": {"count": "drawing_count", "names": "example_ids"},
    "split": {"shares": "ratios"},
    "options": {"options": "options", "places": "sources"},
}


@dataclass(frozen=True)
class Format2Store:
    """A store of format 2, read as one of the current format. `fields` is the JSON of its manifest."""

    directory: Directory
    fields: dict[str, Any]

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.directory, self.fields)  # without the caches

    @cached_property
    def manifest(self) -> Manifest:
        """The manifest, which still has the old `format_version` and the old parts."""
        return Manifest.model_validate(self._convert_manifest(self.fields))

    def iter_table(self, table: TableName) -> Iterator[pl.DataFrame]:
        """Yield the rows of a current table, a part at a time."""
        converters: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
            "drawings": self._convert_drawings,
            "sources": lambda rows: rows.rename({"passed_over": "skipped_files"}),
            "source_records": self._convert_source_records,
            "overrides": self._convert_overrides,
            "assignments": _convert_assignments,
        }
        schema = tables.get_schema(table, self.manifest)
        for rows in self._iter_old_table(_OLD_TABLE_NAMES.get(table, table)):
            yield tables.conform_to_schema(converters[table](rows) if table in converters else rows, schema)

    def write_tables(self) -> Manifest:
        """Write the converted tables, and return the manifest whose commit completes the migration."""

        def write_table(table: TableName) -> list[TablePart]:
            schema = tables.get_schema(table, self.manifest)
            chunks = (chunk for rows in self.iter_table(table) for chunk in rows.iter_slices(parts.PART_ROWS))
            return [parts.write_part(self.directory, table, chunk, schema) for chunk in chunks]

        written = {table: write_table(table) for table in get_args(TableName) if table not in _UNCHANGED_TABLES}
        return self.manifest.with_tables(**written).replace(format_version=FORMAT_VERSION)

    def _iter_old_table(self, name: str) -> Iterator[pl.DataFrame]:
        for part in self.fields["tables"].get(name, []):
            yield parts.read_part(self.directory, TablePart.model_validate(part))

    def _convert_manifest(self, fields: dict[str, Any]) -> dict[str, Any]:
        # Part names are random, and the first part of the strokes table is the one that changes least often.
        first_part = fields["tables"]["strokes"][:1] or fields
        return fields | {
            "store_id": hashlib.sha256(orjson.dumps(first_part)).hexdigest()[:32],
            "tables": {
                name: fields["tables"].get(_OLD_TABLE_NAMES.get(name, name), []) for name in get_args(TableName)
            },
            "columns": self._rename_keys(fields.get("columns", {})),
            "decisions": [self._convert_decision(decision) for decision in fields.get("decisions", [])],
        }

    @cached_property
    def _renamed_columns(self) -> dict[str, str]:
        """The new name of each user column whose name is now reserved, such as user_pressure for pressure."""
        old_names = self.fields.get("columns", {}).keys()
        renamed = {}
        for name in old_names & RESERVED_COLUMNS:
            renamed[name] = f"user_{name}"
            while renamed[name] in old_names:
                renamed[name] += "_"
        return renamed

    def _rename_keys(self, by_column: dict[str, Any]) -> dict[str, Any]:
        return {self._renamed_columns.get(name, name): value for name, value in by_column.items()}

    def _convert_decision(self, old: dict[str, Any]) -> dict[str, Any]:
        kind = old["kind"]
        new = {"number": old["number"], "kind": kind}
        new |= {name: old[old_name] for old_name, name in _DECISION_FIELDS.get(kind, {}).items() if old_name in old}
        if kind == "annotate":
            new["column_names"] = list(self._rename_keys(dict.fromkeys(old["names"])))
            new["user_columns"] = self._rename_keys(old["columns"])
        if kind in ("split", "folds"):
            new["by"] = self._renamed_columns.get(old.get("by", ""), old.get("by"))
            new["seed"] = old.get("seed")
        if kind == "folds":
            new["fold_count"] = len(old["shares"])
        if kind == "format 1":
            new["kind"] = "migration"
            new["description"] = f"the splits and InkML stroke labels that {old['count']:,} drawings had in format 1"
        return new

    @cached_property
    def _positional_stable_ids(self) -> pl.DataFrame:
        """The stable ids that differ from their ids."""
        frames = (rows.select("id", stable_id="subject") for rows in self._iter_old_table("said"))
        return pl.concat(rows.filter(pl.col("id") != pl.col("stable_id")) for rows in frames).unique("id", keep="last")

    def _convert_drawings(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.rename(self._renamed_columns).with_columns(stable_id="id")
        return rows.update(self._positional_stable_ids, on="id")

    def _convert_source_records(self, rows: pl.DataFrame) -> pl.DataFrame:
        user_columns = rows["columns"]
        if self._renamed_columns:
            objects = (text and orjson.dumps(self._rename_keys(orjson.loads(text))).decode() for text in user_columns)
            user_columns = pl.Series(list(objects), dtype=pl.String)
        changed = pl.col("changed")
        return rows.with_columns(
            user_columns=user_columns,
            stable_id="subject",
            is_positional="positional",
            changed_commit=(changed // _FILES_PER_COMMIT).clip(0),
            changed_file_index=pl.when(changed > 1).then(changed % _FILES_PER_COMMIT).otherwise(changed >= 0),
            is_partial=changed == 0,
            # A record without a label took its file's name. The next read shows whether this is such a record.
            keeps_label=pl.col("source").str.contains("/" + pl.col("label") + ".", literal=True).fill_null(False),
        )

    def _convert_overrides(self, rows: pl.DataFrame) -> pl.DataFrame:
        column = pl.col("field").str.strip_prefix(_USER_COLUMN_PREFIX).replace(self._renamed_columns)
        rows = rows.select(
            "decision",
            "value",
            stable_id="subject",
            requested_id="line",
            column=pl.when(pl.col("field") != "removed").then(column),
        )
        per_stroke_columns = [name for name, column in self.manifest.columns.items() if column.per_stroke]
        is_per_stroke = rows["column"].is_in([*per_stroke_columns, "stroke_labels", "stroke_classes"]).fill_null(False)
        # A per-stroke value was the JSON [n_strokes, [[stroke, value], ...]].
        encoded = rows.filter(is_per_stroke)
        cells = pl.DataFrame(
            [
                (index, n_strokes, stroke, value)
                for index, (n_strokes, values) in enumerate(map(orjson.loads, encoded["value"]))
                for stroke, value in values
            ],
            {"index": pl.Int64, "n_strokes": pl.Int64, "stroke": pl.Int64, "value": pl.String},
            orient="row",
        )
        return pl.concat([rows.filter(~is_per_stroke), encoded[cells["index"]].with_columns(cells)], how="diagonal")


def _convert_assignments(rows: pl.DataFrame) -> pl.DataFrame:
    is_group = pl.col("unit").str.starts_with("=")
    return rows.with_columns(
        ink=pl.when(~is_group).then("unit"),
        group=pl.when(is_group).then(pl.col("unit").str.slice(1)),
        value="side",
        is_stratified="took_turn",
    )
