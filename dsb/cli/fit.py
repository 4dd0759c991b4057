"""`dsb fit`: a model folder with a classifier fitted to features and labels."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsb.cli import options
from dsb.errors import InputError

if TYPE_CHECKING:
    from dsb.cohort.tables import FeatureTable
    from dsb.risk.classifier import Classifier
    from dsb.risk.fitting import Labelled
    from dsb.storage.model_folder import ModelFolder

_FEW_CASES = 50


def configure(parser: argparse.ArgumentParser) -> None:
    add_cohort(parser)
    parser.add_argument(
        "-o", "--out", type=Path, required=True, metavar="DIR", help="the model folder to write"
    )
    parser.add_argument("--credit", metavar="TEXT", help="where the tables came from, for the manifest")
    add_method(parser)
    options.add_json(parser)
    parser.set_defaults(run=run)


def add_cohort(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("features", type=Path, help="the table that `dsb features` wrote")
    parser.add_argument("labels", type=Path, help="id,cancer; a further column, patient, ties repeat scans")
    options.add_model(parser)


def add_method(parser: argparse.ArgumentParser) -> None:
    method = parser.add_mutually_exclusive_group()
    method.add_argument(
        "--extra-columns",
        nargs="+",
        default=[],
        metavar="NAME",
        help="also use these columns of the features",
    )
    method.add_argument(
        "--recalibrate",
        action="store_true",
        help="for a small cohort: keep the model's classifier and refit only its level and slope",
    )
    method.add_argument(
        "--portable",
        action="store_true",
        help="use only the maxima and the location, which hold for any networks; no maximum lowers the risk",
    )
    parser.add_argument(
        "--repeats",
        type=options.positive_int,
        default=3,
        metavar="N",
        help="of the cross-validation (default: 3)",
    )
    parser.add_argument(
        "--seed", type=options.positive_int, default=1, help="for folds and trees (default: 1)"
    )


def choose_method(
    arguments: argparse.Namespace, features: "FeatureTable", model: "ModelFolder"
) -> tuple[str, tuple[str, ...], Callable[["Labelled"], "Classifier"]]:
    """Return the name of the way to fit that the options ask for, its columns and its function."""
    from dsb.risk.columns import PORTABLE
    from dsb.risk.fitting import fit_classifier, recalibrate

    features.check_networks(model)
    if arguments.recalibrate:
        classifier = features.classifier(model)
        return "recalibrated", classifier.columns, partial(recalibrate, classifier)
    fit = partial(fit_classifier, portable=arguments.portable, seed=arguments.seed)
    if arguments.portable:
        return "portable", PORTABLE, fit
    return "refitted", tuple(dict.fromkeys([*features.default_columns(), *arguments.extra_columns])), fit


def warn(sentences: Iterable[str]) -> None:
    from dsb.report.wording import printable

    for sentence in sentences:
        print(printable(sentence), file=sys.stderr)


def run(arguments: argparse.Namespace) -> None:
    from dsb.cohort.tables import FeatureTable, join_labels
    from dsb.evaluation.cross_validation import cross_validate
    from dsb.storage.model_folder import ModelFolder

    base = ModelFolder.open(arguments.model)
    _check_out(arguments.out, base)
    features = FeatureTable.read(arguments.features)
    method, columns, fit = choose_method(arguments, features, base)
    cohort, notes = join_labels(features, arguments.labels, columns)
    warn(notes)
    scores = cross_validate(cohort, fit, arguments.repeats, arguments.seed).summary()
    classifier = replace(fit(cohort), networks=features.networks, portable=arguments.portable)
    facts = {"method": method, "scans": len(cohort.cancer), "cancers": int(cohort.cancer.sum())}
    provenance = {**facts, "seed": arguments.seed, "credit": arguments.credit, "cross_validation": scores}
    classifier.save(arguments.out, base=base, provenance=provenance)
    cautions = _cautions(arguments, classifier, cohort, base)
    if scores["log_loss"] >= scores["constant_log_loss"]:
        cautions.append(
            "On patients left out, this classifier does no better than a constant. Do not rely on it."
        )
    warn(cautions)
    result = {**facts, **scores, "prevalence": classifier.prevalence, "columns": columns}
    print(
        json.dumps(result | {"warnings": notes + cautions})
        if arguments.json
        else _text(result, arguments.out)
    )


def _check_out(out: Path, base: "ModelFolder") -> None:
    from dsb.risk.classifier import FILE
    from dsb.storage.model_folder import EARLIER_BUNDLES, ModelFolder

    if out.is_file():
        raise InputError(f"{out} is a file, and a model is a folder. Give another path.")
    if not (out / "manifest.json").exists():
        return
    there = ModelFolder.open(out)
    if "networks" in there.manifest and there.networks_id in EARLIER_BUNDLES:
        return  # An earlier release's own fit: nobody's training is in it.
    theirs, ours = there.manifest["files"], base.manifest["files"]
    if any(name != FILE and ours.get(name) != digest for name, digest in theirs.items()):
        raise InputError(
            f"{out} holds other networks than the model {base.name!r}, and they would be lost. "
            f"Pass --model {out} to keep them, or write to another folder."
        )


def _cautions(
    arguments: argparse.Namespace, classifier: "Classifier", cohort: "Labelled", base: "ModelFolder"
) -> list[str]:
    cautions = []
    cancers = int(cohort.cancer.sum())
    if min(cancers, len(cohort.cancer) - cancers) < _FEW_CASES and not arguments.recalibrate:
        cautions.append(
            f"With under {_FEW_CASES} scans of one outcome, --recalibrate is likely to do better."
        )
    if not classifier.fits(base.networks_id):
        origin = (
            "is from an earlier release's networks" if classifier.networks else "does not record its networks"
        )
        cautions.append(
            f"The table {origin}, so this classifier scores such tables (`dsb submit`) "
            "but does not diagnose scans."
        )
    if arguments.extra_columns:
        cautions.append("A scan does not give the extra columns, so use this classifier with `dsb submit`.")
    return cautions


def _text(result: dict[str, Any], out: Path) -> str:
    return (
        f"Wrote {out}: a {result['method']} classifier on {len(result['columns'])} columns, from "
        f"{result['scans']:,} scans, {result['cancers']:,} with cancer ({result['prevalence']:.1%}).\n"
        f"Cross-validated log loss: {result['log_loss']:.4f} "
        f"(a constant: {result['constant_log_loss']:.4f}); AUC {result['auc']:.3f}; "
        f"{result['repeats']} x {result['folds']} folds."
    )
