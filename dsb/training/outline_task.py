"""Teaching RDD-UNet the share of readers who would draw each voxel inside the nodule in the middle."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from dsb.networks.losses import segmentation_loss
from dsb.preprocess.chest import OUTLINE_VOXELS, outline_spacing_mm
from dsb.preprocess.resample import Floats
from dsb.scan.grid import Grid
from dsb.training.loop import Batch, stacked
from dsb.training.sampling import Pose, sample
from dsb.training.scene import ORIGIN, Material, Scene

SETTINGS = {"width": 8, "dropout": 0.0, "convolutions": [1, 2, 2, 1], "batch_norm": True}


@dataclass(frozen=True)
class OutlineTask:
    material: Material
    batch_size: int = 8

    def batch(self, rng: np.random.Generator, progress: float) -> Batch:
        return stacked([self._example(rng) for _ in range(self.batch_size)])

    def loss(self, network: nn.Module, batch: Batch, progress: float) -> Tensor:
        outputs, share = network(batch[0]), batch[1]
        # Overlap alone forgives a rim too thick or too thin, which volume and doubling time do not.
        volumes = torch.sigmoid(outputs[0].float()).sum(dim=(1, 2, 3, 4)), share.sum(dim=(1, 2, 3, 4))
        volume_error = ((volumes[0] + 10) / (volumes[1] + 10)).log().abs().mean()
        return segmentation_loss(outputs, share, progress) + volume_error

    def _example(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        donor = max((self.material.donor(rng) for _ in range(2)), key=lambda donor: min(donor.readers, 3))
        pose = Pose.random(rng, np.exp(rng.uniform(-0.1, 0.15)), 0.08)
        # The cube is placed and sized by the other networks' estimates, so it is a little off here too.
        diameter = donor.attributes["diameter"] * pose.zoom
        cube = Grid.around(ORIGIN, OUTLINE_VOXELS, outline_spacing_mm(diameter * np.exp(rng.normal(0, 0.22))))
        pose = pose.pinning(rng.normal(0, 0.4 + 0.05 * diameter, 3), ORIGIN)
        scene = Scene.around(rng, self.material.hosts, donor, pose, cube)
        return scene.image(rng), sample(donor.share, donor.grid, pose, cube, scene.slices).clip(0, 1)
