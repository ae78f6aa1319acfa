import json
import re
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file
from walks import ODD, run

import titra
from pages import faults
from titra import DataWarning, ModelFileError, SettingError, gait
from titra.gait.anatomy import Weights
from titra.gait.features import NAMES, all_features
from titra.gait.paper.fitting import choose_base
from titra.gait.paper.training import train
from titra.gait.paper.weights import untrained
from titra.gait.roles import assign

STORED = Path(__file__).parents[1] / "stored"
QUICK = gait.Search(population=16, generations=8)
NOBODY = {"healthy": None, "patients": None}


@pytest.fixture(scope="module", autouse=True)
def each_base_is_trained_once():
    trained = cache(lambda strides: train(untrained(0), np.array(strides)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("titra.gait.paper.fitting.train", lambda _, strides: trained(tuple(strides)))
        yield


@pytest.fixture(scope="module")
def study(walks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    shutil.copytree(walks, folder / "walks")
    (folder / "walks" / "park9.csv").write_text("1.1\n1.2\n1.1\n")
    shutil.copy(walks / "simulated_park1.csv", folder / "walks" / "someone.csv")
    assert (
        run("study", folder / "walks", "--out", folder, "--protocol", "paper", "--population", 16, "--generations", 8)
        == 0
    )
    return folder


@pytest.fixture(scope="module")
def results(study):
    return json.loads((study / "results.json").read_text(encoding="utf-8"))


def test_the_table_is_what_the_stored_model_gives(walks, study, results):
    model, cohort = gait.load(study / "model.titra"), gait.read(walks)
    for role, group in {"healthy": "control", "patients": "park"}.items():
        members = [it for it in cohort.walks if it.group == group]
        differences = [np.abs(all_features(model.simulate(it.subject)) - all_features(it.strides)) for it in members]
        found = results["roles"][role]
        assert list(found["methods"]["genetic"]["differences"].values()) == pytest.approx(np.mean(differences, axis=0))
        errors = np.mean(differences, axis=0) / [found["scale"][name] for name in NAMES]
        assert found["methods"]["genetic"]["error"] == pytest.approx(errors[:8].mean())
        assert found["methods"]["genetic"]["error"] < found["methods"]["unadjusted"]["error"]
        assert found["base"]["forecast_r_squared"] < 0.5 < 0.99 < found["base"]["r_squared"]


def test_each_role_changes_only_its_own_parts(study):
    model = gait.load(study / "model.titra")
    assert np.array_equal(*(base.weights.cortex for base in model.bases.values()))
    changed = {"healthy": set(), "patients": set()}
    for fitted in model.subjects.values():
        for name, before, after in zip(Weights._fields, model.bases[fitted.role].weights, fitted.weights, strict=True):
            assert (np.abs(after - before) <= 0.1 * np.abs(before)).all()
            changed[fitted.role] |= {name} if (after != before).any() else set()
    assert changed["patients"] == {"cortex", "snc"}
    assert changed["healthy"] >= {"cortex", "snc", "direct", "indirect", "direct_output", "readout"}


def test_threads_and_bad_files_change_no_result(walks, results):
    again = gait.run_study(gait.read(walks), protocol="paper", search=QUICK, jobs=1).to_dict()
    assert (again["subjects"], again["roles"]) == (results["subjects"], results["roles"])
    assert [it["subject"] for it in results["data"]["left_out"]] == ["park9", "someone"]


def test_the_report_shows_its_numbers_and_keeps_text_as_text(study, results):
    page = (study / "report.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 8
    assert "memorisation" in page
    assert "park9 is left out" in page
    for label, key in {"All eight": "error", "The two unseen": "unseen_error"}.items():
        cells = re.findall(r"\d+\.\d+", page.split(f"{label}, in SD")[1].split("</tr>")[0])
        assert cells == [f"{it[key]:.2f}" for it in results["roles"]["healthy"]["methods"].values()]
    assert 'href="subjects/park%20%3Cb%3E%26%23%24x%24%2050%25.html"' in page
    own = (study / "subjects" / f"{ODD}.html").read_text(encoding="utf-8")
    assert "opamine" not in page + own
    assert "<b>&#" not in page + own


def test_the_stored_model_gives_the_studys_strides(study, results, tmp_path):
    subject = results["subjects"][-1]
    line = ["simulate", study / "model.titra", "--subject", subject["subject"], "--strides", "5000"]
    assert run(*line, "--out", tmp_path / "a.csv") == 0
    walk = pd.read_csv(tmp_path / "a.csv").stride
    assert walk[: subject["strides"]].tolist() == subject["series"]["simulated"]
    assert 0.5 < walk.var() / walk[: subject["strides"]].var() < 2


def test_features_writes_a_row_for_each_subject(walks, tmp_path):
    assert run("features", walks, "--out", tmp_path / "f.csv") == 0
    table = pd.read_csv(tmp_path / "f.csv")
    assert (len(table), list(table)[:2], tuple(table)[-10:]) == (4, ["subject", "group"], NAMES)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("features absent --out f.csv", "absent cannot be opened"),
        ("features . --out f.csv", "holds no walks"),
        ("features walks --out f.csv --foot both", "'left' or 'right'"),
        ("features walks --out f.csv --column x", "no column 'x'"),
        ("features walks --out walks/simulated_park1.csv", "is an input"),
        ("features walks --out f.csv --subjects walks/simulated_park1.csv", "no column 'group'"),
        ("study walks --out out --tolerance 10", "as 0.1 for 10%"),
        ("study walks --out out --population 2", "population must be"),
        ("study walks --out out --seed -1", "seed must be"),
        ("study walks --out out --patients hunt", "no group 'hunt'"),
        ("study walks --out out --patients park --healthy park", "cannot be both"),
        ("study walks --out out --protocol paper --healthy-base simulated_park1", "cannot be the base"),
        ("study walks --out out --protocol papers", "protocol must be"),
        ("study walks --out model.titra", "is a file"),
        ("simulate model.titra --subject x --out a.csv", "no subject 'x'"),
        ("simulate model.titra --subject simulated_park1 --out a.csv --strides 0", "strides must be"),
        ("simulate model.titra --subject simulated_park1 --out a.csv --dopamine nan", "dopamine must be"),
        ("simulate model.titra --subject simulated_park1 --out a.csv --plot a.png", "must end in .svg"),
        ("simulate model.titra --subject simulated_park1 --out a.csv --stimulation 130", "from 0 to 1, not 130"),
        ("simulate model.titra --subject simulated_park1 --out a.csv --levodopa -1", "levodopa must be"),
        ("simulate model.titra --subject simulated_park1 --out a.csv --seed -1", "seed must be"),
        ("simulate model.titra --subject simulated_park1 --out a.csv --dopamine 1.1", "Refit"),
        ("simulate model.titra --subject simulated_park1 --out a.csv --levodopa 100", "Refit"),
        ("simulate model.titra --subject simulated_park1 --out a.csv --plot a.svg", "Refit"),
        ("fit model.titra walks --out new.titra", "Refit"),
        ("fit model.titra walks --out model.titra", "is an input"),
        ("simulate walks/simulated_park1.csv --subject x --out a.csv", "not a titra gait model"),
    ],
)
def test_a_mistake_gives_status_2_and_one_message(line, message, walks, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(walks, "walks")
    shutil.copy(STORED / "gait-format-1.titra", "model.titra")
    status, printed = run(*line.split()), capsys.readouterr().err
    assert (status, printed.count("\n")) == (2, 1)
    assert message in printed
    assert {path.name for path in tmp_path.iterdir()} == {"walks", "model.titra"}


class TestRoles:
    def test_the_base_is_the_most_typical_and_the_scale_the_groups_sd(self, walks):
        cohort = gait.read(walks)
        walk = cohort.walks[1]
        members = [replace(walk, subject=str(it), usable=it * walk.strides) for it in (1, 2, 1.2, 0.9, 1.1)]
        with pytest.warns(DataWarning, match="only the healthy"):
            (role,), _ = assign(replace(cohort, walks=members), NOBODY)
        assert choose_base(role, None, []).subject == "1.1"
        assert role.scale[0] == pytest.approx(np.std([it.strides.mean() for it in members], ddof=1))
        # These walks share one Petrosian dimension, whose SD of zero would be no scale.
        assert role.scale[2] > 1e-4

    def test_subjects_without_a_group_are_named(self, walks):
        cohort = gait.read(walks)
        with pytest.raises(SettingError, match=r"No subject has a group: .*'simulated_park1'"):
            assign(replace(cohort, walks=[replace(it, group=None) for it in cohort.walks]), NOBODY)


def test_one_patient_is_enough_for_a_study_and_no_earlier_subject_s_page_stays(walks, study, tmp_path):
    base = gait.load(study / "model.titra").bases["patients"].subject
    shutil.copytree(study, tmp_path, dirs_exist_ok=True)
    shutil.copy(tmp_path / "subjects" / "simulated_control1.html", tmp_path / "subjects" / "kept.html")
    with pytest.warns(DataWarning, match="only the patients"):
        gait.run_study(gait.read(walks / f"{base}.csv"), protocol="paper", search=QUICK).save(tmp_path)
    assert list(gait.load(tmp_path / "model.titra").subjects) == [base]
    assert {page.stem for page in (tmp_path / "subjects").iterdir()} == {base, "kept"}


class TestModelFile:
    path = STORED / "gait-format-1.titra"

    def test_format_1_keeps_its_strides(self):
        model = gait.load(self.path)
        for subject, expected in pd.read_csv(STORED / "gait-format-1.csv").items():
            assert model.simulate(subject, len(expected)) == pytest.approx(expected.to_numpy(), abs=5e-4)

    def test_damage_is_refused(self, tmp_path):
        whole = self.path.read_bytes()
        renamed = whole.replace(b"simulated_park1", b"simulated_park7")
        for damaged in (b"", whole[:-9], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:], renamed):
            (tmp_path / "m").write_bytes(damaged)
            with pytest.raises(ModelFileError, match="damaged"):
                gait.load(tmp_path / "m")

    @pytest.mark.parametrize("snc", [np.zeros((3, 3), np.float32), np.full((30, 30), np.nan, np.float32)])
    def test_weights_that_are_no_network_are_refused_despite_their_checksum(self, snc, tmp_path):
        model = gait.load(self.path)
        bases = {role: it._replace(weights=it.weights._replace(snc=snc)) for role, it in model.bases.items()}
        replace(model, bases=bases).save(tmp_path / "m")
        with pytest.raises(ModelFileError, match="damaged"):
            gait.load(tmp_path / "m")

    def test_a_later_format_asks_for_an_upgrade(self, tmp_path):
        with safe_open(self.path, "numpy") as file:
            about = json.loads(file.metadata()["titra.gait"])
        save_file({}, tmp_path / "m", {"titra.gait": json.dumps(about | {"format": 99})})
        with pytest.raises(ModelFileError, match="Upgrade"):
            gait.load(tmp_path / "m")

    def test_models_and_policies_do_not_open_as_each_other(self):
        with pytest.raises(ModelFileError):
            gait.load(STORED / "format-1-fqi.titra")
        with pytest.raises(titra.PolicyFileError):
            titra.load(self.path)


@pytest.mark.slow
def test_the_pages_in_a_browser(study):
    assert faults(study / "report.html", study / "subjects" / f"{ODD}.html") == []
