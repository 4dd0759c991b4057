"""The attribute network in model folders of format 1, which still run on a GPU and can be fine-tuned."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dsb.networks.attribute_net import as_attributes
from dsb.networks.blocks import ACTIVATIONS, convolution, fold, halving
from dsb.networks.outputs import ATTRIBUTES

_CENTRE_SIGMA_MM = 8.0


class AttributeNetV1(nn.Module):
    """From a cube of 1 mm voxels, its edge any multiple of 8, to ATTRIBUTES by global max pooling."""

    def __init__(self, widths: Sequence[int], activation: str):
        super().__init__()
        fine, middle, coarse, pooled = widths
        self.entry = nn.Conv3d(8, fine, 3, padding=1, bias=False)
        # Without a mark on the middle, the maximum would give a small nodule its large neighbour's ratings.
        self.centre = nn.Parameter(0.1 * torch.randn(fine, 1, 1, 1))
        self.trunk = nn.Sequential(
            nn.BatchNorm3d(fine),
            ACTIVATIONS[activation](),
            halving(fine, middle, activation),
            convolution(middle, middle, activation),
            convolution(middle, middle, activation),
            halving(middle, coarse, activation),
            convolution(coarse, coarse, activation),
            nn.Conv3d(coarse, pooled, 1),
        )
        self.head = nn.Sequential(
            ACTIVATIONS[activation](), nn.Dropout(0.1), nn.Linear(pooled, len(ATTRIBUTES))
        )

    def forward(self, cubes: Tensor) -> Tensor:
        features = self.entry(fold(cubes))
        edge = features.shape[-1]
        millimetres = 2 * torch.arange(edge, device=cubes.device) - (edge - 1)
        bell = torch.exp(-0.5 * (millimetres / _CENTRE_SIGMA_MM) ** 2)
        mark = self.centre * (bell[:, None, None] * bell[:, None] * bell)
        pooled = self.trunk(features + mark.to(features.dtype)).amax(dim=(2, 3, 4))
        return as_attributes(self.head, pooled)
