"""Chooses between changes and full maps for each stage, and between the incremental and the dense engine.

It counts multiply-adds on a synthetic drawing. A choice by timing would make the rows differ from run to run.
"""

from dataclasses import replace

import numpy as np
from torch import nn

from pipeline.drawing import Ink, InkBatch
from pipeline.engines.base import matches_network
from pipeline.engines.incremental.engine import IncrementalEngine, StageAccumulators
from pipeline.engines.incremental.graph import Convolution, StageGraph
from pipeline.engines.incremental.tracing import trace_network
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import PixelChanges, render_changes

SPARSE_COST = 1.5  # of a sparse multiply-add with its overhead, relative to a dense one


def plan_graph(network: nn.Module, canvas: Canvas) -> StageGraph | None:
    """Return the graph of `network`, or None if it cannot be traced exactly or the dense engine would be faster."""
    try:
        graph = trace_network(network, canvas.size)
    except Exception:  # besides `UntraceableError`, any function may reject the probe inputs
        return None
    engine = IncrementalEngine(graph, {}, canvas)
    sample = render_changes(_create_sample_drawing(), canvas)
    # Function names do not determine behaviour, and control flow may depend on the image.
    if not matches_network(engine, network, sample):
        return None
    changed_counts, nonzero_counts = _count_values(engine, sample)

    multiply_adds = np.zeros(len(graph.stages))  # for one output value of each stage
    for term in (term for stage in graph.stages for term in stage.terms if isinstance(term, Convolution)):
        multiply_adds[term.source] += term.multiply_adds

    def compute_cost(full_stages: frozenset[int]) -> float:
        counts = np.where(np.isin(range(len(multiply_adds)), list(full_stages)), nonzero_counts, changed_counts)
        return np.inf if 0 in full_stages else float(multiply_adds @ counts)

    for index in reversed(range(1, len(graph.stages))):
        candidate = expand_full_stages(graph, graph.full_stages | {index})
        if compute_cost(candidate) < compute_cost(graph.full_stages):
            graph = replace(graph, full_stages=candidate)
    dense_cost = multiply_adds @ [stage.blank_outputs.size for stage in graph.stages]
    return graph if SPARSE_COST * compute_cost(graph.full_stages) <= dense_cost else None


def _create_sample_drawing() -> InkBatch:
    """Return a drawing that, like a quick sketch, starts with long strokes and ends with short ones."""
    rng = np.random.default_rng(0)
    steps = rng.normal(0, 1, (6, 2, 6)) * np.array([20, 14, 10, 7, 5, 5])[:, None, None]
    return InkBatch.from_inks([Ink.from_strokes(list(rng.uniform(0, 80, (6, 2, 1)) + steps.cumsum(2)))])


def _count_values(engine: IncrementalEngine, changes: PixelChanges) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean number per frame of each stage's changed values, and of its non-zero values."""
    graph, frame_count = engine.graph, changes.frame_count
    accumulators = StageAccumulators(engine)
    image_rows = accumulators.convert_changes(changes, 0, frame_count)
    rows = accumulators.run_stages(range(1, len(graph.stages)), image_rows, changes.keyframes)
    changed_counts, nonzero_counts = np.zeros((2, len(graph.stages)))
    for index, stage in enumerate(graph.stages):
        values, positions = rows[index]
        for frame, is_keyframe in enumerate(changes.keyframes):
            if index in graph.full_stages or is_keyframe:  # the first frame is a keyframe
                outputs = stage.blank_outputs * (index not in graph.full_stages)
            in_frame = positions[:, 0] == frame
            outputs[positions[in_frame, 1], positions[in_frame, 2]] += values[in_frame]
            nonzero_counts[index] += np.count_nonzero(np.abs(outputs) > 1e-5 * np.abs(outputs).max()) / frame_count
        changed_counts[index] = np.count_nonzero(values) / frame_count
    return changed_counts, nonzero_counts


def expand_full_stages(graph: StageGraph, full_stages: frozenset[int]) -> frozenset[int]:
    """Return the closure of `full_stages`: a stage that reads a full map is full, and so are all its sources."""
    while True:
        expanded = set(full_stages)
        for index, stage in enumerate(graph.stages):
            sources = {term.source for term in stage.terms}
            if sources & full_stages:
                expanded |= {index, *sources}
        if expanded == full_stages:
            return full_stages
        full_stages = frozenset(expanded)
