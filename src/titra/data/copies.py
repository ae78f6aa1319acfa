"""Telling copies from records that agree by chance.

One rule serves a table's patients, training patients that are met again, and walks: matches are copies if twice as many
as chance is expected to give would reach their number less than once in a million tables. The functions below bound
what chance gives, without a model of the patients.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import action_hashes
from titra.data.disclosure import Shared
from titra.data.hashing import hash_rows
from titra.data.names import name_key
from titra.data.trajectories import Trajectories

_BY_CHANCE, _MARGIN = 1e-6, 2
# Added to a count that chance may have kept low.
_UNSEEN = 3
_SKETCHED_VALUES, _SKETCHED_ROWS = 12, 3


def beyond_chance(found: int, expected: float) -> bool:
    """The rule, for a count that is Poisson's."""
    if found <= _MARGIN * expected:
        return False
    from scipy.special import pdtrc

    return bool(pdtrc(found - 1, _MARGIN * expected) < _BY_CHANCE)


def agreements_needed(chance: float, comparisons: float) -> int:
    """How many values in a row, each agreeing with this `chance`, make one match among all the comparisons a copy."""
    return int(np.log(_BY_CHANCE / _MARGIN / comparisons) / np.log(chance)) + 1


def telling(matched: Flags, chance: Floats) -> Flags:
    """Of the `matched` records, those of the largest group of unlikely ones whose matches are beyond chance."""
    for most in 1, 0.1, 1e-3, 1e-6, 1e-9, 1e-12:
        if beyond_chance(int(matched[among := chance <= most].sum()), float(chance[among].sum())):
            return matched & among
    return np.zeros(len(matched), bool)


def chance_of_a_twin(data: Trajectories, content: Integers) -> Floats:
    """For each episode, a bound on the chance that another in such a table has its `content`.

    A twin needs the same first state and the same changes after it. Each of those that no other content has would
    recur no more often than such a state or change does in this table (Good 1953). Five times that allows for values
    that hang together.
    """
    x = np.zeros((len(data), max(data.state.shape[1], 1)), np.float32)
    for at, (_, column) in enumerate(data.state.items()):
        x[:, at] = column if column.dtype.kind == "f" else column.cat.codes
    later, kind = data.step > 0, pd.factorize(content)[0]
    kept = ~pd.Series(kind).duplicated().to_numpy()[data.episode]
    # A value that stays says nothing new. One that changes is taken as it is, since differences would not be exact.
    x[1:][later[1:, None] & (x[1:] == x[:-1])] = np.nan
    values, owner, log_chance = hash_rows(x), kind[data.episode], np.zeros(kind.max() + 1)
    for rows in kept & ~later, kept & later:
        value, own = np.divmod(pd.unique(pd.factorize(values[rows])[0] * len(kind) + owner[rows]), len(kind))
        alone = np.bincount(value)[value] == 1
        recurs = 5 * (np.count_nonzero(~alone) + 1) / (len(value) + 1)
        log_chance += np.bincount(own, alone, len(log_chance)) * np.log(min(recurs, 1))
    return np.exp(log_chance)[kind]


def too_often(content: Integers, stratum: Integers) -> Flags:
    """The records that stand two, three or four times, where independent draws could not give so many that do.

    If N_k contents stand k times, such draws from any distribution have E[N_k]^2 <= (k + 1) / k E[N_(k-1)] E[N_(k+1)],
    by Cauchy and Schwarz's inequality (Chao 1984).
    """
    kind = pd.factorize(content)[0]
    times, found = np.bincount(kind)[kind], np.zeros(len(kind), bool)
    for own in (stratum == it for it in np.unique(stratum[times > 1])):
        standing = np.bincount(times[own], minlength=6)[:6] // np.arange(6).clip(1)
        for k in 2, 3, 4:
            bound = np.sqrt((k + 1) / k * (standing[k - 1] + _UNSEEN) * (standing[k + 1] + _UNSEEN))
            found |= own & (times == k) & beyond_chance(standing[k], bound)
    return found


def met_again(known: Integers, new: Integers) -> int:
    """How many of the `new` records are among the `known`, or 0 if the two could be independent samples.

    Of the contents that stand twice in all, those in both samples are expected to be at most twice the geometric mean
    of those within each, by the same inequality. The two samples need not come from one distribution.
    """
    kind = pd.factorize(np.concatenate([known, new]))[0]
    ours, theirs = (np.bincount(it, minlength=len(kind)) for it in np.split(kind, [len(known)]))
    within_known, across, within_new = np.bincount(theirs[ours + theirs == 2], minlength=3)
    bound = 2 * np.sqrt((within_known + _UNSEEN) * (within_new + _UNSEEN))
    return int(theirs[ours > 0].sum()) if beyond_chance(across, bound) else 0


class Grid(NamedTuple):
    """Cells a quarter of a standard deviation wide, or more, for a few columns. Rounding seldom changes a cell."""

    widths: dict[str, float]
    rows: int

    @classmethod
    def of(cls, data: Trajectories) -> "Grid":
        """On the columns that tell episodes apart best."""
        rows, widths = int(min(np.median(data.lengths), _SKETCHED_ROWS)), dict[str, float]()
        first = data.state.select_dtypes("floating").iloc[data.first[:5_000]]
        for name in first.nunique().sort_values(ascending=False, kind="stable").index[: _SKETCHED_VALUES // rows]:
            if (shared := Shared.of(data.state[name].to_numpy(), data.row_patient)) and shared.deviation:
                widths[name] = float(2 ** np.ceil(np.log2(shared.deviation / 4)))
        return cls(widths, rows)

    def sketches(self, data: Trajectories) -> Integers:
        """For each episode, a hash of the cells and the actions of its first rows."""
        names, action = {name_key(name): name for name in data.state}, action_hashes(data.actions)[data.action]
        rows = np.minimum(data.first[:, None] + np.arange(self.rows), data.last[:, None])
        parts = [(action[rows] >> np.uint64(40)).astype(float)]
        for name, width in self.widths.items():
            column = pd.to_numeric(data.state[names[name_key(name)]].iloc[rows.ravel()], "coerce")
            # The offset keeps the cells' edges off round numbers.
            parts.append(np.floor(column.to_numpy(np.float32).reshape(rows.shape) / width + 0.381966))
        return hash_rows(np.hstack(parts))


def copied_episodes(data: Trajectories) -> list[list[str]]:
    """The identifiers of each set of episodes that are one, though they stand under different patients."""
    columns = pd.concat([data.state, pd.DataFrame({0: data.action, 1: data.reward, 2: data.step})], axis=1)
    exact = np.add.reduceat(pd.util.hash_pandas_object(columns, index=False).to_numpy(), data.first)
    for content in exact, None:
        content = Grid.of(data).sketches(data) if content is None else content
        episodes = pd.DataFrame({"content": content, "patient": data.patient}).drop_duplicates()
        own, repeated = episodes.index.to_numpy(), episodes["content"].duplicated(keep=False).to_numpy()
        if not repeated.any():
            continue
        found = too_often(content[own], np.minimum(data.lengths[own], _SKETCHED_ROWS))
        if content is exact:
            once = ~episodes["content"].duplicated().to_numpy()
            found[once] |= telling(repeated[once], chance_of_a_twin(data, exact)[own][once])
        if found.any():
            copies = episodes[episodes["content"].isin(content[own][found])]
            return [data.episode_ids[it].tolist() for it in copies.groupby("content", sort=False).groups.values()]
    return []
