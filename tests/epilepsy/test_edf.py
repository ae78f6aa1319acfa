"""EDF files as recorders leave them, and annotations in a file of their own."""

from datetime import date, time

import edfio
import numpy as np
import pytest

from titra import DataWarning, RecordingError
from titra.epilepsy import Framing, Reading, read_log

NOISE = np.random.default_rng(0).standard_normal(100 * 200)
SHORT = Reading(framing=Framing(window=10, step=2))
DAY, NEXT_DAY = date(1999, 12, 31), date(2000, 1, 1)


def write(path, marks=None, *, signal=True, day=None, at=None, label="LFP"):
    edfio.Edf(
        [edfio.EdfSignal(NOISE, 100, label=label, physical_range=(-5.5, 5.5))] * signal,
        recording=edfio.Recording(startdate=day),
        starttime=at,
        annotations=marks and [edfio.EdfAnnotation(*it) for it in marks],
    ).write(path)
    return path


def recount(path, records, cut=0):
    raw = path.read_bytes()
    path.write_bytes(raw[:236] + b"%-8d" % records + raw[244 : len(raw) - cut])


def samples(log):
    return np.concatenate(list(log.recording.stretches[0].chunks()))


def test_decimal_commas_in_the_header(tmp_path):
    raw = write(path := tmp_path / "a.edf").read_bytes()
    path.write_bytes(raw[:244] + b"1,0     " + raw[252:512].replace(b"5.5", b"5,5") + raw[512:])
    np.testing.assert_allclose(samples(read_log(path)), NOISE, atol=1e-4)


@pytest.mark.parametrize("marks", [None, [(5, 5, "seizure")]])
@pytest.mark.parametrize("count", [-1, 0, 150])
def test_the_whole_records_of_a_crashed_recorder_are_read(tmp_path, count, marks):
    recount(write(tmp_path / "a.edf", marks), count, cut=77)
    with pytest.warns(DataWarning, match="a.edf was not closed.*199 whole records"):
        log = read_log(tmp_path / "a.edf")
    np.testing.assert_allclose(samples(log), NOISE[:19_900], atol=1e-4)


def test_events_under_way_at_a_crash_end_with_the_recording(tmp_path):
    recount(write(tmp_path / "a.edf", [(100, 240, "stim 1 Hz"), (190, None, "seizure start")]), -1, cut=77)
    with pytest.warns(DataWarning, match="not closed"):
        events = read_log(tmp_path / "a.edf").events
    assert (events.seizures.tolist(), events.stimulation.tolist()) == ([[190, 199]], [[100, 199, 1]])


def test_a_copy_that_lacks_counted_records_is_refused(tmp_path):
    recount(write(tmp_path / "a.edf"), 200, cut=77)
    with pytest.raises(RecordingError, match=r"cut short.*record 200 of 200"):
        read_log(tmp_path / "a.edf")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("marks", "padding"),
    [(None, bytes(4_096)), (None, b" " * 999), (None, b"\xff" * 200), (None, b"end"), ([(5, 5, "sz")], b"junk" * 999)],
    ids=["zeros", "spaces", "erased", "short", "anything after EDF+"],
)
def test_padding_is_no_signal(tmp_path, marks, padding):
    raw = write(path := tmp_path / "a.edf", marks).read_bytes()
    path.write_bytes(raw + padding)
    assert read_log(path).duration == 200


@pytest.mark.parametrize("text", ["≤20", "µ", "Ã©", "発作", "судороги", "crise n°1 – début"])  # noqa: RUF001
def test_valid_utf8_stays_utf8(tmp_path, text):
    log = read_log(write(tmp_path / "a.edf", [(30, 5, text)]), Reading(labels={text: "seizure"}))
    assert (log.recording.annotations[0].text, log.events.seizures.tolist()) == (text, [[30, 35]])


def scored(folder, signal, score):
    events = write(folder / "score.edf", [(30, 20, "seizure")], signal=False, day=score[0], at=score[1])
    return read_log(write(folder / "a.edf", day=signal[0], at=signal[1]), SHORT, events=events).events.seizures


@pytest.mark.filterwarnings("error::titra.DataWarning", "ignore:.*microsecond")
@pytest.mark.parametrize(
    ("signal", "score", "expected"),
    [
        ((DAY, time(10)), (DAY, time(10, 2)), [150, 170]),
        ((None, time(10)), (None, time(10, 2)), [150, 170]),
        ((None, None), (None, time(0, 2)), [150, 170]),
        ((None, None), (None, None), [30, 50]),
        ((DAY, time(23, 59)), (NEXT_DAY, time(0, 1)), [150, 170]),
        ((None, time(23, 59)), (NEXT_DAY, time(0, 1)), [150, 170]),
        ((None, time(10)), (None, time(9, 59, 20)), [0, 10]),
        ((DAY, time(10, 0, 0, 250_000)), (DAY, time(10)), [29.75, 49.75]),
        ((DAY, time(10)), (DAY, time(10, 0, 1, 500_000)), [31.5, 51.5]),
    ],
)
def test_onsets_count_from_the_start_of_their_own_file(tmp_path, signal, score, expected):
    assert scored(tmp_path, signal, score).tolist() == [expected]


@pytest.mark.parametrize("order", [1, -1])
def test_a_file_that_gives_no_start_is_taken_to_start_with_the_other(tmp_path, order):
    with pytest.warns(DataWarning, match="no clock in common"):
        assert scored(tmp_path, *[(DAY, time(10)), (None, None)][::order]).tolist() == [[30, 50]]


@pytest.mark.parametrize(("order", "message"), [(1, "lies outside"), (-1, "end before the recording starts")])
def test_annotations_of_another_day_are_refused(tmp_path, order, message):
    with pytest.raises(RecordingError, match=rf"score\.edf.*{message}"):
        scored(tmp_path, *[(DAY, time(10)), (NEXT_DAY, time(10))][::order])
