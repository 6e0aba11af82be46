"""The Python interface: complete, typed, and readable at a prompt."""

import re
import subprocess
import sys
import tomllib

import pipeline
from pipeline.api.store import Store
from pipeline.cli.main import list_commands
from scripts.generate_keywords import generate_keywords
from tests.factories import ROOT

CALLS = """\
from pathlib import Path

import pipeline

pipeline.extract(Path("data"), "store", features="geometry", split={"test": Path("test.txt")}, size=96)
run = pipeline.train("gru", "store", "run", epochs=3, features=["a", "b"], pooling="max")
accuracy: float = pipeline.evaluate(run, split="val").accuracy
second: float = pipeline.evaluate(["a", "b"])[1].accuracy
pipeline.open("store").export(Path("a.parquet"), where="label = 'cat'")
pipeline.train("gru", "store", "run", epoch=3)  # invalid
pipeline.train("gru", "store", "run", epochs="many")  # invalid
pipeline.extract("data", "store", fit="tight")  # invalid
pipeline.evaluate("run", splt="val")  # invalid
pipeline.open("store").similar("id", top=0.5)  # invalid
"""


def test_every_command_has_a_function_or_a_method():
    functions = set(pipeline.__all__)
    assert set(list_commands()) - functions - set(dir(Store)) == set()


def test_the_generated_keywords_are_up_to_date():
    assert (ROOT / "pipeline/api/keywords.py").read_text() == generate_keywords(), "Run: make generate"


def test_mypy_rejects_only_invalid_calls(tmp_path):
    """On the interface's own files alone: following their imports into torch would take minutes."""
    (script := tmp_path / "calls.py").write_text(CALLS)
    files = ["pipeline/__init__.py", "pipeline/argument_types.py", "pipeline/api", "pipeline/evaluation/results.py"]
    options = ["--config-file=", "--follow-imports=skip", f"--cache-dir={tmp_path}"]
    result = subprocess.run([sys.executable, "-m", "mypy", *options, script, *files], cwd=ROOT, capture_output=True)
    rejected_lines = {int(line) for line in re.findall(rb"calls\.py:(\d+): error", result.stdout)}
    assert rejected_lines == {number for number, line in enumerate(CALLS.splitlines(), 1) if line.endswith("# invalid")}
    assert (ROOT / "pipeline/py.typed").exists()


def test_exported_names_resolve_and_have_docstrings():
    assert {"Evaluation", "IngestSummary", "Run", "Store"} < set(pipeline.__all__)
    assert [name for name in pipeline.__all__ if not getattr(pipeline, name).__doc__] == []


def test_import_loads_neither_torch_nor_ray():
    code = "import sys, pipeline.cli.main; assert not {'torch', 'ray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_version_equals_the_package_metadata():
    assert pipeline.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_reprs_summarise_the_contents(store):
    opened = pipeline.open(store)
    assert repr(opened) == f"<Store {store}: 112 drawings; feature sets: alexnet>"
    assert repr(opened.dataset(where="label = 'sun'")) == "<DrawingDataset: 14 drawings; feature sets: alexnet>"
