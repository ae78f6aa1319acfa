import numpy as np
import pandas as pd
import pytest

import titra
from tables import steps
from titra.learn.learner import Prepared
from titra.learn.models.shocks import shocks, steadied


def a_little_of_many(seed):
    """The drug's effect is the sum of twenty columns."""
    rng = np.random.default_rng(seed)
    x, given = rng.normal(size=(1_500, 20)), rng.integers(2, size=1_500)
    effect = x.sum(axis=1) / 20**0.5
    columns = {"episode": range(1_500), "action": given, "reward": given * effect + rng.normal(size=1_500)}
    return pd.DataFrame(x).add_prefix("x").assign(**columns, terminal=1), effect


def test_lines_find_an_effect_that_is_a_little_of_many_columns():
    policy, (new, effect) = titra.FittedQ().fit(titra.read(a_little_of_many(0)[0])), a_little_of_many(1)
    assert policy.rule.proposer.slopes
    assert np.mean(policy.recommend(new).p_1 * effect) > 0.9 * np.maximum(effect, 0).mean()


def test_lines_recover_a_difference_between_two_actions():
    data = titra.read(a_little_of_many(0)[0])
    lines = Prepared(data).task(titra.FittedQ()).lines(5)
    z = lines.z[:, 0]
    effects = lines.effects(lines.weights(3 * lines.z[:, 1] + (data.action - 0.5) * 2 * z, lines.inverse(1.0)))
    assert effects[:, 1] - effects[:, 0] == pytest.approx(2 * z, abs=0.5)


@pytest.mark.parametrize("learner", [titra.FittedQ(trees=10), titra.BatchConstrainedQ(steps=1_500)])
def test_known_propensities_undo_what_the_table_lacks(learner):
    """The frail get the drug and fare worse, so it looks harmful. It adds 0.4."""
    frame, rng = steps([1] * 3_000), np.random.default_rng(1)
    frail = rng.random(len(frame)) < 0.5
    chance = np.where(frail, 0.8, 0.2)
    given = rng.random(len(frame)) < chance
    frame = frame.assign(action=np.where(given, "b", "a"), reward=0.4 * given - 1.5 * frail)
    known = frame.assign(propensity=np.where(given, chance, 1 - chance))
    blind, seeing = (learner.fit(titra.read(table)).recommend(frame).p_b.mean() for table in (frame, known))
    assert blind < 0.2
    assert seeing > 0.8


def test_a_rare_death_is_replaced_by_its_chance():
    frame, rng = steps([40] * 500), np.random.default_rng(1)
    hazard = 0.003 * np.exp(frame.x)
    dies = rng.random(len(frame)) < hazard
    frame = frame.assign(reward=rng.uniform(-1, 0, len(frame)) - 500 * dies, terminal=frame.terminal | dies)
    alive = (dies.groupby(frame.episode).cumsum() - dies) == 0
    data = titra.read(frame[alive])
    assert shocks(data).sum() == dies[alive].sum()
    process = steadied(data, Prepared(data).task(titra.Cloning()).sample, 0.99, rng)
    assert process.reward.mean() == pytest.approx(data.reward.mean(), rel=0.1)
    assert np.corrcoef(process.reward, -hazard[alive])[0, 1] > 0.85
    assert not shocks(titra.read(frame[alive].assign(reward=-1.0 * dies))).any()
