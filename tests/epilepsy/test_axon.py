"""ABF 1 files, written here field by field."""

import struct

import numpy as np
import pytest

from titra import RecordingError
from titra.epilepsy import Framing, Reading, read_log
from titra.epilepsy.signals.recordings import open_recording

RATE, GAP_FREE, EPISODIC, VARIABLE = 100, 3, 5, 1
COUNTS = np.random.default_rng(0).integers(-9_000, 9_000, (60 * RATE, 2), dtype="<i2")


def write_abf(path, *, mode, channels=1, sweeps=1, unit=0, apart=0, tags=(), synch=()):
    """A count is 1/1024. `tags` are (time, text) and `synch` is (start, length), both in the file's own units."""
    parts = [COUNTS[:, :channels].tobytes(), b"".join(struct.pack("<i56s4x", at, text.ljust(56)) for at, text in tags)]
    parts = [part + bytes(-len(part) % 512) for part in (*parts, np.array(synch, "<i4").tobytes())]
    data, tagged, synched = 12 + np.cumsum([0, len(parts[0]), len(parts[1])]) // 512
    total, head = len(COUNTS) * channels, bytearray(12 * 512)
    for offset, layout, *values in [
        (0, "4sfhihi", b"ABF ", 1.83, mode, total, 0, sweeps),
        (20, "i", 20240102),
        (40, "3i", data, tagged, len(tags)),
        (92, "2i", synched, len(synch)),
        (120, "hf4xf4xi", channels, 1e6 / RATE / channels, unit, total // sweeps),
        (178, "f", apart),
        (244, "f4xi", 32, 32_768),
        (410, "16h", *range(channels), *[-1] * (16 - channels)),
        (442, "10s10s", b"CA1".ljust(10), b"EC".ljust(10)),
        *[(gains, "16f", *[1] * 16) for gains in (730, 922, 1050)],
    ]:
        struct.pack_into(f"<{layout}", head, offset, *values)
    path.write_bytes(head + b"".join(parts))
    return path


@pytest.mark.parametrize(("channels", "unit", "a_second"), [(1, 0, 100), (2, 0, 200), (2, 12.5, 80_000)])
def test_tags_mark_the_seizures_beside_a_file_of_pacing(tmp_path, channels, unit, a_second):
    tags = [(20 * a_second, "début".encode("cp1252")), (30 * a_second, "終了".encode())]
    path = write_abf(tmp_path / "a.abf", mode=GAP_FREE, channels=channels, sweeps=7, unit=unit, tags=tags)
    (tmp_path / "a_events.tsv").write_text("onset\tduration\ttrial_type\n40\t10\tstim 1 Hz\n")
    log = read_log(path, Reading(channel="CA1", labels={"début": "seizure start", "終了": "seizure end"}))
    assert log.events.seizures.tolist() == [pytest.approx([20, 30])]
    assert set(log.episode) == {0}


@pytest.mark.parametrize(
    ("given", "starts", "lengths"),
    [
        ({"mode": EPISODIC, "sweeps": 3}, [0, 20, 40], [20, 20, 20]),
        ({"mode": EPISODIC, "sweeps": 3, "apart": 50}, [0, 50, 100], [20, 20, 20]),
        ({"mode": EPISODIC, "sweeps": 2, "synch": [(200, 6_000), (9_200, 6_000)]}, [0, 45], [30, 30]),
        ({"mode": VARIABLE, "sweeps": 2, "unit": 100, "synch": [(0, 4_000), (900_000, 8_000)]}, [0, 90], [20, 40]),
        ({"mode": GAP_FREE, "synch": [(0, 4_000), (4_000, 4_000), (20_000, 4_000)]}, [0, 100], [40, 20]),
    ],
)
def test_each_sweep_has_its_samples_and_its_time_and_is_an_episode(tmp_path, given, starts, lengths):
    log = read_log(
        write_abf(tmp_path / "a.abf", channels=2, **given), Reading(channel="EC", framing=Framing(window=10))
    )
    sweeps = [np.concatenate(list(it.chunks())) for it in log.recording.stretches]
    assert [it.start for it in log.recording.stretches] == pytest.approx(starts)
    assert [len(it) / RATE for it in sweeps] == lengths
    np.testing.assert_array_equal(np.concatenate(sweeps), COUNTS[:, 1] / 1_024)
    assert log.episode[-1] + 1 == len(starts)


def test_a_copy_that_lost_its_tags_is_refused(tmp_path):
    path = write_abf(tmp_path / "a.abf", mode=GAP_FREE, tags=[(100, b"seizure start")])
    path.write_bytes(path.read_bytes()[:-512])
    with pytest.raises(RecordingError, match="ends before its tags"):
        open_recording(path)
