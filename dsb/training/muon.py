"""Muon (Jordan et al. 2024) for 3D kernels, which torch's own does not take."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from dsb.networks.device import mixed_precision

_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.7750, 2.0315
_MOST_OUTPUTS = 8


def suits(parameter: Tensor) -> bool:
    """Say whether a parameter mixes features. Biases, norms and the last layer do not."""
    return parameter.ndim > 1 and len(parameter) > _MOST_OUTPUTS


class Muon(torch.optim.Optimizer):
    """Momentum whose update moves a layer equally in all directions, at the size of AdamW's."""

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float):
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            update = _orthogonal(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.reshape(weight.shape), alpha=0.2 * group["lr"] * max(update.shape) ** 0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    a, b, c = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    with mixed_precision(matrix.device):
        for _ in range(5):
            gram = matrix @ matrix.T
            matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
