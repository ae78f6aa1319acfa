"""Fitted Q iteration (Ernst, Geurts and Wehenkel 2005), held to what the data support."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from titra.arrays import Floats
from titra.errors import SettingError, require_whole
from titra.learn.behaviour import BehaviourModel
from titra.learn.bellman import Transitions
from titra.learn.frozen import FrozenForest
from titra.learn.improvement import ActionValues, Caution, Choice
from titra.learn.iteration import TOLERANCE, Iteration
from titra.learn.learner import ForestLearner, Task
from titra.learn.held_out import held_out_means
from titra.learn.policy import MAX_HOLD
from titra.learn.tuning import tune
from titra.progress import stage

# Higher than a test's usual 2, because the score is that of the best of many smoothings.
_ENOUGH_EVIDENCE = 3.0
_MOST_LEAF_VISITS = 50_000_000


@dataclass(frozen=True, kw_only=True)
class FittedQ(ForestLearner):
    """Settings for fitted Q iteration. `fit` returns a Policy.

    The trees are regrown during `iterations` Bellman steps, then frozen and swept until the values settle.
    The policy follows usual care unless an action that clinicians take with at least `min_probability` looks
    better by `caution` standard errors; with `caution=None` it is plainly greedy. Each decision is kept for
    `hold` rows. `per_action` grows a forest for each action in place of one for all. Settings left as None are
    chosen from the data. A scikit-learn `regressor` gives the values instead, and a policy that cannot be saved.
    """

    method: ClassVar[str] = "fqi"

    iterations: int = 50
    hold: int = 1
    caution: float | None = 0.5
    min_probability: float | None = None
    min_samples_split: int | None = None
    max_features: float = 1.0
    per_action: bool | None = None
    regressor: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("iterations", self.iterations, 1)
        require_whole("hold", self.hold, 1, MAX_HOLD)
        if self.min_samples_split is not None:
            require_whole("min_samples_split", self.min_samples_split, 2)
        if self.caution is not None and not 0 <= self.caution < np.inf:
            raise SettingError(f"caution is a number of standard errors, 0 or more, not {self.caution}.")
        if self.min_probability is not None and not 0 <= self.min_probability <= 1:
            raise SettingError(f"min_probability must be from 0 to 1, not {self.min_probability}.")
        if not 0 < self.max_features <= 1:
            raise SettingError(f"max_features is a share above 0 and up to 1, not {self.max_features}.")
        if self.regressor is not None and not all(hasattr(self.regressor, it) for it in ("fit", "predict")):
            raise SettingError(f"regressor must be a scikit-learn regressor, not {self.regressor!r}.")

    def learn(self, task: Task) -> ActionValues | BehaviourModel:
        sample, rng = task.sample, task.rng
        usual_care = None if self.caution is None else task.behaviour(self.trees)
        with stage("Estimating prognosis under usual care"):
            process = Transitions.of(task.data, sample, task.discount, rng)
            run = Iteration(task, process, process.usual_care_values(task.folds, rng), self.hold)
            tuning = tune(sample, run.process.reward, task.folds, task.data.row_patient, rng, self.min_samples_split)
        # If no single change of action helps, no policy does. Held actions can only be judged after the sweeps.
        if usual_care and self.hold == 1 and tuning.evidence < _ENOUGH_EVIDENCE:
            return usual_care

        affordable = len(sample.states) * sample.actions * self.trees <= _MOST_LEAF_VISITS
        per_action = tuning.noiseless and affordable if self.per_action is None else self.per_action
        if per_action:
            run = replace(run, baseline=np.zeros_like(run.baseline))
        rarest = min(0.05, 0.25 / sample.actions) if self.min_probability is None else float(self.min_probability)
        usual = None if usual_care is None else usual_care.probabilities(sample.states, task.allowed)

        def grow(targets: Floats) -> FrozenForest:
            if per_action:
                size = self.min_samples_split or 2
                return FrozenForest.per_action(sample, targets, size, self.trees, self.max_features, rng)
            return FrozenForest.shared(sample, targets, tuning.layers, self.trees, self.max_features, rng)

        def caution() -> Caution:
            return Caution(float(self.caution or 0) * tuning.noise**0.5, rarest)

        def choose(forest: FrozenForest) -> Choice:
            return Choice.greedy(task.allowed) if usual is None else caution().choice(usual, forest.variance)

        regressors: tuple[Any, ...] = ()
        if self.regressor is None:
            targets = run.regrown(grow, choose, self.iterations)
            if not per_action:
                # The improved policy has its own prognosis, and may want another smoothing.
                shift = held_out_means(sample, targets, task.folds, rng)
                run, targets = replace(run, baseline=run.baseline + shift), targets - shift[sample.state]
                tuning = tune(sample, targets, task.folds, task.data.row_patient, rng, self.min_samples_split)
            forest = grow(targets)
            targets = run.settled(forest, choose(forest), targets)
        else:
            forest = grow(targets := run.process.reward)
            regressors = run.regressed(self.regressor, choose(forest), self.iterations)
        if usual_care and self.hold > 1 and tuning.evidence < _ENOUGH_EVIDENCE:
            return usual_care
        resolution = float(100 * TOLERANCE * np.abs(targets).max() + 1e-9 * np.abs(run.baseline).max())
        return ActionValues(forest.layers(targets), resolution, caution(), usual_care, regressors)
