"""Weights files: safetensors, identified by a hash of the tensors rather than of the file."""

import hashlib
from contextlib import suppress
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from pipeline.errors import CorruptionError
from pipeline.io.locations import Directory, Location

Tensors = dict[str, NDArray[Any]]

# The lineage of a fine-tuned network is stored with its weights, but does not affect its outputs or its hash.
TRAINED_ON = "pipeline.trained_on"


def hash_tensors(tensors: Tensors) -> str:
    """Return the SHA-256 of the names, types, shapes and values of `tensors`, except `TRAINED_ON`."""
    digest = hashlib.sha256()
    for name in sorted(tensors.keys() - {TRAINED_ON}):
        digest.update(f"{name} {tensors[name].dtype} {tensors[name].shape}\n".encode())
        digest.update(np.ascontiguousarray(tensors[name]).data)
    return digest.hexdigest()


def write_tensors(directory: Directory, name: str, tensors: Tensors) -> None:
    """Write `tensors` atomically to the file `name` in `directory`."""
    # safetensors copies each array's memory and ignores its strides.
    contiguous_tensors = {key: np.asarray(tensor, order="C") for key, tensor in tensors.items()}
    directory.write_bytes(name, safetensors.numpy.save(contiguous_tensors))


def load_tensors(location: Location) -> Tensors:
    """Read a safetensors file. Types that numpy lacks, such as bfloat16, become float32."""
    if not location.is_remote:
        # Opened first, because safetensors reports every error as a missing file.
        with location.open_binary(), safetensors.safe_open(location.url, "np") as file:
            # Once ml_dtypes is imported, as by onnx, numpy accepts bfloat16, but torch and hashlib reject its arrays.
            if not any(file.get_slice(name).get_dtype().startswith(("BF", "F8")) for name in file.offset_keys()):
                return safetensors.numpy.load_file(location.url)
    data = location.read_all()
    with suppress(KeyError):  # a type that numpy lacks
        return safetensors.numpy.load(data)
    from safetensors.torch import load as load_with_torch

    return {
        name: (tensor.float() if tensor.is_floating_point() else tensor).numpy()
        for name, tensor in load_with_torch(data).items()
    }


def read_verified_tensors(directory: Directory, name: str, expected_hash: str | None) -> Tensors:
    """Read the file `name` in `directory`, and raise `CorruptionError` unless its tensors have `expected_hash`."""
    location = directory.locate(name)
    try:
        tensors = load_tensors(location)
    except FileNotFoundError:
        raise CorruptionError(f"{location} is missing") from None
    except safetensors.SafetensorError as error:
        raise CorruptionError(f"{location} is corrupt: {error}") from None
    if hash_tensors(tensors) != expected_hash:
        raise CorruptionError(f"{location} does not match its checksum")
    return tensors
