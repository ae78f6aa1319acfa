import os
import stat
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import titra
from tables import observed
from titra.identity import VERSIONS
from titra.learn.policies.storage import to_bytes
from titra.parallel import workers
from titra.studies import fits
from titra.studies.cache import resumable
from titra.studies.fits import Job, fit_all
from titra.synthetic import Dosing

TABLE = observed(Dosing().log(40, 0))
DATA = titra.read(TABLE)
ALL, HALF = np.ones(DATA.episodes, bool), np.arange(DATA.episodes) % 2 == 0
CLONING = titra.Cloning(trees=2)
ONE = [Job(ALL, (CLONING,))]
POLICY = CLONING.fit(DATA)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TITRA_CACHE", str(tmp_path))
    monkeypatch.setattr(fits, "_SECONDS_WORTH_KEEPING", 0)
    return tmp_path / "fits"


@pytest.fixture
def fitted(monkeypatch):
    """The fits that ran, with a ready policy in place of the learning."""
    calls = []
    monkeypatch.setattr(fits, "fit_together", lambda learners, data: calls.append(learners) or [POLICY] * len(learners))
    return calls


def interrupted(data, jobs):
    with pytest.raises(KeyboardInterrupt), resumable():
        fit_all(data, jobs)
        raise KeyboardInterrupt


def test_a_rerun_fits_only_what_was_left_and_gives_the_same_bytes(folder, monkeypatch):
    greedy, network = titra.FittedQ(trees=2, iterations=2, caution=None), titra.SupervisedActorCritic(steps=20)
    jobs = [Job(HALF, (greedy, CLONING, network)), Job(ALL, (greedy,)), Job(~HALF, (CLONING,))]
    expected, fit_together, calls = fit_all(DATA, jobs), fits.fit_together, []

    def third_is_interrupted(learners, data):
        calls.append(learners)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return fit_together(learners, data)

    monkeypatch.setattr(fits, "fit_together", third_is_interrupted)
    with pytest.raises(KeyboardInterrupt), workers(1), resumable():
        fit_all(DATA, jobs)
    assert len(list(folder.iterdir())) == 4
    assert os.name == "nt" or stat.S_IMODE(folder.stat().st_mode) == 0o700
    with resumable():
        resumed = fit_all(titra.read(TABLE), jobs)
    assert calls[3:] == [(CLONING,)]
    for ours, theirs in zip(resumed, expected, strict=True):
        assert list(map(to_bytes, ours)) == list(map(to_bytes, theirs))
        assert all(a.recommend(TABLE).equals(b.recommend(TABLE)) for a, b in zip(ours, theirs, strict=True))
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("data", "job"),
    [
        (DATA, Job(HALF, (CLONING,))),
        (DATA, Job(ALL, (replace(CLONING, seed=1),))),
        (DATA, Job(ALL, (titra.FittedQ(trees=2),))),
        (replace(DATA, reward=DATA.reward + 1), ONE[0]),
        (replace(DATA, state=DATA.state.rename(columns=str.upper)), ONE[0]),
        (replace(DATA, state=DATA.state[::-1].reset_index(drop=True)), ONE[0]),
        (replace(DATA, episode_ids=DATA.episode_ids[::-1]), ONE[0]),
        (replace(DATA, actions=DATA.actions[::-1]), ONE[0]),
        (replace(DATA, staged=not DATA.staged), ONE[0]),
    ],
)
def test_any_change_is_fitted_anew(fitted, data, job):
    interrupted(DATA, ONE)
    interrupted(data, [job])
    interrupted(replace(DATA, source="moved.csv"), ONE)
    assert len(fitted) == 2


@pytest.mark.parametrize("name", ["titra", "numpy"])
def test_other_code_is_fitted_anew(fitted, monkeypatch, name):
    interrupted(DATA, ONE)
    monkeypatch.setitem(VERSIONS, name, "another")
    interrupted(DATA, ONE)
    assert len(fitted) == 2


def test_a_damaged_fit_is_replaced(fitted, folder):
    interrupted(DATA, ONE)
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    interrupted(DATA, ONE)
    interrupted(DATA, ONE)
    assert len(fitted) == 2


def test_quick_fits_and_the_users_own_code_are_not_kept(fitted, folder, monkeypatch):
    class Own(titra.Cloning):
        pass

    interrupted(DATA, [Job(ALL, (Own(),)), Job(ALL, (titra.FittedQ(regressor=Ridge()),))])
    monkeypatch.setattr(fits, "_SECONDS_WORTH_KEEPING", 1e9)
    interrupted(DATA, ONE)
    assert len(fitted) == 3
    assert not list(folder.iterdir())


@pytest.mark.parametrize("fault", ["not a folder", "full disk"])
def test_a_cache_that_cannot_be_written_fails_nothing(fitted, folder, monkeypatch, fault):
    def full(*_):
        raise OSError(28, "No space left on device")

    if fault == "full disk":
        monkeypatch.setattr(Path, "write_bytes", full)
    else:
        folder.touch()
    with resumable():
        assert fit_all(DATA, ONE) == [[POLICY]]


def test_a_study_removes_its_own_fits_and_abandoned_ones_only(fitted, folder):
    interrupted(DATA, [Job(HALF, (CLONING,))])
    (others,) = folder.iterdir()
    for name in ("abandoned-0.fit", "notes.txt"):
        (folder / name).touch()
        os.utime(folder / name, (0, 0))
    with resumable():
        with resumable():
            fit_all(DATA, ONE)
        assert len(list(folder.iterdir())) == 4
    assert set(folder.iterdir()) == {others, folder / "notes.txt"}


@pytest.mark.parametrize("fails", [False, True])
def test_abandoned_fits_go_though_the_next_study_fails_or_keeps_none(fitted, folder, fails):
    interrupted(DATA, ONE)
    (own,) = folder.iterdir()
    for path in (own, folder / "abandoned-0.fit", folder / ".titra-0.part"):
        path.touch()
        os.utime(path, (0, 0))
    if fails:
        interrupted(DATA, ONE)
    else:
        with resumable():
            pass
    assert list(folder.iterdir()) == [own] * fails
