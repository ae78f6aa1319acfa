from dataclasses import dataclass

import numpy as np
import pytest

import titra
from tables import sign_task, steps
from titra.evaluation.intervals import Estimate
from titra.evaluation.method import Method
from titra.learn.policies.storage import to_bytes
from titra.studies import choice
from titra.studies.candidates import default_candidates, names

GREEDY = titra.FittedQ(caution=None, min_samples_split=2, per_action=True, trees=10, iterations=2)


def gain(value, shared=0.0, own=0.01, seed=0):
    """An estimate whose standard error has a part that all candidates share, and one of its own."""
    common, private = (np.random.default_rng(it).normal(size=400) / 20 for it in (99, seed))
    estimate = Estimate(value, shared * common + own * private)
    return choice.Gain(estimate, estimate, 0.0)


def choose(gains, fallback=None, harm=0.3):
    return choice.choose(gains, fallback, harm)


def test_deferring_stands_in_where_harm_cannot_be_ruled_out():
    nothing = gain(0.0, own=0)
    assert choose([gain(0.1, own=0.1), nothing], 1) == 0
    assert choose([gain(0.1, own=0.3), nothing], 1) == choose([None, nothing], 1) == 1
    assert choose([gain(0.1, own=0.3), nothing, gain(0.1, seed=2)], 1) == 2
    assert choose([gain(0.1, own=0.3), nothing]) == 0


def test_few_patients_must_show_a_gain():
    assert [choose([gain(0.1, own=own), gain(0.0, own=0)], 1, harm=None) for own in (0.1, 0.03)] == [1, 0]


def test_the_fitted_gain_decides_only_while_nothing_speaks_against_it():
    fitted, noisy, lower = gain(0.1).fitted, gain(0.1, own=0.5, seed=1).fitted, gain(-0.5, own=0.1, seed=1).fitted
    cases = choice.Gain(fitted, noisy, 0.0), choice.Gain(fitted, noisy, 1.0), choice.Gain(fitted, lower, 0.0)
    assert [choose([it, gain(0.0, own=0)], 1) for it in cases] == [0, 1, 1]


def test_a_few_patients_suffice_for_a_large_gain():
    result = titra.run_study(titra.read(sign_task(24, length=40)), assume="markov")
    assert (result.policy.method, result.verdict) == ("fqi", "better")
    assert [it["name"] for it in result.context["study"]["candidates"]] == ["fqi", "defer"]


def test_the_preferred_candidate_yields_only_to_a_clearly_better_one():
    assert choose([gain(0.0), gain(0.02, seed=1)]) == 0
    assert choose([gain(0.0), gain(0.05, seed=1)]) == 1
    assert choose([gain(0.0), None, gain(0.05, seed=1), gain(0.09, seed=2), gain(0.2, own=0.2, seed=3)]) == 3
    assert choose([None, None]) == choose([None, gain(0.01)]) == choose([gain(-1.0)]) == 0
    assert choose([None, gain(0.05)]) == 1


def test_noise_that_two_candidates_share_does_not_hide_their_difference():
    assert choose([gain(0.0, shared=1), gain(0.05, shared=1, seed=1)]) == 1


def test_a_policy_that_memorises_noise_gains_nothing():
    # On its own training rows this policy picks the luckier action in each state, and would gain about 0.3.
    gains = []
    for seed in range(30):
        frame = steps([1] * 300, seed).assign(x=lambda it: it.episode % 40)
        frame["reward"] = np.random.default_rng(seed).normal(size=300)
        gains.append(titra.run_study(titra.read(frame), candidates=[GREEDY], seed=seed).gain)
    assert abs(np.mean([it.estimate for it in gains])) < 0.04
    assert np.mean([it.low <= 0 <= it.high for it in gains]) >= 0.9


def test_a_folds_outcomes_reach_neither_the_choice_nor_the_fit_of_its_policy():
    @dataclass(frozen=True, kw_only=True)
    class Spy(titra.Cloning):
        def learn(self, task):
            saw.append(set(task.data.episode_ids))
            return super().learn(task)

    frame, saw = sign_task(300, length=1), []
    before = titra.run_study(titra.read(frame), candidates=[Spy(), titra.FittedQ()], jobs=1)
    assert sorted(map(len, saw)) == [100] * 3
    assert [it.method for it in before.fold_policies] == ["fqi"] * 3
    for fold in saw[:3]:
        # Where this fold's rewards are turned round, nothing learned with it can look good.
        flipped = frame.assign(reward=frame.reward.where(~frame.episode.astype(str).isin(fold), -5 * frame.reward))
        after = titra.run_study(titra.read(flipped), candidates=[titra.Cloning(), titra.FittedQ()])
        pairs = zip(before.fold_policies, after.fold_policies, strict=True)
        assert sum(one.recommend(frame).equals(other.recommend(frame)) for one, other in pairs) == 1


def test_the_saved_policy_is_refitted_on_everyone():
    data = titra.read(sign_task(150))
    result = titra.run_study(data, candidates=[titra.FittedQ()], folds=5)
    assert to_bytes(result.policy) == to_bytes(titra.FittedQ().fit(data))
    assert [len(it.seen.exact.contents) for it in result.fold_policies] == [120] * 5


def test_with_a_test_share_the_saved_policy_is_the_one_evaluated(tmp_path):
    data = titra.read(sign_task(400))
    result = titra.run_study(data, candidates=[titra.Cloning(), titra.FittedQ()], test_share=0.3)
    assert (result.policy.method, result.fold_policies, result.diagnostics.patients) == ("fqi", (), 120)
    assert result.value == titra.evaluate(result.policy, data.split(0.3, 0)[1]).value
    result.save(tmp_path)
    assert "is the one that was evaluated" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_action_that_only_one_fold_knows_does_not_stop_a_study():
    frame = sign_task(60).assign(allowed_a=1, allowed_b=1)
    frame.loc[0, ["action", "allowed_a", "allowed_b"]] = "c", 0, 0
    assert titra.run_study(titra.read(frame), candidates=[titra.FittedQ()]).verdict == "better"


def test_the_few_episodes_that_end_are_shared_among_the_folds():
    frame = steps([3] * 60, ended=np.arange(60) < 3).assign(reward=lambda it: it.terminal)
    for seed in range(3):
        titra.run_study(titra.read(frame), candidates=[titra.FittedQ(), titra.Cloning()], seed=seed).to_dict()
    with pytest.raises(titra.SettingError, match="each of the 4 folds, and only 3 patients"):
        titra.run_study(titra.read(frame), folds=4)


def test_the_default_candidates_follow_the_settings():
    assert names(default_candidates()) == ["fqi", "fqi, caution 1.5", "defer", "bcq", "actor-critic"]
    assert {"cql", "supervised-actor-critic"} < set(names(default_candidates(conservatism=1, supervision=0.2)))
    assert [(it.hold, it.caution) for it in default_candidates("fqi", hold=3, caution=1)] == [(3, 1)]


@pytest.mark.parametrize("folds", [2, 11, 3.5])
def test_a_bad_number_of_folds_is_named(folds):
    with pytest.raises(titra.SettingError, match="folds"):
        titra.run_study(titra.read(sign_task(20)), folds=folds)


@pytest.mark.parametrize("best", [0, 1])
def test_only_a_rival_that_wins_the_first_round_is_tried_again(best, monkeypatch):
    monkeypatch.setattr(choice, "_FIRST_ROWS", 0)
    monkeypatch.setattr(choice, "_FIRST_PATIENTS", 300)
    rounds, one_round = [], choice._round
    monkeypatch.setattr(choice, "_round", lambda *given: rounds.append((given[4].sum(), given[5])) or one_round(*given))
    learners = [titra.FittedQ(trees=5, caution=0.25 if at == best else 1e6) for at in range(3)]
    found = choice.nested_choice(titra.read(sign_task(900)), learners, np.arange(900) % 3, Method())
    assert (found.of_all, found.of_folds) == (best, [best] * 3)
    assert rounds == [(300, [0, 1, 2]), (900, [0, 1])][: 1 + best]
