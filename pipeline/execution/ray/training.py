"""The driver's side of a training job on Ray Train."""

import logging
import threading
import warnings
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train import ControllerError, FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from pipeline.errors import FallbackWarning
from pipeline.execution.executor import (
    MAX_CORES_PER_TRAINING_WORKER,
    TrainingLoop,
    WorkerLostError,
    describe_training_workers,
)
from pipeline.execution.outcomes import LogMessage, Outcome
from pipeline.execution.ray import nodes
from pipeline.execution.ray.state import DriverQueue
from pipeline.io.locations import Directory, get_filesystem

logger = logging.getLogger(__name__)

STORAGE_SUBDIRECTORY = "ray"  # Ray Train's own files, in the run's directory during training
POLL_INTERVAL_SECONDS = 0.25


def run_trainer(loop: TrainingLoop, directory: Directory, worker_count: int, use_gpus: bool) -> None:
    """Run `loop` once on each worker, waiting for as long as the cluster has no capacity for them."""
    worker_replies = DriverQueue()
    while True:
        directory.delete_tree(STORAGE_SUBDIRECTORY)
        try:
            return _fit_in_thread(
                create_trainer(loop, directory, worker_count, use_gpus, worker_replies), worker_replies
            )
        except TrainingFailedError as error:
            if not (isinstance(error, ControllerError) and "startup timed out" in str(error)):
                raise WorkerLostError(str(error).strip().splitlines()[-1]) from error
            logger.info("waiting for the cluster to have capacity for the workers")
        finally:
            with suppress(OSError):
                directory.delete_tree(STORAGE_SUBDIRECTORY)


def create_trainer(
    loop: TrainingLoop, directory: Directory, worker_count: int, use_gpus: bool, worker_replies: DriverQueue
) -> DataParallelTrainer:
    """Return a trainer sized for the live nodes. Workers put their messages and errors in `worker_replies`."""
    gpu_count = nodes.count_cluster_gpus() if use_gpus else 0
    if 0 < gpu_count < worker_count:
        message = f"--workers {worker_count} is limited to {gpu_count}, as each needs a GPU unless --device is cpu"
        warnings.warn(FallbackWarning(message), stacklevel=2)
        worker_count = gpu_count
    device = "cuda" if gpu_count else "cpu"
    core_count = _count_cores_per_worker(worker_count, needs_gpu=bool(gpu_count))
    logger.info(describe_training_workers(worker_count, device, max(1, core_count)))
    filesystem, path = get_filesystem(directory.url)
    return DataParallelTrainer(
        _start_worker,
        train_loop_config={"loop": loop, "device": device, "core_count": max(1, core_count), "replies": worker_replies},
        scaling_config=ScalingConfig(
            num_workers=worker_count, use_gpu=bool(gpu_count), resources_per_worker={"CPU": core_count or 0.01}
        ),
        run_config=RunConfig(
            name=STORAGE_SUBDIRECTORY,
            # By default Ray waits indefinitely for the same resources, which may have been lost with a node.
            failure_config=FailureConfig(controller_failure_limit=0),  # type: ignore[call-arg]
            storage_path=path,
            storage_filesystem=PyFileSystem(FSSpecHandler(filesystem)) if directory.is_remote else None,
        ),
    )


def _start_worker(config: dict[str, Any]) -> None:
    from pipeline.execution.ray.worker import run_worker  # it imports torch, which the driver does not need

    run_worker(**config)


def _count_cores_per_worker(worker_count: int, needs_gpu: bool) -> int:
    """Return the largest core count with which every worker fits on a node, or 0 if workers outnumber cores."""
    resources = [(node["Resources"].get("CPU", 0), node["Resources"].get("GPU", 0)) for node in nodes.list_nodes()]
    for core_count in range(MAX_CORES_PER_TRAINING_WORKER, 0, -1):
        capacity = sum(min(cpus // core_count, gpus if needs_gpu else worker_count) for cpus, gpus in resources)
        if capacity >= worker_count:
            return core_count
    return 0


def _fit_in_thread(trainer: DataParallelTrainer, worker_replies: DriverQueue) -> None:
    """In the main thread, Ray Train would turn Ctrl-C into success. A thread pool would block the program's exit."""
    future: Future[Any] = Future()

    def fit_trainer() -> None:
        try:
            future.set_result(trainer.fit())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=fit_trainer, daemon=True).start()
    failures: list[Outcome] = []
    is_done = False
    while not is_done:
        is_done = bool(wait([future], timeout=POLL_INTERVAL_SECONDS).done)
        for reply in worker_replies.take_values():
            if isinstance(reply, LogMessage):
                reply.replay()
            else:
                failures.append(reply)
    if failures:
        failures[0].get_value()
    future.result()
