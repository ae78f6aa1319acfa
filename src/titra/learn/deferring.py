"""Leaving a decision to the clinician, and keeping a decision for several rows."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import one_hot
from titra.learn.behaviour import BehaviourModel
from titra.learn.improvement import ActionValues, Caution


class Rule(Protocol):
    def probabilities(self, x: Floats, allowed: Flags) -> Floats:
        """[rows, actions], and zero wherever an action is not allowed."""


class Decisions(NamedTuple):
    """Where a policy `defers`, its `probabilities` are only the model of usual care."""

    probabilities: Floats
    defers: Flags


@dataclass(frozen=True, eq=False)
class Deferring:
    """Takes the `proposer`'s action only among those that clinicians take, and otherwise leaves the choice to them.

    Action values also need a margin over usual care. Without a proposer, every decision is left.
    """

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
