"""Runs of earlier formats. The release of format 1 wrote interrupted-1, after two of three epochs."""

import json
import shutil

import numpy as np
import pytest

import pipeline
from pipeline.errors import RunError
from pipeline.io.locations import Directory
from pipeline.io.tensors import TRAINED_ON
from pipeline.runs.lineage import decode_backbone_lineage
from pipeline.runs.record import FORMAT_VERSION
from tests.factories import ROOT, make_ink
from tests.in_process import train_in_process

FIXTURE = ROOT / "tests/fixtures/version-1"


@pytest.fixture
def fixture_copy(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "fixture")


@pytest.mark.parametrize("model", ["gru", "blstm", "context"])
def test_finished_run_of_format_1_is_skipped_also_if_read_only(fixture_copy, model, monkeypatch, capfd):
    def refuse_write(*_):
        raise PermissionError

    monkeypatch.setattr(Directory, "write_bytes", refuse_write)
    run = train_in_process(model, fixture_copy / "store", fixture_copy / model, epochs=3)
    assert "already trained" in capfd.readouterr().err
    assert run.record.model == json.loads((FIXTURE / model / "run.json").read_text())["model"]
    with pytest.raises(RunError, match="epochs 3, not 4"):
        train_in_process(model, fixture_copy / "store", fixture_copy / model, epochs=4)


@pytest.mark.parametrize(("model", "options"), [("gru", {"input_dropout": 0.1}), ("sketchcnn", {"mirror": True})])
def test_interrupted_run_of_format_1_resumes_with_its_own_options(fixture_copy, model, options):
    directory = shutil.copytree(ROOT / "tests/runs/interrupted-1" / model, fixture_copy / "run")
    history = json.loads((directory / "run.json").read_text())["history"]
    train_in_process(model, fixture_copy / "store", directory, epochs=3)
    record = json.loads((directory / "run.json").read_text())
    assert (record["format_version"], record["history"][:2], len(record["history"])) == (FORMAT_VERSION, history, 3)
    assert record["options"].items() >= options.items()
    assert pipeline.load(directory).predict_strokes(make_ink(0).split_strokes())["prediction"] in record["classes"]


def test_repeated_commands_keep_runs_of_format_2(tmp_path, capfd):
    fixture = shutil.copytree(ROOT / "tests/fixtures/version-2", tmp_path / "fixture")
    for model in ("gru", "points", "blstm", "context"):
        train_in_process(model, fixture / "store", fixture / model, epochs=2)
    pipeline.combine([fixture / "gru", fixture / "points"], fixture / "combined")
    log = capfd.readouterr().err
    assert (log.count("already trained"), log.count("already combined")) == (4, 1)


def test_backbone_of_format_2_gives_its_training_inks():
    lineage = decode_backbone_lineage({TRAINED_ON: np.repeat(np.uint8([[1], [171]]), 16, axis=1)})
    assert lineage.select("ink", "by", "store_id").rows() == [
        ("01" * 16, "backbone", None),
        ("ab" * 16, "backbone", None),
    ]
