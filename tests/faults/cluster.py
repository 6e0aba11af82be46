"""A real Ray head and two workers from cluster/local.sh, whose nodes can be killed and added."""

import json
import shlex
from contextlib import ExitStack, contextmanager

import psutil

from pipeline.io.locations import Directory
from tests.factories import ROOT, find_free_port
from tests.faults.processes import (
    create_environment,
    filter_by_title,
    kill_processes,
    run_command,
    start_command,
    wait_until,
)

SCRIPT = [ROOT / "cluster/local.sh"]
# By default Ray declares a node dead after half a minute, and Ray Train waits a minute for its workers.
SHORT_TIMEOUTS = {
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_failure_threshold": "5",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "10",
}


def has_shard(store):
    return any("/commits/" in path for path in Directory.from_path(store).list_sizes("features"))


def read_history(run):
    """Return the records of a run's completed epochs."""
    directory = Directory.from_path(run)
    return json.loads(directory.read_bytes("run.json"))["history"] if directory.exists("run.json") else []


class Cluster:
    def __init__(self, directory, cleanup):
        self.directory = directory
        self.cleanup = cleanup
        self.added_count = 0
        variables = dict(shlex.split(line)[1].split("=", 1) for line in (directory / "env").read_text().splitlines())
        self.env = create_environment(**variables, **SHORT_TIMEOUTS)

    def list_workers(self):
        """Map the name of each worker node to its root process."""
        pid_files = (path for path in self.directory.glob("*.pid") if path.stem != "head")
        return {path.stem: psutil.Process(int(path.read_text())) for path in pid_files}

    def kill_node_running(self, title):
        def find_nodes():
            workers = self.list_workers().items()
            return [(name, node) for name, node in workers if filter_by_title(node.children(recursive=True), title)]

        name, node = wait_until(find_nodes)[0]
        kill_processes([node, *node.children(recursive=True)])
        (self.directory / f"{name}.pid").unlink()

    def run_with_node_failure(self, arguments, title, has_started=lambda: True):
        """Run a command, kill a node while it has a process with `title`, and add another. Return stderr."""
        with start_command(*arguments, env=self.env) as command:
            wait_until(lambda: command.poll() is not None or has_started())
            assert command.poll() is None, f"the command ended before a node was killed: {command.wait_for_exit()}"
            self.kill_node_running(title)
            self.add_worker()
            return command.wait_for_exit()[1]

    def add_worker(self, **variables):
        self.added_count += 1
        name = f"added{self.added_count}"
        script = start_command("add", self.directory, name, program=SCRIPT, env=self.env | variables)
        self.cleanup.enter_context(script).wait_for_exit()


@contextmanager
def start_cluster(directory):
    ports = {name: str(find_free_port()) for name in ("PORT", "JOBS_PORT", "CLIENT_PORT")}
    env = create_environment(**ports, **SHORT_TIMEOUTS)
    with start_command("start", directory, program=SCRIPT, env=env) as script, ExitStack() as cleanup:
        script.wait_for_exit()
        yield Cluster(directory, cleanup)
        run_command("stop", directory, program=SCRIPT)
        wait_until(lambda: not script.list_processes(), 60)
