"""A policy as a decision tree of depth three or less, which is then evaluated as a policy of its own."""

from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from titra.arrays import Flags, Floats
from titra.data.actions import one_hot, positions
from titra.data.trajectories import Trajectories
from titra.evaluation.intervals import Interval
from titra.evaluation.scoring import Scorer, Verdict, verdict
from titra.evaluation.small_tree import ROWS_TO_IMITATE, Node, columns_in_words, described, imitate
from titra.evaluation.target import Asker, Target
from titra.learn.policies.policy import Policy
from titra.learn.rules.deferring import Decisions


class ShortRule(TypedDict):
    """A decision tree of depth three or less that imitates the policy. It is a dictionary with these keys.

    Attributes
    ----------
    tree : dict
        A node has `branches`, each with the condition `when` it is taken. A leaf has an `action`, which is None for
        deferring, its `share` of the rows, and its `agreement` with the policy.
    require : str or None
        The requirement that it keeps to.
    verdict, value, gain, reason
        As for a `Result`, of the tree as a policy of its own.
    """

    tree: dict[str, Any]
    require: str | None
    verdict: Verdict
    value: Interval | None
    gain: Interval | None
    reason: str | None


def _choices(probabilities: Floats, defers: Flags) -> Floats:
    return np.column_stack([probabilities * ~defers[:, None], defers])


def _advice(root: Node, x: Floats, possible: Flags) -> Decisions:
    """The leaf's choice, or where that is not `possible`, the next best liked. The last choice is to defer."""
    choice, actions = np.where(possible, root.likings(x), -1).argmax(axis=1), possible.shape[1] - 1
    return Decisions(one_hot(choice, actions).astype(float), choice == actions)


def _possible(data: Trajectories, target: Target, policy: Policy | None) -> Flags:
    """Each action, and then deferring, which a requirement forbids wherever it rules an action out."""
    possible = np.column_stack([target.allowed, np.ones(len(data), bool)])
    if policy and policy.requirement:
        columns = positions(policy.actions, target.actions)
        actions, bound, stuck = policy.requirement.within(policy.encoder.encode_all(data), target.allowed[:, columns])
        possible[:], possible[:, columns], possible[:, -1] = False, actions & ~stuck[:, None], ~bound
    return possible


def _as_tree(data: Trajectories, target: Target, policy: Policy | None, seed: int) -> tuple[dict[str, Any], Target]:
    """The tree to show, and the target that follows each part's tree."""
    (x, features), possible = columns_in_words(data), _possible(data, target, policy)
    part, scheduled = np.zeros(len(data)) if target.part is None else target.part, target.since_decision == 0
    order = np.random.default_rng(seed).permutation(len(data))

    fresh = Decisions(np.zeros(target.allowed.shape), np.zeros(len(data), bool))
    for own in (part == it for it in np.unique(part)):
        rows = order[(scheduled & own)[order]][:ROWS_TO_IMITATE]
        root = imitate(x[rows], _choices(target.probabilities[rows], target.defers[rows]), data.row_patient[rows])
        fresh.probabilities[own], fresh.defers[own] = _advice(root, x[own], possible[own])
    if policy and target.part is not None:
        rows = order[data.step[order] % policy.hold == 0][:ROWS_TO_IMITATE]
        asked = np.bincount(data.episode[rows], minlength=data.episodes) > 0
        advice = Asker(data.select(asked)).advice(policy, target.actions)
        root = imitate(x[rows], _choices(*advice)[np.cumsum(asked[data.episode])[rows] - 1], data.row_patient[rows])
    following = replace(Target.of(data, target.actions, fresh, scheduled), part=target.part, spread=target.spread)
    return described(root, x, np.ones(len(data), bool), features, target.actions), following


def short_rule(scorer: Scorer, policy: Policy | None, seed: int) -> ShortRule:
    """The tree that imitates the policy, and its score.

    In a study the tree shown imitates the saved `policy`, and the score is that of the trees of the folds' policies.
    """
    tree, following = _as_tree(scorer.data, scorer.target, policy, seed)
    value, gain, reason = scorer.roughly(following).result
    required = policy.requirement.text if policy and policy.requirement else None
    return ShortRule(tree=tree, require=required, verdict=verdict(gain), value=value, gain=gain, reason=reason)
