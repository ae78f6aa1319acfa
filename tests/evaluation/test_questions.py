import numpy as np
import pytest
from scipy.stats import norm

import titra
from tables import probabilities, sign_task, steps
from titra.evaluation.sensitivity import worst_bias
from titra.evaluation.subgroups import groups_of


def test_the_worst_bias_by_hand():
    # At gamma 3 the lowest quarter counts three times and the rest a third: a mean of -2 in place of 0.
    bias = worst_bias(np.array([1.0, -3, -1, 3]), np.full(4, 0.25))
    assert (bias(1), bias(3)) == (0, pytest.approx(2))


@pytest.mark.parametrize("gamma", [1.2, 2, 5])
def test_the_worst_bias_of_normal_outcomes(gamma):
    outcomes = norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    exact = (gamma - 1 / gamma) * norm.pdf(norm.ppf(1 / (1 + gamma)))
    assert worst_bias(outcomes, np.full(20_000, 1 / 20_000))(gamma) == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_confounder_that_made_a_gain_is_strong_enough_to_erase_it(sign):
    # Treatment does nothing. The quarter with the worst outcomes had a third of the usual odds of it, the rest thrice.
    rng, frame = np.random.default_rng(0), steps([1] * 8000).assign(x=0)
    treated = rng.random(8000) < 0.5
    poor = rng.random(8000) < np.where(treated, 0.25, 0.75)
    frame = frame.assign(action=np.where(treated, "b", "a"), reward=sign * (1.0 - poor))
    result = titra.evaluate(probabilities(frame, b=1), titra.read(frame))
    assert result.verdict == ("better" if sign > 0 else "worse")
    assert result.sensitivity.estimate == pytest.approx(3, rel=0.1)
    assert 2.5 < result.sensitivity.interval < result.sensitivity.estimate
    assert titra.evaluate(probabilities(frame, b=1), titra.read(frame.assign(propensity=0.5))).sensitivity is None


def test_each_subgroup_gets_its_own_gain():
    frame = sign_task(900, length=1).assign(site=lambda it: np.where(it.episode < 4, "tiny", "main"))
    result = titra.evaluate(probabilities(frame, b=1), titra.read(frame), subgroups=["X:0", "site"])
    found = {(it["column"], it["group"]): it for it in result.subgroups}
    assert list(found) == [("x", "\N{LESS-THAN OR EQUAL TO} 0"), ("x", "> 0"), ("site", "main, and a few others")]
    assert [it["verdict"] for it in result.subgroups[:2]] == ["worse", "better"]
    assert [it["gain"].estimate for it in result.subgroups] == pytest.approx([-0.5, 0.5, 0], abs=0.07)


def test_an_episode_stays_in_the_group_of_its_first_row():
    frame = steps([2] * 60).assign(
        x=lambda it: np.where(it.time, 7, it.episode % 2), y=lambda it: it.episode % 20 * 0.1
    )
    frame.loc[frame.episode < 12, "x"] = np.nan
    groups = groups_of(titra.read(frame), "x,y:0.4:1")
    assert [(it.label[-7:], it.episodes.sum()) for it in groups] == [
        ("0", 24),
        ("1", 24),
        ("missing", 12),
        ("\N{LESS-THAN OR EQUAL TO} 0.4", 15),
        (".4 to 1", 18),
        ("> 1", 27),
    ]


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        ([15] * 6 + [3, 7, 9, 12, 14, 10], [60, 60]),
        (range(2012, 2024), [60, 60]),
        ([1_000_001, 1_000_002, 1_000_003], [40, 40, 40]),
        (["Male", "male", "Female"], [40, 80]),
        (["F"] * 60 + ["M"] * 59 + ["X"], [60, 60]),
    ],
)
def test_groups_of_ordinary_columns_hold_everyone(values, sizes):
    frame = steps([1] * 120).assign(**{"a, b:c": np.resize(values, 120)})
    groups = groups_of(titra.read(frame, state=["a, b:c"]), "a, b:c")
    assert sorted(it.episodes.sum() for it in groups) == sizes
    assert not any("X" in it.label for it in groups)


@pytest.mark.parametrize(
    ("wanted", "message"), [("sex", "no state column 'sex'"), ("x:old", "only at numbers"), ("ward:3", "of numbers")]
)
def test_a_bad_subgroup_is_named(wanted, message):
    with pytest.raises(titra.SettingError, match=message):
        titra.run_study(titra.read(sign_task(40).assign(ward="icu")), subgroups=wanted)


def leaves(node, path=()):
    if "action" in node:
        return {path: node["action"]}
    return {key: it for branch in node["branches"] for key, it in leaves(branch, (*path, branch["when"])).items()}


def test_a_policy_that_is_a_short_rule_is_found_and_scored_alike():
    frame = sign_task(1500, length=1).assign(ward=lambda it: np.where(it.episode % 4, "general", "icu"))
    frame["x"] = frame.x.round(1).where(frame.episode % 7 > 0)
    frame.loc[1, "x"] = 9999
    treat = (frame.ward == "general") & ~(frame.x <= 0.5)
    result = titra.evaluate(probabilities(frame, a=1 - treat, b=1 * treat), titra.read(frame))
    rule = leaves(result.short_rule["tree"])
    assert sorted(rule.values()) == ["a", "a", "b"]
    (path,) = (path for path, action in rule.items() if action == "b")
    assert path[0] in ("x > 0.55 or missing",) and path[1] in ("ward is general", "ward is not icu")
    assert result.short_rule["value"] == pytest.approx(result.value)


def test_the_short_rule_has_its_own_value_and_never_an_impossible_action():
    # No three cuts follow these stripes, and b is impossible on a third of the rows.
    frame = steps([1] * 1500).assign(allowed_b=lambda it: (it.episode % 3 > 0) * 1)
    frame["action"] = frame.action.where(frame.allowed_b > 0, "a")
    best = (np.sin(12 * frame.x) > -0.3) * frame.allowed_b
    frame["reward"] = 1.0 * ((frame.action == "b") == best)
    result = titra.evaluate(probabilities(frame, a=1 - best, b=best), titra.read(frame))
    assert result.value.estimate == pytest.approx(1, abs=0.05)
    assert 0.6 < result.short_rule["value"].estimate < 0.9
    assert max(map(len, leaves(result.short_rule["tree"]))) <= 3


def test_a_held_policy_is_described_by_its_own_decisions():
    frame = sign_task(100, length=8)
    table = probabilities(frame, b=1).assign(decided=1 * (frame.time % 4 == 0))
    assert titra.evaluate(table, titra.read(frame)).diagnostics.differences.policy == [0, 1]


def test_the_policys_lead_over_each_baseline_and_the_checks():
    frame = sign_task(600, length=1)
    result = titra.evaluate(probabilities(frame, a=(frame.x <= 0) * 1, b=(frame.x > 0) * 1), titra.read(frame))
    assert all(it.lead.low > 0.35 and it.lead.high < 0.65 for it in result.baselines.values())
    assert len(result.checks) == 4
    assert all(abs(it.gain.estimate) < 0.05 for it in result.checks.values())
