import importlib

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from pipeline.io.locations import Directory, Location
from pipeline.io.tensors import hash_tensors, load_tensors, read_verified_tensors, write_tensors
from tests.io.servers import serve_files

DTYPES = st.sampled_from(["bool", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64"])
ARRAYS = npst.arrays(DTYPES, npst.array_shapes(min_dims=0, min_side=0, max_side=3)).map(np.transpose)


@given(st.dictionaries(st.text(min_size=1), ARRAYS, max_size=4))
def test_tensors_round_trip_whatever_their_strides(tmp_path_factory, state):
    directory = Directory.from_path(tmp_path_factory.mktemp("weights"))
    write_tensors(directory, "a.safetensors", state)
    np.testing.assert_equal(safetensors.numpy.load(directory.read_bytes("a.safetensors")), state)
    assert read_verified_tensors(directory, "a.safetensors", hash_tensors(state)).keys() == state.keys()


def test_bfloat16_loads_as_float32_after_onnx_is_imported(tmp_path):
    importlib.import_module("onnx")
    path = tmp_path / "a.safetensors"
    safetensors.torch.save_file(
        {"weight": torch.tensor([1.5, -2], dtype=torch.bfloat16), "step": torch.tensor(3)}, path
    )
    expected = {"weight": np.array([1.5, -2], np.float32), "step": np.array(3)}
    with serve_files({"/a.safetensors": path.read_bytes()}) as server:
        for source in (path, f"{server.url}/a.safetensors?download=true"):
            assert hash_tensors(load_tensors(Location.from_path(source))) == hash_tensors(expected)
