"""The GPU engine's logic runs on the CPU as well, where float16 rounds and overflows in the same way."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from pipeline.drawing import InkBatch
from pipeline.engines.dense import DenseEngine
from pipeline.engines.gpu import COMPARED_ROW_COUNT, GpuEngine
from pipeline.errors import PipelineError
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import render_grayscale_frames
from tests.factories import compute_relative_error, make_ink

CANVAS = Canvas(32, 2)
INKS = InkBatch.from_inks([make_ink(seed, 5) for seed in range(20)])
INTENSITY = 255.0 - render_grayscale_frames(INKS, CANVAS).reshape(100, -1)


class FunctionModule(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, intensity):
        return self.function(intensity.flatten(1))


@pytest.fixture(
    params=["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def create_engine(request):
    return lambda function: GpuEngine(partial(FunctionModule, function), CANVAS, request.param)


def is_device_thread():
    return threading.current_thread().name.startswith("gpu")


def test_running_out_of_memory_halves_the_batch():
    def require_small_batch(intensity):
        if len(intensity) > 2:
            raise torch.OutOfMemoryError
        return intensity

    dense = DenseEngine(partial(FunctionModule, require_small_batch), CANVAS)
    assert np.array_equal(dense(INKS, 0, 9), INTENSITY[:9])
    assert dense.batch_size == 2


def test_float16_is_kept_if_it_is_accurate(create_engine):
    engine = create_engine(lambda intensity: intensity / 7)
    assert 0 < compute_relative_error(engine(INKS, 3, 100), INTENSITY[3:] / 7) < 1e-3
    assert (engine.precision, engine.messages) == ("float16", [])


def test_no_thread_gets_rows_of_a_precision_that_is_too_low(create_engine):
    engine = create_engine(lambda intensity: intensity + 40_000 - 40_000)  # float16 has steps of 32 there
    with ThreadPoolExecutor(5) as pool:
        rows = np.concatenate(list(pool.map(lambda start: engine(INKS, start, start + 10), range(0, 100, 10))))
    assert np.array_equal(rows, INTENSITY)
    assert engine.precision == "tf32"
    assert len(engine.messages) == 1 and "differ from the CPU's" in engine.messages[0]


def test_an_overflow_after_the_first_rows_is_computed_again(create_engine):
    engine = create_engine(lambda intensity: intensity.sum(1, keepdim=True) / 8)
    assert compute_relative_error(engine(INKS, 0, 100), INTENSITY.sum(1, keepdims=True) / 8) < 1e-3
    assert engine.precision == "float16"
    long_drawing = InkBatch.from_inks([make_ink(0, 200)])
    expected = (255.0 - render_grayscale_frames(long_drawing, CANVAS)).sum((1, 2))[:, None]
    assert expected.max() > np.finfo(np.float16).max
    assert compute_relative_error(engine(long_drawing, 0, 200), expected / 8) < 1e-6
    assert "not finite" in engine.messages[0]


@pytest.mark.parametrize(("factor", "message"), [(1.02, "differ from the CPU's by 2.0e-02"), (np.nan, "not finite")])
def test_wrong_rows_in_every_precision_are_an_error(create_engine, factor, message):
    engine = create_engine(lambda intensity: intensity * (factor if is_device_thread() else 1))
    for _ in range(2):
        with pytest.raises(PipelineError, match=f"even in float32, .*{message}.*--device cpu"):
            engine(INKS, 0, 10)


def test_single_rows_are_compared_up_to_the_sample_size(create_engine):
    compared = []
    engine = create_engine(lambda intensity: intensity if is_device_thread() else compared.append(1) or intensity)
    for row in range(COMPARED_ROW_COUNT + 5):
        engine(INKS, row, row + 1)
    assert len(compared) == COMPARED_ROW_COUNT


def test_all_threads_share_one_network_on_one_device_thread(create_engine):
    seen = set()

    class RecordingModule(nn.Module):
        def forward(self, intensity):
            if intensity.dtype == torch.float16:
                seen.add((self, threading.current_thread()))
            return intensity.flatten(1)

    engine = create_engine(None)
    engine.build_network = RecordingModule
    for start in (0, 40, 80):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(engine, INKS, start, start + 20).result()
    assert len(seen) == 1


def test_batch_size_keeps_every_tensor_within_32_bit_indexing(create_engine):
    engine = create_engine(lambda intensity: intensity[:, None].expand(-1, 2**12, -1)[:, 0])
    assert engine.batch_size * 2**22 > 2**31
    assert np.array_equal(engine(INKS, 0, 2), INTENSITY[:2])
    assert engine.batch_size == 511
