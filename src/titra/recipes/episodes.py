"""From a batch of stays to the rows of the table: who enters and when, the decisions, and how each episode ends."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from titra.arrays import Flags, Floats, Integers
from titra.data.provenance import Rule
from titra.data.sql import refuse
from titra.recipes import weaning
from titra.recipes.chart import Chart, holds, numbers
from titra.recipes.fields import DAY, EVER, HOUR
from titra.recipes.formulas import FLAG, NOW, NUMBER, Formula, Term
from titra.recipes.recipe import Recipe
from titra.recipes.scope import COLUMN, FINAL
from titra.recipes.timeline import NEVER, Batch, Moments, ranges, stay_of

_LOST_AT_ONCE = "Not censored at the first decision"
_FIRST_CHECKS = 12
# Enough for any measurement, and short in a CSV file.
_DECIMALS = 6


class Rows(NamedTuple):
    """The decisions of a batch. Each has its `stay`, and is its episode's `last` or not."""

    decisions: Moments
    stay: Integers
    last: Flags


class Episodes:
    """Builds one recipe's table, a batch at a time, and counts the stays that each rule removes.

    `clock` is the seconds in a unit of the source's times, or None if they are dates.
    """

    def __init__(self, recipe: Recipe, clock: int | None = None) -> None:
        self.recipe, self.clock = recipe, clock
        self.follow_up = "follow_up" + {DAY: "_days", HOUR: "_hours"}.get(clock or DAY, "")
        self.removed = Counter[str]()
        # Events that are on record, but came after the follow-up had ended.
        self.unfollowed = 0

    def flow(self, start: list[Rule]) -> tuple[Rule, ...]:
        flow = list(start)
        for rule, count in self.removed.items():
            flow.append(Rule(rule, count, flow[-1].left - count))
        return tuple(flow)

    def chart(self, batch: Batch) -> Chart:
        return Chart(self.recipe, batch)

    def entries(self, chart: Chart) -> tuple[Integers, Integers]:
        """The stays that meet every rule at one check, and the first such check of each."""
        start, checks = chart.batch.start, chart.checks
        entry, passed, reach = start + NEVER, np.zeros(len(start), int), _FIRST_CHECKS * self.recipe.check
        # Most stays enter early, so the later checks are made only for those that are still waiting.
        while len(checks):
            due = checks - start[stay_of(checks)] < reach
            met = checks[due]
            for count, condition in enumerate(self.recipe.cohort.values(), 1):
                met = met[holds(chart.before(condition, Moments.as_known(met)))]
                passed[stay_of(met)] = np.maximum(passed[stay_of(met)], count)
            np.minimum.at(entry, stay_of(met), met)
            checks, reach = checks[~due & (entry == start + NEVER)[stay_of(checks)]], 4 * reach
        for count, rule in enumerate(self.recipe.cohort):
            self.removed[rule] += int(np.sum(passed == count))
        stays = np.flatnonzero(entry < start + NEVER)
        return stays, entry[stays]

    def table(self, batch: Batch) -> pa.Table:
        recipe, chart = self.recipe, self.chart(batch)
        stays, entry = self.entries(chart)
        outcome, censoring = recipe.outcome, recipe.censoring
        horizon, lost = entry + (outcome.within or EVER), entry + (censoring.after or EVER)
        happened = [chart.first_after(name, entry) for name in (outcome.event, *outcome.competing) if name]
        stop = np.min([batch.end[stays], horizon, lost, entry + (recipe.until or EVER), *happened], axis=0)
        if censoring.when:
            planned = self._rows(stays, entry, stop)
            met = holds(chart.before(censoring.when, planned.decisions))
            np.minimum.at(lost, np.searchsorted(stays, planned.stay[met]), planned.decisions.time[met])
            self.removed[_LOST_AT_ONCE] += int(np.sum(lost == entry))
        rows = self._rows(stays, entry, np.minimum(stop, lost))
        episode = np.searchsorted(stays, rows.stay)
        if outcome.event:
            ending = self._event(batch, stays, entry, happened, np.minimum(horizon, lost))
            final = rows.last
            closing = {name: np.where(rows.last, it[episode], 0 * it[episode]) for name, it in ending.items()}
            closing[self.follow_up] = ending[self.follow_up][episode]
        else:
            natural = (stop == horizon) | ((stop == batch.end[stays]) & batch.stays["closed"].to_numpy()[stays])
            final = rows.last & (natural & (stop <= lost))[episode]
        rows.decisions.memo[Term(NOW, FINAL)] = pa.array(final).cast(FLAG)
        columns = {name: chart.term(Term(NOW, COLUMN + name), rows.decisions) for name in recipe.state}
        for name, formula in {**recipe.treatments, **recipe.further}.items():
            columns[name] = self._complete(chart, formula, rows, treatment=name in recipe.treatments)
        if not outcome.event:
            closing = {"reward": self._reward(chart, rows, final), "terminal": final.astype(np.int32)}
        columns |= {name: pa.array(values) for name, values in closing.items()}
        return self.finished(chart, rows, self._keys(batch, rows) | columns)

    def finished(self, chart: Chart, rows: Rows, columns: dict[str, pa.Array]) -> pa.Table:
        exact = "time", self.follow_up, "reward"
        return pa.table(
            {
                name: _rounded(values) if values.type == NUMBER and name not in exact else values
                for name, values in columns.items()
            }
        )

    def _rows(self, stays: Integers, entry: Integers, stop: Integers) -> Rows:
        counts = -((entry - stop) // self.recipe.step)
        count, episode = ranges(0 * entry, counts)
        decisions = Moments.as_known(entry[episode] + self.recipe.step * count)
        return Rows(decisions, stays[episode], count == counts[episode] - 1)

    def _keys(self, batch: Batch, rows: Rows) -> dict[str, pa.Array]:
        seconds = rows.decisions.time + (batch.stays["admitted"].to_numpy(np.int64) - batch.start)[rows.stay]
        keys = {name: pa.array(batch.stays[name].to_numpy()).take(rows.stay) for name in ("episode", "patient")}
        return keys | {"time": pa.array(seconds / self.clock if self.clock else seconds.astype("datetime64[s]"))}

    def _event(
        self, batch: Batch, stays: Integers, entry: Integers, happened: list[Integers], limit: Integers
    ) -> dict[str, Floats | Integers]:
        """For each episode: whether the event or a competing one ended its follow-up, and after how long."""
        outcome, followed = self.recipe.outcome, self.recipe.censoring.followed
        event, *others = happened
        rival = np.min([batch.start[stays] + NEVER, *others], axis=0)
        seen = batch.end[stays] + (followed or 0) * batch.stays["closed"].to_numpy()[stays]
        if "hospital_discharge" in (outcome.event, *outcome.competing):
            left = np.minimum(batch.moment("hospital_discharge"), batch.moment("hospital_death"))[stays]
            seen = np.where(left < batch.start[stays] + NEVER, np.maximum(seen, left), seen)
        end = np.min([event, rival, seen, limit], axis=0)
        if followed is None:
            self.unfollowed += int(np.sum((seen < event) & (event <= np.minimum(rival, limit)) & (rival > seen)))
        ending = {str(outcome.event): (event == end).astype(np.int32)}
        if self.recipe.competing_column:
            ending[self.recipe.competing_column] = ((rival == end) & (event != end)).astype(np.int32)
        return {**ending, self.follow_up: (end - entry) / (self.clock or DAY)}

    def _complete(self, chart: Chart, formula: Formula, rows: Rows, *, treatment: bool) -> pa.Array:
        values = chart.after(formula, rows.decisions, treatment=treatment)
        if values.null_count:
            absent = [term.name for term in formula.terms if term.name in chart.batch.absent]
            remedy = "Say what holds where nothing was recorded, as in coalesce(..., 0)."
            refuse(
                formula.where, f"has no value in some steps. {f'No table holds {absent[0]!r}.' if absent else remedy}"
            )
        return values

    def _reward(self, chart: Chart, rows: Rows, final: Flags) -> Floats:
        reward, step, discount = self.recipe.outcome.reward, self.recipe.step, self.recipe.outcome.discount
        if isinstance(reward, Formula):
            return numbers(self._complete(chart, reward, rows, treatment=False))
        assert reward is not None and discount is not None
        following = Moments.as_known(rows.decisions.time + step)
        before, after = (measured(chart, moments) for moments in (rows.decisions, following))
        values = reward.of_steps(before, after, *ventilated(chart, rows), step / HOUR)
        death = chart.batch.moment("hospital_death")[rows.stay]
        died = final & (death < chart.batch.start[rows.stay] + NEVER)
        # A death on the ward is charged as of its own time. Otherwise a longer stay in the ICU would put it off.
        wait = np.maximum(0, np.ceil((death - following.time)[died] / step))
        values[died] += reward.death(step / HOUR, discount) * discount**wait
        return values.astype(float)


def measured(chart: Chart, moments: Moments) -> dict[str, Floats]:
    """What the reward of weaning reads."""
    return {name: numbers(chart.term(Term(NOW, name), moments)).astype(np.float32) for name in weaning.MEASURED}


def ventilated(chart: Chart, rows: Rows) -> tuple[Flags, Flags]:
    """In hindsight, at each decision and at the end of its step."""
    ends = rows.decisions.time, np.minimum(rows.decisions.time + chart.recipe.step, chart.batch.end[rows.stay] - 1)
    was_on, on = (holds(chart.term(Term(NOW, "ventilated"), Moments.in_hindsight(time))) for time in ends)
    return was_on, on


def _rounded(values: pa.Array) -> pa.Array:
    """Small values keep their digits."""
    exact = numbers(values)
    return pa.array(np.where(np.abs(exact) < 1e-3, exact, exact.round(_DECIMALS)), from_pandas=True)
