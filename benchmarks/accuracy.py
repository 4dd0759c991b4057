"""Detection, ratings and outlines against LIDC's radiologists: `python -m benchmarks.accuracy inserted|real`.

`inserted` blends a fold's nodules into scans that were not trained on; `real` takes those scans' own nodules.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.command import DATA
from dsb import Pipeline, read_scan
from dsb.cli import main as dsb
from dsb.evaluation.scores import weighted_auc, weighted_mean, with_intervals
from dsb.networks.outputs import RATINGS
from dsb.preprocess.chest import prepare
from dsb.preprocess.lungs import find_lungs
from dsb.report.labels import paint_labels
from dsb.risk.findings import is_benign_calcified
from dsb.scan.grid import Grid
from dsb.storage.tables import write_table
from dsb.training.confidence import score_marks, trained_on
from dsb.training.donors import load_donors
from dsb.training.planting import misfit, on_grid, plant
from dsb.training.sources import AnnotatedScan, Finding, annotated_scans

PER_SCAN = 14
APART_MM = 40


@dataclass
class Case:
    """One true nodule, and the finding that hit it."""

    name: str
    patient: str
    truth: Finding
    slice_mm: float
    found: object = None
    listed: bool = False
    dice: float = np.nan


def inserted_scans(sources, donors, rng):
    """Yield copies of the hosts in turn, with their nodules: (name, patient, finding, box, mask)."""
    hosts = [(source, scan, find_lungs(scan)) for source in sources for scan in [read_scan(source.path)]]
    for copy, start in enumerate(range(0, len(donors), PER_SCAN)):
        source, scan, lungs = hosts[copy % len(hosts)]
        taken = [
            finding.center_lps_mm for finding in source.findings if finding.outlines or not finding.ignored
        ]
        truths = []
        for donor in donors[start : start + PER_SCAN]:
            places = lungs.grid.to_lps_mm(
                rng.choice(np.argwhere(lungs.mask), 400) + rng.uniform(-0.5, 0.5, (400, 3))
            )
            crowded = (np.linalg.norm(places[:, None] - np.reshape(taken, (-1, 3)), axis=2) < APART_MM).any(
                axis=1
            )
            place = places[np.argmin(misfit(scan, donor, np.eye(3), places, matched=False) + 9 * crowded)]
            scan = plant(scan, donor, place)
            box, majority = on_grid((donor.share >= 0.5).astype(np.float32), donor, scan.grid, place)
            finding = Finding(
                tuple(place), donor.attributes["diameter"], donor.readers, ratings=donor.attributes
            )
            truths.append((donor.id, donor.patient, finding, box, majority >= min(0.5, majority.max())))
            taken.append(place)
        own = [Finding(f.center_lps_mm, f.diameter_mm, ignored=True) for f in source.findings]
        yield AnnotatedScan(f"copy-{copy}", "", source.path, None, [t[2] for t in truths] + own), scan, truths


def real_scans(sources):
    for source in sources:
        scan, truths = read_scan(source.path), []
        for number, finding in enumerate(f for f in source.findings if not f.ignored):
            box, grid = scan.grid.crop(np.add(finding.center_lps_mm, [[-30], [30]]))
            truths.append(
                (f"{source.id}_{number}", source.patient, finding, box, finding.reader_share(grid) >= 0.5)
            )
        yield source, scan, truths


def judge(pipeline, scan, truths):
    """Return all of a scan's marks, and its cases."""
    nodules = pipeline.diagnose(scan, min_confidence=0).nodules
    cases = []
    for name, patient, finding, box, majority in truths:
        hits = [
            n
            for n in nodules
            if np.linalg.norm(np.subtract(n.center_lps_mm, finding.center_lps_mm)) < finding.diameter_mm / 2
        ]
        case = Case(
            name, patient, finding, scan.slice_mm, max(hits, key=lambda n: n.confidence, default=None)
        )
        if case.found and case.found.confidence >= pipeline.calibration.threshold:
            drawn = paint_labels([case.found], scan.source_grid) > 0
            case.listed, case.dice = True, 2 * (drawn[box] & majority).sum() / (drawn.sum() + majority.sum())
        cases.append(case)
    return nodules, cases


def print_outlines(cases):
    print("\n| Nodules | n | Listed | Dice | Median volume error |\n|---|---|---|---|---|")
    groups = {
        "All": lambda c: True,
        "Under 6 mm": lambda c: c.truth.diameter_mm < 6,
        "6 to 10 mm": lambda c: 6 <= c.truth.diameter_mm < 10,
        "10 mm or more": lambda c: c.truth.diameter_mm >= 10,
        "Solid": lambda c: c.truth.ratings["texture"] >= 4,
        "Part-solid or ground glass": lambda c: c.truth.ratings["texture"] < 4,
        "Slices under 2 mm": lambda c: c.slice_mm < 2,
        "Slices of 2 mm or more": lambda c: c.slice_mm >= 2,
    }
    for title, belongs in groups.items():
        group = [case for case in cases if belongs(case)]
        if listed := [case for case in group if case.listed]:
            dice = np.array([case.dice for case in listed])
            mean = with_intervals(
                {"dice": lambda w, dice=dice: weighted_mean(dice, w)}, np.array([c.patient for c in listed])
            )
            error = np.median(
                [abs((case.found.diameter_mm / case.truth.diameter_mm) ** 3 - 1) for case in listed]
            )
            low, high = mean["dice_interval"] or (np.nan, np.nan)
            print(
                f"| {title} | {len(group)} | {len(listed) / len(group):.0%} | "
                f"{mean['dice']:.3f} ({low:.2f} to {high:.2f}) | {error:.1%} |"
            )


def print_ratings(cases):
    columns = ["nodule_id", "patient_id", "diameter_mm", *RATINGS]
    with tempfile.TemporaryDirectory() as scratch:
        found, truth = Path(scratch, "found.csv"), Path(scratch, "truth.csv")
        write_table(
            truth,
            columns,
            ([c.name, c.patient, c.truth.diameter_mm, *map(c.truth.ratings.get, RATINGS)] for c in cases),
        )
        write_table(
            found,
            columns,
            (
                [c.name, c.patient, *(getattr(c.found, name) for name in columns[2:])]
                for c in cases
                if c.listed
            ),
        )
        dsb(["evaluate", "attributes", str(found), str(truth)])


def print_kinds(cases):
    """Score the two outputs that change a clinical category: calcium, and whether a nodule is solid."""
    listed = [case for case in cases if case.listed]
    calcified = np.array([case.truth.ratings["calcified"] >= 0.5 for case in listed])
    area = weighted_auc(calcified, np.array([case.found.calcification for case in listed]))
    scores = with_intervals({"auc": area}, np.array([case.patient for case in listed]))
    cleared = np.array([is_benign_calcified(case.found) for case in listed])
    suspect = np.array([case.truth.ratings["malignancy"] > 3 for case in listed])
    print("Calcification: AUC {:.3f} ({:.3f} to {:.3f})".format(scores["auc"], *scores["auc_interval"]))
    groups = {"calcified": calcified, "not calcified": ~calcified, "rated above 3": suspect}
    for title, group in groups.items():
        print(f"Cleared as benign calcium: {cleared[group].sum()} of {group.sum()} {title}")
    solid = np.array([case.truth.ratings["texture"] >= 4 for case in listed])
    called = np.array([case.found.texture == "solid" for case in listed])
    for title, group in {"solid": solid, "subsolid": ~solid}.items():
        print(f"Called solid: {called[group].sum()} of {group.sum()} {title}")


def errors(scan, source, nodules, cases):
    """Yield (row, rank, title, axial view) for each false alarm and each miss."""

    def view(center_lps_mm):
        return prepare(scan, Grid.around(center_lps_mm, 65, 0.7))[32]

    for row in score_marks(
        [(source.id, n.center_lps_mm, n.confidence) for n in nodules], [source]
    ).alarm_rows:
        yield (
            0,
            -nodules[row].confidence,
            f"False alarm, {nodules[row].confidence:.2f}",
            view(nodules[row].center_lps_mm),
        )
    for case in cases:
        if not case.listed:
            yield (
                1,
                -case.truth.diameter_mm,
                f"Missed, {case.truth.diameter_mm:.0f} mm",
                view(case.truth.center_lps_mm),
            )


def draw(tiles, path):
    """Draw the surest false alarms above the largest misses."""
    figure = Figure(figsize=(12, 4.5), layout="tight")
    for number, row in enumerate(figure.subplots(2, 6)):
        worst = sorted((tile for tile in tiles if tile[0] == number), key=lambda tile: tile[1])
        for axis, (_, _, title, picture) in zip(row, worst, strict=False):
            axis.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="bicubic")
            axis.set_title(title)
        for axis in row:
            axis.axis("off")
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["inserted", "real"])
    parser.add_argument("--scans", type=Path, default=DATA / "scans", help="LIDC-IDRI series")
    parser.add_argument("--annotations", type=Path, help="a folder of their XML, if it is not beside them")
    parser.add_argument("--nodules", type=Path, default=DATA / "nodules")
    parser.add_argument("--fold", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0, help="for the places of inserted nodules")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--picture", type=Path, help="draw the worst errors here")
    arguments = parser.parse_args()

    pipeline = Pipeline.load(arguments.model, precision=arguments.precision)
    seen = trained_on(pipeline.model)
    sources = [s for s in annotated_scans(arguments.scans, arguments.annotations) if s.patient not in seen]
    scans = real_scans(sources)
    if arguments.kind == "inserted":
        rng = np.random.default_rng(arguments.seed)
        rated_by = {
            p
            for name, net in pipeline.model.section("networks").items()
            if "attributes" in name
            for p in net["patients"]
        }
        donors = [
            d
            for d in load_donors(arguments.nodules)
            if d.fold == arguments.fold and d.readers >= 3 and d.patient not in rated_by
        ]
        scans = inserted_scans(sources, [donors[n] for n in rng.permutation(len(donors))], rng)

    judged, marks, cases, tiles = [], [], [], []
    for source, scan, truths in scans:
        nodules, more = judge(pipeline, scan, truths)
        judged.append(source)
        marks += [(source.id, nodule.center_lps_mm, nodule.confidence) for nodule in nodules]
        cases += more
        if arguments.picture and more:
            # Later copies of a host would repeat its false alarms.
            tiles += [t for t in errors(scan, source, nodules, more) if t[0] or len(judged) <= len(sources)]
    detection = score_marks(marks, judged)
    summary, (share, alarms) = detection.summary(), detection.at_threshold(pipeline.calibration.threshold)
    print(f"{len(cases)} {arguments.kind} nodules in {len(judged)} scans of {len(sources)} patients")
    print(
        "CPM {:.3f} ({:.3f} to {:.3f})".format(summary["cpm"], *summary["cpm_interval"]),
        np.round(summary["sensitivities"], 3),
    )
    print(f"Default listing: {share:.1%} of the nodules, {alarms:.2f} false alarms a scan")
    if arguments.picture:
        draw(tiles, arguments.picture)
    print_outlines(cases)
    print_ratings(cases)
    if arguments.kind == "inserted":
        print_kinds(cases)


if __name__ == "__main__":
    main()
