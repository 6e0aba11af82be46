"""A network's error and speed on one device, from strokes to the bytes of shards, without Ray or a store."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch

from pipeline.drawing import InkBatch
from pipeline.engines.base import compute_relative_error
from pipeline.engines.dense import DenseEngine, ForwardFunction
from pipeline.engines.gpu import GpuEngine
from pipeline.features import registry
from pipeline.features.base import NetworkFeatureType
from pipeline.io.tensors import Tensors
from pipeline.render.rasterizer import decode_frames, render_changes
from pipeline.store.features.codec import encode_shard
from pipeline.store.format.records import SHARD_ROWS, FeatureDefinition

MAX_CHECKED_ROWS = 100
QUEUED_GPU_BATCHES = 16  # so that the GPU never waits for the host


@dataclass(frozen=True)
class Measurement:
    """The result for one device."""

    precision: str
    error: float  # the largest relative error of a stored row, against float32 on the CPU
    rows_per_second: float
    forward_rows_per_second: float  # of the network alone, on images that are already on the device


def measure_extraction(
    definition: FeatureDefinition, weights: Tensors, inks: InkBatch, device: str, seconds: float
) -> Measurement:
    """Compute the shards of `inks` repeatedly for about `seconds`, and check the first rows against the reference."""
    engine = registry.build_extractor(definition, weights, device)
    row_count = min(SHARD_ROWS, inks.n_strokes)
    start_rows = itertools.cycle(range(0, inks.n_strokes - row_count + 1, row_count))

    def compute_shard() -> int:
        start = next(start_rows)
        shard = np.full((SHARD_ROWS, definition.width), np.nan, definition.dtype)
        shard[:row_count] = registry.cast_rows(definition, engine(inks, start, start + row_count))
        encode_shard(definition, shard)
        return row_count

    rows_per_second = measure_rate(compute_shard, seconds, thread_count=torch.get_num_threads())

    canvas = registry.get_canvas(definition)
    feature_type = cast(NetworkFeatureType, registry.get_feature_type(definition.kind))
    reference = DenseEngine(
        lambda: feature_type.build_truncated_network(definition.layer, weights, canvas.size), canvas
    )
    checked_count = min(MAX_CHECKED_ROWS, row_count)
    rows = registry.cast_rows(definition, engine(inks, 0, row_count)[:checked_count])
    error = compute_relative_error(rows, reference(inks, 0, checked_count))

    precision, forward, batch_size = _select_forward(engine, reference)
    frames = np.arange(min(batch_size, row_count))
    images = decode_frames(render_changes(inks, canvas, 0, len(frames)), canvas.size, frames)
    forward_rate = measure_forward_rate(forward, torch.from_numpy(images).to(device), seconds)
    return Measurement(precision, error, rows_per_second, forward_rate)


def _select_forward(engine: object, reference: DenseEngine) -> tuple[str, ForwardFunction, int]:
    """Return the precision, function and batch size of the dense forward pass on the device of `engine`."""
    if isinstance(engine, GpuEngine):
        return engine.precision, engine.build_device_forward(engine.precision), engine.batch_size
    return "float32", reference.cpu_forward, reference.batch_size


def measure_forward_rate(forward: ForwardFunction, images: torch.Tensor, seconds: float) -> float:
    """Return the images per second of `forward` on the batch `images`, measured for about `seconds`."""

    @torch.inference_mode()
    def run_batches() -> int:
        outputs = [forward(images) for _ in range(QUEUED_GPU_BATCHES if images.is_cuda else 1)]
        outputs[-1][0, 0].item()  # waits for the device
        return len(outputs) * len(images)

    return measure_rate(run_batches, seconds)


def measure_rate(work: Callable[[], int], seconds: float, thread_count: int = 1) -> float:
    """Return the rows per second of `work`, which returns its row count. Each thread first warms up with one call."""

    def repeat_work(deadline: float) -> int:
        row_count = work()
        while time.perf_counter() < deadline:
            row_count += work()
        return row_count

    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(repeat_work, [0] * thread_count))
        start_time = time.perf_counter()
        return sum(pool.map(repeat_work, [start_time + seconds] * thread_count)) / (time.perf_counter() - start_time)
