"""The ICU simulator as a table of hourly decisions."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from titra.arrays import Array, Flags, Floats, Integers
from titra.icu import simulator
from titra.icu.design import Design
from titra.icu.propofol import ACTIONS, LEVELS, joint
from titra.synthetic.simulator import Luck, Simulator, Step

_DESIGN = Design(step=60)
_TICKS = _DESIGN.step // simulator.TICK


@dataclass(frozen=True)
class Unit:
    patients: simulator.Patients
    tick: int

    def __getitem__(self, kept: Flags) -> "Unit":
        return self if kept.all() else Unit(self.patients[kept], self.tick)


class Ward(Simulator):
    """From the 24th hour of ventilation. Orders change only on the hour, so a row's action is all that was done."""

    actions = ACTIONS
    discount = _DESIGN.step_discount
    event_reward = _DESIGN.death

    def start(self, luck: Luck) -> Unit:
        patients, own = simulator.Patients.admit(luck.count, luck.rng), _own(luck)
        for tick in range(simulator.FIRST_DAY):
            simulator.advance(patients, *simulator.usual_care(patients, tick, own), own)
            simulator.write_chart(patients, tick + 1, own)
        return Unit(patients, simulator.FIRST_DAY)

    def observe(self, state: Unit, luck: Luck) -> dict[str, Array]:
        return state.patients.state() | {"propofol": state.patients.level}

    def usual_care(self, seen: pd.DataFrame, state: Unit, luck: Luck) -> Floats:
        """The orders that an hour of the simulator's clinicians would come to on this chart."""
        orders = replace(state.patients)
        for _ in range(_TICKS):
            orders.on, orders.level = simulator.usual_care(orders, state.tick, _own(luck))
        return np.eye(len(ACTIONS))[joint(orders.on, orders.level)]

    def advance(self, state: Unit, action: Integers, luck: Luck) -> Step:
        patients, own = state.patients, _own(luck)
        before, was_on = patients.state(), patients.on
        spared, gone = np.ones(len(action)), np.zeros(len(action), bool)
        for tick in range(state.tick, state.tick + _TICKS):
            risk, discharged = simulator.advance(patients, action >= LEVELS, action % LEVELS, own)
            spared, gone = spared * (1 - risk * ~gone), gone | discharged
            simulator.write_chart(patients, tick + 1, own)
        reward = _DESIGN.reward.of_steps(before, patients.state(), was_on, patients.on, _DESIGN.hours)
        return Step(Unit(patients, state.tick + _TICKS), reward, gone, 1 - spared)


def _own(luck: Luck) -> simulator.Luck:
    return simulator.Luck(luck.count, luck.rng)


def weaning(seen: pd.DataFrame) -> Floats:
    """A protocol that is followed in one hour of four: extubate at an FiO2 of 40, and else dose by the chart.

    Fast breathing off the ventilator always brings it back.
    """
    # A reading that has expired counts as a typical one.
    seen = seen.fillna({"fio2": 40, "heart_rate": 85, "respiration_rate": 18})
    on, level = seen["ventilated"].to_numpy() > 0, seen["propofol"].to_numpy()
    wanted = (0.6 + (seen["fio2"] - 24) / 45 + (seen["heart_rate"] - 85) / 30).round().clip(0, LEVELS - 1)
    needed = np.where(on, seen["fio2"] > 40, seen["respiration_rate"] >= 32)
    ordered = joint(needed, needed * wanted.to_numpy(int))
    choice = np.eye(len(ACTIONS))
    return 0.25 * choice[ordered] + 0.75 * choice[np.where(on, joint(on, level), ordered)]
