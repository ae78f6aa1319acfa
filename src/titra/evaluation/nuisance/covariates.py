"""What the models see of each row: the row itself, and a summary of the rows before it."""

from dataclasses import dataclass

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import one_hot
from titra.data.encoding import Encoder
from titra.data.trajectories import Trajectories
from titra.evaluation.nuisance.overlooked import Screen
from titra.evaluation.target import PREVIOUS, Target, fingerprint
from titra.learn.habit import previous_action_matters
from titra.learn.models import history
from titra.learn.models.history import Summary, summarise
from titra.learn.models.linear import standardised
from titra.learn.models.terms import forward_selection
from titra.learn.policies.policy import with_restrictions

MOST_SUMMARIES, _MOST_STAGES = 40, 100
_ROWS_TO_SCREEN, _CELLS_TO_SCREEN = 15_000, 6_000_000


@dataclass(frozen=True, eq=False)
class Covariates:
    """`x` is [rows, columns] with NaN where missing. Its first `present` columns are the row, and the rest the history.

    The row includes the previous action if clinicians go by it, or the policy reads or holds it, and the times
    since the row before and the first row if rows are unevenly spaced. `doses` flags the columns that sum up older
    actions. Rows are of one `kind` if they are at one stage, and have the same treatment running.
    """

    x: Floats
    present: int
    doses: Flags
    kind: Integers
    running: bool = False
    recalled: frozenset[bytes] = frozenset()

    @classmethod
    def of(cls, data: Trajectories, target: Target, returns: Floats) -> "Covariates":
        """Every state column counts, also those that the policy ignores: any of them may confound."""
        allowed, phase, running = target.allowed, target.since_decision, target.reach == PREVIOUS
        encoder = Encoder.fit(data, every_level=True)
        state, actions = encoder.encode_all(data), len(data.actions)
        parts = [with_restrictions(state, allowed, np.flatnonzero(~allowed.all(axis=0)).tolist())]
        if data.usual_gap is not None:
            parts.append(_gaps(data))
        if held := bool(phase.any()):
            parts.append(phase[:, None].astype("f"))
        if running := bool(running or held or previous_action_matters(data, parts[0])):
            parts.append(one_hot(data.previous_action, actions).astype("f"))
        # A level only roughly says what was given.
        amounts = np.empty((len(data), 0), np.float32)
        if data.regimen and data.regimen.continuous and data.given is not None and data.lengths.max() > 1:
            amounts = (np.roll(data.given, 1, axis=0) * (data.step > 0)[:, None]).astype(np.float32)
            parts += [amounts] * running
        row = np.hstack(parts, dtype=np.float32) if len(parts) > 1 else parts[0]
        if data.lengths.max() == 1:
            row = np.hstack([row, Screen.of(data, [row], returns).products(state)])
            return cls(row, row.shape[1], np.zeros(row.shape[1], bool), np.zeros(len(data), int))

        # Clinicians also saw how the last step went.
        earned = np.where(data.step > 0, np.roll(data.reward, 1), 0).astype(np.float32)
        readings = np.column_stack([state[:, : state.shape[1] - encoder.step], amounts, earned])
        if data.usual_gap is not None:
            readings = np.column_stack([_gaps(data)[:, 0], readings])
        treatments, changing = history.OF_TREATMENTS[int(running) :], history.changing(readings, data)
        summaries = [Summary(history.STEP), Summary(history.UNCHANGED)][encoder.step :]
        optional = [Summary(kind, code) for kind in treatments for code in range(actions)]
        optional += [Summary(kind, at) for at in changing for kind in history.OF_READINGS]
        if len(optional) > MOST_SUMMARIES:
            optional = _most_telling(optional, data, readings, row, returns)
        summaries += optional
        treated = _set_by_treatment(readings, data)
        running = running or bool(treated[:-1].any())
        treated[-1 - amounts.shape[1] : -1] = True
        doses = [
            treated[it.of] if it.kind in history.OF_READINGS else it.kind in (history.LATELY, history.TOTAL)
            for it in summaries
        ]
        earlier = summarise(summaries, readings, data.action, data.step)
        screen = Screen.of(data, [row, earlier], returns)
        products, lags = screen.products(state), screen.lags(readings, [at for at in changing if not treated[at]])
        x, present = np.hstack([row, products, earlier, lags]), row.shape[1] + products.shape[1]
        kind = (1 + data.previous_action) * running
        if data.staged:
            # The first row is a stage of its own, however many rows share each later one.
            stage = -(-data.step * _MOST_STAGES // max(data.lengths.max() - 1, _MOST_STAGES))
            kind = np.unique(stage * (actions + 1) + kind, return_inverse=True)[1]
        return cls(x, present, np.array([False] * present + doses + [False] * lags.shape[1]), kind, running)

    def lack(self, target: Target) -> bool:
        """Whether the row lacks something that this policy reads."""
        if target.reach == PREVIOUS and not self.running:
            return True
        return target.recalled is not None and not self.recalled >= set(map(fingerprint, target.recalled.T))

    def recalling(self, data: Trajectories, target: Target) -> "Covariates":
        """With what this policy reads of the earlier rows as part of the row."""
        parts = [one_hot(data.previous_action, len(data.actions))] * (not self.running)
        recalled = self.x[:, :0] if target.recalled is None else target.recalled
        x = np.hstack([self.x[:, : self.present], *parts, recalled, self.x[:, self.present :]], dtype=np.float32)
        added = x.shape[1] - self.x.shape[1]
        doses, known = np.insert(self.doses, self.present, [True] * added), set(map(fingerprint, recalled.T))
        kind = self.kind * (len(data.actions) + 1) + (data.previous_action + 1) * (not self.running)
        kind = np.unique(kind, return_inverse=True)[1]
        return Covariates(x, self.present + added, doses, kind, True, self.recalled | known)


def _gaps(data: Trajectories) -> Floats:
    """[rows, 2]: the time since the row before, and since the first."""
    return np.column_stack([np.where(data.step > 0, np.roll(data.durations, 1), 0), data.elapsed]).astype(np.float32)


def _set_by_treatment(readings: Floats, data: Trajectories) -> Flags:
    """The columns that the previous action all but determines, such as the dose that is running."""
    rows = np.flatnonzero(data.step > 0)
    rows = rows[:: 1 + len(rows) // _ROWS_TO_SCREEN]
    z, before = standardised(readings[rows]), one_hot(data.action[rows - 1], len(data.actions))
    explained = np.sum((before.T @ z) ** 2 / np.maximum(before.sum(axis=0), 1)[:, None], axis=0)
    return explained > 0.9 * np.sum(z**2, axis=0)


def _most_telling(
    summaries: list[Summary], data: Trajectories, readings: Floats, row: Floats, returns: Floats
) -> list[Summary]:
    """Those that add most to the row in a linear fit, half of them to the action and half to the return.

    A confounder shows in both, so either half can catch it (double selection: Belloni, Chernozhukov and Hansen 2014).
    """
    wanted = min(_ROWS_TO_SCREEN, _CELLS_TO_SCREEN // (len(summaries) + row.shape[1]))
    rows = np.flatnonzero(data.episode % (1 + len(data) // wanted) == 0)
    candidates = summarise(summaries, readings[rows], data.action[rows], data.step[rows])
    z = standardised(np.hstack([row[rows], candidates]))
    targets = one_hot(data.action[rows], len(data.actions)), returns[rows, None]
    chosen = {at for target in targets for at in forward_selection(z, target, MOST_SUMMARIES // 2, row.shape[1])}
    return [summaries[at - row.shape[1]] for at in sorted(chosen)]
