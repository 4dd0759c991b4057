"""`dsb train` for the networks of the diagnosis."""

import argparse
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dsb.cli.options import add_device, add_model, positive_int

_ROLES = {
    "screen": ("the dense network that marks candidate nodules", 8000),
    "attributes": ("the ensemble that rejects false alarms and rates nodules", 5000),
    "outline": ("the RDD-UNet that outlines nodules", 4000),
    "chest": ("the coarse network that finds masses and pneumonia", 5000),
}
_RECORDED = ("annotations", "excluded", "nodules", "hold_out", "model", "steps", "learning_rate", "seed")


def add_commands(networks: Any) -> None:
    for role, (summary, steps) in _ROLES.items():
        parser = networks.add_parser(
            role, help=summary, description=f"Train {summary}. Run it again to resume."
        )
        _add_data(parser)
        parser.add_argument(
            "--hold-out", type=_part, metavar="K/N", help="keep the Kth of N groups of patients out"
        )
        parser.add_argument("--nodules", type=Path, metavar="DIR", help="slabs of outlined nodules to insert")
        parser.add_argument(
            "--skip-folds", type=int, nargs="*", default=[0], metavar="F", help="of the slabs; default: 0"
        )
        parser.add_argument("--fine-tune", action="store_true", help="start from the weights of --model")
        parser.add_argument(
            "--no-mining", action="store_true", help="do without the false alarms of --model's screen"
        )
        parser.add_argument("--steps", type=positive_int, default=steps, help="default: %(default)s")
        parser.add_argument(
            "--learning-rate", type=float, default=3e-3, metavar="RATE", help="default: %(default)s"
        )
        parser.add_argument("--credit", metavar="TEXT", help="whose data this is; the manifest keeps it")
        parser.add_argument("--seed", type=_seed, default=0)
        parser.add_argument(
            "--cache", type=Path, metavar="DIR", help="for the cropped scans (default: in the output)"
        )
        if role == "attributes":
            parser.add_argument(
                "--members",
                type=positive_int,
                nargs="+",
                default=[1, 2, 3],
                metavar="N",
                help="default: 1 2 3",
            )
        parser.set_defaults(run=_train, role=role)
    summary = "the confidence and the listing threshold, on patients that the networks have not seen"
    parser = networks.add_parser("confidence", help=summary, description=f"Fit {summary}.")
    _add_data(parser)
    parser.add_argument(
        "--with",
        dest="others",
        type=Path,
        nargs="+",
        default=[],
        metavar="DIR",
        help="models of the same recipe that left other patients out; their findings are pooled",
    )
    parser.set_defaults(run=_calibrate)


def _add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scans", type=Path, help="LUNA16 or LIDC-IDRI as downloaded, or a folder of your own scans"
    )
    parser.add_argument(
        "-o", "--out", type=Path, required=True, metavar="MODEL_DIR", help="the model folder to write"
    )
    parser.add_argument(
        "--annotations", type=Path, metavar="CSV", help="the nodules, unless LIDC's XML is there"
    )
    parser.add_argument(
        "--excluded", type=Path, metavar="CSV", help="findings that are neither hit nor false alarm"
    )
    add_model(parser)
    add_device(parser)


def progress(items: Sequence[Any], what: str) -> Iterable[Any]:
    from tqdm import tqdm

    return tqdm(items, desc=what, unit="scan")


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 0")
    return int(text)


def _part(text: str) -> tuple[int, int]:
    part, _, parts = text.partition("/")
    if not (part.isdecimal() and parts.isdecimal() and 1 <= int(part) <= int(parts) > 1):
        raise argparse.ArgumentTypeError(f"{text} is not like 1/5, the first of five groups")
    return int(part), int(parts)


def _train(arguments: argparse.Namespace) -> None:
    from tqdm import tqdm

    from dsb.storage.model_folder import ModelFolder
    from dsb.training.material import Split, gather
    from dsb.training.recipes import recipe, schedule_for, train_into
    from dsb.training.sources import annotated_scans

    base = ModelFolder.open(arguments.model)
    mines = arguments.role in ("screen", "attributes") and not arguments.no_mining
    material = gather(
        annotated_scans(arguments.scans, arguments.annotations, arguments.excluded),
        arguments.nodules,
        Split(arguments.hold_out, arguments.skip_folds),
        arguments.cache or arguments.out / "training" / "scans",
        base if mines else None,
        progress,
    )
    for member in getattr(arguments, "members", [1]):
        chosen = recipe(arguments.role, material, member)
        with tqdm(total=arguments.steps, desc=chosen.name, unit="step", mininterval=1) as bar:

            def show(done: int, loss: float, bar: tqdm = bar) -> None:
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                bar.update(done - bar.n)

            seed = 100 * arguments.seed + member
            schedule = schedule_for(arguments.role, arguments.steps, arguments.learning_rate, seed)
            train_into(
                arguments.out,
                base,
                chosen,
                schedule,
                fine_tune=arguments.fine_tune,
                command=_command(arguments, member),
                credit=arguments.credit,
                material=material,
                device=arguments.device,
                on_step=show,
            )
    print(f"Wrote {arguments.out}. Use it with --model {shlex.quote(str(arguments.out))}")


def _calibrate(arguments: argparse.Namespace) -> None:
    from dsb.storage.model_folder import ModelFolder, write_model
    from dsb.training.confidence import fit_confidence
    from dsb.training.sources import annotated_scans

    base = ModelFolder.open(arguments.model)
    sources = annotated_scans(arguments.scans, arguments.annotations, arguments.excluded)
    fitted = fit_confidence([base.path, *arguments.others], sources, arguments.device, progress)
    write_model(arguments.out, {"detection": fitted}, {}, base=base)
    found = fitted["validation"]
    print(
        "On {scans} scans with {nodules} nodules, CPM is {cpm:.3f}. The default listing has "
        "{sensitivity:.0%} of them, with {false_alarms_per_scan:.2f} false alarms a scan.".format(**found)
    )
    print(f"Wrote {arguments.out}, which lists findings from a confidence of {fitted['threshold']:.2f}.")


def _command(arguments: argparse.Namespace, member: int) -> str:
    """Return the command for the manifest. Paths keep only their last part, so it can be shared."""
    words = ["dsb", "train", arguments.role, arguments.scans.name, "-o", arguments.out.name]
    for option in _RECORDED:
        if (value := getattr(arguments, option)) is not None:
            shown = "/".join(map(str, value)) if option == "hold_out" else getattr(value, "name", str(value))
            words += [f"--{option.replace('_', '-')}", shown]
    words += ["--skip-folds", *map(str, arguments.skip_folds)] * bool(arguments.nodules)
    words += ["--fine-tune"] * arguments.fine_tune + ["--no-mining"] * arguments.no_mining
    return shlex.join(words + ["--members", str(member)] * (arguments.role == "attributes"))
