"""The estimators that every evaluation runs. A new one is a function of the Evidence, and a line in ESTIMATORS."""

import numpy as np

from titra.evaluation.estimators import Predictions, fitted_value, history_adjusted
from titra.evaluation.evidence import Estimator, Evidence
from titra.evaluation.intervals import Estimate
from titra.evaluation.method import ADJUSTED, DOUBLY_ROBUST, FITTED, PER_DECISION


def _adjusted(given: Evidence) -> Estimate:
    data, start, visits = given.nuisance.data, given.predictions.policy, given.visits
    estimate = history_adjusted(data, start, given.ahead, given.expected, given.weight, given.ratios)
    if not visits.beyond:
        return estimate
    # Past all follow-up only the model speaks, and its errors there are taken to be those within it.
    return estimate + fitted_value(data, 0 * start, given.errors, visits.beyond * visits.all, given.ratios)


def _fitted(given: Evidence) -> Estimate:
    return fitted_value(given.nuisance.data, given.predictions.policy, given.errors, given.weight, given.ratios)


def _per_decision(given: Evidence) -> Estimate:
    """It has no model of the actions. It only centres each step's returns, as self-normalising does."""
    step, after = given.nuisance.data.step, given.weight * given.ratios.logged + 1e-300
    centre = (np.bincount(step, after * given.nuisance.returns) / np.bincount(step, after))[step]
    centred = Predictions(centre, centre, given.predictions.following)
    return _adjusted(
        given._replace(predictions=centred, ahead=given.nuisance.residuals(centred)[1], expected=0 * centre)
    )


ESTIMATORS = {
    ADJUSTED: Estimator(_adjusted, "affordable"),
    FITTED: Estimator(_fitted, "modelled"),
    DOUBLY_ROBUST: Estimator(_adjusted, "exact"),
    PER_DECISION: Estimator(_per_decision, "exact"),
}
