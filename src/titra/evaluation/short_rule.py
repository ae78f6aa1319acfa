"""A policy as a decision tree of depth three or less, which is then evaluated as a policy of its own."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import one_hot
from titra.data.disclosure import are_enough
from titra.data.encoding import Encoder
from titra.data.names import Label
from titra.data.trajectories import Trajectories
from titra.evaluation.cuts import AT_MOST, rounded, written
from titra.evaluation.scoring import Scorer, verdict
from titra.evaluation.target import Asker, Target
from titra.learn.deferring import Decisions
from titra.learn.policy import Policy

_DEPTH, _MOST_ROWS, _SMALLEST_LEAF = 3, 10_000, 0.02


class _Cut(NamedTuple):
    feature: int
    threshold: float
    missing_above: bool

    def above(self, x: Floats) -> Flags:
        column = x[:, self.feature]
        return np.where(np.isnan(column), self.missing_above, column > np.float32(self.threshold))


@dataclass(frozen=True, eq=False)
class _Node:
    """`liking` is the policy's mean probability of each action among the node's rows, and last of deferring."""

    liking: Floats
    cut: _Cut | None = None
    sides: tuple["_Node", ...] = ()

    def likings(self, x: Floats) -> Floats:
        if self.cut is None:
            return self.liking[None]
        return np.where(self.cut.above(x)[:, None], self.sides[1].likings(x), self.sides[0].likings(x))

    def advice(self, x: Floats, allowed: Flags) -> Decisions:
        """The leaf's choice, or where that is impossible, the next best liked."""
        choice = np.where(np.column_stack([allowed, np.ones(len(x), bool)]), self.likings(x), -1).argmax(axis=1)
        return Decisions(one_hot(choice, allowed.shape[1]).astype(float), choice == allowed.shape[1])


def _choices(probabilities: Floats, defers: Flags) -> Floats:
    return np.column_stack([probabilities * ~defers[:, None], defers])


def _imitate(x: Floats, probabilities: Floats, patient: Integers) -> _Node:
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_depth=_DEPTH, min_samples_leaf=_SMALLEST_LEAF, random_state=0)
    grown = tree.fit(x, probabilities).tree_

    def node(at: int, rows: Flags) -> _Node:
        leaf, children = _Node(probabilities[rows].mean(axis=0)), (grown.children_left[at], grown.children_right[at])
        if children[0] < 0:
            return leaf
        feature = int(grown.feature[at])
        cut = _Cut(feature, rounded(grown.threshold[at], x[rows, feature]), not grown.missing_go_to_left[at])
        parts = rows & ~cut.above(x), rows & cut.above(x)
        # A threshold lies between two values, so each side needs patients whose value is known.
        known = ~np.isnan(x[:, feature]) | np.isinf(cut.threshold)
        if not all(are_enough(patient[part & known]) for part in parts):
            return leaf
        low, high = map(node, children, parts)
        agree = not (low.sides or high.sides) and low.liking.argmax() == high.liking.argmax()
        return leaf if agree else _Node(leaf.liking, cut, (low, high))

    return node(0, np.ones(len(x), bool))


def _features(encoder: Encoder) -> dict[int, tuple[str, str | None]]:
    """The column and level of each feature that can be put in words. A ranked code of many levels cannot."""
    named: dict[int, tuple[str, str | None]] = {encoder.width - 1: ("step number", None)} if encoder.step else {}
    for column, span in zip(encoder.columns, encoder.spans, strict=True):
        levels = (None,) if column.levels is None else column.levels
        if len(levels) == column.width:
            named |= {span.start + at: (column.name, level) for at, level in enumerate(levels)}
    return dict(sorted(named.items()))


def _conditions(cut: _Cut, name: str, level: str | None, gappy: bool) -> list[str]:
    """The words for the low side and the high side."""
    if np.isinf(cut.threshold):
        return [f"{name} is known", f"{name} is missing"]
    number = written(cut.threshold)
    sides = [f"{AT_MOST} {number}", f"> {number}"] if level is None else [f"is not {level}", f"is {level}"]
    return [f"{name} {it}{' or missing' * (gappy and high == cut.missing_above)}" for high, it in enumerate(sides)]


def _described(
    node: _Node, x: Floats, rows: Flags, features: list[tuple[str, str | None]], actions: tuple[Label, ...]
) -> dict[str, Any]:
    if node.cut is None:
        best = int(node.liking.argmax())
        return {
            "action": str(actions[best]) if best < len(actions) else None,
            "share": rows.mean(),
            "agreement": node.liking[best],
        }
    above, (name, level) = node.cut.above(x), features[node.cut.feature]
    words = _conditions(node.cut, name, level, bool(np.isnan(x[:, node.cut.feature]).any()))
    sides = zip(words, node.sides, (rows & ~above, rows & above), strict=True)
    return {"branches": [{"when": when} | _described(side, x, own, features, actions) for when, side, own in sides]}


def _as_tree(data: Trajectories, target: Target, policy: Policy | None, seed: int) -> tuple[dict[str, Any], Target]:
    """The tree to show, and the target that follows each part's tree."""
    encoder = Encoder.fit(data)
    features = _features(encoder)
    x = encoder.encode_all(data)[:, list(features)] if features else np.zeros((len(data), 1), np.float32)
    part, scheduled = np.zeros(len(data)) if target.part is None else target.part, target.since_decision == 0
    order = np.random.default_rng(seed).permutation(len(data))

    fresh = Decisions(np.zeros(target.allowed.shape), np.zeros(len(data), bool))
    for own in (part == it for it in np.unique(part)):
        rows = order[(scheduled & own)[order]][:_MOST_ROWS]
        root = _imitate(x[rows], _choices(target.probabilities[rows], target.defers[rows]), data.row_patient[rows])
        fresh.probabilities[own], fresh.defers[own] = root.advice(x[own], target.allowed[own])
    if policy and target.part is not None:
        rows = order[data.step[order] % policy.hold == 0][:_MOST_ROWS]
        asked = np.bincount(data.episode[rows], minlength=data.episodes) > 0
        advice = Asker(data.select(asked)).advice(policy, target.actions)
        root = _imitate(x[rows], _choices(*advice)[np.cumsum(asked[data.episode])[rows] - 1], data.row_patient[rows])
    following = replace(Target.of(data, target.actions, fresh, scheduled), part=target.part, spread=target.spread)
    return _described(root, x, np.ones(len(data), bool), list(features.values()), target.actions), following


def short_rule(scorer: Scorer, policy: Policy | None, seed: int) -> dict[str, Any]:
    """The tree that imitates the policy, and its score.

    In a study the tree shown imitates the saved `policy`, and the score is that of the trees of the folds' policies.
    """
    tree, following = _as_tree(scorer.data, scorer.target, policy, seed)
    score = scorer.beside(following).result
    return {"tree": tree, "verdict": verdict(score.gain)} | score._asdict()
