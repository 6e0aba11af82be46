"""Measures the size of a network's intermediate tensors, which limits its batch size on a GPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MAX_TENSOR_ELEMENTS = 2**31 - 1  # many CUDA kernels use 32-bit indices


class _SizeRecorder(TorchFunctionMode):
    max_elements = 1

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor):
            self.max_elements = max(self.max_elements, result.numel())
        return result


@torch.inference_mode()
def find_max_batch_size(forward: Callable[[Tensor], Tensor], size: int, device: str) -> int:
    """Return the largest batch of images of `size` pixels for which no tensor exceeds `MAX_TENSOR_ELEMENTS`."""
    images = torch.zeros(2, size, size, dtype=torch.uint8, device=device)
    with _SizeRecorder() as recorder:
        forward(images)
    return max(1, MAX_TENSOR_ELEMENTS * len(images) // recorder.max_elements)
