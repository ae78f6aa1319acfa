"""Where a policy parts from usual care among the rows that matter, and where the data cannot follow it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from titra.arrays import Flags
from titra.data.actions import positions
from titra.data.disclosure import are_enough
from titra.data.trajectories import Trajectories
from titra.evaluation.scoring import Scorer
from titra.evaluation.small_tree import ROWS_TO_IMITATE, columns_in_words, described, imitate
from titra.evaluation.target import Target

_WORST, _MOST_RUNNING, _WORTH_PLACING = 0.1, 4, 0.02


class Departure(NamedTuple):
    """How a policy parts from usual care in one kind of situation.

    Attributes
    ----------
    situation : str
        Such as "First decisions".
    decisions : int
        The table's rows of that kind.
    changed : float
        The share of them in which the policy would do otherwise.
    most : str
        The action or the dose that would move most.
    usual_care, policy : float
        Its `measure` under each.
    measure : {"share", "mean dose"}
        What those two numbers are.
    """

    situation: str
    decisions: int
    changed: float
    most: str
    usual_care: float
    policy: float
    measure: str


class Place(NamedTuple):
    when: str
    share: float
    untried: float


class Untried(NamedTuple):
    """Where a protocol does what clinicians next to never did. These are its failures of positivity.

    Attributes
    ----------
    share : float
        The share of the table's decisions.
    action : str or None
        The action that is most often untried.
    where : list of named tuples
        Up to three places, each with the condition `when` it applies, its `share` of the rows, and the share of those
        that is `untried`.
    """

    share: float
    action: str | None
    where: list[Place]


def _situations(scorer: Scorer) -> Iterator[tuple[str, Flags]]:
    data, prognosis = scorer.data, scorer.nuisance.outlook
    yield "All decisions", np.ones(len(data), bool)
    if np.ptp(prognosis):
        yield "The tenth with the worst outlook", prognosis <= np.quantile(prognosis, _WORST)
    if data.lengths.max() > 1:
        yield "First decisions", data.step == 0
        previous = data.previous_action
        for code in np.argsort(-np.bincount(data.action), kind="stable")[:_MOST_RUNNING]:
            yield f"After {data.actions[code]}", previous == code


def departures(scorer: Scorer) -> list[Departure]:
    """For each situation, the share of decisions that would change, and the action whose share would move most.

    For modified doses it is the dose whose mean would move most, in its standard deviations.
    """
    data, target, found = scorer.data, scorer.target, []
    kept = target.probabilities[np.arange(len(data)), data.action]
    for name, rows in _situations(scorer):
        if not are_enough(data.row_patient[rows]):
            continue
        if data.regimen and data.given is not None and target.amounts is not None:
            changed, names = (target.amounts[rows] != data.given[rows]).any(axis=1).mean(), data.regimen.names
            usual, policy = data.given[rows].mean(axis=0), target.amounts[rows].mean(axis=0)
            scale = np.array([it.edges is not None for it in data.regimen.parts]) / (data.given.std(axis=0) + 1e-300)
        else:
            changed, names, scale = 1 - kept[rows].mean(), list(map(str, target.actions)), np.ones(1)
            usual = np.bincount(data.action[rows], minlength=len(names)) / rows.sum()
            policy = rows @ target.probabilities / rows.sum()
        # Of two actions that move alike, the one that grows says more.
        most = int(np.argmax((np.abs(policy - usual) + 1e-6 * (policy - usual)) * scale))
        moved = names[most], float(usual[most]), float(policy[most]), "share" if target.amounts is None else "mean dose"
        found.append(Departure(name, int(rows.sum()), float(changed), *moved))
    return found


def without_precedent(scorer: Scorer) -> Untried:
    """The share of the table's decisions in which the policy is untried, and the places where that is most of them."""
    data, untried = scorer.data, scorer.applied.ratios.untried
    if untried.mean() < _WORTH_PLACING or not are_enough(data.row_patient[untried > 0]):
        return Untried(float(untried.mean()), None, [])
    target = scorer.target
    action = str(target.actions[np.argmax(untried @ target.chances)]) if target.amounts is None else None
    (x, features), rows = columns_in_words(data), np.random.default_rng(0).permutation(len(data))[:ROWS_TO_IMITATE]
    # Leaves that agree are merged, so the two sides are weighed to tie at half the worst share.
    cut = min(0.5, 2 * untried.mean())
    root = imitate(x[rows], np.column_stack([untried * (1 - cut), (1 - untried) * cut])[rows], data.row_patient[rows])

    def places(node: dict[str, Any], path: list[str]) -> Iterator[Place]:
        for branch in node.get("branches", ()):
            yield from places(branch, [*path, branch["when"]])
        if node.get("action"):
            when = " and ".join(path) or "everywhere"
            yield Place(when, float(node["share"]), float(node["agreement"] / (1 - cut)))

    tree = described(root, x, np.ones(len(data), bool), features, ("untried",))
    return Untried(float(untried.mean()), action, sorted(places(tree, []), key=lambda it: -it.share * it.untried)[:3])


def grid(data: Trajectories, target: Target | None = None) -> list[list[float]] | None:
    """With two treatments, the share of the decisions at each pair of their levels. By default, usual care's."""
    if data.regimen is None or len(data.regimen.parts) != 2:
        return None
    target = target or Target.deferring(data, data.actions)
    shares, places = np.zeros(len(data.regimen.labels) + 1), positions(target.actions, data.regimen.labels)
    shares[places] = target.probabilities.mean(axis=0)
    return shares[:-1].reshape(data.regimen.shape).tolist()
