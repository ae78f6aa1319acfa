"""Fitted Q iteration (Ernst, Geurts and Wehenkel 2005), held to what the data support."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.errors import SettingError, require_whole
from titra.learn.behaviour import BehaviourModel
from titra.learn.bellman import Transitions
from titra.learn.deferring import Deferring
from titra.learn.frozen import FrozenForest
from titra.learn.held_out import held_out_means
from titra.learn.improvement import ActionValues, Caution, Choice
from titra.learn.iteration import TOLERANCE, Iteration
from titra.learn.learner import ForestLearner, Task
from titra.learn.policy import MAX_HOLD
from titra.learn.tuning import Tuning, agreement, tune
from titra.progress import stage

# Higher than a test's usual 2, because the score is that of the best of many smoothings.
_ENOUGH_EVIDENCE = 3.0
MANY_PATIENTS = 2_000
_CAUTION = 0.25
_MOST_LEAF_VISITS = 50_000_000


@dataclass(frozen=True, kw_only=True)
class FittedQ(ForestLearner):
    """Settings for fitted Q iteration. `fit` returns a Policy.

    The trees are regrown during `iterations` Bellman steps, then frozen and swept until the values settle.
    The policy defers to the clinician unless an action that clinicians take with at least `min_probability` looks
    better by `caution` standard errors; with `caution=None` it is plainly greedy. Each decision is kept for
    `hold` rows. `per_action` grows a forest for each action in place of one for all. Settings left as None are
    chosen from the data. A scikit-learn `regressor` gives the values instead, and a policy that cannot be saved.
    """

    method: ClassVar[str] = "fqi"

    iterations: int = 50
    hold: int = 1
    caution: float | None = _CAUTION
    min_probability: float | None = None
    min_samples_split: int | None = None
    max_features: float = 1.0
    per_action: bool | None = None
    regressor: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("iterations", self.iterations, 1)
        require_whole("hold", self.hold, 1, MAX_HOLD)
        if self.require and self.hold > 1:
            raise SettingError("A requirement is checked on every row, so it needs a hold of 1. Leave --hold out.")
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

    def learn(self, task: Task) -> ActionValues | Deferring:
        usual_care = None if self.caution is None else task.behaviour(self.trees)
        fit = _Fit(self, task, usual_care)
        with stage("Estimating prognosis under usual care"):
            start = task.shared(("prognosis", usual_care, self.min_samples_split), fit.start)
        # If no single change of action helps, no policy does. Held actions can only be judged after the sweeps.
        if usual_care and self.hold == 1 and not fit.may_change(start.tuning, start):
            return Deferring(usual_care)
        regressors: tuple[Any, ...] = ()
        if self.regressor is None:
            # The trees hardly depend on how cautious the policy is, so every caution shares them.
            key = "trees", usual_care, replace(self, caution=None)
            run, tuning, forest, targets = task.shared(key, partial(fit.grown, start))
            targets = run.settled(forest, fit.choice(tuning, self.caution, forest), targets)
        else:
            run, tuning = fit.iteration(start), start.tuning
            forest = fit.forest(tuning, self.trees, task.rng, targets := run.process.reward)
            regressors = run.regressed(self.regressor, fit.choice(tuning, self.caution, forest), self.iterations)
        if usual_care and self.hold > 1 and not fit.may_change(tuning, start):
            return Deferring(usual_care)
        resolution = float(100 * TOLERANCE * np.abs(targets).max() + 1e-9 * np.abs(run.baseline).max())
        caution = fit.caution(tuning, self.caution)
        values = ActionValues(forest.layers(targets), resolution, caution, None, regressors)
        return values if usual_care is None else Deferring(usual_care, values)


class _Start(NamedTuple):
    """Each state's prognosis under usual care, and the smoothing that suits one change of action."""

    process: Transitions
    baseline: Floats
    tuning: Tuning


@dataclass(frozen=True, eq=False)
class _Fit:
    settings: FittedQ
    task: Task
    usual_care: BehaviourModel | None

    @property
    def _usual(self) -> Floats | None:
        """The clinicians' probabilities in each distinct state."""
        task, model = self.task, self.usual_care
        if model is None:
            return None
        return task.shared(("probabilities", model), lambda _: model.probabilities(task.sample.states, task.allowed))

    def start(self, rng: np.random.Generator) -> _Start:
        task = self.task
        process = Transitions.of(task.data, task.sample, task.discount, rng)
        baseline = process.usual_care_values(task.folds, rng)
        changes = process.relative_to(baseline).reward
        return _Start(process, baseline, tune(task, changes, self._usual, rng, self.settings.min_samples_split))

    def _per_action(self, tuning: Tuning) -> bool:
        sample, wanted = self.task.sample, self.settings.per_action
        affordable = len(sample.states) * sample.actions * self.settings.trees <= _MOST_LEAF_VISITS
        return tuning.noiseless and affordable if wanted is None else wanted

    def iteration(self, start: _Start) -> Iteration:
        baseline = 0 * start.baseline if self._per_action(start.tuning) else start.baseline
        return Iteration(self.task.data, self.task.discount, start.process, baseline, self.settings.hold)

    def forest(self, tuning: Tuning, trees: int, rng: np.random.Generator, targets: Floats) -> FrozenForest:
        sample, share = self.task.sample, self.settings.max_features
        if self._per_action(tuning):
            size = self.settings.min_samples_split or 2
            return FrozenForest.per_action(sample, targets, size, self.settings.trees, share, rng)
        return FrozenForest.shared(sample, targets, tuning.layers, trees, share, rng, self.task.kinships)

    def caution(self, tuning: Tuning, errors: float | None) -> Caution:
        margin, rarest = float(errors or 0) * tuning.noise**0.5, self.settings.min_probability
        return Caution.usual(margin, self.task.sample.actions) if rarest is None else Caution(margin, float(rarest))

    def choice(self, tuning: Tuning, errors: float | None, forest: FrozenForest) -> Choice:
        task, usual = self.task, self._usual
        if self.usual_care is None or usual is None:
            return Choice.greedy(task.permitted)
        if task.requirement:
            usual = self.usual_care.probabilities(task.sample.states, task.permitted)
        return self.caution(tuning, errors).choice(usual, forest.variance)

    def may_change(self, tuning: Tuning, start: _Start) -> bool:
        """Whether there is evidence of effects, or else enough to show that acting on faint ones is safe.

        Acting on noise does harm if clinicians' favourite actions are the better ones. That is a single question,
        which many patients answer well before they show where else an action helps.
        """
        if tuning.evidence >= _ENOUGH_EVIDENCE:
            return True
        if self._usual is None or self.task.data.patients < MANY_PATIENTS:
            return False
        sample, changes = self.task.sample, start.process.relative_to(start.baseline).reward
        favour = self._usual[sample.state, sample.action] - np.sum(self._usual**2, axis=1)[sample.state]
        return agreement(favour - favour.mean(), changes - changes.mean()) < 2

    def grown(self, start: _Start, rng: np.random.Generator) -> tuple[Iteration, Tuning, FrozenForest, Floats]:
        """The trees to freeze, and the targets that they were grown on."""
        task, settings, run, tuning = self.task, self.settings, self.iteration(start), start.tuning
        # The early forests only shape the targets that the last one is grown on, so they can be small.
        grow = partial(self.forest, tuning, 1 + settings.trees // 5, rng)
        targets = run.regrown(grow, partial(self.choice, tuning, _CAUTION), settings.iterations)
        if not self._per_action(tuning):
            # The improved policy has its own prognosis, and may want another smoothing.
            shift = held_out_means(task.sample, targets, task.folds, rng)
            run, targets = replace(run, baseline=run.baseline + shift), targets - shift[task.sample.state]
            tuning = replace(tune(task, targets, self._usual, rng, settings.min_samples_split), noiseless=False)
        return run, tuning, self.forest(tuning, settings.trees, rng, targets), targets
