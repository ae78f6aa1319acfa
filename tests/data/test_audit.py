import numpy as np
import pandas as pd
import pytest

import titra
from tables import chain, observed, sign_task, steps
from titra.data.encoding import Encoder, StateColumn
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


@pytest.mark.parametrize("form", [None, "%Y-%m-%d", "%d/%m/%Y %H:%M", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%H:%M"])
def test_dates_in_the_state_stop_learning_until_the_user_decides(form):
    frame = sign_task(30)
    dates = pd.Timestamp("2024-03-28") + pd.to_timedelta(frame.episode % 3 * 25, "h")
    frame["admitted"] = dates.dt.strftime(form) if form else dates
    with pytest.raises(titra.TableError, match=r"'admitted' holds dates or times.*--ignore"):
        titra.Cloning().fit(titra.read(frame))
    for choice in ("ignore", "categories", "state"):
        assert "stop" not in [it.level for it in titra.read(frame, **{choice: "admitted"}).findings]


@pytest.mark.parametrize("levels", [("1:40", "1:80", "1:160"), ("1-0-1", "1-1-1", "0-0-1"), ("18-30", "31-50", "May")])
def test_ratios_and_ranges_are_not_dates(levels):
    frame = sign_task(30).assign(kind=lambda it: np.array(levels)[it.episode % 3])
    assert not [it for it in titra.read(frame).findings if "dates" in it.message]


def test_levels_that_differ_by_case_or_spaces_are_one_level():
    frame = sign_task(60).assign(ward=lambda it: np.where(it.action == "a", "High care", "Ward"))
    messy = frame.copy()
    messy.loc[::4, "ward"] = frame.ward.str.upper().str.replace(" ", "  ")
    data = titra.read(messy)
    assert any("differ only by letter case or spaces (2)" in it.message for it in data.findings)
    clean, merged = (titra.Cloning(trees=5).fit(it) for it in (titra.read(frame), data))
    assert merged.encoder == clean.encoder
    pd.testing.assert_frame_equal(merged.recommend(frame.assign(ward=frame.ward.str.lower())), clean.recommend(frame))


def test_case_keeps_its_meaning_where_nothing_else_varies():
    frame = sign_task(30).assign(gene=lambda it: np.array(["AA", "Aa", "aa"])[it.episode % 3])
    assert Encoder.fit(titra.read(frame)).columns[0] == StateColumn("gene", ("AA", "Aa", "aa"))


def test_an_earlier_policy_reads_its_levels_as_it_did():
    stored = StateColumn("sex", ("M", "F", "m"), has_rare_levels=True)
    encoded = stored.encode(titra.read(steps([3]).assign(sex=["M", "m", "f"])).state.sex, "")
    assert encoded.tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 0]]


def test_identifiers_that_differ_by_case_stay_apart_with_a_warning():
    data = titra.read(steps([1, 1, 1]).assign(episode=["aB3", "Ab3", "c"]))
    assert data.episodes == 3
    assert "identifiers that differ only by letter case (1)" in data.findings[0].message


def test_too_many_levels_stop_learning():
    frame = steps([1_500, 1_500]).assign(note=lambda it: "n" + (it.time % 1_001).astype(str))
    assert "1,001 different texts, and the limit is 1,000" in titra.read(frame).findings[0].message
