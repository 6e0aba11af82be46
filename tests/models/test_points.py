import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.drawing import Ink, InkBatch
from pipeline.jobs import synthetic
from tests.factories import ink_strategy, write_ndjson


@pytest.fixture(scope="module")
def model(points):
    return pipeline.load(points, "cpu").model


def test_trains_on_store_without_features_with_two_workers(sketches, tmp_path):
    pipeline.ingest(sketches, tmp_path / "store")
    run = pipeline.train("points", tmp_path / "store", tmp_path / "run", epochs=12, batch_size=32, workers=2)
    assert pipeline.evaluate(run).accuracy > 0.8


@given(st.lists(ink_strategy(), min_size=1, max_size=4), st.sampled_from([1e-4, 1, 1e4]))
def test_probabilities_are_invariant_to_translation_scale_and_batching(model, inks, scale):
    transformed = [Ink((ink.points + 1000) * scale, ink.offsets) for ink in inks]
    expected = np.concatenate([model.predict_probabilities(InkBatch.from_inks([ink])) for ink in inks])
    assert np.allclose(model.predict_probabilities(InkBatch.from_inks(transformed)), expected, atol=1e-3)
    assert np.allclose(expected.sum(1), 1)


def test_session_and_each_stroke_equal_predict_on_prefixes(cli, points, tmp_path):
    drawing = next(synthetic.generate_sketches(1, seed=4))
    predictor = pipeline.load(points)
    session = predictor.session()
    strokes = drawing.ink.split_strokes()
    expected = [predictor.predict_strokes(strokes[: index + 1])["probability"] for index in range(len(strokes))]
    assert [session.add(*stroke)[0].probability for stroke in strokes] == pytest.approx(expected, abs=1e-5)
    source = write_ndjson(tmp_path / "a.ndjson", [drawing])
    (prediction,) = cli("predict", points, source, "--each-stroke", "--json").json
    assert [step["probability"] for step in prediction["steps"]] == pytest.approx(expected, abs=1e-5)
