"""Runs a traced network over growing drawings, computing only what each stroke changes.

Each stage accumulates its sums for the current frame, starting from those of a blank image. The stages run one after
another on a batch of frames, so that their weights are loaded once per batch. Stages with large weights, such as
AlexNet's fully connected layers, are deferred and run on a much larger batch.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from pipeline.drawing import InkBatch
from pipeline.engines.base import Engine
from pipeline.engines.incremental import kernels, sparse
from pipeline.engines.incremental.graph import PIECEWISE_LINEAR, Float32Array, Resampling, Stage, StageGraph, Term
from pipeline.engines.incremental.kernels import BoolArray, MapState, PackedResampling
from pipeline.engines.incremental.sparse import PackedConvolution, SlotMap, SparseRows, allocate_aligned
from pipeline.engines.incremental.vectors import CACHE_LINE_VALUES, PANEL_WIDTH
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import PixelChanges, find_previous_keyframe, render_changes

PIXELS_PER_BATCH = 8 * 224**2  # enough frames to amortise loading the weights, few enough for changes to stay in cache
DEFERRED_MIN_BYTES = 2**24  # larger weights do not fit in cache
DEFERRED_BATCH_SIZE = 512


class IncrementalEngine(Engine):
    """Runs `graph`. `weights` holds the arrays that its convolutions refer to by name."""

    def __init__(self, graph: StageGraph, weights: Mapping[str, Float32Array], canvas: Canvas) -> None:
        self.graph, self.canvas = graph, canvas
        self.terms = [[(term.source, self._pack_term(term, weights)) for term in stage.terms] for stage in graph.stages]
        self.initial_sums = [stage.blank_sums for stage in graph.stages]
        self.deferred_stages: list[int] = []  # those with large weights, and all that depend on them
        for index, terms in enumerate(self.terms):
            is_large = any(isinstance(t, PackedConvolution) and t.panels.nbytes > DEFERRED_MIN_BYTES for _, t in terms)
            if is_large or any(source in self.deferred_stages for source, _ in terms):
                self.deferred_stages.append(index)

    def _pack_term(self, term: Term, weights: Mapping[str, Float32Array]) -> PackedConvolution | PackedResampling:
        if isinstance(term, Resampling):
            arrays = term.y_matrix, _find_spans(term.y_matrix), term.x_matrix, _find_spans(term.x_matrix), term.scale
            return PackedResampling._make([*map(_make_read_only, arrays), term.first_channel])
        weight = weights[term.weight] if isinstance(term.weight, str) else term.weight
        packed = sparse.pack_convolution(term, weight, self.graph.stages[term.source].blank_outputs.shape[2])
        return PackedConvolution._make(map(_make_read_only, packed))

    def __call__(self, inks: InkBatch, start: int, stop: int) -> Float32Array:
        keyframe = find_previous_keyframe(inks, start)
        return self.extract_changes(render_changes(inks, self.canvas, keyframe, stop))[start - keyframe :]

    def extract_changes(self, changes: PixelChanges) -> Float32Array:
        return StageAccumulators(self).advance_frames(changes, 0)

    def start_stream(self) -> Callable[[InkBatch, int, int], Float32Array]:
        """Return an extractor for one growing drawing, which resumes from the last frame that it computed."""
        accumulators = StageAccumulators(self)
        next_stroke = 0

        def extract_rows(inks: InkBatch, start: int, stop: int) -> Float32Array:
            nonlocal next_stroke
            base = find_previous_keyframe(inks, start)
            changes = render_changes(inks, self.canvas, base, stop)
            last_keyframe = base + int(np.flatnonzero(changes.keyframes[: start - base + 1])[-1])
            resume_at = start if start == next_stroke else last_keyframe
            next_stroke = stop
            return accumulators.advance_frames(changes, resume_at - base)[start - resume_at :]

        return extract_rows


class StageAccumulators:
    """The sums of every stage for the latest frame. It is not thread-safe."""

    def __init__(self, engine: IncrementalEngine) -> None:
        self.engine, self.graph = engine, engine.graph
        self._scratch = allocate_aligned(0)
        stages = self.graph.stages
        self.immediate_stages = [index for index in range(1, len(stages)) if index not in engine.deferred_stages]
        self.sums = [_create_state(self._get_initial_sums(index)) for index in range(len(stages))]
        self.outputs = [_create_state(stage.blank_outputs) if _needs_output_state(stage) else None for stage in stages]

    def _get_initial_sums(self, index: int) -> Float32Array:
        """Return a stage's sums before any input. If it reads full maps, they exclude the blank image's terms."""
        stage = self.graph.stages[index]
        if self.graph.reads_full_maps(stage) and self.engine.initial_sums[index] is stage.blank_sums:
            rows = {term.source: _convert_map(self.graph.stages[term.source].blank_outputs) for term in stage.terms}
            slots, increments = self._sum_terms(index, rows, 1)
            increments[-1] = 0
            self.engine.initial_sums[index] = stage.blank_sums - increments[slots[0], : stage.blank_sums.shape[2]]
            increments[:] = 0
        return self.engine.initial_sums[index]

    def advance_frames(self, changes: PixelChanges, first_frame: int) -> Float32Array:
        """Return the network's output for each frame from `first_frame` on."""
        height, width, channels = self.graph.stages[-1].blank_outputs.shape
        features = np.zeros((changes.frame_count - first_frame, channels, height, width), np.float32)
        for start in range(first_frame, changes.frame_count, DEFERRED_BATCH_SIZE):
            stop = min(start + DEFERRED_BATCH_SIZE, changes.frame_count)
            rows = self._run_immediate_stages(changes, start, stop)
            rows = self.run_stages(self.engine.deferred_stages, rows, changes.keyframes[start:stop])
            values, positions = rows[len(self.graph.stages) - 1]
            features[positions[:, 0] + start - first_frame, :, positions[:, 1], positions[:, 2]] = values
        return features.reshape(len(features), -1)

    def _run_immediate_stages(self, changes: PixelChanges, start: int, stop: int) -> dict[int, SparseRows]:
        """Run frames `start` to `stop` in small batches. Return the rows that the output or a deferred stage reads."""
        deferred = self.engine.deferred_stages
        sources = (source for index in deferred for source, _ in self.engine.terms[index])
        batches: dict[int, dict[int, SparseRows]] = {
            index: {} for index in (len(self.graph.stages) - 1, *sources) if index not in deferred
        }
        batch_size = max(1, PIXELS_PER_BATCH // self.engine.canvas.size**2)
        for frame in range(start, stop, batch_size):
            end = min(frame + batch_size, stop)
            image_rows = self.convert_changes(changes, frame, end)
            rows = self.run_stages(self.immediate_stages, image_rows, changes.keyframes[frame:end])
            for index, stage_batches in batches.items():
                stage_batches[frame - start] = _concat_rows({0: rows[index]})  # a copy releases the unused capacity
        return {index: _concat_rows(stage_batches) for index, stage_batches in batches.items()}

    def convert_changes(self, changes: PixelChanges, start: int, stop: int) -> dict[int, SparseRows]:
        """Return the rows of stage 0 for frames `start` to `stop`."""
        changed = slice(changes.offsets[start], changes.offsets[stop])
        rows = _allocate_rows(changed.stop - changed.start, 1)
        rows.values[:, 0] = changes.amounts[changed]
        rows.positions[:, 0] = np.repeat(np.arange(stop - start), np.diff(changes.offsets[start : stop + 1]))
        np.divmod(changes.pixels[changed], self.engine.canvas.size, rows.positions[:, 1], rows.positions[:, 2])
        return {0: rows}

    def run_stages(
        self, indices: Iterable[int], rows: dict[int, SparseRows], keyframes: BoolArray
    ) -> dict[int, SparseRows]:
        """Run the stages `indices` on a batch of frames. `rows` has their inputs by stage, and gains their outputs."""
        for index in indices:
            stage = self.graph.stages[index]
            is_full = index in self.graph.full_stages
            slots, increments = self._sum_terms(index, rows, len(keyframes))
            height, width, channels = stage.blank_outputs.shape
            capacity = len(keyframes) * height * width if is_full or stage.windows else len(increments)
            output = _allocate_rows(capacity, channels)
            resets = keyframes | self.graph.reads_full_maps(stage)
            arguments = resets, is_full, stage.activation, slots, increments, self.sums[index], output
            output_state = self.outputs[index]
            if output_state is None:
                count = kernels.apply_activation(*arguments)
            else:
                windows = stage.windows or tuple(np.arange(side)[:, None] + np.arange(2) for side in (height, width))
                count = kernels.pool_and_activate(*arguments, tuple(map(_make_read_only, windows)), output_state)
            increments[-1] = 0
            rows[index] = SparseRows(output.values[:count], output.positions[:count])
        return rows

    def _sum_terms(self, index: int, rows: dict[int, SparseRows], frame_count: int) -> tuple[SlotMap, Float32Array]:
        """Return the slot of each position that a stage's terms reach, and their sum with a row for each slot.

        The sum has one more row, for products outside the map. Its consumer must reset it to zeros.
        """
        terms = self.engine.terms[index]
        height, width, channels = self.graph.stages[index].blank_sums.shape
        slots = np.full((frame_count, height, width), -1, np.int32)
        for source, term in terms:
            (sparse if isinstance(term, PackedConvolution) else kernels).mark_targets(rows[source], term, slots)
        row_count = kernels.assign_slots(slots) + 1
        # The last panel of a convolution adds zeros beyond its outputs.
        panel_ends = (int(t.channels.max()) + PANEL_WIDTH for _, t in terms if isinstance(t, PackedConvolution))
        size = row_count * -(-max([channels, *panel_ends]) // CACHE_LINE_VALUES) * CACHE_LINE_VALUES
        if len(self._scratch) < size:
            self._scratch = allocate_aligned(2 * size)
        increments = self._scratch[:size].reshape(row_count, -1)
        for source, term in terms:
            add_term = sparse.convolve_rows if isinstance(term, PackedConvolution) else kernels.resample_rows
            add_term(rows[source], term, slots, increments)
        return slots, increments


def _needs_output_state(stage: Stage) -> bool:
    return bool(stage.windows) or stage.activation.kind != PIECEWISE_LINEAR


def _find_spans(matrix: Float32Array) -> np.ndarray:
    """Return the start and stop of the non-zero rows in each column of `matrix`."""
    nonzero = matrix != 0
    return np.stack([nonzero.argmax(0), (len(matrix) - nonzero[::-1].argmax(0)) * nonzero.any(0)], axis=1)


def _make_read_only(values: Any) -> Any:
    """Return a read-only view. Arrays from Ray are read-only, and numba compiles once for each writability."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def _create_state(initial: Float32Array) -> MapState:
    values = allocate_aligned(*initial.shape)
    values[:] = initial
    return MapState(_make_read_only(initial), values, np.zeros(initial.shape[:2], np.bool_))


def _allocate_rows(count: int, channels: int) -> SparseRows:
    values = np.empty(count * channels + PANEL_WIDTH, np.float32)[:-PANEL_WIDTH]
    return SparseRows(values.reshape(count, channels), np.empty((count, 3), np.int32))


def _convert_map(values: Float32Array) -> SparseRows:
    """Return a full map as the rows of one frame."""
    rows = _allocate_rows(values[..., 0].size, values.shape[2])
    rows.values[:] = values.reshape(rows.values.shape)
    rows.positions[:] = list(np.ndindex(1, *values.shape[:2]))
    return rows


def _concat_rows(batches: dict[int, SparseRows]) -> SparseRows:
    """Concatenate batches of rows. Each key is the index of its batch's first frame."""
    counts = [len(batch.positions) for batch in batches.values()]
    rows = _allocate_rows(sum(counts), next(iter(batches.values())).values.shape[1])
    for output, arrays in zip(rows, zip(*batches.values(), strict=True), strict=True):
        np.concatenate(arrays, out=output)
    rows.positions[:, 0] += np.repeat(list(batches), counts).astype(np.int32)
    return rows
