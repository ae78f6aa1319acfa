"""The regression of a target on some columns and the action: linear models, then trees on what they leave."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from titra.arrays import Floats
from titra.data.actions import one_hot
from titra.evaluation.nuisance.folds import Fold, enough_to_judge
from titra.evaluation.nuisance.stages import Leaves, Linear, Moments, Pairs, Stage, View
from titra.evaluation.nuisance.users import fitted_copy

_PENALTIES = 1e-3, 1.0, 10.0, 100.0, 1e3, 1e4, 1e5, 1e6
_SHRINKAGES = 1e-9, 3.0, 30.0, 300.0


class Regression(Protocol):
    @property
    def is_linear(self) -> bool:
        """Whether its predictions are a linear function of the target."""

    def fit(self, target: Floats) -> Any: ...

    def predict(self, fitted: Any, view: View, pairs: Pairs) -> Floats: ...


class Step(NamedTuple):
    """One stage's settings. Without a node `size` it is linear, and `shrinkage` is the ridge penalty."""

    by_action: bool
    shrinkage: float
    size: float | None = None

    def stage(self, fold: Fold, moments: Moments) -> Stage:
        if self.size is None:
            return Linear(moments, self.shrinkage, by_action=self.by_action)
        merged, actions = fold.merged(self.size), fold.actions if self.by_action else 1
        return Leaves(moments.view, moments.pairs, merged, self.shrinkage, actions)


class _Stagewise:
    """Each stage fits what the earlier ones leave. The whole is linear in the target."""

    is_linear = True

    def __init__(self, steps: Sequence[Step], fold: Fold, moments: Moments) -> None:
        self._moments, self._stages = moments, [step.stage(fold, moments) for step in steps]

    def fit(self, target: Floats) -> list[Floats]:
        fitted = []
        for stage in self._stages:
            fitted.append(stage.fit(target))
            if stage is not self._stages[-1]:
                target = target - stage.predict(fitted[-1], self._moments.view, self._moments.pairs)
        return fitted

    def predict(self, fitted: list[Floats], view: View, pairs: Pairs) -> Floats:
        return np.add.reduce([stage.predict(it, view, pairs) for stage, it in zip(self._stages, fitted, strict=True)])


@dataclass(frozen=True, eq=False)
class _Users:
    """A scikit-learn regressor on the scores and an indicator of each action."""

    regressor: Any
    moments: Moments
    is_linear = False

    def fit(self, target: Floats) -> Any:
        return fitted_copy(self.regressor, self._inputs(self.moments.view, self.moments.pairs), target)

    def predict(self, fitted: Any, view: View, pairs: Pairs) -> Floats:
        return np.ravel(fitted.predict(self._inputs(view, pairs))).astype(float)

    def _inputs(self, view: View, pairs: Pairs) -> Floats:
        return np.hstack([view.z[pairs.row], one_hot(pairs.action, self.moments.actions)])


def regression_for(steps: Sequence[Step], own: Any, fold: Fold, moments: Moments) -> Regression:
    return _Stagewise(steps, fold, moments) if own is None else _Users(own, moments)


def choose_steps(folds: Sequence[Fold], targets: Sequence[tuple[Floats, Floats]]) -> list[Step]:
    """Stage by stage, the settings that best predict the held-out patients. A stage that does not help is left out.

    Each fold has its targets on the training rows, and on the held-out ones.
    """
    folds = enough_to_judge(folds)
    left = [list(it) for it in targets[: len(folds)]]
    steps, least = list[Step](), np.inf
    for family in _families(folds[0]):
        best = None
        for group in family:
            # Settings that differ only in their shrinkage share their counts and sums.
            errors = np.sum([_errors(group, fold, *own) for fold, own in zip(folds, left, strict=True)], axis=0)
            if errors.min() < least:
                least, best = errors.min(), group[errors.argmin()]
        if best is not None:
            steps.append(best)
            for fold, own in zip(folds, left, strict=True):
                stage = best.stage(fold, fold.moments)
                fitted = stage.fit(own[0])
                for side, part in enumerate((fold.training, fold.held_out)):
                    own[side] = own[side] - stage.predict(fitted, part.view, part.logged)
    return steps


def _families(fold: Fold) -> Iterator[list[list[Step]]]:
    kinds = [False, True] if fold.actions > 1 else [False]
    for by_action in kinds:
        yield [[Step(by_action, penalty) for penalty in _PENALTIES]]
    for by_action in kinds:
        yield [[Step(by_action, shrinkage, size) for shrinkage in _SHRINKAGES] for size in fold.sizes]


def _errors(group: Sequence[Step], fold: Fold, training: Floats, held_out: Floats) -> list[float]:
    def error(stage: Stage, fitted: Floats) -> float:
        return float(np.sum((held_out - stage.predict(fitted, fold.held_out.view, fold.held_out.logged)) ** 2))

    first = group[0].stage(fold, fold.moments)
    if isinstance(first, Leaves):
        sums = first.sums(training)
        return [error(first, sums / (first.counts + step.shrinkage)) for step in group]
    return [error(stage := step.stage(fold, fold.moments), stage.fit(training)) for step in group]
