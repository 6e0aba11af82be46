"""Loads the weights of a network. Missing weights are an error: there is no fallback to random ones."""

import io
import pickle
import re

import numpy as np

from pipeline.errors import CorruptionError, PipelineError, WeightsError
from pipeline.features.base import FeatureType
from pipeline.features.registry import get_feature_type
from pipeline.io.locations import Directory, Location
from pipeline.io.tensors import TRAINED_ON, Tensors, hash_tensors, load_tensors, read_verified_tensors
from pipeline.io.urls import redact_url
from pipeline.store.format.records import FeatureDefinition

IMAGENET, PRETRAINED, RANDOM = NAMED_WEIGHTS = "imagenet", "pretrained", "random"
BACKBONE_FILE = "backbone.safetensors"  # in a run directory
_DATA_PARALLEL_PREFIX = re.compile(r"\bmodule\.")


def format_origin(origin: str) -> str:
    """Return the value of `--weights` as it is recorded: a name, or an absolute location without credentials."""
    return origin if origin in NAMED_WEIGHTS else str(Location.from_path(origin))


def load_weights(feature_type: FeatureType, origin: str) -> Tensors:
    """Load and validate the weights for `feature_type`. `origin` is one of `NAMED_WEIGHTS`, a path or a URL."""
    if origin == RANDOM:
        return feature_type.create_seeded_weights()
    label = feature_type.name if origin == PRETRAINED else redact_url(origin)
    try:
        if origin in NAMED_WEIGHTS:
            state = feature_type.load_pretrained_weights()
        else:
            state = read_weights_file(feature_type, Location.from_path(origin))
        weights = feature_type.select_weights({name: value for name, value in state.items() if name != TRAINED_ON})
    except WeightsError as error:
        raise WeightsError(f"{label}: {error}. {feature_type.weights_hint}") from None
    except (PipelineError, ImportError):
        raise
    except Exception as error:  # downloads, torch.load and safetensors raise many types of error
        cause = redact_url(str(error).strip().partition("\n")[0][:200]).rstrip(".") or type(error).__name__
        raise WeightsError(f"{label}: the weights cannot be loaded ({cause}). {feature_type.weights_hint}") from None
    for name, value in weights.items():
        if not np.isfinite(value).all():
            raise WeightsError(f"{label}: {name} contains values that are not finite")
    return weights | {name: value for name, value in state.items() if name == TRAINED_ON}


def read_weights_file(feature_type: FeatureType, location: Location) -> Tensors:
    """Read a safetensors file, a file in the format of `feature_type`, or a pickled state dict."""
    try:
        if location.suffix == ".safetensors":
            return load_tensors(location)
        data = location.read_all()
    except FileNotFoundError:
        raise WeightsError("no such file or run") from None
    return feature_type.parse_weights_file(data) or convert_state_dict(_unpickle_state_dict(data))


def _unpickle_state_dict(data: bytes) -> object:
    import torch

    try:
        state = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:  # torch's message advises loading the file unsafely
        raise WeightsError("the weights cannot be loaded (it is not a state dict of plain tensors)") from None
    return state.get("state_dict", state.get("model", state)) if isinstance(state, dict) else state


def convert_state_dict(state: object) -> Tensors:
    """Return the tensors of a torch state dict as numpy arrays, with floating-point values in float32."""
    import torch

    if not isinstance(state, dict):
        raise WeightsError("it is not a state dict")
    return {
        str(name): (value.float() if value.is_floating_point() else value).detach().cpu().numpy()
        for name, value in state.items()
        if isinstance(value, torch.Tensor)
    }


def load_stored_weights(directory: Directory, path: str | None, definition: FeatureDefinition) -> Tensors:
    """Load the weights of a feature set from `path` in a store or run. A `path` of None means seeded weights."""
    if definition.weights is None:
        return {}
    if path:
        return read_verified_tensors(directory, path, definition.weights)
    weights = get_feature_type(definition.kind).create_seeded_weights()
    if hash_tensors(weights) != definition.weights:
        raise CorruptionError(f"the seeded weights of {definition.kind} are not those that {directory} was made with")
    return weights


def create_seeded_layers(shapes: dict[str, tuple[int, ...]]) -> Tensors:
    """Return He-uniform weights and zero biases. They use raw PCG64 bits, which are stable across numpy versions."""
    generator = np.random.PCG64(0)
    state = {}
    for name, shape in shapes.items():
        count = int(np.prod(shape))
        if len(shape) == 1:
            state[name] = np.zeros(shape, np.float32)
        else:
            integers = generator.random_raw(-(-count // 4)).view("<i2")[:count].reshape(shape)
            state[name] = integers * np.float32(np.sqrt(6 * shape[0] / count) / 2**15)
    return state


def select_tensors(state: Tensors, shapes: dict[str, tuple[int, ...]], network_name: str) -> Tensors:
    """Return the tensors of `state` that `shapes` names, ignoring any "module." that DataParallel adds to names."""
    unprefixed = {_DATA_PARALLEL_PREFIX.sub("", name): value for name, value in state.items()}
    selected = {}
    for name, shape in shapes.items():
        tensor = state.get(name, unprefixed.get(_DATA_PARALLEL_PREFIX.sub("", name)))
        if tensor is None:
            raise WeightsError(f'it has no tensor "{name}", so it is not {network_name}')
        if tensor.shape != shape:
            raise WeightsError(f'"{name}" has the shape {tensor.shape}, but {network_name} has {shape}')
        selected[name] = np.asarray(tensor, np.float32) if tensor.dtype.kind == "f" else tensor
    return selected
