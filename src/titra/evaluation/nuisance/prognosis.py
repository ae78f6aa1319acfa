"""What a patient's history says of their outcome, beyond what the row does."""

from typing import Any

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.trajectories import Trajectories
from titra.evaluation.nuisance.folds import Split
from titra.evaluation.nuisance.regression import choose_steps, regression_for
from titra.parallel import parallel_map


class Prognosis:
    """A regression on the history `x`. Its trees and smoothing are chosen once, on `example`, and serve any target.

    `own` is a scikit-learn regressor to use instead.
    """

    def __init__(
        self, data: Trajectories, x: Floats, fold: Integers, example: Floats, rng: np.random.Generator, own: Any
    ) -> None:
        splits, action = Split.all_of(data, x, fold, example, rng), np.zeros(len(data), int)
        jobs = zip(splits, rng.spawn(len(splits)), strict=True)
        self.folds = parallel_map(lambda it: it[0].grown(example[it[0].rows[0]], action, 1, it[1]), jobs)
        steps = choose_steps(self.folds, [(example[it.rows[0]], example[it.rows[1]]) for it in splits])
        self._regressions = [regression_for(steps, own, it, it.moments) for it in self.folds]

    def expected(self, target: Floats) -> Floats:
        """Each row's prediction, from the other folds' `target`."""
        found = np.empty(len(target))
        for fold, regression in zip(self.folds, self._regressions, strict=True):
            fitted = regression.fit(target[fold.training.rows])
            found[fold.held_out.rows] = regression.predict(fitted, fold.held_out.view, fold.held_out.logged)
        return found
