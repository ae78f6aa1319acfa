"""The policy under evaluation, as probabilities on the rows of the evaluation data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import allowed_matrix, one_hot, positions
from titra.data.chances import Chances
from titra.data.encoding import Encoder
from titra.data.names import Label
from titra.data.trajectories import Trajectories
from titra.errors import TableError
from titra.learn.models.neighbours import Sample, examples
from titra.learn.policies.policy import Policy
from titra.learn.rules.deferring import Decisions, hold
from titra.learn.rules.memory import Memory

_ROWS_COMPARED = 3_000
# How far back a policy looks: at the row alone, at the previous action too, further, or nobody has said.
ROW, PREVIOUS, HISTORY, UNKNOWN = range(4)


@dataclass(frozen=True, eq=False)
class Target:
    """`actions` are the data's, then any that only the policy has. `unknown` are those that it lacks.

    On a row where a decision is held, `probabilities` repeat the logged action of the row before: that row only
    counts if the policy took that action too. Where the policy `defers`, they are the row's own logged action.

    In a study, each `part` of the rows follows a policy that was learned from the other parts. So each part's luck
    also shapes the others' policies, which adds variance. `spread` is the part of their mean squared departure
    from usual care that is such luck.

    A protocol may modify what the clinician would have given. `probabilities` are then for the logged action, and
    `overall` averages them over the clinician's choices. For continuous doses, `amounts` holds what it gives.

    A learned policy's summaries of the earlier rows are `recalled`. Models that see them can follow it as if it
    went by the row alone.
    """

    actions: tuple[Label, ...]
    unknown: tuple[Label, ...]
    allowed: Flags
    probabilities: Floats
    defers: Flags
    since_decision: Integers
    part: Integers | None = None
    spread: float = 0.0
    overall: Floats | None = None
    amounts: Floats | None = None
    reach: int = ROW
    recalled: Floats | None = None

    @classmethod
    def of(cls, data: Trajectories, labels: tuple[Label, ...], fresh: Decisions, scheduled: Flags) -> "Target":
        unknown = (label for label, at in zip(data.actions, positions(data.actions, labels), strict=True) if at < 0)
        actions, rows = _with_new(data, labels), np.arange(len(data))
        allowed = allowed_matrix(data.allowed_columns, actions, len(data))
        probabilities = np.zeros(allowed.shape)
        probabilities[:, positions(labels, actions)], defers = fresh.probabilities, fresh.defers.copy()
        phase = rows - np.maximum.accumulate(rows * scheduled)
        hold(Decisions(probabilities, defers), allowed, phase, data.action)
        probabilities[defers] = one_hot(data.action[defers], len(actions))
        return cls(actions, tuple(unknown), allowed, probabilities, defers, phase)

    @classmethod
    def deferring(cls, data: Trajectories, labels: tuple[Label, ...]) -> "Target":
        """Usual care itself, as a policy with these actions."""
        always = np.ones(len(data), bool)
        return cls.of(data, labels, Decisions(np.zeros((len(data), len(labels))), always), always)

    @classmethod
    def of_policy(cls, policy: Policy, data: Trajectories) -> "Target":
        if (stuck := allowed_matrix(data.allowed_columns, policy.actions, len(data)).sum(axis=1) == 0).any():
            raise TableError(
                f"{data.source}: none of the policy's actions is allowed in {data.place(stuck)}. "
                "Learn from a table that includes the action taken there."
            )
        target = cls.of(data, policy.actions, Asker(data).advice(policy, policy.actions), data.step % policy.hold == 0)
        return target.reading([policy], data)

    def reading(self, policies: Sequence[Policy], data: Trajectories) -> "Target":
        """With all that any of these policies reads of the earlier rows."""
        columns = dict[bytes, Floats]()
        for encoder, summaries in {(it.encoder, it.memory.summaries): None for it in policies if it.memory}:
            own = next(it for it in policies if it.encoder == encoder).places([*data.actions, None])
            found = Memory(summaries).recall(encoder.encode_all(data), own[data.previous_action], data.step)
            columns |= {fingerprint(column): column for column in found.T}
        reach = max(self.reach, PREVIOUS * any(policy.needs_previous for policy in policies))
        return replace(self, reach=reach, recalled=np.column_stack(list(columns.values())) if columns else None)

    @classmethod
    def of_folds(cls, policies: Sequence[Policy], data: Trajectories, fold: Integers) -> "Target":
        """`fold` holds, for each episode, the place of the policy that never saw it."""
        part, fresh = fold[data.episode], Decisions(np.empty((len(data), len(data.actions))), np.empty(len(data), bool))
        for place, policy in enumerate(policies):
            own = data.select(fold == place)
            fresh.probabilities[part == place], fresh.defers[part == place] = Asker(own).advice(policy, data.actions)
        holds = np.array([policy.hold for policy in policies])
        target = cls.of(data, data.actions, fresh, data.step % holds[part] == 0)
        # The jackknife's variance of the policy, on a few rows that all of them are asked about.
        asker = Asker(data.select(np.arange(data.episodes) % (1 + len(data) // _ROWS_COMPARED) == 0))
        variance = np.var([asker.advice(policy, data.actions)[0] for policy in policies], axis=0).sum(axis=1).mean()
        return replace(target.reading(policies, data), part=part, spread=float(len(policies) * variance))

    @property
    def chances(self) -> Floats:
        """Of each action, given the history alone."""
        return self.probabilities if self.overall is None else self.overall

    def steady(self, probabilities: Floats) -> "Target":
        """A fixed policy over the same actions, which decides on every row."""
        never = np.zeros_like(self.defers)
        return Target(self.actions, (), self.allowed, probabilities, never, np.zeros_like(self.since_decision))

    def constant(self, data: Trajectories, action: int) -> "Target":
        """One of the logged actions wherever it is possible, and elsewhere the clinician's choice."""
        possible = self.allowed[:, action]
        taken = one_hot(np.where(possible, action, data.action), len(self.actions)).astype(float)
        return replace(self.steady(taken), defers=~possible)

    def within(self, data: Trajectories, rows: Flags) -> "Target":
        """On some whole episodes: these `rows`, which make up `data`."""
        target = self.of(
            data, self.actions, Decisions(self.probabilities[rows], self.defers[rows]), self.since_decision[rows] == 0
        )
        part = None if self.part is None else self.part[rows]
        recalled = None if self.recalled is None else self.recalled[rows]
        return replace(target, part=part, spread=self.spread, reach=self.reach, recalled=recalled)

    @classmethod
    def of_chances(cls, given: Chances, data: Trajectories) -> "Target":
        target = cls.of(
            data, given.labels, Decisions(given.probabilities, given.defers), given.decided | (data.step == 0)
        )
        return replace(target, reach=UNKNOWN)


def fingerprint(column: Floats) -> bytes:
    return blake2b(column.tobytes()).digest()


def _with_new(data: Trajectories, labels: tuple[Label, ...]) -> tuple[Label, ...]:
    return data.actions + tuple(
        label for label, at in zip(labels, positions(labels, data.actions), strict=True) if at < 0
    )


class Asker:
    """Asks policies about a table's rows, and about each distinct state only once."""

    def __init__(self, data: Trajectories) -> None:
        self._data, self._states = data, dict[tuple[Encoder, bool, Memory | None], Sample]()

    def advice(self, policy: Policy, actions: tuple[Label, ...]) -> Decisions:
        """Fresh decisions among `actions`. Where none of the policy's actions is allowed, it defers."""
        data, key = self._data, (policy.encoder, policy.needs_previous, policy.memory)
        previous, width = policy.places([*data.actions, None])[data.previous_action], policy.encoder.width
        if key not in self._states:
            x = policy.encoder.encode_all(data)
            more: list[Any] = [policy.memory.recall(x, previous, data.step)] if policy.memory else []
            more += [
                it[:, None] for it in [*data.allowed_columns.values(), *[data.previous_action] * policy.needs_previous]
            ]
            self._states[key] = Sample.of(np.hstack([x, *more], dtype=np.float32) if more else x, data.action, 1)
        sample = self._states[key]
        rows = examples(sample.state)
        allowed = allowed_matrix(data.allowed_columns, actions, len(data))[rows]
        fresh, columns = allowed / allowed.sum(axis=1, keepdims=True), positions(policy.actions, actions)
        defers = np.ones(len(rows), bool)
        able: Integers | slice
        if len(able := np.flatnonzero(allowed[:, columns].any(axis=1))):
            able = slice(None) if len(able) == len(fresh) else able
            x, own = sample.states[able], np.zeros_like(fresh[able])
            recalled = x[:, width : width + policy.memory.width] if policy.memory else None
            given = x[:, :width], allowed[able][:, columns], previous[rows[able]], recalled
            own[:, columns], defers[able] = policy.decisions(*given)
            fresh[able] = own
        return Decisions(fresh[sample.state], defers[sample.state])
