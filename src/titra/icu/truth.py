"""What policies are really worth in the simulator, from the 24th hour of ventilation."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from titra.arrays import Floats, Integers
from titra.icu.design import Design
from titra.icu.propofol import ACTIONS, LEVELS, joint, level_of
from titra.icu.simulator import DOSES, FIRST_DAY, LONGEST, TICK, Luck, Patients, advance, usual_care, write_chart
from titra.learn.policies.policy import Policy
from titra.learn.policies.ward import Ward
from titra.progress import stage

# From the state by column, each patient's number and their previous action among ACTIONS or -1, to the probabilities of
# ACTIONS as [rows, actions]. A row of zeros defers.
Advice: TypeAlias = Callable[[Mapping[str, Floats], Integers, Integers], Floats]

_NEGLIGIBLE = 0.002


def obstacle(design: Design) -> str | None:
    """Why a policy from this design cannot be run in the simulator, if so."""
    if design.as_published:
        return "The paper's states are fitted to later measurements, so no policy can be given them in time."
    if design.step % TICK or level_of(DOSES, design.doses).tolist() != list(range(LEVELS)):
        return f"The simulator needs a step in tens of minutes, and a level for each of its doses, {DOSES.tolist()}."
    return None


def advice_of(policy: Policy) -> Advice:
    names = [column.name for column in policy.encoder.columns if column.width]
    ward = Ward(policy, ACTIONS)

    def advise(state: Mapping[str, Floats], number: Integers, previous: Integers) -> Floats:
        x = np.array([state.get(name, np.nan * state["age"]) for name in names], np.float32).T
        return ward.advise(number, np.ascontiguousarray(x), np.ones((len(x), len(policy.actions)), bool), previous)

    return advise


def true_returns(policies: Sequence[Advice], design: Design, stays: int, seed: int) -> Floats:
    """[1 + policies, stays]: expected returns under usual care and then each policy, for the same new patients.

    Death is weighted by its chance and not drawn, which removes most of the noise.
    """
    rng = np.random.default_rng([seed, 1])
    patients, luck, survived = Patients.admit(stays, rng), Luck(stays, rng), np.ones(stays)
    for tick in range(FIRST_DAY):
        survived *= 1 - advance(patients, *usual_care(patients, tick, luck), luck)[0]
        write_chart(patients, tick + 1, luck)

    returns = np.zeros((1 + len(policies)) * stays)
    place = np.arange(len(returns))
    patients, weight = patients[place % stays], (survived / survived.mean())[place % stays]
    with stage("Simulating the true values"):
        for start in range(FIRST_DAY, LONGEST, design.step // TICK):
            before, was_on, draw = patients.state(), patients.on, luck.uniform(patients)
            edges, action = np.searchsorted(place, stays * np.arange(1, len(policies) + 2)), np.zeros(len(place), int)
            treated = np.zeros(len(place), bool)
            previous = np.where(start > FIRST_DAY, joint(patients.on, patients.level), -1)
            for advise, (first, last) in zip(policies, pairwise(edges), strict=True):
                if last > first:
                    state = {name: column[first:last] for name, column in before.items()}
                    chances = advise(state, patients.number[first:last], previous[first:last])
                    action[first:last] = (np.cumsum(chances, axis=1)[:, :-1] <= draw[first:last, None]).sum(axis=1)
                    treated[first:last] = chances.any(axis=1)
            staying, deaths = np.ones(len(place)), np.zeros(len(place))
            for tick in range(start, start + design.step // TICK):
                on, level = usual_care(patients, tick, luck)
                on, level = np.where(treated, action >= LEVELS, on), np.where(treated, action % LEVELS, level)
                risk, discharged = advance(patients, on, level, luck)
                deaths, staying = deaths + staying * risk, staying * (1 - risk) * ~discharged
                write_chart(patients, tick + 1, luck)
            reward = design.reward.of_steps(before, patients.state(), was_on, patients.on, design.hours)
            returns[place] += weight * (reward + deaths * design.death)
            weight = weight * staying * design.step_discount
            if not (kept := weight > _NEGLIGIBLE).any():
                break
            if not kept.all():
                patients, place, weight = patients[kept], place[kept], weight[kept]
    return returns.reshape(-1, stays)
