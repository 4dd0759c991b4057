"""The network that rates the lesion in the middle of a cube."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsb.networks.blocks import ACTIVATIONS, convolution, fold, halving
from dsb.networks.outputs import ATTRIBUTES, RATINGS

_CORE_VOXELS = 16


class AttributeNet(nn.Module):
    """From a cube of 1 mm voxels, its edge 32 or a larger multiple of 8, to ATTRIBUTES.

    Most nodules fit in the middle 16 mm, so only that is seen at full resolution. It is added to the 4 mm
    cells of the whole cube, which also tells the global maximum which of two neighbours is meant.
    """

    def __init__(self, core: Sequence[int], whole: Sequence[int], hidden: int, activation: str):
        super().__init__()
        fine, middle, coarse, summary = core
        cells, blocks, pooled = whole
        self.core = nn.Sequential(
            convolution(1, fine, activation),
            halving(fine, middle, activation),
            convolution(middle, middle, activation),
            convolution(middle, middle, activation),
            halving(middle, cells, activation),
        )
        self.summary = nn.Sequential(
            convolution(cells, coarse, activation), halving(coarse, summary, activation)
        )
        self.entry = halving(8, cells, activation)
        self.trunk = nn.Sequential(
            convolution(cells, cells, activation),
            convolution(cells, cells, activation),
            halving(cells, blocks, activation),
            convolution(blocks, blocks, activation),
            nn.Conv3d(blocks, pooled, 1),
            ACTIVATIONS[activation](),
        )
        self.head = nn.Sequential(
            nn.Linear(summary + pooled, hidden), ACTIVATIONS[activation](), nn.Linear(hidden, len(ATTRIBUTES))
        )

    def forward(self, cubes: Tensor) -> Tensor:
        cubes = cubes - 0.25  # So that the convolutions' padding looks like lung with its vessels, not air.
        rim = (cubes.shape[-1] - _CORE_VOXELS) // 2
        middle = slice(rim, rim + _CORE_VOXELS)
        core = self.core(cubes[:, :, middle, middle, middle])
        whole = self.trunk(self.entry(fold(cubes)) + functional.pad(core, [rim // 4] * 6))
        pooled = torch.cat([self.summary(core).mean(dim=(2, 3, 4)), whole.amax(dim=(2, 3, 4))], dim=1)
        return as_attributes(self.head, functional.dropout(pooled, 0.15, self.training))


def as_attributes(head: nn.Module, pooled: Tensor) -> Tensor:
    """Run a network's last layers, in float32 since bfloat16 would round a rating to 0.02."""
    with torch.autocast(pooled.device.type, enabled=False):
        logits, diameter, ratings = head(pooled.float()).split([2, 1, len(RATINGS)], dim=1)
        return torch.cat([logits, 8 * torch.exp(0.5 * diameter), 3 + 0.5 * ratings], dim=1)
