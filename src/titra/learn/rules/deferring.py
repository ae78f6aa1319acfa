"""Leaving a decision to the clinician, and keeping a decision for several rows."""

from dataclasses import asdict, dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import one_hot
from titra.learn.rules.behaviour import BehaviourModel
from titra.learn.rules.improvement import ActionValues, Caution
from titra.learn.rules.shelf import Rule, Shelf, Tensor


class Decisions(NamedTuple):
    """Where a policy `defers`, its `probabilities` are only the model of usual care."""

    probabilities: Floats
    defers: Flags


@dataclass(frozen=True, eq=False)
class Deferring:
    """Takes the `proposer`'s action only among those that clinicians take, and otherwise leaves the choice to them.

    Action values also need a margin over usual care. Without a proposer, every decision is left.
    """

    entry: ClassVar[str] = "defers"

    usual_care: BehaviourModel
    proposer: Rule | None = None
    caution: Caution = Caution(0.0, 0.0)  # noqa: RUF009 (frozen)

    def decisions(self, x: Floats, allowed: Flags) -> Decisions:
        usual = self.usual_care.probabilities(x, allowed)
        if self.proposer is None:
            return Decisions(usual, np.ones(len(x), bool))
        if isinstance(self.proposer, ActionValues):
            proposed, departs = self.proposer.departures(x, usual)
        else:
            departs = np.asarray((common := self.caution.supports(usual)).any(axis=1))
            proposed = self.proposer.probabilities(x, np.where(departs[:, None], common, allowed))
        return Decisions(np.where(departs[:, None], proposed, usual), ~departs)

    def probabilities(self, x: Floats, allowed: Flags) -> Floats:
        return self.decisions(x, allowed).probabilities

    def exported_decisions(self, x: Tensor, allowed: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities, and whether they are the proposer's. It defers on the rows that are not `known`."""
        usual = self.usual_care.exported(x, allowed)
        if self.proposer is None:
            return usual, x.graph.tensor(np.False_)
        if isinstance(self.proposer, ActionValues):
            proposed, departs = self.proposer.exported_departures(x, usual)
        else:
            common = self.caution.exported_support(usual).double()
            departs = common.max() > 0.0
            proposed = self.proposer.exported(x, departs.where(common, allowed.double()) > 0.0)
        return (departs := departs & known).where(proposed, usual), departs

    def exported(self, x: Tensor, allowed: Tensor) -> Tensor:
        return self.exported_decisions(x, allowed, x.graph.tensor(np.True_))[0]

    def store(self, shelf: Shelf) -> None:
        shelf.about[self.entry] = asdict(self.caution)
        for part in filter(None, (self.usual_care, self.proposer)):
            part.store(shelf)

    @classmethod
    def stored(cls, shelf: Shelf) -> Self:
        """Without its proposer, which is a rule of its own."""
        return cls(BehaviourModel.stored(shelf), None, Caution.stored(shelf.about[cls.entry]))


def decisions_of(rule: Rule, x: Floats, allowed: Flags) -> Decisions:
    if isinstance(rule, Deferring):
        return rule.decisions(x, allowed)
    return Decisions(rule.probabilities(x, allowed), np.zeros(len(x), bool))


def hold(fresh: Decisions, allowed: Flags, phase: Integers, taken: Integers | None = None) -> Flags:
    """Between scheduled decisions, change `fresh` to repeat the row before. Returns which rows stay decided afresh.

    A deferral is kept like an action, and an action only while it is possible. What is repeated is the action `taken`
    if that is given, and otherwise the advice.
    """
    (probabilities, defers), decided = fresh, np.ones(len(phase), bool)
    order = np.argsort(phase, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(phase))[:-1])[1:]:
        held = probabilities[rows - 1].argmax(axis=1) if taken is None else taken[rows - 1]
        left, kept = defers[rows - 1], ~defers[rows - 1] & allowed[rows, held]
        probabilities[rows[kept]] = one_hot(held[kept], allowed.shape[1])
        defers[rows[left | kept]], decided[rows[left | kept]] = left[left | kept], False
    return decided
