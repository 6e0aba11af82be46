"""The dense engine on a GPU, in the lowest precision whose rows agree with float32 on the CPU.

The calling threads render frames and wait for results. A single long-lived thread enqueues all GPU work, because
cuDNN caches its execution plans per thread.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pipeline.engines.base import FeatureRows, NetworkFactory, compute_relative_error
from pipeline.engines.dense import DenseEngine, ForwardFunction
from pipeline.errors import PipelineError
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import PixelChanges, decode_frames

if TYPE_CHECKING:
    from torch import Tensor

    from pipeline.render.device_frames import DeviceFrames

MAX_RELATIVE_ERROR = {"cpu": 1e-3, "gpu": 1e-2}
SAMPLE_TOLERANCE = MAX_RELATIVE_ERROR["gpu"] / 2  # the worst of all rows has a larger error than the worst of a sample
COMPARED_ROW_COUNT = 32
PRECISIONS = ("float16", "tf32", "float32")

_device_thread = ThreadPoolExecutor(1, "gpu")
_validation_lock = threading.Lock()


class _PendingRows(NamedTuple):
    rows: "Tensor"
    is_finite: "Tensor"
    synchronize: Callable[[], None]


class GpuEngine(DenseEngine):
    """Compares its first rows with the CPU's before it returns any, and checks all rows for overflow."""

    pixels_per_batch = 1024 * 224**2

    def __init__(self, build_network: NetworkFactory, canvas: Canvas, device: str) -> None:
        super().__init__(build_network, canvas)
        self.device, self.precision = device, PRECISIONS[0]
        self.messages: list[str] = []  # each change of precision, with its cause
        self._compared_count = 0
        self._forwards: dict[str, ForwardFunction] = {}  # by precision

    def extract_changes(self, changes: PixelChanges) -> FeatureRows:
        from pipeline.render.device_frames import DeviceFrames

        frames = DeviceFrames(changes, self.canvas.size, self.device)
        while True:
            precision = self.precision
            pending = _device_thread.submit(self._enqueue_frames, frames, precision).result()
            pending.synchronize()
            rows = pending.rows.numpy()
            with _validation_lock:
                if precision != self.precision:
                    continue  # another thread has increased the precision in the meantime
                problem = self._compare_with_cpu(changes, rows) if pending.is_finite else "values that are not finite"
                if problem is None:
                    return rows
                self._increase_precision(problem)

    def build_device_forward(self, precision: str) -> ForwardFunction:
        """Build the network on the GPU. With tf32, convolutions round their float32 inputs to a 10-bit mantissa."""
        import torch

        forward = self.build_forward(self.device, "float16" if precision == "float16" else "float32")
        return torch.backends.cudnn.flags(enabled=True, allow_tf32=precision != "float32")(forward)

    def _enqueue_frames(self, frames: "DeviceFrames", precision: str) -> _PendingRows:
        import torch

        from pipeline.engines.memory import find_max_batch_size

        if precision not in self._forwards:
            forward = self.build_device_forward(precision)
            self.batch_size = min(self.batch_size, find_max_batch_size(forward, self.canvas.size, self.device))
            self._forwards = {precision: forward}
        rows = self.run_batches(self._forwards[precision], frames)
        results = rows.to("cpu", non_blocking=True), rows.isfinite().all().to("cpu", non_blocking=True)
        if not rows.is_cuda:
            return _PendingRows(*results, lambda: None)
        copy_event = torch.cuda.current_stream(self.device).record_event(torch.cuda.Event(blocking=True))
        return _PendingRows(*results, copy_event.synchronize)

    def _compare_with_cpu(self, changes: PixelChanges, rows: FeatureRows) -> str | None:
        """Describe a mismatch in a sample of `rows`. Comparison stops after `COMPARED_ROW_COUNT` matching rows."""
        if self._compared_count >= COMPARED_ROW_COUNT:
            return None
        import torch

        sample = np.unique(np.linspace(0, len(rows) - 1, COMPARED_ROW_COUNT).round().astype(int))
        with torch.inference_mode():
            expected = self.cpu_forward(torch.from_numpy(decode_frames(changes, self.canvas.size, sample))).numpy()
        error = compute_relative_error(rows[sample], expected)
        if not error <= SAMPLE_TOLERANCE:
            return f"rows that differ from the CPU's by {error:.1e}"
        self._compared_count += len(sample)
        if self._compared_count >= COMPARED_ROW_COUNT:
            del self.cpu_forward
        return None

    def _increase_precision(self, problem: str) -> None:
        message = f"in {self.precision}, the network on {self.device} gave {problem}"
        if self.precision == PRECISIONS[-1]:
            raise PipelineError(f"even {message}. Those rows were not used. Check the weights, or use --device cpu.")
        self.precision = PRECISIONS[PRECISIONS.index(self.precision) + 1]
        self._compared_count = 0
        self.messages.append(f"{message}, so it now runs in {self.precision}")
