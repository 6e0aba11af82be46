"""Muon (Jordan et al. 2024): momentum with orthogonalised updates. Small networks need far fewer epochs with it.

`torch.optim.Muon` takes no convolutions, and computes in bfloat16, which is slow on most CPUs.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_ITERATIONS = 5


class Muon(torch.optim.AdamW):
    """Groups with `orthogonal=True` get Muon's updates, scaled to the size of AdamW's. The others get AdamW's."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"] if group.get("orthogonal") else ():
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                self.state[weight].setdefault("step", torch.zeros(()))  # AdamW expects it when it loads a checkpoint
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonalize_matrix(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=0.2 * group["lr"] * max(update.shape) ** 0.5)
                weight.grad = None  # so that AdamW skips this weight
        super().step()


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular vectors unchanged and its singular values moved close to 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
