"""The dense engine, which runs any network on batches of whole images with torch."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from pipeline.engines.base import Engine, FeatureRows, NetworkFactory
from pipeline.errors import UsageError
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import PixelChanges

if TYPE_CHECKING:
    from torch import Tensor, nn

    from pipeline.render.device_frames import DeviceFrames

ForwardFunction = Callable[["Tensor"], "Tensor"]  # from uint8 intensities, as [image, y, x], to rows

_cpu_lock = threading.Lock()  # torch runs one batch on all cores, so concurrent batches gain nothing


class DenseEngine(Engine):
    """Computes in float32 on the CPU."""

    pixels_per_batch = 32 * 224**2

    def __init__(self, build_network: NetworkFactory, canvas: Canvas) -> None:
        self.build_network, self.canvas = build_network, canvas
        self.batch_size = max(1, self.pixels_per_batch // canvas.size**2)

    def extract_changes(self, changes: PixelChanges) -> FeatureRows:
        from pipeline.render.device_frames import DeviceFrames

        with _cpu_lock:
            return self.run_batches(self.cpu_forward, DeviceFrames(changes, self.canvas.size, "cpu")).numpy()

    @cached_property
    def cpu_forward(self) -> ForwardFunction:
        return self.build_forward("cpu", "float32")

    def build_forward(self, device: str, dtype: str) -> ForwardFunction:
        """Build the network on `device`, with weights and inputs of `dtype`."""
        import torch

        layout = {"dtype": getattr(torch, dtype), "memory_format": torch.channels_last}
        module = self.build_network().eval().to(device, **layout)
        return lambda images: module(images[:, None].to(**layout))

    def run_batches(self, forward: ForwardFunction, frames: "DeviceFrames") -> "Tensor":
        """Apply `forward` to all `frames`. An out-of-memory error halves `batch_size`."""
        import torch

        outputs, start, previous = [], 0, None
        with torch.inference_mode():
            while start < len(frames):
                stop = min(start + self.batch_size, len(frames))
                try:
                    images = frames.decode_range(start, stop, previous)
                    outputs.append(forward(images))
                except torch.OutOfMemoryError:
                    if stop - start == 1:
                        raise
                    self.batch_size = (stop - start) // 2
                    continue
                previous, start = images[-1], stop
            return torch.cat(outputs)


def measure_output_dim(network: "nn.Module", size: int, name: str) -> int:
    """Return the length of the output of `network` for images of `size` pixels. `name` identifies it in errors."""
    import torch

    try:
        with torch.inference_mode():
            shape = tuple(network.eval()(torch.zeros(3, 1, size, size)).shape)
    except (AssertionError, AttributeError, RuntimeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise UsageError(f"{name} does not take a batch of images of {size} pixels a side: {cause}") from None
    if len(shape) != 2 or shape[0] != 3:
        raise UsageError(f"{name} must give one vector for each image, but three images gave the shape {shape}")
    return shape[1]
