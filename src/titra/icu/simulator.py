"""Simulated ventilated patients and their imperfect clinicians, in ticks of ten minutes.

Lung injury heals at each patient's own pace. Off the ventilator with more injury than they can bear, patients
tire over some hours, which shows in their breathing and can kill. Too little propofol agitates and too much
depresses, and either slows healing. Nobody sees injury or fatigue, only a chart that is written late.
The numbers are plausible, and fitted to nothing.
"""

from dataclasses import dataclass, fields
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from titra.arrays import Flags, Floats, Integers
from titra.icu.items import Items, age_of
from titra.icu.propofol import LEVELS

TICK = 10
FIRST_DAY, LONGEST = 24 * 60 // TICK, 60 * 24 * 60 // TICK
_TAKEN_AT = 3
DOSES = np.array([0, 15, 30, 50])
_HOURS = TICK / 60
_items = cache(Items.of)


class Panel(NamedTuple):
    """Quantities that are charted together, on the fourth of `every` so many ticks."""

    names: tuple[str, ...]
    every: int
    ventilated_only: bool = False


PANELS = (
    Panel(("heart_rate", "respiration_rate", "spo2", "mean_bp"), 6),
    Panel(("fio2", "peep", "plateau_pressure", "mean_airway_pressure"), 24, ventilated_only=True),
    Panel(("ph", "pao2"), 36),
)
CHARTED = tuple(name for panel in PANELS for name in panel.names)
_ROWS = [slice(CHARTED.index(panel.names[0]), CHARTED.index(panel.names[-1]) + 1) for panel in PANELS]
# For each charted quantity: the error of a measurement, the unit it is rounded to, and its limits.
_NOISE, _UNIT, _LOW, _HIGH = np.array(
    [
        [5, 2, 1, 5, 4, 0.8, 2, 1, 0.02, 12],
        [1, 1, 1, 1, 5, 1, 1, 1, 0.01, 1],
        [30, 4, 50, 30, 25, 3, 8, 3, 6.8, 30],
        [200, 60, 100, 150, 100, 20, 50, 35, 7.7, 400],
    ]
)[:, :, None]


class Entry(NamedTuple):
    """A panel's `values` [quantities, patients], stored `delay` minutes later for those who were `measured`."""

    panel: Panel
    measured: Flags
    values: Floats
    delay: Integers


@dataclass(eq=False)
class Patients:
    """The last axis of every array runs over the patients. Those with the same `number` share their luck.

    `now` is the present tick, and `taken` that at which each panel in the `chart` was measured.
    """

    number: Integers
    age: Floats
    weight: Floats
    healing: Floats
    reserve: Floats
    need: Floats
    habit: Floats
    injury: Floats
    fatigue: Floats
    drug: Floats
    on: Flags
    level: Integers
    chart: Floats
    unstored: Floats
    due: Integers
    taken: Floats
    now: Integers

    @classmethod
    def admit(cls, count: int, rng: np.random.Generator) -> "Patients":
        age, level = np.clip(rng.normal(63, 15, count), 18, 89).round(), rng.integers(1, LEVELS, count)
        return cls(
            number=np.arange(count),
            age=age,
            weight=np.clip(rng.lognormal(np.log(80), 0.22, count), 40, 200).round(1),
            healing=rng.lognormal(np.log(0.009) - (age - 63) / 100, 0.35),
            reserve=rng.normal(0.42 - (age - 63) / 400, 0.06),
            need=rng.normal(0.5, 0.3, count),
            habit=rng.normal(0.3, 0.7, count),
            injury=rng.uniform(0.55, 1.15, count),
            fatigue=np.zeros(count),
            drug=level.astype(float),
            on=np.ones(count, bool),
            level=level,
            chart=np.full((len(CHARTED), count), np.nan, np.float32),
            unstored=np.full((len(CHARTED), count), np.nan, np.float32),
            due=np.full((len(PANELS), count), -1),
            taken=np.full((len(PANELS), count), np.nan),
            now=np.zeros(count, int),
        )

    def __getitem__(self, chosen: Flags | Integers) -> "Patients":
        return Patients(*(getattr(self, it.name)[..., chosen] for it in fields(self)))

    def state(self) -> dict[str, Floats]:
        """What extraction would show now."""
        values = dict(zip(CHARTED, self.chart, strict=True)) | {"weight": self.weight}
        taken = {name: it for panel, it in zip(PANELS, self.taken, strict=True) for name in panel.names}
        state = {"age": self.age, "ventilated": self.on.astype(float)}
        for name, lasts in _items().lasts.items():
            # The weight is taken at admission.
            state[age_of(name)] = age = (self.now - taken.get(name, 0)) * TICK / 60
            state[name] = np.where(age > lasts, np.float32("nan"), values[name])
        return state

    def sedation(self) -> tuple[Floats, Floats]:
        """How far the drug falls short of what the patient needs, and how far it exceeds it, in dose levels."""
        gap = self.drug - self.on * (self.need + 1.5 * self.injury)
        return np.maximum(-gap - 0.4, 0), np.maximum(gap - 0.4, 0)


class Luck:
    """Random numbers by patient number, so that the same patient can meet several policies on equal terms."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self._count, self._rng = count, rng

    def uniform(self, patients: Patients) -> Floats:
        return self._rng.random(self._count)[patients.number]

    def normal(self, patients: Patients, *shape: int) -> Floats:
        return self._rng.standard_normal((*shape, self._count))[..., patients.number]

    def happens(self, patients: Patients, hourly_rate: Floats | float) -> Flags:
        return self.uniform(patients) < _chance(hourly_rate)


def _chance(hourly_rate: Floats | float) -> Floats:
    return -np.expm1(-hourly_rate * _HOURS)


def _physiology(patients: Patients) -> Floats:
    """The true value of each of CHARTED."""
    (agitation, excess), injury, fatigue = patients.sedation(), patients.injury, patients.fatigue
    return np.array(
        [
            76 + 14 * injury + 16 * agitation - 5 * excess + 35 * fatigue,
            15 + 6 * injury + 4 * agitation - 2 * excess + 26 * fatigue,
            99 - 3 * injury - agitation - 13 * fatigue,
            82 - 5 * injury + 10 * agitation - 11 * excess,
            24 + 55 * injury,
            4 + 8 * injury,
            14 + 14 * injury + 2 * agitation,
            6 + 9 * injury,
            7.43 - 0.06 * injury - 0.02 * excess - 0.2 * fatigue,
            125 - 40 * injury - 50 * fatigue,
        ]
    )


def write_chart(patients: Patients, tick: int, luck: Luck) -> list[Entry]:
    """Store the measurements that have come due, and take those of this tick."""
    entries = []
    patients.now[:] = tick
    for panel, rows, due, taken in zip(PANELS, _ROWS, patients.due, patients.taken, strict=True):
        taken[due == tick] = tick - (tick - _TAKEN_AT) % panel.every
        np.copyto(patients.chart[rows], patients.unstored[rows], where=due == tick)
        if tick % panel.every == _TAKEN_AT:
            values = _physiology(patients)[rows] + _NOISE[rows] * luck.normal(patients, len(panel.names))
            patients.unstored[rows] = np.clip((values / _UNIT[rows]).round() * _UNIT[rows], _LOW[rows], _HIGH[rows])
            delay, measured = 1 + (30 * luck.uniform(patients)).astype(int), patients.on | (not panel.ventilated_only)
            due[:] = np.where(measured, tick - -delay // TICK, -1)
            entries.append(Entry(panel, measured, patients.unstored[rows].copy(), delay))
    return entries


def usual_care(patients: Patients, tick: int, luck: Luck) -> tuple[Flags, Integers]:
    """Clinicians go by the chart. They extubate mostly late and sometimes early, and have habits of dose."""
    seen = dict(zip(CHARTED, patients.chart, strict=True))
    ready = 0.08 * expit((44 - seen["fio2"]) / 5) * (tick >= FIRST_DAY)
    failing = 1.5 * expit((seen["respiration_rate"] - 32) / 1.5)
    switched = luck.happens(patients, np.where(patients.on, ready, failing))
    on = patients.on ^ switched
    wanted = 0.6 + (seen["fio2"] - 24) / 45 + (seen["heart_rate"] - 85) / 30 + patients.habit
    wanted = np.clip(np.nan_to_num(wanted + 0.4 * luck.normal(patients), nan=2).round(), 0, LEVELS - 1).astype(int)
    # At an extubation, the infusion is sometimes left running until the next review.
    reviewed = luck.uniform(patients) < np.where(switched, 0.8, _chance(0.3))
    return on, np.where(reviewed, wanted * on, patients.level)


def advance(patients: Patients, on: Flags, level: Integers, luck: Luck) -> tuple[Floats, Flags]:
    """One tick under this treatment. Gives each patient's chance of dying in it, and who is then discharged."""
    injury = patients.injury + 0.08 * (on & ~patients.on)
    patients.on, patients.level = on, level
    patients.drug = patients.drug + _chance(2.0) * (level - patients.drug)
    (agitation, excess), fatigue = patients.sedation(), patients.fatigue
    strain = ~on * np.maximum(injury + 0.08 * patients.drug - patients.reserve, 0)
    patients.fatigue = np.minimum(fatigue + _HOURS * (0.8 * strain - np.where(on, 0.4, 0.1) * fatigue), 2)
    healing = patients.healing * np.exp(-0.6 * (agitation + excess)) - 0.02 * fatigue
    patients.injury = np.clip(injury - _HOURS * healing + 0.012 * _HOURS**0.5 * luck.normal(patients), 0, 1.5)

    risk = 0.0003 + 0.0005 * on + 0.0015 * injury**2 + 0.001 * (agitation**2 + excess**2) + 0.03 * fatigue**2
    well = ~on & (strain == 0) & (fatigue < 0.1)
    return _chance(risk * np.exp((patients.age - 63) / 40)), luck.happens(patients, well / 24)
