"""A run records the version of its model, and is refused by a release with another version."""

import shutil

import numpy as np
import pytest

import pipeline
from pipeline.drawing import InkBatch
from pipeline.errors import RunError, VersionError
from pipeline.features.geometry.graph import build_stroke_graph
from pipeline.features.geometry.page import measure_page
from pipeline.models.context import ContextOptions
from tests.factories import ROOT, make_ink
from tests.in_process import train_in_process


def test_inputs_of_context_model_match_its_version():
    """If the values are meant to change, increment the version too."""
    graph = build_stroke_graph(measure_page(InkBatch.from_inks([make_ink(0, 30)]), 0))
    checksums = [float((array.ravel() * np.cos(np.arange(array.size))).sum()) for array in graph]
    assert ContextOptions.version == 1
    assert checksums == pytest.approx([-5.353, 4.71, -99.213, -52.48, -12.881], abs=1e-2)


def test_run_of_another_model_version_is_refused(tmp_path, monkeypatch):
    fixture = shutil.copytree(ROOT / "tests/fixtures/version-1", tmp_path / "fixture")
    monkeypatch.setattr(ContextOptions, "version", 2)
    with pytest.raises(VersionError, match="version 1 of context and its inputs, and this release has version 2"):
        pipeline.load(fixture / "context")
    with pytest.raises(RunError, match="model version 1, not 2"):
        train_in_process("context", fixture / "store", fixture / "context")
