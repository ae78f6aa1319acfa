import numpy as np
import pytest

import titra
from tables import chain, observed, steps
from titra.synthetic import CarOnTheHill, Dosing


@pytest.fixture(scope="module")
def ward():
    return observed(Dosing().log(400, seed=0))


def messages(frame, level, **options):
    return " ".join(it.message for it in titra.read(frame, **options).findings if it.level == level)


def survived(frame):
    return frame.groupby("episode").reward.transform("max")


UNKNOWABLE = {
    "died": lambda it: 1 - survived(it),
    "discharged_to": lambda it: np.where(survived(it), np.where(it.episode % 2, "home", "rehab"), "morgue"),
    "days_to_death": lambda it: (it.episode % 7 + it.time * 0.1).where(survived(it) == 0),
    "outcome": lambda it: it.reward,
    "final_status": lambda it: it.reward.where(it.terminal == 1),
    "length_of_stay": lambda it: it.groupby("episode").time.transform("size") / 12,
    "subject_id": lambda it: it.episode // 3,
    "chart": lambda it: "C" + it.episode.astype(str),
    "admission": lambda it: 7 * it.episode + 3,
    "row": lambda it: np.arange(len(it)),
}


@pytest.mark.parametrize("name", UNKNOWABLE)
def test_an_identifier_or_an_outcome_stops_learning(ward, name):
    frame = ward.assign(**{name: UNKNOWABLE[name]})
    with pytest.raises(titra.TableError, match=f"'{name}'.*--ignore"):
        titra.Cloning().fit(titra.read(frame).split()[0])
    assert not messages(frame, "stop", ignore=[name])
    assert name in messages(frame, "warning", state=["severity", name])


def test_a_column_that_gives_away_the_action_is_named(ward):
    rate = ward.action.map({"none": 0, "low": 5, "high": 20}) * np.random.default_rng(0).uniform(1, 2, len(ward))
    assert "'rate' gives away the action" in messages(ward.assign(rate=rate), "warning")


def test_the_previous_action_is_a_legitimate_state(ward):
    sticky = ward.assign(action=np.where((ward.time > 25) ^ (ward.episode % 2 == 0), "on", "off"))
    sticky["previous"] = sticky.groupby("episode").action.shift()
    assert not messages(sticky, "warning") + messages(sticky, "stop")


def test_ordinary_tables_raise_nothing(ward):
    for frame in (ward, ward[ward.episode < 40], CarOnTheHill().log(100, 0), chain(0.1, 0.1).log(200, 0)):
        assert not messages(frame, "warning") + messages(frame, "stop")


def test_the_real_table_is_understood(real_data):
    data = titra.read(real_data("eicu-vasopressors/trajectories.csv.gz"))
    assert (len(data), data.episodes, data.patients, (~data.ended).sum()) == (40_853, 1_538, 1_165, 107)
    assert data.actions == ("none", "vasopressor")
    assert {finding.level for finding in data.findings} == {"note"}


def test_a_noisy_or_patchy_outcome_is_still_noticed(ward):
    rng = np.random.default_rng(0)
    shaped = ward.reward * 30 - 15 * ward.terminal + rng.normal(0, 0.1, len(ward))
    assert "'flag' gives away" in messages(ward.assign(flag=survived(ward), reward=shaped), "stop")
    assert "'flag' gives away" in messages(ward.assign(flag=survived(ward).where(ward.episode % 7 > 0)), "stop")
    wrong = (survived(ward) > 0) ^ (ward.episode % 30 == 0)
    assert "'hospital_death' gives away" in messages(ward.assign(hospital_death=~wrong), "stop")


def test_a_second_stage_may_have_columns_of_its_own():
    trial = steps([2] * 200).assign(stage=lambda it: it.time + 1, reward=lambda it: it.terminal * it.x.round(1) ** 2)
    trial["previous"] = trial.groupby("episode").action.shift()
    assert not messages(trial, "stop")


def test_large_whole_measurements_are_not_identifiers():
    assert not messages(steps([1] * 300).assign(platelets=np.random.default_rng(0).integers(15e4, 4e5, 300)), "stop")
