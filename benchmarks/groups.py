"""The groups of measurements: each is a module with `measure(inputs)`."""

import importlib
from pathlib import Path

GROUPS = (
    "extract",
    "features",
    "readers",
    "training",
    "sketches",
    "live",
    "pages",
    "reading",
    "startup",
    "ingest",
    "maintenance",
    "driver",
    "streaming",
    "libraries",
    "prediction_scaling",
    "cluster",
)


def run_group(group: str, data: Path, weights: str, scratch: Path) -> None:
    from benchmarks.inputs import BenchmarkInputs
    from pipeline.execution.session import open_session

    with open_session(executor="ray"):  # so that a call in this process is timed without a start
        importlib.import_module(f"benchmarks.{group}").measure(BenchmarkInputs(data, weights, scratch))
