import numpy as np
import pytest

import pipeline
from pipeline.errors import PipelineError, StoreError, UsageError
from pipeline.execution import tasks
from pipeline.io.locations import Directory
from pipeline.store.snapshot import Snapshot
from tests.factories import make_drawing, read_store_contents, write_ndjson


def read_manifest(store):
    return Snapshot.read_latest(Directory.from_path(store)).manifest


@pytest.fixture
def interrupted_store(tmp_path, monkeypatch):
    """A store of two shards whose "rows" were being replaced, from `geometry` to `pairs`, when one was complete."""
    source = write_ndjson(tmp_path / "a.ndjson", (make_drawing(seed, stroke_count=16) for seed in range(128)))
    store = tmp_path / "store"
    pipeline.extract(source, store, features="geometry", name="rows")
    run_tasks = tasks.run_tasks

    def fail_after_first_shard(function, shards, **options):
        yield from run_tasks(function, shards[:1], **options)
        raise PipelineError("interrupted")

    with monkeypatch.context() as patch, pytest.raises(PipelineError, match="interrupted"):
        patch.setattr(tasks, "run_tasks", fail_after_first_shard)
        pipeline.extract(store=store, features="pairs", name="rows", replace=True)
    return store


def test_replace_keeps_old_rows_until_new_ones_are_complete(interrupted_store):
    store = pipeline.open(interrupted_store)
    store.gc()
    old_rows = store.array("rows")[:]
    assert old_rows.shape == (2048, 23)
    assert np.isfinite(old_rows).all()
    assert store.feature_sets == ["rows"]

    assert pipeline.extract(store=interrupted_store, features="pairs", name="rows", replace=True).computed == 1024
    store.gc()
    new_rows = store.array("rows")[:]
    assert new_rows.shape == (2048, 19)
    assert np.isfinite(new_rows).all()
    assert len(list(interrupted_store.glob("features/*.zarr"))) == 1


def test_replace_with_current_settings_discards_pending_replacement(interrupted_store):
    assert pipeline.extract(store=interrupted_store, features="rows").computed == 0
    assert list(read_manifest(interrupted_store).pending_features) == ["rows"]
    assert pipeline.extract(store=interrupted_store, features="rows", replace=True).computed == 0
    assert not read_manifest(interrupted_store).pending_features


def test_replace_derives_line_width_from_new_size(tmp_path):
    source = write_ndjson(tmp_path / "a.ndjson", [make_drawing(1)])
    pipeline.extract(source, tmp_path / "store", weights="random", span=0.8)
    pipeline.extract(store=tmp_path / "store", size=64, replace=True, engine="dense")
    rendering = read_manifest(tmp_path / "store").features["alexnet"].definition.rendering
    assert (rendering.size, rendering.line_width, rendering.span) == (64, 4.5 * 64 / 224, 0.8)


def test_weights_from_run_bring_its_render_settings(gru, store, tmp_path):
    source = write_ndjson(tmp_path / "a.ndjson", [make_drawing(1)])
    pipeline.extract(source, tmp_path / "store", weights="random", line_width=9, fit="prefix")
    assert pipeline.extract(store=tmp_path / "store", weights=gru, replace=True).computed == 3
    actual, expected = (read_manifest(path).features["alexnet"].definition for path in (tmp_path / "store", store))
    assert actual.rendering == expected.rendering


def test_frames_are_a_stored_setting(tmp_path):
    source = write_ndjson(tmp_path / "a.ndjson", [make_drawing(1)])
    store = tmp_path / "store"
    assert pipeline.extract(source, store, features="geometry", frames="last").computed == 1
    assert pipeline.extract(store=store, frames=1).computed == 0
    write_ndjson(source, [make_drawing(1), make_drawing(2)])
    assert pipeline.extract(source, store).computed == 1
    with pytest.raises(StoreError, match="frames last, not all"):
        pipeline.extract(store=store, frames="all")
    assert pipeline.extract(store=store, frames="all", replace=True).computed == 6
    assert read_store_contents(store, "geometry")["geometry"].null_count() == 0


@pytest.mark.parametrize("frames", [0, -1, "first", 1.5, True])
def test_invalid_frames_are_refused(tmp_path, frames):
    with pytest.raises(UsageError, match="is not last, all or a number of frames"):
        pipeline.extract(store=tmp_path, frames=frames)
