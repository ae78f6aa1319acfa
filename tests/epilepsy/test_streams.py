"""Live streams: the real library on loopback only, and a stand-in for the faults that loopback never has."""

import os
import subprocess
import sys
import time
import uuid
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from titra import RecordingError, SettingError
from titra.epilepsy import Controller, Limits, Slice, Tissue
from titra.epilepsy.control.streams import LiveStream

SIGNAL = Slice(Tissue(sampling_rate=250), 7).advance(250 * 30, 0.5)
LOOPBACK = """[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
MachineAddresses = {127.0.0.1}
AddressesOverride = {127.0.0.1}
ListenAddress = 127.0.0.1
[lab]
KnownPeers = {127.0.0.1}
SessionID = %s
"""
NAMESAKES = """
import pylsl
from titra.epilepsy.control.streams import LiveStream
outlets = [pylsl.StreamOutlet(pylsl.StreamInfo("slice", "EEG", 1, 250, "float32", rig)) for rig in "ab"]
LiveStream("slice")
"""


@pytest.fixture
def on_loopback(tmp_path):
    (tmp_path / "lsl.cfg").write_text(LOOPBACK % uuid.uuid4())
    return {"cwd": tmp_path, "env": os.environ | {"LSLAPICFG": str(tmp_path / "lsl.cfg")}, "text": True}


def test_a_live_stream_that_falls_silent(policy_file, tmp_path, on_loopback):
    np.save(tmp_path / "signal.npy", SIGNAL)
    options = ["--lsl", "slice", "--channel", "LFP", "--fallback", "1", "--minutes", "0.6", "--patience", "4"]
    with subprocess.Popen([sys.executable, Path(__file__).with_name("lsl_sender.py")], **on_loopback) as sender:
        try:
            command = [sys.executable, "-m", "titra", "epilepsy", "run", policy_file, *options, "--out", "log.csv"]
            done = subprocess.run(command, capture_output=True, timeout=120, **on_loopback)
        finally:
            sender.kill()
    assert done.returncode == 0, done.stderr
    log, controller = pd.read_csv(tmp_path / "log.csv"), Controller.load(policy_file, Limits(fallback=1))
    expected = [controller.last, *controller.decide(SIGNAL)]
    assert log["hertz"][log["time"] < 30].tolist() == [it.hertz for it in expected]
    assert set(map(tuple, log[log["time"] >= 30][["hertz", "reason"]].to_numpy())) == {(1, "late")}
    assert "the signal is late" in done.stderr


def test_two_streams_of_one_name_are_refused(on_loopback):
    done = subprocess.run([sys.executable, "-c", NAMESAKES], capture_output=True, timeout=60, **on_loopback)
    assert "2 LSL streams are called 'slice'" in done.stderr


class TimedOut(RuntimeError):
    pass


class Inlet:
    """A second of signal at each pull, from a sender whose clock is 500 s behind. `faults` are raised by method."""

    def __init__(self):
        self.faults, self.waits, self.seconds = {}, [], iter(SIGNAL.reshape(-1, 250, 1).tolist() * 99)

    def _fail(self, method):
        if method in self.faults:
            raise self.faults[method]("a fault")

    def info(self, timeout):
        self._fail("info")
        return SimpleNamespace(get_channel_labels=lambda: ["LFP"], nominal_srate=lambda: 250)

    def open_stream(self, timeout):
        self._fail("open_stream")

    def time_correction(self, timeout):
        self.waits.append(timeout)
        self._fail("time_correction")
        return 500

    def pull_chunk(self, timeout, most):
        time.sleep(timeout * bool(self.faults))
        self._fail("pull_chunk")
        return next(self.seconds), [0.0] * 250


@pytest.fixture
def inlet(monkeypatch):
    inlet = Inlet()
    library = SimpleNamespace(
        resolve_byprop=lambda *_, **__: ["slice"],
        StreamInlet=lambda _: inlet,
        local_clock=lambda: 500,
        util=SimpleNamespace(TimeoutError=TimedOut),
    )
    monkeypatch.setitem(sys.modules, "pylsl", library)
    return inlet


@pytest.mark.parametrize("method", ["time_correction", "pull_chunk"])
def test_a_timeout_brings_the_fallback_without_waiting_and_the_policy_returns(policy_file, inlet, method):
    decisions = LiveStream("slice", patience=0.1).feed(Controller.load(policy_file, Limits(fallback=0.3)))
    assert "policy" in [it.reason for it in islice(decisions, 12)]
    inlet.faults[method] = TimedOut
    assert next(decisions)[1:3] == (0.3, "late")
    assert set(inlet.waits[1:]) == {0}
    inlet.faults.clear()
    assert "policy" in [it.reason for it in islice(decisions, 12)]


def test_any_other_failure_ends_on_the_fallback(policy_file, inlet):
    decisions = LiveStream("slice").feed(Controller.load(policy_file, Limits(fallback=0.3)))
    assert "policy" in [it.reason for it in islice(decisions, 12)]
    inlet.faults["pull_chunk"], last = RuntimeError, []
    with pytest.raises(RecordingError, match="has closed"):
        last.extend(decisions)
    assert {it[1:3] for it in last} == {(0.3, "late")}


@pytest.mark.parametrize("method", ["info", "time_correction", "open_stream"])
def test_a_stream_that_does_not_answer_is_named(policy_file, inlet, method):
    inlet.faults[method] = TimedOut
    with pytest.raises(RecordingError, match="'slice' was found, but does not answer"):
        LiveStream("slice").feed(Controller.load(policy_file))


def test_a_missing_liblsl_is_named(tmp_path, monkeypatch):
    (tmp_path / "pylsl.py").write_text("raise RuntimeError('no binary found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pylsl", raising=False)
    with pytest.raises(SettingError, match=r"liblsl \(no binary found\).*PYLSL_LIB"):
        LiveStream("slice")
