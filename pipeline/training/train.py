"""`train`: plan the run, fit its model under the run's lease, and show the progress."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pipeline.errors import PipelineError
from pipeline.execution.checks import require_node_access
from pipeline.execution.session import open_session
from pipeline.execution.tasks import TaskContext, run_tasks
from pipeline.execution.training import run_training
from pipeline.io.locations import Directory
from pipeline.io.progress import show_progress
from pipeline.models.base.closed_form import ClosedFormOptions, FitContext
from pipeline.models.base.options import GradientOptions
from pipeline.runs.description import format_val_accuracy
from pipeline.runs.lease import RunLease
from pipeline.runs.record import EpochRecord
from pipeline.runs.replacement import RunDestination
from pipeline.runs.run import PROGRESS_FILE, RECORD_FILE, Run
from pipeline.store.format.manifests import get_manifest_path
from pipeline.store.snapshot import Snapshot
from pipeline.training.options import TrainOptions
from pipeline.training.planning import RunPlan, plan_run
from pipeline.training.preparation import prepare_run

if TYPE_CHECKING:
    from pipeline.execution.distributed import Worker

logger = logging.getLogger(__name__)

PRELOADED_MODULES = ["pipeline.training.loop"]  # the worker imports these while the run is planned
PROGRESS_POLL_SECONDS = 0.5
MAX_EPOCHS_LOGGED_IN_FULL = 20  # of a longer run, ten epochs are logged


def train(options: TrainOptions, *, is_job_step: bool = False) -> Run:
    """Train a run, resume it, or return it unchanged if its fingerprint is the requested one.

    Args:
        options: The options of the command and of the model.
        is_job_step: Whether the options come from a job file, in which a deleted key is a change.
    """
    preload = PRELOADED_MODULES if isinstance(options, GradientOptions) else []
    with open_session(options.address, options.executor, preload=preload):
        snapshot = Snapshot.read_latest(Directory.from_path(options.store))
        destination = RunDestination.open(options.out)
        destination.check_integrity(options.replace)
        existing = destination.record
        plan = plan_run(options, snapshot, None if options.replace else existing, is_job_step=is_job_step)
        differences = existing.list_differences(plan.record) if existing else []
        is_replacement = destination.check_differences(differences, options.replace)
        if existing and existing.is_finished and not is_replacement:
            logger.info(f"{destination.directory} is already trained")
            destination.reuse_finished_run(plan.record, plan.build_own_lineage)
        else:
            with destination.lock() as lease:
                run = prepare_run(plan, destination, is_replacement=is_replacement, resizes_window=bool(options.memory))
                _fit_model(run, plan, options, lease)
    run = Run.open_finished(options.out)
    record = run.record
    content = f"epoch {record.best_epoch} of {len(record.history)}" if record.history else f"a {options.model} model"
    logger.info(f"{run.directory} holds {content}{format_val_accuracy(record.val_accuracy)}")
    return run


def _fit_model(run: Run, plan: RunPlan, options: TrainOptions, lease: RunLease) -> None:
    snapshot = plan.snapshot
    record = run.record
    manifest_url = snapshot.directory.locate(get_manifest_path(snapshot.manifest.number)).url
    parent_urls = [record.parent] if record.parent and not record.history else []
    require_node_access([run.directory.locate(RECORD_FILE).url, manifest_url, *parent_urls])
    if isinstance(record.options, ClosedFormOptions):
        data = plan.data
        context = FitContext(
            snapshot, record, run.read_input_weights, data.train, data.val, data.variant_rows, _map_tasks
        )
        result = record.options.fit(context)
        lease.check()
        Run(run.directory, record.replace(**dict(result.record))).write_model(result.state)
        return
    assert isinstance(record.options, GradientOptions)
    if plan.data.val.is_empty():
        logger.info("the store has no labelled validation drawings, so the last epoch is kept")
    if record.window:
        logger.info(f"the data exceeds --memory, so it is read {record.window:,} strokes at a time")
    epoch_count = record.options.epochs or 0
    seconds = epoch_count * plan.data.train_stroke_count * record.options.seconds_per_stroke
    loop = partial(_run_loop, run.directory, snapshot, lease, options.trust_code)
    with _show_training_progress(run, epoch_count):
        run_training(loop, run.directory, options.workers, options.device, estimated_seconds=seconds)


@dataclass(frozen=True)
class _ItemTask:
    function: Callable[[Any], Any]

    def __call__(self, items: list[Any], context: TaskContext) -> list[Any]:
        return [self.function(item) for item in items]


def _map_tasks(function: Callable[[Any], Any], items: Sequence[Any], estimated_seconds: float) -> Iterator[Any]:
    for _, results in run_tasks(_ItemTask(function), items, estimated_seconds=estimated_seconds):
        yield from results


def _run_loop(directory: Directory, snapshot: Snapshot, lease: RunLease, trust_code: bool, worker: "Worker") -> None:
    from pipeline.training.loop import Trainer  # imported here, so that only the workers load torch

    run = Run.read(directory)
    if not run.record.is_finished:  # the loop is restarted after a lost worker, which may have finished the run
        Trainer(run, snapshot, worker, lease, trust_code=trust_code).train()


def _log_epoch(epoch: EpochRecord, epoch_count: int) -> None:
    if epoch_count <= MAX_EPOCHS_LOGGED_IN_FULL or epoch.epoch % (epoch_count // 10) == 0:
        accuracy = "" if epoch.val_accuracy is None else f", validation {epoch.val_accuracy:.2%}"
        logger.info(f"epoch {epoch.epoch}/{epoch_count}: loss {epoch.loss:.4f}{accuracy}")


@contextmanager
def _show_training_progress(run: Run, epoch_count: int) -> Iterator[None]:
    """Poll the files that the first worker writes: the record after each epoch, and the progress within one."""
    stopped = threading.Event()

    def poll_progress() -> None:
        logged_count = len(run.record.history)
        progress: float = logged_count
        is_last_poll = False
        with show_progress(f"train {run.record.options.model}", epoch_count - logged_count, "epochs") as advance:
            while not is_last_poll:
                is_last_poll = stopped.wait(PROGRESS_POLL_SECONDS)
                previous_progress = progress
                with suppress(PipelineError, OSError):
                    for epoch in Run.read(run.directory).record.history[logged_count:]:
                        _log_epoch(epoch, epoch_count)
                        logged_count = epoch.epoch
                    progress = max(progress, logged_count)
                    progress = max(progress, float(run.directory.read_bytes(PROGRESS_FILE)))
                advance(progress - previous_progress)

    poller = threading.Thread(target=poll_progress, daemon=True)
    poller.start()
    try:
        yield
    finally:
        stopped.set()
        poller.join()
