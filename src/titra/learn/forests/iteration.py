"""The steps of fitted Q iteration: regrow, sweep, and in the end freeze."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.trajectories import Trajectories
from titra.errors import ConvergenceWarning, SettingError
from titra.learn.forests.frozen import Blend, FrozenForest
from titra.learn.models.bellman import Transitions, settle
from titra.learn.rules.improvement import Choice
from titra.progress import stage

TOLERANCE = 1e-6
# Of the noise in the targets: a change that is not worth another sweep, and one that is worth new trees.
_SLIGHT, _MATERIAL = 0.01, 0.25

Regression: TypeAlias = FrozenForest | Blend


def moved(before: Floats, after: Floats, noise: float) -> bool:
    """Whether trees that suit the targets `before` may no longer suit them, given the variance of their noise."""
    return bool(np.var(after - before) >= _MATERIAL**2 * noise)


@dataclass(frozen=True, eq=False)
class Iteration:
    """The unknown is each row's Bellman target at the moment of a decision, less its state's `baseline`."""

    data: Trajectories
    discount: float
    whole: Transitions
    baseline: Floats
    hold: int
    noise: float = 0.0

    @cached_property
    def process(self) -> Transitions:
        return self.whole.relative_to(self.baseline)

    @cached_property
    def _bounds(self) -> list[Floats]:
        return [bound - self.baseline for bound in self.data.return_bounds(self.discount)]

    @cached_property
    def _held(self) -> tuple[Integers, Flags]:
        """The action that led to each row, and whether it is still possible there."""
        data, rows = self.data, np.arange(len(self.data))
        previous = data.action[rows - (data.step > 0)]
        return previous, data.allowed[rows, previous]

    def sweep(self, fit: Callable[[Floats], Floats], choice: Choice, targets: Floats) -> Floats:
        """One decision's worth of backups: the persistence backup of Metelli et al. (2020) when it is held."""
        state = self.whole.sample.state
        targets = self.process.targets(np.clip(choice.values(fit(targets)), *self._bounds)[state])
        for _ in range(self.hold - 1):
            q, (previous, possible) = fit(targets), self._held
            values = q[state, previous]
            if not possible.all():
                values = np.where(possible, values, choice.values(q)[state])
            targets = self.process.targets(values)
        return targets

    def regrown(
        self, grow: Callable[[Floats], Regression], choose: Callable[[Regression], Choice], iterations: int
    ) -> Floats:
        """Bellman steps on trees that follow the targets. Those move most at first, so the gaps double."""
        regrowths = {iterations >> halvings for halvings in range(1, iterations.bit_length() - 1)}
        targets = shaping = self.process.reward
        with stage("Fitted Q iteration", iterations) as advance:
            for iteration in range(iterations):
                if iteration == 0 or (iteration in regrowths and moved(shaping, targets, self.noise)):
                    forest = grow(shaping := targets)
                    choice, settled = choose(forest), False
                if not settled:
                    before, targets = targets, self.sweep(forest.fit, choice, targets)
                    slight = max(1e-3 * np.abs(targets).max(), 3 * _SLIGHT * self.noise**0.5)
                    settled = np.abs(targets - before).max() <= slight
                advance()
        return targets

    def settled(self, forest: Regression, choice: Choice, targets: Floats) -> Floats:
        tolerance = max(TOLERANCE, _SLIGHT * self.noise**0.5 / (np.abs(targets).max() or 1))
        with stage("Sweeping the frozen trees"):
            targets, settled = settle(partial(self.sweep, forest.fit, choice), targets, tolerance)
        if not settled:
            message = "The values did not settle. Some course of action may never end: use a discount below 1."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return targets

    def regressed(self, regressor: Any, choice: Choice, iterations: int) -> tuple[Any, ...]:
        """A copy of `regressor` for each action, refitted at every step on whole values, as published."""
        from sklearn.base import clone

        sample, fitted = self.whole.sample, list[Any]()
        x, offset = sample.states[sample.state], self.baseline[sample.state]

        def fit(targets: Floats) -> Floats:
            taken = (sample.action == action for action in range(sample.actions))
            try:
                fitted[:] = [clone(regressor).fit(x[rows], (targets + offset)[rows]) for rows in taken]
                return np.column_stack([each.predict(sample.states) for each in fitted]) - self.baseline[:, None]
            except ValueError as error:
                remedy = " The state has missing values: put an imputer before it." if np.isnan(x).any() else ""
                raise SettingError(f"The regressor failed: {str(error).splitlines()[0]}{remedy}") from error

        targets = self.process.reward
        with stage("Fitted Q iteration", iterations) as advance:
            for _ in range(iterations):
                targets = self.sweep(fit, choice, targets)
                advance()
        fit(targets)
        return tuple(fitted)
