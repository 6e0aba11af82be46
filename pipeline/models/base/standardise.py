"""Feature standardisation that is saved with the model."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

# As a fraction of the mean deviation. A feature that is nearly constant in training would otherwise explode later.
MIN_RELATIVE_DEVIATION = 0.1


class Standardiser(nn.Module):
    """Scales each of `input_dim` features to zero mean and unit variance."""

    scale: Tensor
    shift: Tensor

    def __init__(self, input_dim: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(input_dim))
        self.register_buffer("shift", torch.zeros(input_dim))
        self._row_count = 0
        self._moments = torch.zeros((), dtype=torch.float64)  # the sums of the values and of their squares

    def update(self, batches: Iterable[Tensor]) -> None:
        """Fit the mean and deviation to the rows of `batches` and of all earlier calls."""
        for batch in batches:
            values = batch.double()
            self._row_count += len(batch)
            self._moments = self._moments + torch.stack([values.sum(0), values.square_().sum(0)])
        if not self._row_count:
            self.scale.zero_()
            return
        mean, mean_square = self._moments / self._row_count
        deviation = (mean_square - mean**2).clamp(min=0).sqrt()
        min_deviation = MIN_RELATIVE_DEVIATION * float(deviation.mean())
        # A constant feature, such as the duration on pages without time, is untrained and therefore disabled.
        scale = torch.where(deviation > 1e-6, 1 / deviation.clamp(min=min_deviation), 0)
        self.scale.copy_(scale)
        self.shift.copy_(-mean * scale)

    def forward(self, features: Tensor) -> Tensor:
        return torch.addcmul(self.shift, features.float(), self.scale)
