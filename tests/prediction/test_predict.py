import json
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw

import pipeline
from pipeline.errors import CorruptionError, SourceError, UsageError, VersionError
from tests.factories import flip_bit, make_drawing, make_ink, write_ndjson


@pytest.fixture
def point_table():
    """One drawing with a row for each point, in columns whose roles must be named."""
    ink = make_ink(0)
    return pl.DataFrame({"trial": "a", "trace": ink.get_stroke_indices(), "px": ink.points[0], "py": ink.points[1]})


def test_predict_on_source_equals_evaluate_on_stored_features(cli, gru, sketches, tmp_path):
    result = cli("predict", shutil.copytree(gru, tmp_path / "copy"), sketches, "--json")
    predictions = {prediction["id"]: prediction for prediction in result.json}
    for row in pipeline.evaluate(gru).predictions.iter_rows(named=True):
        assert predictions[row["id"]]["prediction"] == row["prediction"]
        assert predictions[row["id"]]["probability"] == pytest.approx(row["probability"], abs=1e-4)


def test_top_k_gives_any_number_of_probabilities(cli, points, blstm, tmp_path):
    source = write_ndjson(tmp_path / "a.ndjson", [make_drawing(0)])
    (default,), (two,), (all_classes,) = (pipeline.predict(points, source, top_k=k) for k in (None, 2, 1000))
    assert default["guesses"] == all_classes["guesses"][:5]
    assert two["guesses"] == all_classes["guesses"][:2]
    assert sum(guess["probability"] for guess in all_classes["guesses"]) == pytest.approx(1)
    assert len(all_classes["guesses"]) == 8
    fields = cli("predict", points, source, "--top-k", 2).out.split()
    assert fields[1::2] == [guess["label"] for guess in two["guesses"]]
    with pytest.raises(UsageError, match="--top-k"):
        pipeline.predict(blstm, source, top_k=2)


def test_rejects_are_logged_in_python_and_set_exit_status(cli, points, tmp_path, caplog):
    source = write_ndjson(tmp_path / "a.ndjson", [make_drawing(0)])
    source.write_text(source.read_text() + '{"drawing": [[[1, 2], [1]]]}\n')
    assert len(pipeline.predict(points, source)) == 1
    assert "a.ndjson, line 2" in caplog.text
    assert "rejected 1 record" in caplog.text
    result = cli("predict", points, source)
    assert result.status == 3
    assert result.err.count("line 2") == 1
    source.write_text('{"drawing": [[[1, 2], [1]]]}\n')
    with pytest.raises(SourceError, match=r"no drawing was read.*line 1"):
        pipeline.predict(points, source)


def test_reading_options_apply_to_files_and_data_frames(cli, points, point_table, tmp_path):
    columns = {"id": "trial", "stroke": "trace", "x": "px", "y": "py"}
    expected = pipeline.load(points).predict_strokes(make_ink(0).split_strokes())["probability"]
    point_table.with_columns(-pl.col("py")).write_csv(tmp_path / "log.csv")
    arguments = [argument for role, name in columns.items() for argument in ("--columns", f"{role}={name}")]
    results = [
        cli("predict", points, tmp_path / "log.csv", *arguments, "--y-up", "--json").json,
        pipeline.predict(points, point_table, columns=columns),
        pipeline.load(points).predict(point_table, columns=columns),
    ]
    for (prediction,) in results:
        assert prediction["id"] == "a"
        assert prediction["probability"] == pytest.approx(expected, abs=1e-5)
    (subset,) = pipeline.sparsify(points, point_table, columns=columns, out=tmp_path / "sparse")
    assert subset["n_strokes"] == 3


def test_photographs_of_growing_drawing(gru, store, tmp_path):
    predictor = pipeline.load(gru)
    opened = pipeline.open(store)
    rng = np.random.default_rng(0)
    for name in ("exact", "camera"):
        (tmp_path / name).mkdir()
    page = Image.new("L", (640, 480), 200)
    strokes = opened.ink("ladder-0-0").split_strokes()
    for number, (image, stroke) in enumerate(zip(opened.images("ladder-0-0"), strokes, strict=True), 8):
        Image.fromarray(image).save(tmp_path / f"exact/frame{number}.png")
        ImageDraw.Draw(page).line((stroke.T * 1.5 + [250, 240]).ravel().tolist(), fill=40, width=3)
        photograph = np.asarray(page) * np.linspace(0.6, 1, 640) + rng.normal(0, 3, (480, 640))
        Image.fromarray(photograph.clip(0, 255).astype(np.uint8)).save(tmp_path / f"camera/frame{number}.JPG")
    camera, exact = predictor.predict(tmp_path, each_stroke=True)
    expected = predictor.predict_strokes(strokes)
    assert exact["probability"] == pytest.approx(expected["probability"], abs=1e-3)
    assert camera["prediction"] == expected["prediction"]
    assert len(camera["steps"]) == len(strokes)


def test_corrupt_or_newer_run_is_refused(points, tmp_path):
    run = shutil.copytree(points, tmp_path / "run")
    flip_bit(run / "model.safetensors")
    with pytest.raises(CorruptionError, match="checksum"):
        pipeline.load(run)
    (run / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(VersionError, match="format version 99"):
        pipeline.load(run)
