"""State columns that hold what a clinician could not have known: who the patient is, or what happened next."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from titra.arrays import Array, Floats, Integers
from titra.data.names import name_key
from titra.data.trajectories import Finding, Trajectories

_SAMPLE = 20_000
_FEWEST = 20
_KINDS = 10
_OUTCOME = r"die[ds]|dea(th|d)|mortal|expire|surviv|alive|outcome|discharg"
_IDENTIFIER = r"(.*[_.])?(id|ids|mrn|ssn|uuid|guid|identifier)|(patient|subject|record|stay|case).*(id|no|number)"


@lru_cache(maxsize=16)
def _sample(rows: int) -> Integers:
    return np.random.default_rng(0).permutation(rows)[:_SAMPLE].copy()


def dependence(values: Floats, target: Array, group: Integers, *, ordered: bool) -> float:
    """How nearly `target` is a function of `values`: about 0 if unrelated, and 1 if determined.

    After sorting by `values`, neighbours have like targets only if the two are related (as in Chatterjee's
    rank correlation). Neighbours of one `group` are skipped, since they are alike for other reasons.
    """
    if len(values) < _FEWEST:
        return 0.0
    sample = _sample(len(values))
    order = sample[np.argsort(values[sample], kind="stable")]
    _, codes, counts = np.unique(target[order], return_inverse=True, return_counts=True)
    apart = np.diff(group[order]) != 0
    if apart.sum() < _FEWEST - 1 or len(order) - counts.max() < 5:
        return 0.0
    if ordered and len(counts) > 2:
        rank = (np.cumsum(counts) - counts / 2)[codes]
        gaps, chance = np.diff(rank)[apart] ** 2, 2 * rank.var()
    else:
        gaps, chance = np.diff(codes)[apart] != 0, 1 - np.sum((counts / len(order)) ** 2)
    # Even a perfect threshold has one unlike pair, at the threshold.
    return float(1 - (gaps.sum() - gaps.max()) / len(gaps) / chance)


def leaks(data: Trajectories, name: str, vouched: bool) -> list[Finding]:
    """What is suspect about one state column. A column that the user vouched for stops nothing."""
    column = data.state[name]
    values = column.to_numpy() if column.dtype.kind == "f" else column.cat.codes.to_numpy().astype(float)
    values = np.where(column.isna(), np.inf, values)
    findings = []
    unknowable = f"If it was not known before the decision, pass --ignore {name!r}"
    if _is_identifier(data, name, values):
        remedy = f"Map it with --patient or --episode, or pass --ignore {name!r}"
        findings.append(("looks like an identifier", remedy, True))
    elif reason := _gives_away_outcome(data, name, values):
        # Where it is the whole state, the outcome simply follows from the state.
        findings.append((f"gives away the outcome: {reason}", unknowable, data.state.shape[1] > 1))
    elif data.ended.sum() >= 100 and _foretells(data, values) >= 0.6:
        findings.append(("predicts the outcome suspiciously well from an episode's first row", unknowable, False))
    elif dependence(values, data.reward, data.episode, ordered=True) >= 0.99:
        findings.append(("determines the reward of its own row", unknowable, False))
    elif re.match(r"(next|future)_", name_key(name)):
        findings.append(("is named like a value from after the decision", unknowable, False))
    if _gives_away_action(data, values):
        claim = "gives away the action, so the table shows no alternative to what was done"
        findings.append((claim, unknowable, False))
    return [
        Finding("stop", f"Column {name!r} {claim}. {remedy}. To keep it, list it in --state.")
        if stops and not vouched
        else Finding("warning", f"Column {name!r} {claim}. {remedy}.")
        for claim, remedy, stops in findings
    ]


def is_fixed(data: Trajectories, values: Floats) -> bool:
    return np.array_equal(values, values[data.first][data.episode])


def _is_identifier(data: Trajectories, name: str, values: Floats) -> bool:
    known = values[np.isfinite(values)]
    if not len(known) or (known != np.round(known)).any():
        return False
    distinct, is_text = len(pd.unique(known)), data.state[name].dtype.kind != "f"
    named = re.fullmatch(_IDENTIFIER, name_key(re.sub(r"(?<=[a-z])(?=I[Dd]$)", "_", name))) is not None
    if is_text or named:
        shared = max(_FEWEST, data.patients / (10 if named else 4))
        return distinct == len(data) >= _FEWEST or (is_fixed(data, values) and distinct >= min(data.patients, shared))
    # Whole numbers that nobody shares may still be a measurement, unless they count, rise or are very long.
    own = values if distinct == len(data) else values[data.first] if is_fixed(data, values) else values[:0]
    if len(own) < 100 or distinct < min(data.patients, len(own)) or len(known) < len(values):
        return False
    return bool(np.ptp(known) < 2 * distinct or (np.diff(own) >= 0).all() or known.min() >= 1e7)


def _has_outcomes(data: Trajectories) -> bool:
    """Where the last reward is like any other, it is no outcome."""
    final, ongoing = data.reward[data.terminal], data.reward[~data.terminal]
    return len(final) > 0 and (len(ongoing) == 0 or np.abs(final - ongoing.mean()).mean() > 2 * ongoing.std())


def _foretells(data: Trajectories, values: Floats) -> float:
    """How nearly an episode's first value and a kind of outcome, such as death, tell each other."""
    if not _has_outcomes(data):
        return 0.0
    start, outcome = values[data.first[data.ended]], data.reward[data.terminal]
    patient, scores = data.patient[data.ended], [0.0]
    for rows in (np.full(len(start), True), np.isfinite(start)):
        if len(pd.unique(outcome)) <= _KINDS:
            scores.append(dependence(start[rows], outcome[rows], patient[rows], ordered=True))
        elif len(pd.unique(start)) <= _KINDS:
            scores.append(dependence(outcome[rows], start[rows], patient[rows], ordered=False))
    return max(scores)


def _gives_away_outcome(data: Trajectories, name: str, values: Floats) -> str | None:
    first, last, patient = data.first[data.ended], data.last[data.ended], data.patient[data.ended]
    outcome, ongoing = data.reward[last], ~data.terminal

    def determines(rows: Integers, target: Array) -> bool:
        # A measured outcome may follow its own baseline closely, so only near-identity counts there.
        bar = 0.9 if len(pd.unique(target)) <= _KINDS else 0.99
        return dependence(values[rows], target, patient, ordered=True) >= bar

    if _has_outcomes(data):
        # In episodes of one row, a subgroup with very different rewards looks just like an outcome.
        bar = 0.25 if re.search(_OUTCOME, name_key(name)) else 0.9 if ongoing.any() else np.inf
        if determines(first, outcome) or _foretells(data, values) >= bar:
            return "its value on an episode's first row tells the final reward"
        if ongoing.any() and (values[ongoing] == values[ongoing][0]).all():
            # In a staged trial the last stage is known to be the last, and may have columns of its own.
            marks_end = not data.staged and data.step[ongoing].any() and (values[last] != values[ongoing][0]).all()
            if marks_end or determines(last, outcome):
                return "it changes only on an episode's last row, and tells how that ends"
    lengths = data.lengths[data.ended]
    if len(pd.unique(lengths)) >= 5 and determines(first, lengths):
        return "its value on an episode's first row tells how long the episode lasts"
    return None


def _gives_away_action(data: Trajectories, values: Floats) -> bool:
    def tells(rows: Integers, lag: int) -> float:
        return dependence(values[rows], data.action[rows - lag], data.episode[rows], ordered=False)

    if dependence(values, data.action, data.episode, ordered=False) < 0.95:
        return False
    # The previous action is a legitimate state, however seldom the action changes.
    later = np.flatnonzero(data.step > 0)
    return tells(data.first, 0) >= 0.95 or tells(later, 0) > tells(later, 1)
