import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline.drawing import Ink, InkBatch
from pipeline.features import registry
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import render_grayscale_frames
from tests.factories import compute_relative_error, compute_torchvision_features, ink_strategy, make_ink


@pytest.fixture(scope="module")
def biased_weights(seeded):
    rng = np.random.default_rng(0)
    return {k: rng.normal(0, 0.1, v.shape).astype(np.float32) if v.ndim == 1 else v for k, v in seeded.items()}


@pytest.fixture(scope="module")
def engine(biased_weights):
    return registry.build_extractor(
        registry.create_definition("alexnet", None, {}, biased_weights), biased_weights, "cpu"
    )


@settings(max_examples=10)
@given(st.lists(ink_strategy(3), min_size=1, max_size=2), st.sampled_from(["drawing", "prefix"]), st.booleans())
def test_float16_rows_equal_torchvision(engine, biased_weights, drawings, fit, repeated):
    engine.canvas = Canvas(fit=fit)
    inks = InkBatch.from_inks([Ink.from_strokes(ink.split_strokes() * (1 + repeated)) for ink in drawings])
    rows = engine(inks, 0, inks.n_strokes).astype(np.float16)
    assert (
        compute_relative_error(
            rows, compute_torchvision_features(biased_weights, render_grayscale_frames(inks, engine.canvas))
        )
        < 1e-3
    )


def test_rows_of_300_strokes_are_exact_and_independent_of_shard_boundaries(engine, biased_weights):
    engine.canvas = Canvas()
    inks = InkBatch.from_inks([make_ink(1, 300, 2)])
    sample = [0, 100, 254, 255, 256, 299]
    rows = engine(inks, 0, 300)
    assert (
        compute_relative_error(
            rows[sample], compute_torchvision_features(biased_weights, render_grayscale_frames(inks, Canvas())[sample])
        )
        < 1e-4
    )
    assert np.array_equal(engine(inks, 260, 270), rows[260:270])


@pytest.mark.parametrize("size", [224, 96])
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_the_dense_engine_equals_torchvision(biased_weights, size, device):
    inks, canvas = InkBatch.from_inks([make_ink(1), make_ink(2, 1, 1), make_ink(3)]), Canvas(size, 4.5 * size / 224)
    dense = registry.build_extractor(
        registry.create_definition("alexnet", None, {"size": size}, biased_weights), biased_weights, device, "dense"
    )
    dense.batch_size = 3
    expected = compute_torchvision_features(biased_weights, render_grayscale_frames(inks, canvas))
    assert compute_relative_error(dense(inks, 1, 7), expected[1:]) < {"cpu": 1e-4, "cuda": 1e-2}[device]


def test_stored_rows_equal_torchvision_on_store_images(store, seeded):
    reader = pipeline.open(store)
    rows = reader.strokes("alexnet").filter(id="sun-0-3").collect()
    assert (
        compute_relative_error(
            rows["alexnet"].to_numpy(), compute_torchvision_features(seeded, reader.images("sun-0-3"))
        )
        < 1e-3
    )
    assert np.array_equal(reader.array("alexnet")[rows["row"][0]], rows["alexnet"].to_numpy()[0])
