"""The report of `doctor`: versions, devices, weights and nodes."""

import platform
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from pipeline.diagnosis.options import DoctorOptions
from pipeline.drawing import InkBatch
from pipeline.engines.gpu import MAX_RELATIVE_ERROR
from pipeline.errors import PipelineError
from pipeline.execution.checks import inspect_nodes
from pipeline.execution.session import open_session
from pipeline.io.locations import Directory
from pipeline.plugins import get_code_version
from pipeline.store.format import manifests
from pipeline.store.snapshot import Snapshot

PACKAGES = ("stroke-pipeline", "ray", "torch", "torchvision", "numba", "numpy", "polars", "pyarrow", "zarr")
OPTIONAL_PACKAGES = ("s3fs", "timm", "transformers", "fastapi")
SKETCHES_PER_CLASS = 100
BENCHMARK_SECONDS = 3


def run_diagnosis(options: DoctorOptions) -> dict[str, Any]:
    """Return the report that `doctor --json` prints. `healthy` is false if a node or a benchmark has a fault."""
    store = Directory.from_path(options.store) if options.store else None
    weights = _list_weights(store)
    devices = _list_devices()
    urls = [store.locate(manifests.find_latest_path(store)).url] if store else []
    with open_session(options.address, options.executor):
        nodes = inspect_nodes(urls, store.url if store else None)
    benchmarks = [_benchmark_device(device) for device in devices if options.benchmark]
    return {
        "versions": _list_versions(),
        "devices": list(devices.values()),
        "weights": weights,
        "nodes": nodes,
        "benchmarks": benchmarks,
        "healthy": not any(report["faults"] for report in (*nodes, *benchmarks)),
    }


def _list_versions() -> dict[str, str]:
    installed = {package.name: package.version for package in metadata.distributions()}
    packages = {name: installed.get(name, "not installed") for name in (*PACKAGES, *OPTIONAL_PACKAGES)}
    return {"python": platform.python_version(), "code": get_code_version()} | packages


def _list_devices() -> dict[str, str]:
    """Map torch's name of each device to a description."""
    import torch

    gpus = {f"cuda:{index}": torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())}
    return {"cpu": f"cpu ({torch.backends.cpu.get_cpu_capability()})"} | gpus


def _list_weights(store: Directory | None) -> dict[str, str]:
    """Return the origin of AlexNet's ImageNet weights, and of the weights of each feature set in `store`."""
    import torch
    from torchvision.models import AlexNet_Weights

    cache_path = Path(torch.hub.get_dir(), "checkpoints", AlexNet_Weights.IMAGENET1K_V1.url.rpartition("/")[2])
    feature_sets = Snapshot.read_latest(store).manifest.features if store else {}
    return {"imagenet": str(cache_path) if cache_path.exists() else "not downloaded yet"} | {
        f"{name} in the store": feature_set.weights_origin
        for name, feature_set in feature_sets.items()
        if feature_set.weights_origin
    }


def _benchmark_device(device: str) -> dict[str, Any]:
    """Measure AlexNet with seeded weights on synthetic drawings, so that nothing is downloaded."""
    from pipeline.diagnosis.benchmark import measure_extraction
    from pipeline.features import registry
    from pipeline.jobs import synthetic

    weights = registry.get_feature_type("alexnet").create_seeded_weights()
    definition = registry.create_definition("alexnet", None, {}, weights)
    inks = InkBatch.from_inks([drawing.ink for drawing in synthetic.generate_sketches(SKETCHES_PER_CLASS)])
    try:
        measurement = measure_extraction(definition, weights, inks, device, BENCHMARK_SECONDS)
    except (PipelineError, RuntimeError) as error:  # torch raises RuntimeError for a GPU that it cannot use
        return {"device": device, "faults": [str(error).strip().partition("\n")[0]]}
    limit = MAX_RELATIVE_ERROR["cpu" if device == "cpu" else "gpu"]
    faults = [] if measurement.error <= limit else [f"error above {limit:.0e}"]
    return {"device": device, **asdict(measurement), "faults": faults}
