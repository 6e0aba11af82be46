import math

import numpy as np
import pytest
import torch

import pipeline
from pipeline.drawing import Drawing, Ink
from pipeline.errors import SourceError
from pipeline.models.gru.network import apply_dropout, compute_stroke_weights, pool_steps
from tests.factories import make_ink, write_ndjson
from tests.in_process import train_in_process


@pytest.mark.parametrize(
    ("weighting", "expected"), [("exponential", [math.exp(-5), 1]), ("linear", [0.5, 1]), ("last", [0, 1])]
)
def test_stroke_weights(weighting, expected):
    assert compute_stroke_weights(weighting, torch.tensor([0.5, 1])).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [("weighted", (0.9 * math.exp(-5) + 0.3) / (math.exp(-5) + 1)), ("last", 0.3), ("max", 0.9 / 1.6), ("mean", 0.6)],
)
def test_pooling(pooling, expected):
    pooled = pool_steps(torch.tensor([[[0.9, 0.1]], [[0.3, 0.7]]]), pooling)
    assert pooled[0].tolist() == pytest.approx([expected, 1 - expected])


def test_input_dropout_has_requested_rate_and_preserves_mean():
    torch.manual_seed(0)
    outputs = apply_dropout(torch.ones(100_001), 0.3)
    assert float((outputs == 0).float().mean()) == pytest.approx(0.3, abs=0.01)
    assert float(outputs.mean()) == pytest.approx(1, abs=0.01)


def test_prefixes_share_unchanged_rows_and_too_many_rows_are_refused(gru):
    model = pipeline.load(gru).model
    framed = Ink.from_strokes([[[-999, 999], [-999, 999]], *make_ink(0, 299).split_strokes()])
    assert model.find_stable_lengths(framed) == [300]
    widening = Ink.from_strokes([[[x, x + 1], [0, 1]] for x in range(800)])
    with pytest.raises(SourceError, match='"a" needs 320,400 rows'):
        list(model.predict_prefixes(Drawing(widening, "a")))


def test_trains_and_predicts_on_selected_frames(sketches, tmp_path):
    pipeline.extract(sketches, tmp_path / "store", features="geometry", frames=2)
    run = train_in_process("gru", tmp_path / "store", tmp_path / "run", epochs=30, hidden=32, batch_size=16)
    assert run.record.options.features == ["geometry"]
    evaluation = pipeline.evaluate(run, cached_completion=True)
    assert evaluation.accuracy > 0.6
    assert "live_completion" in evaluation.metrics
    assert "completion" not in evaluation.metrics

    predictor = pipeline.load(run)
    probabilities = {prediction["id"]: prediction["probability"] for prediction in predictor.predict(sketches)}
    expected = evaluation.predictions["probability"].to_list()
    assert [probabilities[id] for id in evaluation.predictions["id"]] == pytest.approx(expected, abs=1e-4)

    ink = make_ink(1, 5)
    session = predictor.session()
    expected = [predictor.predict_strokes(ink.split_strokes()[:length])["probability"] for length in range(1, 6)]
    assert np.allclose([session.add(*stroke)[0].probability for stroke in ink.split_strokes()], expected)
    (prediction,) = predictor.predict(write_ndjson(tmp_path / "a.ndjson", [Drawing(ink, "a")]), each_stroke=True)
    assert np.allclose([step["probability"] for step in prediction["steps"]], expected, atol=1e-4)
