"""Advice for one patient, row after row."""

from typing import TYPE_CHECKING, Any

import numpy as np

from titra.arrays import Floats
from titra.data.names import Label
from titra.errors import SettingError

if TYPE_CHECKING:
    from titra.learn.policies.policy import Advice, Policy


class Episode:
    """One episode under a policy, which remembers its earlier rows. `Policy.start_episode` makes one.

    Attributes
    ----------
    step : int
        The number of rows that have been advised on.
    history : numpy.ndarray
        What the policy recalled at the last of them, as the ``history`` input of its ONNX model takes it.

    Examples
    --------
    >>> import titra
    >>> log = titra.synthetic.Dosing().log(100, seed=0)
    >>> episode = titra.Cloning(trees=5).fit(titra.read(log)).start_episode()
    >>> first = episode.advise(log.iloc[0])
    >>> second = episode.advise(log.iloc[1], previous=log["action"][0])
    >>> episode.step
    2
    """

    def __init__(self, policy: "Policy") -> None:
        self.step, self.history = 0, np.empty(0, np.float32)
        self._policy, self._kept = policy, policy.memory.blank(1) if policy.memory else np.empty((1, 0))
        self._last: Advice | None = None

    def advise(self, row: Any, *, previous: Label | None = None, allowed: Any = None) -> "Advice":
        """Advise on the episode's next row, as `Policy.recommend` would with all the rows so far.

        Parameters
        ----------
        row : dict, pandas.Series or array
            The state, as for `Policy.advise`.
        previous : str or number, optional
            The action that was really given at the row before. A policy that goes by earlier treatment needs it on
            every row but the first, and never assumes that its advice was followed. A held decision repeats it, or
            without it the last advice.
        allowed : sequence of bool, optional
            Which of the policy's actions are possible now.

        Returns
        -------
        Advice
            If an error is raised instead, the row is not remembered.
        """
        policy, last, kept = self._policy, self._last, self._kept.copy()
        if last is None and previous is not None:
            raise SettingError("This is the episode's first row, so it has no `previous` action. Leave that out.")
        if last and previous is None and not policy.needs_previous:
            previous = last.action
        recalled = [self.history]

        def recall(x: Floats) -> Floats | None:
            if policy.memory is None:
                return None
            recalled[:] = features = policy.memory.advance(kept, x, policy.places([previous]))
            return features

        self._last = policy.advise_recalling(recall, row, self.step, previous, allowed, bool(last and last.defer))
        self.step, self.history, self._kept = self.step + 1, recalled[0], kept
        return self._last
