"""The incremental engine against the network's own forward pass, which is its plain reference."""

import os
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from pipeline.drawing import InkBatch
from pipeline.engines.dense import DenseEngine
from pipeline.engines.incremental import planning
from pipeline.engines.incremental.engine import IncrementalEngine
from pipeline.engines.incremental.tape import UntraceableError
from pipeline.engines.incremental.tracing import trace_network
from pipeline.engines.normalization import RgbNormalization
from pipeline.features import registry
from pipeline.features.sketchcnn.network import SketchANet
from pipeline.features.weights import load_weights
from pipeline.render.canvas import Canvas
from tests.factories import ROOT, compute_relative_error, make_ink

INKS = InkBatch.from_inks([make_ink(1, 5), make_ink(2, 1, 1), make_ink(3, 12)])
RESNET = "timm:resnet18.a1_in1k"


def randomize_batch_norms(network):
    """Give each batch norm random scales of either sign and random shifts, and set evaluation mode."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.data.uniform_(-0.5, 1.5)
            layer.bias.data.normal_(0, 0.2)
            layer.running_var.uniform_(0.2, 1)
    return network.eval()


def measure_error(graph, network, canvas):
    actual = IncrementalEngine(graph, {}, canvas)(INKS, 0, INKS.n_strokes)
    return compute_relative_error(actual, DenseEngine(lambda: network, canvas)(INKS, 0, INKS.n_strokes))


class Branches(nn.Module):
    def __init__(self, merge, *branches):
        super().__init__()
        self.merge, self.branches = merge, nn.ModuleList(branches)

    def forward(self, x):
        return self.merge([branch(x) for branch in self.branches])


ACTIVATIONS = [
    nn.ReLU(True),
    nn.ReLU6(),
    nn.LeakyReLU(0.1),
    nn.SiLU(),
    nn.GELU(),
    nn.Hardswish(),
    nn.Tanh(),
    nn.Sigmoid(),
]
POOLS = [
    nn.MaxPool2d(3, 2, 1),
    nn.MaxPool2d(2, ceil_mode=True),
    nn.AvgPool2d(3, 1, 1),
    nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    nn.AdaptiveMaxPool2d(5),
    nn.AdaptiveAvgPool2d((3, 4)),
    nn.Upsample((9, 7), mode="bilinear"),
    nn.ZeroPad2d((0, 1, 2, 0)),
]


@st.composite
def network_strategy(draw):
    torch.manual_seed(draw(st.integers(0, 99)))
    layers, channels = [RgbNormalization([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])], 3
    for _ in range(draw(st.integers(1, 4))):
        width, kernel = draw(st.sampled_from([5, 64, 70, 150])), draw(st.sampled_from([1, 2, 3, (1, 5)]))
        stride, dilation, activation = (
            draw(st.integers(1, 3)),
            draw(st.integers(1, 2)),
            draw(st.sampled_from(ACTIVATIONS)),
        )
        block = [nn.Conv2d(channels, width, kernel, stride, 4, dilation), nn.BatchNorm2d(width), activation]
        block.insert(draw(st.integers(0, 3)), draw(st.sampled_from(POOLS)))
        inner = nn.Sequential(nn.Conv2d(width, width, 3, padding="same"), nn.ReLU())
        if merge_type := draw(st.sampled_from(["", "sum", "cat"])):
            block.append(
                Branches(
                    (lambda xs: xs[0] + xs[1]) if merge_type == "sum" else lambda xs: torch.cat(xs, 1),
                    inner,
                    nn.Identity(),
                )
            )
        layers, channels = layers + block, width * (1 + (merge_type == "cat"))
    head = draw(st.sampled_from([[], [nn.LazyLinear(7), nn.ReLU(), nn.Dropout(), nn.Linear(7, 3)]]))
    network = nn.Sequential(*layers, nn.Flatten(), *head).eval()
    network(torch.zeros(1, 1, 33, 33))  # initialises the lazy layer
    return randomize_batch_norms(network)


@settings(max_examples=40)
@given(network_strategy(), st.sampled_from(["drawing", "prefix"]), st.integers(1, 20))
def test_random_network_is_exact_with_changes_and_with_full_maps(network, fit, stage):
    graph, canvas = trace_network(network, 33), Canvas(33, 2, fit=fit)
    assert measure_error(graph, network, canvas) < 1e-4
    full_stages = planning.expand_full_stages(graph, graph.full_stages | {min(stage, len(graph.stages) - 1)})
    if 0 not in full_stages:
        assert measure_error(type(graph)(graph.stages, full_stages), network, canvas) < 1e-4


@pytest.mark.parametrize("name", ["resnet10t", "resnet26", "vgg11_bn", "densenet121"])
def test_timm_convolutional_networks_are_traced(name):
    torch.manual_seed(0)
    network = randomize_batch_norms(
        nn.Sequential(RgbNormalization([0.5] * 3, [0.5] * 3), timm.create_model(name, num_classes=0))
    )
    assert measure_error(trace_network(network, 64), network, Canvas(64, 2)) < 1e-4


def test_sketch_a_net_takes_the_incremental_engine():
    network, canvas = randomize_batch_norms(SketchANet([256, 64], 1, 64)), Canvas(256, 5)
    assert measure_error(planning.plan_graph(network, canvas), network, canvas) < 1e-4


class ImageDependentBranch(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(1, 4, 3)

    def forward(self, intensity):
        return functional.relu(self.layer(intensity) * (2 if intensity.max() > 0 else 1)).flatten(1)


def test_network_with_image_dependent_control_flow_has_no_graph():
    assert planning.plan_graph(ImageDependentBranch(), Canvas(32, 2)) is None


class CornerWriter(nn.Module):
    """Applies `write` to its input, in a corner that the planner's sample drawing leaves blank."""

    def __init__(self, write):
        super().__init__()
        self.write, self.layer = write, nn.Conv2d(1, 4, 3)

    def forward(self, intensity):
        images = intensity / 255
        self.write(images)
        return self.layer(images).relu().flatten(1)


CORNER = np.s_[:, :, -2:, -2:]


@pytest.mark.parametrize("write", [lambda x: x.__setitem__(CORNER, 0), lambda x: x[CORNER].mul_(0)])
def test_write_into_a_slice_is_untraceable(write):
    with pytest.raises(UntraceableError):
        trace_network(CornerWriter(write), 64)


def test_self_check_detects_a_write_that_the_tracer_cannot_see():
    canvas = Canvas(64, 2)
    assert planning.plan_graph(CornerWriter(lambda x: None), canvas) is not None
    network = CornerWriter(lambda x: x.detach().numpy()[CORNER].fill(0))
    assert trace_network(network, 64).stages
    assert planning.plan_graph(network, canvas) is None


def test_resnet_rows_of_1000_strokes_are_exact_and_independent_of_shard_boundaries():
    weights = load_weights(registry.get_feature_type(RESNET), "imagenet")
    definition = registry.create_definition(RESNET, None, {"size": 64}, weights)
    engine, dense = (registry.build_extractor(definition, weights, "cpu", choice) for choice in ("auto", "dense"))
    inks = InkBatch.from_inks([make_ink(1, 1000, 2)])
    assert isinstance(engine, IncrementalEngine)
    assert len(engine.graph.full_stages) > 1
    rows = engine(inks, 0, 1000)
    assert max(compute_relative_error(rows[n : n + 2], dense(inks, n, n + 2)) for n in (0, 255, 766, 998)) < 1e-4
    assert np.array_equal(engine(inks, 301, 320), rows[301:320])


BUILD_ALEXNET_EXTRACTOR = """
import sys
from pipeline.features import registry

weights = registry.get_feature_type("alexnet").create_seeded_weights()
registry.build_extractor(registry.create_definition("alexnet", None, {}, weights), weights, "cpu")
assert "torch" not in sys.modules
"""


def test_cached_graph_needs_no_torch(store):
    subprocess.run([sys.executable, "-c", BUILD_ALEXNET_EXTRACTOR], check=True)


@pytest.mark.faults
def test_the_kernels_are_right_on_a_generic_cpu(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "random_network"]
    subprocess.run(
        command, cwd=ROOT, env=os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}, check=True
    )
