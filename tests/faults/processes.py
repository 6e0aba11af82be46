"""Running commands in separate processes, and killing exactly the processes that they started."""

import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PYTHON = [sys.executable]
PIPELINE = [*PYTHON, "-m", "pipeline"]
EXECUTORS = ("local", "ray")
# Prefixes of command lines.
TASK_TITLE = "ray::_run_task"
TRAINING_WORKER_TITLE = "ray::RayTrainWorker"
CHILD_TITLE = f"{sys.executable} -c import sys"


def create_environment(**variables):
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | variables


def create_environment_with_path(directory):
    """Return an environment in which Python also finds the modules in `directory`."""
    return create_environment(PYTHONPATH=os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")])))


def wait_until(condition, timeout_seconds=180):
    """Poll `condition`, and return its first true value."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        poll_start = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < deadline, f"the condition was not met in {timeout_seconds} s"
        time.sleep(min(0.5, 0.02 + 8 * (time.monotonic() - poll_start)))  # polling must leave the CPU to the command


def kill_processes(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def filter_processes(processes, predicate):
    """Return the processes that satisfy `predicate`, skipping those that have exited or cannot be inspected."""
    matches = []
    for process in processes:
        with suppress(psutil.Error):
            matches += [process] if predicate(process) else []
    return matches


def filter_by_title(processes, prefix):
    return filter_processes(processes, lambda process: " ".join(process.cmdline()).startswith(prefix))


class CommandProcess(subprocess.Popen):
    def __init__(self, arguments, env):
        self.token = secrets.token_hex(8)
        # Without SPT_NOENV, a Ray worker's title overwrites the environment that contains the token.
        env = (env or create_environment()) | {"STARTED_BY_TEST": self.token, "SPT_NOENV": "1"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        super().__init__(list(map(str, arguments)), env=env, start_new_session=True, **pipes)

    def list_processes(self):
        """Return this process and all that descend from it, including orphans."""
        return filter_processes(
            psutil.process_iter(), lambda process: process.environ().get("STARTED_BY_TEST") == self.token
        )

    def wait_for_exit(self, expected_status=0):
        """Return stdout and stderr."""
        out, err = self.communicate(timeout=400)
        assert self.returncode == expected_status, err
        return out, err


@contextmanager
def start_command(*arguments, env=None, program=PIPELINE):
    with CommandProcess([*program, *arguments], env) as command:
        try:
            yield command
        finally:
            kill_processes(command.list_processes())


def run_command(*arguments, status=0, **options):
    with start_command(*arguments, **options) as command:
        return command.wait_for_exit(status)
