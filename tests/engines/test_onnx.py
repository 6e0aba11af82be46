import os
import re
import subprocess
import sys

from pipeline.drawing import InkBatch
from pipeline.engines.onnx import OnnxEngine
from pipeline.features import registry
from pipeline.features.weights import load_weights
from tests.factories import MOBILENET, ROOT, compute_relative_error, make_ink

PRINT_SETTING_ON_IMPORT = """
import os, sys
from pipeline.engines.onnx import import_onnxruntime

def print_setting(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)  # before the import, which would send telemetry if this test fails

sys.addaudithook(print_setting)
import_onnxruntime()
"""


def test_telemetry_is_disabled_before_onnx_runtime_is_imported():
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    command = [sys.executable, "-c", PRINT_SETTING_ON_IMPORT]
    assert subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout == "1\n"


def test_no_other_module_imports_onnx_runtime():
    pattern = re.compile(r"^\s*(import|from) onnxruntime", re.MULTILINE)
    importers = [path for path in (ROOT / "pipeline").rglob("*.py") if pattern.search(path.read_text())]
    assert importers == [ROOT / "pipeline/engines/onnx.py"]


def test_untraceable_network_runs_on_onnx_runtime():
    weights = load_weights(registry.get_feature_type(MOBILENET), "imagenet")
    definition = registry.create_definition(MOBILENET, None, {"size": 64}, weights)
    engine, dense = (registry.build_extractor(definition, weights, "cpu", choice) for choice in ("auto", "dense"))
    inks = InkBatch.from_inks([make_ink(1, 5), make_ink(2, 1, 1), make_ink(3, 12)])
    assert isinstance(engine, OnnxEngine)
    assert compute_relative_error(engine(inks, 2, 18), dense(inks, 2, 18)) < 1e-4
