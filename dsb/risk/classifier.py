"""From features to the probability of cancer: a logistic regression, and ExtraTrees on its residuals."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from dsb.errors import InputError
from dsb.networks.outputs import sigmoid
from dsb.risk.forest import Forest
from dsb.storage.model_folder import ModelFolder, write_model

FILE = "classifier.safetensors"
INTERACTIONS = "interactions"
"""The trees' entry among the drivers."""

_LEAST_PROBABILITY = 0.001


@dataclass(frozen=True, eq=False)
class Classifier:
    """The log odds are the intercept, plus a curve for each column, plus the trees.

    A curve is straight between its knots and flat beyond them, so no input acts outside the fitted range.
    """

    columns: tuple[str, ...]
    intercept: float
    knots: NDArray[np.float64]
    """(columns, knots), in the columns' own units."""
    effects: NDArray[np.float64]
    """The log odds that each curve adds at its knots; their mean over the cohort is 0."""
    forest: Forest
    prevalence: float
    """The cancer rate of the cohort that it was fitted to."""
    networks: str | None = None
    """The `networks_id` that made that cohort's features, if the table recorded one."""
    portable: bool = False
    """Whether it reads only columns that mean the same with any networks."""

    @classmethod
    def load(cls, model: ModelFolder) -> Self:
        section = model.section("classifier")
        arrays: dict[str, Any] = safetensors.numpy.load(model.read(FILE))
        try:
            classifier = cls(
                columns=tuple(section["columns"]),
                intercept=float(arrays["intercept"][0]),
                knots=arrays["knots"],
                effects=arrays["effects"],
                forest=Forest(**{field.name: arrays[field.name] for field in fields(Forest)}),
                prevalence=float(section["prevalence"]),
                networks=section["networks"],
                portable=bool(section["portable"]),
            )
            if len(classifier.columns) == len(classifier.knots) and 0 < classifier.prevalence < 1:
                return classifier
        except (KeyError, TypeError, ValueError):
            pass
        raise InputError(f"The classifier in {model.path} is damaged. Copy the model or run `dsb fit` again.")

    def save(self, path: Path, *, base: ModelFolder | None, provenance: Mapping[str, Any]) -> None:
        """Write a model folder that is `base` with this classifier."""
        arrays = {field.name: getattr(self.forest, field.name) for field in fields(Forest)}
        arrays |= {"intercept": np.array([self.intercept]), "knots": self.knots, "effects": self.effects}
        section = {name: getattr(self, name) for name in ("columns", "prevalence", "networks", "portable")}
        content = safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()})
        write_model(path, {"classifier": section | dict(provenance)}, {FILE: content}, base=base)

    def fits(self, networks_id: str) -> bool:
        """Say whether it may score features that these networks made."""
        return self.portable or self.networks == networks_id

    def check_networks(self, model: ModelFolder) -> None:
        """Refuse to score features from this folder's networks, unless the classifier belongs to them."""
        if self.fits(model.networks_id):
            return
        origin = "a table that does not record its networks" if self.networks is None else "other networks"
        raise InputError(
            f"The classifier in {model.path} was fitted to features from {origin}, so it cannot judge scans "
            f"with this model's networks. Run `dsb features` and then `dsb fit`, both with "
            f"--model {model.path}, or use another model."
        )

    def probability(self, features: Mapping[str, float], prevalence: float | None = None) -> float:
        """Return one patient's probability, among patients with this cancer rate (default: the cohort's)."""
        return float(self.probabilities(self._row(features), prevalence)[0])

    def probabilities(
        self, rows: NDArray[np.float64], prevalence: float | None = None
    ) -> NDArray[np.float64]:
        """The same for an array of (patients, columns)."""
        limit = logit(1 - _LEAST_PROBABILITY)
        return sigmoid(np.clip(self.log_odds(rows), -limit, limit) + self._shift(prevalence))

    def log_odds(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.intercept + sum(self._curves(rows)) + self.forest.predict(rows)

    def drivers(self, features: Mapping[str, float]) -> dict[str, float]:
        """Return what each column, and the trees, add to the log odds of the cohort's average patient."""
        row = self._row(features)
        parts = zip(
            [*self.columns, INTERACTIONS], [*self._curves(row), self.forest.predict(row)], strict=True
        )
        return {name: float(part[0]) for name, part in parts}

    def _curves(self, rows: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        return [np.interp(*curve) for curve in zip(rows.T, self.knots, self.effects, strict=True)]

    def _row(self, features: Mapping[str, float]) -> NDArray[np.float64]:
        if missing := [name for name in self.columns if not np.isfinite(features.get(name, np.nan))]:
            raise InputError(
                f"The classifier needs {', '.join(missing)}, which the scan's features lack. "
                "Add that to a table of features and use `dsb submit`, or fit without it."
            )
        return np.array([[features[name] for name in self.columns]], np.float64)

    def _shift(self, prevalence: float | None) -> float:
        check_prevalence(prevalence)
        return 0.0 if prevalence is None else float(logit(prevalence) - logit(self.prevalence))


def check_prevalence(prevalence: float | None) -> None:
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(f"A prevalence must be above 0 and below 1, not {prevalence:g}. Write 2% as 0.02.")


def logit(probability: ArrayLike) -> NDArray[np.float64]:
    return np.log(probability) - np.log1p(np.negative(probability))
