"""The example package in examples/plugin, installed with pip and used by new processes."""

import json
import shutil
import sys

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from pipeline import plugins
from pipeline.errors import PipelineError
from pipeline.runs.run import RECORD_FILE
from tests.factories import read_store_contents
from tests.faults.processes import create_environment_with_path, run_command

PROGRAM = """
import contextlib, sys, pipeline
source, out, executor = sys.argv[1:]
with pipeline.ray_session() if executor == "ray" else contextlib.nullcontext():
    summary = pipeline.extract(source, f"{out}/store", features="directions")
    pipeline.train("mean", f"{out}/store", f"{out}/run", epochs=20)
print(summary.rejected, pipeline.evaluate(f"{out}/run").accuracy, "ray" in sys.modules)
"""


def run_python(plugin, code, *arguments):
    stdout, *_ = run_command("-c", code, *arguments, program=[sys.executable], env=create_environment_with_path(plugin))
    return stdout.split()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Strokes that run right or down, and one invalid line."""
    lengths = np.random.default_rng(0).permutation(60) + 20
    lines = [f"right: 0,0 {length},1; 0,5 {length},5\ndown: 0,0 1,{length}\n" for length in lengths]
    path = tmp_path_factory.mktemp("source") / "dashes.pen"
    path.write_text("".join(lines) + "no strokes\n")
    return path


@pytest.fixture(scope="module")
def local_result(plugin, source, tmp_path_factory):
    directory = tmp_path_factory.mktemp("local")
    return directory, run_python(plugin, PROGRAM, source, directory, "local")


def test_format_feature_type_and_model_work(local_result):
    directory, output = local_result
    assert output == ["1", "1.0", "False"]
    rows = read_store_contents(directory / "store", "directions")
    assert {(label, tuple(row)) for label, row in rows.select("label", "directions").iter_rows()} == {
        ("right", (1, 0, 0, 0, 0, 0, 0, 0)),
        ("down", (0, 0, 1, 0, 0, 0, 0, 0)),
    }


@pytest.mark.faults
def test_ray_gives_same_rows_and_weights(plugin, source, local_result, tmp_path):
    assert run_python(plugin, PROGRAM, source, tmp_path, "ray") == ["1", "1.0", "True"]
    directories = (tmp_path, local_result[0])
    assert_frame_equal(*(read_store_contents(path / "store", "directions") for path in directories), check_exact=True)
    ray_hash, local_hash = (json.loads((path / "run" / RECORD_FILE).read_text())["model"] for path in directories)
    assert ray_hash == local_hash


def test_command_line_shows_options_of_model(plugin):
    assert "--feature-set" in run_command("train", "mean", "--help", env=create_environment_with_path(plugin))[0]


def test_code_version_covers_plugins(plugin, tmp_path):
    code = "from pipeline.plugins import get_code_version; print(get_code_version())"
    installed_version = run_python(plugin, code)
    assert installed_version != [plugins.get_code_version()]
    copy = shutil.copytree(plugin, tmp_path / "copy")
    assert run_python(copy, code) == installed_version
    (copy / "pipeline_example/mean/model.py").write_text("# changed")
    assert run_python(copy, code) != installed_version


def test_duplicate_name_is_error(monkeypatch):
    monkeypatch.setattr(plugins, "list_entry_points", lambda: [("pipeline.features", "geometry", "other.geometry")])
    with pytest.raises(PipelineError, match=r'both pipeline.features.geometry and other.geometry are .* "geometry"'):
        plugins.find_modules("pipeline.features")
