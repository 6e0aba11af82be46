"""Task functions and training loops, in a module that worker processes can import."""

import logging
import os
import signal
import time
import warnings
from pathlib import Path

from pipeline.errors import FallbackWarning, StoreError

logger = logging.getLogger("pipeline.example")


def get_pid(items, context):
    return os.getpid()


def square_items(crashing_item, items, context):
    squares = []
    for item in filter(context, items):
        if item == crashing_item:
            os.kill(os.getpid(), signal.SIGKILL)
        squares.append(item * item)
    return squares


def raise_error(items, context):
    raise {"expected": StoreError, "unexpected": KeyError}[items[0]]("original message")


def log_then_raise_error(items, context):
    logger.info("processing %s", items[0])
    warnings.warn(FallbackWarning("slow path"), stacklevel=1)
    raise StoreError("failed")


def fork_then_crash(items, context):
    if os.fork() == 0:  # like a process pool's worker, this outlives its parent
        time.sleep(600)
    os.kill(os.getpid(), signal.SIGKILL)


def touch_then_sleep(items, context):
    Path(items[0]).touch()
    time.sleep(600)


class CallCounter:
    """Counts its calls in each process that has unpickled it."""

    call_count = 0

    def __call__(self, items, context):
        self.call_count += 1
        return os.getpid(), self.call_count, context.device, os.environ.get("CUDA_VISIBLE_DEVICES")


def fail_on_last_worker(directory, worker):
    import torch

    if worker.rank == worker.world_size - 1:
        (directory / f"attempt-{os.urandom(4).hex()}").touch()
        raise ZeroDivisionError("in the loop")
    worker.all_reduce(torch.ones(1))


def crash_once(directory, worker):
    if not (directory / "crashed").exists():
        (directory / "crashed").touch()
        logger.info("about to crash")
        os.kill(os.getpid(), signal.SIGKILL)
    (directory / "finished").touch()


def write_listening_addresses(directory, worker):
    import psutil
    import torch

    assert worker.all_reduce(torch.ones(1)) == worker.world_size
    connections = psutil.Process().net_connections("tcp")
    addresses = [connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN]
    (directory / f"{worker.rank}.txt").write_text(" ".join(addresses))
    worker.report_metrics({})
    logger.info("rank %d has finished", worker.rank)


PRELUDE = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from pipeline.execution import tasks
from pipeline.execution.session import open_session
from tests.execution import task_functions
"""
