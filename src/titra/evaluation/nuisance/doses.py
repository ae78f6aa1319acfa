"""The ratio of a modified dose's density to the clinicians', by classification.

Each row comes twice, with its own dose and with the modified one. The odds of being the second are the ratio (Diaz,
Williams, Hoffman and Schenck 2021).
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from titra.arrays import Flags, Floats, Integers
from titra.data.trajectories import Trajectories
from titra.evaluation.estimators import Ratios
from titra.evaluation.nuisance.labels import label_chances
from titra.evaluation.nuisance.prognosis import Prognosis
from titra.evaluation.weights import largest_ratio
from titra.learn.models.linear import standardised
from titra.learn.models.terms import forward_selection

# As a share of the rows.
_SMALLEST_NODE = 1 / 30
_MOST_MODIFIERS, _ROWS_TO_SCREEN = 8, 15_000
# A dose is charted in steps if amounts that so many rows share make up so much of what was given.
_ROWS_AT_A_STEP, _ON_STEPS = 10, 0.8
_QUANTILES = (np.arange(200) + 0.5) / 200


class _Scale:
    """One dose in standard deviations, and as a normal score, which suits a skewed one."""

    def __init__(self, amounts: Floats) -> None:
        self._centre, self._spread, self.range = amounts.mean(), amounts.std() or 1.0, (amounts.min(), amounts.max())
        self._knots, place = np.unique(np.quantile(amounts, _QUANTILES), return_inverse=True)
        self._scores = np.bincount(place, ndtri(_QUANTILES)) / np.bincount(place)
        values, counts = np.unique(amounts, return_counts=True)
        shared = counts >= _ROWS_AT_A_STEP
        self._steps = values[shared & (counts[1:] @ shared[1:] >= _ON_STEPS * counts[1:].sum())]

    def as_charted(self, amounts: Floats, luck: Floats) -> Floats:
        """An amount between two of the chart's steps becomes one of them, with the chances that keep its mean.

        Otherwise a classifier would tell a modified dose by its not being a round number. The effect is the same
        if the response is straight from one step to the next.
        """
        if len(steps := self._steps) < 2:
            return amounts
        place = np.interp(amounts, steps, np.arange(len(steps)))
        inside = (steps[0] < amounts) & (amounts < steps[-1])
        return np.where(inside, steps[(place + luck).astype(int).clip(max=len(steps) - 1)], amounts)

    def __call__(self, amounts: Floats) -> list[Floats]:
        return [(amounts - self._centre) / self._spread, np.interp(amounts, self._knots, self._scores)]


class Doses:
    """What clinicians usually give after each history `x`, whose first `present` columns are the row."""

    def __init__(
        self,
        data: Trajectories,
        x: Floats,
        present: int,
        returns: Floats,
        fold: Integers,
        rng: np.random.Generator,
        own: Any,
    ) -> None:
        assert data.regimen and data.given is not None
        self._data, self._parts, self._given, self._row = data, data.regimen.parts, data.given, x[:, :present]
        self._fold, self._own, self._seed = fold, own, rng.integers(2**32)
        z, some = standardised(self._row), rng.permutation(len(x))[:_ROWS_TO_SCREEN]
        self._modifiers = z[:, forward_selection(z[some], returns[some, None], _MOST_MODIFIERS)]
        self._scales, self._usual = [_Scale(it) for it in data.given.T], []
        for scale, amounts in zip(self._scales, data.given.T, strict=True):
            model, usual = Prognosis(data, x, fold, scale(amounts)[1], rng, None), []
            for values in scale(amounts):
                away = np.abs(values - (mean := model.expected(values)))
                usual.append((mean, np.maximum(model.expected(away), 0.3 * away.mean() + 1e-6)))
            self._usual.append(usual)

    def columns(self, given: Floats) -> Floats:
        """The row and these doses, as the model of outcomes sees them: with each one's bend, and what may change it."""
        found = [self._row]
        for scale, usual, amounts in zip(self._scales, self._usual, given.T, strict=True):
            (plain, normal), mean = scale(amounts), usual[0][0]
            found.append(np.column_stack([plain, normal, normal**2, mean, (plain - mean) ** 2, plain * mean]))
            found.append(normal[:, None] * self._modifiers)
        return np.hstack(found, dtype="f")

    def _features(self, given: Floats) -> Floats:
        """How surprising each dose is. The log ratio of a shift is nearly a quadratic in those surprises."""
        found = []
        for part, scale, usual, amounts in zip(self._parts, self._scales, self._usual, given.T, strict=True):
            for values, (mean, spread) in zip(scale(amounts), usual, strict=True):
                surprise = np.clip((values - mean) / spread, -8, 8)
                found += [values, surprise, surprise / spread, surprise**2, surprise * mean]
            found.append(amounts <= scale.range[0] if part.continuous else self._unheard_of(given))
        return np.column_stack(found).astype("f")

    def _unheard_of(self, given: Floats) -> Flags:
        """Beyond all the doses that were given, or between the few amounts that a dose comes in."""
        found = np.zeros(len(given), bool)
        for part, scale, amounts in zip(self._parts, self._scales, given.T, strict=True):
            found |= ~part.was_given(amounts, *scale.range)
        return found

    def ratios(self, modified: Floats, defers: Flags) -> Ratios:
        """E[p^2 | h] is the mean of p at the modified dose, and the divergence that of log p, so a draw gives each."""
        found, rows = Ratios(np.ones(len(defers)), *np.zeros((3, len(defers)))), np.flatnonzero(~defers)
        if not len(rows):
            return found
        luck = np.random.default_rng(self._seed).random(modified.shape)
        charted = np.column_stack(
            [scale.as_charted(modified[:, at], luck[:, at]) for at, scale in enumerate(self._scales)]
        )
        charted = np.where(modified == self._given, modified, charted)
        features = np.vstack([self._features(it)[rows] for it in (self._given, charted)])
        x, label = np.hstack([features, np.tile(self._row[rows], (2, 1))]), np.repeat([0, 1], len(rows))
        given = label, np.ones((len(x), 2), bool), np.tile(self._fold[rows], 2), np.random.default_rng(self._seed)
        chances = label_chances(x, features.shape[1], *given, self._own, len(x) * _SMALLEST_NODE).pooled
        cap = largest_ratio(self._data)
        logged, at_modified = np.split(chances[:, 1] / np.maximum(chances[:, 0], 1e-12), 2)
        covered = np.minimum(cap / at_modified, 1) * ~self._unheard_of(modified)[rows]
        found.logged[rows], found.untried[rows] = np.minimum(logged, cap), 1 - covered
        # Single draws may be negative. Their positive parts are scaled to keep the total.
        for total, draws in (found.variance, np.minimum(at_modified, cap) - 1), (found.divergence, np.log(at_modified)):
            positive = np.maximum(draws, 0) * covered
            total[rows] = positive * max(draws @ covered, 0) / (positive.sum() or 1)
        return found
