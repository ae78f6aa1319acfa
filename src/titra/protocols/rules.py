"""A protocol on one table's rows: what it gives, and the policy that this makes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import one_hot, positions
from titra.data.disclosure import are_enough
from titra.data.names import listing, name_key
from titra.data.sql import refuse
from titra.evaluation.target import HISTORY, PREVIOUS, ROW, Target
from titra.protocols.chart import Chart
from titra.protocols.expressions import Expression
from titra.protocols.functions import Function

_DRAWS, _DOSES_TRIED, _ROWS_TO_PROBE, _LEVELS_TRIED = 16, 9, 10_000, 8
_PROBES, _LATE = 3, 1_001


@dataclass(frozen=True, eq=False)
class Rule:
    """`written` is SQL or a function, or a mapping from treatments to those. The clinician chooses the other ones."""

    written: Any
    chart: Chart
    what: str
    parts: list[Expression | Function]

    @classmethod
    def of(cls, written: Any, chart: Chart, what: str) -> "Rule":
        places, count = {name_key(name): at for name, at in chart.treatments.items()}, len(chart.regimen.parts)

        def part(own: Any, at: list[int]) -> Expression | Function:
            if callable(own):
                return Function(own, at, chart, what)
            if not isinstance(own, str | Real):
                refuse(what, f"must be SQL, a function or a Policy, not {type(own).__name__}.")
            if len(at) > 1:
                example = ", ".join(f'{name} = "..."' for name in chart.regimen.names)
                refuse(what, f"must say which treatment each expression is for: {{ {example} }}.")
            return Expression(str(own), at[0], chart, what)

        if not isinstance(written, Mapping):
            return cls(written, chart, what, [part(written, list(range(count)))])
        if not written or (unknown := [it for it in written if name_key(it) not in places]):
            named = f"the unknown treatment {unknown[0]!r}" if written else "no treatment"
            refuse(what, f"names {named}. The treatments are {listing(chart.regimen.names)}.")
        return cls(written, chart, what, [part(own, [places[name_key(name)]]) for name, own in written.items()])

    @property
    def is_random(self) -> bool:
        return any(it.is_random for it in self.parts)

    @property
    def _erratic(self) -> bool:
        """Whether it draws random numbers of its own, so that no two answers can be compared."""
        return any(isinstance(it, Function) and it.erratic for it in self.parts)

    @property
    def _modifies(self) -> bool:
        """Whether what it gives may depend on what the clinician would have given."""
        return any(it.modifies for it in self.parts) or len(self.parts) < len(self.chart.regimen.parts)

    def gives(self, own: Floats, draw: int = 0, draws: int = 1) -> Floats:
        """Where the clinician would have given `own`. Both are [rows, treatments], as in a Regimen."""
        found = np.array(np.broadcast_to(own, self.chart.given.shape))
        for at, column in {at: it for part in self.parts for at, it in part(found, draw, draws).items()}.items():
            found[:, at] = column
        return found

    def _some_episodes(self) -> Chart:
        return self.chart.where(self.chart.data.episode % (1 + len(self.chart) // _ROWS_TO_PROBE) == 0)

    @cached_property
    def reach(self) -> int:
        """How far back it looks, found by giving rows the histories of other rows."""
        data, rng, found = self.chart.data, np.random.default_rng(0), ROW
        if data.lengths.max() == 1 or not any(it.may_look_back for it in self.parts):
            return found
        if self._erratic:
            return HISTORY
        whole = self._some_episodes()
        for early, last in (whole.cut_at_random(rng) for _ in range(_PROBES)):
            chart, last = whole.where(early), last[early]
            own, others = np.arange(len(chart)), rng.permutation(len(chart))
            as_is, state = self._last_answers(chart, last), chart.state.iloc[np.where(last, own, others)]
            # The row holds the step of a staged table.
            chart = replace(chart, state=state.reset_index(drop=True), late=0 if data.staged else _LATE)
            for reach, kept in (HISTORY, last | np.roll(last, -1)), (PREVIOUS, last):
                other = replace(chart, given=chart.given[np.where(kept, own, others)])
                if reach > found and not np.array_equal(as_is, self._last_answers(other, last)):
                    found = reach
        return found

    def _last_answers(self, chart: Chart, last: Flags) -> Floats:
        return Rule.of(self.written, chart, self.what).gives(chart.given)[last]

    def target(self, idle: Target, usual: Floats) -> Target:
        """`idle` is usual care as a Target, and `usual` has the clinicians' chance of each of its actions."""
        found = self._of_actions(idle, usual) if idle.amounts is None else self._of_doses(idle)
        return replace(found, reach=self.reach)

    def _of_actions(self, idle: Target, usual: Floats) -> Target:
        data, draws, rows = self.chart.data, _DRAWS if self.is_random else 1, np.arange(len(self.chart))
        logged, overall, unchanged = np.zeros(usual.shape), np.zeros(usual.shape), np.ones(len(rows), bool)
        choices: list[Any] = [self.chart.given]
        if self._modifies:
            levels = zip(self.chart.regimen.parts, self.chart.regimen.levels_of(data.actions).T, strict=True)
            choices = list(
                np.column_stack([at if it.edges is None else np.take(it.levels, at) for it, at in levels]) * 1.0
            )
        for choice, own in enumerate(choices):
            taken = data.action == choice if self._modifies else np.ones(len(rows), bool)
            for draw in range(draws):
                action = self._actions(self.gives(own, draw, draws), idle)
                logged[taken, action[taken]] += 1 / draws
                overall[rows, action] += usual[:, choice] / draws
                unchanged &= (action == choice) | ~idle.allowed[:, choice]
        if not self._modifies:
            return idle.steady(logged)
        return replace(idle.steady(logged), defers=unchanged, overall=overall / overall.sum(axis=1, keepdims=True))

    def _actions(self, given: Floats, idle: Target) -> Integers:
        """The last of the actions stands for all that were never logged."""
        regimen, logged = self.chart.regimen, self.chart.data.actions
        found = positions(regimen.labels, logged)[regimen.combination(given)]
        for part, own in zip(regimen.parts, given.T, strict=True):
            found[~part.was_given(own, -np.inf, np.inf)] = -1
        return found % len(idle.actions)

    def _of_doses(self, idle: Target) -> Target:
        """It defers where it would leave any usual dose as it is. A random protocol takes one draw."""
        given = self.chart.given
        amounts = self.gives(given)
        tried = np.quantile(given, np.linspace(0, 1, _DOSES_TRIED), axis=0, method="nearest")
        # With several treatments, a high dose of one also meets a low dose of another.
        crossed = [np.where(np.arange(len(it)) % 2, it, other) for it, other in zip(tried, tried[::-1], strict=True)]
        unchanged = (amounts == given).all(axis=1)
        for own in [*tried, *crossed * (given.shape[1] > 1)]:
            if unchanged.any():
                unchanged &= (self.gives(own) == own).all(axis=1)
        probabilities = one_hot(self._actions(amounts, idle), len(idle.actions)).astype(float)
        return replace(idle.steady(probabilities), defers=unchanged, amounts=amounts)

    def turns_on_missing(self) -> list[dict[str, Any]]:
        """For each column, the share of decisions in which it is missing and some value of it would change them."""
        read = {name for part in self.parts for it in part.reads for name in (it, it.removeprefix("previous_"))}
        gappy = [name for name, it in self.chart.state.items() if name in read and 0 < it.isna().sum() < len(it)]
        if not gappy or self._erratic:
            return []
        data = self.chart.data
        chart, found = self._some_episodes(), []
        as_is = Rule.of(self.written, chart, self.what).gives(chart.given)
        for name in gappy:
            column, turns = self.chart.state[name].dropna(), np.zeros(len(chart), bool)
            labelled = isinstance(column.dtype, pd.CategoricalDtype)
            for value in column.value_counts().index[:_LEVELS_TRIED] if labelled else column.agg(["min", "max"]):
                turns |= (Rule.of(self.written, chart.filled(name, value), self.what).gives(chart.given) != as_is).any(
                    axis=1
                )
            if are_enough(data.row_patient[chart.rows][turns := turns & chart.state[name].isna().to_numpy()]):
                found.append({"column": name, "share": float(turns.mean())})
        return found
