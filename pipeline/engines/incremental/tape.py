"""Records the torch functions that a network calls on a blank image."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class UntraceableError(Exception):
    """The network has an operation that the incremental engine does not support."""


@dataclass(frozen=True, eq=False)
class RecordedCall:
    """A call whose result depends on the image. In its arguments, each such result is replaced by its call."""

    name: str  # without an overload suffix, or the underscores of in-place and special methods
    function: Callable[..., Any]
    args: Any
    kwargs: dict[str, Any]
    result: Tensor

    @property
    def inputs(self) -> list["RecordedCall"]:
        return [leaf for leaf in _iterate_leaves((self.args, self.kwargs)) if isinstance(leaf, RecordedCall)]

    def replay(self, *tensors: Tensor) -> Tensor:
        """Call the function again, with `tensors` as its inputs."""
        remaining = iter(tensors)
        args, kwargs = _map_leaves(
            (self.args, self.kwargs), lambda leaf: next(remaining).clone() if isinstance(leaf, RecordedCall) else leaf
        )
        result = self.function(*args, **kwargs)
        return result[0] if isinstance(result, tuple) else result  # pooling may also return indices


def _iterate_leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple, dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_leaves(item)
    else:
        yield value


def _map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {key: _map_leaves(item, function) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map_leaves(item, function) for item in value)
    return function(value)


class _TrackedTensor(NamedTuple):
    tensor: Tensor  # the reference prevents the reuse of its id
    version: int  # torch's count of in-place writes, which a tensor shares with its views
    call: RecordedCall


class _CallRecorder(TorchFunctionMode):
    def __init__(self, image: Tensor) -> None:
        super().__init__()
        self.calls: list[RecordedCall] = []
        self._tracked: dict[int, _TrackedTensor] = {}
        self._track(image, RecordedCall("image", lambda: image, (), {}, image.clone()))

    def _track(self, tensor: Tensor, call: RecordedCall) -> None:
        self.calls.append(call)
        self._tracked[id(tensor)] = _TrackedTensor(tensor, tensor._version, call)

    def find_call(self, value: object) -> object:
        """Return the call that produced `value`, or `value` itself if it does not depend on the image."""
        tracked = self._tracked.get(id(value))
        if tracked is None:
            return value
        if tracked.tensor._version != tracked.version:
            raise UntraceableError(f"the result of {tracked.call.name} is modified through a view")
        return tracked.call

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorded_args, recorded_kwargs = _map_leaves((args, kwargs or {}), self.find_call)
        result = func(*args, **kwargs or {})
        if any(isinstance(leaf, RecordedCall) for leaf in _iterate_leaves((recorded_args, recorded_kwargs))):
            name = func.__name__.partition(".")[0].strip("_")
            if name in ("setitem", "copy"):
                raise UntraceableError("it writes into a slice")
            for tensor in _iterate_leaves(tuple(result) if isinstance(result, tuple) else result):
                if isinstance(tensor, Tensor):
                    self._track(tensor, RecordedCall(name, func, recorded_args, recorded_kwargs, tensor.clone()))
        return result


def record_calls(network: nn.Module, size: int) -> list[RecordedCall]:
    """Return the calls on which the output of `network` depends, in order. The first represents the image."""
    image = torch.zeros(1, 1, size, size)
    with _CallRecorder(image) as recorder:
        output = network(image)
    last = recorder.find_call(output)
    if not isinstance(last, RecordedCall):
        raise UntraceableError("its output does not depend on the image")
    required = {recorder.calls[0], last}
    for call in reversed(recorder.calls):
        required.update(call.inputs if call in required else ())
    return [call for call in recorder.calls if call in required]
