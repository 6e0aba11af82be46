import numpy as np
import pytest

import pipeline
from pipeline.drawing import Drawing
from pipeline.jobs import synthetic
from tests.factories import make_ink, read_sources, write_ndjson
from tests.in_process import train_in_process


@pytest.mark.parametrize("model", ["blstm", "context"])
def test_predict_equals_evaluate_and_inkml_round_trips(cli, blstm, model, page_store, pages, tmp_path):
    run = blstm if model == "blstm" else train_in_process(model, page_store, tmp_path / "run", epochs=4).directory.url
    result = cli("predict", run, pages, "--json", "--inkml", tmp_path / "inkml", "--svg", tmp_path / "svg")
    predicted = {page["id"]: page["prediction"] for page in result.json}
    evaluation = pipeline.evaluate(run)
    assert evaluation.accuracy > 0.95
    for id, labels in evaluation.predictions.group_by("id").agg("prediction").iter_rows():
        assert predicted[id] == labels
    assert {page.id: page.stroke_labels for page in read_sources(tmp_path / "inkml")[0]} == predicted
    assert "#0072b2" in (tmp_path / "svg/page-0-0.svg").read_text()
    assert len(pipeline.load(run).predict_strokes([([1], [1])])["prediction"]) == 1


def test_stroke_classes_are_learnt_and_unlabelled_strokes_are_skipped(tmp_path):
    pages = list(synthetic.generate_pages(20))
    for page in pages:
        shapes = ["frame" if np.ptp(stroke[0]) > 150 else "arrow" for stroke in page.ink.split_strokes()]
        page.stroke_classes = [
            label if label == "text" else shape for label, shape in zip(page.stroke_labels, shapes, strict=True)
        ]
        page.stroke_classes[0] = page.stroke_labels[0] = None
    dots = [Drawing(make_ink(seed, 1, 1), f"dot{seed}", split="train", stroke_labels=["text"]) for seed in range(2)]
    store = tmp_path / "store"
    pipeline.extract(write_ndjson(tmp_path / "a.ndjson", pages + dots), store, features=["geometry", "pairs"])

    evaluation = pipeline.evaluate(train_in_process("context", store, tmp_path / "a", target="stroke_class", epochs=8))
    assert {row["label"] for row in evaluation.metrics["classes"]} == {"text", "frame", "arrow"}
    assert evaluation.accuracy > 0.9
    assert evaluation.metrics["strokes"] == len(evaluation.predictions) - evaluation.metrics["drawings"]

    with_auxiliary_target = train_in_process("context", store, tmp_path / "b", epochs=3)
    assert len(with_auxiliary_target.record.details["finer_classes"]) == 3
    assert pipeline.evaluate(with_auxiliary_target).accuracy > 0.8
    assert train_in_process("blstm", store, tmp_path / "c", epochs=1).record.details["rule"]
