import hashlib
import io
from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest
import safetensors.numpy
import torch

from pipeline.errors import WeightsError
from pipeline.features import registry
from pipeline.features.weights import format_origin, load_weights
from pipeline.io.tensors import hash_tensors
from tests.factories import serve_http

ALEXNET = registry.get_feature_type("alexnet")


def test_imagenet_weights_are_downloaded_and_never_replaced_by_random_ones(seeded, tmp_path, monkeypatch):
    from torchvision.models import AlexNet_Weights

    buffer = io.BytesIO()
    torch.save({name: torch.from_numpy(value) for name, value in seeded.items()}, buffer)
    name = f"alexnet-owt-{hashlib.sha256(buffer.getvalue()).hexdigest()[:8]}.pth"
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    with serve_http(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        monkeypatch.setattr(AlexNet_Weights.IMAGENET1K_V1.value, "url", f"{url}/{name}")
        with pytest.raises(WeightsError, match=r"404.*--weights"):
            load_weights(ALEXNET, "imagenet")
        (tmp_path / name).write_bytes(buffer.getvalue())
        assert hash_tensors(load_weights(ALEXNET, "imagenet")) == hash_tensors(seeded)
    assert hash_tensors(load_weights(ALEXNET, str(tmp_path / name))) == hash_tensors(seeded)


def test_weights_of_another_network_are_refused(tmp_path):
    safetensors.numpy.save_file({"features.0.weight": np.zeros(3, np.float32)}, tmp_path / "a.safetensors")
    with pytest.raises(WeightsError, match=r"features.0.weight.* has the shape \(3,\)"):
        load_weights(ALEXNET, str(tmp_path / "a.safetensors"))


@pytest.mark.parametrize("name", ["a.safetensors", "a.pth"])
def test_missing_file_is_named(tmp_path, name):
    with pytest.raises(WeightsError, match=f"{name}: no such file or run"):
        load_weights(ALEXNET, str(tmp_path / name))


def test_url_with_query_string_is_read_as_safetensors(tmp_path):
    expected = {"scales": np.array([256]), "networks.0.0.weight": np.ones((1, 1, 15, 15), np.float32)}
    safetensors.numpy.save_file(expected, tmp_path / "model.safetensors")
    with serve_http(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        origin = f"{url}/model.safetensors?download=true"
        assert hash_tensors(load_weights(registry.get_feature_type("sketchcnn"), origin)) == hash_tensors(expected)
    assert format_origin(origin) == f"{url}/model.safetensors"
