"""Walks of the stochastic network, in JAX."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from titra.arrays import Floats
from titra.gait.anatomy import STRIATUM, Weights, downstream
from titra.gait.pooled.network import Network
from titra.learn.networks import jax_setup

# Strides of all walks in one compiled call. With one shape, a longer run begins with exactly a shorter one.
_CHUNK = 4_096


@jax.jit
def _advance(weights: Weights, state: jax.Array, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
    feedback = jnp.diag(weights.snc)

    def elman(state: jax.Array, given: jax.Array) -> tuple[jax.Array, jax.Array]:
        state = jnp.tanh(feedback * state + given)
        return state, state

    state, states = jax.lax.scan(elman, state, inputs)
    return state, downstream(weights, states.reshape(-1, STRIATUM).T).reshape(states.shape[:2])


def simulate(
    network: Network,
    pace: Floats,
    dopamine: Callable[[Floats], Floats],
    noise: Floats,
    stimulation: float,
    length: int,
    random: np.random.Generator,
) -> Floats:
    """A row of strides for each `pace` and `noise`. `dopamine` gives their levels at a column of stride numbers."""
    jax_setup.configure()
    weights, steps, chunks = network.weights(stimulation), max(_CHUNK // len(pace), 1), []
    stationary = network.inputs(dopamine(np.zeros((1, 1)))[0], noise) / np.sqrt(1 - network.feedback**2)
    state = (stationary * random.standard_normal(stationary.shape)).astype(np.float32)
    for first in range(0, length, steps):
        inputs = random.standard_normal((steps, len(pace), STRIATUM), np.float32)
        inputs *= network.inputs(dopamine(first + np.arange(steps, dtype=float)[:, None]), noise)
        state, chunk = _advance(weights, state, inputs)
        chunks.append(np.asarray(chunk))
    return pace[:, None] * np.exp(np.concatenate(chunks, dtype=np.float64)[:length].T)
