"""Loading more data than fits in memory, and on several workers."""

import weakref
from functools import partial
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.execution.distributed import Worker
from pipeline.models.base.model import TrainableModel
from pipeline.training.loader import BatchLoader
from pipeline.training.selection import TrainingData
from tests.in_process import train_in_process


def plan_windows(drawing_count, window_size, rank=0, world_size=1, seed=0):
    """Return an epoch's windows for drawings of five strokes each, stored in the order of their 20 classes."""
    indices = np.arange(drawing_count)
    train = pl.DataFrame({"row": 5 * indices, "label": 20 * indices // drawing_count})
    train = train.with_columns(n_strokes=5, id=None, ink=None, split=None)
    options = SimpleNamespace(seed=seed, batch_size=64)
    model = SimpleNamespace(options=options, plan_batches=partial(TrainableModel.plan_batches, None))
    data = TrainingData(train, train[:0], {}, [train["row"]])
    return BatchLoader(model, None, data, Worker(rank, world_size, "cpu", 1), window_size).plan_epoch(1)


def list_batches(windows):
    return [set(window.drawings[share]) for window in windows for _, share in window.steps]


@given(st.integers(1, 2000), st.sampled_from([0, 700, 3000]), st.integers(1, 5), st.integers(0, 9))
def test_workers_share_same_batches_and_each_drawing_is_in_one(drawing_count, window_size, world_size, seed):
    batches = list_batches(plan_windows(drawing_count, window_size, seed=seed))
    ranks = [
        list_batches(plan_windows(drawing_count, window_size, rank, world_size, seed)) for rank in range(world_size)
    ]
    assert sorted(drawing for batch in batches for drawing in batch) == list(range(drawing_count))
    for batch, *shares in zip(batches, *ranks, strict=True):
        assert set().union(*shares) == batch
        assert {len(share) - len(batch) // world_size for share in shares} <= {0, 1}


def test_every_window_has_all_classes_in_proportion_in_sorted_store():
    windows = plan_windows(10_000, 4000)
    assert len(windows) == 13
    for window in windows:
        ratios = 20 * np.bincount(window.drawings // 500, minlength=20) / len(window.drawings)
        assert 5 * len(window.drawings) <= 4000
        assert 0.4 < ratios.min() <= ratios.max() < 1.7


def test_worker_reads_little_more_than_its_share_of_chunks():
    def count_chunks(rank, world_size):
        return sum(len(np.unique(window.rows // 32)) for window in plan_windows(10_000, 20_000, rank, world_size))

    assert count_chunks(1, 4) < 0.45 * count_chunks(0, 1)


def test_memory_limit_is_respected_and_model_learns(tiny_store, tmp_path, monkeypatch):
    live_arrays = weakref.WeakValueDictionary()
    live_bytes = []
    read_examples = BatchLoader._read_examples

    def track_examples(*arguments):
        examples = read_examples(*arguments)
        live_arrays[id(examples.data.arrays[0])] = examples.data.arrays[0]
        live_bytes.append(sum(array.nbytes for array in list(live_arrays.values())))
        return examples

    monkeypatch.setattr(BatchLoader, "_read_examples", track_examples)
    options = {"features": "geometry", "epochs": 12, "hidden": 16, "batch_size": 4, "learning_rate": 0.02}
    run = train_in_process("gru", tiny_store, tmp_path, memory="12KB", **options)
    assert run.record.window == 12_000 // (2 * 23 * 4)
    assert 6000 < max(live_bytes) < 1.15 * 12_000
    assert pipeline.evaluate(run).accuracy > 0.5


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("context", {"hidden": 8}),
        ("sketchcnn", {"hidden": 8, "scales": [64], "batch_size": 4, "where": "label IN ('sun', 'car')"}),
    ],
)
def test_batches_from_another_process_are_equal(page_store, tiny_store, tmp_path, monkeypatch, model, options):
    monkeypatch.setattr(TrainableModel, "max_thread_count", 1)
    store = page_store if model == "context" else tiny_store
    runs = [train_in_process(model, store, tmp_path / str(cores), cores=cores, epochs=1, **options) for cores in (1, 2)]
    assert runs[0].record.model == runs[1].record.model
