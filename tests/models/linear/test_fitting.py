"""`train linear` as a command, and what its runs can do."""

import shutil
import sys

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import pipeline
from pipeline.errors import RunError, StoreError, UsageError
from pipeline.features import registry
from pipeline.jobs import synthetic
from pipeline.models.linear import dataset, fitting
from pipeline.models.linear.discriminant import normalize_rows
from pipeline.models.linear.fitting import fit_logit_scale, select_candidate
from tests.factories import make_ink
from tests.faults.processes import run_command
from tests.hf_models import save_tiny_model

LABELS = sorted({drawing.label for drawing in synthetic.generate_sketches(1)})


@pytest.fixture(scope="module")
def image_store(sketches, mobilenet, tmp_path_factory):
    store = tmp_path_factory.mktemp("linear") / "store"
    pipeline.extract(sketches, store, name="image", weights=mobilenet, layer="blocks.4", frames="last")
    return store


@pytest.fixture(scope="module")
def run(tiny_store, tmp_path_factory):
    return pipeline.train("linear", tiny_store, tmp_path_factory.mktemp("linear") / "run")


@pytest.fixture
def embedded_texts(image_store, monkeypatch):
    """Gives the image features a text encoder, which embeds a class's name as its centred mean. Lists its inputs."""
    rows = pipeline.open(image_store).strokes("image").drop_nulls("image").collect()
    vectors = normalize_rows(rows["image"].to_numpy())
    means = normalize_rows(np.stack([vectors[(rows["label"] == label).to_numpy()].mean(0) for label in LABELS]))
    embeddings = {f"a sketch of a {label}.": mean for label, mean in zip(LABELS, means, strict=True)}
    inputs = []

    def embed_texts(definition, weights, texts):
        inputs.extend(texts)
        return np.stack([embeddings[text] for text in texts])

    monkeypatch.setattr(registry, "supports_text", lambda definition, weights: True)
    monkeypatch.setattr(registry, "embed_texts", embed_texts)
    return inputs


@pytest.fixture
def classes_file(tmp_path):
    path = tmp_path / "classes.txt"
    path.write_text("\r\n".join([*LABELS, "", f" {LABELS[0]} "]), encoding="utf-8-sig")
    return path


def test_few_labels_are_cross_validated_and_calibrated(run):
    assert run.record.details["validation"] == "cross-validation"
    assert run.record.details["val_drawings"] == len(run.read_lineage())
    evaluation = pipeline.evaluate(run)
    assert evaluation.accuracy > 0.8
    assert evaluation.accuracy == pytest.approx(run.record.details["val_accuracy"], abs=0.15)
    assert evaluation.metrics["calibration_error"] < 0.15


def test_large_val_split_replaces_cross_validation(tiny_store, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MIN_VAL_DRAWINGS", 1)
    run = pipeline.train("linear", tiny_store, tmp_path / "run")
    assert run.record.details["validation"] == "val split"
    assert run.record.details["val_accuracy"] == pipeline.evaluate(run, split="val").accuracy


def test_many_tasks_give_same_weights_as_one(run, tiny_store, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "VALUES_PER_TASK", 500)
    chunked = pipeline.train("linear", tiny_store, tmp_path / "run")
    assert np.allclose(
        chunked.load_model().network.weight.detach(), run.load_model().network.weight.detach(), atol=1e-4
    )


def test_command_imports_no_torch(tiny_store, tmp_path):
    code = "import sys, pipeline; pipeline.train('linear', *sys.argv[1:]); print('torch' in sys.modules)"
    assert run_command("-c", code, tiny_store, tmp_path / "run", program=[sys.executable])[0].strip() == "False"


def test_predict_session_novelty_and_ensemble(run, points, sketches, tmp_path):
    predictor = pipeline.load(run)
    probabilities = {prediction["id"]: prediction["probability"] for prediction in predictor.predict(sketches)}
    evaluated = pipeline.evaluate(run).predictions
    assert [probabilities[id] for id in evaluated["id"]] == pytest.approx(evaluated["probability"].to_list(), abs=1e-4)
    ink = make_ink(0)
    prediction = predictor.session().update(ink)
    assert prediction == predictor.predict_strokes(ink.split_strokes())
    assert 0 <= prediction["novelty"] <= 1
    assert pipeline.evaluate(pipeline.combine([run, points], tmp_path / "ensemble")).accuracy > 0.8


def test_class_names_alone_give_classifier(image_store, embedded_texts, classes_file, tmp_path):
    run = pipeline.train("linear", image_store, tmp_path / "run", classes=classes_file, where="FALSE")
    assert run.record.classes == LABELS
    assert run.read_lineage().filter(by="model").is_empty()
    assert run.record.details["val_accuracy"] is None
    assert pipeline.evaluate(run, where="TRUE", curve_drawings=0).accuracy > 0.7


def test_image_text_model_predicts_most_similar_name_and_exports(sketches, tmp_path):
    features = save_tiny_model(tmp_path / "clip")
    pipeline.extract(sketches, tmp_path / "store", features=features, name="clip", frames="last")
    (tmp_path / "classes.txt").write_text("ice_cream\ncat\n")
    run = pipeline.train(
        "linear", tmp_path / "store", tmp_path / "run", classes=tmp_path / "classes.txt", where="FALSE"
    )
    (model_input,) = run.record.inputs
    texts = ["a sketch of a cat.", "a sketch of a ice cream."]
    names = registry.embed_texts(model_input.definition, run.read_input_weights(model_input), texts)
    store = pipeline.open(tmp_path / "store")
    row = store.strokes("clip").filter(id="fish-0-0").collect()["clip"].tail(1).to_numpy()
    expected = dict(zip(["cat", "ice_cream"], softmax(100 * normalize_rows(row)[0] @ names.T), strict=True))
    prediction = pipeline.load(run).predict_strokes(store.ink("fish-0-0").split_strokes())
    assert {guess["label"]: guess["probability"] for guess in prediction["guesses"]} == pytest.approx(
        expected, abs=0.01
    )
    assert pipeline.export(run, tmp_path / "model.onnx") < 0.01


@pytest.mark.parametrize(("options", "uses_names"), [({}, True), ({"name_prior": False}, False)])
def test_labels_are_prior_if_examples_are_few(image_store, embedded_texts, tmp_path, options, uses_names):
    run = pipeline.train("linear", image_store, tmp_path / "run", **options)
    assert bool(embedded_texts) == bool(run.record.details["name_relevance"]) == uses_names


def test_class_without_drawings_needs_text_encoder(tiny_store, classes_file, tmp_path):
    with pytest.raises(StoreError, match=r'"sun" has no training drawing.* no text encoder'):
        pipeline.train("linear", tiny_store, tmp_path / "run", classes=classes_file, where="label <> 'sun'")
    classes_file.write_text("\n")
    with pytest.raises(UsageError, match="has no class name"):
        pipeline.train("linear", tiny_store, tmp_path / "other", classes=classes_file)


def test_variants_are_held_out_with_their_drawing(tiny_store, tmp_path, monkeypatch):
    store = shutil.copytree(tiny_store, tmp_path / "store")
    pipeline.extract(store=store, features="geometry", variants=2)
    datasets = []

    def read_dataset(context):
        datasets.append(dataset.read_dataset(context))
        return datasets[-1]

    monkeypatch.setattr(fitting, "read_dataset", read_dataset)
    pipeline.train("linear", store, tmp_path / "run")
    train_count = len(pipeline.open(store).filter_drawings("split = 'train'"))
    *training_folds, val_fold = datasets[0].iter_folds()
    assert val_fold.statistics.counts.sum() == 3 * train_count
    assert sum(len(fold.vectors) for fold in training_folds) == train_count
    for fold in training_folds:
        assert fold.statistics.counts.sum() == 3 * (train_count - len(fold.vectors))


def test_candidate_replaces_default_only_with_significant_advantage():
    default = np.arange(200) < 100
    assert select_candidate(np.stack([default, np.arange(200) < 103])) == 0
    assert select_candidate(np.stack([default, np.arange(200) < 110, np.arange(200) < 120])) == 2


def test_logit_scale_is_recovered_and_finite_without_errors():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_logit_scale(20 * logits, np.zeros(5), labels) == pytest.approx(1 / 20, rel=0.1)
    assert fit_logit_scale(np.tile([1.0, 0], (98, 1)), np.zeros(2), np.zeros(98, int)) == pytest.approx(
        np.log(99), 0.02
    )


@pytest.fixture
def study(tiny_store, tmp_path):
    """A store in which `score` is a linear function of a stroke feature, and `group` is 1 for high scores."""
    store = pipeline.open(shutil.copytree(tiny_store, tmp_path / "study"))
    strokes = store.strokes("geometry").group_by("id").agg(score=50 + 10 * pl.col("geometry").arr.get(0).mean())
    writer = "w" + pl.col("id").str.extract(r"(\d+)$")
    group = (pl.col("score") > pl.median("score")).cast(pl.Int64)
    store.annotate(strokes.with_columns(writer=writer, group=group).collect())
    store.split(by="writer")
    return store


def test_numeric_target_is_regression(cli, study, sketches, tmp_path):
    run = pipeline.train("linear", study.directory.url, tmp_path / "run", target="score")
    assert run.record.options.task == "regression"
    metrics = cli("evaluate", run.directory, "--by", "writer", "--json", "--out", tmp_path / "report").json
    assert metrics["r2"] > 0.99
    assert metrics["intervals"]["mae"][0] <= metrics["mae"] <= metrics["rmse"]
    assert "accuracy" not in metrics
    assert {tuple(group) for group in metrics["groups"]} == {("value", "drawings", "mae")}
    assert "RMSE" in cli("evaluate", run.directory, "--by", "writer").out

    pipeline.predict(run, store=study.directory.url, out=tmp_path / "scores.csv")
    written = pl.read_csv(tmp_path / "scores.csv")
    assert written.columns == ["id", "prediction"]
    predicted = {row["id"]: row["prediction"] for row in pipeline.predict(run, sketches)}
    assert predicted == pytest.approx(dict(written.iter_rows()), abs=1e-2)
    with pytest.raises(RunError, match="predicts a number"):
        pipeline.export(run, tmp_path / "model.onnx")


def test_target_with_two_values_is_classification_with_auc(study, tmp_path):
    run = pipeline.train("linear", study.directory.url, tmp_path / "run", target="group")
    assert run.record.classes == ["0", "1"]
    metrics = pipeline.evaluate(run, by="writer").metrics
    assert metrics["intervals"]["auc"][0] <= metrics["auc"] <= 1
    assert metrics["auc"] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "age"}, 'no column "age"'),
        ({"target": "writer", "task": "regression"}, "needs a numeric --target"),
        ({"target": "score", "balance": 1}, "do not apply to the regression"),
        ({"epochs": 3}, "--epochs does not apply to linear"),
        ({"prompt": "a sketch"}, "must contain {}"),
    ],
)
def test_invalid_options_are_refused(study, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        pipeline.train("linear", study.directory.url, tmp_path / "run", **options)
