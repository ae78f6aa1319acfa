"""The paper's data steps, which use the future, and so are no recipe."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa

from titra.arrays import Flags, Floats, Integers
from titra.recipes.chart import Chart, holds
from titra.recipes.dictionary import Concept
from titra.recipes.fields import DAY, HOUR
from titra.recipes.formulas import Term
from titra.recipes.timeline import NEVER, Moments, Records, stay_of
from titra.recipes.ventilation import Periods

Curve = Callable[[Integers], Floats]


class Hindsight(Chart):
    """Measurements are curves through the whole stay, and ventilation is as it turned out."""

    @cached_property
    def _curves(self) -> dict[tuple[str, int], Curve]:
        return {}

    @cached_property
    def recorded(self) -> Periods:
        return Periods.of(self.batch, as_recorded=True)

    @cached_property
    def periods(self) -> Periods:
        return self.recorded.to_the_end(self.batch)

    def term(self, term: Term, moments: Moments) -> pa.Array:
        return super().term(term, Moments.in_hindsight(moments.time) if term.name == "ventilated" else moments)

    def latest(self, concept: Concept, function: str, spans: tuple[int, ...], moments: Moments) -> Floats:
        records, stay, values = self.batch.records[concept.name], stay_of(moments.time), np.empty(len(moments))
        owner = stay_of(records.time)
        for each in np.unique(stay):
            own, rows = (slice(*np.searchsorted(it, [each, each + 1])) for it in (owner, stay))
            if (key := (concept.name, each)) not in self._curves:
                self._curves[key] = fitted(records.part(own), self.batch.start[each])
            values[rows] = self._curves[key](moments.time[rows])
        return values

    def failures(self) -> dict[str, Flags]:
        """For each of the paper's rules, whether each stay fails it."""
        batch, periods = self.batch, self.recorded
        seconds = np.bincount(stay_of(periods.start), periods.end - periods.start, len(batch.stays))
        adult = holds(self.before(next(iter(self.recipe.cohort.values())), Moments.as_known(batch.start)))
        return {
            next(iter(self.recipe.cohort)): ~adult,
            "Ventilated": seconds == 0,
            "Ventilated for 24 hours in all": seconds < DAY,
            "Alive at hospital discharge": batch.moment("hospital_death") < batch.start + NEVER,
        }


def fitted(records: Records, start: int) -> Curve:
    """Support vector regression through one stay, which puts later values into earlier states."""
    from sklearn.svm import SVR

    records = records.part(np.lexsort((records.value, records.series, records.time, records.known)))
    time, value = records.time - start, records.value.astype(np.float32).astype(float)
    if len(value) == 0 or value.min() == value.max():
        return lambda grid: np.full(len(grid), value[0] if len(value) else np.nan)
    gaps = np.diff(np.unique(time)).astype(float)
    width = 2 * max(HOUR, float(np.median(gaps)) if len(gaps) else 0)
    curve = SVR(C=1, epsilon=0.1, gamma=0.5).fit(time[:, None] / width, (value - value.mean()) / value.std())
    centre, spread, limits = value.mean(), value.std(), (value.min(), value.max())
    return lambda grid: np.clip(centre + spread * curve.predict((grid - start)[:, None] / width), *limits)
