import shutil

import numpy as np
import pytest

import pipeline
from pipeline.drawing import Ink, InkBatch
from pipeline.engines.incremental.engine import IncrementalEngine
from pipeline.errors import WeightsError
from pipeline.io.locations import Directory
from pipeline.jobs import synthetic
from pipeline.models.base.model import Examples, create_model
from pipeline.render.rasterizer import render_image
from pipeline.store.snapshot import Snapshot
from pipeline.training import planning
from pipeline.training.options import TrainOptions
from tests.factories import compute_relative_error, make_ink, write_ndjson
from tests.in_process import train_in_process


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    drawings = [drawing for drawing in synthetic.generate_sketches(7) if drawing.label in ("fish", "house")]
    return write_ndjson(tmp_path_factory.mktemp("source") / "a.ndjson", drawings)


@pytest.fixture(scope="module")
def small_store(source):
    pipeline.ingest(source, source.parent / "store")
    return source.parent / "store"


def plan_record(model, store, **options):
    train_options = TrainOptions.from_dict({"model": model, "store": store, "out": "unused"} | options)
    snapshot = Snapshot.read_latest(Directory.from_path(store))
    return planning.plan_run(train_options, snapshot, None, is_job_step=False).record


def assert_stored_row_is_embedding(store_path, name, run):
    store = pipeline.open(store_path)
    row = store.strokes(name).filter(id="fish-0-0").collect()[name].to_numpy()[-1:]
    embedding = next(run.load_model().embed_inks(InkBatch.from_inks([store.ink("fish-0-0")])))
    assert compute_relative_error(row, embedding) < 1e-3
    return row


def test_fine_tuned_alexnet_serves_as_weights_and_test_overlap_is_recorded(
    source, small_store, tmp_path, seeded, capfd
):
    run = train_in_process("alexnet", small_store, tmp_path / "alexnet", weights="random", epochs=1)
    train = pipeline.open(small_store).filter_drawings("split = 'train'")
    assert set(run.read_lineage().filter(by="model")["ink"]) == set(train["ink"])
    weights = run.read_input_weights(run.record.inputs[0])
    assert not np.array_equal(weights["features.0.weight"], seeded["features.0.weight"])

    (tmp_path / "test.txt").write_text("\n".join(train["id"][:2]))
    pipeline.extract(source, tmp_path / "store", weights=run)
    pipeline.extract(store=tmp_path / "store", split={"test": tmp_path / "test.txt"})
    assert_stored_row_is_embedding(tmp_path / "store", "alexnet", run)

    gru = train_in_process("gru", tmp_path / "store", tmp_path / "gru", epochs=1, hidden=8)
    assert gru.record.test_drawings_seen_by_backbone == 2
    assert "backbone was trained or validated on 2 test drawings" in capfd.readouterr().err
    assert isinstance(gru.load_model().extractors[0], IncrementalEngine)


def test_six_channels_are_thirds_of_strokes_and_cannot_be_extracted(source, small_store, tmp_path):
    run = train_in_process(
        "sketchcnn", small_store, tmp_path / "run", channels=6, hidden=16, scales=[256, 64], epochs=1
    )
    model = run.load_model()
    ink = make_ink(0, 6)
    expected = [render_image(ink, model.canvas, *span) for span in [(0, 2), (2, 4), (4, 6), (0, 4), (2, 6), (0, 6)]]
    assert np.array_equal(model.render_prefix(ink, model.canvas, 6), expected)
    assert len(model.fusion.gallery) == len(pipeline.open(small_store).filter_drawings("split = 'train'"))
    with pytest.raises(WeightsError, match="six channels"):
        pipeline.extract(source, tmp_path / "store", weights=run)


def test_one_channel_features_concatenate_scales(source, small_store, tmp_path):
    run = train_in_process("sketchcnn", small_store, tmp_path / "run", hidden=16, epochs=1)
    pipeline.extract(source, tmp_path / "store", weights=run)
    assert assert_stored_row_is_embedding(tmp_path / "store", "sketchcnn", run).shape == (1, 5 * 16)


def test_weights_of_run_bring_its_render_settings(small_store, tmp_path):
    def plan_rendering(**options):
        record = plan_record("alexnet", small_store, **options)
        return record.options.size, record.options.fit, record.inputs[0].definition.rendering.line_width

    store = shutil.copytree(small_store, tmp_path / "store")
    pipeline.extract(store=store, weights="random", size=64, line_width=3, fit="prefix")
    gru = train_in_process("gru", store, tmp_path / "gru", epochs=1, hidden=2)
    assert plan_rendering(weights=gru) == (64, "prefix", 3)
    assert plan_rendering(weights=gru, size=112) == (112, "prefix", 2.25)


@pytest.mark.parametrize(("options", "keeps_slant"), [({}, True), ({"mirror": True}, False), ({"rotate": True}, False)])
def test_default_augmentation_keeps_slash_distinct_from_backslash_and_bar(small_store, options, keeps_slant):
    model = create_model(plan_record("sketchcnn", small_store, hidden=8, **options), lambda _: {}, "cpu")
    slash = Ink.from_strokes([([0, 36], [100, 0])])  # 20 degrees from upright
    examples = Examples(InkBatch.from_inks([slash]), np.zeros(1))
    images, _ = model.prepare_batch(examples, np.zeros(100, int), np.random.default_rng(0))
    slants = [-np.degrees(np.arctan(np.polyfit(*np.nonzero(image[0]), 1)[0])) for image in images]
    assert (min(slants) > 10) == keeps_slant
    assert np.ptp(slants) > 3
