"""What `pipeline.open` returns: a store, with a method for each command that works on one.

Each method imports what it needs when called, since torch, Ray and matplotlib are slow to import.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypeVar, Unpack, cast

import polars as pl

from pipeline.api import keywords
from pipeline.argument_types import DataFrameLike, PathArgument
from pipeline.curation.options import DecisionsOptions, RemoveOptions, SplitOptions
from pipeline.io.progress import format_count
from pipeline.options import BaseOptions
from pipeline.querying.options import ExportOptions, QueryOptions, ShowOptions, SimilarOptions
from pipeline.store.reader import StoreReader
from pipeline.store.snapshot import translate_sql_errors

if TYPE_CHECKING:
    from ray.data import Dataset

    from pipeline.curation.annotate import AnnotateResult
    from pipeline.curation.decisions import DecisionsResult
    from pipeline.curation.split import SplitResult
    from pipeline.querying.plotting import Picture
    from pipeline.querying.torch_dataset import DrawingDataset
    from pipeline.store.maintenance.garbage_collection import GcResult
    from pipeline.store.maintenance.verification import VerifyResult

Options = TypeVar("Options", bound=BaseOptions)


class Store(StoreReader):
    """A store, as `pipeline.open` returns it. Each call sees the latest commit."""

    def __repr__(self) -> str:
        drawings = sum(part.rows for part in self.snapshot().manifest.tables["drawings"])
        features = ", ".join(self.feature_sets) or "none"
        return f"<Store {self.directory}: {format_count(drawings, 'drawing')}; feature sets: {features}>"

    def _build_options(
        self, options_class: type[Options], options: Mapping[str, object], **arguments: object
    ) -> Options:
        return options_class.from_dict({**options, **arguments, "store": self.directory.url})

    def query(self, sql: str, **options: Unpack[keywords.QueryKeywords]) -> pl.DataFrame:
        """Run SQL over the tables drawings, strokes and rejects, and return the result.

        Args:
            sql: The query.
            options: The options of `pipeline query`. `out` also writes the result to a file.
        """
        from pipeline.querying.sql import save_result

        validated = self._build_options(QueryOptions, options, sql=sql)
        with translate_sql_errors():
            rows = self.sql(sql).collect()
        if validated.out:
            save_result(rows.lazy(), validated)
        return rows

    def show(self, id: str | None = None, **options: Unpack[keywords.ShowKeywords]) -> Picture:
        """Draw one drawing, or a contact sheet. A notebook displays the result.

        Args:
            id: The id of the drawing. Default: a contact sheet.
            options: The options of `pipeline show`. `out` also writes the image to a file.
        """
        from pipeline.querying.plotting import show_drawings

        return show_drawings(self, self._build_options(ShowOptions, options, id=id))

    def similar(
        self,
        query: PathArgument | Sequence[str] | DataFrameLike | None = None,
        **options: Unpack[keywords.SimilarKeywords],
    ) -> pl.DataFrame:
        """Return the drawings that are nearest to each query.

        Args:
            query: An id, several ids, a file of drawings or a data frame. Omit it to search by `text`.
            options: The options of `pipeline similar`.
        """
        from pipeline.querying.similarity import find_similar
        from pipeline.sources.tables.frames import is_frame

        if is_frame(query):
            return find_similar(self, self._build_options(SimilarOptions, options), frame=cast(DataFrameLike, query))
        return find_similar(self, self._build_options(SimilarOptions, options, queries=query or []))

    def embeddings(self, name: str | None = None) -> pl.LazyFrame:
        """Return the columns of `drawings()`, and the vector of the finished drawing in the column `name`.

        Args:
            name: The feature set. Default: the store's only one, else alexnet, else the only one made by a network.
        """
        from pipeline.querying.embeddings import scan_embeddings

        return scan_embeddings(self, name)

    def export(self, out: PathArgument, **options: Unpack[keywords.ExportKeywords]) -> int:
        """Write drawings or features to a file, and return the number of drawings.

        Args:
            out: The path to write. Its extension selects the format.
            options: The options of `pipeline export`.
        """
        from pipeline.querying.export import export_store

        return export_store(self, self._build_options(ExportOptions, options, out=out))

    def dataset(
        self,
        *features: str,
        where: str | pl.Expr | None = None,
        points: bool = True,
        stroke_target: Literal["stroke_label", "stroke_class"] = "stroke_label",
    ) -> DrawingDataset:
        """Return a torch data set with an item for each drawing.

        Args:
            features: The feature sets that each item has.
            where: A condition on the drawings, in SQL or as an expression.
            points: Whether items have the points. False keeps them out of memory.
            stroke_target: The column that gives the target of each stroke.
        """
        from pipeline.querying.torch_dataset import DrawingDataset

        return DrawingDataset(self, features, where, points, stroke_target)

    def to_ray(self, *features: str, where: str | pl.Expr | None = None) -> Dataset:
        """Return a Ray Data set with a row for each stroke, and the columns of `strokes(*features)`.

        Args:
            features: The feature sets to add as columns.
            where: A condition on the drawings, in SQL or as an expression.
        """
        from pipeline.querying.ray_dataset import create_ray_dataset

        return create_ray_dataset(self, features, where)

    def annotate(self, table: PathArgument | DataFrameLike, *, clear_empty: bool = False) -> AnnotateResult:
        """Set or clear labels, stroke labels, stroke groups, splits and your own columns.

        Args:
            table: A data frame, or a CSV or Parquet file, with a row for each `id`, or each `id` and `stroke`.
            clear_empty: Whether an empty cell of a file clears the value. A null in a data frame always does.
        """
        from pipeline.curation.annotate import annotate_store

        return annotate_store(self.directory.url, table, clear_empty=clear_empty)

    def split(self, **options: Unpack[keywords.SplitKeywords]) -> SplitResult:
        """Assign all drawings to splits again, or to folds.

        Args:
            options: The options of `pipeline split`: `shares`, `by`, `folds` and `seed`.
        """
        from pipeline.curation.split import split_store

        return split_store(self._build_options(SplitOptions, options))

    def decisions(self, **options: Unpack[keywords.DecisionsKeywords]) -> DecisionsResult:
        """List the split lists, annotations, splits, removals and reading options that are in effect.

        Args:
            options: `undo` gives the numbers of decisions to undo first.
        """
        from pipeline.curation.decisions import list_decisions

        return list_decisions(self._build_options(DecisionsOptions, options))

    def verify(self) -> VerifyResult:
        """Check every file, and mark corrupt ones for the next extract to repair."""
        from pipeline.store.maintenance.verification import verify_store

        return verify_store(self.directory)

    def remove(self, **options: Unpack[keywords.RemoveKeywords]) -> int:
        """Drop drawings or feature sets, and return the number of drawings dropped. Their rows stay until `gc`.

        Args:
            options: What to drop: `id`, `source` or `features`, each one value or several.
        """
        from pipeline.curation.remove import remove_from_store

        validated = self._build_options(RemoveOptions, options)
        return remove_from_store(self.directory, validated.id, validated.source, validated.features).dropped

    def gc(self) -> GcResult:
        """Delete the rows of dropped drawings, and the files of interrupted commands."""
        from pipeline.store.maintenance.garbage_collection import collect_garbage

        return collect_garbage(self.directory)
