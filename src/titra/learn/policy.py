"""A fitted policy, and the advice that it gives."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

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
from titra.errors import DataWarning, TableError
from titra.learn.behaviour import BehaviourModel
from titra.learn.fingerprints import Fingerprints

MAX_HOLD = 1_000
_CELLS_AT_ONCE = 1 << 22


class Rule(Protocol):
    def probabilities(self, x: Floats, allowed: Flags) -> Floats:
        """[rows, actions], and zero wherever an action is not allowed."""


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
        step, state = steps(order.offsets), {}
        for column in self.encoder.columns:
            name = source.require(column.name, "The policy needs it. Leave its cells empty where unknown.")
            state[name] = cells.state_column(source, name, as_categories=column.levels is not None)
        x = self.encoder.encode(pd.DataFrame(state, range(len(step))).take(order.rows), step, source.source)

        columns = read_allowed(source, order.rows)
        allowed = allowed_matrix(columns, self.actions, len(x))
        if (stuck := ~allowed.any(axis=1)).any():
            row = source.row_numbers[order.rows[stuck.argmax()]]
            raise TableError(f"{source.source}, row {row}: no action of the policy is allowed. Allow at least one.")
        if absent := sorted(set(self.restricted) - set(positions(columns, self.actions))):
            names = listing([f"allowed_{self.actions[code]}" for code in absent])
            warnings.warn(f"{source.source} has no {names}, so nothing is ruled out there.", DataWarning, stacklevel=2)

        probabilities, decided = _hold(self.decide(x, allowed), allowed, step % self.hold)
        labels = pd.Series(self.actions, dtype=object if len(set(map(type, self.actions))) > 1 else None)
        advice = pd.DataFrame(
            {
                "episode": cells.verbatim(source, order.episode_column).array[order.rows],
                "time": cells.verbatim(source, order.time_column).array[order.rows],
                "action": labels.take(probabilities.argmax(axis=1)).reset_index(drop=True),
                "decided": decided.astype(int),
            }
            | {f"p_{label}": column for label, column in zip(self.actions, probabilities.T, strict=True)}
        )
        if isinstance(table, pd.DataFrame) and not any(table.index.names):
            advice.index = table.index[source.row_numbers[order.rows]]
        return advice

    def save(self, path: str | os.PathLike[str]) -> None:
        from titra.learn.storage import to_bytes

        write_files({Path(path): to_bytes(self)})


def _hold(probabilities: Floats, allowed: Flags, phase: Integers) -> tuple[Floats, Flags]:
    """Between scheduled decisions, repeat the advice of the row before unless it has become impossible."""
    decided = np.ones(len(phase), bool)
    for since in range(1, phase.max() + 1):
        rows = np.flatnonzero(phase == since)
        held = probabilities[rows - 1].argmax(axis=1)
        rows, held = rows[allowed[rows, held]], held[allowed[rows, held]]
        probabilities[rows], decided[rows] = one_hot(held, allowed.shape[1]), False
    return probabilities, decided
