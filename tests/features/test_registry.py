import numpy as np
import pytest

from pipeline.drawing import InkBatch
from pipeline.engines.dense import DenseEngine
from pipeline.errors import StoreError, UsageError
from pipeline.features import registry
from pipeline.features.base import FeatureType
from pipeline.render.canvas import Canvas
from tests.factories import make_ink

WEIGHTS = {"unused": np.zeros(1, np.float32)}  # AlexNet's definition needs only their hash


@pytest.mark.parametrize("name", ["resnet", "timm", "alexnet:big", "weights", "registry"])
def test_unknown_feature_type_error_lists_the_known_ones(name):
    with pytest.raises(UsageError, match=r"\(alexnet, geometry, hf:NAME, .*pairs, sketchcnn, timm:NAME, torch[,)]"):
        registry.get_feature_type(name)


def test_feature_type_without_extractor_cannot_be_instantiated():
    class Incomplete(FeatureType):
        def get_output_dim(self, weights, size):
            return 1

    with pytest.raises(TypeError, match="create_extractor"):
        Incomplete("incomplete")


@pytest.mark.parametrize(
    ("stored", "options", "line_width"),
    [
        ({}, {"size": 112}, 2.25),
        ({"size": 112}, {"size": 448}, 9),
        ({"size": 112}, {"span": 0.5}, 2.25),
        ({"line_width": 3}, {"size": 112}, 3),
        ({}, {"size": 112, "line_width": 4.5}, 4.5),
    ],
)
def test_default_line_width_follows_size_and_explicit_one_is_kept(stored, options, line_width):
    base = registry.create_definition("alexnet", None, stored, WEIGHTS)
    assert registry.create_definition("alexnet", base, options, WEIGHTS).rendering.line_width == line_width


def test_identities_equal_those_of_earlier_releases():
    definitions = [
        registry.create_definition("geometry", None, {}, None),
        registry.create_definition("pairs", None, {}, None),
        registry.create_definition("alexnet", None, {}, WEIGHTS),
        registry.create_definition("alexnet", None, {"size": 64, "span": 1}, WEIGHTS),
    ]
    assert [definition.identity[:16] for definition in definitions] == [
        "7ac6349433458cf8",
        "fcc456ca5ec3d799",
        "3a6ad7b96f2610f8",
        "6965ee83cd8a8cd0",
    ]


@pytest.mark.parametrize("fit", ["drawing", "prefix"])
def test_image_extractor_computes_only_the_selected_frames(fit):
    from torch import nn

    network, batch_sizes = nn.Flatten(), []
    network.register_forward_hook(lambda module, inputs, output: batch_sizes.append(len(output)))
    engine = DenseEngine(lambda: network, Canvas(32, 2, fit=fit))
    inks = InkBatch.from_inks([make_ink(1, 5), make_ink(2, 1), make_ink(3, 9)])
    strokes = np.array([1, 4, 5, 14])
    rows = registry.extract_strokes(engine, inks, strokes)
    assert batch_sizes == [4]
    assert np.array_equal(rows, engine(inks, 0, 15)[strokes])


def test_rows_of_another_width_are_refused():
    with pytest.raises(StoreError, match=r"rows of 7 values, but the feature set has 23.*--replace"):
        registry.cast_rows(registry.create_definition("geometry", None, {}, None), np.zeros((1, 7)))
