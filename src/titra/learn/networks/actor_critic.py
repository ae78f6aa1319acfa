"""The supervised and the plain actor-critic (Yu, Ren and Dong 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from titra.errors import SettingError
from titra.learn.networks.network_learner import NetworkLearner, layer_sizes
from titra.learn.rules.network import Actor, Critic, Scaler, new_layers

if TYPE_CHECKING:
    from titra.learn.networks.actor_critic_step import Networks, Step

_LEARNING_RATES = {"adam": 0.01, "sgd": 0.02}


@dataclass(frozen=True, kw_only=True)
class SupervisedActorCritic(NetworkLearner):
    """An actor-critic whose actor is also pulled towards the clinicians' probabilities (Yu, Ren and Dong 2020).

    Its `fit` returns a `Policy` that gives each action a probability.

    Parameters
    ----------
    discount, seed, history, require
        As for `FittedQ`.
    hidden : int or sequence of int
        The hidden units of the actor and of the critic: one number, or one for each of up to 8 layers of 2,048.
    steps : int
        Gradient steps.
    batch_size : int
        The rows in each step.
    learning_rate : float, optional
        The default is 0.01 with Adam, and 0.02 with SGD.
    target_rate : float
        How far the target network moves towards the critic in a step.
    supported : bool
        Whether to choose only among the actions that clinicians take often enough. A default study sets it.
    supervision : float
        The weight of the clinicians against the critic, from 0 to 1. At 1 the policy is a clone.
    supervisor_hidden : int or sequence of int
        The hidden units of the network that learns the clinicians' actions. Raise it if a clone misses what they do.
    optimizer : {"adam", "sgd"}
        The paper's is "sgd".
    signal : {"advantage", "td"}
        What the actor follows. The default weighs every action by the critic's advantage. The paper's is "td", the
        logged action's temporal-difference error, which favours whatever clinicians do often.
    """

    method: ClassVar[str] = "supervised-actor-critic"
    restraint: ClassVar[str] = "supervision"

    supervision: float = 0.5
    supervisor_hidden: int | Sequence[int] = 9
    optimizer: Literal["adam", "sgd"] = "adam"
    signal: Literal["advantage", "td"] = "advantage"

    def __post_init__(self) -> None:
        super().__post_init__()
        layer_sizes(self.supervisor_hidden, "supervisor_hidden")
        if not 0 <= self.supervision <= 1:
            raise SettingError(f"supervision is a weight from 0 to 1, not {self.supervision}.")
        if self.optimizer not in _LEARNING_RATES:
            raise SettingError(f"optimizer must be 'adam' or 'sgd', not {self.optimizer!r}.")
        if self.signal not in ("advantage", "td"):
            raise SettingError(f"signal must be 'advantage' or 'td', not {self.signal!r}.")

    def descent(self) -> "Step":
        from titra.learn.networks.actor_critic_step import Step

        rate = self.learning_rate or _LEARNING_RATES[self.optimizer]
        return Step(self.optimizer, float(rate), float(self.target_rate), self.signal)

    def drawn(self, inputs: int, actions: int, rng: np.random.Generator) -> "Networks":
        from titra.learn.networks.actor_critic_step import Networks

        hidden, taught = layer_sizes(self.hidden), layer_sizes(self.supervisor_hidden)
        actor, supervisor = (new_layers((inputs, *sizes, actions), rng) for sizes in (hidden, taught))
        of_action = rng.normal(0, 0.5, (actions, hidden[-1])).astype(np.float32)
        return Networks(actor, Critic(new_layers((inputs, *hidden, 1), rng), of_action), supervisor)

    def rule(self, scaler: Scaler, networks: "Networks") -> Actor:
        return Actor(scaler, networks.actor, np.arange(len(networks.critic.action)))


@dataclass(frozen=True, kw_only=True)
class ActorCritic(SupervisedActorCritic):
    """The actor-critic with no supervision. Nothing keeps it near the data, so its verdict is often `unsupported`.

    Parameters
    ----------
    discount, seed, history, require
        As for `FittedQ`.
    hidden, steps, batch_size, learning_rate, target_rate, supported, supervisor_hidden, optimizer, signal
        As for `SupervisedActorCritic`.
    """

    method: ClassVar[str] = "actor-critic"

    supervision: float = field(default=0.0, init=False)
