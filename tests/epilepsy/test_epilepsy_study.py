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
from titra.epilepsy import Controller, Method, Reading, demo, propose_labels, read_log, run_study
from titra.epilepsy.detector import Agreement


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


def row(result, policy):
    return next(row for row in result.details["policies"] if row["policy"] == policy)


def test_the_default_policy_controls_seizures_with_fewer_pulses_than_any_fixed_rate_that_does(study):
    measures = row(study, "eased")["closed_loop"]
    assert measures["seizure_share"].estimate < 0.015
    assert measures["pulses_a_minute"].estimate < 26
    assert study.details["simulated_truth"]["relative_gain"] > 0.1


def test_the_logs_vouch_for_the_fixed_rates_but_not_for_easing(study):
    assert (study.verdict, study.value, study.gain, study.details["best_rate"]) == ("unsupported", None, None, 0.5)
    assert all(check.recovered for check in study.details["checks"])
    assert study.usual_care.estimate == pytest.approx(-0.04 * 0.5 * 1.632 / (1 - study.policy.discount), rel=0.05)
    assert study.details["without_easing"]["verdict"] == "unclear"


def test_the_slides_policy_fails_in_closed_loop_and_the_leading_estimate_is_not_fooled(recordings):
    result = run_study(recordings, Method(protocol="paper", trees=15))
    assert (result.policy.hold, result.policy.discount, len(result.policy.columns)) == (1, 0.95, 114)
    assert result.details["simulated_truth"]["gain"].estimate < 0
    assert result.gain is None or result.gain.estimate < 0


def test_a_lab_s_study_names_stay_text_and_the_seed_fixes_the_result(lab, run):
    for path in list(lab.glob("simulated_01*")):
        path.rename(lab / path.name.replace("simulated_01", "<b>$x$"))
    assert run("study lab --out one --no-ease --trees 10 --jobs 1")[0] == 0
    assert run("study lab --out two --config one/settings.toml")[0] == 0
    for name in ("results.json", "policy.titra"):
        assert Path("one", name).read_bytes() == Path("two", name).read_bytes()
    found, page = json.loads(Path("one/results.json").read_bytes()), Path("one/report.html").read_text("utf-8")
    assert (found["verdict"], found["simulated_truth"]) == ("unclear", None)
    assert found["gain"]["low"] <= 0 <= found["gain"]["high"]
    assert "&lt;b&gt;$x$" in page
    assert "Rate given in the log" in page
    assert Controller.load("one/policy.titra").pacing.easing is None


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
        (lambda lab: rewrite(lab, lambda it: it.assign(frequency=it["onset"])), "the limit is 12"),
        (lambda lab: shutil.copy(lab / "simulated_01.edf", lab / "simulated_03.edf"), "the same signal"),
        (
            lambda lab: edfio.Edf([edfio.EdfSignal(np.sin(np.arange(240_000)), 100)]).write(lab / "simulated_02.edf"),
            "simulated_02.edf is sampled at 100 Hz",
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
        agreement = Agreement.of(proposed.seizure, truth.seizure)
        assert agreement.sensitivity > 0.9
        assert agreement.false_frames < 0.1 * agreement.found_frames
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
    assert ",0.2,eased,0,0" in run(f"run {policy_file} --simulator --minutes 3")[1]
    np.save("fast.npy", np.zeros(10))
    status, printed = run(f"run {policy_file} fast.npy --sampling-rate 5000 --out other.csv")
    assert (status, "sampled at 5000 Hz" in printed, Path("other.csv").exists()) == (2, True, False)


@pytest.mark.parametrize("given", [{"protocol": "slides"}, {"discount": 1}, {"protocol": "paper", "hold": 4}])
def test_bad_settings(given):
    with pytest.raises(SettingError):
        Method(**given)


def test_the_demo_goes_through_files_and_says_that_they_are_simulated(tmp_path):
    exhibit = demo.run(tmp_path / "epilepsy", 0)
    assert "unseen simulated slices" in exhibit.truth
    assert len(list((tmp_path / exhibit.data).glob("*.edf"))) == 4
    assert "(simulated data)" in (tmp_path / "epilepsy" / "report.html").read_text("utf-8")


def test_only_a_whole_study_may_replace_the_folder(policy_file):
    files = [policy_file.with_name(name) for name in ("report.html", "results.json", "policy.titra")]
    require_free(files)
    with pytest.raises(ValueError, match="holds a study"):
        require_free(files[:2])


def test_the_report_in_a_browser(policy_file):
    assert faults(policy_file.with_name("report.html")) == []
