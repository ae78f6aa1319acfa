"""A policy on a stream of samples. It emits decisions and drives no hardware."""

import logging
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from titra.arrays import Floats
from titra.atomic import cleaning_up
from titra.epilepsy.control.experience import Ledger, identifier
from titra.epilepsy.control.guard import Guard, Step
from titra.epilepsy.control.leads import GAP, Leads
from titra.epilepsy.control.limits import Limiter, Limits
from titra.epilepsy.control.pacing import Pacing, choose
from titra.epilepsy.control.recorder import Decision, Recorder
from titra.epilepsy.control.titration import Titration
from titra.epilepsy.signals.features import FeatureStream
from titra.epilepsy.signals.logs import RECENT, RECENT_NAMES, recent_stimulation
from titra.errors import RecordingError, SettingError, require_whole
from titra.learn.policies.policy import Policy

_log = logging.getLogger("titra.epilepsy")
FAULTS = "missing", "late", "flat", "faint", "saturated", "hum", "noise"
_PAPER_METHODS = "fqi", "paper-fqi"


class Controller:
    """Samples in, the pacing rate out. Its clock is the samples, so a replay may run fast.

    Use one for each slice: it follows that slice's gain, and keeps its budget of seizures.

    Parameters
    ----------
    policy : Policy
        From an epilepsy study, or from `save`.
    limits : Limits, optional
    sampling_rate : float, optional
        The signal's, in Hz. By default it is that of the study's recordings.
    learn : bool
        Titrate: try lower rates, also between the logged ones, while the expected gain covers the risk.
    channels : int
        The signal's. The detector reads all of them, and the policy the first.

    Attributes
    ----------
    last : Decision
        The decision in force.
    probability : float
        The chance that its rate had of being chosen.
    time : float
        The seconds of signal so far, with those that were missed.
    policy : titra.Policy
        The policy, with all that this slice has shown so far.
    experience : pandas.DataFrame
        For each `slice` so far and rate in `hertz`: the `seconds` at risk, the `seizures`, and `seizure_seconds`.
    seizures_spent : int
        The seizures that have counted against this slice's budget.
    differs : bool
        Whether titration has found this slice to be unlike the earlier ones.
    """

    def __init__(
        self,
        policy: Policy | Pacing,
        limits: Limits | None = None,
        *,
        sampling_rate: float | None = None,
        learn: bool = False,
        channels: int = 1,
    ) -> None:
        require_whole("channels", channels, 1, 1_024)
        self.pacing = pacing = policy if isinstance(policy, Pacing) else Pacing.of(policy)
        self.sampling_rate, limits = (
            pacing.sampling_rate if sampling_rate is None else sampling_rate,
            limits or Limits(),
        )
        pacing.require_rate("The signal", self.sampling_rate)
        if (limits.fallback or 0) > pacing.rates.max():
            raise SettingError(
                f"The fallback of {limits.fallback:g} Hz is above every rate in the policy's logs, so nothing is known "
                f"of its effect. Give {pacing.rates.max():g} Hz at most."
            )
        if learn and pacing.policy.method in _PAPER_METHODS:
            raise SettingError("The paper's policy cannot titrate. Learn one with the default protocol.")
        self._channels, self._leads = channels, Leads(channels, self.sampling_rate, pacing.framing)
        self._fallback, self._limiter = limits.fallback, Limiter(limits, [*pacing.rates.tolist(), limits.fallback or 0])
        self._ledger, self._slice, self._rng = Ledger(), 0, np.random.default_rng(0)
        self._titration = Titration(pacing, limits.steady_rate, explores=learn) if learn or pacing.titrates else None
        self._policy = pacing.when_titrating if self._titration else pacing.policy
        self._guard: Guard | None = None
        if self._titration or pacing.guarded or pacing.eased is not None:
            level = pacing.best if pacing.eased is None else pacing.eased
            self._guard = Guard(pacing.best, level, limits.seizure_budget, self._titration, self._ledger)
        self._recorder: Recorder | None = None
        self._rates: deque[float] = deque(maxlen=RECENT[-1])
        self._pending: list[Floats] = []
        self._suspect = 0
        window, step = self._leads.window, self._leads.step
        self._clock, self._tick, self._chosen, self._left = 0, window % step or step, pacing.best, 0
        self._decide(0, self._safe_step("starting"))
        # Loading the kernels takes far longer than a decision may.
        trial = FeatureStream(self.sampling_rate, pacing.framing).push(np.sin(np.arange(window))).features
        pacing.detector.suspects(trial[None])
        choose(pacing.policy, np.hstack([trial, np.zeros((1, len(RECENT_NAMES)), np.float32)]))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        limits: Limits | None = None,
        *,
        sampling_rate: float | None = None,
        learn: bool = False,
        channels: int = 1,
    ) -> "Controller":
        """Make a controller from a file.

        Parameters
        ----------
        path : path
            A study's policy.titra, or what `save` wrote.
        limits, sampling_rate, learn, channels
            As for the class.

        Returns
        -------
        Controller
        """
        return cls(Pacing.load(path), limits, sampling_rate=sampling_rate, learn=learn, channels=channels)

    @property
    def time(self) -> float:
        """The seconds of signal so far, with those that were missed."""
        return self._clock / self.sampling_rate

    @property
    def samples_due(self) -> int:
        """How many more samples bring the next decision."""
        return self._tick - self._clock

    @property
    def seizures_spent(self) -> int:
        """The seizures that have counted against this slice's budget."""
        return self._guard.spent if self._guard else 0

    @property
    def differs(self) -> bool:
        """Whether titration has found this slice to be unlike the earlier ones."""
        return bool(self._titration and self._titration.differs)

    @property
    def policy(self) -> Policy:
        """The policy, with all that this slice has shown so far."""
        return self._with_this_slice.stored

    @property
    def experience(self) -> pd.DataFrame:
        """For each `slice` so far and rate in `hertz`: the `seconds` at risk, the `seizures`, and `seizure_seconds`."""
        return self._with_this_slice.experience.to_frame()

    @property
    def _with_this_slice(self) -> Pacing:
        return replace(self.pacing, experience=self.pacing.experience.including(self._slice, self._ledger))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store the policy, so that the next slice starts from what this one showed.

        Parameters
        ----------
        path : path
            A new file, or an earlier policy that is not a study's own.
        """
        self.policy.save(path)

    @contextmanager
    def recording(self, folder: str | os.PathLike[str], *, simulated: bool = False) -> Iterator[Recorder]:
        """Within this block, record the run for `run_study`. Enter it before the first sample.

        Parameters
        ----------
        folder : path
            Each run gets the next free number in it.
        simulated : bool
            Whether the slice is, so that a report can say so.

        Yields
        ------
        Recorder
            With the signal's `path`. Set its `seizures` if you know them better than the detector does.
        """
        if self._clock or self._recorder:
            raise SettingError("A run is recorded once, from its first sample. Start recording on a new controller.")
        wait = self.pacing.detector.frames * self._leads.step / self.sampling_rate
        self._recorder = recorder = Recorder(
            Path(folder).expanduser(), self.sampling_rate, self._channels, wait, simulated
        )
        with cleaning_up():
            try:
                recorder.decision(self.last, self.probability)
                yield recorder
            finally:
                self._recorder = None
                recorder.signal(np.hstack([np.empty((self._channels, 0)), *self._pending]))
                recorder.close(self.policy, self._slice)

    def push(self, samples: ArrayLike) -> float:
        """Take new samples.

        Parameters
        ----------
        samples : array_like
            Any number of them, as [sample] or [sample, channel], with NaN for lost ones.

        Returns
        -------
        float
            The rate now in force, in Hz.
        """
        self.decide(samples)
        return self.last.hertz

    def decide(self, samples: ArrayLike) -> list[Decision]:
        """Take new samples, as `push` does.

        Parameters
        ----------
        samples : array_like

        Returns
        -------
        list of Decision
            Every decision that they bring.
        """
        values = np.asarray(samples)
        rows = values[None] if values.ndim == 1 else values.T
        if rows.ndim != 2 or len(rows) != self._channels or values.dtype.kind not in "iuf":
            wanted = "a 1-D array of one channel's" if self._channels == 1 else f"{self._channels} columns of"
            raise RecordingError(f"Push {wanted} numbers, not {values.dtype} of {values.shape}, or change `channels`.")
        return self._take(rows, "missing")

    def miss(self, seconds: float, *, late: bool = False) -> list[Decision]:
        """Tell the controller that time has passed with no signal.

        Parameters
        ----------
        seconds : float
        late : bool
            Whether the signal is late, and not lost.

        Returns
        -------
        list of Decision
        """
        if not np.isfinite(seconds):
            raise SettingError(f"The time missed must be a number of seconds, not {seconds}.")
        lost = np.broadcast_to(np.nan, (self._channels, max(1, round(seconds * self.sampling_rate))))
        return self._take(lost, "late" if late else "missing")

    def _take(self, samples: Floats, absence: str) -> list[Decision]:
        decisions = []
        while samples.size:
            part, samples = samples[:, : self.samples_due].astype(float), samples[:, self.samples_due :]
            if self.last.reason not in ("missing", "late") and not (sound := np.isfinite(part[0])).all():
                decisions.append(self._fall_back(self._clock + int(sound.argmin()), absence))
            self._pending.append(part)
            self._clock += part.shape[1]
            if self._clock == self._tick:
                whole, self._pending, self._tick = np.concatenate(self._pending, 1), [], self._tick + self._leads.step
                if self._recorder:
                    self._recorder.signal(whole)
                decisions.append(self._at_tick(*self._leads.frame(whole)))
        return decisions

    def _at_tick(self, features: Floats, fault: str | None) -> Decision:
        # To the policy, a step that the guard changed is still one at the rate that it chose.
        changed = self.last.reason in ("titrated", "eased") and not self.last.limited
        self._rates.append(self._chosen if changed else self.last.hertz)
        if fault:
            return self._fall_back(self._clock, self.last.reason if fault == GAP else fault)
        if self.last.reason in FAULTS:
            _log.warning("At %.1f s the signal is sound again.", self.time)
        if not self._slice:
            self._slice = identifier(features[0, 0])
            self._rng = np.random.default_rng(self._slice)
        detector, step = self.pacing.detector, self._leads.step / self.sampling_rate
        self._suspect = self._suspect + 1 if detector.suspects(features)[0] else 0
        seizure = self._suspect >= detector.frames
        self._ledger.note(self.time, step, self.last.hertz, seizure, at_risk=self._chosen >= self.pacing.best)
        reason = "held" if self._left else "policy"
        if not self._left:
            state = np.hstack([features[0], recent_stimulation(np.array(self._rates))[-1:]])
            self._chosen, self._left = float(choose(self._policy, state)[0]), self._policy.hold
        self._left -= 1
        differed = self.differs
        wanted = (
            self._guard.step(self.time, self._chosen, seizure, self._rng) if self._guard else Step(self._chosen, None)
        )
        if self.differs and not differed:
            _log.warning("At %.1f s this slice is found to differ from the earlier ones.", self.time)
        return self._decide(self._clock, wanted._replace(reason=wanted.reason or reason), seizure)

    def _safe_step(self, reason: str) -> Step:
        safe = self._guard.safe if self._guard else self.pacing.best
        return Step(safe if self._fallback is None else float(self._fallback), reason)

    def _fall_back(self, sample: int, reason: str) -> Decision:
        before, self._left, self._suspect = self.last, 0, 0
        self._decide(sample, self._safe_step(reason))
        if self._guard:
            self._guard.interrupt(self.last.time)
        if reason != before.reason:
            _log.warning("At %.1f s the signal is %s: falling back to %g Hz.", self.last.time, reason, self.last.hertz)
        return self.last

    def _decide(self, sample: int, wanted: Step, seizure: bool = False) -> Decision:
        now = sample / self.sampling_rate
        hertz = self._limiter.grant(wanted.hertz, now, self._tick / self.sampling_rate)
        self.last: Decision = Decision(now, hertz, str(wanted.reason), hertz != wanted.hertz, seizure)
        self.probability = wanted.probability
        if self._guard:
            self._guard.note(now, hertz)
        if self._recorder:
            self._recorder.decision(self.last, self.probability)
        return self.last
