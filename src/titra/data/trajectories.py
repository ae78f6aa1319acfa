"""Episodes as flat arrays with offsets."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Array, Flags, Floats, Integers
from titra.data.actions import allowed_matrix
from titra.data.events import Events
from titra.data.names import Label, listing, name_key
from titra.data.ordering import steps
from titra.data.provenance import Provenance
from titra.data.treatments import Regimen
from titra.display import card
from titra.errors import SettingError, TableError, require_whole


class Finding(NamedTuple):
    """Something that the audit saw. A `stop` prevents learning. Messages hold no patient's values."""

    level: Literal["stop", "warning", "note"]
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """A table that has been understood and audited. `read` makes one, and ``len`` gives its number of rows.

    Attributes
    ----------
    episodes, patients : int
        How many there are.
    actions : tuple
        The labels of the actions that were logged.
    state : pandas.DataFrame
        The state columns. Here and in the next three, rows are in order of episode and time.
    time, reward : numpy.ndarray
        A number for each row. With an event the reward is -1 for the event, so that a value is minus a risk.
    action : numpy.ndarray
        Each row's action, as its place in `actions`.
    outcomes : mapping of numpy.ndarray
        The further outcomes, by name.
    offsets : numpy.ndarray
        Episode ``e`` is the rows from ``offsets[e]`` to ``offsets[e + 1]``.
    episode_ids, ended : numpy.ndarray
        Each episode's name, and whether it ended in an outcome. The others are censored.
    usual_gap : float or None
        The median time between rows, which is the time that a discount is for. None if they are evenly spaced.
    findings : tuple
        What the audit saw. Each has a `message` and a `level`, which is "stop", "warning" or "note".
    provenance : titra.recipes.Provenance or None
        How the table was made, if by a recipe.
    """

    source: str
    actions: tuple[Label, ...]
    # One value for each row.
    state: pd.DataFrame
    time: Floats
    action: Integers
    reward: Floats
    propensity: Floats | None
    allowed_columns: Mapping[str, Flags]
    # One value for each episode.
    offsets: Integers
    episode_ids: Array
    ended: Flags
    patient: Integers
    # Of the table that was read, also in its parts.
    staged: bool
    usual_gap: float | None
    default_discount: float | None
    roles: Mapping[str, str]
    findings: tuple[Finding, ...] = ()
    # With doses or several treatments, how actions are made of what was given.
    regimen: Regimen | None = None
    given: Floats | None = None
    outcomes: Mapping[str, Floats] = field(default_factory=dict)
    events: Events | None = None
    # With events, the least and the most that a value can be.
    limits: tuple[float, float] | None = None
    # How a state column of 0 and 1 was written, if as no and yes.
    words: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # How the table was built, if by a recipe.
    provenance: Provenance | None = None

    def __len__(self) -> int:
        return len(self.action)

    def __repr__(self) -> str:
        return (
            f"<Trajectories: {len(self):,} rows, {self.episodes:,} episodes, {self.patients:,} patients, "
            f"{len(self.actions)} actions, {self.state.shape[1]} state columns>"
        )

    def _repr_html_(self) -> str:
        facts = {
            "Size": f"{len(self):,} rows, {self.episodes:,} episodes, {self.patients:,} patients",
            "Actions": listing([str(label) for label in self.actions]),
            "State": listing(list(self.state)),
        }
        return card("Trajectories", facts, *(f"{it.level.capitalize()}: {it.message}" for it in self.findings))

    @property
    def episodes(self) -> int:
        return len(self.ended)

    @property
    def patients(self) -> int:
        return int(self.patient.max()) + 1

    @property
    def first(self) -> Integers:
        return self.offsets[:-1]

    @cached_property
    def last(self) -> Integers:
        return self.offsets[1:] - 1

    @cached_property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    @cached_property
    def step(self) -> Integers:
        return steps(self.offsets)

    @cached_property
    def episode(self) -> Integers:
        return np.repeat(np.arange(self.episodes), self.lengths)

    @property
    def previous_action(self) -> Integers:
        """The action of the row before, or -1 on an episode's first row."""
        return np.where(self.step > 0, np.roll(self.action, 1).astype(np.intp), -1)

    @cached_property
    def row_patient(self) -> Integers:
        return self.patient[self.episode]

    @cached_property
    def elapsed(self) -> Array:
        """The time since the episode's first row, in usual gaps."""
        return (
            self.step if self.usual_gap is None else (self.time - self.time[self.first][self.episode]) / self.usual_gap
        )

    @cached_property
    def durations(self) -> Floats:
        """The time to the next row, in usual gaps. A last row lasts as long as others of its action do on average."""
        lasts, goes_on = np.diff(self.elapsed, append=0.0), np.roll(self.step, -1) > 0
        total, count = (np.bincount(self.action, it * goes_on) for it in (lasts, 1.0))
        return np.where(goes_on, lasts, np.where(count > 0, total / np.maximum(count, 1), 1)[self.action])

    def discounts(self, discount: float) -> Floats:
        """From each row to the next."""
        return np.broadcast_to(discount, len(self)) if self.usual_gap is None else discount**self.durations

    @cached_property
    def terminal(self) -> Flags:
        rows = np.zeros(len(self), bool)
        rows[self.last[self.ended]] = True
        return rows

    @cached_property
    def allowed(self) -> Flags:
        return allowed_matrix(self.allowed_columns, self.actions, len(self))

    @property
    def unknowable(self) -> list[str]:
        """The columns that say how a decision turned out."""
        roles = "reward", "terminal", "event", "competing", "follow_up"
        return ["reward", "terminal", *self.outcomes, *(self.roles[it] for it in roles if it in self.roles)]

    @property
    def working_memory(self) -> int:
        """Roughly the bytes that one fit or one evaluation needs. A category may become 32 columns."""
        kinds = self.state.dtypes
        columns = sum(min(len(it.categories), 32) if isinstance(it, pd.CategoricalDtype) else 1 for it in kinds)
        return len(self) * (600 + 20 * columns + 100 * len(self.actions))

    def discount(self, chosen: float | None = None) -> float:
        """The discount to use: the chosen one if it suits these data, or else the default."""
        discount = self.default_discount if chosen is None else chosen
        if discount is None:
            raise SettingError(
                f"{self.source}: rows last longer after some actions than after others, and most episodes are "
                "censored. So the result would turn on how rewards are discounted. Space the rows evenly. Or, if "
                f"every reward falls at the time of its row, choose a --discount for each {self.usual_gap:g} of time."
            )
        require_discount(discount)
        if self.events and discount != 1:
            raise SettingError(f"The risk of {self.events.event!r} has a horizon, and no discount. Pass --discount 1.")
        if discount == 1 and not self.ended.any():
            raise SettingError(
                f"{self.source}: a discount of 1 needs episodes that end, and all of these are censored. "
                "Choose a discount below 1, such as --discount 0.99."
            )
        return float(discount)

    def return_bounds(self, discount: float) -> tuple[float, float]:
        """The least and the most that any run of the logged rewards could be worth."""
        if self.limits:
            return self.limits

        def most(reward: Floats) -> float:
            options = [reward[self.terminal].max(initial=-np.inf)]
            if not self.terminal.all():
                ongoing, kept = reward[~self.terminal], self.discounts(discount)[~self.terminal]
                endless = np.inf if ongoing.max() > 0 else -np.inf
                options.append(np.max(ongoing / np.maximum(1 - kept, 1e-300)) if discount < 1 else endless)
            return float(max(options))

        return -most(-self.reward), most(self.reward)

    def place(self, rows: Flags) -> str:
        """The first of these rows, in words."""
        row = int(rows.argmax())
        return f"step {self.step[row] + 1} of episode {self.episode_ids[self.episode[row]]!r}"

    def by_patient(self, values: Floats, rows: Integers | slice = slice(None)) -> Floats:
        """Each patient's sum of `values`, which are given for `rows`."""
        return np.bincount(self.row_patient[rows], values, self.patients).astype(float)

    def folds(self, count: int, rng: np.random.Generator) -> Integers:
        """A fold for each row, shared by all of a patient's rows."""
        return (rng.permutation(self.patients) % count)[self.row_patient]

    def split(self, test_share: float = 0.3, seed: int = 0) -> tuple["Trajectories", "Trajectories"]:
        """Deal the patients at random into a training part and a test part.

        Parameters
        ----------
        test_share : float
            The share of the patients to hold out.
        seed : int
            Fixes who is held out.

        Returns
        -------
        train, test : Trajectories
            They have no patient in common.
        """
        require_whole("seed", seed, 0)
        if not 0 < test_share < 1:
            raise SettingError(f"The share of patients held out must be between 0 and 1, not {test_share}.")
        if self.patients < 2:
            raise TableError(f"{self.source} holds one patient, and a split needs at least two.")
        count = min(max(round(test_share * self.patients), 1), self.patients - 1)
        held_out = (np.random.default_rng(seed).permutation(self.patients) < count)[self.patient]
        return self.select(~held_out), self.select(held_out)

    def select(self, episodes: Flags) -> "Trajectories":
        """The flagged episodes, with only the actions that they logged."""
        rows = episodes[self.episode]
        used, action = np.unique(self.action[rows], return_inverse=True)
        return replace(
            self,
            actions=tuple(self.actions[code] for code in used),
            state=self.state[rows].reset_index(drop=True),
            time=self.time[rows],
            action=action.astype(np.int32),
            reward=self.reward[rows],
            propensity=None if self.propensity is None else self.propensity[rows],
            allowed_columns={label: column[rows] for label, column in self.allowed_columns.items()},
            offsets=np.append(0, np.cumsum(self.lengths[episodes])),
            episode_ids=self.episode_ids[episodes],
            ended=self.ended[episodes],
            patient=np.unique(self.patient[episodes], return_inverse=True)[1],
            given=None if self.given is None else self.given[rows],
            outcomes={name: column[rows] for name, column in self.outcomes.items()},
            events=self.events and self.events.select(episodes, rows),
        )

    def recut(self, regimen: Regimen) -> "Trajectories":
        """With the doses cut into other levels."""
        assert self.given is not None
        action, actions = regimen.actions(self.given)
        return replace(self, regimen=regimen, action=action, actions=actions)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of what was understood, so it ignores the file's format and the order of its rows."""
        digest = hashlib.sha256(
            repr(([str(label) for label in self.actions], list(map(name_key, self.state)))).encode()
        )
        parts = [self.action, self.reward, self.offsets, self.ended, self.patient, self.allowed]
        parts += [] if self.propensity is None else [self.propensity]
        parts += [*self.outcomes.values(), *([] if self.given is None else [self.given])]
        parts += [self.events.end, self.events.exit] if self.events else []
        for part in parts if self.usual_gap is None else [*parts, self.elapsed]:
            digest.update(np.ascontiguousarray(part, np.float64).data)
        for _, column in self.state.items():
            digest.update(pd.util.hash_pandas_object(column, index=False).to_numpy().data)
        return digest.hexdigest()


def require_discount(discount: float | None) -> None:
    if discount is not None and not 0 <= discount <= 1:
        raise SettingError(f"discount must be from 0 to 1, not {discount}.")


def require_trajectories(data: object) -> None:
    """Raise unless `data` was read by titra, and its audit found nothing that would make a result wrong."""
    if not isinstance(data, Trajectories):
        raise TableError(f"Expected Trajectories, but got {type(data).__name__}. Pass it through titra.read first.")
    if stops := [finding.message for finding in data.findings if finding.level == "stop"]:
        raise TableError(f"{data.source}: " + "\n".join(stops))
