"""The resolution of `--device` to devices on which torch can really run kernels."""

import warnings

from pipeline.errors import FallbackWarning, PipelineError
from pipeline.execution import machine, session


def select_devices(requested: str, gpu_count: int = 1) -> list[str]:
    """Return the devices for the session's workers. Given both, a node uses its GPUs if it has any, else its cores.

    Args:
        requested: "auto", "cpu" or "cuda".
        gpu_count: With "cuda", the number of GPUs for which to wait on a cluster.
    """
    if requested == "cpu":
        return ["cpu"]
    executor = session.get_device_executor()
    if executor.has_gpu(wait_for_count=gpu_count if requested == "cuda" else 0):
        if not _accept_probe_result(requested, executor.probe_gpu()):
            return ["cpu"]
        return ["cuda"] if requested == "cuda" else ["cpu", "cuda"]
    _reject_cuda_request(requested, "the cluster" if session.has_cluster() else "this machine")
    return ["cpu", "cuda"] if session.has_cluster() else ["cpu"]  # a node with GPUs may still join


def resolve_device(requested: str) -> str:
    """Return "cpu" or "cuda" for work in this process. `requested` is "auto", "cpu" or "cuda"."""
    if requested == "cpu":
        return "cpu"
    import torch

    if torch.cuda.is_available() or machine.count_gpus():
        return "cuda" if _accept_probe_result(requested, machine.probe_cuda()) else "cpu"
    _reject_cuda_request(requested, "this machine")
    return "cpu"


def _reject_cuda_request(requested: str, host: str) -> None:
    if requested == "cuda":
        raise PipelineError(f"--device cuda was given, but {host} has no GPU. Use --device cpu or auto.")


def _accept_probe_result(requested: str, failure: str | None) -> bool:
    """Return whether the GPU is usable. If it is not, raise an error for "cuda" and warn for "auto"."""
    if failure is None:
        return True
    message = f"there is a GPU, but torch cannot use it ({failure})"
    if requested == "cuda":
        raise PipelineError(f"{message}. Install a build of torch for this GPU and its driver.")
    warnings.warn(FallbackWarning(f"{message}, so the CPU is used"), stacklevel=3)
    return False
