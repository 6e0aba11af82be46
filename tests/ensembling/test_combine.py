import shutil

import numpy as np
import pytest

import pipeline
from pipeline.drawing import InkBatch
from pipeline.errors import CorruptionError, RunError, UsageError
from pipeline.jobs.synthetic import generate_sketches
from pipeline.runs.run import Run
from tests.factories import flip_bit, write_ndjson
from tests.in_process import train_in_process
from tests.runs.files import read_modification_times

SMALL = {"features": "geometry", "epochs": 1, "hidden": 4}


def test_ensemble_is_stale_after_member_is_retrained_with_balance(tiny_store, tmp_path):
    members = [train_in_process("gru", tiny_store, tmp_path / str(seed), seed=seed, **SMALL) for seed in (0, 1)]
    pipeline.combine(members, tmp_path / "ensemble")
    before = read_modification_times(tmp_path)
    pipeline.combine(members, tmp_path / "ensemble", replace=True)
    assert read_modification_times(tmp_path) == before
    balanced = train_in_process("gru", tiny_store, members[0], replace=True, balance=1, **SMALL)
    assert balanced.record.model == members[0].record.model
    with pytest.raises(RunError, match="made with other members"):
        pipeline.combine(members, tmp_path / "ensemble")
    ensemble = pipeline.combine(members, tmp_path / "ensemble", replace=True)
    assert [member.record.options.balance for member in ensemble.read_members()] == [1, 0]


def test_members_predict_with_prefix_weight_of_ensemble(points, tmp_path):
    def copy_with_prefix_weight(name, weight):
        run = Run.open_finished(shutil.copytree(points, tmp_path / name))
        Run(run.directory, run.record.replace(details={"unfinished_weight": weight})).write_record()
        return Run.open_finished(run)

    ensemble = pipeline.combine([copy_with_prefix_weight("zero", 0.0)] * 2, tmp_path / "ensemble")
    weight = ensemble.record.details["unfinished_weight"]
    prefix = InkBatch.from_inks([next(generate_sketches(1)).ink.get_prefix(1)])
    actual = ensemble.load_model().members[0].predict_uncalibrated(prefix)
    assert weight > 0
    assert np.array_equal(actual, copy_with_prefix_weight("equal", weight).load_model().predict_uncalibrated(prefix))
    assert not np.allclose(actual, ensemble.read_members()[0].load_model().predict_uncalibrated(prefix))


def test_ensemble_is_self_contained_and_predicts_equally_everywhere(cli, points, gru, mobilenet, sketches, tmp_path):
    members = [shutil.copytree(run, tmp_path / str(index)) for index, run in enumerate((points, gru, mobilenet))]
    assert cli("combine", *members, "--out", tmp_path / "ensemble").status == 0
    assert "already combined" in cli("combine", *members, "--out", tmp_path / "ensemble").err
    run = shutil.copytree(tmp_path / "ensemble", tmp_path / "moved")
    for directory in (*members, tmp_path / "ensemble"):
        shutil.rmtree(directory)

    model = pipeline.load(run)
    evaluation = pipeline.evaluate(run, out=tmp_path / "report")
    probabilities = {prediction["id"]: prediction["probability"] for prediction in model.predict(sketches)}
    for drawing_id, probability in evaluation.predictions.select("id", "probability").rows():
        assert probabilities[drawing_id] == pytest.approx(probability, abs=1e-3)
    assert evaluation.accuracy > 0.7
    expected_inks = set(Run.open_finished(gru).read_lineage().filter(by="model")["ink"])
    assert set(evaluation.run.read_lineage().filter(by="model")["ink"]) == expected_inks
    drawing = next(generate_sketches(1, seed=3))
    session = model.session()
    live = [session.add(*stroke)[0].probability for stroke in drawing.ink.split_strokes()]
    (prediction,) = cli("predict", run, write_ndjson(tmp_path / "a.ndjson", [drawing]), "--each-stroke", "--json").json
    assert [step["probability"] for step in prediction["steps"]] == pytest.approx(live, abs=1e-3)

    flip_bit(run / "parts/0/model.safetensors")
    with pytest.raises(CorruptionError):
        pipeline.load(run)


def test_page_models_are_combined(blstm, page_store, pages, tmp_path):
    context = train_in_process("context", page_store, tmp_path / "context", epochs=3, hidden=16, layers=1)
    run = pipeline.combine([blstm, context], tmp_path / "ensemble")
    assert pipeline.evaluate(run, out=tmp_path / "report").accuracy >= pipeline.evaluate(blstm).accuracy - 0.02
    assert set(pipeline.load(run).predict(pages)[0]["prediction"]) == {"text", "non-text"}


def test_incompatible_members_are_refused_and_ensemble_can_replace_its_member(tiny_store, blstm, tmp_path):
    first, second = (train_in_process("gru", tiny_store, tmp_path / str(seed), seed=seed, **SMALL) for seed in (0, 1))
    subset = train_in_process("gru", tiny_store, tmp_path / "subset", where="label <> 'sun'", **SMALL)
    for runs, message in (
        ([first, subset], 'classes differ.*"sun"'),
        ([first, blstm], "targets differ"),
        ([first], "two"),
    ):
        with pytest.raises((RunError, UsageError), match=message):
            pipeline.combine(runs, tmp_path / "out")
    inner = pipeline.combine([first, second], tmp_path / "out")
    with pytest.raises(RunError, match="--replace"):
        pipeline.combine([first, first], tmp_path / "out")
    outer = pipeline.combine([inner, first], tmp_path / "out", replace=True)
    assert outer.record.parts[0] == inner.record.model
    assert pipeline.evaluate(outer, split="val").accuracy == pytest.approx(outer.record.val_accuracy)
