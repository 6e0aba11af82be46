"""Truncates a network at one of its modules, for `--layer`."""

import torch
from torch import Tensor, nn

from pipeline.errors import UsageError

MAX_LISTED_LAYERS = 80


class _LayerReached(Exception):
    def __init__(self, output: object) -> None:
        self.output = output  # not in `args`, which torch's graph interpreter rewrites


def _stop_forward(module: nn.Module, inputs: object, output: object) -> None:
    raise _LayerReached(output)


class TruncatedNetwork(nn.Module):
    """Returns the output of the module `layer` of `network`, averaged over positions, and runs no later module.

    If `network` is an adapter, which has a child module named "network", then `layer` is relative to that child.
    """

    def __init__(self, network: nn.Module, layer: str) -> None:
        super().__init__()
        self.network, self.layer = network, layer
        self._is_channels_last: bool | None = None
        modules = dict(dict(network.named_children()).get("network", network).named_modules())
        if layer not in modules:
            names = sorted(filter(None, modules), key=lambda name: name.count("."))
            listing = ", ".join(names[:MAX_LISTED_LAYERS]) + ", and their submodules" * (len(names) > MAX_LISTED_LAYERS)
            raise UsageError(f'the network has no layer "{layer}" (it has: {listing or "none"})')
        modules[layer].register_forward_hook(_stop_forward)

    def forward(self, images: Tensor) -> Tensor:
        output = self._run_to_layer(images)
        if output.ndim != 4:
            return output.mean(1) if output.ndim == 3 else output  # a transformer gives [image, token, channel]
        if self._is_channels_last is None:
            self._is_channels_last = self._detect_channels_last(images, output)
        return output.mean((1, 2) if self._is_channels_last else (2, 3))

    def _run_to_layer(self, images: Tensor) -> Tensor:
        try:
            self.network(images)
        except _LayerReached as reached:
            if isinstance(reached.output, Tensor):
                return reached.output
            raise UsageError(f'the layer "{self.layer}" does not return a single tensor') from None
        raise UsageError(f'the layer "{self.layer}" is never called. Name one of its submodules.')

    @torch.no_grad()
    def _detect_channels_last(self, images: Tensor, output: Tensor) -> bool:
        """Return whether `output` is [image, y, x, channel], as in Swin, and not [image, channel, y, x].

        Images are square, so the spatial axes have equal lengths. If all three lengths are equal, a constant image
        decides: its feature map varies much more across channels than across positions.
        """
        if not output.shape[1] == output.shape[2] == output.shape[3]:
            return bool(output.shape[1] == output.shape[2])
        modes = {module: module.training for module in self.network.modules()}
        for module in modes:
            module.training = False  # exported programs do not support `eval()`
        feature_map = self._run_to_layer(torch.zeros_like(images)).float()
        for module, training in modes.items():
            module.training = training
        return bool(feature_map.diff(dim=3).abs().mean() > feature_map.diff(dim=1).abs().mean())
