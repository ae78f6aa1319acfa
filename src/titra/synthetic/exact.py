"""Exact values on finitely many states. Leading axes broadcast, so many processes or policies are solved at once."""

import numpy as np

from titra.arrays import Flags, Floats


def moves_of(onward: Floats, reward: Floats) -> Floats:
    """Each action's Bellman step as one matrix that acts on (values, 1), so that holding it is a matrix power.

    `onward` is the discounted chance of each next state, [..., action, state, next], and `reward` [..., action, state].
    """
    states = onward.shape[-1]
    moves = np.zeros((*onward.shape[:-2], states + 1, states + 1))
    moves[..., :-1, :-1], moves[..., :-1, -1], moves[..., -1, -1] = onward, reward, 1
    return moves


def state_values(moves: Floats, policy: Floats, hold: int = 1, usual: Floats | None = None) -> Floats:
    """[..., state], for probabilities [..., state, action] that are drawn from once in `hold` rows.

    What they lack of 1 is the chance of following `usual` care for those rows.
    """

    def mixed(chances: Floats, each: Floats) -> Floats:
        return np.einsum("...sa,...asn->...sn", chances, each[..., :-1, :])

    step = mixed(policy, np.linalg.matrix_power(moves, hold))
    if usual is not None:
        deferred = np.concatenate([mixed(usual, moves), moves[..., 0, -1:, :]], axis=-2)
        step = step + (1 - policy.sum(axis=-1, keepdims=True)) * np.linalg.matrix_power(deferred, hold)[..., :-1, :]
    return np.linalg.solve(np.eye(step.shape[-2]) - step[..., :-1], step[..., -1:])[..., 0]


def best_policy(moves: Floats, allowed: Flags | bool = True) -> Floats:
    """[..., state, action], by policy iteration. Every policy must end its episodes, or be discounted."""
    worth, choice = np.swapaxes(moves[..., :-1, -1], -1, -2), np.eye(moves.shape[-3])
    policy = choice[np.where(allowed, worth, -np.inf).argmax(axis=-1)]
    while True:
        ahead = worth + np.einsum("...asn,...n->...sa", moves[..., :-1, :-1], state_values(moves, policy))
        # The margin keeps rounding from swapping equal actions for ever.
        better = choice[np.where(allowed, ahead + 1e-10 * policy, -np.inf).argmax(axis=-1)]
        if np.array_equal(better, policy):
            return policy
        policy = better
