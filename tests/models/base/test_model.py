"""What all sketch models share: novelty, balancing, and initialisation from a parent run."""

import shutil

import numpy as np
import pytest

import pipeline
from pipeline.drawing import InkBatch
from pipeline.errors import UsageError
from pipeline.models.base.sketches import SketchModel
from pipeline.runs.run import Run
from tests.factories import MOBILENET, make_ink
from tests.in_process import train_in_process


def test_incomplete_model_class_names_its_missing_methods():
    with pytest.raises(TypeError, match=r"build_network.*predict_uncalibrated"):
        SketchModel(None, None, "cpu")


def test_novelty_is_rank_among_validation_drawings_and_high_for_random_ink(points, store):
    model = pipeline.load(points).model
    opened = pipeline.open(store)
    validation = model.predict_inks(
        InkBatch.from_inks([opened.ink(id) for id in opened.filter_drawings("split = 'val'")["id"]])
    )
    novelties = sorted(prediction["novelty"] for prediction in validation)
    assert novelties == pytest.approx(np.linspace(0, 1, len(validation)), abs=0.02)
    random_inks = model.predict_inks(InkBatch.from_inks([make_ink(seed, 6) for seed in range(30)]))
    assert np.median([prediction["novelty"] for prediction in random_inks]) > 0.8


def test_balance_divides_probabilities_by_class_counts(store, tmp_path):
    options = {"epochs": 1, "where": "label = 'sun' OR (label = 'car' AND countrycode = 'DE')"}
    odds = []
    for balance in (0, 1):
        run = train_in_process("points", store, tmp_path / str(balance), balance=balance, **options)
        car, sun = run.load_model().predict_probabilities(InkBatch.from_inks([make_ink(0)]))[0].tolist()
        odds.append(car / sun)
    car_count, sun_count = run.record.class_counts
    assert car_count < sun_count
    assert odds[1] == pytest.approx(odds[0] * sun_count / car_count, rel=1e-3)


@pytest.mark.parametrize(("name", "fixture"), [("points", "points"), ("gru", "gru"), (MOBILENET, "mobilenet")])
def test_run_is_initialised_from_parent_with_other_classes(request, name, fixture, store, tmp_path):
    parent = Run.open_finished(shutil.copytree(request.getfixturevalue(fixture), tmp_path / "parent"))
    options = {"from_": parent, "epochs": 1, "learning_rate": 1e-12, "where": "label IN ('fish', 'sun')"}
    run = train_in_process(name, store, tmp_path / "run", **options)
    parent_indices = [parent.record.classes.index(label) for label in ("fish", "sun")]
    expected = parent.load_model().get_class_layers()[0].weight.detach()[parent_indices]
    assert np.allclose(run.load_model().get_class_layers()[0].weight.detach(), expected)
    assert set(parent.read_lineage()["ink"]) <= set(run.read_lineage()["ink"])
    assert train_in_process(name, store, tmp_path / "run", **options).record == run.record
    shutil.rmtree(tmp_path / "parent")
    assert pipeline.load(run).predict_strokes(make_ink(0).split_strokes())["prediction"] in ("fish", "sun")


def test_parent_must_have_same_architecture(points, store, tmp_path):
    with pytest.raises(UsageError, match=r"--from needs a run of gru.* points"):
        pipeline.train("gru", store, tmp_path / "run", from_=points)
    with pytest.raises(UsageError, match="--hidden 96, not 24"):
        pipeline.train("points", store, tmp_path / "run", from_=points, hidden=24)


def test_run_links_backbone_of_store_and_works_after_store_is_deleted(mobilenet, sketches, tmp_path):
    pipeline.extract(sketches, tmp_path / "store", name="custom", weights=mobilenet)
    train_in_process("gru", tmp_path / "store", tmp_path / "run", epochs=1, hidden=8)
    run_files, store_files = (list((tmp_path / name).rglob("*.safetensors")) for name in ("run", "store"))
    assert sum(run_file.samefile(store_file) for run_file in run_files for store_file in store_files) == 1
    shutil.rmtree(tmp_path / "store")
    assert len(pipeline.load(tmp_path / "run").predict(sketches)) == 112
