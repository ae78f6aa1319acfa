"""Working out a recipe's formulas for some stays.

Every value is a function of the records that were stored by its moment's cut. Nothing else here reads a record, which
is why a state or an eligibility cannot depend on what came later.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa

from titra.arrays import Flags, Floats, Integers
from titra.recipes import dictionary as kinds
from titra.recipes import kernels, units
from titra.recipes.dictionary import Concept
from titra.recipes.fields import EVER, HOUR
from titra.recipes.formulas import FLAG, NOW, Formula, Term
from titra.recipes.recipe import Recipe
from titra.recipes.timeline import NEVER, STRETCH, Batch, Courses, Moments, Records, Window, ranges, stay_of
from titra.recipes.ventilation import Periods, Signs

# Sums and conversions leave noise in the last digits, which would decide a comparison with a threshold.
_DIGITS = 9
_MOST_PAIRS = 1 << 21
# An hourly rate lasts until the next one, or for an hour if none comes within six.
_HOURLY = 6 * HOUR, HOUR


def numbers(values: pa.Array) -> Floats:
    """With NaN for what is missing."""
    return values.cast(pa.float64()).to_numpy(zero_copy_only=False)


def holds(values: pa.Array) -> Flags:
    """A condition that is missing does not hold."""
    return np.abs(numbers(values)) > 0


class Chart:
    """One batch of stays, as one recipe reads it."""

    def __init__(self, recipe: Recipe, batch: Batch) -> None:
        self.recipe, self.batch = recipe, batch
        self._concepts, self._formulas = recipe.scope.used, recipe.scope.compiled
        self._courses: dict[tuple[str, bool], Courses] = {}
        self._checked: dict[str, tuple[Floats, Flags]] = {}

    @cached_property
    def checks(self) -> Integers:
        """The moments at which eligibility is checked. A summary of a formula is over its values at these."""
        start, every = self.batch.start, self.recipe.check
        count, stay = ranges(0 * start, -((start - self.batch.end) // every))
        return start[stay] + every * count

    @cached_property
    def periods(self) -> Periods:
        return Periods.of(self.batch).to_the_end(self.batch)

    @cached_property
    def _signs(self) -> Signs:
        return Signs.of(self.batch)

    def before(self, formula: Formula, moments: Moments) -> pa.Array:
        """With summaries that look back from each moment."""
        return formula.of_terms([self.term(it, moments) for it in formula.terms], len(moments))

    def after(self, formula: Formula, decisions: Moments, *, treatment: bool) -> pa.Array:
        """With summaries over the step after each decision, in hindsight. A name alone is as known at the decision.

        A treatment at the very moment of a decision belongs to it. An outcome then belongs to the decision before.
        """
        values = []
        for term in formula.terms:
            if term.function == NOW:
                values.append(self.term(term, decisions))
                continue
            end = decisions.time + (term.spans or (self.recipe.step,))[0]
            if treatment and term.function == "last":
                end = np.minimum(end, self.batch.end[stay_of(decisions.time)] - 1)
            window = Window(decisions.time, end, closed_start=treatment, closed_end=not treatment)
            values.append(self._summary(term._replace(spans=()), window, Moments.in_hindsight(end)))
        return formula.of_terms(values, len(decisions))

    def term(self, term: Term, moments: Moments) -> pa.Array:
        if term not in moments.memo:
            if term.name not in self._concepts:
                moments.memo[term] = self._fact(term.name, moments)
            else:
                back, ahead = (*term.spans, 0)[:2] if term.spans else (EVER, 0)
                start = np.maximum(moments.time - back, stay_of(moments.time) * STRETCH - EVER)
                window = Window(start, moments.time + ahead, closed_start=len(term.spans) == 2)
                moments.memo[term] = self._summary(term, window, moments)
        return moments.memo[term]

    def first_after(self, name: str, time: Integers) -> Integers:
        """When the concept was first recorded after each stay's `time`, in hindsight, or NEVER."""
        moments, never = Moments.in_hindsight(time), stay_of(time) * STRETCH + NEVER
        owner, when, _ = self._pairs(self._concepts[name], Window(time, never - 1), moments)
        np.minimum.at(never, owner, when)
        return never

    def _fact(self, name: str, moments: Moments) -> pa.Array:
        stay = stay_of(moments.time)
        if name in self.recipe.settings:
            return pa.array(np.full(len(moments), self.recipe.settings[name]))
        if name == "stay_hours":
            return pa.array((moments.time - self.batch.start[stay]) / HOUR)
        column = pa.array(self.batch.stays[f"fact {name}"], from_pandas=True)
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        return (column if pa.types.is_floating(column.type) else column.cast(pa.string())).take(stay)

    def _summary(self, term: Term, window: Window, moments: Moments) -> pa.Array:
        concept, function = self._concepts[term.name], "last" if term.function == NOW else term.function
        if concept.kind == kinds.FORMULA and function == "last":
            at = Moments.as_known(moments.time) if moments.hindsight else moments
            return self.before(self._formulas[term.name]["value"], at)
        status = concept.kind in (kinds.PERIOD, kinds.VENTILATED)
        if term.name in self.batch.absent:
            values = np.full(len(moments), np.nan)
        elif concept.kind == kinds.VENTILATED and not moments.hindsight:
            values = self._ventilated(function, window, moments)
        elif (status or concept.kind == kinds.INFUSION) and function not in ("count", "since"):
            values = self._of_courses(concept, function, window, moments)
        elif function in ("last", "since"):
            values = self.latest(concept, function, term.spans, moments)
        else:
            values = self._of_points(concept, function, window, moments)
        if function == "any" or (status and function == "last"):
            return pa.array(values > 0, mask=np.isnan(values)).cast(FLAG)
        return pa.array(values.round(_DIGITS) if function in ("sum", "mean") else values, from_pandas=True)

    def latest(self, concept: Concept, function: str, spans: tuple[int, ...], moments: Moments) -> Floats:
        """The newest value until it expires, or the hours since it was taken."""
        lasts = spans[0] if spans else EVER if function == "since" else concept.lasts
        if concept.kind == kinds.DERIVED:
            window = Window(moments.time - lasts, moments.time, closed_start=True)
            return self._of_derived(concept, function, window, moments)
        records = self._records(concept)
        if concept.name not in moments.memo:
            moments.memo[concept.name] = records.newest(moments.time, moments.cut)
        place, age = moments.memo[concept.name]
        if function == "since":
            return np.where(age <= lasts, age / HOUR, np.nan)
        value = np.append(records.value, np.nan)[place]
        fresh = np.where(age <= lasts, value, np.nan)
        if concept.kind != kinds.MEASUREMENT or (records.until == records.time).all():
            return fresh
        # A measurement with an end, such as a rate, holds until that is known, and is then 0.
        end = np.append(np.where(records.until > records.time, records.known_until, -STRETCH), -STRETCH)[place]
        return np.where((end > -STRETCH) & ~np.isnan(age), value * (moments.time < end), fresh)

    def _ventilated(self, function: str, window: Window, moments: Moments) -> Floats:
        if Signs not in moments.memo:
            moments.memo[Signs] = self._signs.at(moments.time, moments.cut)
        on, total = moments.memo[Signs]
        if function == "last":
            return on.astype(float)
        if (window.end != moments.time).any():
            total = self._signs.at(np.minimum(window.end, moments.cut), moments.cut)[1]
        if (window.end - window.start < EVER).any():
            total = np.maximum(total - self._signs.at(window.start, moments.cut)[1], 0)
        hours = total / HOUR
        return hours + on if function == "any" else hours

    def _of_courses(self, concept: Concept, function: str, window: Window, moments: Moments) -> Floats:
        if (key := (concept.name, moments.hindsight)) not in self._courses:
            lasts, alone = _HOURLY if self.batch.hourly_rates else (concept.lasts, concept.lasts)
            self._courses[key] = (
                self.periods.courses
                if concept.kind == kinds.VENTILATED
                else Courses.of(self._records(concept), hindsight=moments.hindsight, lasts=lasts, alone=alone)
            )
        courses = self._courses[key]
        if function == "last":
            return courses.at(moments.time, moments.cut).round(_DIGITS)
        if function in ("min", "max", "any"):
            how = kernels.MIN if function == "min" else kernels.MAX
            return courses.over(how, window.start, window.end + window.closed_end, moments.cut).round(_DIGITS)
        total = courses.over(kernels.SUM, window.start, window.end, moments.cut)
        if function == "mean":
            return total / np.maximum(window.end - window.start, 1)
        return total / (HOUR if function == "hours" else units.seconds_of_rate(concept.unit))

    def _of_points(self, concept: Concept, function: str, window: Window, moments: Moments) -> Floats:
        if function == "any":
            # An amount of 0 was not given, and a formula of 0 did not hold.
            function = "max" if concept.kind in (kinds.AMOUNT, kinds.FORMULA) else "count"
            return np.nan_to_num(self._of_points(concept, function, window, moments))
        if concept.kind == kinds.DERIVED:
            return self._of_derived(concept, function, window, moments)
        records = self._series(concept, window, moments) if concept.kind == kinds.FORMULA else self._records(concept)
        spread = np.zeros(len(moments))
        if concept.kind == kinds.AMOUNT and function == "sum":
            # An amount that ran for a while is shared among the windows by time.
            ran, records = records.part(records.until > records.time), records.part(records.until == records.time)
            courses = Courses.of(ran._replace(value=ran.value / (ran.until - ran.time)), hindsight=True)
            spread += courses.over(kernels.SUM, window.start, window.end, moments.cut)
        low, high = window.among(records.time)
        return spread + kernels.of_points(
            kernels.BY_NAME[function], records.value, records.known, low, high, moments.cut
        )

    def _of_derived(self, concept: Concept, function: str, window: Window, moments: Moments) -> Floats:
        """In parts, since each moment sees its own version of every record in its window."""
        pairs = sum(np.diff(window.among(it.time), axis=0).sum() for it in self._anchors(concept))
        if pairs > _MOST_PAIRS and len(moments) > 1:
            found = []
            for half in (slice(len(moments) // 2), slice(len(moments) // 2, None)):
                part = window._replace(start=window.start[half], end=window.end[half])
                own = Moments(moments.time[half], moments.cut[half], moments.hindsight)
                found.append(self._of_derived(concept, function, part, own))
            return np.concatenate(found)
        owner, time, value = self._pairs(concept, window, moments)
        edges, always = np.searchsorted(owner, np.arange(len(moments) + 1)), np.zeros(len(owner), np.int64)
        if function == "since":
            function, value = "last", (moments.time[owner] - time) / HOUR
        return kernels.of_points(kernels.BY_NAME[function], value, always, edges[:-1], edges[1:], 0 * moments.cut)

    def _anchors(self, concept: Concept) -> list[Records]:
        if concept.kind != kinds.DERIVED:
            return [self._records(concept)]
        return [records for name in concept.at for records in self._anchors(self._concepts[name])]

    def _pairs(self, concept: Concept, window: Window, moments: Moments) -> tuple[Integers, Integers, Floats]:
        """Each moment's place, with the time and the value of each record in its window, in order."""
        if concept.kind != kinds.DERIVED:
            records = self._records(concept)
            place, owner = ranges(*window.among(records.time))
            seen = records.known[place] <= moments.cut[owner]
            return owner[seen], records.time[place[seen]], records.value[place[seen]]
        found = [self._pairs(self._concepts[name], window, moments) for name in concept.at]
        owner, time, value = map(np.concatenate, zip(*found, strict=True))
        if len(found) > 1:
            order = np.argsort(owner * STRETCH + time - moments.time[owner], kind="stable")
            owner, time, value = owner[order], time[order], value[order]
        # The records of one time are one occasion.
        kept = (np.diff(owner, append=-1) != 0) | (np.diff(time, append=0) != 0)
        owner, time, value = owner[kept], time[kept], value[kept]
        inner, formulas = Moments(time, moments.cut[owner], moments.hindsight), self._formulas[concept.name]
        if "value" in formulas:
            value = numbers(self.before(formulas["value"], inner)).round(_DIGITS)
        kept = ~np.isnan(value) & (holds(self.before(formulas["when"], inner)) if "when" in formulas else True)
        return owner[kept], time[kept], value[kept]

    def _series(self, concept: Concept, window: Window, moments: Moments) -> Records:
        """A formula's values at the checks. Each is worked out when a window first needs it."""
        checks = self.checks
        values, done = self._checked.setdefault(
            concept.name, (np.full(len(checks), np.nan), np.zeros(len(checks), bool))
        )
        low, high = window._replace(end=np.minimum(window.end, moments.cut)).among(checks)
        needed = np.cumsum(
            np.bincount(low, minlength=len(checks) + 1) - np.bincount(np.maximum(low, high), minlength=len(checks) + 1)
        )
        if (new := (needed[:-1] > 0) & ~done).any():
            values[new], done[new] = numbers(self.term(Term(NOW, concept.name), Moments.as_known(checks[new]))), True
        return Records.of_points(checks, values).part(~np.isnan(values))

    def _records(self, concept: Concept) -> Records:
        if concept.kind == kinds.LANDMARK:
            time = self.batch.moment(concept.name)
            return Records.of_points(time, np.ones(len(time))).part(time < self.batch.start + NEVER)
        return self.batch.records[concept.name]
