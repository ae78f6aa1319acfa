"""Fitted Q iteration (Ernst, Geurts and Wehenkel 2005), held to what the data support."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from titra.arrays import Floats
from titra.errors import SettingError, require_whole
from titra.learn.forests.frozen import Blend, FrozenForest
from titra.learn.forests.iteration import TOLERANCE, Iteration, Regression, moved
from titra.learn.forests.tuning import Tuning, agreement, tune
from titra.learn.learner import ForestLearner
from titra.learn.models.held_out import held_out_means
from titra.learn.models.neighbours import TREES
from titra.learn.policies.parts import MAX_HOLD
from titra.learn.rules.behaviour import BehaviourModel
from titra.learn.rules.deferring import Deferring
from titra.learn.rules.improvement import ActionValues, Caution, Choice
from titra.learn.rules.slopes import Lines
from titra.learn.task import Task

# Higher than a test's usual 2, because the score is that of the best of many smoothings.
_ENOUGH_EVIDENCE = 3.0
MANY_PATIENTS = 2_000
_CAUTION = 0.25
_MOST_LEAF_VISITS = 50_000_000


@dataclass(frozen=True, kw_only=True)
class FittedQ(ForestLearner):
    """Fitted Q iteration (Ernst, Geurts and Wehenkel 2005) on extremely randomized trees.

    The policy defers to the clinician unless an action that clinicians take often enough looks better than usual care.
    A learner holds only settings, and its `fit` returns a `Policy`.

    Parameters
    ----------
    discount : float, optional
        The weight of the next row's rewards, from 0 to 1. The default is the table's.
    seed : int
        Fixes the result.
    history : {"auto", "none"}
        With "auto", the policy sees as much of an episode's earlier rows as held-out patients show to help.
    require : str, optional
        A SQL condition on the row and the `action`, which all of the policy's advice must meet.
    trees : int, optional
        The trees in a forest, at most 10,000. The default is 50, falling to 20 from 10,000 distinct states on.
    iterations : int
        The Bellman steps during which the trees are regrown. They are then frozen, and swept until the values settle.
    hold : int
        The rows that a decision is kept for, up to 1,000.
    caution : float or None
        The standard errors by which an action must beat usual care. None gives the plain greedy policy, which never
        defers.
    min_probability : float, optional
        The least chance with which clinicians must take an action for the policy to depart to it. The default is 0.05,
        or 0.25 over the number of actions if that is less, and also a tenth of the likeliest action's chance.
    min_samples_split : int, optional
        The smallest node that is split. By default held-out patients decide.
    max_features : float
        The share of the features that are tried at a split.
    per_action : bool, optional
        Whether to grow a forest for each action, with no prognosis and no shrinkage. By default that is done only for
        data with almost no noise.
    regressor : scikit-learn regressor, optional
        Gives the values in place of the trees. It is refitted for each action at each of the `iterations`, and the
        policy cannot be saved.

    Examples
    --------
    >>> import titra
    >>> data = titra.read(titra.synthetic.Dosing().log(200, seed=0))
    >>> titra.FittedQ(trees=5, iterations=5).fit(data)
    <Policy: fqi, 3 actions, 6 state columns>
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
        first = task.shared(("tuning", usual_care, self.min_samples_split, self.per_action), fit.first_tuning)
        # If no single change of action helps, no policy does. Held actions can only be judged after the sweeps.
        if usual_care and self.hold == 1 and not fit.may_change(first):
            return Deferring(usual_care)
        regressors: tuple[Any, ...] = ()
        if self.regressor is None:
            # The trees hardly depend on how cautious the policy is, so every caution shares them.
            key = "trees", usual_care, replace(self, caution=None)
            run, tuning, forest, targets = task.shared(key, partial(fit.grown, first))
            targets = run.settled(forest, fit.choice(tuning, self.caution, forest), targets)
        else:
            run, tuning = fit.iteration(first), replace(first, line=None)
            forest = fit.forest(tuning, fit.trees, task.rng, targets := run.process.reward)
            regressors = run.regressed(self.regressor, fit.choice(tuning, self.caution, forest), self.iterations)
        if usual_care and self.hold > 1 and not fit.may_change(tuning):
            return Deferring(usual_care)
        resolution = float(100 * TOLERANCE * np.abs(targets).max() + 1e-9 * np.abs(run.baseline).max())
        slopes = forest.slopes(targets, task.features.scaler) if isinstance(forest, Blend) else None
        caution = fit.caution(tuning, self.caution)
        values = ActionValues(forest.layers(targets), resolution, caution, None, regressors, slopes)
        return values if usual_care is None else Deferring(usual_care, values)


@dataclass(frozen=True, eq=False)
class _Fit:
    settings: FittedQ
    task: Task
    usual_care: BehaviourModel | None

    @property
    def trees(self) -> int:
        return self.task.sample.trees(self.settings.trees)

    @property
    def _usual(self) -> Floats | None:
        """The clinicians' probabilities in each distinct state."""
        return self.task.usual_care(self.settings.trees)[1] if self.usual_care else None

    @property
    def _lines(self) -> Lines | None:
        return self.task.lines(self.settings.trees) if self.usual_care and not self.settings.per_action else None

    def _tune(self, targets: Floats, rng: np.random.Generator) -> Tuning:
        return tune(self.task, targets, self._usual, self._lines, rng, self.settings.min_samples_split)

    def first_tuning(self, rng: np.random.Generator) -> Tuning:
        """The smoothing that suits one change of action."""
        return self._tune(self.task.features.outlook(self.task.discount).changes, rng)

    def _per_action(self, tuning: Tuning) -> bool:
        sample, wanted = self.task.sample, self.settings.per_action
        affordable = len(sample.states) * sample.actions * self.trees <= _MOST_LEAF_VISITS
        return tuning.noiseless and affordable if wanted is None else wanted

    def iteration(self, tuning: Tuning) -> Iteration:
        task, (process, baseline, _) = self.task, self.task.features.outlook(self.task.discount)
        # Without a baseline the noise says nothing of how far the values have yet to go.
        baseline, noise = (0 * baseline, 0.0) if self._per_action(tuning) else (baseline, tuning.noise)
        return Iteration(task.data, task.discount, process, baseline, self.settings.hold, noise)

    def forest(self, tuning: Tuning, trees: int, rng: np.random.Generator, targets: Floats) -> Regression:
        sample, share = self.task.balanced(), self.settings.max_features
        if self._per_action(tuning):
            # Nothing is averaged in these leaves, so a large table needs as many trees as a small one.
            count = trees * (self.settings.trees or TREES) // self.trees
            return FrozenForest.per_action(sample, targets, self.settings.min_samples_split or 2, count, share, rng)
        forest = FrozenForest.shared(sample, targets, tuning.layers, trees, share, rng, self.task.kinships)
        return Blend(forest, lines, tuning.line) if tuning.line and (lines := self._lines) else forest

    def caution(self, tuning: Tuning, errors: float | None) -> Caution:
        margin, rarest = float(errors or 0) * tuning.noise**0.5, self.settings.min_probability
        return Caution.usual(margin, self.task.sample.actions) if rarest is None else Caution(margin, float(rarest))

    def choice(self, tuning: Tuning, errors: float | None, forest: Regression) -> Choice:
        task, usual = self.task, self._usual
        if self.usual_care is None or usual is None:
            return Choice.greedy(task.permitted)
        if task.requirement:
            usual = self.usual_care.probabilities(task.sample.states, task.permitted)
        return self.caution(tuning, errors).choice(usual, forest.variance)

    def may_change(self, tuning: Tuning) -> bool:
        """Whether there is evidence of effects, or else enough to show that acting on faint ones is safe.

        Acting on noise does harm if clinicians' favourite actions are the better ones. That is a single question,
        which many patients answer well before they show where else an action helps.
        """
        if tuning.evidence >= _ENOUGH_EVIDENCE:
            return True
        if (usual := self._usual) is None or self.task.data.patients < MANY_PATIENTS:
            return False
        sample, changes = self.task.sample, self.task.features.outlook(self.task.discount).changes
        favour = usual[sample.state, sample.action] - np.einsum("sa,sa->s", usual, usual)[sample.state]
        return agreement(favour - favour.mean(), changes - changes.mean()) < 2

    def grown(self, tuning: Tuning, rng: np.random.Generator) -> tuple[Iteration, Tuning, Regression, Floats]:
        """The trees to freeze, and the targets that they were grown on."""
        task, run = self.task, self.iteration(tuning)
        # The early forests only shape the targets that the last one is grown on, so they can be small.
        grow = partial(self.forest, tuning, 1 + self.trees // 5, rng)
        targets = run.regrown(grow, partial(self.choice, tuning, _CAUTION), self.settings.iterations)
        if not self._per_action(tuning) and (run.hold > 1 or moved(run.process.reward, targets, run.noise)):
            # The improved policy has its own prognosis, and may want another smoothing.
            shift = held_out_means(task.sample, targets, task.folds, rng)
            targets = targets - shift[task.sample.state]
            tuning = replace(self._tune(targets, rng), noiseless=False)
            run = replace(run, baseline=run.baseline + shift, noise=tuning.noise)
        return run, tuning, self.forest(tuning, self.trees, rng, targets), targets
