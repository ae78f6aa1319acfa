"""One gradient step of conservative and of batch-constrained Q-learning. Arrays are [actions, rows]."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from titra.learn.networks.descent import Descent, Rows, State, expectation, log_policy, only
from titra.learn.networks.training import product
from titra.learn.rules.network import Layers, forward


class Networks(NamedTuple):
    """The critic's first output is the state's value, and the others are what each action adds (Wang et al. 2016).

    So every row teaches the prognosis, and a rare action need not learn it from its own few.
    """

    critic: Layers
    imitation: Layers = ()


def action_values(critic: Layers) -> Layers:
    """The same critic as a plain network, with Q of each action as its outputs."""
    *hidden, (weights, bias) = critic
    return [*hidden, (weights[:1] + weights[1:], bias[:1] + bias[1:])]


def _q(critic: Layers, inputs: Any) -> Any:
    return forward(action_values(critic), inputs, product)


def double_q_error(q: Any, state: State, rows: Rows, eligible: Any) -> Any:
    """The critic chooses among the `eligible` next actions, and the target network values its choice."""
    scores = only(eligible, _q(state.networks.critic, rows.later))
    best = scores == scores.max(axis=0)
    onward = jnp.max(only(best, _q(state.target, rows.later)), axis=0)
    return rows.targets(onward, state.bounds) - expectation(rows.taken, q)


@dataclass(frozen=True)
class ConservativeStep(Descent):
    def losses(self, networks: Networks, state: State, rows: Rows, progress: Any) -> tuple[Any, Any]:
        q = _q(networks.critic, rows.inputs)
        error = double_q_error(q, state, rows, rows.later_allowed)
        # log sum exp Q - Q(logged action)
        penalty = -expectation(rows.taken, jax.nn.log_softmax(only(rows.allowed, q), axis=0))
        return error**2 / 2 + state.restraint * penalty, error


@dataclass(frozen=True)
class ConstrainedStep(Descent):
    def losses(self, networks: Networks, state: State, rows: Rows, progress: Any) -> tuple[Any, Any]:
        logits = only(rows.later_allowed, forward(state.networks.imitation, rows.later, product))
        eligible = rows.later_allowed & (logits - logits.max(axis=0) >= jnp.log(state.restraint))
        error = double_q_error(_q(networks.critic, rows.inputs), state, rows, eligible)
        imitation_loss = -expectation(rows.taken, log_policy(networks.imitation, rows.inputs, rows.allowed))
        # A standard normal prior. Without it, a small table's chance runs of one action would ban the others.
        prior = sum(jnp.sum(weights**2) for weights, _ in networks.imitation) / (2 * state.table_rows)
        return error**2 / 2 + imitation_loss + prior, error
