"""Running a training loop on an executor, and restarting it when a worker is lost."""

import logging
import math

from pipeline.errors import RunError
from pipeline.execution.devices import select_devices
from pipeline.execution.executor import TrainingLoop, WorkerLostError
from pipeline.execution.session import select_executor
from pipeline.io.locations import Directory

logger = logging.getLogger(__name__)

RAY_TRAIN_START_SECONDS = 22
MAX_ATTEMPTS = 4


def run_training(
    loop: TrainingLoop, directory: Directory, worker_count: int, device: str, *, estimated_seconds: float = math.inf
) -> None:
    """Run `loop` on each worker, and raise its exception if it has one.

    Args:
        loop: Must be picklable. After a worker is lost it is called again, so it must resume from its checkpoint.
        directory: The run's directory.
        worker_count: The number of data-parallel workers. More than one needs Ray.
        device: "auto", "cpu" or "cuda".
        estimated_seconds: The duration of training on one core, from which `--executor auto` chooses.
    """
    for attempt in range(1, MAX_ATTEMPTS + 1):
        use_gpus = "cuda" in select_devices(device, gpu_count=worker_count if attempt == 1 else 1)
        executor = select_executor(estimated_seconds if worker_count == 1 else math.inf, RAY_TRAIN_START_SECONDS)
        try:
            executor.run_training(loop, directory, worker_count, use_gpus)
            return
        except WorkerLostError as error:
            if attempt == MAX_ATTEMPTS:
                raise RunError(
                    f"a training worker was lost {MAX_ATTEMPTS} times ({error}), possibly from lack of memory. "
                    "Run the same command to resume."
                ) from error
            logger.warning("a training worker was lost; resuming from the last checkpoint")
