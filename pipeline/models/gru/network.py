"""The sketch recogniser of Sarvadevabhatla, Kundu and Babu: a prediction after each stroke, pooled into one."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from pipeline.models.base.standardise import Standardiser
from pipeline.models.gru import LossWeighting, Pooling

RecurrentState = Tensor | tuple[Tensor, Tensor]  # of a GRU or an LSTM

EXPONENTIAL_RATE = 10  # the paper's alpha
EARLY_WEIGHT = 0.1


class SketchRecogniser(nn.Module):
    def __init__(
        self,
        *,
        cell: str,
        input_dim: int,
        class_count: int,
        hidden: int,
        layers: int,
        dropout: float,
        input_dropout: float,
    ) -> None:
        super().__init__()
        self.standardise = Standardiser(input_dim)
        self.input_dropout = input_dropout
        self.recurrent = {"gru": nn.GRU, "lstm": nn.LSTM}[cell](input_dim, hidden, layers)
        self.classify = nn.Sequential(nn.Dropout(dropout), nn.Linear(hidden, class_count))

    def forward(
        self, features: Tensor, state: RecurrentState | None = None, batch_sizes: Tensor | None = None
    ) -> tuple[Tensor, RecurrentState]:
        """Map [stroke, drawing, feature], or packed rows and their `batch_sizes`, to logits and the next state."""
        inputs = self.standardise(features)
        if self.training and self.input_dropout:
            inputs = apply_dropout(inputs, self.input_dropout)
        sequence = inputs if batch_sizes is None else PackedSequence(inputs, batch_sizes)
        outputs, next_state = self.recurrent(sequence, state)
        return self.classify(outputs if batch_sizes is None else outputs.data), next_state


def apply_dropout(inputs: Tensor, rate: float) -> Tensor:
    """Apply dropout in place with 16 random bits for each value. torch's own draws a double, and is slower."""
    words = torch.empty(-(-inputs.numel() // 4), dtype=torch.int64, device=inputs.device).random_(-(2**63), None)
    is_dropped = words.view(torch.int16)[: inputs.numel()].view_as(inputs) < int(rate * 2**16) - 2**15
    return inputs.mul_(is_dropped.logical_not_()).mul_(1 / (1 - rate))


def compute_stroke_weights(weighting: LossWeighting, completion: Tensor) -> Tensor:
    """Return each stroke's weight, given the `completion` of its drawing after it, from 0 to 1."""
    exponential = torch.exp(-EXPONENTIAL_RATE * (1 - completion))
    weights = {
        "early": exponential + EARLY_WEIGHT,
        "exponential": exponential,
        "linear": completion,
        "last": completion == 1,
    }
    return weights[weighting].float()


def pool_steps(probabilities: Tensor, pooling: Pooling) -> Tensor:
    """Pool `probabilities` [stroke, drawing, class] into [drawing, class], normalised to sum to one."""
    if pooling == "weighted":
        count = probabilities.shape[0]  # an export keeps this variable, but not the result of `len`
        weights = compute_stroke_weights("exponential", torch.arange(1, count + 1) / count)
        pooled = (probabilities * weights[:, None, None]).sum(0)
    else:
        pooled = {"last": probabilities[-1], "max": probabilities.amax(0), "mean": probabilities.mean(0)}[pooling]
    return pooled / pooled.sum(-1, keepdim=True)
