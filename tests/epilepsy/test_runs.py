"""The loop: a controller titrates and records, and a study judges those runs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from titra import RecordingError, SettingError
from titra.epilepsy import Controller, Limits, Method, Slice, Tissue, read_log, run_study
from titra.epilepsy.simulation.closed_loop import drive, outcome


@pytest.fixture(scope="module")
def confirmed(recorded_runs):
    return run_study(recorded_runs)


def test_the_study_confirms_the_gain_and_its_policy_titrates_unbidden(confirmed, tmp_path):
    assert (confirmed.verdict, confirmed.details["kind"], confirmed.details["best_rate"]) == (
        "better",
        "titrating",
        0.5,
    )
    seizure, hertz = outcome(Slice(Tissue(sampling_rate=250), 20), Controller(confirmed.policy), 250, 1_200)
    usual = outcome(Slice(Tissue(sampling_rate=250), 20), 0.5, 250, 1_200)
    truth = (usual[0] - seizure + 0.04 * 1.63 * (usual[1] - hertz)) / 0.01
    assert confirmed.gain.low < truth < confirmed.gain.high
    confirmed.save(tmp_path)
    assert all(words in (tmp_path / "report.html").read_text("utf-8") for words in ("simulated data", "model-labelled"))


def test_seizures_that_a_person_adds_overturn_the_verdict_and_the_experience(runs, confirmed):
    for path in runs.glob("*_events.tsv"):
        added = pd.DataFrame({"onset": [400, 600, 800, 1_000], "duration": 20, "trial_type": "seizure"})
        pd.concat([pd.read_csv(path, sep="\t").drop(columns="labelled_by"), added]).to_csv(path, sep="\t", index=False)
    result = run_study(runs)
    assert (result.verdict, result.details["kind"]) in (("worse", "steady"), ("unclear", "steady"))
    assert result.gain.estimate < 0
    before, after = (pd.DataFrame(each.details["experience"]) for each in (confirmed, result))
    assert after["slice"].max() == before["slice"].max() == 3 + 6
    assert after["seizures"].sum() >= before["seizures"].sum() + 10


def test_a_recording_holds_what_the_controller_saw_and_did(policy_file, tmp_path):
    signal = Slice(Tissue(sampling_rate=250), 3).advance(250 * 300, 0.5).astype(np.float32)
    signal[60_000:60_100] = np.nan
    controller = Controller.load(policy_file, learn=True)
    with pytest.raises(KeyboardInterrupt), controller.recording(tmp_path) as run:
        decisions = [controller.last, *controller.decide(signal)]
        raise KeyboardInterrupt
    np.testing.assert_array_equal(np.load(run.path)[:, 0], signal)
    written = pd.read_csv(tmp_path / "run_001_decisions.csv")
    assert written["hertz"].tolist() == [each.hertz for each in decisions]
    assert set(written["probability"][written["reason"] == "titrated"]) == {0.98}
    with pytest.warns(match="missing signal"):
        log = read_log(run.path)
    assert log.events.model_labelled
    assert log.events.rate_at(written["time"].to_numpy()[:-1] + 0.01).tolist() == written["hertz"].tolist()[:-1]
    with pytest.raises(SettingError, match="first sample"), controller.recording(tmp_path):
        pass


@pytest.mark.parametrize(("rate", "gain"), [(100, 1), (1_000, 1e-3), (5_000, 50)])
def test_experience_carries_across_gains_and_sampling_rates(confirmed, rate, gain):
    controller, preparation = Controller(confirmed.policy, sampling_rate=rate), Slice(Tissue(sampling_rate=rate), 21)
    preparation.gain *= gain
    decisions = [each for _, step in drive(controller, preparation, 400) for each in step]
    assert decisions[-1].hertz < 0.37
    assert all(each.time < 90 for each in decisions if each.seizure)
    while not controller.last.seizure and preparation.time < 500:
        controller.push(preparation.advance(controller.samples_due, 0))
    assert (controller.last.hertz, controller.seizures_spent) == (0.5, 1)
    assert controller.time - preparation.seizures[-1, 0] < 6


def test_titration_keeps_under_a_limit_without_flickering(confirmed):
    controller = Controller(confirmed.policy, Limits(max_pulses_per_minute=27), learn=True)
    rates = [each.hertz for _, step in drive(controller, Slice(Tissue(sampling_rate=250), 22), 400) for each in step]
    assert (max(rates), min(rates) < 0.4, np.count_nonzero(np.diff(rates)) <= 3) == (0.45, True, True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda runs: (runs / "run_002.titra").unlink(), "run_002.titra is missing"),
        (lambda runs: [path.unlink() for path in runs.glob("run_00[2-6]_decisions.csv")], "holds one run"),
    ],
)
def test_runs_that_cannot_be_studied_are_explained(runs, spoil, message):
    with pytest.raises(SettingError, match="preset schedules"):
        run_study(runs, Method(protocol="paper"))
    spoil(runs)
    with pytest.raises(RecordingError, match=message):
        run_study(runs)


def test_the_command_line_learns_from_slice_to_slice(policy_file, run):
    start = f"epilepsy run {policy_file} --simulator --minutes 5 --learn"
    assert "would be lost" in run(start)[1]
    assert "A replay cannot" in run(f"epilepsy run {policy_file} any.edf --learn --save next.titra")[1]
    assert ",titrated,0,0" in run(f"{start} --save next.titra")[1]
    status, printed = run(
        "epilepsy run next.titra --simulator --minutes 5 --learn --save next.titra --record runs --seed 1"
    )
    assert (status, "of its budget of 2" in printed) == (0, True)
    assert Controller.load("next.titra").experience["slice"].max() == 3 + 2
    assert not read_log(Path("runs/run_001.npy")).events.model_labelled
    assert ",titrated," not in run(f"{start} --save next.titra --seizure-budget 0")[1]
