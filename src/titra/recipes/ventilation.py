"""When a patient was ventilated: in hindsight, and as the record showed it at the time."""

from dataclasses import dataclass

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.recipes.fields import HOUR
from titra.recipes.timeline import NEVER, STRETCH, Batch, Courses, Records, ever_newest, stay_of

_SETTINGS_LAST = 8 * HOUR
_CHARTING_BREAK = HOUR
_BEYOND = 2**62


def _next(times: Integers, moments: Integers, side: str = "left") -> Integers:
    """The first of the rising `times` from each moment on, or on the right side after it."""
    return np.append(times, _BEYOND)[np.searchsorted(times, moments, "left" if side == "left" else "right")]


def _settings(batch: Batch) -> Integers:
    return np.unique(np.concatenate([batch.records[name].time for name in ("ventilator", "intubation")]))


@dataclass(frozen=True, eq=False)
class Periods:
    """In hindsight, in order and apart. Each includes its start and not its end."""

    start: Integers
    end: Integers

    @classmethod
    def of(cls, batch: Batch, *, as_recorded: bool = False) -> "Periods":
        return cls.from_charts(batch) if batch.charted_ventilation else cls.from_procedures(batch, as_recorded)

    @classmethod
    def merged(cls, start: Integers, end: Integers, extubations: Integers) -> "Periods":
        """Overlaps are joined. So is a short gap with no extubation, which is a break in charting."""
        order = np.argsort(start)[(end > start)[np.argsort(start)]]
        start, end = start[order], np.maximum.accumulate(end[order])
        gap, extubated = start[1:] - end[:-1], _next(extubations, end[:-1] - _CHARTING_BREAK) < start[1:]
        apart = np.flatnonzero((gap >= _CHARTING_BREAK) | ((gap > 0) & extubated))
        return cls(np.append(start[:1], start[apart + 1]), np.append(end[apart], end[-1:]))

    @classmethod
    def from_procedures(cls, batch: Batch, as_recorded: bool) -> "Periods":
        """A procedure may be left open until discharge. An extubation that no setting follows then ends it."""
        procedures, extubations, settings = (
            batch.records["ventilation"],
            batch.records["extubation"].time,
            _settings(batch),
        )
        start, end = procedures.time, procedures.until
        if not as_recorded:
            last_setting = np.append(settings, -_BEYOND)[np.searchsorted(settings, end) - 1]
            extubated = _next(extubations, np.maximum(start + 1, last_setting - _CHARTING_BREAK))
            end = np.where(extubated + _CHARTING_BREAK < end, extubated, end)
        return cls.merged(start, end, extubations)

    @classmethod
    def from_charts(cls, batch: Batch) -> "Periods":
        """Settings at most 8 hours apart are one period. An extubation ends it then, and oxygen at the last one."""
        settings, extubations = _settings(batch), batch.records["extubation"].time
        end = np.minimum(_next(settings, settings, "right"), _next(extubations, settings))
        weaned = _next(batch.records["oxygen_therapy"].time, settings, "right") < end
        return cls.merged(settings, np.where(weaned | (end - settings > _SETTINGS_LAST), settings, end), extubations)

    def to_the_end(self, batch: Batch) -> "Periods":
        """Charted settings stop some hours before a death or a transfer. Without a record, that is no extubation."""
        if not batch.charted_ventilation:
            return self
        stay = stay_of(self.start)
        left, last = batch.end[stay], np.diff(stay, append=-1) != 0
        weaned = np.minimum(*(_next(batch.records[it].time, self.end) for it in ("extubation", "oxygen_therapy")))
        runs_on = last & (left - self.end <= _SETTINGS_LAST) & (weaned > stay * STRETCH + NEVER)
        return Periods(self.start, np.where(runs_on, np.maximum(self.end, left), self.end))

    @property
    def courses(self) -> Courses:
        known = Records.of_points(self.start, np.ones(len(self.start)))
        return Courses.of(known._replace(until=self.end), hindsight=True)


@dataclass(frozen=True, eq=False)
class Signs:
    """The signs of ventilation that were ever the newest on record, each with the seconds `ventilated` before it."""

    records: Records
    ventilated: Floats
    procedures: Courses

    @classmethod
    def of(cls, batch: Batch) -> "Signs":
        """A procedure is usually stored when it ends, so the ventilator's settings count too."""
        found, procedures = batch.records, batch.records["ventilation"]
        # With the same time, the first of these counts.
        signs = [
            (*found["extubation"][:2], 0.0),
            (*procedures[:2], 1.0),
            (procedures.until, procedures.known_until, 0.0),
            (*found["intubation"][:2], 1.0),
            (*found["ventilator"][:2], 1.0),
            (*found["oxygen_therapy"][:2], 0.0),
        ]
        times, knowns, means_on = zip(*signs, strict=True)
        time, known = np.concatenate(times), np.concatenate(knowns)
        rank = np.repeat(np.arange(len(signs)), list(map(len, times)))
        own = Records(time, known, time, known, np.array(means_on)[rank], rank).part(ever_newest(time, known, rank))
        courses, gap = Courses.of(procedures, hindsight=False), np.diff(own.time)
        covered = courses.at(own.time[:-1], own.known[1:]) > 0
        # Oxygen therapy shows only that ventilation ended at some time after the last setting.
        counted = (covered | ((gap <= _SETTINGS_LAST) & (own.series[1:] != len(signs) - 1))) & (own.value[:-1] > 0)
        total, stay = np.cumsum(np.append(0, gap * counted))[: len(own.time)], stay_of(own.time)
        return cls(own, (total - total[np.searchsorted(stay, stay)]).astype(float), courses)

    def at(self, time: Integers, cut: Integers) -> tuple[Flags, Floats]:
        """Whether the record showed ventilation, and for how many seconds in all."""
        place, age = self.records.newest(time, cut)
        fresh = (age <= _SETTINGS_LAST) | (self.procedures.at(time, cut) > 0)
        on = (np.append(self.records.value, 0)[place] > 0) & fresh & ~np.isnan(age)
        return on, np.nan_to_num(np.append(self.ventilated, 0)[place] + age * on)
