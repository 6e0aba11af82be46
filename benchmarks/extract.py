"""The headline: the whole of `extract` against ONNX Runtime's forward pass alone, on the same cores."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import pipeline
from benchmarks import peers
from benchmarks.inputs import BenchmarkInputs, augment_drawings
from benchmarks.timing import CORE_COUNT, print_comparison, time_call
from pipeline.drawing import Drawing, InkBatch
from pipeline.engines.incremental.engine import IncrementalEngine, StageAccumulators
from pipeline.engines.incremental.graph import Convolution
from pipeline.features import registry, weights
from pipeline.io import tensors
from pipeline.io.locations import Directory
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import render_changes, render_grayscale_frames
from pipeline.store.format.records import SHARD_ROWS

PEER = "ONNX Runtime, forward pass"
RESNET_18, MOBILENET = "timm:resnet18.a1_in1k", "timm:mobilenetv3_small_100.lamb_in1k"
CASES = [  # network, size, fit, and the shards for each core
    ("alexnet", 224, "drawing", 8),
    ("alexnet", 224, "prefix", 4),
    (RESNET_18, 224, "drawing", 2),
    ("timm:resnet50.a1_in1k", 224, "drawing", 1),
    (RESNET_18, 96, "prefix", 4),
    ("sketchcnn", 256, "drawing", 1),
    (MOBILENET, 96, "drawing", 16),
]


def build_peer_timer(network: torch.nn.Module, shape: tuple[int, ...]) -> Callable[[], float]:
    """Return a function that times an image, at the best of two batch sizes and two ways to use the cores."""

    def time_image(session: object, callers: int, batch: int, min_seconds: float = 1.5) -> float:
        feeds = [{"x": np.random.default_rng(0).random((batch, *shape), np.float32)}] * callers
        with ThreadPoolExecutor(callers) as pool:
            forward = lambda: list(pool.map(partial(session.run, None), feeds))  # noqa: E731
            repeats = int(min_seconds / time_call(forward, 2).seconds) + 1
            return time_call(lambda: [forward() for _ in range(repeats)]).seconds / (repeats * batch * callers)

    sessions = {threads: peers.build_onnx_session(network, threads, shape) for threads in (1, CORE_COUNT)}
    configurations = [
        (session, CORE_COUNT // threads, batch) for threads, session in sessions.items() for batch in (4, 32)
    ]
    return partial(time_image, *min(configurations, key=lambda configuration: time_image(*configuration, 0.2)))


def _resolve_weights(inputs: BenchmarkInputs, name: str) -> str:
    """Sketch-a-Net has no published weights. New ones get their batch statistics from real drawings."""
    if name != "sketchcnn":
        return inputs.weights if name == "alexnet" else "imagenet"
    network, directory = peers.build_image_network(name), Directory.from_path(inputs.make_path())
    for layer in network.modules():
        layer.momentum = 1
    inks = InkBatch.from_inks([drawing.ink for drawing in inputs.quickdraw[:6]])
    with torch.no_grad():
        network(255.0 - torch.from_numpy(render_grayscale_frames(inks, Canvas(256, 5)))[:, None])
    tensors.write_tensors(directory, "new.safetensors", weights.convert_state_dict(network.state_dict()))
    return directory.locate("new.safetensors").url


def _write_source(inputs: BenchmarkInputs, drawings: list[Drawing], rows: int) -> tuple[Path, InkBatch]:
    """Return a file with at most this many rows, and its first few drawings."""
    augmented = list(augment_drawings(drawings, rows // 4))
    augmented = augmented[: np.searchsorted(np.cumsum([drawing.ink.n_strokes for drawing in augmented]), rows, "right")]
    return inputs.write_drawings(f"rows-{rows}-{len(augmented)}", augmented), InkBatch.from_inks(
        [drawing.ink for drawing in augmented[:40]]
    )


def _count_multiply_adds(engine: object, inks: InkBatch) -> float | None:
    """Return the mean number that the incremental engine needs for a row, excluding its products with zeros."""
    if not isinstance(engine, IncrementalEngine):
        return None
    accumulators = StageAccumulators(engine)
    changes = render_changes(inks, engine.canvas, 0, min(inks.n_strokes, 128))
    terms = [term for stage in engine.graph.stages for term in stage.terms if isinstance(term, Convolution)]
    total = 0.0
    for frame in range(changes.frame_count):
        image_rows = accumulators.convert_changes(changes, frame, frame + 1)
        rows = accumulators.run_stages(range(1, len(engine.terms)), image_rows, changes.keyframes[frame:][:1])
        total += sum(np.count_nonzero(rows[term.source].values) * term.multiply_adds for term in terms)
    return total / changes.frame_count


def measure(inputs: BenchmarkInputs) -> None:
    for name, size, fit, shards in CASES:
        origin = _resolve_weights(inputs, name)
        shape = (1 if name == "sketchcnn" else 3, size, size)
        network = peers.build_image_network(name).eval()
        with FlopCounterMode(display=False) as counter:
            network(torch.zeros(1, *shape))
        peer = build_peer_timer(network, shape)
        state = weights.load_weights(registry.get_feature_type(name), origin)
        definition = registry.create_definition(name, None, {"size": size, "fit": fit}, state)
        engine = registry.build_extractor(definition, state, "cpu")
        # Start-up is excluded: Ray runs, kernels are compiled and the store has its weights.
        store = inputs.make_path()
        pipeline.extract(inputs.write_sketches(2), store, features=name, weights=origin, size=size, fit=fit)
        drawing_sets = {"Quick, Draw!": inputs.quickdraw} | (
            {"15 to 40 strokes": inputs.long_sketches} if size > 96 and fit == "drawing" else {}
        )
        after = peer()
        for title, drawings in drawing_sets.items():
            source, sample = _write_source(inputs, drawings, shards * CORE_COUNT * SHARD_ROWS)
            before = after
            ours = time_call(partial(pipeline.extract, source, store, features=name))
            after = peer()
            rows, seconds = ours.result.computed, (before + after) / 2
            description = f"{title}, {rows:,} rows"
            if multiply_adds := _count_multiply_adds(engine, sample):
                dense_multiply_adds = counter.get_total_flops() / 2
                rate = multiply_adds * rows / ours.seconds * seconds / dense_multiply_adds
                reduction = dense_multiply_adds / multiply_adds
                description += f"; {reduction:.1f} times fewer multiply-adds, at {rate:.0%} of the peer's rate"
            print_comparison(f"`{name}`, {size} px, fit {fit}", description, ours, PEER, rows * seconds, rows, "rows")
        shutil.rmtree(store)
