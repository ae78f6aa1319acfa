"""The default study, its report and its model file, as a user meets them."""

import doctest
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from scipy.stats import mannwhitneyu, spearmanr
from walks import ODD, run, strides

from pages import faults
from titra import DataWarning, ModelFileError, TitraWarning, gait
from titra.gait import demo
from titra.gait import study as study_module
from titra.gait.features import NAMES

STORED = Path(__file__).parents[1] / "stored"
STAGES = [1, 3, 2.5, 2, 4]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    gait.write_walkers(walks := folder / "walks", each=5)
    (walks / "simulated_park2.csv").rename(walks / f"{ODD}.csv")
    names = sorted(path.stem for path in walks.glob("*park*"))
    facts = {"subject": names, "group": "park", "Age (years)": [60, 71, 55, 80, 66], "H&Y": STAGES}
    pd.DataFrame(facts).to_csv(walks / "subjects.csv", index=False)
    assert run("study", walks, "--out", folder) == 0
    return folder


@pytest.fixture(scope="module")
def results(study):
    return json.loads((study / "results.json").read_text(encoding="utf-8"))


def test_the_table_follows_from_the_subjects_records(results):
    for name, role in results["roles"].items():
        halves = [subject["second_half"] for subject in results["subjects"] if subject["role"] == name]
        observed, low, high = (
            pd.DataFrame(half[key] for half in halves)[list(NAMES)] for key in ("observed", "low", "high")
        )
        assert role["coverage"] == pytest.approx(((low <= observed) & (observed <= high)).to_numpy().mean())
        for method, row in role["methods"].items():
            foretold = pd.DataFrame(half["methods"][method] for half in halves)[list(NAMES)]
            assert row["error"] == pytest.approx(((foretold - observed).abs() / observed.std()).to_numpy().mean())


def test_the_comparisons_with_the_cv_are_scipys(results):
    table = pd.DataFrame(results["subjects"])
    healthy, patients = table[table.role == "healthy"], table[table.role == "patients"]
    assert patients.stage.tolist() == STAGES
    assert results["dopamine"]["stage"]["cv"]["estimate"] == pytest.approx(spearmanr(patients.cv, STAGES)[0])
    assert results["dopamine"]["groups"]["cv"]["estimate"] == pytest.approx(
        mannwhitneyu(patients.cv, healthy.cv)[0] / 25
    )


def test_the_report_leads_with_held_out_strides_and_keeps_text_as_text(study, results):
    page, own = ((study / name).read_text(encoding="utf-8") for name in ("report.html", f"subjects/{ODD}.html"))
    order = ["ARFIMA", "Hoehn and Yahr stage", "What the network adds", "Hypotheses of the model.", "doi:"]
    assert sorted(order, key=page.index) == order
    assert f"{results['roles']['patients']['methods']['network']['error']:.2f} for the network" in page
    assert "Hypotheses" in own
    assert "<b>&#" not in page + own
    assert faults(study / "report.html", study / "subjects" / f"{ODD}.html") == []


def test_a_script_of_the_first_release_gives_the_same_study_on_one_thread(study, results):
    with pytest.warns(DataWarning):
        cohort = gait.read(study / "walks")
    with pytest.warns(TitraWarning, match="--protocol paper"):
        again = gait.run_study(cohort, search=gait.Search(population=16, generations=10), jobs=1)
    assert again.to_dict() == results
    assert isinstance(again.model, gait.Model)
    assert again.to_frame().shape == (14, 13)
    assert again.figure("errors").axes
    assert again.figure(f"{ODD}/strides").axes
    assert (np.diff(again.model.dopamine_response(ODD)["cv"]) < 0).all()


def test_simulate_takes_treatments_and_calls_them_hypotheses(study, tmp_path, capsys):
    line = ["simulate", study / "model.titra", "--subject", ODD, "--out", tmp_path / "a.parquet", "--seed", 3]
    assert run(*line, "--levodopa", 150, "--minutes", 20, "--stimulation", 0.3, "--plot", tmp_path / "a.svg") == 0
    expected = gait.load(study / "model.titra").simulate(ODD, levodopa=150, minutes=20, stimulation=0.3, seed=3)
    assert pd.read_parquet(tmp_path / "a.parquet").stride.tolist() == expected.tolist()
    assert "hypothesis" in capsys.readouterr().out
    assert "hypothesis" in (tmp_path / "a.svg").read_text(encoding="utf-8")


def test_a_new_walker_needs_no_group_and_no_jax(study, tmp_path):
    np.savetxt(tmp_path / "visitor.txt", strides(7, "park"))
    line = ["gait", "fit", study / "model.titra", tmp_path / "visitor.txt", "--out", tmp_path / "new.titra"]
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "titra", *line], capture_output=True, text=True)
    before, after = gait.load(study / "model.titra"), gait.load(tmp_path / "new.titra")
    assert f"dopamine {after.to_frame().dopamine.iloc[-1]:.2f}" in done.stdout
    assert " jax\n" not in done.stderr
    assert np.array_equal(before.simulate(ODD), after.simulate(ODD))
    assert after.forecast("visitor", 100).eval("low < median < high").all()


def test_one_short_walk_that_cannot_be_halved_still_gets_a_report(tmp_path):
    # On its own, the first half loses its one odd stride as an outlier, and is then constant.
    np.savetxt(tmp_path / "park1.txt", np.r_[[1.1] * 13, 1.2, [1.1] * 12, [1, 1.2] * 13])
    with pytest.warns(DataWarning, match="only the patients"):
        gait.run_study(gait.read(tmp_path / "park1.txt")).save(tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "no walk could be cut" in page
    assert "not calibrated on any disease" in page


def test_the_demo_says_that_its_walkers_are_simulated(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "_EACH", 2)
    assert "ARFIMA" in demo.run(tmp_path, 0).summary
    assert "study of simulated walkers" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_docstrings_example():
    assert doctest.testmod(study_module) == (0, 5)


class TestSubjectsTable:
    @pytest.mark.parametrize(("ending", "write"), [("sav", pyreadstat.write_sav), ("dta", pyreadstat.write_dta)])
    def test_walks_and_coded_groups_come_from_spss_and_stata(self, tmp_path, ending, write):
        for number in (1, 2):
            write(pd.DataFrame({"stride": strides(number)}), tmp_path / f"{number}.{ending}")
        table = pd.DataFrame({"id": [1, 2], "group": [1, 2], "age": [61, np.nan], "hoehn_yahr": [np.nan, 2.5]})
        write(table, tmp_path / f"subjects.{ending}", variable_value_labels={"group": {1: "Control", 2: "PD"}})
        walks = gait.read(tmp_path).walks
        assert [(walk.group, walk.age, walk.stage) for walk in walks] == [("control", 61, None), ("pd", None, 2.5)]
        assert walks[0].usable == pytest.approx(strides(1))

    def test_a_stage_that_is_none_is_named_and_costs_nothing_else(self, walks, tmp_path):
        shutil.copy(walks / "simulated_park1.csv", tmp_path / "a.csv")
        (tmp_path / "subjects.csv").write_text("subject,group,age,stage\na,park,70,34\n")
        with pytest.warns(DataWarning, match="'stage', row 2: '34' is no stage"):
            (walk,) = gait.read(tmp_path).walks
        assert (walk.age, walk.stage) == (70, None)

    def test_only_the_severity_of_parkinsons_disease_is_a_stage(self, real_data, tmp_path):
        for name in ("park2.ts", "hunt3.ts", "subject-description.txt"):
            shutil.copy(real_data("gaitndd") / name, tmp_path)
        assert [(walk.age, walk.stage) for walk in gait.read(tmp_path).walks] == [(66, None), (44, 1.5)]


class TestModelFile:
    path = STORED / "gait-format-2.titra"

    def test_format_2_keeps_its_strides(self):
        model = gait.load(self.path)
        for subject, expected in pd.read_csv(STORED / "gait-format-2.csv").items():
            found = model.simulate(subject, len(expected), levodopa=100, stimulation=0.2, seed=1, uncertainty=True)
            assert found == pytest.approx(expected.to_numpy(), abs=1e-5)

    @pytest.mark.parametrize("name", ["gait-format-1.titra", "gait-format-2.titra"])
    def test_saving_again_loses_nothing(self, name, tmp_path):
        (model := gait.load(STORED / name)).save(tmp_path / "m")
        assert gait.load(tmp_path / "m").to_bytes() == model.to_bytes()

    def test_a_network_that_would_run_away_is_refused_despite_its_checksum(self, tmp_path):
        model = gait.load(self.path)
        replace(model, network=model.network._replace(feedback=2 * model.network.feedback)).save(tmp_path / "m")
        with pytest.raises(ModelFileError, match="damaged"):
            gait.load(tmp_path / "m")
