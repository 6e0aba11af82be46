"""Caches traced graphs in the user's cache directory. Tracing imports torch, which takes longer than a small job."""

import hashlib
import pickle
import zlib
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pipeline import plugins
from pipeline.engines.base import NetworkFactory
from pipeline.engines.incremental.graph import Convolution, StageGraph, Term
from pipeline.io.locations import Directory, get_cache_directory
from pipeline.io.tensors import Tensors
from pipeline.render.canvas import Canvas
from pipeline.store.format.records import FeatureDefinition


def load_or_trace_graph(
    definition: FeatureDefinition, weights: Tensors, build_network: NetworkFactory, canvas: Canvas
) -> StageGraph | None:
    """Return the graph for the incremental engine, or None if the network needs a dense engine."""
    directory = Directory.from_path(get_cache_directory() / "graphs")
    key = hashlib.sha256(f"{definition.identity} {plugins.get_code_version()}".encode()).hexdigest()[:32]
    with suppress(OSError, zlib.error):
        return pickle.loads(zlib.decompress(directory.read_bytes(key)))

    from pipeline.engines.incremental.planning import plan_graph

    graph = plan_graph(build_network().eval(), canvas)
    if graph:
        stages = [replace(s, terms=[_reference_weight(term, weights) for term in s.terms]) for s in graph.stages]
        graph = replace(graph, stages=stages)
        if any(isinstance(t, Convolution) and not isinstance(t.weight, str) for stage in stages for t in stage.terms):
            return graph  # it contains weight arrays, which are too large to cache
    with suppress(OSError):
        directory.write_bytes(key, zlib.compress(pickle.dumps(graph), 1))
    return graph


def _reference_weight(term: Term, weights: Tensors) -> Term:
    """Replace the weight array of a convolution by its name, if it is among `weights`."""
    if isinstance(term, Convolution):
        for name, values in weights.items():
            if values.size == np.size(term.weight) and np.array_equal(values.ravel(), np.ravel(term.weight)):
                return replace(term, weight=name)
    return term
