"""Reading a worker's share of the examples from the store, ahead of the model, and preparing its batches."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from pipeline.drawing import Indices
from pipeline.execution.distributed import Worker
from pipeline.models.base.model import Examples, TrainableModel
from pipeline.models.base.targets import UNLABELLED, encode_targets
from pipeline.store.snapshot import Snapshot
from pipeline.training.selection import TrainingData
from pipeline.training.windows import partition_drawings, shuffle_blocks

STATISTICS_STROKE_COUNT = 50_000  # standardisation is fitted on the first windows that hold this many strokes
MAX_VALIDATION_STROKES = 65_536  # in memory at a time
MAX_CALIBRATION_VALUES = 2**22  # drawings times classes that the temperature is fitted on

Step = tuple[int, Indices]  # a step's index in the epoch, and its drawings as indices into the window
Batch = tuple[int, object]  # a step's index, and its batch: None if this worker has no share of it


class Window(NamedTuple):
    """One worker's part of a window."""

    drawings: Indices  # into the training table
    rows: Indices  # the first row of the variant that was sampled for each drawing
    steps: list[Step]


class BatchLoader:
    """Batches depend only on the seed, the data and the window size. Each worker takes an equal part of each batch."""

    def __init__(
        self, model: TrainableModel, snapshot: Snapshot, data: TrainingData, worker: Worker, window_size: int
    ) -> None:
        self.model = model
        self.snapshot = snapshot
        self.worker = worker
        self.window_size = window_size
        self.train = data.train.drop("id", "ink", "split")
        self.val = data.val.drop("id", "ink", "split")
        self.variant_rows = np.stack([rows.to_numpy() for rows in data.variant_rows])
        self.batch_size = max(model.options.batch_size, worker.world_size)
        self._cache: dict[str, tuple[pl.DataFrame, Examples]] = {}

    def plan_epoch(self, epoch: int) -> list[Window]:
        """Return this worker's windows for `epoch`. Nothing is read."""
        rng = np.random.default_rng([self.model.options.seed, epoch])
        stroke_counts = self.train["n_strokes"].to_numpy()
        # A separate generator keeps the batches independent of the store's row order if all data fits in memory.
        positions = shuffle_blocks(self.train, self.window_size, rng.spawn(1)[0])
        variants = rng.integers(len(self.variant_rows), size=len(stroke_counts))
        if self.window_size:
            variants = variants[positions]  # one variant per block, so that its rows are adjacent too
        order = np.argsort(positions, kind="stable")
        windows: list[Window] = []
        for indices in partition_drawings(stroke_counts[order], self.window_size):
            members = np.sort(order[indices])
            batches = self.model.plan_batches(stroke_counts[members], self.batch_size, rng)
            shares = [self._select_share(members[batch], positions) for batch in batches]
            drawings = np.sort(np.concatenate(shares))
            first_step = windows[-1].steps[-1][0] + 1 if windows else 0
            steps = [(step, np.searchsorted(drawings, share)) for step, share in enumerate(shares, first_step)]
            windows.append(Window(drawings, self.variant_rows[variants[drawings], drawings], steps))
        return windows

    def _select_share(self, batch: Indices, positions: Indices) -> Indices:
        """Split `batch` by block position, so that each worker reads only its own part of the window's blocks."""
        if self.worker.world_size == 1:
            return batch
        ordered = batch[np.argsort(positions[batch], kind="stable")]
        return np.array_split(ordered, self.worker.world_size)[self.worker.rank]

    def iterate_batches(self, epoch: int, windows: list[Window], first_step: int) -> Iterator[Batch]:
        """Yield the batches from `first_step` on. The next window is read while the current one is in use."""
        windows = [window for window in windows if window.steps[-1][0] >= first_step]
        with ThreadPoolExecutor(1) as pool:
            pending = [pool.submit(self._read_window, window) for window in windows[:1]]
            for index, window in enumerate(windows):
                steps = [step for step in window.steps if step[0] >= first_step]
                batches = self._prepare_batches(pending.pop().result(), epoch, steps)
                pending += [pool.submit(self._read_window, following) for following in windows[index + 1 : index + 2]]
                yield from batches
                del batches  # frees this window before the one after the next is read

    def _prepare_batches(self, examples: Examples, epoch: int, steps: list[Step]) -> Iterator[Batch]:
        def prepare_batch(step: Any) -> Batch:
            index, share = step
            rng = np.random.default_rng([self.model.options.seed, epoch, self.worker.rank, index])
            return index, self.model.prepare_batch(examples, share, rng) if len(share) else None

        if not self.model.has_expensive_batches or self.worker.core_count == 1:
            return map(prepare_batch, steps)
        # Forked processes share the window, and the kernels that the first batch compiles.
        first_batch = prepare_batch(steps[0])
        remaining_batches: DataLoader[Any] = DataLoader(
            steps[1:],  # type: ignore[arg-type]
            batch_size=None,
            collate_fn=prepare_batch,
            num_workers=self.worker.core_count - 1 if self.worker.device == "cuda" else 1,  # a CPU network needs cores
            multiprocessing_context="fork",
            generator=torch.Generator(),  # otherwise it draws from the generator that dropout uses
        )
        return chain([first_batch], iter(remaining_batches))

    def _read_window(self, window: Window) -> Examples:
        return self._read_examples(self.train[window.drawings].with_columns(row=window.rows), "train")

    def _read_examples(self, drawings: pl.DataFrame, cache_key: str = "") -> Examples:
        """If all data fits in memory, the drawings last read under each `cache_key` are kept for the next epoch."""
        if cache_key in self._cache and self._cache[cache_key][0].equals(drawings):
            return self._cache[cache_key][1]
        self._cache.pop(cache_key, None)
        examples = Examples(self.model.read_data(self.snapshot, drawings), self.model.encode_labels(drawings))
        if cache_key and not self.window_size:
            self._cache[cache_key] = drawings, examples
        return examples

    def fit_statistics(self) -> None:
        """Fit the model's standardisation on the first windows of the first epoch."""
        window_count = STATISTICS_STROKE_COUNT // (self.window_size or STATISTICS_STROKE_COUNT) + 1
        for window in self.plan_epoch(1)[:window_count]:
            if len(window.drawings):
                self.model.fit_statistics(self._read_window(window).data)

    def _split_into_chunks(self, drawings: pl.DataFrame) -> Iterator[pl.DataFrame]:
        if self.window_size:
            drawings = drawings.sort("row", maintain_order=True)
        max_strokes = min(self.window_size or MAX_VALIDATION_STROKES, MAX_VALIDATION_STROKES)
        return (drawings[indices] for indices in partition_drawings(drawings["n_strokes"].to_numpy(), max_strokes))

    def iterate_examples(self, drawings: pl.DataFrame) -> Iterator[Examples]:
        """Yield the examples of `drawings`, one chunk at a time."""
        return map(self._read_examples, self._split_into_chunks(drawings))

    def iterate_predictions(self, drawings: pl.DataFrame) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the probabilities [example, class] and the labels of the labelled examples, one chunk at a time."""
        for index, chunk in enumerate(self._split_into_chunks(drawings)):
            labels = torch.from_numpy(encode_targets(chunk, self.model.options.target_column, self.model.classes))
            is_labelled = labels != UNLABELLED
            probabilities = self.model.predict_uncalibrated(self._read_examples(chunk, f"validation {index}").data)
            yield probabilities[is_labelled], labels[is_labelled]

    def select_validation_share(self) -> pl.DataFrame:
        """Return this worker's validation drawings, which have adjacent rows."""
        order = self.val["row"].arg_sort().to_numpy()
        return self.val[np.sort(np.array_split(order, self.worker.world_size)[self.worker.rank])]

    def select_calibration_sample(self) -> pl.DataFrame:
        """The validation table is sorted by content hash, so its first drawings are a random sample."""
        return self.val.head(MAX_CALIBRATION_VALUES // len(self.model.classes))
