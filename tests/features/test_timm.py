import pytest
import timm
import torch

import pipeline
from pipeline.drawing import InkBatch
from pipeline.errors import UsageError
from pipeline.features import registry
from pipeline.features.weights import convert_state_dict, load_weights
from tests.factories import MOBILENET, compute_relative_error, make_drawing, make_ink, write_ndjson
from tests.in_process import train_in_process


def create_random_weights(name):
    torch.manual_seed(0)
    return convert_state_dict(timm.create_model(name, num_classes=0).state_dict())


@pytest.mark.parametrize("name", ["mobilenetv3_small_100.lamb_in1k", "resnet18.a1_in1k"])
def test_stored_rows_equal_the_timm_models_output(tmp_path, name):
    source = write_ndjson(tmp_path / "a.ndjson", [make_drawing(1), make_drawing(2)])
    features = f"timm:{name}"
    assert pipeline.extract(source, tmp_path / "store", features=features, size=64).computed == 6
    assert pipeline.extract(source, tmp_path / "store", features=features).computed == 0
    store = pipeline.open(tmp_path / "store")
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    with torch.inference_mode():
        expected = model((torch.from_numpy(store.images("2"))[:, None] / 255 - mean) / std)
    actual = store.strokes(features).filter(id="2").collect()[features].to_numpy()
    assert compute_relative_error(actual, expected) < 1e-3


def test_fine_tuned_run_is_a_classifier_and_serves_as_weights(tiny_store, sketches, tmp_path):
    options = {"size": 32, "epochs": 2, "fit": "prefix", "partial": 0.3, "batch_size": 16}
    run = train_in_process(MOBILENET, tiny_store, tmp_path / "run", **options)
    assert run.record.history[-1].loss < run.record.history[0].loss
    assert pipeline.evaluate(run, split="val").accuracy == max(epoch.val_accuracy for epoch in run.record.history)
    pipeline.extract(sketches, tmp_path / "store", weights=run, name="tuned")
    info = pipeline.open(tmp_path / "store").info()["features"]["tuned"]
    assert (info["rendering"]["size"], info["rendering"]["fit"], info["missing_rows"]) == (32, "prefix", 0)


@pytest.mark.parametrize("name", ["efficientvit_b0", "fastvit_t8"])  # "module." in its names; a strided 1x1 stem
def test_network_from_data_parallel_checkpoint_has_timms_gradients(tmp_path, name):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=0).eval()
    torch.save(torch.nn.DataParallel(model).state_dict(), tmp_path / "a.pth")
    feature_type = registry.get_feature_type(f"timm:{name}")
    network = feature_type.build_trainable_network(load_weights(feature_type, str(tmp_path / "a.pth")), 0).eval()
    intensity = 255 * torch.rand(2, 1, 64, 64)
    network.to(memory_format=torch.channels_last)(intensity).square().sum().backward()
    model.cpu()(network.normalization(intensity).contiguous()).square().sum().backward()
    actual, expected = (torch.cat([p.grad.flatten() for p in module.parameters()])[None] for module in (network, model))
    assert compute_relative_error(actual, expected) < 1e-3


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_convnext", "mobilenetv3_small_050"])
def test_dropout_applies_to_the_output_in_training_only(name):
    weights = create_random_weights(name)
    intensity = 255 * torch.rand(8, 1, 32, 32)
    feature_type = registry.get_feature_type(f"timm:{name}")
    plain, with_dropout = (feature_type.build_trainable_network(weights, dropout) for dropout in (0, 0.5))
    assert torch.equal(with_dropout.eval()(intensity), plain.eval()(intensity))
    expected = plain.train()(intensity)
    actual = with_dropout.train()(intensity)
    assert torch.equal(expected, plain.network(plain.normalization(intensity)))
    keep_mask = actual != 0
    assert 0.4 < keep_mask.sum() / (expected != 0).sum() < 0.6
    assert torch.allclose(actual[keep_mask], 2 * expected[keep_mask])


def test_fixed_size_transformer_refuses_other_sizes():
    name = "vit_relpos_small_patch16_224"
    weights = create_random_weights(name)
    extractor = registry.build_extractor(registry.create_definition(f"timm:{name}", None, {}, weights), weights, "cpu")
    assert extractor(InkBatch.from_inks([make_ink(0, 1)]), 0, 1).shape == (1, 384)
    with pytest.raises(UsageError, match="does not take a batch of images of 96 pixels"):
        registry.create_definition(f"timm:{name}", None, {"size": 96}, weights)
