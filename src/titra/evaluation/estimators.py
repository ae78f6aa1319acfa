"""The three estimators of a policy's value, and the observed value of usual care."""

from typing import NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.data.trajectories import Trajectories
from titra.evaluation.fitted import Solution
from titra.evaluation.importance import Weights
from titra.evaluation.intervals import Estimate
from titra.evaluation.support import Support

_LARGEST_RATIO = 50
_CLEAR = 3


class Beyond(NamedTuple):
    """What the table knows of each row beyond its state.

    `later` sums the surprises under usual care that followed the next state. `tilt` is the modelled chance of the
    logged action over the known one. `incomplete` says that the state has been shown to lack something.
    """

    later: Floats
    tilt: Floats | float
    incomplete: bool


class Fitted(NamedTuple):
    """`weights` are what each row's target counts for in the fitted value. `delayed` is an effect that it missed."""

    estimate: Estimate
    support: Support
    weights: Floats
    delayed: bool


def _mean_at_start(data: Trajectories, values: Floats) -> Estimate:
    start = values[data.first]
    return Estimate(float(start.mean()), data.by_patient(start - start.mean(), data.first) / data.episodes)


def fitted_q_evaluation(solution: Solution, behaviour: Floats, beyond: Beyond, *, held: bool = False) -> Fitted:
    """The mean fitted value at the episodes' starts (Le, Voloshin and Yue 2019), less its smoothing bias.

    Averaging over neighbours pulls values towards usual care. The misfit measures that pull when each row is
    weighted by the policy's visits to its state and by one step's ratio (Kallus and Uehara 2020). The ratio of
    a `held` decision is no function of the state, so there the fit's own weights serve.

    All this is precise because it judges an action by the next state alone. Where the state is incomplete, the
    error is that of judging it by all that followed. Where that gives another answer, the estimate spans both.
    """
    model, data, sample = solution.model, solution.model.data, solution.model.near.sample
    visits, weights, settled = solution.flow((data.step == 0) / data.episodes)
    support = Support.of(solution, behaviour, visits, weights, settled)

    chance, cell = behaviour[np.arange(len(data)), sample.action], sample.cells[0]
    ratio = np.minimum(solution.policy.of_actions(sample.action) / np.maximum(chance, 1e-12), _LARGEST_RATIO)
    checks = weights if held else model.neighbour_means(visits) * ratio
    checks = (np.bincount(cell, checks) / np.bincount(cell))[cell] * beyond.tilt
    demand = np.zeros_like(model.near.counts)
    demand[sample.cells[1:]] = np.bincount(cell, checks)
    # What each row's target counts for in the fitted value and its correction together.
    net = weights + checks - model.near.spread(model.mix(demand))

    # Nothing is known of an untried decision, so each may be off by as much as a step's typical surprise.
    untried = float(support.untried_beyond_chance * visits.sum() * solution.residuals.std())
    # The weights are smoothed too, so the correction itself may be off by a good part of its size.
    pull = float(np.sum(checks * solution.misfit))
    estimate = _mean_at_start(data, solution.values) + solution.error(net)
    estimate += Estimate(pull, np.zeros(data.patients), untried + abs(pull) / 2)

    # If the next state carries an action's whole effect, later surprises are unrelated to the action.
    missed = data.by_patient((net - model.neighbour_means(net)) * beyond.later)
    shift, noise = float(missed.sum()), np.sqrt(np.sum(missed**2))
    delayed = abs(shift) > max(_CLEAR * noise, estimate.standard_error)
    if delayed or beyond.incomplete:
        estimate += Estimate(shift * delayed, missed, abs(shift) * delayed)
    return Fitted(estimate, support, weights, bool(delayed))


def _with_completion_error(estimate: Estimate, solution: Solution, weights: Weights) -> Estimate:
    """Add the fitted values' part in the error, where they complete censored episodes."""
    data, process = weights.data, solution.model.process
    if data.ended.all():
        return estimate
    cut = np.zeros(len(data))
    cut[data.last[~data.ended]] = weights.discounted[data.last[~data.ended]]
    return estimate + solution.error(solution.flow(process.discount * (process.successor.T @ cut))[1], cut)


def per_decision(solution: Solution, weights: Weights) -> Estimate:
    """Weighted per-decision importance sampling. With ratios of 1 it is the mean observed return.

    Every episode is used up, by its ending or by the discount, so the weighted `spent` should come to 1. Where the
    weights of long episodes collapse it does not, and their rewards go missing in the same measure.
    """
    data = weights.data
    rewards = data.reward.copy()
    rewards[data.last] = solution.model.whole.targets(solution.values)[data.last]
    spent = np.full(len(data), 1 - weights.discount)
    spent[data.last] = 1
    total, whole = weights.total(rewards), weights.total(spent)
    value = total.value / whole.value
    estimate = Estimate(value, (total.influence - value * whole.influence) / whole.value)
    return _with_completion_error(estimate, solution, weights)


def doubly_robust(solution: Solution, weights: Weights) -> Estimate:
    """The fitted value plus the weighted Bellman residuals (weighted doubly robust; Thomas and Brunskill 2016)."""
    process, values = solution.model.whole, solution.held_out_values
    residuals = solution.residuals + process.targets(values) - process.targets(solution.values)
    return _with_completion_error(_mean_at_start(weights.data, values) + weights.total(residuals), solution, weights)
