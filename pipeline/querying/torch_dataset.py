"""A torch `Dataset` over a store, for users' own models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from pipeline.drawing import CHANNELS
from pipeline.io.progress import format_count
from pipeline.render.frames import select_frames
from pipeline.store.features import commits, shards
from pipeline.store.reader import StoreReader

NO_TARGET = -1
DRAWING_BATCH_SIZE = 4096

_LIST_COLUMNS = {"stroke_label": "stroke_labels", "stroke_class": "stroke_classes"}
_INTEGER_KEYS = ("target", "n_strokes", "n_points")

Item = dict[str, Any]


class DrawingDataset(Dataset[Item]):
    """A data set whose items are drawings, as dicts with these keys:

    - `id`, `label`, `n_strokes`, and `target`: the label's index in `classes`, or -1;
    - each feature set NAME, as [stroke, feature]. One that was extracted with `--frames` has only the selected frames,
      and `NAME_stroke` gives their stroke indices;
    - `points` as [point, 2], with each point's `stroke` index, time `t`, and the channels that any of the drawings has,
      such as `pressure`. Unknown values are NaN;
    - in a store with stroke labels, `stroke_labels`, and `stroke_targets`: their indices in `stroke_classes`, or -1;
    - in a store with stroke groups, `stroke_groups`, with -1 for a stroke in no group;
    - the user columns. One whose name equals a key above gets the prefix `column_`.

    Items are read without polars, which is not safe to use after a DataLoader's fork.
    """

    def __init__(
        self, store: StoreReader, features: Sequence[str], where: str | pl.Expr | None, points: bool, stroke_target: str
    ) -> None:
        self._snapshot = snapshot = store.snapshot()
        drawings = store.filter_drawings(where)
        stroke_labels = pl.col(_LIST_COLUMNS[stroke_target])

        def list_distinct(values: pl.Expr) -> list[str]:
            """Scan the whole store, so that all subsets have the same class indices and keys."""
            return (
                snapshot.scan_table("drawings")
                .select(values.drop_nulls().unique().sort())
                .collect()
                .to_series()
                .to_list()
            )

        self.classes = list_distinct(pl.col("label"))
        self.stroke_classes = list_distinct(stroke_labels.explode())
        self._has_groups = bool(list_distinct(pl.col("stroke_groups").list.max()))
        self._targets = {label: index for index, label in enumerate(self.classes)}
        self._stroke_targets = {label: index for index, label in enumerate(self.stroke_classes)}
        self._user_columns = list(snapshot.manifest.columns)
        columns: list[str | pl.Expr] = ["id", "label", "row", "n_strokes", stroke_labels, "stroke_groups"]
        self._rows = drawings.select(*columns, *map(drawings.get_column, self._user_columns)).rows()
        if not features and any(
            feature_set.definition.rendering for feature_set in snapshot.manifest.features.values()
        ):
            features = [store.resolve_feature_name()]
        self._feature_sets = {name: commits.require_extracted(snapshot, name, drawings) for name in features}
        self._inks = [snapshot.read_inks(batch) for batch in drawings.iter_slices(DRAWING_BATCH_SIZE)] if points else []
        self._channels = [name for name in CHANNELS if any(name in inks.channels for inks in self._inks)]

    def __repr__(self) -> str:
        names = ", ".join(self._feature_sets) or "none"
        return f"<DrawingDataset: {format_count(len(self), 'drawing')}; feature sets: {names}>"

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Item:
        id, label, row, stroke_count, stroke_labels, groups, *user_values = self._rows[index]
        item = {"id": id, "label": label, "target": self._targets.get(label, NO_TARGET), "n_strokes": stroke_count}
        if self._inks:
            item |= self._get_points(index % len(self))
        if self.stroke_classes:
            item["stroke_labels"] = stroke_labels or [None] * stroke_count
            item["stroke_targets"] = torch.tensor(
                [self._stroke_targets.get(name, NO_TARGET) for name in item["stroke_labels"]]
            )
        if self._has_groups:
            item["stroke_groups"] = torch.tensor(
                [-1 if group is None else group for group in groups or [None] * stroke_count]
            )
        for name, feature_set in self._feature_sets.items():
            strokes = select_frames(np.array([stroke_count]), feature_set.definition.frames)
            item[name] = torch.from_numpy(shards.read_rows(self._snapshot, feature_set, row + strokes)).float()
            if feature_set.definition.frames:
                item[f"{name}_stroke"] = torch.from_numpy(strokes)
        keys = [f"column_{name}" if name in item else name for name in self._user_columns]
        return item | dict(zip(keys, user_values, strict=True))

    def _get_points(self, index: int) -> Item:
        ink = self._inks[index // DRAWING_BATCH_SIZE][index % DRAWING_BATCH_SIZE]
        unknown = np.full(ink.points.shape[1], np.nan)
        arrays = {"points": ink.points[:2].T, "t": ink.points[2] if len(ink.points) == 3 else unknown}
        arrays |= {name: ink.channels.get(name, unknown) for name in self._channels}
        tensors = {name: torch.from_numpy(values.astype(np.float32, order="C")) for name, values in arrays.items()}
        return tensors | {"stroke": torch.from_numpy(ink.get_stroke_indices()), "n_points": len(unknown)}

    @staticmethod
    def collate(items: Sequence[Item]) -> Item:
        """Combine `items` into a batch, as a DataLoader's `collate_fn`.

        Tensors are padded to the longest in the batch: floats with 0, and integers with -1. `target`, `n_strokes` and
        `n_points` become tensors, and all other values become lists.
        """
        return {key: _collate_values(key, [item[key] for item in items]) for key in items[0]}


def _collate_values(key: str, values: list[Any]) -> torch.Tensor | list[Any]:
    if isinstance(values[0], torch.Tensor):
        return pad_sequence(values, batch_first=True, padding_value=0 if values[0].is_floating_point() else NO_TARGET)
    return torch.tensor(values) if key in _INTEGER_KEYS else values
