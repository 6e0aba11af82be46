"""A store as one manifest describes it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from pipeline.drawing import CHANNELS, Indices, InkBatch, concat_ranges
from pipeline.errors import CorruptionError, StoreError, UsageError
from pipeline.io.locations import Directory
from pipeline.store import migrations
from pipeline.store.format import manifests, parts, tables
from pipeline.store.format.records import FeatureSet, Manifest, TableName, TablePart

DEFAULT_FEATURES = "alexnet"
CACHED_PART_COUNT = 4  # of each table of points


@contextmanager
def translate_sql_errors() -> Iterator[None]:
    """Raise errors in a user's query as UsageError."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"the query cannot be run: {str(error).strip().splitlines()[0]}") from None
    except UnicodeEncodeError:
        raise UsageError("the query is not UTF-8 text") from None


def group_indices(keys: Indices) -> list[Indices]:
    """Return, for each distinct value of `keys` in ascending order, the indices at which it occurs."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def check_not_collected(directory: Directory, manifest_number: int) -> None:
    """Call this when a file is missing. gc deletes old manifests first, which shows whether it is the cause."""
    is_deleted = not directory.exists(manifests.get_manifest_path(manifest_number))
    if is_deleted and (manifests.find_latest_number(directory) or 0) > manifest_number:
        raise StoreError(f"gc has run on {directory} since this reader opened it. Start the reading again.")


@contextmanager
def _detect_gc(directory: Directory, manifest_number: int) -> Iterator[None]:
    try:
        yield
    except CorruptionError:
        check_not_collected(directory, manifest_number)
        raise


def _read_point_part(directory: Directory, manifest_number: int, part: TablePart) -> pl.DataFrame:
    with _detect_gc(directory, manifest_number):
        return parts.read_part(directory, part).rechunk()


@dataclass(frozen=True)
class Snapshot:
    """Methods that return a snapshot do not change the store: that takes a commit of the result's manifest."""

    directory: Directory
    manifest: Manifest
    old_store: migrations.Format2Store | None = field(default=None, repr=False, compare=False)  # until it is migrated

    @classmethod
    def from_fields(cls, directory: Directory, fields: dict[str, Any]) -> Self:
        """Build the snapshot of a manifest's JSON. An older format is presented as the current one."""
        if old_store := migrations.open_old_store(directory, fields):
            return cls(directory, old_store.manifest, old_store)
        return cls(directory, Manifest.model_validate(fields))

    @classmethod
    def read_latest(cls, directory: Directory) -> Self:
        return cls.from_fields(directory, manifests.read_latest_fields(directory))

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.directory, self.manifest, self.old_store)  # without the caches

    def replace(self, **changes: Any) -> Self:
        """Return a snapshot with other values in some fields of the manifest."""
        return self.with_manifest(self.manifest.replace(**changes))

    def with_manifest(self, manifest: Manifest) -> Self:
        return type(self)(self.directory, manifest, self.old_store)

    def get_schema(self, table: TableName) -> pl.Schema:
        return tables.get_schema(table, self.manifest)

    def _scan_parts(self, table: TableName) -> Iterator[tuple[pl.LazyFrame, int]]:
        """Yield each part of `table` with its row count."""
        with _detect_gc(self.directory, self.manifest.number):
            if self.old_store:
                yield from ((rows.lazy(), len(rows)) for rows in self.old_store.iter_table(table))
                return
            for part in self.manifest.tables[table]:
                yield pl.scan_parquet(parts.read_verified_bytes(self.directory, part)), part.rows

    def scan_table(self, table: TableName, max_strokes: int | None = None) -> pl.LazyFrame:
        """Read `table` lazily. With `max_strokes`, drawings come in batches of about that many strokes."""

        def iter_batches(
            columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            for rows, row_count in self._scan_parts(table):
                if limit is not None:
                    rows = rows.head(limit)
                    limit -= row_count
                if predicate is not None:
                    rows = rows.filter(predicate)
                frame = (rows if columns is None else rows.select(columns)).collect()
                if max_strokes and "n_strokes" in frame.columns and len(frame):
                    yield from frame.iter_slices(max(1, max_strokes * len(frame) // int(frame["n_strokes"].sum())))
                elif len(frame):
                    yield frame
                if limit is not None and limit <= 0:
                    return

        if not self.manifest.tables[table] and not self.old_store:
            return pl.LazyFrame(schema=self.get_schema(table))
        return register_io_source(iter_batches, schema=self.get_schema(table), is_pure=True)

    def find_rows(self, table: TableName, key: str, values: pl.Series) -> pl.DataFrame:
        """Return the rows whose column `key` has one of `values`, without holding the other rows in memory."""
        if self.old_store:
            return self.scan_table(table).filter(pl.col(key).is_in(values.implode())).collect()
        matches = parts.search_parts(self.directory, self.manifest.tables[table], key, values)
        return pl.concat(
            [pl.DataFrame(schema=self.get_schema(table)), *(rows.filter(mask) for _, rows, mask in matches)]
        )

    def write_table_update(
        self, table: TableName, key: str = "", remove: Any = (), add: pl.DataFrame | None = None
    ) -> Self:
        """Write the parts of `table` without the rows whose `key` is in `remove`, and with the rows `add`."""
        add = tables.create_empty_table(table) if add is None else add
        new_parts = parts.rewrite_parts(
            self.directory, table, self.get_schema(table), self.manifest.tables[table], key, pl.Series(remove), add
        )
        return self.with_manifest(self.manifest.with_tables(**{table: new_parts}))

    def append_parts(self, table: TableName, new_parts: list[TablePart]) -> Self:
        """Add parts that tasks have written to the strokes or channels table."""
        all_parts = parts.append_parts(self.directory, table, self.manifest.tables[table], new_parts)
        return self.with_manifest(self.manifest.with_tables(**{table: all_parts}))

    def append_stroke_parts(self, new_parts: list[TablePart], row_count: int) -> Self:
        """Add parts of the strokes table that hold the next `row_count` rows, and allocate those rows."""
        return self.with_manifest(self.manifest.allocate_rows(row_count)).append_parts("strokes", new_parts)

    @property
    def drawing_user_columns(self) -> list[str]:
        """The user columns that have one value for each drawing, such as `writer` or `fold`."""
        return [name for name, column in self.manifest.columns.items() if not column.per_stroke]

    def scan_drawings(self, condition: str | pl.Expr | None) -> pl.LazyFrame:
        """Return the drawings that meet `condition`, given in SQL or as an expression."""
        drawings = self.scan_table("drawings")
        with translate_sql_errors():
            if condition is not None:
                drawings = drawings.filter(pl.sql_expr(condition) if isinstance(condition, str) else condition)
            drawings.collect_schema()
        return drawings

    @property
    def is_mirrored_variant(self) -> pl.Expr:
        """Whether the variant with the number in the column `variant` should be mirrored."""
        return (pl.col("variant") % 2 == 1) & self.manifest.mirror

    def scan_active_variants(self) -> pl.LazyFrame:
        """Return the variants that match the current settings, of inks that are in the training split."""
        if not self.manifest.variants:
            return tables.create_empty_table("variants").lazy()
        training_inks = self.scan_table("drawings").filter(pl.col("split") == "train").select("ink")
        variants = self.scan_table("variants").filter(
            pl.col("variant") <= self.manifest.variants, pl.col("mirrored") == self.is_mirrored_variant
        )
        return variants.join(training_inks, on="ink", how="semi", maintain_order="left")

    def get_feature_set(self, name: str) -> FeatureSet:
        if name not in self.manifest.features:
            raise StoreError(
                f'store has no feature set "{name}" (it has: {", ".join(self.manifest.features) or "none"}). '
                f"Run: pipeline extract --store {self.directory} --features {name}"
            )
        return self.manifest.features[name]

    def resolve_feature_name(self, name: str | None = None) -> str:
        """Return `name`, or by default the only feature set, else alexnet, else the only one made by a network."""
        names = list(self.manifest.features)
        if name is None and names and DEFAULT_FEATURES not in names:
            candidates = [name for name in names if self.manifest.features[name].definition.rendering] or names
            if len(candidates) > 1:
                raise UsageError(f"name one of the feature sets {', '.join(names)}")
            return candidates[0]
        self.get_feature_set(name or DEFAULT_FEATURES)
        return name or DEFAULT_FEATURES

    @cached_property
    def _row_ranges(self) -> Indices:
        return np.array([part.row_range for part in self.manifest.tables["strokes"]], np.int64).reshape(-1, 2)

    @cached_property
    def _read_cached_part(self) -> Callable[[TablePart], pl.DataFrame]:
        size = CACHED_PART_COUNT * (2 if self.manifest.tables["channels"] else 1)
        return lru_cache(size)(partial(_read_point_part, self.directory, self.manifest.number))

    def read_strokes(self, rows: Indices, columns: Sequence[str]) -> pl.DataFrame:
        """Return `columns` of the strokes table at `rows`, in that order."""
        part_indices = np.searchsorted(self._row_ranges[:, 0], rows, "right") - 1
        frames = [tables.create_empty_table("strokes").select(columns)]
        for indices in group_indices(part_indices):
            strokes = self._read_cached_part(self.manifest.tables["strokes"][part_indices[indices[0]]])
            frames.append(strokes.select(columns)[np.searchsorted(strokes["row"].to_numpy(), rows[indices])])
        return pl.concat(frames)[np.argsort(np.argsort(part_indices, kind="stable"))]

    def read_channels(self, rows: Indices, names: Sequence[str] = CHANNELS) -> pl.DataFrame:
        """Return the channels `names` at `rows`, in that order. They are null where a stroke has none."""
        requested = pl.DataFrame({"row": rows}, {"row": pl.Int64})
        sorted_rows = np.sort(rows)
        frames = [tables.create_empty_table("channels").select("row", *names)]
        for part in self.manifest.tables["channels"]:
            start, stop = np.searchsorted(sorted_rows, part.row_range or ())
            if start < stop:
                channels = self._read_cached_part(part).select("row", *names)
                frames.append(channels.filter(pl.col("row").is_in(pl.Series(sorted_rows[start:stop]).implode())))
        return requested.join(pl.concat(frames), on="row", how="left", maintain_order="left").drop("row")

    def _build_inks(self, strokes: pl.DataFrame, rows: Indices) -> InkBatch:
        if self.manifest.tables["channels"]:
            strokes = strokes.hstack(self.read_channels(rows))
        return tables.strokes_to_inks(strokes)

    def read_inks(self, drawings: pl.DataFrame) -> InkBatch:
        """Return the ink of some rows of the drawings table, with its channels."""
        rows = concat_ranges(drawings["row"].to_numpy(), drawings["n_strokes"].to_numpy())
        return self._build_inks(self.read_strokes(rows, ["stroke", "x", "y", "t"]), rows)

    def read_inks_between(self, start: int, stop: int) -> tuple[InkBatch, Indices]:
        """Return all of each ink that has a row from `start` up to `stop`, and the row of each of their strokes."""
        frames = [tables.create_empty_table("strokes")]
        for index in np.flatnonzero((self._row_ranges[:, 0] < stop) & (self._row_ranges[:, 1] > start)):
            strokes = self._read_cached_part(self.manifest.tables["strokes"][index])
            rows = strokes["row"].to_numpy()
            first_rows = rows - strokes["stroke"].to_numpy()
            low, high = np.searchsorted(rows, [start, stop])
            if low < high:
                frames.append(strokes[np.searchsorted(first_rows, first_rows[low]) : np.searchsorted(first_rows, stop)])
        strokes = pl.concat(frames)
        rows = strokes["row"].to_numpy()
        return self._build_inks(strokes, rows), rows
