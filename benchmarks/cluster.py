"""A head and two one-core workers with the store on S3 (moto): each step as a command, with and without a dead node."""

from collections.abc import Callable
from statistics import median

import pipeline
from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import print_comparison, time_call
from tests.faults.cluster import Cluster, has_shard, read_history, start_cluster
from tests.faults.processes import TASK_TITLE, TRAINING_WORKER_TITLE, run_command
from tests.s3 import configure_loopback_s3, serve_s3

DRAWING_COUNT = 2000
TRAINING_OPTIONS = "--workers", 2, "--memory", "32MB", "--epochs", 4
STORE = "s3://bucket/store"
RUN = "s3://bucket/run"


def compare_node_failure(
    cluster: Cluster, arguments: tuple[object, ...], title: str, has_started: Callable[[str], object] = bool
) -> float:
    """Time a command whose last argument is its output, and return its seconds without a node failure."""
    baseline = time_call(lambda: run_command(*arguments, env=cluster.env))
    output = str(arguments[-1]).replace("bucket/", "bucket/killed-")
    with_failure = time_call(
        lambda: cluster.run_with_node_failure((*arguments[:-1], output), title, lambda: has_started(output))
    )
    name = f"`{arguments[0]}` on 3 nodes, one killed and replaced"
    print_comparison(name, f"{DRAWING_COUNT:,} drawings", with_failure.seconds, "no node killed", baseline.seconds)
    return baseline.seconds


def print_rate(name: str, row_count: float, seconds: float) -> None:
    print(f"| {name} | {row_count:,} rows | {row_count / seconds:,.0f} rows/s |")


def measure(inputs: BenchmarkInputs) -> None:
    extraction = "extract", inputs.write_sketches(DRAWING_COUNT), "--weights", inputs.weights, "--store", STORE
    training = "train", "gru", "--store", STORE, *TRAINING_OPTIONS, "--out", RUN
    prediction = "predict", RUN, "--store", STORE, "--out", "s3://bucket/predictions.parquet"
    with serve_s3(configure_loopback_s3()) as s3, start_cluster(inputs.make_path()) as cluster:
        s3.mkdir("bucket")
        compare_node_failure(cluster, extraction, TASK_TITLE, has_shard)
        compare_node_failure(cluster, training, TRAINING_WORKER_TITLE, read_history)
        prediction_seconds = compare_node_failure(cluster, prediction, TASK_TITLE)

        drawings = pipeline.open(STORE).drawings().collect()
        epoch_seconds = median(epoch["seconds"] for epoch in read_history(RUN))
        training_rows = drawings.filter(split="train")["n_strokes"].sum()
        print_rate("an epoch of `train gru`, streaming on 2 workers", training_rows, epoch_seconds)
        print_rate("`predict --store` on 2 workers, start included", drawings["n_strokes"].sum(), prediction_seconds)
