"""Fitting the shared network and the population to all walkers at once, by marginal likelihood, in JAX.

Each walker's dopamine and noise are summed out over a grid. Weak priors keep a study of a few walkers sensible.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize

from titra.arrays import Floats
from titra.errors import ConvergenceWarning
from titra.gait.anatomy import PATHWAY
from titra.gait.pooled.halves import halves
from titra.gait.pooled.likelihood import Grid, Population, binned, log_likelihood, log_prior
from titra.gait.pooled.model import PooledModel
from titra.gait.pooled.network import FEEDBACK, READOUT, Network
from titra.gait.roles import Role
from titra.learn.networks import jax_setup

# The centre and SD of each normal prior. All are of logs, and that of `loss` favours neither group.
_PRIORS = {
    "size": (np.log([0.02, 0.02]), 1.0),
    "steps": (np.zeros((2, PATHWAY - 1)), 0.5),
    "sensitivity": (np.zeros(()), 0.5),
    "loss": (np.zeros(()), 1.0),
    "spreads": (np.log([0.3, 0.3, 0.3]), 0.5),
    "drift": (np.log([0.1, 0.1]), 1.0),
}
_SHARED = tuple(name for name in _PRIORS if name != "drift")
# Two imagined walkers whose paces lie this far from the rest.
_PACE_SPREAD = 0.1
_GRID, _MOST_STEPS = Grid.of(120, 32), 500

Free = dict[str, Any]


def fit_model(roles: Sequence[Role], settings: dict[str, Any]) -> PooledModel:
    """The typical walker of the first role has a dopamine of 1."""
    network, population = _fit_shared(roles)
    groups = {role.name: role.described()["groups"] for role in roles}
    model = PooledModel(subjects={}, settings=settings, network=network, population=population, roles=groups)
    walks = (walk for role in roles for walk in role.walks)
    return replace(model, subjects={walk.subject: model.walker(walk.strides, walk.group) for walk in walks})


def _fit_shared(roles: Sequence[Role]) -> tuple[Network, Population]:
    jax_setup.configure()
    walks = [walk.strides for role in roles for walk in role.walks]
    members = np.repeat(range(len(roles)), [len(role.walks) for role in roles])
    with jax.enable_x64(True):
        network, population = jax.tree.map(np.asarray, _unpack(_maximise(_walks_loss, _SHARED, binned(walks), members)))
        drift = [_drift(network, prior, role) for role, prior in zip(roles, log_prior(population, _GRID), strict=False)]
    paces = np.array([np.log(strides).mean() for strides in walks])
    pace = np.array([paces.mean(), np.sqrt((len(paces) * paces.var() + 2 * _PACE_SPREAD**2) / (len(paces) + 1))])
    return network, population._replace(pace=pace, dopamine=population.dopamine[: len(roles)], drift=np.array(drift))


def _drift(network: Network, prior: Floats, role: Role) -> Floats:
    """How much more the two halves of a walk differ than chance allows. Real walkers are not stationary."""
    pairs = [pair for walk in role.walks if (pair := halves(walk.usable))]
    if not pairs:
        return np.exp(_PRIORS["drift"][0])
    logs = np.array([log_likelihood(network, binned(half), _GRID) for half in zip(*pairs, strict=True)])
    likelihoods = np.exp(logs - logs.max(axis=(2, 3), keepdims=True))
    return np.exp(np.asarray(_maximise(_halves_loss, ["drift"], likelihoods, prior)["drift"]))


def _unpack(free: Free) -> tuple[Network, Population]:
    """`size` is each pathway's SD in the log stride, and `steps` divide its variance smoothly among the units.

    The indirect pathway's sensitivity is 1, which sets the unit: half the dopamine doubles its gain.
    """
    shares = jax.nn.softmax(jnp.pad(free["steps"].cumsum(axis=1), ((0, 0), (1, 0))))
    drive = (jnp.exp(free["size"])[:, None] * jnp.sqrt(shares)).ravel() * np.sqrt(1 - FEEDBACK**2) / READOUT
    sensitivity = jnp.repeat(jnp.array([jnp.exp(free["sensitivity"]), 1]), PATHWAY)
    spreads = jnp.exp(free["spreads"])
    dopamine = jnp.array([[0, spreads[0]], [-free["loss"], spreads[1]]])
    return Network(FEEDBACK, drive, sensitivity), Population(None, dopamine, spreads[2], None)


def _penalty(free: Free) -> Any:
    return sum((((value - _PRIORS[name][0]) / _PRIORS[name][1]) ** 2).sum() for name, value in free.items()) / 2


@jax.jit
@jax.value_and_grad
def _walks_loss(free: Free, bins: jax.Array, roles: jax.Array) -> jax.Array:
    network, population = _unpack(free)
    joint = log_likelihood(network, bins, _GRID) + log_prior(population, _GRID)[roles]
    return _penalty(free) - jax.nn.logsumexp(joint, axis=(1, 2)).sum()


@jax.jit
@jax.value_and_grad
def _halves_loss(free: Free, likelihoods: jax.Array, prior: jax.Array) -> jax.Array:
    """Each half of a walk departs from the walker's usual levels on its own, by drift / sqrt(2)."""
    rows, columns = (
        jax.nn.softmax(-(((axis.reshape(-1, 1) - axis.ravel()) / drift) ** 2))
        for axis, drift in zip(_GRID, jnp.exp(free["drift"]), strict=True)
    )
    blurred = jnp.log(rows @ likelihoods @ columns.T + 1e-100)
    return _penalty(free) - jax.nn.logsumexp(blurred.sum(axis=0) + prior, axis=(1, 2)).sum()


def _maximise(loss: Callable[..., tuple[jax.Array, Free]], names: Sequence[str], *data: Any) -> Free:
    start, unflatten = ravel_pytree({name: _PRIORS[name][0] for name in names})
    held = jax.device_put(data)

    def flat_loss(point: Any) -> tuple[float, Floats]:
        value, gradient = loss(unflatten(point), *held)
        return float(value), np.concatenate([np.ravel(part) for part in jax.tree.leaves(gradient)])

    # No step of the line search may reach values whose exponentials overflow.
    bounds = np.add.outer(np.asarray(start), [-4, 4])
    options = {"maxiter": _MOST_STEPS, "ftol": 1e-11}
    found = minimize(flat_loss, np.asarray(start), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    if found.nit >= _MOST_STEPS:
        message = f"The gait network was still improving after {_MOST_STEPS} steps. Check the forecasts in its report."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return unflatten(found.x)
