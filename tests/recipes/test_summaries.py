"""Each summary, treatment and outcome, on one stay that is worked by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import titra
from mimic import by_hour
from own import HEAD, INSULIN, TAIL, built, events, table
from titra.recipes import units
from titra.recipes.timeline import Records, ever_newest

NAN = np.nan
GLUCOSE = [(1, "glucose", 100), (3, "glucose", 140, {"stored": 9}), (4, "glucose", 120), (7, "glucose", 60)]


def same(column, expected):
    np.testing.assert_allclose(column.to_numpy(float), expected, atol=1e-6)


def test_summaries_of_a_measurement_wait_for_the_record(tmp_path):
    names = "first", "last", "min", "max", "mean", "sum", "count", "any"
    state = "\n".join(f"{name}_ = \"{name}(glucose, '10 h')\"" for name in names)
    found = table(tmp_path, f'glucose = {{ lasts = "5 h", summaries = ["age", "max 4 h"] }}\n{state}', GLUCOSE)
    same(found.glucose, [NAN, 120, 60, 60, NAN, NAN])
    same(found.glucose_age, [NAN, 0, 1, 5, 9, 13])
    same(found.glucose_max_4h, [NAN, 120, 60, NAN, NAN, NAN])
    same(found.max_, [NAN, 120, 120, 140, 60, NAN])
    same(found.first_, [NAN, 100, 100, 140, 60, NAN])
    same(found.mean_, [NAN, 110, 280 / 3, 320 / 3, 60, NAN])
    assert found.loc[12, ["last_", "min_", "sum_", "count_", "any_"]].tolist() == [60, 60, 320, 3, 1]
    assert found.loc[20, ["sum_", "count_", "any_"]].tolist() == [0, 0, 0]


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 9), st.integers(0, 2)), max_size=12))
def test_the_newest_record_is_that_of_a_plain_search(rows):
    known, time, rank = np.array(rows, np.int64).reshape(-1, 3).T
    known, now = np.maximum(known, time), np.arange(16)
    stored = ([at for at in range(len(rows)) if known[at] <= it] for it in now)
    expected = [max(((time[at], -rank[at]) for at in each), default=None) for each in stored]
    for order in np.lexsort((known, -rank, time)), ever_newest(time, known, rank):
        own = Records(time, known, time, known, 1.0 * rank, rank).part(order)
        assert [(own.time[at], -own.series[at]) if at >= 0 else None for at in own.newest(now, now)[0]] == expected


def test_infusions_add_up_and_run_until_their_end_is_known(tmp_path):
    rows = [(2, "drip", 10, {"end": 10}), (6, "drip", 5, {"end": 7}), (13, "drip", 8, {"end": 15, "stored": 17})]
    state = 'now = "drip"\nhighest = "max(drip, \'4 h\')"\ntotal = "sum(drip, \'8 h\')"\nlow = "min(drip, \'4 h\')"'
    tail = '[treatments]\npeak = "max(drip)"\nvolume = "sum(drip)"\nrate = "mean(drip)"\n[outcome]\nreward = "0"'
    found = table(tmp_path, state, rows, 'drip = { kind = "infusion", unit = "mL/h" }', tail)
    same(found.now, [0, 10, 10, 0, 0, 0])
    same(found.highest, [0, 10, 15, 10, 0, 0])
    same(found.low, [0, 0, 10, 0, 0, 0])
    same(found.total, [0, 20, 65, 65, 20, 16])
    same(found.peak, [10, 15, 10, 8, 0, 0])
    same(found.volume, [20, 45, 20, 16, 0, 0])
    same(found.rate, [5, 11.25, 5, 4, 0, 0])


def test_a_rate_with_no_end_lasts_until_the_next_and_codes_can_end_one(tmp_path):
    rows = [(1, "pump", 3), (9, "pump", 6), (14, "pump", 0), (2, "on", None), (11, "off", None), (19, "on", None)]
    concepts = 'pump = { kind = "infusion" }\nmask = { kind = "period", codes = "on", end_codes = "off" }'
    found = table(tmp_path, 'pump = "pump"\nmask = "mask"\nworn = "hours(mask)"', rows, concepts)
    same(found.pump, [0, 3, 3, 6, 0, 0])
    same(found["mask"], [0, 1, 1, 0, 0, 1])
    same(found.worn, [0, 2, 6, 9, 9, 10])


def test_an_amount_is_shared_among_steps_but_known_only_once_it_has_ended(tmp_path):
    rows = [(2, "saline", 1, {"end": 10, "unit": "L"}), (12, "saline", 250, {"unit": "ml"})]
    tail = '[treatments]\nfluid = "sum(saline)"\n[outcome]\nreward = "0"'
    found = table(tmp_path, "had = \"sum(saline, '24 h')\"", rows, 'saline = { kind = "amount", unit = "mL" }', tail)
    same(found.fluid, [250, 500, 250, 250, 0, 0])
    # The bolus at the very moment of a decision is its treatment, and not its state.
    same(found.had, [0, 0, 0, 1000, 1250, 1250])


def test_a_derived_concept_is_worked_out_again_when_a_late_record_arrives(tmp_path):
    rows = [(1, "fio2", 50), (2, "fio2", 100, {"stored": 6}), (3, "pao2", 100), (5, "fio2", 25)]
    same(table(tmp_path, 'ratio = "pf_ratio"', rows).ratio[:12], [NAN, 200, 100, 100, 100, 100])


def test_a_formula_has_a_history_and_a_next_value(tmp_path):
    state = 'glucose = {}\nhigh = "glucose > 110"\never = "any(high, \'8 h\')"'
    found = table(tmp_path, state, GLUCOSE, tail=TAIL.replace('"0"', '"coalesce(last(high) - high, 0)"'))
    same(found.ever, [0, 1, 1, 0, 0, 0])
    same(found.reward, [0, -1, 0, 0, 0, 0])


def test_rates_are_converted_by_the_weight_on_record(tmp_path):
    rows = [(1, "weight", 110.231131, {"unit": "lbs"}), (2, "norepinephrine", 0.6, {"end": 6, "unit": "mg/hr"})]
    rows += [(7, "norepinephrine", 0.1, {"end": 9, "unit": "µg/kg/min"}), (3, "temperature", 98.6, {"unit": "°F"})]
    found = table(tmp_path, 'pressor = "norepinephrine"\ntemperature = {}', rows)
    same(found.pressor[[4, 8]], [0.2, 0.1])
    assert found.temperature[4] == 37


def test_a_recipe_can_keep_a_concept_in_another_unit(tmp_path):
    rows = [(1, "glucose", 180.16, {"unit": "mg/dl"}), (5, "glucose", 5.5, {"unit": "mmol/l"})]
    same(table(tmp_path, 'glucose = { unit = "mmol/L" }', rows).glucose[[4, 8]], [10, 5.5])
    same(table(tmp_path, 'glucose = { unit = "mmol/L" }', [(1, "glucose", 5.5)]).glucose[[4]], [5.5])


@pytest.mark.parametrize(
    ("given", "wanted", "scale"),
    [
        ("mcgkgmin", "mcg/kg/min", 1),
        ("Umin", "U/h", 60),
        ("K/uL", "10^9/L", 1),
        ("x10E9/L", "/mm3", 1000),
        ("MM HG", "kPa", 0.133322),
        ("beats per min", "bpm", 1),
        ("g/L", "mg/dL", 100),
        ("mg", "mL", None),
        ("mmol/L", "mEq/L", None),
        ("mg/kg", "mg", None),
    ],
)
def test_units(given, wanted, scale):
    found = units.conversion(given, wanted, {})
    assert (found and found.scale) == pytest.approx(scale)


def ending(folder, outcome, rows, hours=24, top=""):
    low = 'low = { at = "glucose", when = "glucose < 70" }\n'
    recipe = f'{top}{HEAD}{INSULIN}{low}[treatments]\naction = "any(insulin)"\n'
    return by_hour(built(folder, f"{recipe}[outcome]\n{outcome}", events(rows, hours)).table)


def test_an_event_ends_the_episode_and_death_competes_with_it(tmp_path):
    found = ending(tmp_path, 'event = "low"\nwithin = "2 days"', GLUCOSE)
    assert (found.low.tolist(), found.death.tolist(), found.follow_up_days[0]) == ([0, 1], [0, 0], 7 / 24)
    found = ending(tmp_path, 'event = "low"\nwithin = "2 days"', [*GLUCOSE[:3], (18, "death", None)])
    assert (found.low.sum(), found.death.tolist(), found.follow_up_days[0]) == (0, [0, 0, 0, 0, 1], 0.75)


def test_follow_up_goes_on_after_the_decisions_for_as_long_as_deaths_are_known(tmp_path):
    rows, outcome = [(24 * 10 + 6, "death", None)], 'event = "death"\nwithin = "28 days"\n'
    found = ending(tmp_path, outcome + '[censoring]\nfollowed = "30 days"', rows, top='until = "8 h"\n')
    assert (found.death.tolist(), found.follow_up_days[0]) == ([0, 1], 10.25)
    found = ending(tmp_path, outcome + '[censoring]\nfollowed = "5 days"', rows)
    assert (found.death.sum(), found.follow_up_days[0]) == (0, 6)
    with pytest.warns(titra.DataWarning, match="1 episodes count as censored.*followed"):
        assert ending(tmp_path, outcome, rows).follow_up_days[0] == 1
    assert ending(tmp_path, outcome + 'competing = "discharge"', rows).discharge.tolist() == [0] * 5 + [1]


def test_a_reward_ends_at_the_stay_or_the_horizon_and_is_otherwise_censored(tmp_path):
    reward = 'reward = "-any(death) + 10 * final"\n'
    assert ending(tmp_path, reward, [(8, "death", None)]).reward.tolist() == [0, 9]
    assert ending(tmp_path, reward + 'within = "8 h"', []).terminal.tolist() == [0, 1]
    assert ending(tmp_path, reward + '[censoring]\nafter = "8 h"', []).terminal.tolist() == [0, 0]
    assert ending(tmp_path, reward + '[censoring]\nwhen = "glucose < 70"', GLUCOSE).terminal.tolist() == [0, 0]


def test_a_stay_enters_at_the_first_check_that_meets_every_rule(tmp_path):
    rules = '[cohort]\nMeasured = "glucose > 0"\nLow = "glucose < 70"\n'
    stays = [events(rows).assign(patient=at) for at, rows in enumerate([[], GLUCOSE[:1], GLUCOSE])]
    found = built(tmp_path, f'check = "1 h"\n{HEAD}{INSULIN}{rules}{TAIL}', pd.concat(stays))
    assert found.flow[2:] == (("Measured", 1, 2), ("Low", 1, 1))
    assert by_hour(found.table).index.tolist() == [7, 11, 15, 19, 23]


def test_batches_of_any_size_give_one_table(tmp_path, monkeypatch):
    rows = [*GLUCOSE, (2, "fio2", 50), (3, "pao2", 100), (9, "pao2", 70)]
    stays = pd.concat([events(rows[at:], 20 + at).assign(patient=at) for at in range(4)])
    recipe = f"{HEAD}{INSULIN}[state]\nglucose = {{}}\nworst = \"min(pf_ratio, '12 h')\"\n{TAIL}"
    whole = built(tmp_path, recipe, stays).table
    monkeypatch.setattr("titra.recipes.sources.store._MOMENTS_AT_ONCE", 30)
    monkeypatch.setattr("titra.recipes.chart._MOST_PAIRS", 3)
    pd.testing.assert_frame_equal(built(tmp_path, recipe, stays).table, whole)
