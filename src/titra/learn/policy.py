"""A fitted policy, and the advice that it gives."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from titra.arrays import Array, Flags, Floats, Integers
from titra.atomic import write_files
from titra.data import cells
from titra.data.actions import allowed_matrix, one_hot, positions, read_allowed
from titra.data.encoding import Encoder
from titra.data.files import load_table
from titra.data.names import Label, listing
from titra.data.ordering import put_in_order, steps
from titra.data.rows import RowReader, array_names, layout_and_values, named_columns
from titra.data.table import Table
from titra.display import card
from titra.errors import DataWarning, SettingError, TableError, require_whole
from titra.learn.behaviour import BehaviourModel
from titra.learn.fingerprints import Fingerprints

MAX_HOLD = 1_000
_CELLS_AT_ONCE = 1 << 22


class Rule(Protocol):
    def probabilities(self, x: Floats, allowed: Flags) -> Floats:
        """[rows, actions], and zero wherever an action is not allowed."""


class Advice(NamedTuple):
    """`probabilities` is the policy itself, and `action` the most probable one. It is not `decided` if it is held."""

    action: Label
    probabilities: dict[Label, float]
    decided: bool


def with_restrictions(x: Floats, allowed: Flags, restricted: Sequence[int]) -> Floats:
    """What is impossible for a patient says something about them, so the models see it too."""
    return np.hstack([x, allowed[:, restricted]], dtype=np.float32) if len(restricted) else x


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Probabilities of actions given a state. It decides on rows 0, `hold`, 2 * `hold` of an episode."""

    method: str
    settings: Mapping[str, Any]
    actions: tuple[Label, ...]
    discount: float
    hold: int
    encoder: Encoder
    restricted: tuple[int, ...]
    rule: Rule
    seen: Fingerprints
    # What a clinical package needs to apply the policy to raw signals. The core only stores it.
    use: Mapping[str, Any] = field(default_factory=dict)
    use_arrays: Mapping[str, Array] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Policy: {self.method}, {len(self.actions)} actions, {len(self.columns)} state columns>"

    def _repr_html_(self) -> str:
        facts = {
            "Actions": listing([str(label) for label in self.actions]),
            "State": listing(self.columns) + ", and the step number" * self.encoder.step,
            "Decides": "on every row" if self.hold == 1 else f"every {self.hold} rows",
            "Settings": ", ".join(f"{name}={it}" for name, it in self.settings.items() if it is not None),
        }
        return card(f"Policy: {self.method}", facts, *["It only imitates usual care."] * self.follows_usual_care)

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.encoder.columns]

    @property
    def follows_usual_care(self) -> bool:
        """Whether it only imitates the clinicians, in every state."""
        return isinstance(self.rule, BehaviourModel)

    def decide(self, x: Floats, allowed: Flags) -> Floats:
        """The probabilities of a fresh decision, for encoded states."""
        x, batch = with_restrictions(x, allowed, self.restricted), _CELLS_AT_ONCE // len(self.actions)
        parts = (slice(at, at + batch) for at in range(0, len(x), batch))
        return np.concatenate([self.rule.probabilities(x[part], allowed[part]) for part in parts])

    def recommend(self, table: Any, *, episode: str = "episode", time: str = "time") -> pd.DataFrame:
        """Advice for each row of a path or a frame, sorted by episode and time.

        `p_<action>` is the policy itself, and `action` is the most probable one. `decided` is 0 where an earlier
        decision is held. A frame's advice carries that frame's row labels, so it can be joined back.
        """
        texts = [episode, time, *(column.name for column in self.encoder.columns if column.levels is not None)]
        source = load_table(table, episode, texts=texts)
        order = put_in_order(source, episode, time)
        step = steps(order.offsets)
        x, allowed = self._states(source, order.rows, step)
        probabilities, decided = _hold(self.decide(x, allowed), allowed, step % self.hold)
        advice = pd.DataFrame(
            {
                "episode": cells.verbatim(source, order.episode_column).array[order.rows],
                "time": cells.verbatim(source, order.time_column).array[order.rows],
                "action": self._most_probable(probabilities),
                "decided": decided.astype(int),
            }
            | {f"p_{label}": column for label, column in zip(self.actions, probabilities.T, strict=True)}
        )
        if isinstance(table, pd.DataFrame) and not any(table.index.names):
            advice.index = table.index[source.row_numbers[order.rows]]
        return advice

    def advise(
        self, row: Any, *, step: int | None = None, previous: Label | None = None, allowed: Any = None
    ) -> Advice:
        """What `recommend` says of one row, in a fraction of the time.

        `row` maps the state columns, and any `allowed_` ones, to their values. For a policy from `from_arrays` it may
        be a bare observation. `step` counts the episode's rows from 0. Between scheduled decisions, `previous` is the
        action to hold. `allowed` is True or False for each of `actions`.
        """
        self._require_step(step)
        if step is None and previous is not None and self.hold > 1:
            raise SettingError("Give `step` with `previous`: it says whether a decision is due.")
        step = 0 if step is None else step
        require_whole("step", step, 0)
        key, values = layout_and_values(row)
        if (reader := self._readers.get(key)) is None:
            names = array_names(self.encoder, key) if isinstance(key, int) else key
            reader = self._readers[key] = RowReader(self.encoder, self.actions, names)
        x, possible = reader.read(values, step)
        if allowed is None:
            self._warn_of_absent_flags(reader.flags, "The state", stacklevel=3)
        elif (allowed := np.asarray(allowed)).dtype == bool and allowed.shape == (len(self.actions),):
            possible &= allowed
        else:
            raise SettingError(f"allowed must be True or False for each of the actions {self.actions}, not {allowed}.")
        if not possible.any():
            raise TableError("No action of the policy is allowed in this state. Allow at least one.")

        decided = bool(step % self.hold == 0) or not possible[0, held := self._held(previous, step)]
        if decided:
            chances = self.rule.probabilities(with_restrictions(x, possible, self.restricted), possible)[0]
        else:
            chances = (np.arange(len(self.actions)) == held).astype(float)
        return Advice(self.actions[chances.argmax()], dict(zip(self.actions, chances.tolist(), strict=True)), decided)

    def predict(self, observations: Any, *, step: Any = None) -> Array:
        """The most probable action of a fresh decision for each of the observations, given as to `from_arrays`."""
        self._require_step(step)
        columns = named_columns(observations)
        if not isinstance(observations, Mapping | pd.DataFrame):
            columns = dict(zip(array_names(self.encoder, len(columns)), columns.values(), strict=True))
        # The last column keeps a row whose values are all missing.
        source = Table.tidy("the observations", pd.DataFrame(columns | {"row is given": True}), first_row=0)
        rows, step = np.arange(len(source.cells)), np.asarray(0 if step is None else step)
        if step.dtype.kind not in "iu" or step.shape not in ((), rows.shape):
            raise SettingError(f"step must be one whole number, or one for each of the {len(rows):,} observations.")
        x, allowed = self._states(source, rows, np.broadcast_to(step, rows.shape))
        return self._most_probable(self.decide(x, allowed)).to_numpy()

    @cached_property
    def _readers(self) -> dict[tuple[Any, ...] | int, RowReader]:
        return {}

    def _states(self, source: Table, rows: Integers, step: Integers) -> tuple[Floats, Flags]:
        state = {}
        for column in self.encoder.columns:
            name = source.require(column.name, "The policy needs it. Leave its cells empty where unknown.")
            state[name] = cells.state_column(source, name, as_categories=column.levels is not None)
        x = self.encoder.encode(pd.DataFrame(state, range(len(step))).take(rows), step, source.source)
        columns = read_allowed(source, rows)
        allowed = allowed_matrix(columns, self.actions, len(x))
        if (stuck := ~allowed.any(axis=1)).any():
            row = source.row_numbers[rows[stuck.argmax()]]
            raise TableError(f"{source.source}, row {row}: no action of the policy is allowed. Allow at least one.")
        self._warn_of_absent_flags(positions(columns, self.actions), source.source, stacklevel=4)
        return x, allowed

    def _warn_of_absent_flags(self, flagged: Iterable[int], source: str, stacklevel: int) -> None:
        if absent := sorted(set(self.restricted).difference(flagged)):
            names = listing([f"allowed_{self.actions[code]}" for code in absent])
            warnings.warn(f"{source} has no {names}, so nothing is ruled out there.", DataWarning, stacklevel)

    def _require_step(self, step: object) -> None:
        if step is None and self.encoder.step:
            raise SettingError("This policy was learned from episodes of one length. Give `step`, counted from 0.")

    def _held(self, previous: Label | None, step: int) -> int:
        if previous is None or (code := int(positions([previous], self.actions)[0])) < 0:
            raise SettingError(
                f"At step {step} this policy holds its last action. Give that as `previous`: one of {self.actions}."
            )
        return code

    def _most_probable(self, probabilities: Floats) -> pd.Series:
        labels = pd.Series(self.actions, dtype=object if len(set(map(type, self.actions))) > 1 else None)
        return labels.take(probabilities.argmax(axis=1)).reset_index(drop=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        from titra.learn.storage import to_bytes

        write_files({Path(path): to_bytes(self)})


def require_policy(policy: object) -> None:
    if not isinstance(policy, Policy):
        raise SettingError(f"Expected a Policy, but got {type(policy).__name__}. A file opens with titra.load.")


def _hold(probabilities: Floats, allowed: Flags, phase: Integers) -> tuple[Floats, Flags]:
    """Between scheduled decisions, repeat the advice of the row before unless it has become impossible."""
    decided = np.ones(len(phase), bool)
    for since in range(1, phase.max() + 1):
        rows = np.flatnonzero(phase == since)
        held = probabilities[rows - 1].argmax(axis=1)
        rows, held = rows[allowed[rows, held]], held[allowed[rows, held]]
        probabilities[rows], decided[rows] = one_hot(held, allowed.shape[1]), False
    return probabilities, decided
