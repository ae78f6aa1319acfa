import edfio
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import titra.epilepsy.environment
from titra import SettingError
from titra.epilepsy import Schedule, Simulation, Slice, Tissue, read_log
from titra.epilepsy.simulation.experiment import write_edf


def seizure_share(hertz):
    preparation = Slice(Tissue(bath=(8, 8), noise=0, sampling_rate=100))
    preparation.advance(100 * 700, hertz)
    assert preparation.pulses == round(700 * hertz)
    return np.diff(np.maximum(preparation.seizures, 100)).sum() / 600


def test_slow_pacing_leaves_the_seizures_and_faster_pacing_stops_them():
    assert [seizure_share(hertz) for hertz in (0, 0.2, 0.5, 1)] == pytest.approx([0.26, 0.26, 0, 0], abs=0.03)


def test_the_first_seizure_is_where_plain_euler_steps_put_it():
    v, x, k, na, above = 25, 0.7, 3, 10, []
    for _ in range(40_000):
        rate, pump = 70 / (1 + np.exp(10 - v)), 0.2 / 1.75 / (1 + np.exp(3.5 - k)) / (1 + np.exp((25 - na) / 3))
        v, x, k, na = (
            v + (13.3 * np.log(k / 3) + 0.3 * rate * x - v + 0.05 * (-15 - v)) / 2,
            x + ((1 - x) / 2 - 0.01 * x * rate) / 1000,
            k + ((8 - k) / 17.5 - 20 * pump + 0.02 * rate) / 1000,
            na + ((10 - na) / 35 - 3 * pump + 0.03 * rate) / 1000,
        )
        above.append(v > 10)
    preparation = Slice(Tissue(bath=(8, 8), noise=0))
    preparation.advance(40_000, 0)
    assert preparation.seizures.ravel() == pytest.approx((np.flatnonzero(np.diff(above))[-2:] + 1) / 1000, abs=0.002)


@pytest.mark.parametrize("rate", [256, 1000, 5000])
def test_chunks_do_not_change_the_signal(rate):
    whole, parts = (Slice(Tissue(sampling_rate=rate), 3) for _ in range(2))
    pieces = [parts.advance(count, 1) for count in (1, 2, 997, 0, 3 * rate)]
    np.testing.assert_allclose(np.concatenate(pieces), whole.advance(1000 + 3 * rate, 1), atol=1e-9)


def test_the_files_hold_the_schedule(recordings):
    log = read_log(recordings / "simulated_02.edf")
    assert np.unique(log.rate, return_counts=True)[1] == pytest.approx([len(log.rate) / 4] * 4, rel=0.06)
    assert 0.05 < log.seizure.mean() < 0.25


def test_a_file_that_is_written_in_pieces_holds_the_whole_signal(tmp_path):
    signal = np.random.default_rng(0).normal(size=700_000)
    write_edf(tmp_path / "a.edf", np.array_split(signal, 3), 1_000)
    np.testing.assert_allclose(edfio.read_edf(tmp_path / "a.edf").signals[0].data, signal, atol=1e-4)


def test_a_simulation_replaces_no_other_files(tmp_path):
    (tmp_path / "mine.edf").write_text("mine")
    with pytest.raises(SettingError, match=r"holds mine\.edf"):
        Simulation(schedule=Schedule(minutes=1)).write(tmp_path)


def test_the_environment_is_gymnasium_s_and_pays_for_pulses_and_seizures():
    environment = gymnasium.make("titra/Slice-v0", tissue=Tissue(sampling_rate=200))
    check_env(environment.unwrapped)
    means = []
    for action in (0, 3):
        environment.reset(seed=1)
        means.append(np.mean([environment.step(action)[1] for _ in range(300)][60:]))
    assert means[0] == pytest.approx(-0.26, abs=0.08)
    assert means[1] == pytest.approx(-0.04 * 1.63, abs=0.001)


def test_the_environment_takes_gymnasium_s_render_mode():
    assert gymnasium.make("titra/Slice-v0", render_mode=None).render_mode is None
    with pytest.raises(SettingError, match="render_mode must be None"):
        titra.epilepsy.environment.SliceEnv(render_mode="human")
