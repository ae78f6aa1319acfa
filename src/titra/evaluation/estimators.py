"""The three estimators of a policy's value, and the observed value of usual care."""

import numpy as np

from titra.arrays import Floats
from titra.data.trajectories import Trajectories
from titra.evaluation.fitted import Solution
from titra.evaluation.importance import Weights
from titra.evaluation.intervals import Estimate
from titra.evaluation.support import Support


def _mean_at_start(data: Trajectories, values: Floats) -> Estimate:
    start = values[data.first]
    return Estimate(float(start.mean()), data.by_patient(start - start.mean(), data.first) / data.episodes)


def fitted_q_evaluation(solution: Solution, behaviour: Floats, later: Floats | None = None) -> tuple[Estimate, Support]:
    """The mean fitted value at the episodes' starts (Le, Voloshin and Yue 2019).

    It is precise because it judges an action by the next state alone. Where the state is known to be incomplete,
    pass each row's `later` surprises, and the error is that of judging actions by all that followed them.
    """
    data = solution.model.data
    visits, weights, settled = solution.flow((data.step == 0) / data.episodes)
    support = Support.of(solution, behaviour, visits, weights, settled)
    # Averaging over neighbours pulls values towards usual care. The weighted misfit measures that pull.
    pull = float(np.sum(weights * solution.misfit))
    # Nothing is known of an untried decision, so each may be off by as much as a step's typical surprise.
    untried = float(support.untried_beyond_chance * visits.sum() * solution.residuals.std())
    unexplained: Floats = np.zeros(data.patients)
    if later is not None:
        near = solution.model.near
        of_state = (near.sums(weights).sum(axis=1) / near.counts.sum(axis=1))[near.sample.state]
        unexplained = data.by_patient((weights - of_state) * later)
    fitted = _mean_at_start(data, solution.values) + solution.error(weights)
    return fitted + Estimate(pull, unexplained, untried), support


def _with_completion_error(estimate: Estimate, solution: Solution, weights: Weights) -> Estimate:
    """Add the fitted values' part in the error, where they complete censored episodes."""
    data, process = weights.data, solution.model.process
    if data.ended.all():
        return estimate
    cut = np.zeros(len(data))
    cut[data.last[~data.ended]] = weights.discounted[data.last[~data.ended]]
    return estimate + solution.error(solution.flow(process.discount * (process.successor.T @ cut))[1], cut)


def per_decision(solution: Solution, weights: Weights) -> Estimate:
    """Weighted per-decision importance sampling. With ratios of 1 it is the mean observed return."""
    data = weights.data
    rewards = data.reward.copy()
    rewards[data.last] = solution.model.whole.targets(solution.values)[data.last]
    return _with_completion_error(weights.total(rewards), solution, weights)


def doubly_robust(solution: Solution, weights: Weights) -> Estimate:
    """The fitted value plus the weighted Bellman residuals (weighted doubly robust; Thomas and Brunskill 2016)."""
    process, values = solution.model.whole, solution.held_out_values
    residuals = solution.residuals + process.targets(values) - process.targets(solution.values)
    return _with_completion_error(_mean_at_start(weights.data, values) + weights.total(residuals), solution, weights)
