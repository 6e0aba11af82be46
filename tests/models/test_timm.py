"""timm networks that are truncated at an inner layer, and that have prefix classes."""

import numpy as np
import pytest

import pipeline
from pipeline.drawing import Ink, InkBatch
from pipeline.engines import onnx
from pipeline.errors import UsageError
from pipeline.models.base.model import Examples
from pipeline.prediction.export import build_onnx_inputs
from tests.factories import compute_relative_error, make_ink
from tests.in_process import train_in_process

RESNET = "timm:resnet18.a1_in1k"
OPTIONS = {"layer": "layer2", "size": 32, "fit": "prefix", "partial": 0.3, "partial_apart": True, "batch_size": 16}


@pytest.fixture(scope="module")
def run(store, tmp_path_factory):
    return train_in_process(RESNET, store, tmp_path_factory.mktemp("resnet") / "run", epochs=8, **OPTIONS)


def test_loaded_run_reaches_its_validation_accuracy(run):
    val_accuracy = run.record.history[run.record.best_epoch - 1].val_accuracy
    assert pipeline.evaluate(run, split="val").accuracy >= val_accuracy > 0.8


def test_extracted_features_are_output_of_layer(run, sketches, tmp_path):
    pipeline.extract(sketches, tmp_path / "store", name="custom", weights=run)
    store = pipeline.open(tmp_path / "store")
    row = store.strokes("custom").filter(id="fish-0-0").collect()["custom"].to_numpy()[-1:]
    assert row.shape == (1, 128)
    embedding = next(run.load_model().embed_inks(InkBatch.from_inks([store.ink("fish-0-0")])))
    assert compute_relative_error(row, embedding) < 1e-3


def test_export_omits_later_layers(run, tmp_path):
    path = tmp_path / "model.onnx"
    pipeline.export(run, path)
    ink = make_ink(3, 4)
    (probabilities,) = onnx.create_session(path.read_bytes()).run(None, build_onnx_inputs(ink))
    expected = run.load_model().predict_probabilities(InkBatch.from_inks([ink]))[0].numpy()
    assert probabilities == pytest.approx(expected, abs=0.01)
    assert path.stat().st_size < 4e6


def test_only_prefixes_get_prefix_classes(run):
    model = run.load_model()
    plus = Ink.from_strokes([([0, 100], [50, 50]), ([50, 50], [0, 100])])
    examples = Examples(InkBatch.from_inks([plus]), np.ones(1, int))
    images, outputs = model.prepare_batch(examples, np.zeros(100, int), np.random.default_rng(0))
    is_dash = images[:, 0].any(2).sum(1) < 16
    assert 0 < is_dash.sum() < 50
    assert np.array_equal(outputs, 1 + len(model.classes) * is_dash)


def test_child_run_keeps_layer_and_trains_with_batch_size_one(run, store, tmp_path):
    child = train_in_process(RESNET, store, tmp_path / "run", from_=run, epochs=1, batch_size=1, where="label < 'g'")
    assert child.record.inputs[0].definition.layer == "layer2"
    assert np.isfinite(child.record.history[0].loss)
    with pytest.raises(UsageError, match="--layer layer2, not layer3"):
        pipeline.train(RESNET, store, tmp_path / "other", from_=run, layer="layer3")


def test_unknown_layer_is_refused_before_any_file_is_written(store, tmp_path):
    with pytest.raises(UsageError, match=r'no layer "stage3" .*layer3'):
        pipeline.train(RESNET, store, tmp_path / "run", layer="stage3")
    assert not (tmp_path / "run").exists()
