"""Training that streams from the store, against training from memory."""

import pipeline
from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import print_comparison, time_command


def measure(inputs: BenchmarkInputs) -> None:
    split_lists = {name: inputs.data / f"splits/quickdraw20-{name}.txt" for name in ("train", "val", "test")}
    pipeline.extract(
        inputs.data / "quickdraw20", store := inputs.scratch / "quickdraw20", split=split_lists, weights=inputs.weights
    )
    runs = {memory: inputs.make_path() for memory in ("64MB", "8GB")}
    streamed, in_memory = (
        time_command("train", "gru", "--store", store, "--out", run, "--memory", size) for size, run in runs.items()
    )
    ours, baseline = (f"{evaluation.accuracy:.2%}" for evaluation in pipeline.evaluate(list(runs.values())))
    print_comparison(
        "`train gru --memory 64MB`",
        f"`quickdraw20`: {ours} on test",
        streamed,
        f"from memory: {baseline}",
        in_memory.seconds,
    )

    # A tenth of the data still exceeds the limit, so both runs stream.
    tenth, full = (
        time_command(
            "train",
            "gru",
            "--store",
            store,
            "--out",
            inputs.make_path(),
            "--memory",
            "16MB",
            "--epochs",
            1,
            "--where",
            where,
        )
        for where in ("row % 10 = 0", "TRUE")
    )
    peaks = f"a tenth of the drawings, whose worker peaks at {tenth.child_mb:,.0f} MB"
    print_comparison("`train gru --memory 16MB`, an epoch", "`quickdraw20`", full, peaks, tenth.seconds)
