import re

import pytest
import torch

from pipeline.diagnosis import doctor
from pipeline.engines.incremental.engine import IncrementalEngine


@pytest.fixture(autouse=True)
def shorten_benchmark(monkeypatch):
    monkeypatch.setattr(doctor, "SKETCHES_PER_CLASS", 1)
    monkeypatch.setattr(doctor, "BENCHMARK_SECONDS", 0)


def test_benchmark_reports_error_and_speed_for_each_device(cli):
    result = cli("doctor", "--benchmark")
    lines = re.findall(r"  (\S+): relative error (\S+) in float\d+; [\d,]+ rows/s, \d+% of the forward", result.out)
    assert result.status == 0
    assert [device for device, _ in lines] == ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    assert 0 < float(lines[0][1]) < 1e-3


def test_device_with_wrong_rows_is_unhealthy(cli, monkeypatch):
    extract_changes = IncrementalEngine.extract_changes
    monkeypatch.setattr(IncrementalEngine, "extract_changes", lambda *arguments: 1.005 * extract_changes(*arguments))
    result = cli("doctor", "--benchmark", "--json", "--executor", "local")
    assert (result.status, result.json["benchmarks"][0]["faults"]) == (1, ["error above 1e-03"])
    assert result.json["benchmarks"][0]["error"] == pytest.approx(0.005, rel=0.1)
