import json
import shutil
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest

from pages import faults
from titra import RecordingError, SettingError
from titra.atomic import require_free
from titra.cli import main
from titra.epilepsy import Controller, Method, Reading, Slice, Tissue, demo, propose_labels, read_log, run_study
from titra.epilepsy.simulation.closed_loop import outcome


@pytest.fixture
def lab(recordings, tmp_path, monkeypatch):
    """The recordings as a lab's own, with nothing to say that they are simulated."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(recordings, Path("lab"), ignore=shutil.ignore_patterns("*.json"))


@pytest.fixture
def run(capsys):
    def call(line):
        with pytest.raises(SystemExit) as stop:
            main(["epilepsy", *line.split()])
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err

    return call


def test_fixed_rates_support_the_best_of_them_and_ask_for_the_rates_between(study, policy_file):
    assert (study.verdict, study.gain, study.details["best_rate"]) == ("unclear", (0, 0, 0), 0.5)
    assert study.value.estimate == pytest.approx(-0.04 * 0.5 * 1.63 / (1 - study.policy.discount), rel=0.05)
    assert study.details["simulated_truth"]["relative_gain"] == 0
    shares = study.to_frame().query("measure == 'seizure_share' and policy == 0").set_index("source")["estimate"]
    assert shares["observed"] == pytest.approx(shares["closed_loop"], abs=0.06)
    assert study.figures == ["comparison", "risks", "example"]
    schedule = pd.read_csv(policy_file.with_name("schedule.tsv"), sep="\t")
    assert sorted(set(schedule["frequency"])) == [0.2, 0.25, 0.32, 0.4, 0.5]


def test_a_small_forest_of_the_slides_fails_in_closed_loop_and_only_rejection_sampling_is_fooled(lab):
    result = run_study(lab, Method(protocol="paper", trees=8, iterations=8))
    assert (result.policy.hold, result.policy.discount, len(result.policy.columns)) == (1, 0.95, 114)
    seizure, _ = outcome(Slice(Tissue(sampling_rate=250), 5), Controller(result.policy), 250, 600)
    assert seizure > 2 * result.details["policies"][-1]["rejection"]["seizure_share"].estimate
    assert result.verdict == "unsupported"
    result.save("paper")
    with pytest.raises(SettingError, match="cannot titrate"):
        Controller.load("paper/policy.titra", learn=True)


def test_a_lab_s_study_names_stay_text_and_the_seed_fixes_the_result(lab, run):
    for path in list(lab.glob("simulated_01*")):
        path.rename(lab / path.name.replace("simulated_01", "<b>$x$"))
    assert run("study lab --out one --trees 10 --jobs 1")[0] == 0
    Path("old.toml").write_text(Path("one/settings.toml").read_text() + "ease = true\n")
    assert run("study lab --out two --config old.toml")[0] == 0
    for name in ("results.json", "policy.titra"):
        assert Path("one", name).read_bytes() == Path("two", name).read_bytes()
    found, page = json.loads(Path("one/results.json").read_bytes()), Path("one/report.html").read_text("utf-8")
    assert (found["verdict"], found["simulated_truth"]) == ("unclear", None)
    assert found["gain"]["low"] <= 0 <= found["gain"]["high"]
    assert "&lt;b&gt;$x$" in page
    assert "Rate given in the log" in page


def rewrite(lab, change):
    for path in lab.glob("*_events.tsv"):
        change(pd.read_csv(path, sep="\t")).to_csv(path, sep="\t", index=False)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lab: [path.unlink() for path in lab.glob("*0[23].edf")], "holds one slice"),
        (lambda lab: (lab / "simulated_02_events.tsv").unlink(), "simulated_02.edf has no labels"),
        (lambda lab: rewrite(lab, lambda it: it.dropna()), "no seizure is labelled"),
        (lambda lab: rewrite(lab, lambda it: it[it["frequency"].isna()]), "every frame is at 0 Hz"),
        (
            lambda lab: rewrite(
                lab, lambda it: it.assign(frequency=it["onset"] + np.random.default_rng(len(it)).random())
            ),
            "the limit is 12",
        ),
        (lambda lab: shutil.copy(lab / "simulated_01.edf", lab / "simulated_03.edf"), "the same signal"),
        (
            lambda lab: edfio.Edf([edfio.EdfSignal(np.sin(np.arange(240_000)), 50)]).write(lab / "simulated_02.edf"),
            "simulated_02.edf is sampled at 50 Hz",
        ),
    ],
)
def test_a_folder_that_cannot_be_studied_is_explained(lab, run, spoil, message):
    spoil(lab)
    status, printed = run("study lab --out out")
    assert (status, message in printed, Path("out").exists()) == (2, True, False)


class TestLabelling:
    def test_proposals_match_the_truth_keep_the_pacing_and_say_who_made_them(self, lab, run):
        truth, events = read_log(lab / "simulated_03.edf"), lab / "simulated_03_events.tsv"
        pd.read_csv(events, sep="\t").dropna().to_csv(events, sep="\t", index=False)
        assert "labels are never replaced" in run("label lab --out lab")[1]
        assert "model-labelled" in run("label lab --out proposed")[1]
        assert [path.name for path in Path("proposed").iterdir()] == [events.name]
        proposed = read_log(lab / "simulated_03.edf", events=Path("proposed", events.name))
        assert np.sum(proposed.seizure != truth.seizure) < 0.1 * truth.seizure.sum()
        assert proposed.events.model_labelled
        np.testing.assert_array_equal(proposed.rate, truth.rate)

    def test_a_policy_s_detector_serves_too(self, recordings, policy_file):
        proposed = propose_labels(recordings / "simulated_01.edf", policy_file).events["simulated_01"]
        assert len(proposed.seizures) == pytest.approx(
            len(read_log(recordings / "simulated_01.edf").events.seizures), abs=3
        )

    def test_a_detector_never_learns_from_a_model_s_labels(self, lab):
        rewrite(lab, lambda it: it.assign(labelled_by="model"))
        with pytest.raises(RecordingError, match="no recording in which a person has labelled"):
            propose_labels(lab / "simulated_01.edf")

    def test_real_eeg(self, real_data, tmp_path):
        """One channel's crops teach, and another channel's are labelled."""
        for name, events in {"Seizure": "1\t40\tseizure\n", "NonSeizure": ""}.items():
            shutil.copy(real_data(f"chbmit/chb01_03_{name}.edf"), tmp_path)
            (tmp_path / f"chb01_03_{name}_events.tsv").write_text("onset\tduration\ttrial_type\n" + events)
        found = propose_labels(real_data("chbmit"), tmp_path, Reading(channel="F8-T8")).events
        assert len(found["chb01_03_NonSeizure"].seizures) == 0
        assert np.diff(found["chb01_03_Seizure"].seizures).sum() > 25


def test_the_features_table_takes_the_policy_s_advice(lab, run, policy_file):
    assert run("features lab --out all.parquet")[0] == 0
    table = pd.read_parquet("all.parquet")
    assert (table["episode"].nunique(), sorted(set(table["action"]))) == (3, [0, 0.2, 0.5, 1])
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["recommend", str(policy_file), "all.parquet", "--out", "advice.csv"])
    assert len(pd.read_csv("advice.csv")) == len(table)
    (lab / "simulated_01_events.tsv").unlink()
    assert "has no labels" in run("features lab/simulated_01.edf --out one.csv")[1]
    assert pd.read_csv("one.csv").shape[1] == 2 + 114


def test_run_replays_a_file_or_closes_the_loop(lab, run, policy_file):
    assert run(f"run {policy_file} lab/simulated_01.edf --minutes 2 --max-rate 0.2 --out log.csv")[0] == 0
    log = pd.read_csv("log.csv")
    assert (log["hertz"].max(), log["limited"].any(), 118 < log["time"].max() <= 120) == (0.2, True, True)
    assert "never replaced" in run(f"run {policy_file} --simulator --out log.csv")[1]
    np.save("fast.npy", np.zeros(10))
    status, printed = run(f"run {policy_file} fast.npy --sampling-rate 50 --out other.csv")
    assert (status, "sampled at 50 Hz" in printed, Path("other.csv").exists()) == (2, True, False)


@pytest.mark.parametrize("given", [{"protocol": "slides"}, {"discount": 1}, {"protocol": "paper", "hold": 4}])
def test_bad_settings(given):
    with pytest.raises(SettingError):
        Method(**given)


@pytest.mark.slow
def test_the_demo_goes_through_files_and_says_that_they_are_simulated(tmp_path):
    exhibit = demo.run(tmp_path / "epilepsy", 0)
    assert "unseen simulated slices" in exhibit.truth
    assert len(list((tmp_path / exhibit.data).glob("*.edf"))) == 3
    assert "(simulated data)" in (tmp_path / "epilepsy" / "report.html").read_text("utf-8")


def test_only_a_whole_study_may_replace_the_folder(policy_file):
    files = [policy_file.with_name(name) for name in ("report.html", "results.json", "policy.titra")]
    require_free(files)
    with pytest.raises(ValueError, match="holds a study"):
        require_free(files[:2])


@pytest.mark.slow
def test_the_report_in_a_browser(policy_file):
    assert faults(policy_file.with_name("report.html")) == []
