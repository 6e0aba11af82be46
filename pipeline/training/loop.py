"""The one training loop. Every worker runs it on its share of each batch, and the first worker writes the run."""

import io
import math
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import update_bn

from pipeline.errors import PipelineError, RunError
from pipeline.execution.distributed import Worker
from pipeline.features.weights import BACKBONE_FILE
from pipeline.io.tensors import TRAINED_ON, Tensors, hash_tensors, write_tensors
from pipeline.models.base.calibration import compute_log_losses, fit_temperature
from pipeline.models.base.model import TrainableModel
from pipeline.models.base.novelty import fit_novelty_quantiles
from pipeline.runs.lease import RunLease
from pipeline.runs.lineage import encode_backbone_lineage
from pipeline.runs.migrations import upgrade_checkpoint
from pipeline.runs.record import EpochRecord
from pipeline.runs.run import CHECKPOINT_FILE, INITIAL_WEIGHTS_FILE, PROGRESS_FILE, Run
from pipeline.store.snapshot import Snapshot
from pipeline.training.loader import BatchLoader
from pipeline.training.optimization import WeightAverage, create_optimizer, create_scheduler
from pipeline.training.selection import select_training_data
from pipeline.training.tensorboard import write_events

STEPS_PER_SEGMENT = 32  # dropout is seeded at each segment's start, so that training can resume there exactly
BATCH_NORM_STEP_COUNT = 10
CHECKPOINT_INTERVAL_SECONDS = 300  # within an epoch
PROGRESS_INTERVAL_SECONDS = 2


class EpochPosition(NamedTuple):
    step: int = 0  # the next step of the current epoch
    loss_sum: float = 0


class _LossModule(nn.Module):
    """The model's loss as the output of a module, which is what DistributedDataParallel requires."""

    def __init__(self, model: TrainableModel) -> None:
        super().__init__()
        self.model = model
        self.network = model.network
        self.uses_bfloat16 = model.uses_mixed_precision and _supports_bfloat16(model.device)

    def forward(self, batch: object) -> Tensor:
        if batch is None:  # a worker with no share of a small batch must still join the gradient all-reduce
            return 0 * next(parameter for parameter in self.parameters() if parameter.requires_grad).sum()
        with torch.autocast(self.model.device, torch.bfloat16, enabled=self.uses_bfloat16):
            return self.model.compute_loss(batch)


class Trainer:
    """Trains an unfinished run to its end, from its checkpoint if it has one."""

    def __init__(self, run: Run, snapshot: Snapshot, worker: Worker, lease: RunLease, *, trust_code: bool) -> None:
        torch.manual_seed(run.record.options.seed)
        model = run.load_model(worker.device, trust_code=trust_code)
        assert isinstance(model, TrainableModel)
        torch.set_num_threads(min(worker.core_count, model.max_thread_count))
        self.run = run
        self.worker = worker
        self.lease = lease
        self.model = model
        self.options = model.options
        self.epoch_count = self.options.epochs or 0
        data = select_training_data(snapshot, self.options)
        self.loader = BatchLoader(model, snapshot, data, worker, run.record.window or 0)
        self.network = model.network
        self.average = WeightAverage(self.network) if model.uses_weight_averaging else None
        self.evaluated_network = self.average.module if self.average else self.network
        self.optimizer = create_optimizer(model)
        self.history: list[EpochRecord] = []
        self.best_state: dict[str, Tensor] = {}
        self.position = EpochPosition()
        self.checkpoint_time = self.progress_time = time.monotonic()
        if run.directory.exists(CHECKPOINT_FILE):
            self._load_checkpoint()
        elif run.record.parent:
            self._load_parent(Run.open_finished(run.record.parent), trust_code)
        else:
            self.loader.fit_statistics()
        self.local_loss = _LossModule(model)
        self.distributed_loss: nn.Module = self.local_loss
        if worker.world_size > 1:
            self.distributed_loss = DistributedDataParallel(self.local_loss, find_unused_parameters=True)

    def train(self) -> None:
        for epoch in range(len(self.history) + 1, self.epoch_count + 1):
            start_time = time.monotonic()
            loss = self._train_epoch(epoch)
            metrics = self._validate()
            seconds = round(time.monotonic() - start_time, 3)
            self.history.append(EpochRecord(epoch=epoch, loss=loss, seconds=seconds, **metrics))
            if _find_best_epoch(self.history) == epoch:
                state = self.evaluated_network.state_dict()
                self.best_state = {name: value.to("cpu", copy=True) for name, value in state.items()}
            if self.worker.rank == 0:
                self._write_checkpoint()
                Run(self.run.directory, self.run.record.replace(history=self.history)).write_record()
                write_events(self.run.directory, self.history)
            self.worker.report_metrics(self.history[-1].model_dump())
        if self.worker.rank == 0:
            self._finish_run()

    def _train_epoch(self, epoch: int) -> float:
        """Train from `self.position` to the end of `epoch`, and return the mean loss."""
        self.network.train()
        windows = self.loader.plan_epoch(epoch)
        epoch_steps = sum(len(window.steps) for window in windows)
        previous_steps = (epoch - 1) * epoch_steps
        total_steps = self.epoch_count * epoch_steps
        scheduler = create_scheduler(self.optimizer, self.options, previous_steps + self.position.step, total_steps)
        segment_loss = torch.zeros((), device=self.worker.device)
        for step, batch in self.loader.iterate_batches(epoch, windows, self.position.step):
            if step % STEPS_PER_SEGMENT == 0:
                rng = np.random.default_rng([self.options.seed, epoch, self.worker.rank, step, 1])
                torch.manual_seed(int(rng.integers(2**62)))
            self.optimizer.zero_grad()
            loss = self.distributed_loss(batch)
            (loss * (self.worker.world_size / self.loader.batch_size)).backward()  # workers' gradients are averaged
            if self.model.max_gradient_norm:
                nn.utils.clip_grad_norm_(self.network.parameters(), self.model.max_gradient_norm, foreach=True)
            self.optimizer.step()
            scheduler.step()
            if self.average:
                self.average.update(self.network, previous_steps + step, total_steps)
            segment_loss += loss.detach()
            if (step + 1) % STEPS_PER_SEGMENT == 0 or step + 1 == epoch_steps:
                self._finish_segment(epoch, step + 1, float(self.worker.all_reduce(segment_loss)))
                segment_loss.zero_()
            self._write_progress(epoch - 1 + (step + 1) / epoch_steps)
        # The running statistics of batch norms lag behind the weights, which ruins validation after short epochs.
        last_batches = self.loader.iterate_batches(epoch, windows, max(0, epoch_steps - BATCH_NORM_STEP_COUNT))
        update_bn(([batch] for _, batch in last_batches), self.local_loss)
        mean_loss = self.position.loss_sum / len(self.loader.train)
        self.position = EpochPosition()
        return mean_loss

    def _finish_segment(self, epoch: int, next_step: int, loss: float) -> None:
        if not math.isfinite(loss):
            raise RunError(f"the loss is {loss} in epoch {epoch}. Train with a lower --learning-rate, and --replace.")
        self.position = EpochPosition(next_step, self.position.loss_sum + loss)
        if self.worker.rank == 0 and time.monotonic() - self.checkpoint_time > CHECKPOINT_INTERVAL_SECONDS:
            self._write_checkpoint()

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        self.distributed_loss(None)  # broadcasts the first worker's batch norm statistics
        for evaluated, trained in zip(self.evaluated_network.buffers(), self.network.buffers(), strict=True):
            evaluated.copy_(trained)
        self.model.network = self.evaluated_network.eval()
        totals = torch.zeros(4, dtype=torch.float64)
        for probabilities, labels in self.loader.iterate_predictions(self.loader.select_validation_share()):
            is_known = labels >= 0
            losses = compute_log_losses(probabilities[is_known], labels[is_known])
            totals += torch.tensor([len(labels), (probabilities.argmax(1) == labels).sum(), len(losses), losses.sum()])
        self.model.network = self.network
        count, correct_count, known_count, loss_sum = self.worker.all_reduce(totals.to(self.worker.device)).tolist()
        return {"val_accuracy": correct_count / count, "val_loss": loss_sum / max(known_count, 1)} if count else {}

    def _finish_run(self) -> None:
        """Restore the best epoch, calibrate it on validation, and write the model."""
        model = self.model
        sample = self.loader.select_calibration_sample()
        self.network.eval().load_state_dict(self.best_state)
        model.finish_training(self.loader.iterate_examples(self.loader.train), self.loader.iterate_examples(sample))
        predictions = list(self.loader.iterate_predictions(sample))
        model.record = record = self.run.record.replace(
            details=model.record.details,
            temperature=fit_temperature(predictions),
            history=self.history,
            best_epoch=_find_best_epoch(self.history),
        )
        if predictions and not self.options.labels_strokes:
            known = torch.cat([probabilities[labels >= 0] for probabilities, labels in predictions])
            record = record.replace(novelty=fit_novelty_quantiles(model.calibrate(known).numpy()))
        self.lease.check()
        if backbone := _convert_to_arrays(model.get_backbone_state()):
            backbone[TRAINED_ON] = encode_backbone_lineage(self.run.read_lineage())
            write_tensors(self.run.directory, BACKBONE_FILE, backbone)
            record = record.replace(backbone=hash_tensors(backbone))
        Run(self.run.directory, record).write_model(_convert_to_arrays(model.get_state()))
        self.run.directory.delete_files([CHECKPOINT_FILE, INITIAL_WEIGHTS_FILE, PROGRESS_FILE])

    def _write_progress(self, completed_epochs: float) -> None:
        if self.worker.rank == 0 and time.monotonic() - self.progress_time > PROGRESS_INTERVAL_SECONDS:
            with suppress(OSError, PipelineError):  # only the progress bar reads this file
                if self.lease.is_current():
                    self.run.directory.write_bytes(PROGRESS_FILE, str(completed_epochs).encode())
            self.progress_time = time.monotonic()

    def _write_checkpoint(self) -> None:
        checkpoint = {
            "network": self.network.state_dict(),
            "average": self.evaluated_network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "best": self.best_state,
            "history": [epoch.model_dump() for epoch in self.history],
            "position": tuple(self.position),
        }
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        self.lease.check()
        self.run.directory.write_bytes(CHECKPOINT_FILE, buffer.getbuffer())
        self.checkpoint_time = time.monotonic()

    def _load_checkpoint(self) -> None:
        buffer = io.BytesIO(self.run.directory.read_bytes(CHECKPOINT_FILE))
        checkpoint = upgrade_checkpoint(torch.load(buffer, "cpu", weights_only=True))
        self.network.load_state_dict(checkpoint["network"])
        self.evaluated_network.load_state_dict(checkpoint["average"])
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.best_state = checkpoint["best"]
        self.history = [EpochRecord(**epoch) for epoch in checkpoint["history"]]
        self.position = EpochPosition(*checkpoint["position"])

    def _load_parent(self, parent: Run, trust_code: bool) -> None:
        if parent.record.model != self.run.record.parent_model:
            raise RunError(
                f"{parent.directory} has changed since {self.run.directory} was created. "
                "Train with --from and --replace."
            )
        parent_model = parent.load_model(self.worker.device, trust_code=trust_code)
        assert isinstance(parent_model, TrainableModel)
        self.model.initialise_from(parent_model)


def _supports_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return get_host_cpu_features().get("avx512bf16", False)


def _convert_to_arrays(state: dict[str, Tensor]) -> Tensors:
    return {name: value.cpu().numpy() for name, value in state.items()}


def _find_best_epoch(history: list[EpochRecord]) -> int:
    """Return the number of the epoch that is best on validation, or of the last one if there is no validation."""
    return max(history, key=lambda epoch: (epoch.val_accuracy or 0, -(epoch.val_loss or 0), epoch.epoch)).epoch
