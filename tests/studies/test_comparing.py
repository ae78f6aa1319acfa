import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri

import titra
from titra.evaluation.contrasts import joint_level, ratio
from titra.evaluation.intervals import Estimate

ARMS = {"never": "'no'", "always": "'yes'"}


def confounded(episodes=3_000, seed=0):
    """Treatment adds x + 0.5 to the reward. Half of the treated, and a tenth of the others, have an injury."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=episodes)
    treated = rng.random(episodes) < expit(x)
    frame = pd.DataFrame({"episode": range(episodes), "x": x, "action": np.where(treated, "yes", "no")})
    frame["lab"] = np.where(rng.random(episodes) < 0.3, np.nan, rng.normal(size=episodes))
    injury = rng.random(episodes) < 0.1 + 0.4 * treated
    return frame.assign(reward=x + treated * (x + 0.5) + rng.normal(0, 0.5, episodes), injury=1 * injury, terminal=1)


def holds(interval, truth):
    return interval.low <= truth <= interval.high


@pytest.fixture(scope="module")
def compared():
    protocols = ARMS | {"by lab": "CASE WHEN lab > 0 THEN 'yes' ELSE 'no' END", "as given": "action"}
    return titra.compare(titra.read(confounded(), outcomes="injury"), protocols, progress=False)


def test_values_and_differences_hold_the_truth(compared):
    mean = confounded().x.mean()
    assert holds(compared.protocols["never"].value, mean)
    assert holds(compared.protocols["always"].value, 2 * mean + 0.5)
    assert compared.protocols["as given"].gain == pytest.approx((0, 0, 0))
    first = compared.contrasts[0]
    assert (first.protocol, first.against, first.verdict, len(compared.contrasts)) == ("never", "always", "worse", 6)
    assert first.difference.low < first.pointwise.low < -0.5 - mean < first.pointwise.high < first.difference.high


def test_a_further_outcome_has_a_direction_and_a_ratio(compared):
    found = compared.outcomes["injury"].contrasts[0]
    assert found.verdict == "lower"
    assert holds(found.difference, -0.4)
    assert holds(found.ratio, 0.2)
    assert compared.contrasts[0].ratio is None
    assert "injury" not in [it["name"] for it in compared.context["data"]["state"]]


def test_weights_restore_balance_and_a_missing_value_is_pointed_out(compared):
    (x,) = (it for it in compared.diagnostics["always"].balance if it.column == "x")
    assert abs(x.after) < 0.1 < 0.3 < x.before
    assert compared.diagnostics["by lab"].missing == [{"column": "lab", "share": pytest.approx(0.3, abs=0.03)}]
    assert not compared.diagnostics["always"].missing


def test_a_protocol_without_support_says_where_and_how_often():
    frame = confounded()
    frame.loc[frame.x < -0.5, "action"] = "no"
    result = titra.compare(titra.read(frame, ignore="injury"), ARMS, progress=False)
    untried = result.diagnostics["always"].untried
    assert [it.verdict for it in (result.protocols["always"], *result.contrasts)] == ["unsupported"] * 2
    assert (untried.action, untried.share) == ("yes", pytest.approx(0.3, abs=0.08))
    assert untried.where[0].when.startswith("x \N{LESS-THAN OR EQUAL TO} -0.")


def test_a_stored_policy_is_one_more_protocol():
    old, new = (titra.read(confounded(seed=it), ignore="injury") for it in (1, 2))
    policy = titra.FittedQ().fit(old, progress=False)
    result = titra.compare(new, {"learned": policy, "never": "'no'"}, progress=False)
    assert result.contrasts[0].verdict == "better"
    assert result.protocols["learned"].value == pytest.approx(titra.evaluate(policy, new, progress=False).value)
    with pytest.raises(titra.SeenPatientsError):
        titra.compare(old, {"learned": policy}, progress=False)


def test_the_joint_level_counts_only_distinct_comparisons():
    rng = np.random.default_rng(0)
    usual, *arms = (Estimate(0, rng.normal(size=20_000)) for _ in range(4))
    gains = [it - usual for it in arms]
    # Tukey's studentised range for four means.
    assert ndtri((1 + joint_level(gains)) / 2) == pytest.approx(3.633 / 2**0.5, abs=0.04)
    assert joint_level(gains[:1] * 5) == pytest.approx(0.95, abs=0.005)


def test_a_ratio_is_katzs_for_two_independent_risks():
    def risk(events, place):
        own = (np.arange(1_000) < events) - events / 1_000
        return Estimate(events / 1_000, np.roll(np.append(own, 0 * own), 1_000 * place) / 1_000)

    found = ratio(risk(200, 0) - risk(400, 1), risk(400, 1), 0.95)
    # Fieller's ends are 1.96 standard errors of 0.2 - 0.4 r from zero.
    errors = [(0.2 - 0.4 * r) / (0.2 * 0.8 / 1_000 + r**2 * 0.4 * 0.6 / 1_000) ** 0.5 for r in found]
    assert errors == pytest.approx([0, 1.96, -1.96], abs=0.01)
    assert ratio(risk(200, 0) - risk(2, 1), risk(2, 1), 0.95) is None
    for events in range(20, 45):
        difference = (risk(events, 0) - risk(50, 1)).with_unseen(2e-5)
        assert (ratio(difference, risk(50, 1), 0.95).high < 1) == (difference.interval().high < 0)


def test_the_command_writes_a_report_and_tables_in_which_text_stays_text(run):
    frame = confounded(600).assign(action=lambda it: it.action.sample(frac=1, random_state=0).to_numpy())
    frame.rename(columns={"x": "<i>x"}).to_csv("trial.csv", index=False)
    Path("p.toml").write_text("[protocols]\n'=1+<script>' = \"'yes'\"\nnever = 'no'\n", encoding="utf-8-sig")
    for _ in range(2):
        code, printed = run("compare trial.csv --protocols p.toml --out out --outcomes injury")
        assert (code, "the recorded mix of treatments" in printed) == (0, True)
    results, page = json.loads(Path("out/results.json").read_bytes()), Path("out/report.html").read_text("utf-8")
    assert results["outcomes"]["injury"].keys() >= {"usual_care", "protocols", "contrasts"}
    assert results["contrasts"][0].keys() >= {"protocol", "against", "verdict", "difference"}
    assert not any(it in page for it in ("<script>", "<i>x", "usual care"))
    assert pd.read_csv("out/tables/estimates.csv").protocol[1] == "'=1+<script>"
    Path("p.toml").write_text("never = 'no'")
    assert run("compare trial.csv --protocols p.toml --out out")[0] == 2


def test_the_cohort_table_holds_true_medians_however_skewed_a_column_is():
    frame = confounded(300)
    frame["lab"] = np.exp(3 * frame.x)
    for group in titra.compare(titra.read(frame, ignore="injury"), ARMS, progress=False).context["cohort"]:
        own = frame.lab if group["treatment"] == "(all)" else frame.lab[frame.action == group["treatment"]]
        assert group["columns"]["lab"] == "{:.4g} ({:.4g} to {:.4g})".format(*own.quantile([0.5, 0.25, 0.75]))


def test_one_patients_value_is_in_no_output_of_a_comparison(tmp_path):
    frame = confounded(300).assign(weight=np.nan, ward="common")
    frame.loc[0, ["weight", "lab", "ward", "action"]] = [987.654, 1e9, "unheard", "rare"]
    result = titra.compare(titra.read(frame, ignore="injury"), ARMS, progress=False)
    text = json.dumps(result.to_dict() | {"data": None}, ensure_ascii=False) + str(result.context["cohort"])
    assert not any(it in text for it in ("987.6", "unheard", "3,333,", "4,7"))
    assert min(it["patients"] for it in result.context["cohort"]) >= 10


def courses(seed=0):
    """Each of six doses earns 1, so alternating earns 3, as usual care does."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"episode": np.arange(6_000) // 6, "time": np.arange(6_000) % 6, "x": rng.normal(size=6_000)})
    action = 1 * (rng.random(6_000) < expit(0.3 * frame.x))
    return frame.assign(action=action, reward=action + rng.normal(size=6_000))


@pytest.mark.parametrize("assume", [None, "markov"])
def test_a_protocol_that_goes_by_earlier_treatment_is_followed_where_it_leads(assume):
    earlier = "OVER (ORDER BY time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    protocols = {
        "alternate": "CASE WHEN previous_action = 1 THEN 0 ELSE 1 END",
        "three": f"CASE WHEN sum(action) {earlier} >= 3 THEN 0 ELSE 1 END",
    }
    result = titra.compare(titra.read(courses(), ends="outcome"), protocols, discount=1, assume=assume, progress=False)
    assert holds(result.protocols["alternate"].gain, 0)
    assert result.protocols["three"].gain is None or holds(result.protocols["three"].gain, 0)
    assert result.diagnostics["three"].memory == 1


def test_a_table_of_probabilities_that_goes_by_earlier_rows_gets_exact_weights():
    frame = courses()
    data, given = titra.read(frame, ends="outcome"), frame.groupby("episode").action.cumsum() - frame.action
    tables = (frame[["episode", "time"]].assign(p_0=1 * it, p_1=1 * ~it) for it in (given >= 3, frame.x > 0))
    counting, by_row = (titra.evaluate(it, data, discount=1, progress=False) for it in tables)
    assert by_row.diagnostics.memory < counting.diagnostics.memory == 1
    assert counting.verdict != "better"


def test_a_reward_that_is_named_like_a_harm_stops():
    frame = confounded(200).drop(columns="reward").rename(columns={"injury": "died"})
    with pytest.raises(titra.TableError, match="named like a harm"):
        titra.compare(titra.read(frame, reward="died"), ARMS)
