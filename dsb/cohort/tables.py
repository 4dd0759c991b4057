"""A cohort's tables of features and labels, and who is missing from either."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dsb.errors import InputError
from dsb.risk.classifier import Classifier
from dsb.risk.columns import FEATURES, MASS_SCORE
from dsb.risk.fitting import Labelled
from dsb.storage.model_folder import EARLIER_BUNDLES, ModelFolder
from dsb.storage.tables import Table, read_table, some, write_table

ID_NAMES = ("patient_id", "patientid", "patient", "scan_id", "case_id", "subject_id")
_ALIASES = {"id": ID_NAMES, "cancer": ("label",)}
_PATIENT_COLUMNS = ("patient", "patient_id", "patientid")
_OUTCOME = re.compile(r"([01]([.,]0*)?([eE]\+?0+)?)?")


@dataclass(frozen=True)
class FeatureTable:
    table: Table
    ids: list[str]
    networks: str | None
    """The `networks_id` that made the features, if the table records one."""
    failures: Mapping[str, str]
    """The patients for whom `dsb features` could make no row, with the reason."""

    @classmethod
    def read(cls, path: Path) -> Self:
        table = read_table(path, ["id"], aliases={"id": ID_NAMES})
        ids = table.ids()
        if not ids:
            raise InputError(f"{path} has no patients. Make it with `dsb features`.")
        networks = set(table.text("networks")) if "networks" in table else {""}
        if len(networks) > 1:
            raise InputError(
                f"{path} mixes features from different networks: {some(map(repr, sorted(networks)))}. "
                "Run `dsb features` on all the scans with one model."
            )
        return cls(table, ids, networks.pop() or None, _read_failures(failures_path(path), set(ids)))

    def rows(self, columns: Sequence[str]) -> NDArray[np.float64]:
        return np.column_stack([self.table.numbers(name) for name in columns])

    def default_columns(self) -> tuple[str, ...]:
        return (*FEATURES, MASS_SCORE) if MASS_SCORE in self.table else FEATURES

    def unassessable(self) -> list[str]:
        flags = self._by_id("assessable")
        return [name for name, flag in flags.items() if flag.casefold() not in ("true", "1", "yes")]

    def warnings(self) -> dict[str, str]:
        return self._by_id("warnings")

    def check_networks(self, model: ModelFolder) -> None:
        """Refuse a table that says it was made by other networks than this model's.

        An upgrade takes the earlier bundled networks away, so their tables pass.
        """
        if self.networks not in (None, model.networks_id, *EARLIER_BUNDLES):
            raise InputError(
                f"{self.table.path} was made by networks {self.networks}, but the model {model.name!r} has "
                f"{model.networks_id}. Pass the --model that made it, or run `dsb features` again."
            )

    def classifier(self, model: ModelFolder) -> Classifier:
        """Return the model's classifier, unless it and these features record different networks."""
        classifier = Classifier.load(model)
        self.check_networks(model)
        if self.networks is not None and not classifier.fits(self.networks):
            raise InputError(
                f"The classifier in {model.path} was not fitted to features from the networks that made "
                f"{self.table.path}. Run `dsb fit` on a table from those networks, or use another model."
            )
        return classifier

    def _by_id(self, name: str) -> dict[str, str]:
        cells = zip(self.ids, self.table.text(name), strict=True) if name in self.table else ()
        return {patient: cell for patient, cell in cells if cell}


def failures_path(features: Path) -> Path:
    return features.with_name(f"{features.name.removesuffix('.gz').removesuffix('.csv')}.failed.csv")


def write_features(path: Path, records: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
    """Write a row for each id and its record."""
    columns = ("id", *FEATURES, MASS_SCORE, "networks", "assessable", "warnings")
    write_table(path, columns, (_feature_row(name, record) for name, record in records))


def write_failures(features: Path, failures: Mapping[str, str]) -> None:
    """List beside a table of features the patients that it lacks, so that no later step loses them."""
    if failures:
        write_table(failures_path(features), ("id", "reason"), sorted(failures.items()))
    else:
        failures_path(features).unlink(missing_ok=True)


def read_ids(path: Path) -> list[str]:
    """Read the ids of a sample submission."""
    if ids := read_table(path, ["id"], aliases=_ALIASES).ids():
        return ids
    raise InputError(f"{path} has no patients. Give a table with a row for each id.")


def join_labels(features: FeatureTable, path: Path, columns: Sequence[str]) -> tuple[Labelled, list[str]]:
    """Return the scans that have both features and a label, and sentences that name all the others."""
    labels = read_table(path, ["id", "cancer"], aliases=_ALIASES)
    row_of_label = {name: row for row, name in enumerate(labels.ids())}
    cancer = _outcomes(labels)
    known = {name for name, row in row_of_label.items() if not np.isnan(cancer[row])}
    # Sorted, so that the order of rows in either file changes nothing.
    used = sorted((name, row) for row, name in enumerate(features.ids) if name in known)
    if not used:
        raise InputError(
            f"No id has both features and a label: {features.table.path} has {some(features.ids, 3)}, and "
            f"{path} has {some(sorted(known), 3) or 'none'}. Ids are text, so 007 is not 7."
        )
    label_rows = [row_of_label[name] for name, _ in used]
    rows = features.rows(columns)[[row for _, row in used]]
    cohort = Labelled(tuple(columns), rows, cancer[label_rows], _patients(labels.take(label_rows)))
    return cohort, _left_out(features, known)


def _feature_row(name: str, record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **record["features"],
        "id": name,
        "networks": record["model"]["networks_id"],
        "assessable": record["assessable"],
        "warnings": " ".join(record["warnings"]),
    }


def _read_failures(path: Path, present: set[str]) -> dict[str, str]:
    if not path.is_file():
        return {}
    table = read_table(path, ["id", "reason"])
    listed = zip(table.ids(), table.text("reason"), strict=True)
    return {name: reason for name, reason in listed if name not in present}


def _outcomes(labels: Table) -> NDArray[np.float64]:
    """Return 0, 1, or NaN where the cell is empty."""
    rows = zip(labels.ids(), labels.text("cancer"), strict=True)
    if wrong := [f"{name} has {cell!r}" for name, cell in rows if not _OUTCOME.fullmatch(cell)]:
        raise InputError(f"In {labels.path}, cancer must be 0, 1 or empty, but {some(wrong)}.")
    return np.array([float(cell[0]) if cell else np.nan for cell in labels.text("cancer")])


def _patients(labels: Table) -> NDArray[np.intp]:
    column = next((name for name in _PATIENT_COLUMNS if name in labels), "id")
    return np.unique(labels.ids(column, unique=False), return_inverse=True)[1]


def _left_out(features: FeatureTable, labelled: set[str]) -> list[str]:
    groups = {
        "Left out, with features but no label": [name for name in features.ids if name not in labelled],
        "Left out, with a label but no features": labelled - {*features.ids, *features.failures},
        "Left out, because their scans failed in `dsb features`": features.failures,
        "Used, although their scans cannot be assessed": labelled.intersection(features.unassessable()),
    }
    return [f"{what} ({len(names):,}): {some(sorted(names), 20)}." for what, names in groups.items() if names]
