from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import titra
from titra.synthetic import Dosing, FiniteProcess, following
from titra.synthetic.clinic import Clinic
from titra.synthetic.crises import Crises
from titra.synthetic.dosing_grid import DosingGrid
from titra.synthetic.episodes import Agent, draw
from titra.synthetic.exact import best_policy
from titra.synthetic.simulator import Simulator, Step
from titra.synthetic.trial import TwoStageTrial


def random_process(seed=0, states=4, actions=3):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(states + 1, 0.5), (states, actions))
    usual_care = rng.dirichlet(np.ones(actions), states)
    features = rng.normal(size=(states, 2)) * [1, 100]
    return FiniteProcess(transitions, rng.normal(size=transitions.shape), np.eye(states)[0], usual_care, features)


class Walk(Simulator):
    """A finite process, simulated, so that simulation and the exact solve check each other."""

    actions, discount, process = (0, 1, 2), 0.8, random_process()

    def start(self, luck):
        return np.zeros(luck.count, int)

    def observe(self, state, luck):
        return {"state": state}

    def usual_care(self, seen, state, luck):
        return self.process.usual_care[state]

    def advance(self, state, action, luck):
        following = luck.choice(self.process.transitions[state, action])
        return Step(following, self.process.rewards[state, action, following], following == 4)


def assert_mean(draws, expected):
    assert np.mean(draws) == pytest.approx(expected, abs=4 * np.std(draws) / len(draws) ** 0.5)


def logged_returns(log, discount):
    return (log["reward"] * discount ** log["time"]).groupby(log["episode"]).sum()


def held(advise, hold, seed=0):
    """A held policy for a simulator that knows nothing of holds."""
    rng, last = np.random.default_rng(seed), {}

    def choose(seen):
        if seen["time"].iloc[0] % hold == 0:
            last.update(zip(seen["episode"], draw(advise(seen), rng), strict=True))
        return np.eye(3)[[last[episode] for episode in seen["episode"]]]

    return choose


class TestFiniteProcess:
    def test_a_held_policy_by_hand(self):
        # Two rows, then the end. Each pays 1 for the action of its own number, and the policy knows that.
        transitions, rewards = np.zeros((2, 2, 3)), np.zeros((2, 2, 3))
        transitions[0, :, 1] = transitions[1, :, 2] = rewards[0, 0] = rewards[1, 1] = 1
        process = FiniteProcess(transitions, rewards, np.array([1.0, 0]), np.full((2, 2), 0.5), np.eye(2))
        assert process.value(np.eye(2), 0.5) == pytest.approx(1.5)
        assert process.value(np.eye(2), 0.5, hold=2) == pytest.approx(1)

    @pytest.mark.parametrize("hold", [1, 2, 3])
    def test_the_exact_value_is_the_simulated_one(self, hold):
        policy = np.eye(3)[[0, 1, 2, 1]] * 0.7 + 0.1
        returns = Walk().returns(Agent(lambda seen: policy[seen["state"]], hold), 60_000, seed=hold)
        assert_mean(returns, Walk.process.value(policy, Walk.discount, hold))

    def test_a_log_has_the_value_of_usual_care(self):
        process = random_process(1)
        assert_mean(logged_returns(process.log(20_000, 0), 0.9), process.value(process.usual_care, 0.9))

    def test_the_best_policy_is_the_best_of_all(self):
        process = random_process(2)
        every = [process.value(np.eye(3)[list(choice)], 0.9) for choice in np.ndindex(3, 3, 3, 3)]
        assert process.value(best_policy(process.moves(0.9)), 0.9) == pytest.approx(max(every))
        assert not best_policy(process.moves(0.9), np.arange(3) > 0)[:, 0].any()

    def test_noise_is_fresh_in_each_row_and_changes_nothing_else(self):
        plain = random_process()
        clean, noisy = plain.log(2_000, 0), replace(plain, noise=0.1).log(2_000, 0)
        features = ["x0", "x1"]
        assert clean.drop(columns=features).equals(noisy.drop(columns=features))
        assert not noisy.duplicated(features).any()
        np.testing.assert_allclose((noisy - clean)[features].std(), 0.1 * plain.features.std(axis=0), rtol=0.05)


class TestDosingGrid:
    @pytest.mark.parametrize("hold", [1, 4])
    def test_it_agrees_with_simulation(self, hold):
        simulated = Dosing().value(held(Dosing.usual_care, hold), 30_000)
        solved = DosingGrid(Dosing(), 610, 0).value(Agent(Dosing.usual_care, hold))
        assert solved == pytest.approx(simulated, abs=0.007)

    def test_without_an_effect_even_the_optimum_is_usual_care(self):
        grid = DosingGrid(Dosing(effect=0), 20, 0)
        assert grid.optimum() == pytest.approx(grid.value(Agent(Dosing.usual_care)))

    def test_a_rule_on_the_chart_comes_close_to_the_optimum(self):
        def fastest_fall(seen):
            severity, kidney = seen[["severity"]].to_numpy(), (seen[["creatinine"]].to_numpy() - 0.6) / 2.4
            return np.eye(3)[Dosing().drift(severity, kidney, 65, np.arange(3)).argmin(axis=1)]

        assert 0 < DosingGrid(Dosing(), 610, 0).optimum() - Dosing().value(fastest_fall, 50_000) < 0.005


class TestSimulators:
    @pytest.mark.parametrize("simulator", [TwoStageTrial(), Clinic(), Crises()], ids=type)
    def test_logs_have_the_value_that_the_truth_gives(self, simulator):
        log = simulator.log(40_000, 0, limit=70)
        assert not [it for it in titra.read(log[log["episode"] < 500]).findings if it.level == "stop"]
        difference = logged_returns(log, simulator.discount) - simulator.returns(None, 40_000, 1)
        assert_mean(difference.to_numpy().reshape(100, -1).mean(axis=1), 0)

    def test_an_episode_has_the_same_luck_whatever_happens_to_the_others(self):
        def by_age(old):
            return Agent(lambda seen: np.eye(3)[np.where(seen["age"] > 45, old, 1)])

        one, other = (Crises().returns(by_age(old), 500, 0) for old in (0, 2))
        # The young are treated alike, and are about half.
        assert 0.3 < np.mean(one == other) < 0.8

    def test_a_held_action_is_dropped_once_it_is_impossible(self):
        class Barred(Walk):
            def observe(self, state, luck):
                return {"allowed_0": state == 0}

            def advance(self, state, action, luck):
                return Step(state + 1, action * 1.0, state == 2)

        # The action is the row's number: 0 is held but barred, so 1 is chosen, and then held.
        agent = Agent(lambda seen: np.eye(3)[seen["time"]], hold=3)
        assert Barred().returns(agent, 2, 0) == pytest.approx(0.8 + 0.8**2)

    def test_the_trial_by_hand(self):
        # Therapy gives 4.8 on average. Keeping to it leaves 0.8 of that, adds 2, and 1.5 for the 37.9% who respond.
        returns = TwoStageTrial().returns(Agent(lambda seen: np.tile([0.0, 1, 0], (len(seen), 1))), 100_000, 0)
        assert_mean(returns, 0.8 * 4.8 + 2 + 1.5 * 0.379)

    def test_most_of_the_clinic_is_censored(self):
        assert titra.read(Clinic().followed(500, 0)).ended.mean() < 0.3

    def test_a_patients_crises_are_alike(self):
        episodes = Crises().log(4_000, 0).groupby("episode").agg({"patient": "first", "reward": "sum"})
        same = episodes["patient"].diff() == 0
        assert episodes["reward"][same].corr(episodes["reward"].shift()[same]) > 0.3


def test_a_simulator_shows_a_policy_the_earlier_rows_that_it_needs():
    class Alternating:
        needs_previous = True

        def recommend(self, rows):
            assert (rows.groupby("episode").time.size() == rows.time.max() + 1).all()
            low = rows.groupby("episode").action.shift() != "low"
            return pd.DataFrame({"defer": 0, "p_low": low * 1.0, "p_none": ~low * 1.0})

    ward = Dosing()
    by_time = ward.value(lambda seen: np.eye(3)[1 - seen.time % 2], 200)
    assert ward.value(following(Alternating().recommend, ward.actions), 200) == by_time
