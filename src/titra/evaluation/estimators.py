"""The estimators: pure functions from ratios and predictions to each patient's influence.

Throughout, t counts an episode's rows from 0, and g is the discount. Where rows are unevenly spaced, powers of g count
the time between them. The policy's chance of the logged action over
usual care's is the ratio p_t. Q_t is the predicted return of the logged action, and V_t that of the policy's own. C_t
is the inverse chance of having been followed as far as row t.
"""

from typing import NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.data.trajectories import Trajectories
from titra.evaluation.intervals import Estimate
from titra.learn.models.bellman import sums_ahead

INTERACTION = 0.25


class Predictions(NamedTuple):
    """For each row: Q_t, V_t, and N_t, the expectation of V_(t+1) if the episode goes on."""

    taken: Floats
    policy: Floats
    following: Floats


class Ratios(NamedTuple):
    """For each row: p_t, its variance over the actions that usual care might have taken, and two more measures.

    `untried` is the policy's chance of actions so rare that the ratio's cap leaves them to the outcome model.
    `divergence` is Kullback and Leibler's, of the policy from usual care.
    """

    logged: Floats
    variance: Floats
    untried: Floats
    divergence: Floats


def residuals(data: Trajectories, reward: Floats, predicted: Predictions, onward: Floats, discount: float) -> Floats:
    """The Bellman residuals, e_t = r_t + g [N_t + (C_(t+1) / C_t) (V_(t+1) - N_t)] - Q_t.

    `onward` is C_(t+1) / C_t, and 0 on a last row. The bracket is 0 where the episode ends in an outcome.
    """
    following = predicted.following + onward * (np.roll(predicted.policy, -1) - predicted.following)
    return reward + data.discounts(discount) * following * ~data.terminal - predicted.taken


def residuals_ahead(data: Trajectories, errors: Floats, followed: Floats, discount: float) -> Floats:
    """All that the model missed from a row on, D_t = sum over s >= t of g^(s - t) (C_s / C_t) e_s."""
    return sums_ahead(data, followed * errors, discount) / followed


def episode_mean(data: Trajectories, terms: Floats) -> Estimate:
    """The mean over episodes of their rows' sum of `terms`. A patient's influence is that of all their episodes."""
    totals = np.add.reduceat(terms, data.first)
    return Estimate(float(totals.mean()), data.by_patient(totals - totals.mean(), data.first) / data.episodes)


def history_adjusted(
    data: Trajectories, start: Floats, ahead: Floats, expected: Floats, weight: Floats, ratios: Ratios
) -> Estimate:
    """The mean over episodes of V_0 + D_0 + sum_t w_t (p_t - 1) (D_t - B_t).

    `start` holds V_t, `ahead` D_t, and `expected` B_t, which is the regression of D_t on the history.

    This is the performance difference identity (Kakade and Langford 2002), applied to the outcome model's residuals.
    Each action answers for all that followed it, so nothing assumes that a row is Markov. The result is exact if
    w_t = g^t C_t p_0 ... p_(t-1), as in the doubly robust estimator of Jiang and Li (2016). Another `weight` errs only
    by its own error times an action's effect on D_t, and a wrong p_t only by its error times that of B_t.
    """
    terms = (data.step == 0) * (start + ahead) + weight * (ratios.logged - 1) * (ahead - expected)
    return episode_mean(data, terms).with_unseen(unseen_variance(data, ahead - expected, weight, ratios))


def fitted_value(data: Trajectories, start: Floats, errors: Floats, visits: Floats, ratios: Ratios) -> Estimate:
    """The mean over episodes of V_0 + sum_t m_t p_t e_t, where m_t is the policy's discounted `visits`.

    This is double reinforcement learning (Kallus and Uehara 2020). It judges an action by the next row alone, which is
    precise, and right only if what the models see of a row is Markov.
    """
    estimate = episode_mean(data, (data.step == 0) * start + visits * ratios.logged * errors)
    return estimate.with_unseen(unseen_variance(data, errors, visits, ratios))


def unseen_variance(data: Trajectories, errors: Floats, weight: Floats, ratios: Ratios) -> float:
    """The variance of sum_t w_t (p_t - 1) x_t / n that the design implies, less what this sample shows of it.

    A sample in which the policy's actions were rare, or met no bad outcome, shows too little. The design implies
    sum_t w_t^2 Var(p_t) x_t^2 / n^2, whichever actions were drawn. One more x as large as the largest stands for events
    that have not happened yet, and each untried decision may be off by a typical x, all in one direction.
    """
    leverage = weight**2 * ratios.variance
    one_more = np.sum(leverage**2) / (leverage.sum() or 1) * np.max(errors**2)
    implied, shown = leverage @ errors**2 + one_more, np.sum((weight * (ratios.logged - 1) * errors) ** 2)
    untried = (weight @ ratios.untried) ** 2 * np.average(errors**2, weights=weight + 1e-300)
    return (max(float(implied - shown), 0) + float(untried)) / data.episodes**2


def interaction_variance(gain: Estimate, modelled: float) -> float:
    """The variance that stands for whole courses of treatment which the sample does not show.

    Where a share of the weight is `modelled`, each departure from usual care is measured, but not how much earlier
    departures change its worth, beyond what the row shows. That part is taken to have a standard deviation of
    INTERACTION times that share of the gain: a bound by relative magnitude, as in Rambachan and Roth (2023).
    """
    return (INTERACTION * modelled) ** 2 * max(gain.value**2 - gain.standard_error**2, 0)
