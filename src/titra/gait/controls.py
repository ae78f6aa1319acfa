"""What the genetic search is compared with. The paper has no such controls."""

import numpy as np

from titra.arrays import Floats
from titra.gait.features import autocorrelation
from titra.gait.objective import Objective
from titra.gait.settings import Search
from titra.gait.weights import Weights
from titra.parallel import stop_if_interrupted


def random_search(objective: Objective, search: Search, random: np.random.Generator) -> Weights:
    """The least mean error among as many candidates as the genetic search tries: the base, then uniform draws."""

    def leader(generation: int) -> tuple[float, Floats]:
        stop_if_interrupted()
        genes = objective.sample(search.population, random, with_base=generation == 0)
        errors = objective.errors(genes).mean(axis=1)
        return errors.min(), genes[errors.argmin()]

    return objective.weights(min(map(leader, range(search.generations)), key=lambda it: it[0])[1])


def autoregressive(strides: Floats, count: int, random: np.random.Generator) -> Floats:
    """`count` stationary AR(1) series with the walk's length, mean, variance and lag-1 autocorrelation."""
    memory, series = autocorrelation(strides), random.standard_normal((len(strides), count))
    for step in range(1, len(strides)):
        series[step] = memory * series[step - 1] + np.sqrt(1 - memory**2) * series[step]
    return strides.mean() + strides.std() * series.T
