"""The paper's network, in JAX. One step is one stride, and nothing in it is random."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from titra.arrays import Floats
from titra.gait.anatomy import SHAPES, STRIATUM, Weights, downstream
from titra.learn.networks import jax_setup

# XLA's matrix products are nearly three times faster on 32 units than on 30. The two extra ones stay at zero.
_SPARE = 32 - STRIATUM
# Lengths are rounded up to these, so that few shapes are compiled.
_POPULATION_STEP, _CHUNK = 32, 1_024
# Candidates that are stepped together. The states of more would not stay in the processor's cache.
_SIDE_BY_SIDE = 8


def run(weights: Weights, length: int) -> tuple[jax.Array, jax.Array]:
    """The next `length` strides, and the striatum's state after them."""
    drive = jnp.pad(weights.cortex @ weights.corticostriatal + weights.striatum_bias, (0, _SPARE))
    snc = jnp.pad(weights.snc, (0, _SPARE))

    def elman(state: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        state = jnp.tanh(drive + state @ snc)
        return state, state

    last, states = jax.lax.scan(elman, jnp.pad(weights.initial_state, (0, _SPARE)), length=length)
    return downstream(weights, states.T), last[:STRIATUM]


_run_one = jax.jit(run, static_argnums=1)


@partial(jax.jit, static_argnums=1)
def _run_many(population: Weights, length: int) -> jax.Array:
    differing = {name: part for name, part in population._asdict().items() if part.ndim > len(getattr(SHAPES, name))}
    return jax.lax.map(lambda own: run(population._replace(**own), length)[0], differing, batch_size=_SIDE_BY_SIDE)


def simulate(weights: Weights, length: int) -> Floats:
    """Strides in seconds. They come in chunks of one size, so a longer run begins with exactly a shorter one."""
    jax_setup.configure()
    chunks = []
    for _ in range(0, length, _CHUNK):
        chunk, state = _run_one(weights, _CHUNK)
        weights = weights._replace(initial_state=state)
        chunks.append(np.asarray(chunk))
    return np.concatenate(chunks, dtype=np.float64)[:length]


def simulate_population(population: Weights, length: int) -> Floats:
    """A row of strides for each candidate, in one call. The parts that differ have a leading axis of candidates."""
    jax_setup.configure()
    return np.asarray(_run_many(population, length + -length % _POPULATION_STEP))[:, :length]
