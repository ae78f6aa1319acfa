"""Fitted Q iteration over held decisions, which leaves the best fixed rate only for a clear gain."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from titra.arrays import Flags, Floats
from titra.epilepsy.logs import RECENT_NAMES
from titra.epilepsy.periods import Periods
from titra.errors import require_whole
from titra.learn.forests.frozen import FrozenForest
from titra.learn.forests.iteration import Iteration
from titra.learn.forests.tuning import Smoothing
from titra.learn.learner import ForestLearner, Task
from titra.learn.models.bellman import Transitions
from titra.learn.models.neighbours import Neighbours, Sample
from titra.learn.policies.parts import MAX_HOLD
from titra.learn.rules.improvement import ActionValues, Caution, Choice, Layer

# Switches are rare, so a single one must be allowed to speak for its leaf.
_SHRINKAGE = 0.01
# With this many logged switches between each two rates, a switch must promise to save a frame of seizure.
_USUAL_SWITCHES = 12
_PROHIBITIVE = 1e6


@dataclass(frozen=True, kw_only=True)
class HeldQ(ForestLearner):
    """For a table of frames `step` seconds apart, logged under a schedule that did not react to the slice.

    One skipped pulse hardly shows in the next frame, so deciding at every frame makes skipping look free. Here a
    decision stands for `hold` frames, and is learned from the runs of frames that kept one rate.
    """

    method: ClassVar[str] = "held-fqi"

    step: float
    hold: int
    iterations: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("hold", self.hold, 1, MAX_HOLD)

    def learn(self, task: Task) -> ActionValues:
        data, sample, actions = task.data, task.sample, task.sample.actions
        periods = Periods(data.action, data.step == 0)
        switches = max(1, int(periods.switch.sum()))
        best = int(periods.best(data.reward, self.step))
        cost = -data.reward.min() * np.sqrt(_USUAL_SWITCHES * actions * (actions - 1) / switches)
        column = list(data.state).index(RECENT_NAMES[0])
        costs = np.where(_pointless(periods, data.reward, best, self.step), _PROHIBITIVE * cost, cost)
        tolls = _tolls(np.array(data.actions, np.float32), best, costs, column, task.rng)
        choice = Choice(np.eye(actions)[np.full(len(sample.states), best)], -tolls.estimate(sample.states)[0])

        reward = periods.held_sums(data.reward, self.hold, task.discount)
        process = Transitions(sample, reward, 1.0, periods.held_successor(self.hold, task.discount), reward)
        run = Iteration(data, task.discount, process, np.zeros(len(sample.states)), hold=1)
        # Leaves of about one logged switch each. In smaller ones, only the rate in force has a value.
        smoothing = Smoothing(float(np.clip(len(data) / switches, 20, 200)), _SHRINKAGE)
        grow = partial(FrozenForest.shared, sample, layers=(smoothing,), share=1 / 3, rng=task.rng)
        # The early forests only shape the targets that the last one is grown on, so they can be small.
        targets = run.regrown(partial(grow, count=1 + self.trees // 5), lambda _: choice, self.iterations)
        forest = grow(targets, count=self.trees)
        return ActionValues((*forest.layers(run.settled(forest, choice, targets)), tolls), 0.0, Caution(0, 0), None)


def _pointless(periods: Periods, reward: Floats, best: int, step: float) -> Flags:
    """The rates above the best fixed one that prevent no more seizures. Only noise could make them look better."""
    means, actions = periods.means(reward, periods.steady(step)), np.unique(periods.action)
    # An action's best reward is that of its pulses alone.
    seizures = np.array([reward[periods.action == it].max() - means.get(it, -np.inf) for it in actions])
    return (actions > best) & (seizures[best] - seizures <= -0.1 * means[best])


def _tolls(rates: Floats, best: int, costs: Floats, column: int, rng: np.random.Generator) -> Layer:
    """What each rate gives up to the best fixed one, as a tree on the rate in force, so that it is stored with Q.

    A switch to a rate has its cost, because only a few were logged. Staying costs enough to break a tie.
    """
    states = np.zeros((len(rates), column + 1), np.float32)
    states[:, column] = rates
    codes = np.arange(len(rates))
    sample = Sample(states, codes, codes, len(rates))
    trees = sample.grow(None, 1, 2, rng).trees
    values = np.where(np.eye(len(rates)), -costs / 50, -costs) * (codes != best)
    table = np.ones((trees.leaf_count, 2 * len(rates)), np.float32)
    table[Neighbours.of(sample, trees).leaves[0], : len(rates)] = values
    return Layer(trees, table, shrinkage=0.0)
