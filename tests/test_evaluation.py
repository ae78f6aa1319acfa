import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import titra
from tables import chain, observed, probabilities, probabilities_in, sign_task, steps
from titra.evaluation.evaluate import scorer_for
from titra.evaluation.scoring import DOUBLY_ROBUST, FITTED, PER_DECISION
from titra.synthetic import Dosing

SEEK = np.array([[0.0, 1], [1, 0]])


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def headline(policy, frame, discount=None):
    scorer = scorer_for(policy, titra.read(frame), discount, seed=0)
    return scorer.result


@pytest.mark.parametrize("state", ["noise", "constant", "clock"])
def test_censored_episodes_are_completed(state):
    frame = steps([10] * 60, ended=False).assign(reward=1.0)
    frame["x"] = {"noise": frame.x, "constant": 0, "clock": frame.time}[state]
    result = titra.evaluate(probabilities(frame, a=0.4, b=0.6), titra.read(frame), discount=0.9)
    assert result.verdict == "unclear"
    for interval in (result.usual_care, *(score.value for score in result.estimators.values())):
        assert interval.estimate == pytest.approx(10)


def test_censoring_does_not_inflate_the_rate_of_endings():
    process = replace(chain(slip=0.2, ending=0.2), start=np.array([0.5, 0.5]))
    logs = (observed(process.log(2000, seed, limit=2)) for seed in range(10))
    scorers = [scorer_for(probabilities_in(log, SEEK), titra.read(log), 1, 0) for log in logs]
    # Dropping the censored rows would put both about a third too low.
    assert np.mean([it.fitted.estimate.value for it in scorers]) == pytest.approx(process.value(SEEK, 1), rel=0.04)
    assert np.mean([it.ground.observed.value for it in scorers]) == pytest.approx(
        process.value(process.usual_care, 1), rel=0.04
    )


def test_a_state_whose_future_was_never_seen_widens_the_interval():
    # Every episode starts in state 0 and is cut after two rows, so nothing shows what follows state 1.
    process = chain(slip=0.2, ending=0.2)
    frame = observed(process.log(8000, 0, limit=2))
    assert holds(headline(probabilities_in(frame, SEEK), frame, 1).value, process.value(SEEK, 1))


@pytest.mark.parametrize("discount", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("policy", [SEEK, SEEK[::-1], np.array([[0.3, 0.7], [0.8, 0.2]])])
def test_fitted_q_evaluation_is_exact_on_a_chain(policy, discount):
    frame = observed(chain().log(40, 0, limit=10))
    value = headline(probabilities_in(frame, policy), frame, discount).value
    assert value.estimate == pytest.approx(chain().value(policy, discount), abs=1e-3)


def test_every_estimator_holds_the_truth_of_a_noisy_chain():
    process, policy = chain(slip=0.2, ending=0.3), 0.6 * SEEK + 0.2
    frame = process.log(3000, 0)
    result = titra.evaluate(probabilities_in(frame, policy), titra.read(frame), discount=0.9)
    assert (result.verdict, result.estimator) == ("better", DOUBLY_ROBUST)
    assert all(holds(score.value, process.value(policy, 0.9)) for score in result.estimators.values())
    assert holds(result.baselines["Always 1"].value, process.value(np.array([[0.0, 1], [0, 1]]), 0.9))
    assert titra.evaluate(probabilities_in(frame, 1 - policy), titra.read(frame), discount=0.9).verdict == "worse"


def test_intervals_include_the_models_error():
    # Every episode starts in one state, so the spread of the fitted starting values is zero.
    process, scores = chain(slip=0.2, ending=0.2), []
    for seed in range(60):
        frame = observed(process.log(150, seed, limit=6))
        scores.append(headline(probabilities_in(frame, SEEK), frame, 0.9).value)
    assert np.mean([holds(score, process.value(SEEK, 0.9)) for score in scores]) >= 0.88
    assert np.mean([it.high - it.low for it in scores]) < 6 * np.std([it.estimate for it in scores])


def test_patients_and_not_episodes_are_resampled():
    frame = steps([1] * 600).assign(x=0, reward=lambda it: np.random.default_rng(0).normal(size=30)[it.episode % 30])
    table = probabilities(frame, a=0.5, b=0.5)
    by_episode, by_patient = (headline(table, it).value for it in (frame, frame.assign(patient=frame.episode % 30)))
    assert by_patient.high - by_patient.low > 3.5 * (by_episode.high - by_episode.low)


def test_row_weights_reproduce_the_fitted_value():
    frame = observed(Dosing().log(100, 0, limit=8))
    scorer = scorer_for(probabilities(frame, none=0.2, low=0.8), titra.read(frame), 0.95, 0)
    solution, first = scorer.solution, scorer.data.first
    weights = solution.flow((scorer.data.step == 0) / 100)[1]
    offset = scorer.model.baseline[scorer.model.near.sample.state][first].mean()
    assert offset + weights @ scorer.model.process.reward == pytest.approx(solution.values[first].mean(), abs=1e-4)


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
    assert result.effective_sample_size == 0
    for name in (PER_DECISION, DOUBLY_ROBUST):
        assert result.estimators[name].value is None
        assert "every weight is zero" in result.estimators[name].reason


def test_a_run_of_successes_gives_no_interval_of_zero_width():
    frame = steps([1] * 40).assign(reward=lambda it: ((it.action == "b") | (it.x > 0)) * 1.0)
    assert "same return" in titra.evaluate(probabilities(frame, b=1), titra.read(frame)).estimators[PER_DECISION].reason


def test_a_policy_on_untried_actions_is_unsupported():
    frame = observed(Dosing().log(600, 0))
    for table in (probabilities(frame, high=1), probabilities(frame, low=0.7, never_logged=0.3)):
        result = titra.evaluate(table, titra.read(frame))
        assert (result.verdict, result.value, result.gain) == ("unsupported", None, None)
        assert "never" in result.reason
        assert holds(result.usual_care, frame.reward.sum() / frame.terminal.sum())


def test_a_policy_under_which_nothing_ends_is_unsupported():
    frame = steps([1, 2, 3] * 30).assign(x=0, reward=-1.0, action=lambda it: np.where(it.terminal, "b", "a"))
    assert "never end" in headline(probabilities(frame, a=1), frame, 1).reason


def test_a_handful_of_patients_is_unsupported():
    for episodes in (1, 6):
        frame = sign_task(episodes, length=30)
        result = titra.evaluate(probabilities(frame, a=1), titra.read(frame))
        assert "at least 10 patients" in result.to_dict()["reason"]


def test_treating_the_sick_is_not_mistaken_for_harm():
    gains = []
    for seed in range(6):
        frame = observed(Dosing(effect=0).log(600, seed))
        gains.append(headline(probabilities(frame, none=0.5, low=0.5), frame).gain)
    assert sum(holds(gain, 0) for gain in gains) >= 5


def test_a_hidden_driver_of_treatment_is_noticed():
    frame = steps([12] * 200).assign(reward=lambda it: it.terminal * it.x)
    frail = np.random.default_rng(1).random(len(frame)) < np.where(frame.episode % 2, 0.8, 0.2)
    table = probabilities(frame, a=0.6, b=0.4)
    assert not scorer_for(table, titra.read(frame), None, 0).ground.hidden_drivers
    assert scorer_for(table, titra.read(frame.assign(action=np.where(frail, "a", "b"))), None, 0).ground.hidden_drivers


def test_lasting_differences_between_patients_are_noticed():
    frame = steps([8] * 200).assign(reward=lambda it: np.random.default_rng(1).normal(size=len(it)))
    frail = frame.assign(reward=frame.reward + frame.episode % 2 * 2)
    plain, lasting = (scorer_for(probabilities(frame, a=1), titra.read(it), 1, 0) for it in (frame, frail))
    assert (plain.ground.hidden_prognosis, lasting.ground.hidden_prognosis) == (False, True)
    assert holds(lasting.result.gain, 0)


def dosed(toxicity, seed=0):
    """Each dose of b raises the recorded marker, and the doses so far, which are not recorded, cost `toxicity` each."""
    frame, rng = steps([10] * 1200, seed), np.random.default_rng(seed + 1)
    dose, marker = (frame.action == "b").to_numpy().reshape(-1, 10), np.zeros((1200, 11))
    for step in range(10):
        marker[:, step + 1] = 0.9 * marker[:, step] + 0.3 * (dose[:, step] - 0.5) + 0.3 * rng.normal(size=1200)
    outcome = marker[:, -1] - toxicity * (dose.sum(axis=1) - 5) + rng.normal(size=1200)
    return frame.assign(x=marker[:, :-1].ravel(), reward=frame.terminal * outcome[frame.episode])


@pytest.mark.parametrize(("toxicity", "verdict"), [(0, "better"), (0.4, "unclear")])
def test_harm_that_the_next_state_does_not_show_is_noticed(toxicity, verdict):
    frame = dosed(toxicity)
    result = titra.evaluate(probabilities(frame, b=1), titra.read(frame))
    assert (result.verdict, result.diagnostics["delayed_effects"]) == (verdict, toxicity > 0)
    assert holds(result.gain, 1.5 * (1 - 0.9**10) - 5 * toxicity)


def test_a_study_does_not_keep_a_policy_whose_harm_is_delayed():
    result = titra.run_study(titra.read(dosed(0.4)), candidates=[titra.FittedQ(), titra.Cloning()])
    assert (result.policy.method, result.verdict) == ("cloning", "unclear")


def test_known_propensities_undo_confounding_also_where_fitted_values_lead():
    frame, rng = steps([12] * 400), np.random.default_rng(1)
    well = rng.random(len(frame)) < 0.5
    treated = rng.random(len(frame)) < np.where(well, 0.7, 0.3)
    frame = frame.assign(
        action=np.where(treated, "b", "a"), propensity=np.where(well == treated, 0.7, 0.3), reward=1.0 * well
    )
    result = titra.evaluate(probabilities(frame, b=1), titra.read(frame))
    assert (result.estimator, result.verdict) == (FITTED, "unclear")
    assert abs(result.gain.estimate) < 0.4


def test_held_decisions_are_evaluated_as_held():
    # Held for two steps from state 0, action 1 goes there and back, earning 0.2 on every second step.
    frame = observed(chain().log(100, 0, limit=12))
    table = probabilities_in(frame, SEEK).assign(decided=1 - frame.time % 2)
    assert headline(table, frame, 0.9).value.estimate == pytest.approx(0.2 * 0.9 / (1 - 0.81), abs=1e-3)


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
    assert result.diagnostics["actions_unknown_to_policy"] == ["c"]


def test_episodes_of_one_row_are_counted():
    frame = steps([1] * 40 + [2] * 40, ended=[True, False] * 20 + [True] * 40).assign(reward=lambda it: it.terminal)
    result = titra.evaluate(probabilities(frame, a=1), titra.read(frame))
    assert (result.diagnostics["episodes"], result.usual_care.estimate) == (80, pytest.approx(1))
    frame = steps([1] * 40).assign(reward=np.arange(40.0))
    assert titra.evaluate(probabilities(frame, a=1), titra.read(frame)).usual_care.estimate == pytest.approx(19.5)


def test_nothing_is_padded_to_the_longest_episode():
    frame = steps([5000] + [1] * 5000).assign(reward=1.0)
    headline(probabilities(frame[-50:], a=1), frame[-50:])
    tracemalloc.start()
    usual = scorer_for(probabilities(frame, a=0.5, b=0.5), titra.read(frame), None, 0).usual_care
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


def test_estimated_propensities_leave_the_lead_to_fitted_values():
    frame = sign_task(100)
    assert titra.evaluate(probabilities(frame, a=1), titra.read(frame)).estimator == FITTED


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
def test_a_small_table_is_not_pulled_towards_usual_care(episodes):
    frames = [sign_task(episodes, seed, length=1) for seed in range(0, 100, 2)]
    gains = [headline(probabilities(it, a=(it.x <= 0) * 1, b=(it.x > 0) * 1), it).gain.estimate for it in frames]
    assert np.mean(gains) == pytest.approx(0.5, abs=0.04)


def test_a_cost_that_comes_at_the_end_widens_the_interval():
    # Each dose pays 0.5 now and costs 1 at the end, and the doses so far are not in the state.
    frame = steps([4] * 600).assign(x=0)
    doses = (frame.action == "b").groupby(frame.episode).transform("sum")
    frame["reward"] = 0.5 * (frame.action == "b") - frame.terminal * doses
    result = titra.evaluate(probabilities(frame, b=1), titra.read(frame), discount=1)
    assert result.diagnostics["delayed_effects"]
    assert result.verdict == "unclear"
    assert holds(result.value, -2)


def test_estimators_that_disagree_widen_the_interval():
    # The last reward depends on whether the doses were even in number, which no single one of them shows.
    frame = steps([4] * 1000).assign(x=0)
    doses = (frame.action == "b").groupby(frame.episode).transform("sum")
    frame["reward"] = 0.5 * (frame.action == "b") - 3 * frame.terminal * (-1.0) ** doses
    result = titra.evaluate(probabilities(frame, b=1), titra.read(frame), discount=1)
    assert result.diagnostics["estimators_disagree"]
    assert result.verdict == "unclear"
    assert holds(result.value, -1)
