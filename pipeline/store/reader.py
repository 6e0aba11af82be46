"""Reading a store through polars and Zarr."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.drawing import Ink, InkBatch
from pipeline.errors import StoreError
from pipeline.io.locations import Directory
from pipeline.render.canvas import Canvas
from pipeline.sources.normalization import normalize_unicode
from pipeline.store import stroke_view
from pipeline.store.features import commits
from pipeline.store.format.records import FeatureSet
from pipeline.store.format.tables import STROKE_LIST_COLUMNS
from pipeline.store.snapshot import Snapshot, translate_sql_errors

if TYPE_CHECKING:
    import zarr


class StoreReader:
    """Each call sees the latest commit. A lazy frame keeps reading the commit that it was made from."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.directory = Directory.from_path(location)
        self._snapshot = Snapshot.read_latest(self.directory)

    def snapshot(self) -> Snapshot:
        """Return the latest snapshot. It is the same object, with the same caches, until the next commit."""
        latest = Snapshot.read_latest(self.directory)
        if latest != self._snapshot:
            self._snapshot = latest
        return self._snapshot

    @property
    def feature_sets(self) -> list[str]:
        """The names of the feature sets."""
        return list(self.snapshot().manifest.features)

    def drawings(self) -> pl.LazyFrame:
        """Return a lazy frame with a row for each drawing. The user columns come last."""
        snapshot = self.snapshot()
        per_stroke_columns = snapshot.manifest.columns.keys() - snapshot.drawing_user_columns
        hidden_columns = ["stable_id", "key", "file", *STROKE_LIST_COLUMNS.values(), *per_stroke_columns]
        return snapshot.scan_table("drawings").drop(hidden_columns)

    def strokes(self, *names: str, variants: bool = False) -> pl.LazyFrame:
        """Return a lazy frame with a row for each stroke.

        Args:
            names: Feature sets to add as columns. A value is null where it is not extracted or not a selected frame.
            variants: Add the rows of cached augmentation, and a column `variant` that is 0 for the drawing itself.
        """
        return stroke_view.scan_strokes(self.snapshot(), names, variants)

    def rejects(self) -> pl.LazyFrame:
        """Return a lazy frame of the records that could not be read or computed, with the reasons."""
        return self.snapshot().scan_table("rejects").drop("file")

    def array(self, name: str) -> "zarr.Array[Any]":
        """Return the feature set `name` as a Zarr array, indexed by `row`. Rows without a value are NaN."""
        from pipeline.store.features import arrays  # zarr is slow to import

        snapshot = self.snapshot()
        return arrays.open_array(snapshot, snapshot.get_feature_set(name))

    def find_drawings(self, ids: Sequence[str]) -> pl.DataFrame:
        """Return rows of the drawings table, in the order of `ids`."""
        requested = pl.DataFrame({"id": [normalize_unicode(str(id)) for id in ids]}, {"id": pl.String})
        drawings = self.snapshot().scan_drawings(pl.col("id").is_in(requested["id"].implode())).collect()
        unknown = requested.join(drawings, on="id", how="anti")
        if len(unknown):
            raise StoreError(f'store has no drawing with the id "{unknown["id"][0]}"')
        return requested.join(drawings, on="id", maintain_order="left")

    def filter_drawings(self, condition: str | pl.Expr | None) -> pl.DataFrame:
        """Return the rows of the drawings table that meet `condition`, given in SQL or as an expression."""
        with translate_sql_errors():
            return self.snapshot().scan_drawings(condition).collect().sort("row", "id")

    def ink(self, id: str) -> Ink:
        """Return the points of the drawing `id`."""
        return self.snapshot().read_inks(self.find_drawings([id]))[0]

    def resolve_feature_name(self, name: str | None = None) -> str:
        """Return `name`, or the default feature set of the store."""
        return self.snapshot().resolve_feature_name(name)

    def get_canvas(self, features: str | None = None) -> Canvas:
        """Return the render settings of the feature set `features`. It need not be named if all settings agree."""
        snapshot = self.snapshot()
        candidates = {feature_set.definition.rendering for feature_set in snapshot.manifest.features.values()} - {None}
        if features or len(candidates) > 1:
            candidates = {snapshot.get_feature_set(snapshot.resolve_feature_name(features)).definition.rendering}
        settings = next(iter(candidates), None)
        return Canvas(**settings.model_dump()) if settings else Canvas()

    def images(self, id: str, features: str | None = None) -> NDArray[np.uint8]:
        """Return the image of the drawing `id` after each stroke, as the network of `features` gets it.

        The shape is [stroke, y, x], and 255 is the background.
        """
        from pipeline.render.rasterizer import render_grayscale_frames

        return render_grayscale_frames(InkBatch.from_inks([self.ink(id)]), self.get_canvas(features))

    def sql(self, query: str) -> pl.LazyFrame:
        """Run `query` lazily over the tables drawings, strokes (with every feature set) and rejects."""
        tables = {"drawings": self.drawings(), "strokes": self.strokes(*self.feature_sets), "rejects": self.rejects()}
        return pl.SQLContext(tables).execute(query)

    def info(self) -> dict[str, Any]:
        """Return the counts, classes, columns and feature sets of the store, as JSON values."""
        snapshot = self.snapshot()
        manifest = snapshot.manifest
        drawings = snapshot.scan_table("drawings")
        groups = drawings.group_by("split", "label").agg(pl.len(), pl.sum("n_strokes")).collect()
        stroke_labels = drawings.select(pl.col("stroke_labels").drop_nulls().explode()).group_by("stroke_labels").len()

        def sum_by(counts: pl.DataFrame, key: pl.Expr) -> dict[str, int]:
            return dict(sorted(counts.group_by(key).agg(pl.sum("len")).drop_nulls().iter_rows()))

        classes = sum_by(groups, pl.col("label"))
        return {
            "store": str(self.directory),
            "store_id": manifest.store_id,
            "format_version": manifest.format_version,
            "drawings": groups["len"].sum(),
            "strokes": groups["n_strokes"].sum(),
            "labels": len(classes),
            "classes": classes,
            "unlabelled": groups.filter(pl.col("label").is_null())["len"].sum(),
            "stroke_labels": sum_by(stroke_labels.collect(), pl.col("stroke_labels")),
            "splits": sum_by(groups, pl.col("split").fill_null("none")),
            "rejects": sum(part.rows for part in manifest.tables["rejects"]),
            "variants": manifest.variants,
            "columns": {name: column.type for name, column in manifest.columns.items()},
            "decisions": len(manifest.decisions),
            "damaged": len(commits.list_corrupt_files(self.directory)),
            "features": _describe_feature_sets(snapshot),
        }


def _describe_feature_sets(snapshot: Snapshot) -> dict[str, dict[str, Any]]:
    feature_sets = snapshot.manifest.features
    frame_counts = {features.definition.frames for features in feature_sets.values()}
    live_rows = {frames: commits.count_live_rows(snapshot, frames) for frames in frame_counts}

    def describe(features: FeatureSet) -> dict[str, Any]:
        missing = commits.find_missing_shards(snapshot.directory, features, live_rows[features.definition.frames])
        return features.definition.model_dump(exclude_none=True) | {
            "identity": features.definition.identity,
            "weights_origin": features.weights_origin,
            "path": features.path,
            "missing_rows": sum(missing.values()),
        }

    return {name: describe(features) for name, features in feature_sets.items()}
