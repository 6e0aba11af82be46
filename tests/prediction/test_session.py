import numpy as np
import pytest

import pipeline
from pipeline.drawing import Drawing
from pipeline.errors import BadRecord
from pipeline.jobs import synthetic
from tests.factories import make_ink, write_ndjson
from tests.in_process import train_in_process

SUN = next(drawing for drawing in synthetic.generate_sketches(1, seed=5) if drawing.label == "sun")


@pytest.fixture(scope="module")
def prefix_lstm(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prefix")
    source = write_ndjson(directory / "a.ndjson", synthetic.generate_sketches(3))
    pipeline.extract(source, directory / "store", weights="random", fit="prefix")
    return train_in_process("lstm", directory / "store", directory / "run", epochs=2, hidden=16)


def get_probabilities(prediction):
    return {guess["label"]: guess["probability"] for guess in prediction["guesses"]}


def test_default_loss_is_early_only_for_prefix_fit(gru, prefix_lstm):
    assert pipeline.load(gru).run.record.options.loss == "exponential"
    assert prefix_lstm.record.options.loss == "early"


def test_live_curve_of_prefix_fit_needs_no_further_predictions(prefix_lstm):
    metrics = pipeline.evaluate(prefix_lstm, split="train", cached_completion=True).metrics
    assert metrics["live_completion"] == metrics["completion"]
    assert "curve_drawings" not in metrics


@pytest.mark.parametrize("fixture", ["gru", "prefix_lstm"])
def test_add_and_undo_equal_predict_at_any_offset_and_scale(request, fixture):
    predictor = pipeline.load(request.getfixturevalue(fixture))
    session = predictor.session()
    inner = [np.array([[-5.0, 5], [y, 5]]) for y in range(3)]
    strokes = []
    for stroke in [*SUN.ink.split_strokes()[:4], inner[0], inner[1], None, None, inner[2], None, None, inner[0]]:
        strokes = strokes[:-1] if stroke is None else [*strokes, stroke]
        guesses = session.undo() if stroke is None else session.add(*(stroke * 4 + 1000))
        assert dict(guesses) == pytest.approx(get_probabilities(predictor.predict_strokes(strokes)), abs=1e-3)
    with pytest.raises(BadRecord):
        session.add([1, np.nan], [1, 2])
    assert session.guesses() == guesses


def test_update_runs_network_once_on_new_strokes_only(prefix_lstm):
    predictor = pipeline.load(prefix_lstm)
    ink = make_ink(0, 6)
    inks = [ink.get_prefix(2), ink, ink.get_prefix(3), make_ink(1, 4)]
    expected = [get_probabilities(predictor.predict_strokes(ink.split_strokes())) for ink in inks]
    stroke_counts = []
    predictor.model.network.register_forward_pre_hook(lambda _, inputs: stroke_counts.append(len(inputs[0])))
    session = predictor.session()
    for ink, probabilities in zip(inks, expected, strict=True):
        assert get_probabilities(session.update(ink)) == pytest.approx(probabilities, abs=1e-3)
    assert stroke_counts == [2, 4, 3, 4]
    shorter = predictor.predict_strokes(inks[-1].split_strokes()[:3])
    assert dict(session.undo()) == pytest.approx(get_probabilities(shorter), abs=1e-3)


@pytest.mark.parametrize(
    ("model", "options"), [(None, {}), ("gru", {"features": "geometry"}), ("sketchcnn", {"scales": [64], "hidden": 8})]
)
def test_each_stroke_equals_session(model, options, gru, tiny_store, tmp_path):
    run = train_in_process(model, tiny_store, tmp_path / "run", epochs=1, **options) if model else gru
    predictor = pipeline.load(run)
    ink = make_ink(1, 12)
    (prediction,) = predictor.predict(write_ndjson(tmp_path / "a.ndjson", [Drawing(ink, "a")]), each_stroke=True)
    session = predictor.session()
    expected = [session.add(*stroke)[0] for stroke in ink.split_strokes()]
    assert [step["label"] for step in prediction["steps"]] == [guess.label for guess in expected]
    probabilities = [step["probability"] for step in prediction["steps"]]
    assert np.allclose(probabilities, [guess.probability for guess in expected], atol=1e-3)
