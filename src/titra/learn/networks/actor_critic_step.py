"""One gradient step of the supervised actor-critic (Yu, Ren and Dong 2020). Arrays are [actions, rows]."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from titra.learn.networks.descent import Descent, Rows, State, expectation, log_policy
from titra.learn.networks.training import product
from titra.learn.rules.network import Critic, Layers

# A softmax that settles before the critic has learned cannot move again, so entropy pays during the first half.
_ENTROPY = 0.5
_NEGLIGIBLE = 1e-6


class Networks(NamedTuple):
    actor: Layers
    critic: Critic
    supervisor: Layers


def advantage_push(chances: Any, gains: Any) -> Any:
    """The policy gradient over all actions, as a weight on each log-probability: pi(a) (Q(a) - V)."""
    return chances * (gains - expectation(chances, gains))


@dataclass(frozen=True)
class Step(Descent):
    signal: str

    def losses(self, networks: Networks, state: State, rows: Rows, progress: Any) -> tuple[Any, Any]:
        """No gradient crosses from one of the three networks to another, so the sum of their losses trains them all."""
        later_chances = jnp.exp(log_policy(state.networks.actor, rows.later, rows.later_allowed))
        onward = expectation(later_chances, state.target.values(state.target.trunk(rows.later, product)))
        target = rows.targets(onward, state.bounds)
        trunk = networks.critic.trunk(rows.inputs, product)
        critic_loss = (networks.critic.value(trunk, rows.taken) - target) ** 2 / 2

        log_usual = log_policy(networks.supervisor, rows.inputs, rows.allowed)
        supervisor_loss = -expectation(rows.taken, log_usual)

        log_chances = log_policy(networks.actor, rows.inputs, rows.allowed)
        chances, scale = jnp.exp(log_chances), jax.lax.rsqrt(state.surprise + 1e-12)
        q = networks.critic.values(trunk)
        error = target - expectation(chances, q)
        if self.signal == "td":
            # A negative error would lower a log-probability for ever, until the weights overflow.
            push = rows.taken * error * scale * ((error > 0) | (chances > _NEGLIGIBLE))
        else:
            push = advantage_push(chances, q * scale - _ENTROPY * jnp.maximum(1 - 2 * progress, 0) * log_chances)
        # The gradient of (1 - w) J_RL - w J_SL, where J_SL is the cross-entropy from the supervisor's output.
        weights = (1 - state.restraint) * push + state.restraint * jnp.exp(log_usual)
        actor_loss = -expectation(stop_gradient(weights), log_chances)
        return critic_loss + supervisor_loss + actor_loss, error
