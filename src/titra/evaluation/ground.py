"""What the evaluation patients show before any policy is named: the clinicians, and usual care."""

import numpy as np

from titra.arrays import Flags, Floats
from titra.evaluation.estimators import Beyond, per_decision
from titra.evaluation.fitted import Solution
from titra.evaluation.hidden import Persistence
from titra.evaluation.importance import Weights
from titra.evaluation.intervals import Bootstrap
from titra.learn.bellman import sums_ahead

_LARGEST_TILT = 50


class Ground:
    """`behaviour` and the finer `clone` are each row's held-out probabilities of the clinicians' actions.

    `observed` is the mean return of usual care, with censored episodes completed by the values `as_logged`.
    """

    def __init__(
        self, as_logged: Solution, allowed: Flags, behaviour: Floats, clone: Floats, bootstrap: Bootstrap
    ) -> None:
        self.data, self.discount = data, discount = as_logged.model.data, as_logged.model.whole.discount
        self.allowed, self.behaviour, self.clone, self.bootstrap = allowed, behaviour, clone, bootstrap
        self.bounds = data.return_bounds(discount)

        weights = Weights.of(data, np.ones(len(data)), discount)
        self.observed = weights.total(data.reward) if data.ended.all() else per_decision(as_logged, weights)
        self.usual_care = bootstrap.interval(self.observed, self.bounds)

        self.persistence, residuals = Persistence.of_actions(data, behaviour), as_logged.residuals
        self.hidden_drivers = data.propensity is None and self.persistence.found
        self.hidden_prognosis = Persistence.of_outcomes(data, residuals).found
        modelled = behaviour[np.arange(len(data)), data.action]
        tilt = 1.0 if data.propensity is None else np.minimum(modelled / data.propensity, _LARGEST_TILT)
        later = sums_ahead(data, residuals, discount) - residuals
        self.beyond = Beyond(later, tilt, self.hidden_drivers or self.hidden_prognosis)
