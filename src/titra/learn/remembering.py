"""What a policy should remember, by what held-out patients show."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations

import numpy as np

from titra.arrays import Floats, Integers
from titra.data.actions import one_hot
from titra.data.trajectories import Trajectories
from titra.learn.models import history
from titra.learn.models.bellman import sums_ahead
from titra.learn.models.history import Summary, summarise
from titra.learn.models.linear import standardised
from titra.learn.task import Features

_MOST_ROWS, _FEWEST_PATIENTS, _MOST_READINGS, _MOST_COLUMNS = 30_000, 100, 24, 64
# The share of what the row leaves of the returns that the history must explain, by so many standard errors.
_LEAST_SHARE, _SURELY = 0.01, 3.0
_PENALTIES = 30.0, 300.0, 3e3, 1e6
_FOLDS = 3


def helpful_summaries(features: Features, x: Floats, discount: float) -> tuple[Summary, ...]:
    """Those that foretell outcomes, or the effects of actions, beyond the `features`. `x` holds the encoded rows.

    The target is each row's return less its prognosis, which the history says nothing about if rows are Markov. It is
    regressed on the row and the summaries, with slopes for each action. Kinds of summary are then dropped, one at a
    time, as long as held-out patients are predicted no worse.
    """
    data, sample = features.data, features.sample
    if data.patients < _FEWEST_PATIENTS or data.lengths.max() < 2:
        return ()
    outlook, rng = features.outlook(discount), np.random.default_rng(0)
    wanted = max(_FEWEST_PATIENTS * 5, data.patients * _MOST_ROWS / len(data))
    rows = np.flatnonzero((rng.permutation(data.patients) < wanted)[data.row_patient])
    surprise = sums_ahead(data, outlook.changes, discount)[rows]
    returns = surprise + outlook.baseline[sample.state[rows]]
    if surprise.var() <= 1e-3 * returns.var():
        return ()
    groups = _candidates(data, x, rows, returns)
    scores = partial(standardised, counts=np.ones(len(rows)))
    present = scores(sample.states[sample.state[rows]])
    past = [scores(summarise(group, x[rows], data.action[rows], data.step[rows])) for group in groups]
    present = present[:, _closest(present, returns, _MOST_COLUMNS)]
    errors, kept = _squared_errors(data, rows, surprise, present, past), list(range(len(groups)))
    alone = errors([])
    if not _explains(alone, errors(kept), 0, _LEAST_SHARE / 4):
        return ()
    # What an action does at once is far less noisy than the return, so it has a say in what is dropped.
    at_once = _squared_errors(data, rows, outlook.changes[rows], present, past)

    @cache
    def loss(*chosen: int) -> float:
        return float(errors(chosen).sum() + at_once(chosen).sum())

    while len(kept) > 1:
        fewer = min(combinations(kept, len(kept) - 1), key=lambda chosen: loss(*chosen))
        if loss(*fewer) > loss(*kept):
            break
        kept = list(fewer)
    helps = _explains(alone, errors(kept), _SURELY, _LEAST_SHARE)
    return tuple(summary for group in kept for summary in groups[group]) if helps else ()


def _explains(before: Floats, after: Floats, errors: float, share: float) -> bool:
    """Whether patients' squared errors fall by so many standard errors, and by this share."""
    fall = before - after
    return bool(fall.sum() > max(errors * np.linalg.norm(fall - fall.mean()), share * before.sum()))


def _closest(z: Floats, target: Floats, count: int) -> Integers:
    return np.sort(np.argsort(-np.abs((target - target.mean()) @ z))[:count])


def _candidates(data: Trajectories, x: Floats, rows: Integers, returns: Floats) -> list[list[Summary]]:
    """By kind: the time, the treatments so far, and the readings that change."""
    changing = np.array(history.changing(x[:, : x.shape[1] - data.staged], data), int)
    changing = changing[_closest(standardised(x[rows][:, changing]), returns, _MOST_READINGS)]
    groups = [
        [Summary(history.STEP)] * (not data.staged),
        [Summary(history.TOTAL, a) for a in range(len(data.actions))],
    ]
    groups += [[Summary(kind, int(of)) for of in changing] for kind in (history.MEAN, history.RECENT, history.FIRST)]
    return [group for group in groups if group]


def _squared_errors(
    data: Trajectories, rows: Integers, target: Floats, present: Floats, past: Sequence[Floats]
) -> Callable[[Sequence[int]], Floats]:
    """From a choice among the `past` to each patient's held-out squared error."""
    row, earlier = np.hstack([np.full((len(rows), 1), 5, np.float32), present]), np.hstack(past)
    # A summary that only repeats the row would seem to help, by easing the penalty on what the two share.
    repeated = np.linalg.solve((row.T @ row).astype(float) + np.eye(row.shape[1]), row.T @ earlier)
    z = np.hstack([row, earlier - row @ repeated.astype(np.float32)])
    edges = np.cumsum([1 + present.shape[1], *(part.shape[1] for part in past)])
    patient, action = np.unique(data.row_patient[rows], return_inverse=True)[1], data.action[rows]
    # Too many actions for slopes of their own share them.
    taken = one_hot(action, len(data.actions)) if len(data.actions) <= 32 else np.ones((len(rows), 1), bool)
    cells = [[np.flatnonzero(own & (patient % _FOLDS == fold)) for own in taken.T] for fold in range(_FOLDS)]
    both = np.column_stack([z, (target / (target.std() or 1)).astype(np.float32)])
    parts = [[both[cell] for cell in fold] for fold in cells]
    grams = np.array([[part.T @ part for part in fold] for fold in parts], float)
    others = grams.sum(axis=0) - grams

    def errors(chosen: Sequence[int]) -> Floats:
        columns = np.concatenate([np.arange(edges[0]), *(np.arange(*edges[at : at + 2]) for at in chosen)])
        gram, moment, eye = others[..., columns[:, None], columns], others[..., columns, -1:], np.eye(len(columns))

        def left(slopes: Floats) -> Floats:
            whole = np.zeros((*grams.shape[:2], both.shape[1]), np.float32)
            whole[..., columns], whole[..., -1] = -slopes[..., 0], 1
            found = np.empty(len(rows))
            for fold, own in np.ndindex(*grams.shape[:2]):
                found[cells[fold][own]] = parts[fold][own] @ whole[fold, own]
            return np.bincount(patient, found**2).astype(float)

        sums = gram.sum(axis=1, keepdims=True), moment.sum(axis=1, keepdims=True)
        shared = min(
            (np.linalg.solve(sums[0] + size * eye, sums[1]) for size in _PENALTIES), key=lambda w: left(w).sum()
        )
        own = (np.linalg.solve(gram + size * eye, moment - gram @ shared) for size in _PENALTIES[1:-1])
        return min([left(shared), *(left(shared + slopes) for slopes in own)], key=np.sum)

    return errors
