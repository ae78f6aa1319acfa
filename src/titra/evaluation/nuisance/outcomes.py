"""A policy's action values, by fitted Q evaluation on other patients (Le, Voloshin and Yue 2019)."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.trajectories import Trajectories
from titra.evaluation.estimators import Predictions
from titra.evaluation.nuisance.folds import Fold, Part, Split, terms
from titra.evaluation.nuisance.regression import Regression, choose_steps, regression_for
from titra.evaluation.nuisance.stages import Moments, Pairs, View
from titra.learn.models.bellman import settle
from titra.parallel import parallel_map

_TOLERANCE, _MOST_SWEEPS, _MOST_REFITS = 2e-4, 60, 30


class OutcomeModel:
    """The trees and the smoothing are chosen once, on the values of usual care. Any policy is then solved on them.

    `returns` are rough returns from each row, and `own` is a scikit-learn regressor to use instead. A policy that
    holds its decisions is the `guide` in place of usual care, whose values do not depend on when a decision is due.
    """

    def __init__(
        self,
        data: Trajectories,
        x: Floats,
        fold: Integers,
        returns: Floats,
        discount: float,
        actions: int,
        rng: np.random.Generator,
        own: Any,
        guide: Floats | None = None,
    ) -> None:
        self._data, self._discount, self._x = data, discount, x
        spread, (least, most) = np.ptp(returns), data.return_bounds(discount)
        near = max(least, returns.min() - 5 * spread), min(most, returns.max() + 5 * spread)
        self._bounds = near if data.ended.all() else (least, most)
        splits = Split.all_of(data, x, fold, returns, rng)

        def grown(targets: Sequence[_Targets]) -> list[Fold]:
            jobs = zip(splits, targets, rng.spawn(len(splits)), strict=True)
            return parallel_map(lambda it: it[0].grown(it[1].training, data.action, actions, it[2]), jobs)

        # Returns are noisy, and show only the coarsest differences. Bellman targets built on them show finer ones.
        targets = [_Targets(returns[it.rows[0]], returns[it.rows[1]]) for it in splits]
        rough = self._solved(self._solvers(grown(targets), targets, None), guide, [it.training for it in targets])
        self.folds = grown(targets := [it.targets for it in rough])
        self._solver = self._solvers(self.folds, targets, own)
        self._usual = self._solved(self._solver, None, [it.values for it in rough])

    def _solvers(self, folds: Sequence[Fold], targets: Sequence["_Targets"], own: Any) -> list["_Solver"]:
        regression = partial(regression_for, choose_steps(folds, targets) if own is None else [], own)
        return [_Solver(self._data, fold, regression, self._discount, self._bounds) for fold in folds]

    @staticmethod
    def _solved(solvers: Sequence["_Solver"], policy: Floats | None, starts: Sequence[Floats]) -> list["_Solution"]:
        return parallel_map(lambda it: it[0].solve(policy, it[1]), zip(solvers, starts, strict=True))

    def of_rewards(self, data: Trajectories) -> "OutcomeModel":
        """The same trees and smoothing, for these rows with other rewards of the same kind."""
        other = copy(self)
        other._data, other._solver = data, [it.of_rewards(data) for it in self._solver]
        other._usual = self._solved(other._solver, None, [it.values for it in self._usual])
        return other

    def predictions(self, policy: Floats | None, *, solve: bool = True, x: Floats | None = None) -> Predictions:
        """For [rows, actions] of probabilities, or without them for the actions as they were logged.

        Without `solve`, the policy takes its first step, and usual care the rest. Where the columns include a dose,
        `x` has them as the policy would set them.
        """
        solutions, solvers = self._usual, self._solver
        if x is not None:
            z = terms(self._data, self._x, x)
            solvers = [it.seeing(it.fold.views(x, z)) for it in solvers]
        if policy is not None and solve:
            solutions = self._solved(solvers, policy, [it.values for it in solutions])
        found = np.empty((3, len(self._data)))
        for fold, own in zip(self.folds, parallel_map(lambda it: it.held_out(policy), solutions), strict=True):
            found[:, fold.held_out.rows] = own
        return Predictions(*found)


class _Targets(NamedTuple):
    """r + discount * V(next)."""

    training: Floats
    held_out: Floats


class _Solution(NamedTuple):
    """One fold's values of its training rows. `held_out` gives its predictions for a policy's next step."""

    values: Floats
    targets: _Targets
    held_out: Callable[[Floats | None], Predictions]


class _Side:
    """A policy on the training rows or on the held-out ones, which under its doses look like the `view`."""

    def __init__(self, data: Trajectories, discount: float, part: Part, view: View, policy: Floats | None) -> None:
        self.discount, self._view = data.discounts(discount)[part.rows], view
        self.part, self.reward, self.goes_on = part, data.reward[part.rows], ~data.terminal[part.rows]
        self.followed = np.append(data.step[part.rows[1:]] > 0, False)
        self.pairs, self._chances = part.logged, None
        if policy is not None:
            own = policy[part.rows]
            self.pairs = Pairs.of(*own.nonzero())
            self._chances = own[self.pairs] if len(self.pairs.row) > len(own) else None

    def values(self, regression: Regression, fitted: Any) -> Floats:
        """V(h) = sum_a policy(a | h) Q(h, a)."""
        q = regression.predict(fitted, self._view, self.pairs)
        return q if self._chances is None else np.bincount(self.pairs.row, q * self._chances).astype(float)


class _Solver:
    def __init__(
        self,
        data: Trajectories,
        fold: Fold,
        regression: Callable[[Fold, Moments], Regression],
        discount: float,
        bounds: tuple[float, float],
    ) -> None:
        self.fold, self._data, self._discount, self._bounds = fold, data, discount, bounds
        self._regression, self._views = regression(fold, fold.moments), [fold.training.view, fold.held_out.view]
        self._followed = np.flatnonzero(data.step[fold.training.rows[1:]] > 0)
        self._of_next: Regression | None = None
        if not data.ended.all() and len(self._followed):
            pairs = Pairs.of(self._followed, fold.training.logged.action[self._followed])
            self._of_next = regression(fold, Moments(fold.training.view, pairs, fold.actions))

    def of_rewards(self, data: Trajectories) -> "_Solver":
        (other := copy(self))._data = data
        return other

    def seeing(self, views: list[View]) -> "_Solver":
        (other := copy(self))._views = views
        return other

    def _expected_next(self, values: Floats, side: _Side, own: Floats) -> Floats:
        """E[V(next) | h, a] for an episode that goes on. With no next row to learn from, the row's `own` value."""
        if self._of_next is None:
            return own
        fitted = self._of_next.fit(values[self._followed + 1])
        return np.clip(self._of_next.predict(fitted, side.part.view, side.part.logged), *self._bounds)

    def _targets(self, values: Floats, side: _Side, own: Floats) -> Floats:
        """r + discount * V(next), from the training rows' `values` and this side's `own`."""
        following = np.where(side.followed, np.roll(own, -1), self._expected_next(values, side, own) * side.goes_on)
        return side.reward + side.discount * following

    def solve(self, policy: Floats | None, start: Floats) -> _Solution:
        training = _Side(self._data, self._discount, self.fold.training, self._views[0], policy)

        def sweep(values: Floats) -> Floats:
            fitted = self._regression.fit(self._targets(values, training, values))
            return np.clip(training.values(self._regression, fitted), *self._bounds)

        if not self._regression.is_linear:
            # Anderson mixing needs a smooth sweep, which a refitted model is not.
            for _ in range(min(int(self._data.lengths.max()) - 1, _MOST_REFITS)):
                start = sweep(start)
            values = start
        else:
            values = settle(sweep, start, _TOLERANCE, most=_MOST_SWEEPS)[0]
        fitted = self._regression.fit(targets := self._targets(values, training, values))

        def predicted(side: _Side) -> Predictions:
            taken = np.clip(self._regression.predict(fitted, side.part.view, side.part.logged), *self._bounds)
            own = np.clip(side.values(self._regression, fitted), *self._bounds)
            return Predictions(taken, own, self._expected_next(values, side, own))

        side = partial(_Side, self._data, self._discount, self.fold.held_out, self._views[1])
        theirs = self._targets(values, side(policy), predicted(side(policy)).policy)
        return _Solution(values, _Targets(targets, theirs), lambda step: predicted(side(step)))
