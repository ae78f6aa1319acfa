"""A fitted policy, and the advice that it gives."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Array, Flags, Floats, Integers
from titra.atomic import write_files
from titra.data import cells
from titra.data.actions import one_hot, positions
from titra.data.names import Label, listing
from titra.data.ordering import steps
from titra.data.rows import RowReader, array_names, layout_and_values
from titra.display import card
from titra.errors import SettingError, TableError, require_whole
from titra.learn.policies import asking
from titra.learn.policies.episode import Episode
from titra.learn.policies.parts import Parts
from titra.learn.policies.storage import read_parts, to_bytes
from titra.learn.rules.behaviour import BehaviourModel
from titra.learn.rules.deferring import Decisions, Deferring, decisions_of, hold

_CELLS_AT_ONCE = 1 << 22
_NEEDS_PREVIOUS = "This policy goes by the previous action."
_NEEDS_HISTORY = (
    "This policy goes by an episode's earlier rows. Give `recommend` a table with them, or advise row after row with "
    "`policy.start_episode()`. Learn with history='none' for a policy that needs one row."
)


class Advice(NamedTuple):
    """What a policy says of one row. It is a named tuple.

    Attributes
    ----------
    action : str, number or None
        The most probable action, or None where the policy leaves the decision to the clinician.
    probabilities : dict
        The chance of each action, which is the policy itself. Where it defers, they model usual care.
    decided : bool
        False where an earlier decision is held.
    defer : bool
        Whether the policy leaves the decision to the clinician.
    """

    action: Label | None
    probabilities: dict[Label, float]
    decided: bool

    @property
    def defer(self) -> bool:
        return self.action is None


def with_restrictions(x: Floats, allowed: Flags, restricted: Sequence[int]) -> Floats:
    """What is impossible for a patient says something about them, so the models see it too."""
    return np.hstack([x, allowed[:, restricted]], dtype=np.float32) if len(restricted) else x


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Parts):
    """A learned way of treating patients. It comes from a learner's `fit`, from `run_study` or from `load`.

    In each state it gives every action a probability, or else it defers to the clinician. It also defers on a row that
    lies far outside its training table. Where a requirement rules an action out, it chooses among the others.

    Attributes
    ----------
    actions : tuple
        The labels of the actions, in the order of their probabilities.
    columns : list of str
        The state columns that it reads.
    method : str
        The learner's name on the command line, such as "fqi".
    settings : mapping
        The learner's settings.
    discount : float
        The discount that it was learned for.
    hold : int
        It decides on rows 0, `hold`, 2 * `hold` of an episode, and keeps its action between them.
    needs_previous : bool
        Whether it goes by the action of the row before.
    needs_history : bool
        Whether it goes by an episode's earlier rows.
    always_defers : bool
        Whether it leaves every decision to the clinician.
    follows_usual_care : bool
        Whether it changes nothing, because it always defers or only imitates the clinicians.

    Examples
    --------
    >>> import titra
    >>> log = titra.synthetic.Dosing().log(100, seed=0)
    >>> policy = titra.Cloning(trees=5).fit(titra.read(log))
    >>> list(policy.recommend(log))
    ['episode', 'time', 'action', 'decided', 'defer', 'outside', 'p_high', 'p_low', 'p_none']
    >>> policy.advise(log.iloc[0]).action in policy.actions
    True
    """

    def __repr__(self) -> str:
        return f"<Policy: {self.method}, {len(self.actions)} actions, {len(self.columns)} state columns>"

    def _repr_html_(self) -> str:
        previous = ", and the earlier rows" if self.memory else ", and the previous action" * self.needs_previous
        facts = {
            "Actions": listing([str(label) for label in self.actions]),
            "State": listing(self.columns) + ", and the step number" * self.encoder.step + previous,
            "Decides": "on every row" if self.hold == 1 else f"every {self.hold} rows",
            "Settings": ", ".join(f"{name}={it}" for name, it in self.settings.items() if it is not None),
        }
        return card(f"Policy: {self.method}", facts, *filter(None, [self.caveat]))

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.encoder.columns]

    @property
    def needs_history(self) -> bool:
        return self.memory is not None

    @property
    def always_defers(self) -> bool:
        return isinstance(self.rule, Deferring) and self.rule.proposer is None and not self.requirement

    @property
    def follows_usual_care(self) -> bool:
        """Whether it changes nothing: it always defers to the clinicians, or only imitates them."""
        return self.always_defers or (isinstance(self.rule, BehaviourModel) and not self.requirement)

    @property
    def caveat(self) -> str:
        """A sentence for a policy that changes nothing, and otherwise empty."""
        if self.always_defers:
            return "It leaves every decision to the clinician."
        return "It only imitates usual care." * self.follows_usual_care

    def decisions(
        self, x: Floats, allowed: Flags, previous: Integers | None = None, recalled: Floats | None = None
    ) -> Decisions:
        """Fresh decisions for encoded states. `previous` holds places in `actions`, or -1 on an episode's first row.

        The policy defers outside its scope, and after an action that it never saw, given as any other number.
        `recalled` holds the features of its `memory`.
        """
        unknown = self.scope.outside(x) if self.scope else np.zeros(len(x), bool)
        x, batch = with_restrictions(x, allowed, self.restricted), _CELLS_AT_ONCE // len(self.actions)
        if self.requirement:
            allowed, bound, stuck = self.requirement.within(x, allowed)
            unknown = unknown | stuck
        if self.needs_previous:
            if previous is None:
                raise SettingError(f"{_NEEDS_PREVIOUS} Give `previous`, or learn with history='none'.")
            x, unknown = np.hstack([x, one_hot(previous, len(self.actions))]), unknown | (previous >= len(self.actions))
        if self.memory:
            if recalled is None:
                raise SettingError(_NEEDS_HISTORY)
            x = np.hstack([x, recalled])
        if len(x) <= batch:
            probabilities, defers = decisions_of(self.rule, x, allowed)
        else:
            parts = (
                decisions_of(self.rule, x[at : at + batch], allowed[at : at + batch]) for at in range(0, len(x), batch)
            )
            probabilities, defers = map(np.concatenate, zip(*parts, strict=True))
        if isinstance(self.rule, Deferring) and unknown.any():
            probabilities[unknown] = self.rule.usual_care.probabilities(x[unknown], allowed[unknown])
        return Decisions(probabilities, (defers & ~bound if self.requirement else defers) | unknown)

    def treatments(self, action: Label) -> dict[str, Label]:
        """Say what an action gives of each dose or treatment.

        Parameters
        ----------
        action : str or number
            One of the policy's `actions`.

        Returns
        -------
        dict
            The amount or label for each treatment's column, in the table's own units.
        """
        if (place := positions([action], self.actions)[0]) < 0:
            raise SettingError(f"{action!r} is not among the policy's actions, which are {self.actions}.")
        if self.regimen is None:
            return {"action": self.actions[place]}
        return {
            it.name: it.levels[at]
            for it, at in zip(self.regimen.parts, self.regimen.levels_of([action])[0], strict=True)
        }

    def decide(self, x: Floats, allowed: Flags) -> Floats:
        """The probabilities of those decisions."""
        return self.decisions(x, allowed).probabilities

    def places(self, labels: Iterable[object]) -> Integers:
        """Previous actions as `decisions` takes them. None is no action."""
        labels = list(labels)
        found = positions(labels, self.actions)
        return np.where(found >= 0, found, [-1 if it is None else len(self.actions) for it in labels])

    def recommend(
        self,
        table: Any,
        *,
        episode: str = "episode",
        time: str = "time",
        action: str = "action",
        bins: Sequence[float] | None = None,
        allow_shift: str | Sequence[str] = (),
    ) -> pd.DataFrame:
        """Advise on each row of a table.

        Parameters
        ----------
        table : path, or pandas or Polars frame
            It has the policy's state columns, and any ``allowed_`` ones. For a policy that goes by earlier treatment,
            it has all of each episode's rows so far, with what was given.
        episode, time : str
            The columns that name the episode and order its rows.
        action : str
            The column of what was given. It may be empty on an episode's last row.
        bins : sequence of float, optional
            The edges that cut that column into actions, if the training table was read with them.
        allow_shift : str or sequence of str
            Columns that may differ as a whole from the training table's. Any other such shift is an error.

        Returns
        -------
        pandas.DataFrame
            A row for each row, sorted by `episode` and `time`. A pandas frame's unnamed index is kept, for joining.

            - ``p_<action>`` is the chance of each action, and `action` is the most probable one.
            - `defer` is 1 where the clinician decides. `action` is then missing, and the chances model usual care.
            - `outside` is 1 where it defers because the row is unlike any that it learned from.
            - `decided` is 0 where an earlier decision is held.
            - With doses or several treatments, a column for each says what `action` gives of it.
        """
        request = asking.read_request(self, table, episode, time, action, bins, allow_shift)
        source, order, x, allowed, previous, recalled = request
        step, outside = steps(order.offsets), asking.rows_outside(self, x, source.source, stacklevel=3)
        probabilities, defers = fresh = self.decisions(x, allowed, previous, recalled)
        proposed = ~defers
        decided = hold(fresh, allowed, step % self.hold)
        if (left := defers & proposed).any():
            given: list[Any] = [None if part is None else part[left] for part in (previous, recalled)]
            probabilities[left] = self._when_deferring.decisions(x[left], allowed[left], *given).probabilities
        advice = pd.DataFrame(
            {
                "episode": cells.verbatim(source, order.episode_column).array[order.rows],
                "time": cells.verbatim(source, order.time_column).array[order.rows] if order.time_column else step,
                "action": _blanked(self._most_probable(probabilities), defers),
                "decided": decided.astype(int),
                "defer": defers.astype(int),
                "outside": outside.astype(int),
            }
            | {f"p_{label}": column for label, column in zip(self.actions, probabilities.T, strict=True)}
        )
        if self.regimen:
            each = pd.DataFrame(map(self.treatments, self.actions)).take(probabilities.argmax(axis=1))
            for name, column in each.reset_index(drop=True).items():
                if name not in advice:
                    advice.insert(advice.columns.size - len(self.actions), name, _blanked(column, defers))
        if isinstance(table, pd.DataFrame) and not any(table.index.names):
            advice.index = table.index[source.row_numbers[order.rows]]
        return advice

    def history(
        self,
        table: Any,
        *,
        episode: str = "episode",
        time: str = "time",
        action: str = "action",
        bins: Sequence[float] | None = None,
        allow_shift: str | Sequence[str] = (),
    ) -> Floats:
        """What the policy recalls at each row, as the ``history`` input of its ONNX model takes it.

        Parameters
        ----------
        table, episode, time, action, bins, allow_shift
            As for `recommend`.

        Returns
        -------
        numpy.ndarray
            Rows by features, in the order of `recommend`'s advice. It has no columns unless the policy `needs_history`.
        """
        read = asking.read_request(self, table, episode, time, action, bins, allow_shift)
        return (read.x[:, :0] if read.recalled is None else read.recalled).astype(float)

    def start_episode(self) -> Episode:
        """Begin to advise on one patient, row after row.

        Returns
        -------
        Episode
            It remembers the earlier rows, counts the steps and keeps to the policy's `hold`.
        """
        return Episode(self)

    def advise(
        self,
        row: Any,
        *,
        step: int | None = None,
        previous: Label | None = None,
        allowed: Any = None,
        deferred: bool = False,
    ) -> Advice:
        """Advise on one row. This gives what `recommend` does, in a fraction of the time.

        For a policy that `needs_history`, use `start_episode` instead.

        Parameters
        ----------
        row : dict, pandas.Series or array
            The state columns and any ``allowed_`` ones, with None or NaN where a value is missing. For a policy
            from arrays it may be a bare observation.
        step : int, optional
            The row's place in its episode, from 0. Give it if the policy has stages, or to keep to its `hold`.
        previous : str or number, optional
            The action that was really given at the row before. Between scheduled decisions, it is held. A policy
            that `needs_previous` needs it unless `step` is 0.
        allowed : sequence of bool, optional
            Which of the policy's `actions` are possible now.
        deferred : bool
            Whether the advice for the row before was to defer. Between scheduled decisions, the deferral is then held.

        Returns
        -------
        Advice
        """
        if self.memory and step != 0:
            raise SettingError(_NEEDS_HISTORY)

        def recall(x: Floats) -> Floats | None:
            return self.memory.advance(self.memory.blank(1), x, np.array([-1])) if self.memory else None

        return self.advise_recalling(recall, row, step, previous, allowed, deferred)

    def advise_recalling(
        self,
        recall: Callable[[Floats], Floats | None],
        row: Any,
        step: int | None,
        previous: Label | None,
        allowed: Any,
        deferred: bool,
    ) -> Advice:
        """`advise`, where `recall` takes the encoded row to the features of the memory."""
        self._require_step(step)
        if step is None and previous is not None and self.hold > 1:
            raise SettingError("Give `step` with `previous`: it says whether a decision is due.")
        if self.needs_previous and previous is None and step != 0:
            raise SettingError(f"{_NEEDS_PREVIOUS} Give it as `previous`, or step=0 on an episode's first row.")
        step = 0 if step is None else step
        require_whole("step", step, 0)
        key, values = layout_and_values(row)
        if (reader := self._readers.get(key)) is None:
            names = array_names(self.encoder, key) if isinstance(key, int) else key
            reader = self._readers[key] = RowReader(self.encoder, self.actions, names)
        x, possible = reader.read(values, step)
        if allowed is None:
            asking.warn_of_absent_flags(self, reader.flags, "The state", stacklevel=4)
        elif (allowed := np.asarray(allowed)).dtype == bool and allowed.shape == (len(self.actions),):
            possible &= allowed
        else:
            raise SettingError(f"allowed must be True or False for each of the actions {self.actions}, not {allowed}.")
        if not possible.any():
            raise TableError("No action of the policy is allowed in this state. Allow at least one.")

        due, before = bool(step % self.hold == 0), self.places([previous]) if self.needs_previous else None
        recalled = recall(x)
        # The action of advice that defers is None, so passing that on keeps the deferral.
        if not due and (deferred or (previous is None and isinstance(self.rule, Deferring))):
            usual = self._when_deferring.decisions(x, possible, before, recalled).probabilities[0]
            return Advice(None, dict(zip(self.actions, usual.tolist(), strict=True)), False)
        if decided := due or not possible[0, held := self._held(previous, step)]:
            (chances,), (defers,) = self.decisions(x, possible, before, recalled)
            if defers:
                asking.rows_outside(self, x, "The state", stacklevel=4)
        else:
            chances, defers = (np.arange(len(self.actions)) == held).astype(float), False
        action = None if defers else self.actions[chances.argmax()]
        return Advice(action, dict(zip(self.actions, chances.tolist(), strict=True)), decided)

    def predict(self, observations: Any, *, step: Any = None, previous: Any = None) -> Array:
        """Give the most probable action of a fresh decision for each observation.

        Parameters
        ----------
        observations : array, frame or mapping of arrays
            As for `from_arrays`.
        step : int or array of int, optional
            Each row's place in its episode, for a policy with stages.
        previous : sequence, optional
            Each row's previous action, or None on an episode's first row, for a policy that `needs_previous`.

        Returns
        -------
        numpy.ndarray
            An action for each row. Where the policy would defer, it is the clinicians' most probable one.
        """
        if self.memory:
            raise SettingError(_NEEDS_HISTORY)
        self._require_step(step)
        x, allowed = asking.read_observations(self, observations, step, previous)
        before = None if previous is None else self.places(previous)
        asking.rows_outside(self, x, "The observations", stacklevel=3)
        if self.requirement and (stuck := self.requirement.within(x, allowed).stuck).any():
            raise TableError(f"No action meets the requirement for observation {stuck.argmax()}. Use `recommend`.")
        return self._most_probable(self.decisions(x, allowed, before).probabilities).to_numpy()

    @cached_property
    def _when_deferring(self) -> "Policy":
        return replace(self, rule=self.rule.usual_care) if isinstance(self.rule, Deferring) else self

    @cached_property
    def _readers(self) -> dict[tuple[Any, ...] | int, RowReader]:
        return {}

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
        """Write the policy to a file that `load` opens. A failure leaves an earlier file whole.

        Parameters
        ----------
        path : path
            By custom it ends in .titra. An existing file is replaced only if it is a policy too.
        """
        write_files({Path(path): to_bytes(self)})


def load(path: str | os.PathLike[str]) -> Policy:
    """Open a policy that this or any earlier release of titra saved. No code in the file is run.

    Parameters
    ----------
    path : path
        A file from `Policy.save`, or a study's policy.titra.

    Returns
    -------
    Policy

    Raises
    ------
    PolicyFileError
        If the file is damaged, is no policy, or needs a later release.
    """
    return Policy(**vars(read_parts(path)))


def require_policy(policy: object) -> None:
    if not isinstance(policy, Policy):
        raise SettingError(f"Expected a Policy, but got {type(policy).__name__}. A file opens with titra.load.")


def _blanked(labels: pd.Series, rows: Flags) -> pd.Series:
    """With these rows missing. Whole numbers and flags stay what they are."""
    if not rows.any():
        return labels
    return labels.astype({"i": "Int64", "b": "boolean"}.get(labels.dtype.kind, labels.dtype)).mask(rows)
