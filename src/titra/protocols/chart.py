"""What a protocol may see of a table, and what its answers mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from titra.arrays import Array, Flags, Floats, Integers
from titra.data.actions import positions
from titra.data.encoding import merged_spellings
from titra.data.names import Label, as_written, listing, name_key
from titra.data.sql import refuse
from titra.data.trajectories import Trajectories
from titra.data.treatments import Regimen, Treatment


@dataclass(frozen=True, eq=False)
class Chart:
    """Some of a table's rows, each with all the earlier ones of its episode. `given` is as in a Regimen."""

    data: Trajectories
    rows: Integers
    state: pd.DataFrame
    regimen: Regimen
    given: Floats
    seed: int
    # Added to `step` and `time`, to find out whether a protocol reads them.
    late: int = 0

    @classmethod
    def of(cls, data: Trajectories, seed: int) -> "Chart":
        state = data.state.assign(**{name: _as_written(column) for name, column in data.state.items()})
        regimen = data.regimen or Regimen((Treatment(data.roles["action"], data.actions),))
        given = data.action[:, None].astype(float) if data.given is None else data.given
        return cls(data, np.arange(len(data)), state, regimen, given, seed)

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, rows: Flags) -> "Chart":
        return replace(
            self, rows=self.rows[rows], state=self.state[rows].reset_index(drop=True), given=self.given[rows]
        )

    def cut_at_random(self, rng: np.random.Generator) -> tuple[Flags, Flags]:
        """The rows as far as a random one of each episode, and those last rows."""
        episode = self.data.episode[self.rows]
        last = (rng.random(episode.max() + 1) * np.bincount(episode)).astype(int)[episode]
        return self.step <= last, self.step == last

    def filled(self, name: str, value: Label) -> "Chart":
        return replace(self, state=self.state.assign(**{name: self.state[name].fillna(value)}))

    @cached_property
    def step(self) -> Integers:
        return self.data.step[self.rows]

    @cached_property
    def treatments(self) -> dict[str, int]:
        """Each treatment's place by its column. A lone one is also `action`."""
        found = {name: at for at, name in enumerate(self.regimen.names)}
        return found if len(found) > 1 or "action" in map(name_key, [*found, *self.state]) else found | {"action": 0}

    @cached_property
    def columns(self) -> dict[str, Callable[[], pd.Series]]:
        """How to make each column other than the treatments. The table's own come before titra's."""
        found: dict[str, Callable[[], pd.Series]] = {name: partial(self.state.__getitem__, name) for name in self.state}
        added: dict[str, Callable[[], pd.Series]] = {"step": lambda: pd.Series(self.step + self.late)}
        for name in self.data.roles.get("time", "time"), "time":
            added[name] = lambda: pd.Series(self.data.time[self.rows] + self.late)
        added["elapsed"] = lambda: added["time"]() - self.data.time[self.data.first[self.data.episode[self.rows]]]
        for name, at in self.treatments.items():
            added[f"previous_{name}"] = partial(self._previous, partial(self.written, at, self.given))
            if self.regimen.parts[at].edges is not None:
                added[f"total_{name}"] = partial(self._total, at)
        added |= {f"previous_{name}": partial(self._previous, make) for name, make in found.items()}
        taken = set(map(name_key, [*found, *self.treatments]))
        return found | {name: make for name, make in added.items() if name_key(name) not in taken}

    @property
    def kinds(self) -> dict[str, list[Label] | None]:
        labels = {name: list(column.cat.categories) for name, column in self.state.select_dtypes("category").items()}
        parts = {name: self.regimen.parts[at] for name, at in self.treatments.items()}
        labels |= {name: _typed(part.levels) for name, part in parts.items() if part.edges is None}
        return {
            it: labels.get(it, labels.get(it.removeprefix("previous_"))) for it in [*parts, *self.columns]
        } | dict.fromkeys(self.state.select_dtypes(exclude="category"))

    def _previous(self, make: Callable[[], pd.Series]) -> pd.Series:
        return make().shift().mask(self.step == 0)

    def _total(self, at: int) -> pd.Series:
        return (
            pd.Series(self.given[:, at]).groupby(self.data.episode[self.rows]).cumsum().shift().mask(self.step == 0, 0)
        )

    def written(self, at: int, given: Floats) -> pd.Series:
        """One treatment as the table has it."""
        part = self.regimen.parts[at]
        if part.edges is not None:
            return pd.Series(given[:, at])
        return pd.Series(pd.Series(_typed(part.levels)).array.take(given[:, at].astype(np.intp)))

    def uniform(self, stream: int, draw: int, draws: int) -> Floats:
        """A random number for each row. A row's `draws` are evenly spread, so their mean is nearly exact."""
        rng = np.random.default_rng([self.seed, stream])
        return (rng.permutation(draws)[draw] / draws + rng.random(len(self.data))[self.rows]) % 1

    def understood(self, at: int, answers: Any, what: str) -> Floats:
        """A protocol's answers for one treatment, as amounts or as the places of labels."""
        part, answers = self.regimen.parts[at], pd.Series(answers)
        if (empty := answers.isna().to_numpy()).any():
            remedy = "Say what to do there, with an ELSE or with coalesce for a missing value."
            refuse(what, f"gives NULL for {part.name!r} {self._places(empty)}. {remedy}")
        found: Array
        if part.edges is not None:
            found = pd.to_numeric(answers, errors="coerce").to_numpy(float)
            wrong, remedy = ~np.isfinite(found), "A dose is a finite number."
        else:
            codes, distinct = pd.factorize(answers)
            found = positions(distinct, part.levels)[codes].astype(float)
            wrong, remedy = found < 0, f"The table has {listing(list(map(str, part.levels)))}."
        if wrong.any():
            answer = str(answers.iloc[wrong.argmax()])[:60]
            refuse(what, f"gives the unknown {part.name} {answer!r} {self._places(wrong)}. {remedy}")
        return found

    def _places(self, wrong: Flags) -> str:
        row = self.rows[wrong.argmax()]
        first = f"step {self.data.step[row] + 1} of episode {self.data.episode_ids[self.data.episode[row]]!r}"
        return f"in {wrong.sum():,} rows, first at {first}"


def _typed(labels: Sequence[Label]) -> list[Label]:
    """With a file's True and False as the flags that they are."""
    texts = [str(it).lower() for it in labels]
    return [it == "true" for it in texts] if set(texts) <= {"true", "false"} else list(labels)


def _as_written(column: pd.Series) -> pd.Series:
    """Codes as numbers. Single precision stays so, or a stored 1.2 would lie above a protocol's 1.2."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = as_written(list(column.cat.categories))
        return merged_spellings(column) if any(isinstance(it, str) for it in levels) else column.astype(float)
    single = column.astype(np.float32)
    return single if single.astype(float).equals(column) and (column % 0.25).any() else column
