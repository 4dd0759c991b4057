"""The settings of a training run. It resumes only with the same ones."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 2e-3
    weight_decay: float = 0.02
    seed: int = 0
    data: str = ""
    """A digest of what is trained on, so that a run resumes only with the same patients."""
    muon: bool = False
    """Whether Muon trains the layers that suit it. AdamW trains the rest."""
    echoes: int = 1
    """How often each batch is used, mirrored anew. Above 1, all its volumes must be square."""

    def rate(self, step: int) -> float:
        """Return the learning rate: a warm-up, then a cosine decay."""
        warm_up = min(1.0, (step + 1) / (0.03 * self.steps))
        decay = 0.015 + 0.985 * (1 + math.cos(math.pi * step / self.steps)) / 2
        return self.learning_rate * (warm_up * decay)
