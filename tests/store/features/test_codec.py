import numpy as np
import pytest
import zarr

from pipeline.store.features.codec import decode_rows, encode_shard
from pipeline.store.format.paths import build_array_metadata
from pipeline.store.format.records import FeatureDefinition


@pytest.mark.parametrize(("width", "dtype"), [(4096, "float16"), (23, "float32"), (2560, "float16")])
def test_shards_are_compatible_with_zarr_in_both_directions(tmp_path, width, dtype):
    definition = FeatureDefinition(kind="a", version=1, width=width, dtype=dtype)
    rows = np.random.default_rng(0).normal(size=(1024, width)).astype(dtype)
    rows[:5] = rows[100:300] = rows[1000:] = np.nan
    (tmp_path / "zarr.json").write_bytes(build_array_metadata(definition, 1024, 1024))
    (tmp_path / "c.0.0").write_bytes(encode_shard(definition, rows))
    array = zarr.open_array(tmp_path, mode="r+")
    assert np.array_equal(array[:], rows, equal_nan=True) and np.array_equal(array[500:510], rows[500:510])

    array[:] = rows[::-1]
    data = (tmp_path / "c.0.0").read_bytes()
    indices = np.sort(np.random.default_rng(0).integers(1024, size=40))
    actual = np.zeros((40, width), dtype)
    decode_rows(definition, 1024, lambda start, stop: data[start:stop], len(data), indices, actual, np.arange(40)[::-1])
    assert np.array_equal(actual[::-1], rows[::-1][indices], equal_nan=True)
