"""Training in the test's own process, which saves the seconds that starting a worker takes."""

from contextlib import contextmanager
from unittest.mock import patch

import torch

from pipeline.execution.distributed import Worker
from pipeline.training import train as train_module
from pipeline.training.options import TrainOptions


class TrainingInterrupted(Exception):
    pass


@contextmanager
def run_loops_in_process(stop_after=None, cores=1, after_epoch=None):
    """Within the block, `train` runs its loop in this process. It is interrupted after epoch `stop_after`."""

    class InProcessWorker(Worker):
        def report_metrics(self, metrics):
            if after_epoch:
                after_epoch(metrics["epoch"])
            if metrics["epoch"] == stop_after:
                raise TrainingInterrupted

    def run_training(loop, *_, **__):
        thread_count = torch.get_num_threads()
        try:
            loop(InProcessWorker(0, 1, "cpu", cores))
        finally:
            torch.set_num_threads(thread_count)

    with patch.object(train_module, "run_training", run_training), patch.object(train_module, "PRELOADED_MODULES", []):
        yield


def train_in_process(model, store, out, stop_after=None, cores=1, after_epoch=None, **options):
    with run_loops_in_process(stop_after, cores, after_epoch):
        return train_module.train(TrainOptions.from_dict({"model": model, "store": store, "out": out} | options))
