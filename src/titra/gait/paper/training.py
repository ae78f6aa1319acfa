"""Backpropagation through time on one person's walk."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from titra.arrays import Floats
from titra.gait.anatomy import SIGNS, Weights, single_precision
from titra.gait.paper.network import run
from titra.learn.networks import jax_setup

# About as many as the network has room to memorise. It is also the one shape that is compiled.
MEMORISED = 320

_STEPS, _RATE, _DECAY = 4_000, 0.02, 0.05
# Relative learning rates. A small change to the striatum shifts the phase of every later stride, and the cortex
# is the same for both bases.
_SLOWED = {"cortex": 0.0, "corticostriatal": 5e-5, "snc": 1e-3, "striatum_bias": 1e-3, "initial_state": 0.03}


def train(start: Weights, strides: Floats) -> Weights:
    """Weights whose first strides repeat these, up to `MEMORISED` of them."""
    jax_setup.configure()
    strides = strides[:MEMORISED]
    mean, spread, padding = strides.mean(), strides.std(), (0, MEMORISED - len(strides))
    target = np.pad((strides - mean) / spread, padding).astype(np.float32)
    share = np.pad(np.full(len(strides), 1 / len(strides), np.float32), padding)
    fitted = single_precision(_descend(start, target, share))
    in_seconds = fitted._replace(readout=fitted.readout * spread, readout_bias=fitted.readout_bias * spread + mean)
    return single_precision(in_seconds)


@jax.jit
def _descend(start: Weights, target: jax.Array, share: jax.Array) -> Weights:
    rates = Weights(*(_SLOWED.get(name, 1.0) for name in Weights._fields))
    # Decay keeps the pathways smooth, so that the variance holds after the memorised strides have run out.
    optimiser = optax.adamw(
        optax.cosine_decay_schedule(_RATE, _STEPS, 0.01),
        b2=0.99,
        weight_decay=_DECAY,
        mask=Weights(*(name in SIGNS for name in Weights._fields)),
    )

    def loss(weights: Weights) -> jax.Array:
        return share @ (run(weights, MEMORISED)[0] - target) ** 2

    def step(_: int, carried: tuple[Weights, optax.OptState]) -> tuple[Weights, optax.OptState]:
        weights, state = carried
        updates, state = optimiser.update(jax.grad(loss)(weights), state, weights)
        weights = jax.tree.map(lambda part, update, rate: part + rate * update, weights, updates, rates)
        signed = {name: sign * jnp.maximum(sign * getattr(weights, name), 0) for name, sign in SIGNS.items()}
        return weights._replace(**signed), state

    return jax.lax.fori_loop(0, _STEPS, step, (start, optimiser.init(start)))[0]
