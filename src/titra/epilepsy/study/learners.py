"""The two learners of pacing policies. Each gives the core's action values, so their policies are like any other."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from titra.arrays import Floats, Integers
from titra.epilepsy.control.pacing import greedy
from titra.epilepsy.signals.features import PORTABLE
from titra.epilepsy.study.periods import Periods
from titra.forest.growing import CHILD, TEST, THRESHOLD, Rules
from titra.forest.trees import Trees, grow
from titra.learn.learner import ForestLearner
from titra.learn.rules.improvement import ActionValues, Layer
from titra.learn.task import Task

# Frames overlap, so a smaller node could be made of a single seizure.
_FRAMES_IN_A_NODE = 100
_NEVER = -1e6


def _rule(trees: Trees, values: Floats, counts: Floats) -> ActionValues:
    """From [leaf, action] of values, and of whether the leaf speaks for the action."""
    table = np.hstack([values * counts, counts], dtype=np.float32)
    return greedy(Layer(trees, table, shrinkage=0.0))


@dataclass(frozen=True, kw_only=True)
class Forecast(ForestLearner):
    """Keeps the `best` rate, but if it `adapts` gives the lowest one while the signal foretells no seizure.

    A forest predicts the seizures of the next two holds at the rates below the best. The lowest rate is chosen where
    they would cost less than its pulses save. `pulse` is the reward for a frame at 1 Hz, and the table's rewards are
    those of seizures alone.
    """

    method: ClassVar[str] = "forecast"

    trees: int = 50
    best: float
    pulse: float
    hold: int
    adapts: bool

    def learn(self, task: Task) -> ActionValues:
        data, rates, ahead = task.data, np.array(task.data.actions, float), 2 * self.hold
        rate, lowest = rates[data.action], rates.argmin()
        rows = np.flatnonzero((rate < self.best) & (Periods(rate, data.step == 0).remaining >= ahead))
        values = np.where(rates == self.best, self.pulse * rates, _NEVER)[None]
        if not (self.adapts and len(rows)):
            return _rule(Trees(np.array([[0, 0, ~0]], np.int32), np.zeros(1, np.int32)), values, np.ones_like(values))
        total = np.append(0, np.cumsum(data.reward))
        x, target = task.sample.states[task.sample.state[rows], : len(PORTABLE)], total[rows + ahead] - total[rows]
        rules = Rules(len(PORTABLE) // 2, _FRAMES_IN_A_NODE, 0.0, 1, len(rows), stop_when_pure=True, classify=False)
        grown = grow(x, target / ahead, np.ones(len(rows)), self.trees, rules, task.rng)
        values = values.repeat(grown.trees.leaf_count, axis=0)
        values[:, lowest] = self.pulse * rates[lowest] + grown.leaf_means[:, 0]
        return _rule(grown.trees, values, np.ones_like(values))


@dataclass(frozen=True, kw_only=True)
class PaperQ(ForestLearner):
    """The slides' iteration. Q_n is a new forest on (s, a), fitted to r + discount * max_a' Q_(n-1)(s', a')."""

    method: ClassVar[str] = "paper-fqi"

    trees: int = 50
    iterations: int = 30
    candidates: int = 40
    min_samples_split: int = 5

    def learn(self, task: Task) -> ActionValues:
        data, rates = task.data, np.array(task.data.actions, np.float32)
        x = np.column_stack([task.sample.states[task.sample.state], rates[data.action]])
        # The state after an episode's last row is not in the table.
        rows = np.flatnonzero(np.roll(data.step, -1) > 0)
        before, after, best = x[rows], x[rows + 1], np.zeros(len(rows))
        rules = Rules(self.candidates, self.min_samples_split, 0.0, 1, len(rows), stop_when_pure=True, classify=False)
        for left in reversed(range(self.iterations)):
            target = data.reward[rows] + task.discount * best
            grown = grow(before, target, np.ones(len(rows)), self.trees, rules, task.rng)
            best = np.full(len(rows), -np.inf)
            for rate in rates if left else ():
                after[:, -1] = rate
                best = np.maximum(best, grown.trees.predict(after, grown.leaf_means)[:, 0])
        return as_action_values(grown.trees, grown.leaf_means[:, 0], x.shape[1] - 1, rates)


def as_action_values(trees: Trees, means: Floats, column: int, rates: Floats) -> ActionValues:
    """A forest whose feature `column` is the rate, as one copy for each rate with the tests of that column decided."""
    parts, values, actions = [], [], []
    for action, rate in enumerate(rates):
        for root in trees.roots:
            nodes = trees.nodes[kept := _reachable(trees.nodes, root, column, rate)]
            is_leaf = nodes[:, CHILD] < 0
            values.append(means[~trees.nodes[kept[is_leaf], CHILD]])
            # In breadth-first order, the children of the k-th fork are nodes 2k + 1 and 2k + 2.
            nodes[:, CHILD] = np.where(is_leaf, ~(np.cumsum(is_leaf) - 1), 2 * np.cumsum(~is_leaf) - 1)
            nodes[is_leaf, TEST] = 0
            parts.append(Trees(nodes, np.zeros(1, np.int32)))
            actions.append(np.full(is_leaf.sum(), action))
    return _rule(Trees.join(parts), np.concatenate(values)[:, None], np.eye(len(rates))[np.concatenate(actions)])


def _reachable(nodes: Integers, root: int, column: int, value: float) -> Integers:
    """A tree's nodes in breadth-first order, passing through every test of `column` as `value` would."""
    levels, level = [], np.array([root])
    while len(level):
        while (decided := (nodes[level, CHILD] >= 0) & (nodes[level, TEST] >> 1 == column)).any():
            forks = nodes[level[decided]]
            level[decided] = forks[:, CHILD] + (value > forks[:, THRESHOLD].view(np.float32))
        levels.append(level)
        children = nodes[level, CHILD]
        level = (children[children >= 0, None] + np.arange(2)).ravel()
    return np.concatenate(levels)
