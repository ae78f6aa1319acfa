import sys
from datetime import UTC, datetime

import numpy as np
import pytest

from titra import RecordingError, SettingError
from titra.epilepsy import Controller, Reading, Slice, Tissue, propose_labels, read_log
from titra.epilepsy.signals.scoring import Agreement, as_scored


def test_events_are_merged_split_and_matched_with_szcore_s_tolerances():
    seizures = np.array([[100.0, 120], [200, 210], [1_000, 1_400], [3_000, 3_010]])
    assert as_scored(seizures).tolist() == [[100, 210], [1_000, 1_300], [1_300, 1_400], [3_000, 3_010]]
    alarms, frames = np.array([[104.0, 110], [965, 975], [2_000, 2_005], [3_071, 3_080]]), np.zeros(7_200, bool)
    scored = Agreement.of(seizures, alarms, frames, frames, 1.0, 2)
    assert (scored.sensitivity, scored.false_alarms_an_hour, scored.delays) == (0.5, 1, (6, 0))
    assert Agreement.total([scored, scored]).to_frame().loc[0, ["found_seizures", "hours", "delay"]].tolist() == [
        4,
        4,
        3,
    ]


@pytest.fixture(scope="module")
def two_leads():
    """The first lead is on a slice that pacing keeps calm, and the second on one that seizes."""
    calm, seizing = Slice(Tissue(sampling_rate=250), 1), Slice(Tissue(sampling_rate=250), 2)
    calm.advance(250 * 150, 1)
    return np.column_stack([calm.advance(250 * 400, 1), seizing.advance(250 * 400, 0)]), seizing.seizures


def test_a_seizure_on_any_channel_is_found_and_a_dead_one_is_passed_over(two_leads, policy_file, tmp_path):
    signal, seizures = two_leads
    np.save(path := tmp_path / "leads.npy", signal := np.column_stack([signal, np.zeros(len(signal))]))
    found = {
        channel: propose_labels(path, policy_file, Reading(channel=channel, sampling_rate=250)).events["leads"].seizures
        for channel in ("1", "1,2,3")
    }
    assert not len(found["1"])
    assert found["1,2,3"][1:, 0] == pytest.approx(seizures[1:, 0], abs=3)
    decisions = Controller.load(policy_file, channels=3).decide(signal)
    assert np.sum(np.diff([0, *(1 * each.seizure for each in decisions)]) > 0) == len(seizures)
    assert {each.reason for each in decisions} == {"starting", "policy", "held"}


def test_a_detector_learns_from_the_channel_that_shows_the_seizure(two_leads, tmp_path):
    signal, seizures = two_leads
    np.save(tmp_path / "teacher.npy", signal)
    np.save(tmp_path / "pupil.npy", signal[:, ::-1])
    rows = "".join(f"{start}\t{stop - start}\tseizure\n" for start, stop in seizures)
    (tmp_path / "teacher_events.tsv").write_text("onset\tduration\ttrial_type\n" + rows)
    found = propose_labels(tmp_path, reading=Reading(channel=[1, 2], sampling_rate=250)).events["pupil"].seizures
    assert found[:, 1] == pytest.approx(seizures[:, 1], abs=2)


class TestNwb:
    def write(self, path, signal, **timing):
        pynwb = pytest.importorskip("pynwb")
        file = pynwb.NWBFile("A simulated slice", "1", datetime(2020, 1, 1, tzinfo=UTC))
        group = file.create_electrode_group("wire", "", "CA3", file.create_device("rig"))
        file.add_electrode_column("label", "Its name")
        for label in ("CA1", "CA3"):
            file.add_electrode(group=group, location=label, label=label)
        electrodes = file.create_electrode_table_region([0, 1], "Both")
        file.add_acquisition(
            pynwb.ecephys.ElectricalSeries(name="LFP", data=signal, electrodes=electrodes, conversion=1e-3, **timing)
        )
        file.create_time_intervals("seizures").add_row(start_time=30.0, stop_time=45.0)
        paced = file.create_time_intervals("stimulation")
        paced.add_column("frequency", "In Hz")
        paced.add_row(start_time=50.0, stop_time=70.0, frequency=0.5)
        with pynwb.NWBHDF5IO(str(path), "w") as out:
            out.write(file)
        return path

    def test_the_samples_and_intervals_count_from_the_series_s_start(self, two_leads, tmp_path):
        signal = two_leads[0][:20_000]
        path = self.write(tmp_path / "a.nwb", signal, rate=250.0, starting_time=10.0)
        log = read_log(path, Reading(channel="CA3"))
        np.testing.assert_allclose(np.concatenate(list(log.recording.stretches[0].chunks())), signal[:, 1] / 1e3)
        assert (log.events.seizures.tolist(), log.events.stimulation.tolist()) == ([[20, 35]], [[40, 60, 0.5]])
        with pytest.raises(RecordingError, match=r"2 channels.*CA1"):
            read_log(path)

    def test_a_jump_in_the_timestamps_starts_an_episode(self, two_leads, tmp_path):
        stamps = np.arange(20_000) / 250 + np.repeat([0, 5], 10_000)
        log = read_log(self.write(tmp_path / "a.nwb", two_leads[0][:20_000], timestamps=stamps), Reading(channel="1,2"))
        assert (log.recording.sampling_rate, log.episode[-1], log.duration, len(log.channels)) == (250, 1, 85, 2)

    def test_another_file_and_a_missing_library_are_explained(self, tmp_path, monkeypatch):
        pytest.importorskip("pynwb")
        (path := tmp_path / "a.nwb").write_text("not HDF5")
        with pytest.raises(RecordingError, match="damaged"):
            read_log(path)
        monkeypatch.setitem(sys.modules, "pynwb", None)
        with pytest.raises(SettingError, match=r"\[nwb\]"):
            read_log(path)
