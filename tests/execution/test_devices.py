import pytest
import torch

from pipeline.errors import FallbackWarning, PipelineError
from pipeline.execution import devices, machine
from pipeline.execution.local.child import ChildProcess


@pytest.fixture
def unsupported_gpu(monkeypatch):
    """A GPU that torch detects but has no kernels for. The probe runs in this process, where that is simulated."""

    def fail_kernel(*arguments, **keywords):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging, set a variable.")

    monkeypatch.setattr(machine, "count_gpus", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail_kernel)
    monkeypatch.setattr(ChildProcess, "call", lambda self, function: function())


@pytest.mark.parametrize(("select", "expected"), [(devices.select_devices, ["cpu"]), (devices.resolve_device, "cpu")])
def test_unsupported_gpu_is_warning_for_auto_and_error_for_cuda(unsupported_gpu, select, expected):
    message = r"torch cannot use it \(CUDA error: no kernel image is available\)"
    with pytest.warns(FallbackWarning, match=message):
        assert select("auto") == expected
    with pytest.raises(PipelineError, match=message):
        select("cuda")


@pytest.mark.parametrize("select", [devices.select_devices, devices.resolve_device])
def test_cuda_without_gpu_is_an_error(monkeypatch, select):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(PipelineError, match="this machine has no GPU"):
        select("cuda")
