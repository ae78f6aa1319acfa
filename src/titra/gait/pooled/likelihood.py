"""How likely a walk is at each dopamine and noise, and what that says of one walker.

The likelihood is Whittle's: -sum(I(f) / S(f) + log S(f)) over the frequencies f, where I is the periodogram of the
log strides and S the network's spectrum. Functions that the fit differentiates take NumPy's arrays or JAX's.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from titra.arrays import Flags, Floats
from titra.gait.features import spectrum
from titra.gait.pooled.network import LEAST_DOPAMINE, MOST_DOPAMINE, Network

PARAMETERS = "pace", "dopamine", "noise"

# Neighbouring frequencies are summed in bins, so that walks of any length have one shape.
_EDGES = np.append(np.geomspace(2e-4, 0.1, 36), np.linspace(0.1, 0.5, 25)[1:])
_CENTRES = (np.append(0, _EDGES[:-1]) + _EDGES) / 2
_MOST_LOG_NOISE = 2.5
# One walker's grid, and how far below its peak a log density no longer counts.
_POINTS, _ZOOMS, _NEGLIGIBLE = 32, 3, 12


class Grid(NamedTuple):
    """Even steps of log dopamine, as a column, and of log noise."""

    dopamine: Floats
    noise: Floats

    @classmethod
    def of(cls, rows: int, columns: int) -> "Grid":
        dopamine = np.linspace(np.log(LEAST_DOPAMINE), np.log(MOST_DOPAMINE), rows)
        return cls(dopamine[:, None], np.linspace(-_MOST_LOG_NOISE, _MOST_LOG_NOISE, columns))

    def around(self, kept: Flags) -> "Grid":
        """As many points, over the `kept` ones and a step beyond."""
        dopamine, noise = (
            np.linspace(axis.flat[max(at.min() - 1, 0)], axis.flat[min(at.max() + 1, axis.size - 1)], axis.size)
            for axis, at in zip(self, np.nonzero(kept), strict=True)
        )
        return Grid(dopamine[:, None], noise)


class Population(NamedTuple):
    """How the logs of the parameters vary, each normally.

    `pace` is a mean and an SD, and `dopamine` has a row of both for each role. `noise` is an SD about 0 in every
    role, so that only dopamine can set the groups apart. `drift` has a row for each role too: the SDs of
    the change in dopamine and in noise from one walk to the same walker's next.
    """

    pace: Any
    dopamine: Any
    noise: Any
    drift: Any


class Posterior(NamedTuple):
    """The mean and the covariance of the logs of `PARAMETERS`."""

    centre: Floats
    covariance: Floats


def binned(walks: Sequence[Floats]) -> Floats:
    """For each walk, the periodogram's sum in each bin, and then the number of its frequencies there."""
    rows = []
    for strides in walks:
        bins = np.searchsorted(_EDGES[:-1], np.fft.rfftfreq(len(strides))[1:])
        powers = spectrum(np.log(strides)) ** 2
        rows.append(np.append(np.bincount(bins, powers, len(_EDGES)), np.bincount(bins, None, len(_EDGES))))
    return np.array(rows)


def log_likelihood(network: Network, bins: Any, grid: Grid) -> Any:
    """Indexed [walk, dopamine, noise]."""
    expected = network.spectrum(np.exp(grid.dopamine), np.exp(grid.noise), _CENTRES)
    arrays = expected.__array_namespace__()
    return -arrays.tensordot(bins, arrays.concat([1 / expected, arrays.log(expected)], axis=-1), axes=([1], [2]))


def log_prior(population: Population, grid: Grid) -> Any:
    """Indexed [role, dopamine, noise], but for a constant."""
    mean, spread = population.dopamine.T[..., None, None]
    squares = ((grid.dopamine - mean) / spread) ** 2 + (grid.noise / population.noise) ** 2
    return -squares / 2 - spread.__array_namespace__().log(spread * population.noise)


def posterior(network: Network, population: Population, strides: Floats, role: int | None) -> Posterior:
    """With no `role`, the walker is as likely to be in one as in another."""
    bins, closer = binned([strides]), Grid.of(_POINTS, _POINTS)
    for _ in range(_ZOOMS):
        grid, priors = closer, log_prior(population, closer)
        logs = log_likelihood(network, bins, grid)[0] + (np.logaddexp.reduce(priors) if role is None else priors[role])
        closer = grid.around(logs > logs.max() - _NEGLIGIBLE)
    weights, points = np.exp(logs - logs.max()).ravel(), np.reshape(np.broadcast_arrays(*grid), (2, -1))
    centre, covariance = np.zeros(3), np.zeros((3, 3))
    centre[1:] = np.average(points, axis=1, weights=weights)
    # Each point stands for its whole cell.
    cells = np.diag([np.ptp(axis) / (axis.size - 1) for axis in grid]) ** 2 / 12
    covariance[1:, 1:] = np.cov(points, aweights=weights, bias=True) + cells

    _, sampling = network.variances(np.exp(centre[1]), np.exp(centre[2]), len(strides))
    usual, spread = population.pace
    trust = spread**2 / (spread**2 + sampling)
    centre[0], covariance[0, 0] = usual + trust * (np.log(strides).mean() - usual), trust * sampling
    return Posterior(centre, covariance)
