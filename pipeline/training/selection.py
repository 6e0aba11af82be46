"""The drawings of a store that a model is trained and validated on."""

import hashlib
from dataclasses import dataclass

import polars as pl

from pipeline.errors import StoreError
from pipeline.models.base.closed_form import ClosedFormOptions
from pipeline.models.base.options import STROKE_TARGETS, ModelOptions
from pipeline.runs.splits import select_labelled_drawings
from pipeline.store.snapshot import Snapshot

COLUMNS = ("id", "ink", "row", "n_strokes", "split", "label", *STROKE_TARGETS)


@dataclass(frozen=True)
class TrainingData:
    train: pl.DataFrame
    val: pl.DataFrame
    class_counts: dict[str, int]  # in the training split, sorted by class
    variant_rows: list[pl.Series]  # the first row of each training drawing, then of its first variant, and so on

    @property
    def train_stroke_count(self) -> int:
        return int(self.train["n_strokes"].sum())

    def compute_digest(self, options: ModelOptions) -> str:
        """Return a hash of the drawings' content, splits and targets."""
        targets = STROKE_TARGETS if options.labels_strokes else ()
        columns = list(dict.fromkeys(["ink", "split", *targets, options.target_column]))
        digest = hashlib.sha256()
        for chunk in pl.concat([self.train, self.val]).iter_slices():
            digest.update(chunk.select(columns).write_ndjson().encode())
        return digest.hexdigest()


def select_training_data(snapshot: Snapshot, options: ModelOptions) -> TrainingData:
    """Return the drawings in an order that depends on their content, not on how they came into the store."""
    target = options.target_column
    drawings = select_labelled_drawings(snapshot, options, ["train", "val"], list(dict.fromkeys([*COLUMNS, target])))
    drawings = drawings.sort("split", "ink", pl.col(target).list.join("\n") if options.labels_strokes else target)
    train = drawings.filter(split="train")
    named_classes = options.read_classes() if isinstance(options, ClosedFormOptions) else None
    if train.is_empty() and not named_classes:
        raise StoreError(
            f"{snapshot.directory} has no drawing with {target.replace('_', ' ')} in the train split. "
            + _suggest_remedy(snapshot, options)
        )
    labels = train[target].explode() if options.labels_strokes else train[target]
    class_counts = {} if options.is_regression else _count_classes(labels, named_classes or [])
    variant_rows = _find_variant_rows(snapshot, train, options.variant_count)
    return TrainingData(train, drawings.filter(split="val"), class_counts, variant_rows)


def _count_classes(labels: pl.Series, named_classes: list[str]) -> dict[str, int]:
    counts = dict.fromkeys(named_classes, 0)
    counts |= dict(labels.drop_nulls().cast(pl.String).rename("label").value_counts().iter_rows())
    if len(counts) < 2:
        raise StoreError(f"training needs at least two classes, but the train split has only {list(counts)}")
    return dict(sorted(counts.items()))


def _suggest_remedy(snapshot: Snapshot, options: ModelOptions) -> str:
    if options.where:
        return f"Check --where {options.where}"
    other_models = "whole sketches" if options.labels_strokes else "strokes"
    return (
        f"Add labels with `pipeline annotate {snapshot.directory} TABLE`, or choose a model that labels "
        f"{other_models} from `pipeline train --help`."
    )


def _find_variant_rows(snapshot: Snapshot, train: pl.DataFrame, variant_count: int) -> list[pl.Series]:
    rows = [train["row"]]
    variants = snapshot.scan_active_variants().collect() if variant_count else pl.DataFrame()
    for variant in range(1, variant_count + 1):
        matches = train.select("ink").join(variants.filter(variant=variant), on="ink", maintain_order="left")
        if missing_count := len(train) - len(matches):
            raise StoreError(
                f"{missing_count:,} training sketches have no variant {variant}. "
                f"Run: pipeline extract --store {snapshot.directory} --variants {variant_count}"
            )
        rows.append(matches["row"])
    return rows
