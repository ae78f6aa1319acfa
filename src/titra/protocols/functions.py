"""A protocol as a Python function of a frame of rows, or of one row."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from titra.arrays import Floats
from titra.data.names import listing, name_key
from titra.data.sql import refuse
from titra.errors import SettingError
from titra.protocols.chart import Chart

_FEW_ROWS, _CUTS = 2_000, 8


class _Row(dict[str, Any]):
    __getattr__ = dict.__getitem__


class Function:
    """A function for the treatments at these `places` of the regimen.

    It sees the whole table at once, and is checked by hiding later rows from it. One that draws random numbers of its
    own, or reads earlier rows' treatments, is shown one step after another, so that it cannot see ahead.
    """

    modifies = may_look_back = True

    def __init__(self, function: Callable[[Any], Any], places: list[int], chart: Chart, what: str) -> None:
        self._function, self._places, self._chart, self._what, self._by_row = function, places, chart, what, False
        self.reads, given, rng = list(chart.state), chart.given, np.random.default_rng(0)
        answers = self._answers(chart, given, 0, 1)
        self.erratic = self._stepwise = not np.array_equal(answers, self._answers(chart, given, 0, 1))
        self.is_random = self._stepwise or not np.array_equal(answers, self._answers(chart, given, 1, 2))
        if self._stepwise or self._by_row or not chart.step.any():
            return
        for early, _ in (chart.cut_at_random(rng) for _ in range(_CUTS)):
            if not np.allclose(answers[early], self._answers(chart.where(early), given[early], 0, 1), 1e-9, 0):
                remedy = "Decide from each row and its episode's earlier ones, and work out any constant beforehand."
                refuse(what, f"reads a later row: its answers change when later rows are hidden. {remedy}")
        # A few rows may not show what a function reads, and cost little to go through.
        self._stepwise = len(chart) < _FEW_ROWS
        half = rng.random(len(chart)) < 0.5
        for changed, extreme in product((half, ~half), (given.min(axis=0), given.max(axis=0))):
            other = self._answers(chart, np.where(changed[:, None], extreme, given), 0, 1)
            self._stepwise |= not np.array_equal(answers[~changed], other[~changed])

    def __call__(self, own: Floats, draw: int, draws: int) -> dict[int, Floats]:
        chart = self._chart
        if not self._stepwise or self._by_row:
            return dict(zip(self._places, self._answers(chart, own, draw, draws).T, strict=True))
        found = np.empty((len(chart), len(self._places)))
        for step in range(chart.step.max() + 1):
            now = chart.step == step
            rows = (chart.step <= step) & (chart.data.lengths[chart.data.episode[chart.rows]] > step)
            shown = np.where(now[:, None], own, chart.given)[rows]
            found[now] = self._answers(chart.where(rows), shown, draw, draws)[now[rows]]
        return dict(zip(self._places, found.T, strict=True))

    def _answers(self, chart: Chart, own: Floats, draw: int, draws: int) -> Floats:
        """[rows, places]."""
        data = chart.data
        columns: dict[str, Any] = {"random": chart.uniform(10**6 + self._places[0], draw, draws)}
        columns |= dict.fromkeys([data.roles["episode"], "episode"], data.episode_ids[data.episode[chart.rows]])
        columns |= {name: make() for name, make in chart.columns.items()}
        for name, (no, yes) in data.words.items():
            for own_name in {name, f"previous_{name}"} & columns.keys():
                if columns[own_name].dtype.kind == "f":
                    columns[own_name] = columns[own_name].map({0: no, 1: yes})
        frame = pd.DataFrame(columns | {name: chart.written(at, own) for name, at in chart.treatments.items()})
        answers = self._called(frame)
        if not isinstance(answers, Mapping | pd.DataFrame):
            if len(self._places) > 1:
                refuse(self._what, f"must return a frame or a dict with some of {listing(chart.regimen.names)}.")
            answers = {chart.regimen.names[self._places[0]]: answers}
        found, places = own.copy(), {name_key(name): at for name, at in chart.treatments.items() if at in self._places}
        if not (named := {places[key]: it for name, it in answers.items() if (key := name_key(name)) in places}):
            refuse(self._what, f"returns none of the treatments {listing(chart.regimen.names)}.")
        for at, column in named.items():
            if np.ndim(column) and np.shape(column) != (len(frame),):
                refuse(self._what, f"must give one answer for each of the {len(frame):,} rows, not {np.shape(column)}.")
            found[:, at] = chart.understood(at, pd.Series(column, frame.index), self._what)
        return found[:, self._places]

    def _called(self, frame: pd.DataFrame) -> Any:
        try:
            if not self._by_row:
                try:
                    return self._function(frame.copy(deep=False))
                except (ValueError, TypeError) as error:
                    # How a function that was written for one row fails on a frame.
                    if "truth value" not in str(error) and "not 'Series'" not in str(error):
                        raise
            self._by_row = True
            answers = [self._function(_Row(it)) for it in frame.to_dict("records")]
            return pd.DataFrame(answers) if isinstance(answers[0], Mapping) else answers
        except Exception as error:
            late = [it for it in self._chart.data.unknowable if repr(it) in str(error)]
            problem = f"failed with {type(error).__name__}: {error}. It may read {listing(list(frame), 30)}."
            if late:
                problem = f"reads {late[0]!r}, which is not known when the decision is made. Use only what came before."
            raise SettingError(f"{self._what} {problem}") from error
