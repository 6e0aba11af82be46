import math
import shutil

import numpy as np
import pytest

import pipeline
from pipeline.evaluation import completion
from pipeline.prediction import store_tasks


def test_default_curve_treats_each_prefix_as_drawing(gru, store):
    predictor = pipeline.load(gru)
    opened = pipeline.open(store)
    is_correct = []
    for id, label, stroke_count in (
        opened.filter_drawings("split = 'test'").select("id", "label", "n_strokes").iter_rows()
    ):
        prefix = opened.ink(id).get_prefix(math.ceil(stroke_count * 2 / 5))
        is_correct.append(predictor.predict_strokes(prefix.split_strokes())["prediction"] == label)
    metrics = pipeline.evaluate(gru).metrics
    assert metrics["live_completion"]["40"] == pytest.approx(np.mean(is_correct))
    assert metrics["live_completion"]["100"] == metrics["accuracy"] <= metrics["top5"]
    assert "completion" not in metrics


@pytest.mark.parametrize("fixture", ["gru", "mobilenet"])
def test_cached_curve_is_optional(request, fixture):
    metrics = pipeline.evaluate(request.getfixturevalue(fixture), cached_completion=True).metrics
    assert metrics["completion"].keys() == metrics["live_completion"].keys() == {"20", "40", "60", "80", "100"}
    assert metrics["completion"]["100"] == metrics["accuracy"]


def test_predictions_of_prefixes_are_computed_once(points, tmp_path, monkeypatch):
    run = shutil.copytree(points, tmp_path / "run", ignore=shutil.ignore_patterns("completion-*"))
    map_stored_drawings = store_tasks.map_stored_drawings
    functions = []

    def record_call(function, *arguments, **keywords):
        functions.append(function.partition(":")[2])
        return map_stored_drawings(function, *arguments, **keywords)

    monkeypatch.setattr(store_tasks, "map_stored_drawings", record_call)
    first, second = (pipeline.evaluate(run, curve_drawings=6).metrics for _ in range(2))
    assert first == second
    assert first["curve_drawings"] == 6
    assert functions == ["predict_batch", "predict_live_prefixes", "predict_batch"]


def test_curve_of_slow_network_is_omitted_with_message_unless_requested(gru, monkeypatch, caplog):
    monkeypatch.setattr(completion, "DEFAULT_LIMIT", completion.SampleLimit(500, seconds=1e-6))
    assert "live_completion" not in pipeline.evaluate(gru).metrics
    assert "--curve-drawings" in caplog.text
    assert "live_completion" in pipeline.evaluate(gru, curve_drawings=3).metrics
