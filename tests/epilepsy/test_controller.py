import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import titra
from titra import PolicyFileError, RecordingError, SettingError
from titra.epilepsy import Controller, FeatureStream, Limits, Slice, Tissue, read_log
from titra.epilepsy.control.limits import Limiter
from titra.epilepsy.control.pacing import Pacing
from titra.epilepsy.simulation.closed_loop import drive

STORED = Path(__file__).parents[1] / "stored"
TISSUE = Tissue(sampling_rate=250)
SIGNAL = Slice(TISSUE, 7).advance(250 * 200, 0.5)


@pytest.mark.parametrize("size", [7, 408, 5_000])
def test_any_chunks_give_the_same_decisions(policy_file, size):
    signal = np.where(np.arange(len(SIGNAL)) == 45_000, np.nan, SIGNAL)
    controller = Controller.load(policy_file, learn=True)
    decisions = [it for at in range(0, len(signal), size) for it in controller.decide(signal[at : at + size])]
    assert decisions == Controller.load(policy_file, learn=True).decide(signal)
    assert {it.reason for it in decisions} == {"starting", "policy", "held", "titrated", "missing"}
    assert controller.push([]) == decisions[-1].hertz


def test_the_controller_decides_as_recommend_does_on_the_same_frames(policy_file, recordings):
    log = read_log(recordings / "simulated_01.edf")
    signal = np.concatenate(list(log.recording.stretches[0].chunks()))
    decisions = pd.DataFrame(Controller.load(policy_file).decide(signal))
    own = decisions["hertz"].shift()
    recent = {f"recent_rate_{frames}": own.rolling(frames, min_periods=1).mean() for frames in (1, 8, 32)}
    decisions = decisions.assign(**recent).query("reason != 'starting'").reset_index()
    advice = titra.load(policy_file).recommend(log.unlabelled_table().join(decisions[list(recent)]))
    assert advice["time"].tolist() == pytest.approx(decisions["time"].tolist())
    assert advice["action"].tolist() == decisions["hertz"].tolist()
    assert advice["decided"].tolist() == (decisions["reason"] == "policy").tolist()


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("flat", lambda part: 0 * part),
        ("faint", lambda part: part / 1e4),
        ("missing", lambda part: np.nan * part),
        ("missing", lambda part: np.where(np.arange(len(part)) % 500, part, np.inf)),
        ("saturated", lambda part: np.clip(9 * np.sin(np.arange(len(part)) / 5) + part, -5, 5)),
        ("hum", lambda part: part + np.sin(2 * np.pi * 50.1 / 250 * np.arange(len(part)))),
        ("hum", lambda part: part + 0.3 * np.sin(2 * np.pi * 60 / 250 * np.arange(len(part)))),
        ("noise", lambda part: part + np.random.default_rng(0).normal(0, 0.3, len(part))),
        ("noise", lambda part: part + 50 * np.random.default_rng(0).normal(size=len(part)).cumsum()),
    ],
)
def test_a_bad_signal_brings_the_fallback_until_a_whole_frame_is_sound(policy_file, reason, spoil, caplog):
    controller = Controller.load(policy_file, Limits(fallback=0.3))
    assert controller.push(SIGNAL[:40_000]) != 0.3
    assert controller.push(spoil(SIGNAL[40_000:40_750])) == 0.3
    assert f"the signal is {reason}: falling back to 0.3 Hz" in caplog.text
    assert {it[1::3] for it in controller.decide(np.concatenate([spoil(SIGNAL)] * 3))} == {(0.3, False)}
    assert controller.push(SIGNAL[-4_000:]) == 0.5
    assert "sound again" in caplog.text


def test_a_late_signal_brings_the_fallback_at_once(policy_file):
    controller = Controller.load(policy_file, Limits(fallback=0))
    controller.push(SIGNAL)
    assert controller.miss(1, late=True)[0][:3] == (200, 0, "late")
    assert (controller.time, controller.push(SIGNAL[:3_000]), controller.push(SIGNAL[:1_000])) == (201, 0, 0.5)


@given(st.lists(st.tuples(st.sampled_from([0, 0.2, 0.5, 1]), st.floats(0.1, 20)), max_size=40), st.integers(0, 60))
def test_no_minute_holds_more_than_the_limit(requests, most):
    limiter, times, pulses = Limiter(Limits(max_pulses_per_minute=most), [0.2, 0.5, 1]), [0], [0]
    for wanted, seconds in requests:
        hertz = limiter.grant(wanted, times[-1], times[-1] + seconds)
        assert hertz == wanted or (hertz < wanted and most < 60)
        times.append(times[-1] + seconds)
        pulses.append(pulses[-1] + hertz * seconds)
    ends = np.append(times, np.add(times, 60))
    assert np.all(np.interp(ends, times, pulses) - np.interp(ends - 60, times, pulses) <= most + 1e-5)


@pytest.mark.parametrize(
    ("limits", "rates", "pulses"),
    [
        (Limits(max_rate=0.3), {0, 0.2}, 60),
        (Limits(max_pulses_per_minute=30), {0.5}, 150),
        (Limits(max_pulses_per_minute=20), {0, 0.2, 0.5}, 100),
    ],
)
def test_limits_hold_in_closed_loop(policy_file, limits, rates, pulses):
    controller, preparation = Controller.load(policy_file, limits), Slice(TISSUE, 2)
    assert {it.hertz for _, step in drive(controller, preparation, 300) for it in step} <= rates
    assert 0.5 * pulses <= preparation.pulses <= pulses


def test_mistakes_are_named(policy_file):
    with pytest.raises(RecordingError, match=r"50 Hz, and the policy's recordings at 250 Hz.*100 Hz or more"):
        Controller.load(policy_file, sampling_rate=50)
    with pytest.raises(RecordingError, match=r"500 Hz, and the policy's recordings at 100 Hz"):
        Controller.load(STORED / "format-1-pacing.titra", sampling_rate=500)
    with pytest.raises(RecordingError, match="1-D array"):
        Controller.load(policy_file).push(np.zeros((10, 2)))
    with pytest.raises(SettingError, match="at most max_rate"):
        Limits(max_rate=0.5, fallback=1)
    with pytest.raises(SettingError, match=r"fallback of 500 Hz is above every rate.*Give 1 Hz at most"):
        Controller.load(policy_file, Limits(fallback=500))
    with pytest.raises(PolicyFileError, match="not learned from recordings"):
        Controller(replace(titra.load(policy_file), use={}))


def test_a_stored_policy_sees_the_same_features_and_makes_the_same_decisions():
    """The features are part of the format: a stored policy's thresholds mean nothing if they change."""
    signal, expected = np.load(STORED / "simulated-slice.npy"), pd.read_csv(STORED / "format-4-pacing.csv")
    controller = Controller.load(STORED / "format-4-pacing.titra")
    pd.testing.assert_frame_equal(pd.DataFrame(controller.decide(signal)), expected)
    assert controller.experience["slice"].max() == 5
    features = FeatureStream(100).push(signal).features[::20]
    np.testing.assert_allclose(features, np.load(STORED / "simulated-slice-features.npy"), atol=1e-4)


def test_a_stored_plan_of_easing_becomes_the_rate_that_it_averaged(tmp_path):
    signal, before = np.load(STORED / "simulated-slice.npy"), pd.read_csv(STORED / "format-1-pacing.csv")
    Controller.load(STORED / "format-1-pacing.titra").save(tmp_path / "again.titra")
    for path in (STORED / "format-1-pacing.titra", tmp_path / "again.titra"):
        now = pd.DataFrame(Controller.load(path).decide(signal))
        pd.testing.assert_frame_equal(now[["time", "seizure"]], before[["time", "seizure"]])
        assert now["hertz"].tolist() == sorted(now["hertz"], reverse=True)
        assert set(zip(now["hertz"], now["reason"] == "eased", strict=True)) == {(0.5, False), (0.4, True)}
    assert {it.hertz for it in Controller.load(path, Limits(seizure_budget=0)).decide(signal)} == {0.5}
    assert Controller.load(path, learn=True).push(signal) == 0.5


def test_a_forged_detector_is_refused(policy_file):
    policy = titra.load(policy_file)
    nodes = policy.use_arrays["detector.nodes"].copy()
    nodes[0, 2] = 1 << 30
    with pytest.raises(PolicyFileError, match="damaged"):
        Pacing.of(replace(policy, use_arrays=policy.use_arrays | {"detector.nodes": nodes}))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_one_message(policy_file, run, monkeypatch):
    opener = Path.open
    monkeypatch.setattr(
        Path, "open", lambda it, *given, **named: opener(Path("/dev/full") if given == ("a",) else it, *given, **named)
    )
    status, printed = run(f"epilepsy run {policy_file} --simulator --minutes 0.1 --out log.csv")
    assert (status, printed.count("\n")) == (2, 1)
    assert "Cannot write log.csv: No space left on device. The controller has stopped" in printed
