"""A store's drawings as a run's `--where` and `--fold` select and split them."""

from collections.abc import Sequence

import polars as pl

from pipeline.errors import StoreError
from pipeline.models.base.options import ModelOptions
from pipeline.store.snapshot import Snapshot, translate_sql_errors


def select_labelled_drawings(
    snapshot: Snapshot, options: ModelOptions, splits: Sequence[str], columns: Sequence[str] = ()
) -> pl.DataFrame:
    """Return the drawings in the run's `splits` that have a target, with the given `columns` or with all."""
    drawings = snapshot.scan_drawings(options.where)
    if options.fold is not None:
        drawings = drawings.with_columns(split=_derive_split_from_folds(snapshot, options.fold))
    drawings = drawings.filter(pl.col("split").is_in(splits), pl.col(options.target_column).is_not_null())
    with translate_sql_errors():
        return drawings.select(columns or pl.all()).collect()


def _list_folds(snapshot: Snapshot) -> list[int]:
    drawings = snapshot.scan_table("drawings")
    if not drawings.collect_schema().get("fold", pl.Null()).is_integer():
        return []
    return drawings.select(pl.col("fold").drop_nulls().unique().sort()).collect()["fold"].to_list()


def _derive_split_from_folds(snapshot: Snapshot, test_fold: int) -> pl.Expr:
    """The fold after `test_fold` is the validation split, so that a group that is in one fold is in one split."""
    folds = _list_folds(snapshot)
    if len(folds) < 2:
        raise StoreError(f"{snapshot.directory} has no folds. Run: pipeline split {snapshot.directory} --folds 5")
    if test_fold not in folds:
        raise StoreError(f"{snapshot.directory} has no fold {test_fold}; its folds go from {folds[0]} to {folds[-1]}")
    fold = pl.col("fold")
    is_validation = fold == folds[(folds.index(test_fold) + 1) % len(folds)]
    if len(folds) == 2:  # the other fold is also the training split, so take a quarter of it, by content hash
        is_validation &= pl.col("ink") < "4"
    split = pl.when(fold == test_fold).then(pl.lit("test")).when(is_validation).then(pl.lit("val"))
    return split.when(fold.is_not_null()).then(pl.lit("train"))
