import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from torch.nn.functional import normalize

import pipeline
from pipeline.drawing import InkBatch
from pipeline.engines.gpu import GpuEngine
from pipeline.engines.onnx import OnnxEngine
from pipeline.errors import StoreError, UsageError, WeightsError
from pipeline.features import registry
from pipeline.features.weights import load_stored_weights, load_weights
from pipeline.io.locations import Directory
from pipeline.render.rasterizer import render_grayscale_frames
from pipeline.store.snapshot import Snapshot
from tests.factories import compute_relative_error, make_drawing, make_ink, write_ndjson
from tests.hf_models import IMAGE_SIZE, MEAN, STD, save_tiny_model

INKS = InkBatch.from_inks([make_ink(1), make_ink(2, 2)])
TEXTS = ["a sketch of a cat.", "a dog", "long " * 50]


def load_feature_set(name, layer=None, **rendering):
    weights = load_weights(registry.get_feature_type(name), "pretrained")
    return registry.create_definition(name, None, rendering, weights, layer), weights


@torch.inference_mode()
def compute_expected_rows(directory, images):
    model = transformers.AutoModel.from_pretrained(directory)
    pixels = (torch.from_numpy(images)[:, None] / 255 - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(
        3, 1, 1
    )
    if model.config.model_type == "dinov2":
        return model(pixels).pooler_output
    return model.get_image_features(pixels, interpolate_pos_encoding=images.shape[-1] != IMAGE_SIZE).pooler_output


@torch.inference_mode()
def compute_expected_text_embeddings(directory):
    model = transformers.AutoModel.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    tokens = tokenizer(TEXTS, padding="max_length", max_length=40, truncation=True, return_tensors="pt")
    mask = tokens["attention_mask"] if model.config.model_type == "clip" else None
    return normalize(model.get_text_features(tokens["input_ids"], mask).pooler_output)


@pytest.mark.parametrize(("family", "size"), [("clip", 32), ("clip", 48), ("siglip", 32), ("dinov2", 32)])
def test_every_engine_gives_the_models_own_embedding(tmp_path, family, size):
    definition, weights = load_feature_set(save_tiny_model(tmp_path, family), size=size)
    canvas = registry.get_canvas(definition)
    expected = compute_expected_rows(tmp_path, render_grayscale_frames(INKS, canvas))
    default, dense = (registry.build_extractor(definition, weights, "cpu", engine) for engine in ("auto", "dense"))
    assert isinstance(default, OnnxEngine)
    assert compute_relative_error(default(INKS, 0, 5), expected) < 1e-4
    assert compute_relative_error(dense(INKS, 0, 5), expected) < 1e-4
    half_precision = GpuEngine(dense.build_network, canvas, "cpu")
    assert compute_relative_error(half_precision(INKS, 0, 5), expected) < 1e-2


@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_text_embeddings_are_the_models_own(tmp_path, family):
    embeddings = registry.embed_texts(*load_feature_set(save_tiny_model(tmp_path, family)), TEXTS)
    assert compute_relative_error(embeddings, compute_expected_text_embeddings(tmp_path)) < 1e-5


@pytest.mark.parametrize(("family", "layer"), [("dinov2", None), ("clip", "vision_model.encoder.layers.0")])
def test_vision_models_and_inner_layers_refuse_text(tmp_path, family, layer):
    definition, weights = load_feature_set(save_tiny_model(tmp_path, family), layer)
    assert definition.width == 24
    assert not registry.supports_text(definition, weights)
    with pytest.raises(UsageError, match="no text encoder"):
        registry.embed_texts(definition, weights, TEXTS)


def test_store_pins_the_whole_model(tmp_path):
    name = save_tiny_model(tmp_path / "model")
    source = write_ndjson(tmp_path / "a.ndjson", [make_drawing(1)])
    assert pipeline.extract(source, tmp_path / "store", features=name, name="clip", frames="last").computed == 1
    (tmp_path / "model").rename(tmp_path / "moved")

    write_ndjson(source, [make_drawing(1), make_drawing(2)])
    assert pipeline.extract(source, tmp_path / "store").computed == 1
    store = pipeline.open(tmp_path / "store")
    rows = store.strokes("clip").filter(id="2", stroke=2).collect()["clip"].to_numpy()
    assert compute_relative_error(rows, compute_expected_rows(tmp_path / "moved", store.images("2")[-1:])) < 1e-3

    directory = Directory.from_path(tmp_path / "store")
    features = Snapshot.read_latest(directory).get_feature_set("clip")
    weights = load_stored_weights(directory, features.weights_file, features.definition)
    embeddings = registry.embed_texts(features.definition, weights, TEXTS)
    assert compute_relative_error(embeddings, compute_expected_text_embeddings(tmp_path / "moved")) < 1e-5


def test_empty_store_can_pin_an_image_text_model(tmp_path):
    with pytest.raises(StoreError):
        pipeline.extract(store=tmp_path / "store", features="geometry")
    name = save_tiny_model(tmp_path / "model")
    summary = pipeline.extract(store=tmp_path / "store", features=name, frames="last")
    assert (summary.drawings, summary.computed) == (0, 0)
    assert pipeline.open(tmp_path / "store").feature_sets == [name]


def test_default_rendering_follows_the_model(tmp_path):
    name = save_tiny_model(tmp_path)
    assert load_feature_set(name)[0].rendering.size == IMAGE_SIZE
    assert load_feature_set(name, size=224)[0].rendering.line_width == 2.5


def test_sharded_and_pickled_checkpoints_have_the_same_weights_hash(tmp_path):
    expected = load_feature_set(save_tiny_model(tmp_path / "single", "dinov2"))[0].weights
    assert (
        load_feature_set(save_tiny_model(tmp_path / "shards", "dinov2", max_shard_size="20KB"))[0].weights == expected
    )
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 1

    file = shutil.copytree(tmp_path / "single", tmp_path / "pickled") / "model.safetensors"
    state = {name: torch.tensor(value) for name, value in safetensors.numpy.load_file(file).items()}
    torch.save(state, file.with_name("pytorch_model.bin"))
    file.unlink()
    assert load_feature_set(f"hf:{file.parent}")[0].weights == expected


def update_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_code_in_the_model_directory_never_runs(tmp_path):
    name = save_tiny_model(tmp_path)
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'executed')!r}, 'w').close()")
    update_json(tmp_path / "config.json", auto_map={"AutoModel": "custom.Model", "AutoConfig": "custom.Config"})
    update_json(tmp_path / "tokenizer_config.json", auto_map={"AutoTokenizer": ["custom.Tokenizer", None]})
    assert registry.embed_texts(*load_feature_set(name), TEXTS).shape == (3, 16)
    update_json(tmp_path / "config.json", model_type="custom")
    with pytest.raises(WeightsError, match='the type "custom", and the supported types are clip, siglip, dinov2'):
        load_feature_set(name)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize("replacement", [{}, {"visual_projection.weight": np.zeros((2, 2), np.float32)}])
def test_missing_or_misshapen_tensor_is_not_initialized_randomly(tmp_path, replacement):
    name = save_tiny_model(tmp_path)
    state = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    del state["visual_projection.weight"]
    safetensors.numpy.save_file(state | replacement, tmp_path / "model.safetensors")
    with pytest.raises(WeightsError, match=r'no tensor "visual_projection\.weight"'):
        load_feature_set(name)


def test_missing_directory_or_configuration_is_named(tmp_path):
    with pytest.raises(WeightsError, match=r"there is no directory .*absent"):
        load_feature_set(f"hf:{tmp_path}/absent")
    with pytest.raises(WeightsError, match=r"has no config\.json"):
        load_feature_set(f"hf:{tmp_path}")
