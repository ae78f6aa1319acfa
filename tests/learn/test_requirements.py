from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import titra
from tables import infusions
from titra.data.encoding import Encoder
from titra.learn.policies.lowering import requirement_of

SAFE = "NOT (action = 'high' AND creatinine > 2)"


def ward(episodes=1_500, seed=0):
    """The high dose always pays best, and clinicians give it whatever the creatinine."""
    rng = np.random.default_rng(seed)
    creatinine = np.where(rng.random(episodes) < 0.1, np.nan, rng.uniform(0.5, 3.5, episodes).round(1))
    dose, unit = rng.integers(3, size=episodes), rng.choice(["icu", "ward", None], episodes)
    columns = {"creatinine": creatinine, "unit": unit, "action": np.take(["none", "low", "high"], dose)}
    return pd.DataFrame(
        {"episode": range(episodes), **columns, "reward": dose + rng.normal(size=episodes), "terminal": 1}
    )


@pytest.mark.parametrize(
    "text",
    [
        SAFE,
        "action IN ('none', 'low') OR creatinine <= 2.1 OR creatinine IS NULL",
        "CASE WHEN unit = 'icu' THEN action <> 'none' WHEN unit IS NULL THEN TRUE ELSE action = 'low' END",
        "CASE action WHEN 'high' THEN 3 WHEN 'low' THEN 2 ELSE 0 END * coalesce(creatinine, 9) < 5.05",
        "action = 'none' OR abs(-creatinine / 2 + 1) NOT BETWEEN 0.12 AND 0.42",
        "action = 'low' OR least(creatinine, 2) + greatest(1, creatinine) >= 3.05 AND unit NOT IN ('ward')",
        "if(unit = 'ward', action = 'low', NULL) OR action = 'none'",
    ],
)
def test_a_stored_requirement_means_what_its_sql_does(text):
    frame = ward(300)
    data = titra.read(frame)
    encoder = Encoder.fit(data)
    found = requirement_of(text, data, encoder).within(encoder.encode_all(data), data.allowed)
    for place, action in enumerate(data.actions):
        expected = duckdb.from_df(frame.assign(action=action)).project(f"coalesce({text}, FALSE)").fetchall()
        assert (found.actions[:, place] & ~found.stuck).tolist() == [it for (it,) in expected]


@pytest.mark.parametrize(
    "learner",
    [titra.FittedQ(require=SAFE), titra.Cloning(require=SAFE), titra.ConservativeQ(require=SAFE, steps=1_000)],
    ids=lambda it: it.method,
)
def test_advice_and_the_export_never_break_it(learner, tmp_path):
    learner.fit(titra.read(ward()), progress=False).save(tmp_path / "policy.titra")
    policy, new = titra.load(tmp_path / "policy.titra"), ward(300, seed=1)
    advice, guarded = policy.recommend(new), ~(new.creatinine <= 2)
    assert not advice.loc[guarded, ["p_high", "defer"]].any(axis=None)
    assert advice.p_high[~guarded].mean() > 0.25
    assert policy.advise({"creatinine": 3.0, "unit": "icu"}).probabilities["high"] == 0
    titra.export_onnx(policy, tmp_path / "policy.onnx")
    inputs = {"creatinine": new.creatinine.to_numpy(), "unit": new.unit.fillna("").to_numpy(object)}
    chances, actions = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, inputs)
    assert chances == pytest.approx(advice.filter(like="p_").to_numpy(), abs=1e-4)
    assert actions.tolist() == advice.action.fillna("").tolist()


def test_learning_plans_for_it():
    """A risky start pays 10 only if the high dose follows, which the requirement forbids. A safe one pays 1."""
    rng = np.random.default_rng(0)
    risky, high = rng.integers(2, size=(2, 600))
    first = pd.DataFrame({"episode": range(600), "time": 0, "creatinine": 1, "action": np.take(["low", "high"], risky)})
    second = first.assign(time=1, creatinine=1 + 2 * risky, action=np.take(["low", "high"], high))
    frame = pd.concat([first.assign(reward=0), second.assign(reward=np.where(risky, 10 * high, 1))])
    data = titra.read(frame, ends="outcome")
    policies = [titra.FittedQ(require=it, history="none").fit(data, progress=False) for it in (None, SAFE)]
    assert [it.advise({"creatinine": 1}, step=0).action for it in policies] == ["high", "low"]


def test_a_study_and_its_short_rule_are_judged_under_it(run):
    ward().to_csv("ward.csv", index=False)
    result = titra.run_study(titra.read("ward.csv"), candidates=[titra.FittedQ()], require=SAFE, progress=False)
    best = 1 + np.mean(ward().creatinine <= 2)
    for value in result.value, result.short_rule["value"]:
        assert value.low < best < value.high < 1.7
    code, printed = run("fit ward.csv --out p.titra --require action<>'hihg'")
    assert (code, "'hihg', which it never holds" in printed) == (2, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("creatinine < 2", "says nothing of the action"),
        ("action = 'low' OR reward > 0", "not known when"),
        ("action = 'low' OR ln(creatinine) > 0", "cannot work out"),
        ("action = 'high' AND creatinine > 3", "a ban needs NOT"),
        ("action > 1", "holds labels"),
    ],
)
def test_a_mistaken_requirement_is_named(text, message):
    with pytest.raises(titra.SettingError, match=message):
        titra.FittedQ(require=text).fit(titra.read(ward(100)))


def test_a_dose_is_cut_where_it_is_capped():
    data = titra.read(infusions(1_000), doses="fluid", ends="outcome")
    policy = titra.FittedQ(require="fluid <= 6.5").fit(data, progress=False)
    advice = policy.recommend(infusions(200, seed=1))
    assert 6.5 in policy.regimen.parts[0].edges
    assert advice.fluid.max() <= 6.5
    assert not advice.defer.any()


def test_a_stored_policy_of_two_drugs_with_a_requirement_gives_its_advice():
    stored = Path(__file__).parents[1] / "stored"
    advice = titra.load(stored / "format-4-doses.titra").recommend(infusions(40, seed=1))
    pd.testing.assert_frame_equal(advice, pd.read_csv(stored / "format-4-doses.csv"), check_dtype=False)
    assert advice.fluid.max() <= 5 < infusions(40, seed=1).fluid.max()
