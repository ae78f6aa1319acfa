"""Every model of one table, fitted before any policy is named, so that all policies share them."""

from functools import cached_property

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.trajectories import Trajectories
from titra.evaluation.estimators import residuals, residuals_ahead
from titra.evaluation.nuisance import folds
from titra.evaluation.nuisance.covariates import Covariates
from titra.evaluation.nuisance.follow_up import FollowUp
from titra.evaluation.nuisance.hidden import Persistence, unexplained_persistence
from titra.evaluation.nuisance.labels import label_probabilities
from titra.evaluation.nuisance.outcomes import OutcomeModel
from titra.evaluation.nuisance.prognosis import Prognosis
from titra.evaluation.nuisance.users import Models
from titra.evaluation.nuisance.visits import Flow, Visits
from titra.evaluation.target import Target
from titra.learn.bellman import rough_returns
from titra.progress import stage


class Nuisance:
    """`target` says which actions there are, and when decisions are held.

    Attributes
    ----------
    treatment : [rows, actions]
        The chance of each action under usual care, given the history.
    follow_up : FollowUp
        The weights that make up for censoring, given the history.
    outcomes : OutcomeModel
        Gives any policy's action values, from the row.
    prognosis : Prognosis
        Predicts from the history what those values miss.
    history_share : float
        The share of their errors' variance that earlier rows surely explain. If rows are Markov, there is next to none.
    persistence : Persistence
        The evidence that something unrecorded guided treatment. None is found unless the table is `checked`.
    """

    def __init__(
        self,
        data: Trajectories,
        target: Target,
        discount: float,
        models: Models,
        seed: int,
        *,
        checked: bool,
    ) -> None:
        allowed, phase = target.allowed, target.since_decision
        self.data, self.discount, self.returns = data, discount, rough_returns(data, discount)
        rng, x = np.random.default_rng(seed), Covariates.of(data, allowed, phase, self.returns)
        fold, self._kind = data.folds(folds.FOLDS, rng), x.kind
        with stage("Modelling usual care in the evaluation patients"):
            self.treatment = label_probabilities(x.x, x.present, data.action, allowed, fold, rng, models.treatment)
            self.follow_up = followed, onward = FollowUp.of(data, x, fold, rng, models.censoring)
            self.persistence = Persistence(1.0, 0.0)
            if checked:
                self.persistence = unexplained_persistence(data, x, allowed, self.treatment, fold, rng)
        with stage("Estimating prognosis in the evaluation patients"):
            given = fold, self.returns, discount, allowed.shape[1], rng, models.outcome
            self.outcomes = OutcomeModel(
                data, x.x[:, : x.present], *given, target.probabilities if phase.any() else None
            )
            self.usual_predictions = self.outcomes.predictions(None)
            errors = residuals(data, data.reward, self.usual_predictions, onward, discount)
            missed = residuals_ahead(data, errors, followed, discount)
            self.prognosis = Prognosis(data, x.x, fold, missed, rng, models.outcome)
            self.history_share = 0.0
            if x.x.shape[1] > x.present:
                by_row = Prognosis(data, x.x[:, : x.present], fold, missed, rng, models.outcome)
                self.history_share = self._share_explained(
                    *(missed - it.expected(missed) for it in (by_row, self.prognosis))
                )

    def _share_explained(self, left: Floats, less: Floats) -> float:
        """The fall in squared error from `left` to `less`, less two standard errors."""
        falls = self.data.by_patient(left**2 - less**2)
        assured = falls.sum() - 2 * falls.std() * len(falls) ** 0.5
        # The floor keeps a process that is solved exactly, whose residuals are all rounding, from counting.
        return float(max(assured, 0) / (left @ left + 1e-4 * self.returns @ self.returns or 1))

    @cached_property
    def base(self) -> Floats:
        """g^t C_t: the discounted visits that each row stands for under usual care."""
        return self.discount**self.data.elapsed * self.follow_up.weight

    def visits(self, ratio: Floats, phase: Integers) -> Visits:
        """`phase` counts the rows since a held decision. What is held, and for how long yet, then sets rows apart."""
        data, kind = self.data, self._kind
        if phase.any():
            held = phase * len(data.actions) + np.roll(data.action, 1) * (phase > 0)
            kind = np.unique(held * (kind.max() + 1) + kind, return_inverse=True)[1]
        flow = Flow(data, kind, ratio, self.base, self.follow_up.onward, data.discounts(self.discount))
        return flow.visits(self.outcomes.folds)
