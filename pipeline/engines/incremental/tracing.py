"""Converts the recorded calls of a network to a `StageGraph`.

A function's name gives the type of operation. Its parameters are then measured by replaying it on probe inputs, which
avoids parsing the arguments of each of torch's many overloads.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pipeline.engines.incremental import graph
from pipeline.engines.incremental.graph import (
    Activation,
    Convolution,
    Float32Array,
    Resampling,
    Stage,
    StageGraph,
    Term,
)
from pipeline.engines.incremental.tape import RecordedCall, UntraceableError, record_calls

_IDENTITY = {"clone", "contiguous", "detach", "dropout", "dropout2d", "feature_dropout", "float", "to", "alias"}
_RESHAPING = {"flatten", "reshape", "view", "squeeze"}
_SUMS = {"add", "iadd", "sub"}
_CHANNELWISE = {*_SUMS, "addcmul", "batch_norm", "div", "expand", "mul", "neg", "repeat", "rsub", "truediv"}
_RESAMPLING = {
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "interpolate",
    "mean",
    "pad",
    "upsample_bilinear2d",
    "upsample_nearest2d",
}
_MAX_POOLING = {"adaptive_max_pool2d", "amax", "max_pool2d"}
_PIECEWISE_LINEAR = {"clamp", "hardtanh", "leaky_relu", "relu", "relu6"}
_SMOOTH = {
    "silu": graph.SILU,
    "gelu": graph.GELU,
    "hardswish": graph.HARDSWISH,
    "sigmoid": graph.SIGMOID,
    "tanh": graph.TANH,
}
_PROBE_SCALE = 2.0**20


@dataclass(frozen=True)
class _PendingStage:
    """An intermediate result into which the next operation may still be fused."""

    terms: list[Term]
    blank_sums: Float32Array
    blank_outputs: Float32Array  # after the pooling and the activation
    activation: Activation | None = None
    windows: tuple[NDArray[np.int64], ...] = ()

    @property
    def channel_count(self) -> int:
        return self.blank_outputs.shape[2]

    @property
    def is_linear(self) -> bool:
        return self.activation is None and not self.windows

    @property
    def is_scaled_copy(self) -> bool:
        first, *others = self.terms
        if others or not self.is_linear or not isinstance(first, Resampling):
            return False
        return all(np.array_equal(matrix, np.eye(len(matrix))) for matrix in (first.y_matrix, first.x_matrix))


def trace_network(network: nn.Module, size: int) -> StageGraph:
    """Return the graph of `network` for images of `size` pixels. Only its last stage emits a full map."""
    with torch.inference_mode(False), torch.no_grad():
        image, *calls = record_calls(network, size)
        builder = _GraphBuilder()
        consumer_counts = Counter(source for call in calls for source in call.inputs)
        values = {image: builder.add_stage(_PendingStage([], _to_map(image.result), _to_map(image.result)))}
        for call in calls:
            value = builder.apply_call(call, [values[source] for source in call.inputs])
            values[call] = builder.ensure_copy(value) if consumer_counts[call] > 1 else value
    builder.add_stage(values[calls[-1] if calls else image])
    return StageGraph(builder.stages, frozenset({len(builder.stages) - 1}))


def _to_map(tensor: Tensor) -> Float32Array:
    """Convert a batch of one vector or one feature map to [y, x, channel]."""
    if tensor.ndim not in (2, 4) or len(tensor) != 1 or tensor.dtype != torch.float32:
        raise UntraceableError(f"a result is {tensor.dtype} with the shape {tuple(tensor.shape)}")
    return np.ascontiguousarray((tensor if tensor.ndim == 4 else tensor[..., None, None])[0].permute(1, 2, 0).numpy())


def _to_pair(value: Any) -> graph.IntPair:
    y, x = np.broadcast_to(value, 2).tolist()
    return y, x


class _GraphBuilder:
    def __init__(self) -> None:
        self.stages: list[Stage] = []

    def add_stage(self, value: _PendingStage) -> _PendingStage:
        """Append `value` as a stage, and return an identity term on that stage's output."""
        activation = value.activation or Activation()
        self.stages.append(Stage(value.terms, value.blank_sums, value.blank_outputs, activation, value.windows))
        y_ones, x_ones, scale = (np.ones(length, np.float32) for length in value.blank_outputs.shape)
        identity = Resampling(len(self.stages) - 1, np.diag(y_ones), np.diag(x_ones), scale)
        return _PendingStage([identity], value.blank_outputs, value.blank_outputs)

    def ensure_copy(self, value: _PendingStage) -> _PendingStage:
        return value if value.is_scaled_copy else self.add_stage(value)

    def ensure_linear(self, value: _PendingStage) -> _PendingStage:
        return value if value.is_linear else self.add_stage(value)

    def apply_call(self, call: RecordedCall, values: list[_PendingStage]) -> _PendingStage:
        """Return the result of `call` on `values`, fused into them where possible."""
        name, value, shape = call.name, values[0], call.inputs[0].result.shape
        if len(values) == 1 and (name in _IDENTITY or (name in _RESHAPING and call.result.ndim == 2)):
            return value  # a flattened map keeps its shape here, and only a linear layer or the output may read it
        inputs = zip(call.inputs, values, strict=True)
        if name != "linear" and any(source.result.shape[1] != pending.channel_count for source, pending in inputs):
            raise UntraceableError(f"{name} reads a flattened map")
        blank = _to_map(call.result)
        is_spatial = len(shape) == 4 and blank.shape[2] == shape[1]
        terms = None
        if name in ("cat", "concat"):
            terms = self._trace_concatenation(values, blank)
        elif name in (_CHANNELWISE if len(values) == 1 else _SUMS):
            terms = self._trace_channelwise(call, values, blank)
        elif len(values) > 1:
            pass
        elif name in ("conv2d", "linear"):
            terms = [_trace_convolution(call, self.ensure_copy(value))]
        elif name in _RESAMPLING and is_spatial:
            terms = self._trace_resampling(call, value)
        elif name in _MAX_POOLING and is_spatial:
            return replace(self._ensure_poolable(value), blank_outputs=blank, windows=_measure_windows(call))
        elif name in _PIECEWISE_LINEAR or name in _SMOOTH:
            unactivated = self.add_stage(value) if value.activation else value
            return replace(unactivated, blank_outputs=blank, activation=_measure_activation(call))
        if terms is None:
            raise UntraceableError(f"it calls {name}")
        return _PendingStage(terms, blank, blank)

    def _ensure_poolable(self, value: _PendingStage) -> _PendingStage:
        """A stage pools before its activation, which is equivalent if the activation is monotonic."""
        activation = value.activation or Activation()
        is_monotonic = activation.kind == graph.PIECEWISE_LINEAR and activation.slope >= 0
        return value if is_monotonic and not value.windows else self.add_stage(value)

    def _trace_concatenation(self, values: list[_PendingStage], blank: Float32Array) -> list[Term] | None:
        terms: list[Term] = []
        offset = 0
        for value in values:
            terms += [replace(t, first_channel=t.first_channel + offset) for t in self.ensure_linear(value).terms]
            offset += value.channel_count
        return terms if offset == blank.shape[2] else None

    def _trace_channelwise(
        self, call: RecordedCall, values: list[_PendingStage], blank: Float32Array
    ) -> list[Term] | None:
        """Trace a sum of inputs that each have a factor per channel. A single channel may be broadcast to several."""
        zeros = [torch.zeros_like(source.result) for source in call.inputs]
        terms: list[Term] = []
        for index, value in enumerate(values):
            probes = (zero + _PROBE_SCALE * (position == index) for position, zero in enumerate(zeros))
            factors = _to_map(call.replay(*probes) - call.replay(*zeros))
            is_broadcast = value.channel_count < blank.shape[2]
            is_uniform = value.blank_outputs.shape[:2] == blank.shape[:2] and np.allclose(factors, factors[0, 0])
            if not is_uniform or (is_broadcast and value.channel_count > 1):
                return None
            scale = factors[0, 0] / np.float32(_PROBE_SCALE)
            for term in (self.ensure_copy(value) if is_broadcast else self.ensure_linear(value)).terms:
                term_scale = scale if is_broadcast else scale[term.first_channel :][: len(term.scale)]
                terms.append(replace(term, scale=term.scale * term_scale))
        return terms

    def _trace_resampling(self, call: RecordedCall, value: _PendingStage) -> list[Term]:
        """Trace a separable function. Its response to one row or column of ones is one column of a matrix."""
        if not value.is_linear or not all(isinstance(term, Resampling) for term in value.terms):
            value = self.add_stage(value)
        height, width, _ = value.blank_outputs.shape

        def measure_response(lines: Tensor) -> Tensor:
            probe = lines.expand(-1, height, width)[None]
            response = call.replay(probe) - call.replay(torch.zeros_like(probe))
            return response[0] if response.ndim == 4 else response[0, :, None, None]

        rows = measure_response(torch.eye(height)[:, :, None])
        columns = measure_response(torch.eye(width)[:, None])
        gain = rows.sum(0)
        y, x = np.unravel_index(int(gain.argmax()), gain.shape)
        y_matrix, x_matrix = rows[:, :, x].T.numpy(), (columns[:, y] / gain[y, x]).T.numpy()
        return [
            replace(term, y_matrix=y_matrix @ term.y_matrix, x_matrix=x_matrix @ term.x_matrix)
            for term in value.terms
            if isinstance(term, Resampling)
        ]


def _trace_convolution(call: RecordedCall, value: _PendingStage) -> Convolution:
    names = "input", "weight", "bias", "stride", "padding", "dilation", "groups"
    defaults: dict[str, Any] = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
    arguments = defaults | dict(zip(names, call.args, strict=False)) | call.kwargs
    weight, padding = arguments["weight"], arguments["padding"]
    if (
        arguments["groups"] != 1
        or isinstance(weight, RecordedCall)
        or (call.name == "linear" and call.result.ndim != 2)
    ):
        raise UntraceableError(f"it has a {call.name} with groups, or one that does not act on channels")
    kernel = _to_pair(weight.shape[2:] or value.blank_outputs.shape[:2])
    stride = _to_pair(arguments["stride"] if weight.ndim == 4 else kernel)
    dilation = _to_pair(arguments["dilation"])
    if isinstance(padding, str):
        padding = np.multiply(dilation, np.subtract(kernel, 1)) // 2 * (padding == "same")
    (copy,) = value.terms
    matrix = weight.detach().reshape(len(weight), -1).numpy()
    return Convolution(
        copy.source, matrix, kernel, stride, _to_pair(padding), dilation, copy.scale, np.ones(len(matrix), np.float32)
    )


def _measure_windows(call: RecordedCall) -> tuple[NDArray[np.int64], ...]:
    """Return the pooling windows along y and x. Pooling the coordinates and their negatives gives their bounds."""
    y, x = torch.meshgrid(*(torch.arange(float(length)) for length in call.inputs[0].result.shape[2:]), indexing="ij")
    maxima = _to_map(call.replay(torch.stack([-y, y + 1, -x, x + 1])[None]))
    bounds = (maxima * [-1, 1, -1, 1]).astype(np.int64)
    return bounds[:, 0, :2].copy(), bounds[0, :, 2:].copy()


def _measure_activation(call: RecordedCall) -> Activation:
    if call.name in _SMOOTH:
        return Activation(_SMOOTH[call.name])
    low, below_zero, high = call.replay(torch.tensor([-torch.inf, -1 / _PROBE_SCALE, torch.inf])).tolist()
    return Activation(graph.PIECEWISE_LINEAR, -below_zero * _PROBE_SCALE if below_zero < 0 else 1.0, low, high)
