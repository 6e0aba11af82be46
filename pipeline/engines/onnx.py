"""ONNX export, and a dense engine on ONNX Runtime, which is faster than torch on a CPU."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from pipeline.drawing import InkBatch
from pipeline.engines.base import Engine, FeatureRows, matches_network
from pipeline.engines.dense import DenseEngine
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import PixelChanges, UInt8Array, decode_frames

if TYPE_CHECKING:
    from onnxruntime import InferenceSession
    from torch import Tensor, nn

OPSET = 18
PIXELS_PER_BATCH = 8 * 96**2  # small, so that each layer's feature maps stay in cache
MAX_DECODED_FRAMES = 256


def is_installed() -> bool:
    return bool(find_spec("onnx") and find_spec("onnxruntime"))


def import_onnxruntime() -> ModuleType:
    """Import ONNX Runtime with its telemetry off. The official wheels read that setting once, on import."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the calling program imported it first
    return onnxruntime


def create_session(model: bytes, threads: int = 1) -> "InferenceSession":
    """Return an ONNX Runtime session that runs `model` on `threads` CPU threads."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def export_module(module: "nn.Module", inputs: dict[str, "Tensor"], output: str, varying_output: bool = True) -> bytes:
    """Return `module` as an ONNX model. `inputs` are examples by name, and `output` is the name of its result.

    The first dimension of each input is dynamic, and with `varying_output` that of the output too.
    """
    import torch

    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), _suppress_stdout():
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            dynamo=False,  # only the tracing exporter supports recurrent layers with dynamic lengths
            opset_version=OPSET,
            input_names=list(inputs),
            output_names=[output],
            dynamic_axes={name: {0: "count"} for name in [*inputs, *[output] * varying_output]},
        )
    return file.getvalue()


@contextmanager
def _suppress_stdout() -> Iterator[None]:
    """Redirect file descriptor 1, to which the exporter's C++ code prints the whole graph when it fails."""
    sys.stdout.flush()
    with open(os.devnull, "wb") as null_device, open(os.dup(1), "wb") as original:
        os.dup2(null_device.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 1)


class OnnxEngine(Engine):
    """Runs `model` on one core per call, in batches of at least `min_batch_size` images where it has that many."""

    def __init__(self, model: bytes, canvas: Canvas, min_batch_size: int = 1) -> None:
        self.model = np.frombuffer(model, np.uint8)  # Ray shares an array between the workers of a node
        self.canvas = canvas
        self.batch_pixels = max(PIXELS_PER_BATCH, min_batch_size * canvas.size**2)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @cached_property
    def _session(self) -> "InferenceSession":
        return create_session(self.model.tobytes())

    def __call__(self, inks: InkBatch, start: int, stop: int) -> FeatureRows:
        extract = super().__call__
        starts = range(start, stop, MAX_DECODED_FRAMES)
        return np.concatenate([extract(inks, first, min(first + MAX_DECODED_FRAMES, stop)) for first in starts])

    def extract_changes(self, changes: PixelChanges) -> FeatureRows:
        return self.extract_images(decode_frames(changes, self.canvas.size, np.arange(changes.frame_count)))

    def extract_images(self, images: UInt8Array) -> FeatureRows:
        batches = np.array_split(images[:, None], min(len(images), -(-images.size // self.batch_pixels)))
        inputs = ({"intensity": batch.astype(np.float32)} for batch in batches)
        return np.concatenate([self._session.run(None, batch)[0] for batch in inputs])


def select_dense_engine(dense: DenseEngine, min_batch_size: int = 1) -> Engine:
    """Return an `OnnxEngine` for the network of `dense` if ONNX Runtime is installed and agrees with torch."""
    if not is_installed():
        return dense
    import torch

    network = dense.build_network().eval()
    # The batch size differs from that of the self-check, which therefore detects a model with a fixed one.
    example = torch.zeros(3, 1, dense.canvas.size, dense.canvas.size)
    try:
        engine = OnnxEngine(export_module(network, {"intensity": example}, "rows"), dense.canvas, min_batch_size)
        return engine if matches_network(engine, network) else dense
    except Exception:  # the exporter and the runtime raise many types of error for unsupported operators
        return dense
