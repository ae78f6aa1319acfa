import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import titra
from tables import chain, observed, probabilities, probabilities_in, sign_task, steps, sticky
from titra.evaluation.evaluate import scorer_for
from titra.evaluation.method import ADJUSTED, DOUBLY_ROBUST, FITTED, PER_DECISION, Method
from titra.synthetic import Dosing

SEEK = np.array([[0.0, 1], [1, 0]])


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def scored(policy, frame, discount=None, assume=None):
    return scorer_for(policy, titra.read(frame), discount, Method(assume))


def headline(policy, frame, discount=None, assume=None):
    return scored(policy, frame, discount, assume).result


@pytest.mark.parametrize("state", ["noise", "constant", "clock"])
def test_censored_episodes_are_completed(state):
    frame = steps([10] * 60, ended=False).assign(reward=1.0)
    frame["x"] = {"noise": frame.x, "constant": 0, "clock": frame.time}[state]
    result = titra.evaluate(probabilities(frame, a=0.4, b=0.6), titra.read(frame), discount=0.9)
    assert result.verdict == "unclear"
    for interval in (result.usual_care, result.value, result.estimators[FITTED].value):
        assert interval.estimate == pytest.approx(10)


@pytest.mark.slow
def test_censoring_does_not_inflate_the_rate_of_endings():
    process = replace(chain(slip=0.2, ending=0.2), start=np.array([0.5, 0.5]))
    logs = (observed(process.log(2000, seed, limit=2)) for seed in range(10))
    scorers = [scorer_for(probabilities_in(log, SEEK), titra.read(log), 1, Method()) for log in logs]
    # Dropping the censored rows would put both about a third too low.
    assert np.mean([it.applied.value(FITTED).value for it in scorers]) == pytest.approx(
        process.value(SEEK, 1), rel=0.04
    )
    assert np.mean([it.usual.estimate.value for it in scorers]) == pytest.approx(
        process.value(process.usual_care, 1), rel=0.04
    )


def test_a_state_whose_future_was_never_seen_gives_no_estimate():
    # Every episode starts in state 0 and is cut after two rows, so nothing shows what follows state 1.
    process = chain(slip=0.2, ending=0.2)
    frame = observed(process.log(8000, 0, limit=2))
    assert "nearly all possible values" in headline(probabilities_in(frame, SEEK), frame, 1).reason


@pytest.mark.parametrize("discount", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("policy", [SEEK, SEEK[::-1], np.array([[0.3, 0.7], [0.8, 0.2]])])
def test_fitted_q_evaluation_is_exact_on_a_chain(policy, discount):
    frame = observed(chain().log(40, 0, limit=10))
    value = headline(probabilities_in(frame, policy), frame, discount, "markov").value
    assert value.estimate == pytest.approx(chain().value(policy, discount), abs=1e-3)


def test_every_estimator_holds_the_truth_of_a_noisy_chain():
    process, policy = chain(slip=0.2, ending=0.3), 0.6 * SEEK + 0.2
    frame = process.log(3000, 0)
    result = titra.evaluate(probabilities_in(frame, policy), titra.read(frame), discount=0.9)
    assert (result.verdict, result.estimator) == ("better", ADJUSTED)
    assert all(holds(score.value, process.value(policy, 0.9)) for score in result.estimators.values())
    assert holds(result.baselines["Always 1"].value, process.value(np.array([[0.0, 1], [0, 1]]), 0.9))
    assert titra.evaluate(probabilities_in(frame, 1 - policy), titra.read(frame), discount=0.9).verdict == "worse"


@pytest.mark.slow
def test_intervals_include_the_models_error():
    # Every episode starts in one state, so the spread of the fitted starting values is zero.
    process, scores = chain(slip=0.2, ending=0.2), []
    for seed in range(60):
        frame = observed(process.log(150, seed, limit=6))
        scores.append(headline(probabilities_in(frame, SEEK), frame, 0.9, "markov").value)
    assert np.mean([holds(score, process.value(SEEK, 0.9)) for score in scores]) >= 0.88
    assert np.mean([it.high - it.low for it in scores]) < 6 * np.std([it.estimate for it in scores])


def test_patients_and_not_episodes_are_resampled():
    frame = steps([1] * 600).assign(x=0, reward=lambda it: np.random.default_rng(0).normal(size=30)[it.episode % 30])
    table = probabilities(frame, a=0.5, b=0.5)
    by_episode, by_patient = (headline(table, it).value for it in (frame, frame.assign(patient=frame.episode % 30)))
    assert by_patient.high - by_patient.low > 3.5 * (by_episode.high - by_episode.low)


def test_the_logging_policy_gets_the_sample_mean():
    process = chain(slip=0.2, ending=0.3)
    frame = process.log(200, 0)
    result = titra.evaluate(probabilities_in(frame, process.usual_care), titra.read(frame), discount=0.9)
    mean = (frame.reward * 0.9**frame.time).sum() / 200
    assert result.value.estimate == pytest.approx(mean) == result.usual_care.estimate
    assert (result.verdict, result.effective_sample_size) == ("unclear", pytest.approx(200))


def test_zero_weights_give_no_estimate():
    frame = steps([5] * 50).assign(reward=1.0, propensity=0.5)
    table = probabilities(frame, a=(frame.action == "b") * 1, b=(frame.action == "a") * 1)
    result = titra.evaluate(table, titra.read(frame))
    assert all("every weight is zero" in it.reason for it in result.estimators.values())


def test_a_run_of_successes_gives_no_interval_of_zero_width():
    frame = steps([1] * 40).assign(reward=lambda it: ((it.action == "b") | (it.x > 0)) * 1.0)
    scores = titra.evaluate(probabilities(frame, b=1), titra.read(frame)).estimators
    assert all(scores[name].value.low < 0.99 for name in (ADJUSTED, DOUBLY_ROBUST, PER_DECISION))


def test_no_death_among_the_treated_is_no_proof_of_benefit():
    frame = steps([1] * 600).assign(action=lambda it: np.where(it.episode % 10, "a", "b"))
    frame["reward"] = 1.0 * (frame.episode % 50 != 1)
    value, gain, _ = headline(probabilities(frame, b=1), frame)
    # With no deaths in 60, the exact lower limit of survival is 0.94.
    assert (value.estimate, value.low) == pytest.approx((1, 0.95), abs=0.015)
    assert holds(gain, 0)


def test_an_interval_that_spans_nearly_everything_is_no_estimate():
    frame = steps([1] * 400).assign(
        action=lambda it: np.where(it.episode < 6, "b", "a"), reward=lambda it: it.episode % 2
    )
    result = titra.evaluate(probabilities(frame, b=1), titra.read(frame))
    assert (result.verdict, result.baselines["Always b"].value, result.short_rule["verdict"]) == (
        "unsupported",
        None,
        "unsupported",
    )
    assert result.baselines["Always a"].value and result.baselines["Always a"].lead is None


def test_a_long_course_that_nobody_followed_needs_the_markov_assumption():
    frame = sign_task(100, length=40)
    table = probabilities(frame, a=(frame.x <= 0) * 1, b=(frame.x > 0) * 1)
    assert "anything like it" in headline(table, frame, 1).reason
    assert headline(table, frame, 1, "markov").gain.estimate == pytest.approx(20, abs=1)


def test_a_policy_on_untried_actions_is_unsupported():
    frame = observed(Dosing().log(600, 0))
    for table in (probabilities(frame, high=1), probabilities(frame, low=0.7, never_logged=0.3)):
        result = titra.evaluate(table, titra.read(frame))
        assert (result.verdict, result.value, result.gain) == ("unsupported", None, None)
        assert holds(result.usual_care, frame.reward.sum() / frame.terminal.sum())
    assert "never" in result.reason


def test_a_policy_under_which_nothing_ends_is_unsupported():
    frame = steps([1, 2, 3] * 30).assign(x=0, reward=-1.0, action=lambda it: np.where(it.terminal, "b", "a"))
    assert all(it.gain is None for it in scored(probabilities(frame, a=1), frame, 1).estimators.values())


def test_a_handful_of_patients_is_unsupported():
    for episodes in (1, 6):
        frame = sign_task(episodes, length=30)
        result = titra.evaluate(probabilities(frame, a=1), titra.read(frame))
        assert "at least 10 patients" in result.to_dict()["reason"]


@pytest.mark.slow
def test_treating_the_sick_is_not_mistaken_for_harm():
    gains = []
    for seed in range(6):
        frame = observed(Dosing(effect=0).log(600, seed))
        gains.append(headline(probabilities(frame, none=0.5, low=0.5), frame).gain)
    assert sum(holds(gain, 0) for gain in gains) >= 5


def test_a_hidden_driver_of_treatment_stops_the_verdict_and_the_policy(tmp_path):
    frame = steps([12] * 300).assign(reward=lambda it: 1.0 * (it.episode % 2) * it.terminal)
    table, chance = probabilities(frame, a=0.6, b=0.4), np.where(frame.episode % 2, 0.8, 0.2)
    assert not scored(table, frame).usual.hidden_drivers
    frame["action"] = np.where(np.random.default_rng(1).random(len(frame)) < chance, "a", "b")
    for assume in None, "markov":
        assert "does not record" in headline(table, frame, assume=assume).reason
    result = titra.run_study(titra.read(frame), candidates=[titra.FittedQ(trees=10)], subgroups="x")
    assert (result.verdict, {it["verdict"] for it in result.subgroups}) == ("unsupported", {"unsupported"})
    assert result.policy.recommend(frame).defer.all()
    result.save(tmp_path)
    assert "Something outside this table guided treatment" in (tmp_path / "report.html").read_text(encoding="utf-8")
    known = frame.assign(propensity=np.where(frame.action == "a", chance, 1 - chance))
    assert not scored(table, known).usual.hidden_drivers


def test_habit_is_not_taken_for_a_hidden_driver():
    frame = sticky()
    assert not scored(probabilities(frame, a=0.5, b=0.5), frame).usual.hidden_drivers


def test_a_confounder_in_an_earlier_row_is_adjusted_for():
    frame, rng = steps([4] * 1500), np.random.default_rng(1)
    first = frame.groupby("episode").x.transform("first")
    frame["action"] = np.where(rng.random(len(frame)) < 1 / (1 + np.exp(-first)), "b", "a")
    frame["reward"] = frame.terminal * (rng.normal(size=len(frame)) - first)
    scorer = scored(probabilities(frame, a=1), frame)
    assert (scorer.usual.hidden_drivers, scorer.usual.hidden_prognosis) == (False, True)
    assert holds(scorer.result.gain, 0) and scorer.result.gain.high < 0.35


def test_lasting_differences_between_patients_are_noticed():
    frame = steps([8] * 200).assign(reward=lambda it: np.random.default_rng(1).normal(size=len(it)))
    frail = frame.assign(reward=frame.reward + frame.episode % 2 * 2)
    plain, lasting = (scored(probabilities(frame, a=1), it, 1) for it in (frame, frail))
    assert (plain.usual.hidden_prognosis, lasting.usual.hidden_prognosis) == (False, True)
    assert holds(lasting.result.gain, 0)


def test_losing_the_treated_just_before_they_die_earns_no_verdict():
    frame, rng = steps([3] * 2000), np.random.default_rng(1)
    dies = (rng.random(2000) < 0.4)[frame.episode]
    lost = dies & (frame.groupby("episode").action.transform("first") == "b") & (frame.episode % 4 > 0)
    frame = frame.assign(reward=frame.terminal * ~dies * 1.0)[~lost | (frame.time == 0)]
    assert "lost to follow-up" in headline(probabilities(frame, b=1), frame).reason


def dosed(toxicity, seed=0):
    """Each dose of b raises the recorded marker, and the doses so far, which are not recorded, cost `toxicity` each."""
    frame, rng = steps([10] * 1200, seed), np.random.default_rng(seed + 1)
    dose, marker = (frame.action == "b").to_numpy().reshape(-1, 10), np.zeros((1200, 11))
    for step in range(10):
        marker[:, step + 1] = 0.9 * marker[:, step] + 0.3 * (dose[:, step] - 0.5) + 0.3 * rng.normal(size=1200)
    outcome = marker[:, -1] - toxicity * (dose.sum(axis=1) - 5) + rng.normal(size=1200)
    return frame.assign(x=marker[:, :-1].ravel(), reward=frame.terminal * outcome[frame.episode])


@pytest.mark.parametrize(("toxicity", "verdict"), [(0, "better"), (0.4, "worse")])
def test_harm_that_the_next_state_does_not_show_is_noticed(toxicity, verdict):
    frame = dosed(toxicity)
    result = titra.evaluate(probabilities(frame, b=1), titra.read(frame))
    assert (result.verdict, result.diagnostics.delayed_effects) == (verdict, toxicity > 0)
    assert holds(result.gain, 1.5 * (1 - 0.9**10) - 5 * toxicity)


def test_a_study_does_not_keep_a_policy_whose_harm_is_delayed():
    frame, candidates = dosed(0.4), [titra.FittedQ(trees=10), titra.Cloning(trees=10)]
    result = titra.run_study(titra.read(frame), candidates=candidates, history="none")
    assert (result.policy.method, result.verdict) == ("defer", "unclear")
    # One that remembers the doses so far learns to withhold them.
    assert candidates[0].fit(titra.read(frame)).recommend(frame).p_a.mean() > 0.8


@pytest.mark.parametrize("toxic", [False, True])
def test_a_toxic_total_dose_that_few_reached_stops_the_verdict(toxic):
    # Each dose adds 0.2, and one patient in a hundred had nine or ten.
    frame = steps([10] * 2000).assign(x=0)
    doses = (frame.action == "b").groupby(frame.episode).transform("sum")
    outcome = 0.2 * doses - 2.5 * toxic * (doses >= 9) + np.random.default_rng(1).normal(0, 0.5, len(frame))
    _, gain, reason = headline(probabilities(frame, b=1), frame.assign(reward=frame.terminal * outcome))
    assert "turned round" in reason if toxic else holds(gain, 1)


def test_known_propensities_undo_confounding_that_no_column_shows():
    frame, rng = steps([12] * 400), np.random.default_rng(1)
    well = rng.random(len(frame)) < 0.5
    treated = rng.random(len(frame)) < np.where(well, 0.7, 0.3)
    frame = frame.assign(
        action=np.where(treated, "b", "a"), propensity=np.where(well == treated, 0.7, 0.3), reward=1.0 * well
    )
    result = titra.evaluate(probabilities(frame, b=1), titra.read(frame))
    assert (result.estimator, result.verdict) == (ADJUSTED, "unclear")
    assert abs(result.gain.estimate) < 0.4


def test_held_decisions_are_evaluated_as_held():
    # Held for two steps from state 0, action 1 goes there and back, earning 0.2 on every second step.
    frame = observed(chain().log(100, 0, limit=12))
    table = probabilities_in(frame, SEEK).assign(decided=1 - frame.time % 2)
    assert headline(table, frame, 0.9, "markov").value.estimate == pytest.approx(0.2 * 0.9 / (1 - 0.81), abs=1e-3)


@pytest.mark.parametrize("hold", [1, 2])
def test_a_policy_and_its_written_advice_score_the_same(hold):
    policy, frame = titra.FittedQ(hold=hold).fit(titra.read(sign_task())), sign_task(100, seed=5)
    advice = policy.recommend(frame).sample(frac=1, random_state=0)
    assert headline(advice, frame).value == pytest.approx(headline(policy, frame).value)


def test_an_action_only_in_the_held_out_patients_is_reported():
    frame = sign_task(100, seed=5)
    frame.loc[:3, "action"] = "c"
    result = titra.evaluate(titra.FittedQ().fit(titra.read(sign_task())), titra.read(frame))
    assert result.verdict == "better"
    assert result.diagnostics.actions_unknown_to_policy == ["c"]


def test_episodes_of_one_row_are_counted():
    frame = steps([1] * 40 + [2] * 40, ended=[True, False] * 20 + [True] * 40).assign(reward=lambda it: it.terminal)
    result = titra.evaluate(probabilities(frame, a=1), titra.read(frame))
    assert (result.diagnostics.episodes, result.usual_care.estimate) == (80, pytest.approx(1))
    frame = steps([1] * 40).assign(reward=np.arange(40.0))
    assert titra.evaluate(probabilities(frame, a=1), titra.read(frame)).usual_care.estimate == pytest.approx(19.5)


def test_nothing_is_padded_to_the_longest_episode():
    frame = steps([5000] + [1] * 5000).assign(reward=1.0)
    headline(probabilities(frame[-50:], a=1), frame[-50:])
    tracemalloc.start()
    usual = scorer_for(probabilities(frame, a=0.5, b=0.5), titra.read(frame), None, Method()).usual.interval
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert usual.estimate == pytest.approx(5100 / 5001)
    assert peak < 5001 * 5000 * 8, "that is the size of one padded array"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it[1:], "no row for step 1 of episode '0'"),
        (lambda it: it.assign(p_a=0.7), "row 0: the p_ columns add up to 1.2"),
        (lambda it: it.assign(p_a=-0.5, p_b=1.5), "'p_a', row 0"),
        (lambda it: it[["episode", "time"]], "one column for each action"),
    ],
)
def test_bad_probabilities_are_pointed_at(change, message):
    frame = sign_task(20)
    with pytest.raises(titra.TableError, match=message):
        titra.evaluate(change(probabilities(frame, a=0.5, b=0.5)), titra.read(frame))


def test_only_the_user_lets_the_fitted_value_lead():
    frame = sign_task(100)
    table, data = probabilities(frame, a=1), titra.read(frame)
    default, vouched = titra.evaluate(table, data), titra.evaluate(table, data, assume="markov")
    assert (default.estimator, vouched.estimator) == (ADJUSTED, FITTED)
    assert default.estimators == vouched.estimators
    assert (default.gain, vouched.gain) == (default.estimators[ADJUSTED].gain, default.estimators[FITTED].gain)
    with pytest.raises(titra.SettingError, match="no assumption 'linear'"):
        titra.evaluate(table, data, assume="linear")


def test_severity_spread_over_many_columns_does_not_confound():
    rng = np.random.default_rng(0)
    frame, x = steps([1] * 2000), rng.normal(size=(2000, 20))
    severity = x.sum(axis=1) / 20**0.5
    treated = rng.random(2000) < 1 / (1 + np.exp(-severity))
    frame = frame.assign(
        **{f"x{index}": column for index, column in enumerate(x.T)},
        action=np.where(treated, "b", "a"),
        reward=0.3 * treated - 2 * severity + rng.normal(size=2000),
    )
    gain = headline(probabilities(frame, a=1), frame).gain
    assert gain.high < 0
    assert gain.estimate == pytest.approx(-0.15, abs=0.08)


@pytest.mark.parametrize("episodes", [60, 150])
@pytest.mark.slow
def test_a_small_table_is_not_pulled_towards_usual_care(episodes):
    frames = [sign_task(episodes, seed, length=1) for seed in range(0, 100, 2)]
    gains = [headline(probabilities(it, a=(it.x <= 0) * 1, b=(it.x > 0) * 1), it).gain.estimate for it in frames]
    assert np.mean(gains) == pytest.approx(0.5, abs=0.04)


def test_a_cost_that_comes_at_the_end_is_counted():
    # Each dose pays 0.5 now and costs 1 at the end, and the doses so far are not in the state.
    frame = steps([4] * 600).assign(x=0)
    doses = (frame.action == "b").groupby(frame.episode).transform("sum")
    frame["reward"] = 0.5 * (frame.action == "b") - frame.terminal * doses
    result = titra.evaluate(probabilities(frame, b=1), titra.read(frame), discount=1)
    assert result.diagnostics.delayed_effects
    assert result.verdict == "worse"
    assert holds(result.value, -2)


def test_exact_weights_find_what_no_single_dose_shows():
    # The last reward depends on whether the doses were even in number, which no single one of them shows.
    frame = steps([4] * 1000).assign(x=0)
    doses = (frame.action == "b").groupby(frame.episode).transform("sum")
    frame["reward"] = 0.5 * (frame.action == "b") - 3 * frame.terminal * (-1.0) ** doses
    result = titra.evaluate(probabilities(frame, b=1), titra.read(frame), discount=1)
    assert (result.diagnostics.estimators_disagree, result.diagnostics.memory) == (True, 1)
    assert holds(result.value, -1)


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.slow
def test_each_arm_of_a_real_trial_gets_its_kaplan_meier_value(known, real_data):
    trial = pd.read_csv(real_data("actg175/actg175.csv"))
    event = ((trial.cens == 1) & (trial.days <= 1000)).to_numpy()
    periods = np.where(event, np.ceil(trial.days / 100), trial.days // 100).clip(1, 10).astype(int)
    frame = steps(periods, ended=event | (trial.days >= 1000).to_numpy()).drop(columns="x")
    frame = frame.join(trial[["age", "wtkg", "karnof", "preanti", "symptom", "cd40", "cd80"]], on="episode")
    frame = frame.assign(action=trial.arms.to_numpy()[frame.episode], reward=frame.terminal * ~event[frame.episode])
    frame = frame.assign(propensity=np.where(frame.time == 0, 0.25, 1)) if known else frame
    data, survival = titra.read(frame), [0.630, 0.792, 0.787, 0.758]
    first = scorer_for(probabilities(frame, _0=1), data, None, Method())
    assert first.result.gain.high < 0
    arms = [first, *(first.beside(first.target.constant(data, arm)) for arm in (1, 2, 3))]
    assert [it.result.value.estimate for it in arms] == pytest.approx(survival, abs=0.02)
