"""The `timm:NAME` feature type: any network in timm, with its own weights and normalisation."""

from typing import TYPE_CHECKING

from pipeline.errors import UsageError, create_missing_extra_error
from pipeline.features.base import NetworkFeatureType
from pipeline.features.weights import convert_state_dict, select_tensors
from pipeline.io.tensors import TRAINED_ON, Tensors

if TYPE_CHECKING:
    from torch import nn

# The timm modules whose vision transformers can interpolate their position embeddings to another image size.
_RESIZABLE_MODULES = ["deit", "eva", "vision_transformer", "vision_transformer_hybrid"]


class TimmFeatures(NetworkFeatureType):
    takes_model_name = True

    def load_pretrained_weights(self) -> Tensors:
        return convert_state_dict(self._create_model(pretrained=True).state_dict())

    def select_weights(self, state: Tensors) -> Tensors:
        shapes = {name: tuple(value.shape) for name, value in self._create_model().state_dict().items()}
        return select_tensors(state, shapes, self.name)

    def build_network(self, weights: Tensors, size: int) -> "nn.Module":
        return self._build_adapter(weights, dropout=0)

    def build_trainable_network(self, weights: Tensors, dropout: float) -> "nn.Module":
        network = self._build_adapter(weights, dropout)
        _replace_pointwise_strides(network)
        return network

    def _build_adapter(self, weights: Tensors, dropout: float) -> "nn.Module":
        from pipeline.engines.normalization import RgbNetworkAdapter, assign_weights

        model = self._create_model()
        assign_weights(model, {name: value for name, value in weights.items() if name != TRAINED_ON})
        config = vars(model)["pretrained_cfg"]
        return RgbNetworkAdapter(model, config["mean"], config["std"], dropout)

    def _create_model(self, *, pretrained: bool = False) -> "nn.Module":
        try:
            import timm
        except ImportError:
            raise create_missing_extra_error(self.name, "timm") from None
        model_name = self.name.removeprefix("timm:")
        architecture, dot, _ = model_name.partition(".")
        if not timm.is_model(model_name) or (dot and model_name not in timm.list_pretrained(f"{architecture}*")):
            raise UsageError(
                f'timm has no model "{model_name}". timm.list_pretrained() gives the names, such as resnet18.a1_in1k.'
            )
        if architecture in timm.list_models(module=_RESIZABLE_MODULES):
            return timm.create_model(model_name, pretrained=pretrained, num_classes=0, dynamic_img_size=True)
        return timm.create_model(model_name, pretrained=pretrained, num_classes=0)


def _replace_pointwise_strides(network: "nn.Module") -> None:
    """Replace the stride of each 1x1 convolution of few channels by subsampling its input, which is equivalent.

    On a CPU, oneDNN corrupts memory in the gradient of such a layer (its issue 6035). FastViT and RepVGG have one.
    """
    from torch import nn

    for layer in network.modules():
        if not isinstance(layer, nn.Conv2d) or layer.in_channels >= 16:
            continue
        if (layer.kernel_size, layer.padding) == ((1, 1), (0, 0)) and layer.stride != (1, 1):
            layer.register_forward_pre_hook(lambda _, inputs, step=layer.stride: inputs[0][..., :: step[0], :: step[1]])
            layer.stride = (1, 1)


FEATURE_TYPE = TimmFeatures
