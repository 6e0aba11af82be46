"""Running models over a store's drawings as tasks, in batches of bounded size."""

import pkgutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from pipeline.execution import checks, devices, tasks
from pipeline.io import progress
from pipeline.models.base.feature_rows import find_matching_feature_set
from pipeline.runs.run import Run
from pipeline.store.batching import batch_drawings
from pipeline.store.snapshot import Snapshot

if TYPE_CHECKING:
    from pipeline.models.base.model import Model

STROKES_PER_BATCH = 8192
PROBABILITIES_PER_BATCH = 2**22  # with thousands of classes, the probabilities dominate a batch's memory
# Estimates for one core, which decide whether Ray is started.
STROKES_PER_SECOND = 5000
BACKBONE_STROKES_PER_SECOND = 400


def list_leaf_runs(run: Run) -> list[Run]:
    """Return `run`, or for an ensemble the trained runs that it contains at any depth."""
    return [leaf for member in run.read_members() for leaf in list_leaf_runs(member)] or [run]


@dataclass
class _ModelTask:
    """A worker loads the models once, and keeps them for all its batches."""

    function: str
    runs: Sequence[Run]
    snapshot: Snapshot
    trust_code: bool
    arguments: dict[str, object]
    models: "Sequence[Model]" = ()

    def __call__(self, batches: list[tuple[int, pl.DataFrame]], context: tasks.TaskContext) -> list[object]:
        self.models = self.models or [run.load_model(context.device, trust_code=self.trust_code) for run in self.runs]
        function = pkgutil.resolve_name(self.function)
        return [function(self.snapshot, batch, *self.models, **self.arguments) for _, batch in batches]


def map_stored_drawings(
    function: str,
    runs: Sequence[Run],
    snapshot: Snapshot,
    drawings: pl.DataFrame,
    device: str,
    *,
    stored: bool = True,
    trust_code: bool = False,
    **arguments: object,
) -> Iterator[tuple[pl.DataFrame, Any]]:
    """Yield each batch of `drawings`, in order, with the result of `function(snapshot, batch, *models, **arguments)`.

    Args:
        function: As "module:name", so that only the workers import torch.
        runs: The finished runs whose models the function gets.
        snapshot: The store.
        drawings: Rows of its drawings table, with at least `row` and `n_strokes`.
        device: "auto", "cpu" or "cuda".
        stored: False if the function computes features instead of reading them from the store.
        trust_code: Whether feature sets may execute code that is stored with their weights.
        arguments: Picklable keyword arguments of the function.
    """
    records = [leaf.record for run in runs for leaf in list_leaf_runs(run)]
    for record in records:
        for model_input in record.inputs if stored and not record.trains_backbone else ():
            find_matching_feature_set(snapshot, model_input, drawings)  # fails before any task starts
    checks.require_node_access([snapshot.directory.url, *(run.directory.url for run in runs)])
    runs_backbone = not stored or any(record.trains_backbone for record in records)
    seconds = int(drawings["n_strokes"].sum()) / (BACKBONE_STROKES_PER_SECOND if runs_backbone else STROKES_PER_SECOND)
    class_count = max(len(record.classes) or 1 for record in records)
    max_strokes = min(
        STROKES_PER_BATCH // 8 if runs_backbone else STROKES_PER_BATCH, PROBABILITIES_PER_BATCH // class_count
    )
    batches = batch_drawings(drawings, max(1, max_strokes))
    task = _ModelTask(function, runs, snapshot, trust_code, arguments)
    results = tasks.run_tasks(
        task, list(enumerate(batches)), estimated_seconds=seconds, devices=devices.select_devices(device)
    )
    pending: dict[int, object] = {}
    next_index = 0
    with progress.show_progress(runs[0].name, len(drawings), "drawings") as advance:
        for items, values in results:
            pending |= {index: value for (index, _), value in zip(items, values, strict=True)}
            advance(sum(len(batch) for _, batch in items))
            while next_index in pending:
                yield batches[next_index], pending.pop(next_index)
                next_index += 1
