"""The optimizer, the learning rate schedule and the weight average."""

import math

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from pipeline.models.base.model import TrainableModel
from pipeline.models.base.options import GradientOptions
from pipeline.training.muon import Muon

WARMUP_FRACTION = 0.1  # of all steps
AVERAGING_FRACTION = 0.05  # the time constant of the weight average, as a fraction of all steps


def create_optimizer(model: TrainableModel) -> torch.optim.Optimizer:
    """Return the optimizer that the model's options name. Biases and norms have no weight decay."""
    options = model.options
    parameters = list(model.network.parameters())
    matrices = [parameter for parameter in parameters if parameter.ndim > 1]
    decayed = {"params": matrices, "weight_decay": options.weight_decay}
    undecayed = {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0.0}
    if options.optimizer == "sgd":
        return torch.optim.SGD([decayed, undecayed], options.learning_rate, momentum=0.9, foreach=True)
    if options.optimizer == "adamw":
        return torch.optim.AdamW([decayed, undecayed], options.learning_rate, fused=True)
    class_weights = {layer.weight for layer in model.get_class_layers()}  # Muon is for hidden layers only
    hidden = decayed | {"params": [matrix for matrix in matrices if matrix not in class_weights], "orthogonal": True}
    output = decayed | {"params": [matrix for matrix in matrices if matrix in class_weights]}
    return Muon([hidden, output, undecayed], options.learning_rate, fused=True)


def compute_one_cycle_factor(step: int, step_count: int) -> float:
    """Return the fraction of the peak learning rate at `step`: a linear warm-up, then a cosine down to zero."""
    progress = (step + 0.5) / step_count
    if progress < WARMUP_FRACTION:
        return progress / WARMUP_FRACTION
    return (1 + math.cos(math.pi * (progress - WARMUP_FRACTION) / (1 - WARMUP_FRACTION))) / 2


def create_scheduler(
    optimizer: torch.optim.Optimizer, options: GradientOptions, first_step: int, step_count: int
) -> LambdaLR:
    """Return the learning rate schedule from `first_step` on, for a run of `step_count` steps."""
    for group in optimizer.param_groups:
        group["initial_lr"] = options.learning_rate  # a restored optimizer has the scheduled rate, not the peak
    if options.schedule == "constant":
        return LambdaLR(optimizer, lambda step: 1.0)
    return LambdaLR(optimizer, lambda step: compute_one_cycle_factor(first_step + step, step_count))


class WeightAverage(AveragedModel):
    """An exponential moving average of a network's weights, whose time constant grows during the first steps."""

    def update(self, network: nn.Module, step: int, step_count: int) -> None:
        """Include the weights of `network` after `step`, in a run of `step_count` steps."""
        rate = min(1, max(4 / (step + 1), 1 / (AVERAGING_FRACTION * step_count)))
        self.multi_avg_fn = get_ema_multi_avg_fn(1 - rate)
        self.n_averaged.fill_(step)
        self.update_parameters(network)
