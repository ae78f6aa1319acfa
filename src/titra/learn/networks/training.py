"""The compiled training loop that every network learner shares.

Batches are drawn outside it, some hundreds of steps at a time. So its shapes never depend on the number of rows,
one compilation serves every fold, and the table is not copied.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Protocol

import jax
import numpy as np

from titra.arrays import Floats, Integers
from titra.learn.networks import jax_setup
from titra.parallel import stop_if_interrupted
from titra.progress import stage

_BYTES_AT_ONCE = 1 << 22

jax_setup.configure()


class Algorithm(Protocol):
    """Hashable settings. Whatever may differ between runs without recompiling belongs in the state."""

    def update(self, state: Any, batch: Any, progress: Any) -> Any:
        """The state after one gradient step. `progress` runs from 0 towards 1."""


class Source(Protocol):
    """Where batches come from."""

    @property
    def row_bytes(self) -> int: ...

    def draw(self, uniform: Floats) -> Integers:
        """A random row for each number from 0 to 1."""

    def batch(self, rows: Integers) -> Any:
        """A named tuple of arrays, one of them `action`, whose first axes are all but the last of `rows`."""


@jax.custom_vjp
def product(weights: Any, x: Any) -> Any:
    """`weights @ x`. Its gradient avoids `weights.T @ error`, which XLA computes four times slower on a CPU."""
    return weights @ x


def _product_gradient(given: tuple[Any, Any], error: Any) -> tuple[Any, Any]:
    weights, x = given
    # Transpose whichever is smaller. The barriers keep the compiler from folding that back into the product.
    keep = jax.lax.optimization_barrier
    by_x = keep(weights.T) @ error if weights.size < error.size + x.size else keep(keep(error.T) @ weights).T
    return error @ x.T, by_x


product.defvjp(lambda weights, x: (weights @ x, (weights, x)), _product_gradient)


@partial(jax.jit, static_argnums=0, compiler_options=jax_setup.in_one_thread())
def _advance(algorithm: Algorithm, states: Any, batches: Any, done: int, count: int, steps: int) -> Any:
    def run(state: Any, own: Any) -> Any:
        def step(at: Any, state: Any) -> Any:
            return algorithm.update(state, jax.tree.map(lambda part: part[at], own), (done + at) / steps)

        return jax.lax.fori_loop(0, count, step, state)

    if len(batches.action) > 1:
        return jax.vmap(run)(states, batches)
    # A lone run is spared the batched products, which are slower than plain ones.
    return jax.lax.map(lambda it: run(*it), (states, batches))


def train(
    algorithm: Algorithm,
    states: Sequence[Any],
    rngs: Sequence[np.random.Generator],
    source: Source,
    batch_size: int,
    checkpoints: Sequence[int],
) -> Iterator[list[Any]]:
    """Train a run from each of the `states` together, and yield their states at each of the rising `checkpoints`."""
    stacked, done, steps = jax.tree.map(lambda *parts: np.stack(parts), *states), 0, checkpoints[-1]
    most = int(np.clip(_BYTES_AT_ONCE // (source.row_bytes * batch_size * len(states)), 1, 500))
    with stage("Training the networks", len(checkpoints)) as advance:
        for checkpoint in checkpoints:
            while count := min(most, checkpoint - done):
                stop_if_interrupted()
                rows = np.zeros((len(rngs), most, batch_size), np.intp)
                for own, rng in zip(rows, rngs, strict=True):
                    own[:count] = source.draw(rng.random((count, batch_size)))
                batches = source.batch(rows)
                # On a GPU calls return at once. Without a wait, all the training's batches would queue up in memory.
                with jax_setup.single_precision():
                    stacked = _advance(algorithm, jax.block_until_ready(stacked), batches, done, count, steps)
                done += count
            leaves, structure = jax.tree.flatten(jax.device_get(stacked))
            yield [jax.tree.unflatten(structure, parts) for parts in zip(*leaves, strict=True)]
            advance()
