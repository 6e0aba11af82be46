"""How long whole commands take on tiny inputs, beside the imports that they cannot do without."""

from collections.abc import Callable
from statistics import median_low

from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import Timing, print_comparison, time_command, time_python

TORCH = '`python -c "import torch"`'
TRAIN_ON_RAY = """
import sys, pipeline
with pipeline.ray_session():
    pipeline.train("gru", sys.argv[1], sys.argv[2], epochs=1)
"""


def compare_with_torch_import(
    feature: str, input_description: str, call: Callable[[], Timing], target: str, repeats: int = 3
) -> None:
    """Time the call and `import torch` in turns, and report the median of each."""
    pairs = [(call(), time_python("-c", "import torch")) for _ in range(repeats)]
    ours, torch_import = map(median_low, zip(*pairs, strict=True))
    print_comparison(
        feature,
        f"{input_description}: {ours.seconds / torch_import.seconds:.2f} torch imports ({target})",
        ours,
        TORCH,
        torch_import.seconds,
    )


def measure(inputs: BenchmarkInputs) -> None:
    source, store, weights = inputs.write_sketches(10), inputs.make_path(), ("--weights", inputs.weights)
    time_command("extract", source, "--store", store, *weights)  # this also compiles the kernels
    typer, polars = (time_python("-c", f"import {module}", repeats=5).seconds for module in ("typer", "polars"))
    print_comparison("`--help`", "", time_command("--help", repeats=5), "`import typer`", typer)
    for arguments in (
        ["info", store],
        ["query", store, "SELECT count(*) FROM drawings"],
        ["extract", source, "--store", store],
    ):
        print_comparison(
            f"`{arguments[0]}`", "10 drawings, stored", time_command(*arguments, repeats=3), "`import polars`", polars
        )

    def make_timer(name: str, *options: str) -> Callable[[], Timing]:
        return lambda: time_command(name, source, "--store", inputs.make_path(), *options)

    compare_with_torch_import("`ingest`", "10 new drawings", make_timer("ingest"), "target: 1")
    compare_with_torch_import("`extract`", "10 new drawings", make_timer("extract", *weights), "target: 2.2")
    time_command("extract", inputs.write_sketches(400), "--store", store := inputs.make_path(), *weights)
    epoch, train = "1 epoch of 400 drawings", ("train", "gru", "--store", store, "--epochs", 1, "--out")
    compare_with_torch_import("`train gru`", epoch, lambda: time_command(*train, inputs.make_path()), "target: 4")
    compare_with_torch_import(
        "`train gru` on Ray Train",
        epoch,
        lambda: time_python("-c", TRAIN_ON_RAY, store, inputs.make_path()),
        "no target",
        2,
    )
