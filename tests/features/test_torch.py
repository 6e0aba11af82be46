import numpy as np
import pytest
import torch
from torch import nn

import pipeline
from pipeline.drawing import InkBatch
from pipeline.engines.incremental.engine import IncrementalEngine
from pipeline.errors import UsageError, WeightsError
from pipeline.features import registry
from pipeline.features.weights import load_weights
from tests.factories import compute_relative_error, make_drawing, make_ink, write_ndjson


def save_program(module, path, size=32):
    example = (torch.rand(2, 3, size, size),)
    torch.export.save(torch.export.export(module, example, dynamic_shapes=[{0: torch.export.Dim.AUTO}]), path)
    return path


def load_program(module, directory, size=32):
    return load_weights(registry.get_feature_type("torch"), str(save_program(module, directory / "model.pt2", size)))


def test_stored_program_runs_only_with_trust_code_or_as_weights(tmp_path, monkeypatch):
    module = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.Flatten()).eval()
    program = save_program(module, tmp_path / "model.pt2")
    source = write_ndjson(tmp_path / "a.ndjson", [make_drawing(1)])
    store_path = tmp_path / "store"
    pipeline.extract(source, store_path, features="torch", name="custom", weights=program, size=32)
    store = pipeline.open(store_path)
    expected = module(torch.from_numpy(np.repeat(store.images("1")[:, None], 3, 1)) / 255).detach()
    assert compute_relative_error(store.array("custom")[:3], expected) < 1e-3

    write_ndjson(source, [make_drawing(1), make_drawing(2)])
    with monkeypatch.context() as patch:
        patch.setattr(torch.export, "load", lambda _: pytest.fail("the program was loaded"))
        for options in ({}, {"layer": "0", "replace": True}):
            with pytest.raises(UsageError, match="--trust-code"):
                pipeline.extract(source, store_path, features="custom", **options)
    assert pipeline.extract(source, store_path, features="custom", trust_code=True).computed == 3


def test_building_an_extractor_or_network_needs_trust(tmp_path):
    weights = load_program(nn.Flatten(), tmp_path)
    definition = registry.create_definition("torch", None, {"size": 32}, weights, trust_code=True)
    with pytest.raises(UsageError, match="--trust-code"):
        registry.build_extractor(definition, weights, "cpu")
    with pytest.raises(UsageError, match="--trust-code"):
        registry.build_network(definition, weights)


@pytest.mark.parametrize(("layer", "width"), [(None, 196), ("1", 8)])
def test_program_is_traced_and_has_layers(tmp_path, layer, width):
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 4, 8, 8), nn.Flatten()).eval()
    weights = load_program(module, tmp_path, size=64)
    definition = registry.create_definition("torch", None, {"size": 64}, weights, layer, trust_code=True)
    engine, dense = (
        registry.build_extractor(definition, weights, "cpu", choice, trust_code=True) for choice in ("auto", "dense")
    )
    inks = InkBatch.from_inks([make_ink(1, 9)])
    assert isinstance(engine, IncrementalEngine)
    assert definition.width == width
    assert compute_relative_error(engine(inks, 0, 9), dense(inks, 0, 9)) < 1e-4


class Attention(nn.Module):
    def forward(self, maps):
        return nn.functional.scaled_dot_product_attention(maps, maps, maps, dropout_p=0.1 * self.training)


@pytest.mark.parametrize("layer", [nn.Dropout(0.01), nn.BatchNorm2d(4), Attention()])
def test_program_in_training_mode_is_refused(tmp_path, layer):
    module = nn.Sequential(nn.Conv2d(3, 4, 8, 8), layer, nn.Flatten())
    with pytest.raises(WeightsError, match=r"exported in training mode.*module\.eval\(\)"):
        registry.create_definition("torch", None, {"size": 32}, load_program(module.train(), tmp_path), trust_code=True)
    weights = load_program(module.eval(), tmp_path)
    assert registry.create_definition("torch", None, {"size": 32}, weights, trust_code=True).width == 64
