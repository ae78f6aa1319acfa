"""A decision tree of depth three or less, in words, whose leaves each hold ten patients or more."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.disclosure import are_enough
from titra.data.encoding import Encoder
from titra.data.names import Label
from titra.data.trajectories import Trajectories
from titra.evaluation.cuts import AT_MOST, rounded, written

_DEPTH, _SMALLEST_LEAF = 3, 0.02
ROWS_TO_IMITATE = 5_000


class _Cut(NamedTuple):
    feature: int
    threshold: float
    missing_above: bool

    def above(self, x: Floats) -> Flags:
        column = x[:, self.feature]
        return np.where(np.isnan(column), self.missing_above, column > np.float32(self.threshold))


@dataclass(frozen=True, eq=False)
class Node:
    """`liking` is the mean probability of each choice among the node's rows."""

    liking: Floats
    cut: _Cut | None = None
    sides: tuple["Node", ...] = ()

    def likings(self, x: Floats) -> Floats:
        if self.cut is None:
            return self.liking[None]
        return np.where(self.cut.above(x)[:, None], self.sides[1].likings(x), self.sides[0].likings(x))


def imitate(x: Floats, probabilities: Floats, patient: Integers) -> Node:
    if not np.ptp(probabilities, axis=0).any():
        return Node(probabilities[0])
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_depth=_DEPTH, min_samples_leaf=_SMALLEST_LEAF, random_state=0)
    grown = tree.fit(x, probabilities).tree_

    def node(at: int, rows: Flags) -> Node:
        leaf, children = Node(probabilities[rows].mean(axis=0)), (grown.children_left[at], grown.children_right[at])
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
        return leaf if agree else Node(leaf.liking, cut, (low, high))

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


def described(
    node: Node, x: Floats, rows: Flags, features: list[tuple[str, str | None]], actions: tuple[Label, ...]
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
    return {"branches": [{"when": when} | described(side, x, own, features, actions) for when, side, own in sides]}


def columns_in_words(data: Trajectories) -> tuple[Floats, list[tuple[str, str | None]]]:
    """The encoded columns that can be put in words, and each one's column and level."""
    encoder = Encoder.fit(data)
    features = _features(encoder)
    x = encoder.encode_all(data)[:, list(features)] if features else np.zeros((len(data), 1), np.float32)
    return x, list(features.values())
