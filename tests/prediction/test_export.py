import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch

import pipeline
from pipeline.drawing import Ink, InkBatch
from pipeline.engines import onnx
from pipeline.errors import RunError
from pipeline.jobs import synthetic
from pipeline.prediction import export
from tests import browsers
from tests.factories import ROOT, extract_code_blocks, make_ink, serve_http
from tests.in_process import train_in_process

WEB_RUNTIME = ROOT / ".venv/node_modules/onnxruntime-web/dist"
CROSS = Ink.from_strokes([([0, 90], [0, 80]), ([90, 0], [0, 80])])  # the drawing in the docs


@pytest.fixture(scope="module")
def ensemble(points, mobilenet, tmp_path_factory):
    return pipeline.combine([points, mobilenet], tmp_path_factory.mktemp("ensemble") / "run").directory.url


@pytest.fixture(scope="module")
def frames_store(mobilenet, sketches, tmp_path_factory):
    store = tmp_path_factory.mktemp("frames") / "store"
    pipeline.extract(sketches, store, name="custom", weights=mobilenet, fit="prefix", frames=3)
    return store


@pytest.fixture(scope="module")
def lstm(frames_store):
    return train_in_process("lstm", frames_store, frames_store.parent / "lstm", epochs=3, hidden=16).directory.url


@pytest.fixture(scope="module")
def linear(frames_store):
    return pipeline.train("linear", frames_store, frames_store.parent / "linear").directory.url


def predict_probabilities(run, inks):
    return pipeline.load(run).model.predict_probabilities(InkBatch.from_inks(inks)).numpy()


@pytest.mark.parametrize("fixture", ["points", "ensemble", "gru", "lstm", "linear"])
def test_file_equals_predict_on_other_drawings_and_logs_no_warning(request, cli, capfd, fixture, tmp_path):
    run = request.getfixturevalue(fixture)
    path = tmp_path / "model.onnx"
    assert cli("export", run, "--out", path).status == 0
    assert "exists" in cli("export", run, "--out", path).err
    assert fixture != "points" or path.stat().st_size < 3e6
    inks = [next(synthetic.generate_sketches(1, seed=7)).ink, make_ink(1, 40, 2), make_ink(2, 1, 400)]
    expected = predict_probabilities(run, inks)
    capfd.readouterr()
    onnxruntime = onnx.import_onnxruntime()
    options = onnxruntime.SessionOptions()  # with the default log level, which shows warnings
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    for ink, probabilities in zip(inks, expected, strict=True):
        inputs = {"points": ink.points[:2].T.astype(np.float32), "stroke": 5 + 2 * ink.get_stroke_indices()}
        assert session.run(None, inputs)[0] == pytest.approx(probabilities, abs=0.01)
    assert "[W:onnxruntime" not in capfd.readouterr().err


def test_examples_in_docs(ensemble, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pipeline.export(ensemble, "model.onnx")
    (expected,) = predict_probabilities(ensemble, [CROSS])
    namespace = {}
    exec(extract_code_blocks("export.md"), namespace)
    assert namespace["probabilities"] == pytest.approx(expected, abs=0.01)
    assert namespace["labels"] == pipeline.load(ensemble).classes

    if not WEB_RUNTIME.is_dir():
        pytest.skip("onnxruntime-web is not installed")
    shutil.copy(Path(ensemble) / "run.json", ".")
    Path("ort").symlink_to(WEB_RUNTIME)
    Path("index.html").write_text('<script src="ort/ort.wasm.min.js"></script>')
    script = f"return (async () => {{ {extract_code_blocks('export.md', 'js')} return [...probabilities.data]; }})()"
    with serve_http(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url, browsers.open_chromium() as browser:
        browser.get(url)
        assert browser.execute_script(script) == pytest.approx(expected, abs=0.01)


def test_unexportable_run_gives_cause_and_leaves_no_file(blstm, points, tiny_store, tmp_path, monkeypatch):
    geometry = train_in_process("gru", tiny_store, tmp_path / "run", epochs=1, hidden=8)
    monkeypatch.setattr(export, "MAX_DIFFERENCE", -1)
    for run, cause in ((blstm, "pages"), (geometry, '"geometry" features'), (points, "differs from predict")):
        with pytest.raises(RunError, match=cause):
            pipeline.export(run, tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_failed_export_prints_nothing(capfd):
    with pytest.raises(RuntimeError):
        onnx.export_module(torch.nn.AdaptiveAvgPool2d(3), {"image": torch.zeros(1, 1, 8, 8)}, "pooled")
    assert capfd.readouterr().out == ""
