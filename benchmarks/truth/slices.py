"""The slice simulator as a table of pacing decisions, ten seconds apart."""

import numpy as np
import pandas as pd

from titra.arrays import Array, Floats, Integers
from titra.epilepsy.signals.features import Framing
from titra.epilepsy.signals.rewards import Rewards
from titra.epilepsy.simulation import slices
from titra.epilepsy.simulation.experiment import RATES
from titra.synthetic.simulator import Luck, Simulator, Step

_SECONDS = 10
_STEPS = _SECONDS * slices._STEPS_A_SECOND
_WORTH = Rewards().at(Framing(step=_SECONDS))
_TISSUE = slices.Tissue()
# A state is the tissue's own variables, and then these.
_BATH, _FIRING, _QUIET, _RATE, _RECENT = range(-5, 0)


class Slices(Simulator):
    """A lab keeps each rate for another row with chance 0.6, and otherwise draws one afresh.

    Published logs keep a rate for minutes, which shows too few changes to judge a policy that makes them. The table
    holds what a lab would note and not the 114 features, because the field potential would triple the cost.
    """

    actions = RATES
    discount = 0.9

    def start(self, luck: Luck) -> Floats:
        """After 10 to 60 seconds without pacing, so that the slices are out of step."""
        state = np.tile([*slices.Slice()._state, 0, 0, 0, 0, 0], (luck.count, 1))
        state[:, _BATH] = luck.rng.uniform(*_TISSUE.bath, luck.count)
        for row, rows, rng in zip(state, luck.rng.integers(1, 7, luck.count), _streams(luck), strict=True):
            for _ in range(rows):
                _pace(row, 0.0, rng)
        return state

    def observe(self, state: Floats, luck: Luck) -> dict[str, Array]:
        return {
            "bath": state[:, _BATH].round(1),
            "firing": ((state[:, _FIRING] + 0.01) * np.exp(0.2 * luck.normal())).round(3),
            "potassium": (state[:, slices._K] + 0.2 * luck.normal()).round(1),
            "burst_seconds": (state[:, slices._UP] / slices._STEPS_A_SECOND).round(),
            "quiet_seconds": state[:, _QUIET].copy(),
            "last_rate": state[:, _RATE].copy(),
            "recent_rate": state[:, _RECENT].round(2),
        }

    def usual_care(self, seen: pd.DataFrame, state: Floats, luck: Luck) -> Floats:
        keep = 0.6 * (seen["time"].to_numpy()[:, None] > 0)
        return keep * (state[:, [_RATE]] == RATES) + (1 - keep) / len(RATES)

    def advance(self, state: Floats, action: Integers, luck: Luck) -> Step:
        rows = zip(state, action, _streams(luck), strict=True)
        return Step(state, np.array([_pace(row, RATES[code], rng) for row, code, rng in rows]))


def _streams(luck: Luck) -> list[np.random.Generator]:
    return [np.random.default_rng(int(it * 2**53)) for it in luck.uniform()]


def _pace(row: Floats, hertz: float, rng: np.random.Generator) -> float:
    """Move one slice on by a row, in place, and give the reward. A seizure counts once it is known for one."""

    def under_way() -> float:
        return row[slices._UP] * (row[slices._UP] > slices._SEIZURE_STEPS)

    charged, pulses = under_way(), row[slices._PULSES]
    trace, ended = slices._integrate(row[:_BATH], row[_BATH], hertz, _TISSUE.noise * rng.standard_normal(_STEPS))
    seizing = (ended.sum() + under_way() - charged) / _STEPS
    row[_FIRING], row[_QUIET] = trace[:, 1].mean(), 0 if seizing else row[_QUIET] + _SECONDS
    row[_RATE], row[_RECENT] = hertz, 0.75 * row[_RECENT] + 0.25 * hertz
    return float(_WORTH.of(seizing, row[slices._PULSES] - pulses))


def pacing_by_bath(seen: pd.DataFrame) -> Floats:
    """1 Hz in the more excitable baths, and 0.5 Hz in the others."""
    return np.eye(len(RATES))[np.where(seen["bath"] > 8.5, RATES.index(1.0), RATES.index(0.5))]
