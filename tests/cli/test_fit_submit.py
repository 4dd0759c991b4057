import json
import subprocess
import sys

import numpy as np
import pytest

from dsb.errors import InputError
from dsb.risk import fitting
from dsb.risk.classifier import Classifier
from dsb.risk.columns import FEATURES
from dsb.storage.model_folder import EARLIER_BUNDLES, ModelFolder
from dsb.storage.tables import read_table
from tests import cohort_cases
from tests.cohort_cases import dsb, write_tables

FIT = ("fit", "features.csv", "labels.csv", "--repeats", 1, "--json", "--model", "base", "-o")
SUBMIT = ("submit", "features.csv", "-o", "out.csv", "--model")


@pytest.fixture
def base(tmp_path, monkeypatch):
    model = cohort_cases.model(tmp_path / "base")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fitting, "_TREES", 4)
    write_tables(tmp_path, networks=model.networks_id, mass_score=np.arange(60.0), age=np.arange(60) % 7)
    return model


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def submitted():
    table = read_table("out.csv", ["id", "cancer"])
    return dict(zip(table.ids(), table.numbers("cancer").tolist(), strict=True))


def test_the_kaggle_tables_reach_the_published_log_loss(real_data, tmp_path, capsys):
    tables = [real_data / "dsb2017" / name for name in ("features.csv", "labels.csv")]
    result = json.loads(dsb(capsys, "fit", *tables, "-o", tmp_path, "--repeats", 1, "--json")[1])
    assert (result["scans"], result["cancers"], result["folds"]) == (1595, 419, 10)
    assert result["log_loss"] <= 0.393
    assert (tmp_path / "classifier.safetensors").stat().st_size < 1.5e6


def test_extra_columns_are_used_only_when_asked(base, capsys):
    assert json.loads(dsb(capsys, *FIT, "a")[1])["columns"] == [*FEATURES, "mass_score"]
    assert json.loads(dsb(capsys, *FIT, "b", "--extra-columns", "age")[1])["columns"][-1] == "age"
    assert dsb(capsys, *SUBMIT, "b")[0] == 0


def test_labels_that_tell_nothing_score_no_better_than_a_constant(base, tmp_path, capsys):
    labels = "".join(f"{number:03},{number % 2}\n" for number in range(60))
    (tmp_path / "labels.csv").write_text("id,cancer\n" + labels)
    result = json.loads(dsb(capsys, *FIT, "a")[1])
    assert result["log_loss"] > result["constant_log_loss"]
    assert "no better than a constant" in " ".join(result["warnings"])


def test_an_output_of_the_wrong_kind_is_refused_in_words(base, capsys):
    for words, cause in (
        ((*FIT, "labels.csv"), "labels.csv is a file"),
        (("submit", "features.csv", "--model", "base", "-o", "base"), "base is a folder"),
        (("features", "base", "-o", "new.csv", "--reports", "labels.csv"), "labels.csv is a file"),
    ):
        status, _, err = dsb(capsys, *words)
        assert status == 2 and cause in err


def test_patients_left_out_of_a_fit_are_named(base, tmp_path, capsys):
    edit(tmp_path / "labels.csv", "007,", "7,")
    (tmp_path / "features.failed.csv").write_text("id,reason\nlost,It has no lungs.\n")
    status, out, err = dsb(capsys, *FIT, "a", "--recalibrate")
    assert (status, json.loads(out)["scans"]) == (0, 59)
    for said in ("no label (1): 007.", "no features (1): 7.", "`dsb features` (1): lost."):
        assert said in err


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("000,1\n001,2\n002,yes", "001 has '2', 002 has 'yes'"),
        ("000,1\n000,0", "same id on several rows: 000"),
        ("0,1\n1,0", "007 is not 7"),
        ("000,1\n001,0\n002,0", "these labels have 1 and 2"),
    ],
)
def test_bad_labels_are_named(base, tmp_path, capsys, labels, message):
    (tmp_path / "labels.csv").write_text(f"id,cancer\n{labels}\n")
    status, _, err = dsb(capsys, *FIT, "a")
    assert status == 2
    assert message in err
    assert not (tmp_path / "a").exists()


def test_the_smallest_cohort_fits(base, tmp_path, capsys):
    (tmp_path / "labels.csv").write_text("id;cancer\n000;1,0\n001;0\n002;0.0\n003;1E+00\n004;\n")
    status, out, err = dsb(capsys, *FIT, "a")
    assert (status, json.loads(out)["scans"]) == (0, 4)
    assert "--recalibrate" in err


def test_retraining_keeps_a_portable_classifier_and_voids_a_refitted_one(base, tmp_path, capsys):
    dsb(capsys, *FIT, "own")
    own = ModelFolder.open("own")
    Classifier.load(own).check_networks(own)
    portable = cohort_cases.model(tmp_path / "a", b"retrained", base)
    Classifier.load(portable).check_networks(portable)
    stale = cohort_cases.model(tmp_path / "b", b"retrained", own)
    with pytest.raises(InputError, match="other networks"):
        Classifier.load(stale).check_networks(stale)


def test_features_of_other_networks_are_refused(base, tmp_path, capsys):
    cohort_cases.model(tmp_path / "base", b"retrained")
    for command in ((*FIT, "a"), (*SUBMIT, "base")):
        status, _, err = dsb(capsys, *command)
        assert status == 2
        assert f"was made by networks {base.networks_id}" in err


def test_a_table_from_an_earlier_release_still_submits_and_fits(base, tmp_path, capsys):
    dsb(capsys, *FIT, "today")
    dsb(capsys, *SUBMIT, "base")
    expected = submitted()
    edit(tmp_path / "features.csv", base.networks_id, EARLIER_BUNDLES[0])
    assert (dsb(capsys, *SUBMIT, "base")[0], submitted()) == (0, expected)
    assert "not fitted to features from the networks" in dsb(capsys, *SUBMIT, "today")[2]

    assert "does not diagnose scans" in dsb(capsys, *FIT, "earlier")[2]
    assert dsb(capsys, *SUBMIT, "earlier")[0] == 0
    with pytest.raises(InputError, match="other networks"):
        Classifier.load(ModelFolder.open("earlier")).check_networks(ModelFolder.open("earlier"))


def test_a_table_without_a_record_fits_and_submits_but_does_not_diagnose(base, tmp_path, capsys):
    write_tables(tmp_path)
    assert dsb(capsys, *FIT, "a")[0] == dsb(capsys, *SUBMIT, "a")[0] == 0
    with pytest.raises(InputError, match="does not record its networks"):
        Classifier.load(ModelFolder.open("a")).check_networks(ModelFolder.open("a"))
    write_tables(tmp_path, networks=base.networks_id)
    assert dsb(capsys, *SUBMIT, "a")[0] == 2
    write_tables(tmp_path, networks=[base.networks_id, "other"] * 30)
    assert "mixes features" in dsb(capsys, *SUBMIT, "base")[2]


def test_fit_does_not_overwrite_other_networks(base, tmp_path, capsys):
    cohort_cases.model(tmp_path / "mine", b"a week of training")
    assert "would be lost" in dsb(capsys, *FIT, "mine")[2]
    assert ModelFolder.open("mine").read("screen.safetensors") == b"a week of training"


def test_fit_overwrites_its_own_folder_from_an_earlier_release(base, tmp_path, capsys, monkeypatch):
    earlier = cohort_cases.model(tmp_path / "fitted", b"once bundled")
    monkeypatch.setattr("dsb.storage.model_folder.EARLIER_BUNDLES", (earlier.networks_id,))
    assert dsb(capsys, *FIT, "fitted")[0] == 0
    assert ModelFolder.open("fitted").networks_id == base.networks_id


def test_submit_follows_the_sample_and_fills_only_when_asked(base, tmp_path, capsys):
    (tmp_path / "sample.csv").write_text("id,cancer\n009,0.5\nabsent,0.5\n002,0.5\n")
    command = (*SUBMIT, "base", "--sample", "sample.csv", "--prevalence", 0.02)
    status, _, err = dsb(capsys, *command)
    assert (status, (tmp_path / "out.csv").exists()) == (2, False)
    assert "absent" in err
    status, out, err = dsb(capsys, *command, "--fill")
    assert (status, list(submitted()), submitted()["absent"]) == (0, ["009", "absent", "002"], 0.02)
    assert "within a year" in out and "rate of 2%" in out and "left out (58)" in out
    assert "absent" in err
    dsb(capsys, *command, "--fill", 0.5)
    assert submitted()["absent"] == 0.5


def test_submit_imports_no_heavy_library(base):
    script = f"import sys, dsb.cli; dsb.cli.main({[*SUBMIT, 'base']}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert len(submitted()) == 60
    assert not {"torch", "sklearn", "scipy", "pandas", "openvino"} & set(loaded.split())
