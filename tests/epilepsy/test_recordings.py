import shutil

import edfio
import numpy as np
import pandas as pd
import pytest
import wfdb
from neo.io import AxonIO

import titra
from titra import DataWarning, RecordingError, TitraError
from titra.data import delimited
from titra.epilepsy import FeatureStream, Framing, Reading, Rewards, read_log
from titra.epilepsy.signals.formats import arrays, edf
from titra.epilepsy.signals.recordings import find_recordings, open_recording

NOISE = np.random.default_rng(0).standard_normal(100 * 120).round(3)
HEADER = "onset\tduration\ttrial_type\tfrequency\n"
SHORT = Framing(window=10, step=2)


def samples(recording):
    return np.concatenate([chunk for stretch in recording.stretches for chunk in stretch.chunks()])


def write_edf(path, annotations=None, names=("LFP",)):
    signals = [edfio.EdfSignal(NOISE, 100, label=name) for name in names]
    edfio.Edf(signals, annotations=annotations and [edfio.EdfAnnotation(*it) for it in annotations]).write(path)
    return path


@pytest.fixture
def labelled(tmp_path):
    def read(events, name="a_events.tsv", **reading):
        (tmp_path / name).write_bytes(events if isinstance(events, bytes) else events.encode())
        return read_log(write_edf(tmp_path / "a.edf"), Reading(framing=SHORT, **reading))

    return read


class TestRealFiles:
    @pytest.mark.parametrize(
        "name",
        [
            "formats/edf/test_utf8.edf",
            "formats/edf/test_subsecond.edf",
            "formats/bdf/test_generator.bdf",
            "chbmit/chb01_03_Seizure.edf",
        ],
    )
    def test_every_channel_is_as_edfio_reads_it(self, real_data, name, monkeypatch):
        monkeypatch.setattr(edf, "CHUNK", 10_000)
        expected = (edfio.read_bdf if name.endswith("bdf") else edfio.read_edf)(real_data(name))
        for number, signal in enumerate(expected.signals, 1):
            recording = open_recording(real_data(name), channel=number)
            assert recording.sampling_rate == signal.sampling_frequency
            np.testing.assert_allclose(samples(recording), signal.data, atol=1e-9)
        assert [(pytest.approx(it.onset), it.text) for it in recording.annotations] == [
            (it.onset, it.text) for it in expected.annotations
        ]

    @pytest.mark.parametrize("name", ["16d22006_kim_gapfree", "2018_11_16_sh_0006", "pclamp11_4ch_abf1"])
    def test_abf_is_as_neo_reads_it_with_a_stretch_for_each_sweep(self, real_data, name):
        path = real_data(f"formats/abf/{name}.abf")
        sweeps = AxonIO(str(path)).read_block(signal_group_mode="split-all").segments
        recording = open_recording(path, channel=len(sweeps[0].analogsignals))
        assert len(recording.stretches) == len(sweeps)
        expected = np.concatenate([sweep.analogsignals[-1].magnitude.ravel() for sweep in sweeps])
        np.testing.assert_allclose(samples(recording), expected, rtol=1e-5)

    def test_sweeps_are_episodes_or_are_said_to_be_too_short(self, real_data):
        path = real_data("formats/abf/2018_11_16_sh_0006.abf")
        assert open_recording(path).annotations == [(pytest.approx(180.38, abs=0.01), 0, "+drug at 3min")]
        with pytest.raises(RecordingError, match=r"lasts 0\.1 s"):
            read_log(path)
        log = read_log(path, Reading(framing=Framing(window=0.05, step=0.01)))
        assert (log.episode[-1] + 1, log.time[6]) == (60, 5.05)

    def test_wfdb(self, real_data):
        path = real_data("formats/wfdb/100.dat")
        expected = wfdb.read_record(path.with_suffix(".hea"), layout="uniform").signals.values[:, 1]
        np.testing.assert_array_equal(samples(open_recording(path, channel="v5")), expected)
        log = read_log(path, Reading(channel="MLII", labels={"(N": "0.5 start"}))
        assert set(log.rate) == {0.5}

    @pytest.mark.parametrize("name", ["SC4001EC-Hypnogram.edf", "test_edfann.edf"])
    def test_annotations_alone_are_no_recording_but_can_be_its_events(self, real_data, name):
        path = real_data(f"formats/edf/{name}")
        with pytest.raises(RecordingError, match="holds no signal"):
            open_recording(path)
        assert sorted(it.text for it in edf.read_annotations(path)) == sorted(
            it.text for it in edfio.read_edf(path).annotations
        )

    def test_chbmit_with_the_uncropped_hour_s_seizure_and_with_its_own(self, real_data, tmp_path):
        path, reading = real_data("chbmit/chb01_03_Seizure.edf"), Reading(channel="F8-T8")
        with pytest.raises(RecordingError, match=r"from 2996 s to 3036 s lies outside .* ends at 41 s"):
            read_log(path, reading, events=real_data("chbmit/chb01_03.edf.seizures"))
        with pytest.raises(RecordingError, match="2 channels called 'T8-P8'"):
            read_log(path, Reading(channel="T8-P8"))
        (tmp_path / "e.tsv").write_text(HEADER + "1\t40\tseizure\tn/a\n")
        assert set(read_log(path, reading, events=tmp_path / "e.tsv").table()["reward"]) == {-1}

    def test_bids_events_in_a_hospital_s_words(self, real_data, tmp_path):
        stem = "sub-jh101_ses-presurgery_task-ictal_acq-ecog_run-01"
        shutil.copy(real_data(f"formats/bids/{stem}_events.tsv"), tmp_path)
        path = write_edf(tmp_path / f"{stem}_ieeg.edf")
        with pytest.raises(RecordingError, match="SZ EVENT"), pytest.warns(DataWarning):
            read_log(path)
        words = {"SZ EVENT # (EEG SZ)": "seizure start", "z electrographic end": "seizure end"}
        with pytest.warns(DataWarning, match="POST ICTAL"):
            assert read_log(path, Reading(labels=words)).events.seizures.tolist() == [[58.95, 79.875]]

    def test_szcore_events(self, real_data):
        path = real_data("formats/wfdb/100.hea")
        log = read_log(path, Reading(channel=1), events=real_data("formats/bids/sample.tsv"))
        assert log.events.seizures[:, 0].tolist() == [36.89, 304.56, 1023.45]

    @pytest.mark.parametrize(
        "name", ["edf/test_utf8.edf", "bdf/test_generator.bdf", "abf/16d22006_kim_gapfree.abf", "wfdb/100.dat"]
    )
    @pytest.mark.parametrize("share", [0, 0.001, 0.6])
    def test_a_truncated_file_is_named(self, real_data, tmp_path, name, share):
        source = real_data(f"formats/{name}")
        shutil.copy(real_data("formats/wfdb/100.hea"), tmp_path)
        (tmp_path / source.name).write_bytes(source.read_bytes()[: int(share * source.stat().st_size)])
        with pytest.raises(RecordingError, match=rf"{source.stem}\.\w+ is damaged or cut short"):
            read_log(tmp_path / source.name, Reading(channel=1))


class TestEdf:
    def test_no_window_spans_a_gap_and_a_later_seizure_keeps_its_place(self, tmp_path):
        raw = write_edf(tmp_path / "a.edf", [(100, 10, "seizure")]).read_bytes().replace(b"EDF+C", b"EDF+D")
        # The records from 100 s on move to 500 s, and the annotation with them.
        for second in range(100, 120):
            raw = raw.replace(b"+%d\x14" % second, b"+%d\x14" % (second + 400))
        (tmp_path / "a.edf").write_bytes(raw.replace(b"+100\x1510", b"+512\x1504"))
        log = read_log(tmp_path / "a.edf", Reading(framing=SHORT))
        assert log.time[log.episode == 0][-1] == 100
        assert log.time[log.episode == 1][0] == 510
        assert log.time[log.seizure].tolist() == [514, 516]
        assert log.table()["episode"].unique().tolist() == ["a-1", "a-2"]
        after = FeatureStream(100, SHORT).push(samples(log.recording)[10_000:]).features
        np.testing.assert_array_equal(log.features[log.episode == 1], after)

    @pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
    def test_accented_annotations_and_a_dummy_channel(self, tmp_path, encoding):
        raw = write_edf(tmp_path / "a.edf", [(30, 5, "Crise généralisée")], ["-", "LFP", "-"]).read_bytes()
        word = "généralisée\x14".encode()
        (tmp_path / "a.edf").write_bytes(raw.replace(word, word.decode().encode(encoding).ljust(len(word), b"\0")))
        log = read_log(tmp_path / "a.edf", Reading(labels={"crise généralisée": "seizure"}))
        assert (log.recording.channel, log.events.seizures.tolist()) == ("LFP", [[30, 35]])

    def test_several_channels_need_a_choice(self, tmp_path):
        with pytest.raises(RecordingError, match=r"2 channels\. Choose one with --channel.*'CA1', 'EC'"):
            read_log(write_edf(tmp_path / "a.edf", names=["CA1", "EC"]))

    def test_a_number_that_is_another_channel_s_name_is_ambiguous(self, tmp_path):
        path = write_edf(tmp_path / "a.edf", names=["Fp1", "F3", "1", "2", "5", "9"])
        with pytest.raises(RecordingError, match=r"ambiguous.*'Fp1'.*number 3.*number:1 or name:1"):
            open_recording(path, channel=1)
        meant = {"number:1": "Fp1", "name:1": "1", "3": "1", "5": "5", "9": "9", "name:f3": "F3"}
        assert {wanted: open_recording(path, channel=wanted).channel for wanted in meant} == meant

    def test_markers_of_starts_and_ends(self, tmp_path):
        marks = [(10, "Stim 0.5 Hz on"), (40, "LFS"), (70, "stim off"), (20, "Seizure onset"), (25, "seizure_end")]
        path = write_edf(tmp_path / "a.edf", [(at, None, text) for at, text in marks])
        events = read_log(path, Reading(labels={"lfs": "1 start"})).events
        assert (events.stimulation.tolist(), events.seizures.tolist()) == ([[10, 40, 0.5], [40, 70, 1]], [[20, 25]])


class TestArrays:
    @pytest.mark.parametrize("order", "CF")
    @pytest.mark.parametrize("axis", [0, 1])
    def test_numpy_in_any_layout(self, tmp_path, order, axis, monkeypatch):
        monkeypatch.setattr(arrays, "CHUNK", 1_000)
        np.save(tmp_path / "a.npy", np.asarray(np.stack([0 * NOISE, NOISE], axis), order=order))
        np.testing.assert_array_equal(samples(open_recording(tmp_path / "a.npy", channel=2, sampling_rate=100)), NOISE)

    @pytest.mark.parametrize(
        ("header", "line", "channel", "encoding"),
        [
            ("", "{x}\n", None, "utf-8"),
            ("µV\r\n", "{x}\r\n", None, "cp1252"),
            ("LFP\n", "{comma}\n", None, "utf-8"),
            ("Time,LFP\n", "{t},{x}\n", None, "utf-8-sig"),
            ("Time,LFP\nms,mV\n", "{t}0,{x}\n", "lfp", "utf-8"),
            ("Slice 3\nTime;LFP\n", "{t};{comma}\n", "LFP", "utf-8"),
            ('"Time (s)"\t"IN 0"\r\n', "{t}\t{x}\r\n", "in 0", "utf-16"),
            ("", "  {t}   {x:e}\n", 2, "utf-8"),
            ("", "{comma}\r", None, "utf-8"),
            ("Time,1,2\n", "{t},0,{x}\n", 2, "utf-8"),
            ("Time,1\n", "{t},{x}\n", 1, "utf-8"),
            ("Time (s)\tLFP\n(s)\t(µV)\n", "{t}\t{comma}\n", "lfp", "cp1252"),
        ],
    )
    def test_text_as_people_save_it(self, tmp_path, header, line, channel, encoding, monkeypatch):
        monkeypatch.setattr(delimited, "BLOCK", 50_000)
        lines = (line.format(t=at, x=value, comma=str(value).replace(".", ",")) for at, value in enumerate(NOISE))
        (tmp_path / "a.txt").write_bytes((header + "".join(lines)).encode(encoding))
        found = samples(open_recording(tmp_path / "a.txt", channel=channel, sampling_rate=100))
        np.testing.assert_allclose(found, NOISE)

    @pytest.mark.parametrize("dated", [False, True])
    def test_a_column_of_times_shows_a_gap_or_a_wrong_rate(self, tmp_path, dated):
        seconds = np.arange(len(NOISE)) / 100 + 60 * (np.arange(len(NOISE)) >= 5_000)
        stamps = pd.Timestamp("2024-03-31") + pd.to_timedelta(seconds.round(2), "s") if dated else seconds
        pd.DataFrame({"Time (s)": stamps, "LFP": NOISE}).to_csv(tmp_path / "a.csv", index=False)
        with pytest.warns(DataWarning, match="flat or missing"):
            log = read_log(tmp_path / "a.csv", Reading(sampling_rate=100, framing=SHORT))
        assert (log.time[log.episode == 0][-1], log.time[log.episode == 1][0], log.duration) == (50, 120, 180)
        with pytest.raises(RecordingError, match="does not fit 200 Hz"):
            read_log(tmp_path / "a.csv", Reading(sampling_rate=200))

    @pytest.mark.parametrize(
        ("content", "channel", "expected"),
        [
            ("nan\nNaN\n1\n\n2\n", None, [np.nan, np.nan, 1, np.nan, 2]),
            ("LFP\n" + "112,250\n-98,500\n" * 9, None, [112.25, -98.5] * 9),
            ("a b\n1 2\n3\n4 5\n6 7\n8", "b", [2, np.nan, 5, 7, np.nan]),
            ("time,LFP\n0,1\n\n0.01,2\n0.02,\n0.03,4\n,\n", None, [1, 2, np.nan, 4]),
            ("LFP,pulse\n" + "3,0\n-2,1\n" * 9, "LFP", [3, -2] * 9),
        ],
    )
    def test_text_keeps_every_sample_in_its_place(self, tmp_path, content, channel, expected):
        (tmp_path / "a.txt").write_text(content)
        found = samples(open_recording(tmp_path / "a.txt", channel=channel, sampling_rate=100))
        np.testing.assert_array_equal(found, expected)

    def test_a_word_among_the_samples_and_a_missing_rate_are_named(self, tmp_path):
        (tmp_path / "a.txt").write_text("LFP\n" + "0.5\n" * 200 + "overload\n")
        with pytest.raises(RecordingError, match="row 202: 'overload'"):
            read_log(tmp_path / "a.txt", Reading(sampling_rate=100))
        with pytest.raises(RecordingError, match="--sampling-rate"):
            read_log(tmp_path / "a.txt")
        (tmp_path / "a.txt").write_text("time,LFP\n0,1\n0.01,2\n#REF!,3\n")
        with pytest.raises(RecordingError, match="'time', row 4: '#REF!'"):
            read_log(tmp_path / "a.txt", Reading(sampling_rate=100))

    @pytest.mark.parametrize("value", [np.nan, 0])
    def test_a_dropout_starts_a_new_episode(self, tmp_path, value):
        np.save(tmp_path / "a.npy", np.where(np.abs(np.arange(len(NOISE)) - 6_000) < 200, value, NOISE))
        with pytest.warns(DataWarning, match="6 of 56 frames"):
            log = read_log(tmp_path / "a.npy", Reading(sampling_rate=100, framing=SHORT))
        assert (log.time[log.episode == 0][-1], log.time[log.episode == 1][0]) == (58, 72)

    def test_wfdb_channels_at_different_rates(self, tmp_path):
        signals = [NOISE[:3_000], NOISE]
        given = {"units": ["mV"] * 2, "sig_name": ["slow", "fast"], "fmt": ["16"] * 2, "samps_per_frame": [1, 4]}
        wfdb.wrsamp("a", 50, e_p_signal=signals, adc_gain=[1000] * 2, baseline=[0, 0], write_dir=str(tmp_path), **given)
        for name, rate, signal in zip(given["sig_name"], [50, 200], signals, strict=True):
            recording = open_recording(tmp_path / "a.hea", channel=name)
            assert recording.sampling_rate == rate
            np.testing.assert_allclose(samples(recording), signal)


class TestLabels:
    EVENTS = HEADER + "20\t20\tstimulation\t0.5\n31.5\t5\tseizure\tn/a\n"

    def test_a_row_has_the_frame_s_label_and_the_next_step_s_action_and_reward(self, labelled):
        table = labelled(self.EVENTS).table(Rewards(seizure=-1.63, pulse=-0.1)).set_index("time")
        rows = table.loc[[18, 20, 30, 32, 34, 36, 40], ["action", "reward", "label", "recent_rate_1"]]
        assert rows.to_numpy().tolist() == [
            [0, 0, "normal", 0],
            [0.5, -0.1, "normal", 0],
            [0.5, -0.1, "stimulation", 0.5],
            [0.5, -2.1, "stimulation", 0.5],
            [0.5, -2.1, "seizure", 0.5],
            [0.5, -0.1, "seizure", 0.5],
            [0, 0, "stimulation", 0.5],
        ]
        assert titra.read(table.reset_index(), ignore=["label"]).state.shape[1] == 117

    @pytest.mark.parametrize(
        ("name", "content"),
        [
            ("a_events.csv", "Onset;Duration;Trial Type;Frequency\r\n31,5;5;SEIZURE ;\r\n20;20;Stimulation;0,5\r\n"),
            ("A_Events.tsv", EVENTS.encode("utf-16")),
            ("a_events.tsv", EVENTS + "33\t2\tsz\t\n50\t0\tperfusion changed\t\n"),
            ("a_events.tsv", "onset\tduration\ttrial_type\n20\t20\tstim 0.5Hz\n31.5\t5\tseizure\n"),
        ],
    )
    def test_events_as_people_save_them(self, labelled, name, content):
        events = labelled(content, name).events
        assert (events.seizures.tolist(), events.stimulation.tolist()) == ([[31.5, 36.5]], [[20, 40, 0.5]])

    def test_events_that_start_before_the_recording_are_clipped_to_it(self, labelled):
        events = labelled(HEADER + "-20\t35\tseizure\tn/a\n-100\t130\tstimulation\t1\n").events
        assert (events.seizures.tolist(), events.stimulation.tolist()) == ([[0, 15]], [[0, 30, 1]])
        with pytest.warns(DataWarning, match="1 of 2 seizure periods are left out"):
            log = labelled(HEADER + "-20\t5\tseizure\tn/a\n20\t4\tseizure\tn/a\n")
        assert log.time[log.seizure].tolist() == [22, 24]

    def test_a_header_alone_says_that_nothing_happened(self, labelled):
        assert set(labelled(HEADER).table()["reward"]) == {0}
        with pytest.raises(RecordingError, match="no column 'onset'"):
            labelled("notes\n")

    def test_annotations_give_the_pacing_that_a_file_of_seizures_lacks(self, tmp_path):
        (tmp_path / "a_events.tsv").write_text(HEADER + "5\t5\tseizure\t\n")
        events = read_log(write_edf(tmp_path / "a.edf", [(1, 9, "stimulation 1 Hz"), (50, 5, "seizure")])).events
        assert (events.seizures.tolist(), events.stimulation.tolist()) == ([[5, 10]], [[1, 10, 1]])

    @pytest.mark.parametrize(
        ("rows", "message"),
        [
            ("31500\t5000\tseizure\t", "lies outside a.edf, which ends at 120 s"),
            ("100\t50\tstimulation\t1", "lies outside"),
            ("20\t20\tstimulation\tn/a", "at 20 s has no frequency"),
            ("20\tn/a\tseizure\t", "has no duration"),
            ("20\t-3\tseizure\t", "column 'duration', row 2"),
            ("soon\t3\tseizure\t", "column 'onset', row 2"),
            ("20\t20\tstimulation\t1\n30\t20\tstimulation\t0.5", "overlap"),
            ("20\t20\tstimulation\t1\n30\t5\tAnfall\t", "does not know the labels 'Anfall'"),
            ("20\t5\tseizure\t\n30\t5\tseizur\t", "does not know the labels 'seizur'"),
            ("20\t5\tseizure\t\n30\t5\tpacing\t1", "does not know the labels 'pacing'"),
            ("20\t5\tseizure\t\n30\t5\tILE\t", "does not know the labels 'ILE'"),
            ("20\t0.001\tstimulation\t0.5", "as short as one pulse"),
            ("20\t20\tstim 1 Hz\t0.5", "means 1 Hz, but its frequency is 0.5"),
            ("20\t0\tseizure start\t", "never ends"),
            ("20\t0\tseizure end\t", "never started"),
        ],
    )
    def test_bad_events_are_named(self, labelled, rows, message):
        with pytest.raises(TitraError, match=f"a_events.tsv.*{message}"):
            labelled(HEADER + rows)

    def test_no_labels(self, tmp_path):
        with pytest.raises(RecordingError, match=r"has no labels\. Put a_events\.tsv beside it"):
            read_log(write_edf(tmp_path / "a.edf")).table()


def test_a_folder_s_other_files_are_not_recordings(tmp_path):
    for name in ["a.edf", "._a.edf", "a_events.tsv", "notes.txt", "b.txt", "b_events.tsv", "c.hea", "c.dat", "D.ABF"]:
        (tmp_path / name).touch()
    assert [path.name for path in find_recordings(tmp_path)] == ["D.ABF", "a.edf", "b.txt", "c.hea"]
