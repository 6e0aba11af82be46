from itertools import combinations

import pipeline
from pipeline.drawing import Ink
from pipeline.jobs import synthetic
from tests.factories import read_sources, write_ndjson


def test_subset_keeps_label_and_is_minimal(cli, gru, tmp_path):
    sun = next(drawing for drawing in synthetic.generate_sketches(1, seed=5) if drawing.label == "sun")
    source = write_ndjson(tmp_path / "a.ndjson", [sun])
    (result,) = cli("sparsify", gru, source, "--out", tmp_path / "out", "--confidence", 0, "--json").json
    strokes = [sun.ink.split_strokes()[index] for index in result["strokes"]]
    (written,), _ = read_sources(result["svg"])
    assert written.ink.compute_digest() == Ink.from_strokes(strokes).compute_digest()
    assert len(strokes) < sun.ink.n_strokes
    predictor = pipeline.load(gru)
    assert predictor.predict_strokes(strokes)["prediction"] == predictor.predict(source)[0]["prediction"]
    for fewer in filter(None, combinations(strokes, len(strokes) - 1)):
        assert predictor.predict_strokes(fewer)["prediction"] != result["prediction"]
