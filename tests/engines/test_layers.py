import pytest
import timm
import torch
from torch import nn

import pipeline
from pipeline.engines.layers import TruncatedNetwork
from pipeline.engines.normalization import RgbNetworkAdapter, RgbNormalization
from pipeline.errors import StoreError, UsageError
from tests.factories import compute_relative_error, make_drawing, write_ndjson

RESNET = "timm:resnet18.a1_in1k"
SWIN = "swin_tiny_patch4_window7_224"


def capture_output(model, layer, images):
    outputs = []
    hook = model.get_submodule(layer).register_forward_hook(lambda _, __, output: outputs.append(output.clone()))
    with torch.no_grad():
        model(images)
    hook.remove()
    return outputs[0]


@pytest.mark.parametrize("layer", ["layer2", "layer1.0.bn1"])  # the next module overwrites the second in place
def test_layer_option_stores_the_mean_of_its_feature_map(tmp_path, layer):
    source = write_ndjson(tmp_path / "a.ndjson", [make_drawing(1)])
    store = tmp_path / "store"
    pipeline.extract(source, store, features=RESNET, size=64)
    with pytest.raises(StoreError, match=f"layer None, not {layer}"):
        pipeline.extract(source, store, features=RESNET, layer=layer)
    with pytest.raises(UsageError, match=r'no layer "fc7" \(it has: conv1, .*layer4, '):
        pipeline.extract(source, store, features=RESNET, layer="fc7", replace=True)
    pipeline.extract(source, store, features=RESNET, layer=layer, replace=True)
    assert pipeline.extract(source, store, features=RESNET).computed == 0
    model = timm.create_model(RESNET.removeprefix("timm:"), pretrained=True).eval()
    intensity = 255 - torch.from_numpy(pipeline.open(store).images("1"))[:, None].float()
    images = RgbNormalization(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])(intensity)
    expected = capture_output(model, layer, images).mean((2, 3))
    assert compute_relative_error(pipeline.open(store).array(RESNET)[:3], expected) < 1e-3


@pytest.mark.parametrize("size", [64, 96])  # at 96 pixels, each map has 24 channels and 24 x 24 positions
@pytest.mark.parametrize(
    ("name", "options", "layer", "spatial_axes"),
    [
        (SWIN, {"embed_dim": 24, "depths": (2,), "num_heads": (2,), "window_size": 4}, "layers.0", (1, 2)),
        ("mambaout_femto", {"dims": (24, 24), "depths": (1, 1)}, "stages.0", (1, 2)),
        ("convnext_atto", {"dims": (24,) * 4, "depths": (1,) * 4}, "stages.0", (2, 3)),
    ],
)
def test_feature_map_is_averaged_over_its_spatial_axes(name, options, layer, spatial_axes, size):
    torch.manual_seed(0)
    model = timm.create_model(name, **options, **({"img_size": size} if name == SWIN else {}))
    adapter = RgbNetworkAdapter(model, [0.4, 0.5, 0.6], [0.2] * 3).eval()
    intensity = 255 * torch.rand(2, 1, size, size)
    expected = capture_output(adapter, f"network.{layer}", intensity).mean(spatial_axes)
    assert expected.shape == (2, 24)
    assert torch.allclose(TruncatedNetwork(adapter, layer)(intensity), expected, atol=1e-6)


def test_layout_detection_leaves_batch_statistics_and_mode_unchanged():
    network = nn.Sequential(nn.Conv2d(1, 8, 1), nn.BatchNorm2d(8))
    TruncatedNetwork(network, "1")(torch.rand(2, 1, 8, 8))
    assert network[1].training
    assert network[1].num_batches_tracked == 1
