"""Aggregates that show where a policy differs from usual care, and how well the data cover it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import allowed_matrix, one_hot
from titra.data.disclosure import FEWEST_PATIENTS, Shared, patients_by
from titra.data.encoding import common_levels, merged_spellings
from titra.data.trajectories import Trajectories
from titra.evaluation.cuts import AT_MOST, rounded, written
from titra.evaluation.scoring import Scorer
from titra.learn.policies.policy import Policy
from titra.learn.policies.scope import Scope, Usual

_PROFILES = 3
_ROWS_FOR_EDGES = 20_000
_EDGES = np.array([0, 0.001, 0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 1])


class Calibration(NamedTuple):
    """Usual care's modelled chances by tenths, beside the shares that were observed."""

    predicted: list[float]
    observed: list[float]
    error: float
    log_loss: float
    log_loss_without_state: float


class Overlap(NamedTuple):
    """How likely clinicians were to do what the policy does. This is the check of positivity.

    Attributes
    ----------
    edges : list of float
        The edges of bands of an action's chance under usual care.
    policy, usual_care : list of float
        The share of each one's decisions that falls in each band.
    untried : float
        The share of the decisions that the policy would meet in which its action has next to no precedent.
    propensities : {"estimated", "known"}
        Where the chances come from.
    calibration : named tuple
        The `predicted` and `observed` shares of actions, their mean `error`, and the model's `log_loss` beside the
        `log_loss_without_state`.
    """

    edges: list[float]
    policy: list[float]
    usual_care: list[float]
    untried: float
    propensities: str
    calibration: Calibration


class Influence(NamedTuple):
    column: str
    change: float


class ColumnShift(NamedTuple):
    column: str
    kind: str
    learned: dict[str, object] | None
    here: dict[str, object] | None
    outside: float
    shifted: bool


class Shift(NamedTuple):
    outside: float
    columns: list[ColumnShift]


class Profile(NamedTuple):
    """Both mixes of actions in each group of a column. `gap` is how much their difference varies between groups."""

    column: str
    groups: list[str]
    ordered: bool
    policy: list[list[float]]
    usual_care: list[list[float]]
    gap: float


class Differences(NamedTuple):
    """What the policy does beside what clinicians did, on the rows where a decision is due.

    Attributes
    ----------
    actions : list of str
        The labels of the actions.
    policy, usual_care : list of float
        Each action's share of the decisions.
    deferred, firm : float
        The shares in which it defers, and in which it gives one action for certain.
    profiles : list of named tuples
        For up to three columns, both mixes of actions within each of the `column`'s `groups`.
    """

    actions: list[str]
    policy: list[float]
    usual_care: list[float]
    deferred: float
    firm: float
    profiles: list[Profile]


def overlap(scorer: Scorer) -> Overlap:
    """How likely clinicians were to do what the policy does, and whether those likelihoods can be believed."""
    data, behaviour = scorer.data, scorer.nuisance.treatment
    taken = one_hot(data.action, behaviour.shape[1])
    decided = scorer.target.since_decision == 0
    band = np.searchsorted(_EDGES[1:-1], behaviour[decided].ravel())
    policy, usual = (
        (np.bincount(band, share[decided].ravel(), len(_EDGES) - 1) / decided.sum()).tolist()
        for share in (scorer.target.probabilities, taken)
    )
    tenth = np.minimum(behaviour.ravel() * 10, 9).astype(int)
    count, predicted, observed = (np.bincount(tenth, it) for it in (None, behaviour.ravel(), taken.ravel()))
    met = scorer.applied.weights[scorer.leader].rows
    patients = patients_by(tenth, np.repeat(data.row_patient, behaviour.shape[1]))
    shown, frequency = (count >= 20) & (patients >= FEWEST_PATIENTS), np.bincount(data.action) / len(data)
    calibration = Calibration(
        predicted=(predicted[shown] / count[shown]).tolist(),
        observed=(observed[shown] / count[shown]).tolist(),
        error=float(np.abs(predicted - observed).sum() / count.sum()),
        log_loss=float(-np.log(behaviour[taken]).mean()),
        log_loss_without_state=float(-np.sum(frequency * np.log(frequency))),
    )
    untried = float(np.average(scorer.applied.ratios.untried, weights=met))
    source = "estimated" if data.propensity is None else "known"
    return Overlap(_EDGES.tolist(), policy, usual, untried, source, calibration)


def drivers(policy: Policy, data: Trajectories, seed: int) -> list[Influence]:
    """For each state column, the share of the advice that changes when that column is shuffled among rows."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(data))[:2_000]
    x = policy.encoder.encode(data.state.iloc[rows], data.step[rows], data.source)
    allowed = allowed_matrix(data.allowed_columns, policy.actions, len(data))[rows]
    previous = policy.places([*data.actions, None])[data.previous_action]
    memory = policy.memory
    recalled = memory.recall(policy.encoder.encode_all(data), previous, data.step)[rows] if memory else None
    advice, found = policy.decisions(x, allowed, previous := previous[rows], recalled), []

    def change(x: Floats, previous: Integers, recalled: Floats | None) -> float:
        """A deferral is the same advice, whatever the model of usual care makes of it."""
        other = policy.decisions(x, allowed, previous, recalled)
        moved = _distance(other.probabilities, advice.probabilities) * ~advice.defers
        return float(np.where(other.defers == advice.defers, moved, 1).mean())

    spans = list(zip(policy.columns, policy.encoder.spans, strict=True))
    for name, span in [*spans, ("(step number)", slice(-1, None))] if policy.encoder.step else spans:
        shuffled = x.copy()
        shuffled[:, span] = rng.permutation(x[:, span])
        found.append(Influence(name, change(shuffled, previous, recalled)))
    if policy.needs_previous:
        found.append(Influence("(previous action)", change(x, rng.permutation(previous), recalled)))
    if recalled is not None:
        found.append(Influence("(earlier rows)", change(x, previous, rng.permutation(recalled))))
    return sorted(found, key=lambda driver: -driver.change)


def shift(policy: Policy, data: Trajectories) -> Shift | None:
    """These patients beside those that the policy learned from, by each episode's first known readings."""
    if not policy.scope:
        return None
    x = policy.encoder.encode_all(data)
    outside, shifted = policy.scope.rows_outside(x), policy.scope.shifts(x, data.offsets)

    def described(usual: Usual | None) -> dict[str, object] | None:
        return usual and {"quartiles": usual.quartiles, "missing_at_first": usual.missing[0]}

    sides = zip(policy.encoder.columns, policy.scope.columns, Scope.of(data, policy.encoder, x).columns, strict=True)
    columns = [
        ColumnShift(
            column=column.name,
            kind="numbers" if column.levels is None else "categories",
            learned=described(learned),
            here=described(here),
            outside=float(np.mean(outside.get(column.name, 0))),
            shifted=column.name in shifted,
        )
        for column, learned, here in sides
        if learned
    ]
    return Shift(float(policy.scope.outside(x).mean()), columns)


def differences(scorer: Scorer) -> Differences:
    """The two mixes of actions on the rows where the policy decides: overall, and along the columns where they part."""
    data, decided = scorer.data, scorer.target.since_decision == 0
    policy, defers = scorer.target.probabilities[decided], scorer.target.defers[decided]
    taken = one_hot(data.action[decided], policy.shape[1])
    mixes = policy.astype(np.float32), taken.astype(np.float32)
    profiles = [profile for name in data.state if (profile := _profile(data, name, decided, *mixes))]
    return Differences(
        actions=[str(label) for label in scorer.target.actions],
        policy=policy.mean(axis=0).tolist(),
        usual_care=taken.mean(axis=0).tolist(),
        deferred=float(defers.mean()),
        firm=float(np.mean((policy.max(axis=1) == 1) & ~defers)),
        profiles=sorted(profiles, key=lambda profile: -profile.gap)[:_PROFILES],
    )


def _distance(one: Floats, other: Floats) -> Floats:
    """Total variation: the least share of decisions on which the two must disagree."""
    return np.abs(one - other).sum(axis=1) / 2


def _groups(data: Trajectories, name: str) -> tuple[Integers, list[str]]:
    column = data.state[name]
    if isinstance(column.dtype, pd.CategoricalDtype):
        common, patients = common_levels(column := merged_spellings(column), data)
        levels = column.cat.categories[[code for code in np.argsort(-patients)[:6] if common[code]]]
        return levels.get_indexer(column), list(levels)
    values = column.to_numpy(np.float32)
    known = values[:: 1 + len(values) // _ROWS_FOR_EDGES]
    known = known[~np.isnan(known)]
    edges = np.unique([rounded(it, known) for it in np.quantile(known, [0.2, 0.4, 0.6, 0.8])] if len(known) else [])
    edges = edges[shared.holds(edges.astype("f"))] if (shared := Shared.of(values, data.row_patient)) else edges[:0]
    names = [f"{AT_MOST} {written(edge)}" for edge in edges] + [f"> {written(edge)}" for edge in edges[-1:]]
    names = names or ["known"]
    return np.where(np.isnan(values), len(names), np.searchsorted(edges.astype("f"), values)), [*names, "missing"]


def _profile(data: Trajectories, name: str, rows: Flags, policy: Floats, taken: Floats) -> Profile | None:
    group, names = _groups(data, name)
    group = group[rows]
    if len(shown := np.flatnonzero(patients_by(group, data.row_patient[rows]) >= FEWEST_PATIENTS)) < 2:
        return None
    members = (group == shown[:, None]).astype(np.float32)
    sizes = members.sum(axis=1, dtype=float)
    ours, theirs = (members @ mix / sizes[:, None] for mix in (policy, taken))
    shift = ours - theirs
    gap = np.average(_distance(shift, np.average(shift, axis=0, weights=sizes)), weights=sizes)
    ordered = data.state[name].dtype.kind == "f"
    return Profile(name, [names[code] for code in shown], ordered, ours.tolist(), theirs.tolist(), float(gap))
