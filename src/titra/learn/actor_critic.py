"""The supervised and the plain actor-critic (Yu, Ren and Dong 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from titra.errors import SettingError
from titra.learn.network import Actor, Critic, Scaler, new_layers
from titra.learn.network_learner import NetworkLearner, layer_sizes

if TYPE_CHECKING:
    from titra.learn.actor_critic_step import Networks, Step

_LEARNING_RATES = {"adam": 0.01, "sgd": 0.02}


@dataclass(frozen=True, kw_only=True)
class SupervisedActorCritic(NetworkLearner):
    """Settings for the supervised actor-critic. `fit` returns a Policy.

    The actor follows the critic with the weight 1 - `supervision`, and with the rest a supervisor that learns the
    clinicians' actions. `hidden` gives the units of the actor and the critic, as a number or one for each layer.
    The paper's update is `optimizer="sgd"` with `signal="td"`, the logged action's temporal-difference error, which
    favours whatever clinicians do often. The default weighs every action by the critic's advantage.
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
        from titra.learn.actor_critic_step import Step

        rate = self.learning_rate or _LEARNING_RATES[self.optimizer]
        return Step(self.optimizer, float(rate), float(self.target_rate), self.signal)

    def drawn(self, inputs: int, actions: int, rng: np.random.Generator) -> "Networks":
        from titra.learn.actor_critic_step import Networks

        hidden, taught = layer_sizes(self.hidden), layer_sizes(self.supervisor_hidden)
        actor, supervisor = (new_layers((inputs, *sizes, actions), rng) for sizes in (hidden, taught))
        of_action = rng.normal(0, 0.5, (actions, hidden[-1])).astype(np.float32)
        return Networks(actor, Critic(new_layers((inputs, *hidden, 1), rng), of_action), supervisor)

    def rule(self, scaler: Scaler, networks: "Networks") -> Actor:
        return Actor(scaler, networks.actor, np.arange(len(networks.critic.action)))


@dataclass(frozen=True, kw_only=True)
class ActorCritic(SupervisedActorCritic):
    """The same with no supervision: nothing keeps the actor near what clinicians did."""

    method: ClassVar[str] = "actor-critic"

    supervision: float = field(default=0.0, init=False)
