"""Decodes pixel changes into images on a torch device, so that only the changes are transferred to it."""

import numpy as np
import torch

from pipeline.render.rasterizer import PixelChanges


class DeviceFrames:
    """Pixel changes that are ready for upload. For a GPU they are in pinned memory, so uploads are asynchronous."""

    def __init__(self, changes: PixelChanges, size: int, device: str) -> None:
        self.offsets, self.keyframes, self.size, self.device = changes.offsets, changes.keyframes, size, device
        self.lengths, self.pixels, self.amounts = map(
            self._pin_array, (np.diff(changes.offsets), changes.pixels, changes.amounts)
        )

    def __len__(self) -> int:
        return len(self.keyframes)

    def decode_range(self, start: int, stop: int, previous: torch.Tensor | None) -> torch.Tensor:
        """Return the intensities of frames `start` to `stop` as uint8 [frame, y, x]. `previous` is frame start - 1."""
        count = stop - start
        changed = slice(self.offsets[start], self.offsets[stop])
        bases = self._pin_array(np.maximum.accumulate(np.where(self.keyframes[start:stop], np.arange(1, count + 1), 0)))
        lengths, pixels, amounts, base_rows = (
            tensor.to(self.device, non_blocking=True)
            for tensor in (self.lengths[start:stop], self.pixels[changed], self.amounts[changed], bases)
        )
        # Row 0 is the blank image, row 1 is `previous`, and each further row holds the changes of one frame.
        deltas = torch.zeros(count + 2, self.size**2, dtype=torch.uint8, device=self.device)
        if previous is not None:
            deltas[1] = previous.ravel()
        deltas[2:][torch.repeat_interleave(lengths, output_size=len(pixels)), pixels] = amounts
        # uint8 arithmetic is modular, so one cumulative sum minus its value before each keyframe is exact.
        totals = deltas.cumsum(0, dtype=torch.uint8)
        return (totals[2:] - totals[base_rows]).view(count, self.size, self.size)

    def _pin_array(self, values: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(values)
        if self.device == "cpu":
            return tensor
        pinned = torch.empty_like(tensor, pin_memory=True)
        pinned.numpy()[:] = values  # `Tensor.copy_` would start a thread pool in each rendering thread
        return pinned
