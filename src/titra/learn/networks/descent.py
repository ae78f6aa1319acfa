"""What every network learner's gradient step shares: the optimiser, and a target network that trails the critic."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from titra.learn.networks.replay import Batch, Replay
from titra.learn.networks.training import product
from titra.learn.rules.network import Layers, forward

_SURPRISE_RATE = 0.002
_DIRECTIONS = {"adam": optax.scale_by_adam(), "sgd": optax.identity()}


class State(NamedTuple):
    """`surprise` is a running mean of the squared temporal-difference error. No value lies outside `bounds`."""

    networks: Any
    target: Any
    moments: Any
    surprise: Any
    restraint: Any
    bounds: Any
    table_rows: Any

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(weights).all() for weights in jax.tree.leaves(self.networks))


class Rows(NamedTuple):
    """A batch as [inputs, rows] and [actions, rows]. `taken` is one-hot."""

    inputs: Any
    later: Any
    allowed: Any
    later_allowed: Any
    taken: Any
    reward: Any
    discount: Any

    @classmethod
    def of(cls, batch: Batch) -> "Rows":
        (inputs, later), (allowed, later_allowed) = (
            (half.T for half in jnp.split(both, 2)) for both in (batch.inputs, batch.allowed)
        )
        taken = jax.nn.one_hot(batch.action, len(allowed), axis=0)
        return cls(inputs, later, allowed, later_allowed, taken, batch.reward, batch.discount)

    def targets(self, onward: Any, bounds: Any) -> Any:
        return self.reward + self.discount * jnp.clip(onward, *bounds)


def only(allowed: Any, scores: Any) -> Any:
    # Not minus infinity, which a probability of zero would turn into NaN.
    return jnp.where(allowed, scores, -1e9)


def log_policy(layers: Layers, inputs: Any, allowed: Any) -> Any:
    return jax.nn.log_softmax(only(allowed, forward(layers, inputs, product)), axis=0)


def expectation(chances: Any, values: Any) -> Any:
    return jnp.sum(chances * values, axis=0)


@dataclass(frozen=True)
class Descent(ABC):
    """An Algorithm for networks that include a `critic`. Adam's rate falls linearly to zero."""

    optimizer: str
    learning_rate: float
    target_rate: float

    @abstractmethod
    def losses(self, networks: Any, state: State, rows: Rows, progress: Any) -> tuple[Any, Any]:
        """Each row's loss and temporal-difference error. The gradient is taken in `networks`, and not in `state`."""

    def start(self, networks: Any, restraint: float, replay: Replay) -> State:
        shapes = jax.eval_shape(_DIRECTIONS[self.optimizer].init, networks)
        moments = jax.tree.map(lambda it: np.zeros(it.shape, it.dtype), shapes)
        numbers = (np.array(it, "f") for it in (1, restraint, replay.bounds, len(replay.action)))
        return State(networks, networks.critic, moments, *numbers)

    def update(self, state: State, batch: Batch, progress: Any) -> State:
        def means(networks: Any) -> tuple[Any, Any]:
            loss, error = self.losses(networks, state, Rows.of(batch), progress)
            return jnp.mean(loss), jnp.mean(error**2)

        gradients, surprise = jax.grad(means, has_aux=True)(state.networks)
        direction, moments = _DIRECTIONS[self.optimizer].update(gradients, state.moments)
        rate = self.learning_rate * (1 - progress if self.optimizer == "adam" else 1)
        networks = jax.tree.map(lambda weights, way: weights - rate * way, state.networks, direction)
        return state._replace(
            networks=networks,
            target=optax.incremental_update(networks.critic, state.target, self.target_rate),
            moments=moments,
            surprise=optax.incremental_update(surprise, state.surprise, _SURPRISE_RATE),
        )
