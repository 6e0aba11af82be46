"""A real head and workers, with the store and runs on S3."""

import io
import json
import shutil
from urllib.error import HTTPError
from urllib.request import urlopen

import polars as pl
import psutil
import pytest
import torch
from polars.testing import assert_frame_equal

import pipeline
from pipeline.io.locations import Directory, Location
from pipeline.jobs import synthetic
from tests.factories import ROOT, compute_relative_error, read_store_contents, write_ndjson
from tests.faults.cluster import has_shard, read_history, start_cluster
from tests.faults.processes import (
    TASK_TITLE,
    TRAINING_WORKER_TITLE,
    create_environment_with_path,
    run_command,
    start_command,
    wait_until,
)

pytestmark = pytest.mark.faults
TRAINING_OPTIONS = "--features", "geometry", "--hidden", 32, "--batch-size", 15, "--learning-rate", 0.01


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


def test_connection_without_token_is_refused(cluster):
    with pytest.raises(HTTPError, match="401"):
        urlopen(f"{cluster.env['RAY_API_SERVER_ADDRESS']}/api/jobs/")
    _, err = run_command("doctor", env=cluster.env | {"RAY_AUTH_TOKEN": "0" * 64}, status=1)
    assert err.splitlines()[-1].startswith("error: cannot join")


def test_every_port_is_on_loopback(cluster):
    nodes = [psutil.Process(int(path.read_text())) for path in cluster.directory.glob("*.pid")]
    processes = [process for node in nodes for process in (node, *node.children(recursive=True))]
    addresses = {connection.laddr.ip for process in processes for connection in process.net_connections("tcp")}
    assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}


def test_submitted_job_runs_from_s3_to_s3(cluster, bucket, sketches, tmp_path):
    Directory.from_path(bucket).write_bytes("data/a.ndjson", sketches.read_bytes())
    (tmp_path / "job.toml").write_text("""step = [
        {command = "extract", sources = ["."], features = ["geometry"]},
        {command = "train", model = "gru", features = ["geometry"], epochs = 1, out = "run"},
        {command = "evaluate", runs = ["run"], out = "report"}]""")
    command = "pipeline", "run", tmp_path / "job.toml", "--data", f"{bucket}/data", "--out", f"{bucket}/out"
    out, _ = run_command("job", "submit", "--", *command, program=["ray"], env=cluster.env)
    assert "starting Ray" not in out
    metrics = json.loads(Directory.from_path(bucket).read_bytes("out/report/metrics.json"))
    assert pipeline.evaluate(f"{bucket}/out/run").accuracy == metrics["accuracy"]
    report = json.loads(run_command("doctor", "--store", f"{bucket}/out/store", "--json", env=cluster.env)[0])
    assert report["healthy"] and sorted(node["resources"]["CPU"] for node in report["nodes"]) == [0, 1, 1]


def test_user_module_reaches_workers(cluster, bucket, sketches, tmp_path):
    module = torch.nn.Sequential(torch.nn.AvgPool2d(8), torch.nn.Flatten())
    program = torch.export.export(
        module.eval(), (torch.rand(2, 3, 32, 32),), dynamic_shapes=[{0: torch.export.Dim.AUTO}]
    )
    torch.export.save(program, tmp_path / "a.pt2")
    options = "--features", "torch", "--weights", tmp_path / "a.pt2", "--size", 32
    run_command("extract", sketches, "--store", bucket, *options, env=cluster.env)
    store = pipeline.open(bucket)
    expected = module(torch.from_numpy(store.images("car-0-0"))[:, None].repeat(1, 3, 1, 1) / 255)
    rows = store.strokes("torch").filter(id="car-0-0").collect()["torch"].to_numpy()
    assert compute_relative_error(rows, expected) < 1e-3


def test_path_inaccessible_to_workers_fails_before_any_work(cluster, sketches):
    _, err = run_command("ingest", sketches, "--store", "memory://store", env=cluster.env, status=1)
    assert "cannot access memory://store" in err


def test_plugin_missing_on_nodes_fails_before_any_work(cluster, plugin, sketches, tmp_path):
    env = cluster.env | {"PYTHONPATH": create_environment_with_path(plugin)["PYTHONPATH"]}
    _, err = run_command("ingest", sketches, "--store", tmp_path / "s", env=env, status=1)
    assert "has another version of stroke-pipeline or of its plugins" in err


def test_two_workers_with_uneven_batches_match_one(cluster, bucket, tmp_path):
    pipeline.extract(write_ndjson(tmp_path / "a.ndjson", synthetic.generate_sketches(80)), bucket, features="geometry")
    for workers in (1, 2):
        arguments = "--store", bucket, "--out", f"{bucket}-{workers}", "--workers", workers, *TRAINING_OPTIONS
        run_command("train", "gru", *arguments, env=cluster.env)
    single_accuracy, parallel_accuracy = (pipeline.evaluate(f"{bucket}-{workers}").accuracy for workers in (1, 2))
    assert single_accuracy > 0.85
    assert parallel_accuracy == pytest.approx(single_accuracy, abs=0.04)


def test_extraction_training_and_prediction_on_s3_survive_node_failure(cluster, bucket, tmp_path):
    source = write_ndjson(tmp_path / "a.ndjson", synthetic.generate_sketches(130))
    store = bucket
    run = f"{bucket}-run"
    with start_command("extract", source, "--store", store, "--weights", "random", env=cluster.env) as command:
        wait_until(lambda: has_shard(store))
        cluster.kill_node_running(TASK_TITLE)
        cluster.kill_node_running("ray::")  # the other too, so that only a node that joins can finish the work
        cluster.add_worker()
        command.wait_for_exit()
    cluster.add_worker()
    pipeline.extract(source, tmp_path / "reference", weights="random")
    assert_frame_equal(
        read_store_contents(store, "alexnet"), read_store_contents(tmp_path / "reference", "alexnet"), check_exact=True
    )

    initial_history = []

    def has_two_epochs():
        initial_history[:] = read_history(run)
        return len(initial_history) >= 2

    options = "--workers", 2, "--memory", "16MB", "--epochs", 8, "--hidden", 32  # less memory than the rows need
    training = "train", "gru", "--store", store, "--out", run, *options
    assert "resuming from the last checkpoint" in cluster.run_with_node_failure(
        training, TRAINING_WORKER_TITLE, has_two_epochs
    )
    assert len(read_history(run)) == 8 and read_history(run)[: len(initial_history)] == initial_history
    assert pipeline.evaluate(run).accuracy > 0.6

    cluster.run_with_node_failure(
        ("predict", run, "--store", store, "--out", f"{bucket}-predictions.parquet"), TASK_TITLE
    )
    run_command("predict", run, "--store", tmp_path / "reference", "--out", tmp_path / "predictions.parquet")
    predictions = pl.read_parquet(io.BytesIO(Location(f"{bucket}-predictions.parquet").read_all()))
    assert len(predictions) == pipeline.open(store).info()["drawings"]
    assert_frame_equal(predictions.sort("id"), pl.read_parquet(tmp_path / "predictions.parquet").sort("id"))


def test_node_with_other_code_fails_before_any_work(cluster, sketches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Ray puts the driver's directory on each worker's path
    shutil.copytree(ROOT / "pipeline", tmp_path / "other/pipeline")
    (tmp_path / "other/pipeline/newer.py").write_text("NEWER = True\n")
    cluster.add_worker(PYTHONPATH=str(tmp_path / "other"))
    _, err = run_command("ingest", sketches, "--store", tmp_path / "s", env=cluster.env, status=1, program=["pipeline"])
    assert "has another version of stroke-pipeline" in err
    assert pipeline.open(tmp_path / "s").info()["drawings"] == 0
