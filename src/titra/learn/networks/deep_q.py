"""Conservative (Kumar et al. 2020) and batch-constrained (Fujimoto et al. 2019) Q-learning, for discrete actions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from titra.errors import SettingError
from titra.learn.networks.network_learner import NetworkLearner, layer_sizes
from titra.learn.rules.network import Greedy, Scaler, new_layers

if TYPE_CHECKING:
    from titra.learn.networks.deep_q_step import Networks
    from titra.learn.networks.descent import Descent

_MOST_CONSERVATISM = 1_000


@dataclass(frozen=True, kw_only=True)
class _QLearner(NetworkLearner):
    hidden: int | Sequence[int] = 32
    steps: int = 5_000
    batch_size: int = 128

    @property
    def _optimiser(self) -> tuple[str, float, float]:
        return "adam", float(self.learning_rate or 0.003), float(self.target_rate)

    def drawn(self, inputs: int, actions: int, rng: np.random.Generator) -> "Networks":
        from titra.learn.networks.deep_q_step import Networks

        return Networks(new_layers((inputs, *layer_sizes(self.hidden), 1 + actions), rng))

    def rule(self, scaler: Scaler, networks: "Networks") -> Greedy:
        from titra.learn.networks.deep_q_step import action_values

        return Greedy(scaler, action_values(networks.critic))


@dataclass(frozen=True, kw_only=True)
class ConservativeQ(_QLearner):
    """Conservative Q-learning (CQL; Kumar et al. 2020), which lowers Q of the actions that clinicians seldom take.

    Its `fit` returns a `Policy` that takes the action of the highest Q.

    Parameters
    ----------
    discount, seed, history, require
        As for `FittedQ`.
    hidden, steps, batch_size, target_rate, supported
        As for `SupervisedActorCritic`.
    learning_rate : float, optional
        Adam's first rate. The default is 0.003.
    conservatism : float
        The weight of the penalty. At 0 this is double Q-learning, and at 1,000 the policy takes about the clinicians'
        likeliest action. Values are in standard deviations of the returns, so it means the same at any scale of reward.
    """

    method: ClassVar[str] = "cql"
    restraint: ClassVar[str] = "conservatism"

    conservatism: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.conservatism <= _MOST_CONSERVATISM:
            raise SettingError(f"conservatism is a weight from 0 to {_MOST_CONSERVATISM:,}, not {self.conservatism}.")

    def descent(self) -> "Descent":
        from titra.learn.networks.deep_q_step import ConservativeStep

        return ConservativeStep(*self._optimiser)


@dataclass(frozen=True, kw_only=True)
class BatchConstrainedQ(_QLearner):
    """Batch-constrained Q-learning (BCQ; Fujimoto et al. 2019), which rules out actions that clinicians seldom take.

    A second network imitates the clinicians. Its `fit` returns a `Policy` that takes the best action that is left.

    Parameters
    ----------
    discount, seed, history, require
        As for `FittedQ`.
    hidden, steps, batch_size, learning_rate, target_rate, supported
        As for `ConservativeQ`.
    threshold : float
        An action counts, in targets and in advice, if it is at least this many times as likely as the clinicians'
        likeliest one. At 0 this is double Q-learning, and at 1 only that likeliest action is left.
    """

    method: ClassVar[str] = "bcq"
    restraint: ClassVar[str] = "threshold"

    threshold: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.threshold <= 1:
            raise SettingError(f"threshold is a ratio from 0 to 1, not {self.threshold}.")

    def descent(self) -> "Descent":
        from titra.learn.networks.deep_q_step import ConstrainedStep

        return ConstrainedStep(*self._optimiser)

    def drawn(self, inputs: int, actions: int, rng: np.random.Generator) -> "Networks":
        # From a generator of its own, so that the critic starts from the weights, and sees the batches, of CQL's.
        imitation = new_layers((inputs, *layer_sizes(self.hidden), actions), rng.spawn(1)[0])
        return super().drawn(inputs, actions, rng)._replace(imitation=imitation)

    def rule(self, scaler: Scaler, networks: "Networks") -> Greedy:
        return Greedy(scaler, super().rule(scaler, networks).values, networks.imitation, float(self.threshold))
