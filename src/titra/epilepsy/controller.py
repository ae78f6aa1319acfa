"""A policy on a stream of samples. It emits decisions and drives no hardware."""

import logging
import os
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from titra.arrays import Floats
from titra.epilepsy.easing import Easing
from titra.epilepsy.features import Fault, FeatureStream, Frames, as_samples
from titra.epilepsy.limits import Limiter, Limits
from titra.epilepsy.logs import RECENT, recent_stimulation
from titra.epilepsy.pacing import Pacing, choose
from titra.epilepsy.recordings import require_rate
from titra.errors import SettingError
from titra.learn.policies.policy import Policy

_log = logging.getLogger("titra.epilepsy")
FAULTS = "missing", "late", "flat", "faint", "saturated"


class Decision(NamedTuple):
    """The rate from `time` on. `reason` is starting, policy, held, eased or a fault. `limited` if a limit cut it."""

    time: float
    hertz: float
    reason: str
    limited: bool
    seizure: bool


class Controller:
    """Samples in, the pacing rate out. Its clock is the samples, so a replay may run fast.

    Use one for each slice: it follows that slice's gain, and remembers how easing went.
    """

    def __init__(
        self,
        policy: Policy | Pacing,
        limits: Limits | None = None,
        *,
        sampling_rate: float | None = None,
        ease: bool = True,
    ) -> None:
        self.pacing = pacing = policy if isinstance(policy, Pacing) else Pacing.of(policy)
        self.sampling_rate, limits = pacing.sampling_rate, limits or Limits()
        if sampling_rate is not None:
            require_rate("The signal", sampling_rate, self.sampling_rate)
        self._stream = FeatureStream(self.sampling_rate, pacing.framing)
        window, step = int(self._stream.lengths[0]), self._stream.step
        self._fallback = pacing.best if limits.fallback is None else float(limits.fallback)
        rates = np.array(pacing.policy.actions, float).tolist()
        if self._fallback > max(rates):
            raise SettingError(
                f"The fallback of {self._fallback:g} Hz is above every rate in the policy's logs, so nothing is known "
                f"of its effect. Give {max(rates):g} Hz at most."
            )
        self._limiter = Limiter(limits, [*rates, self._fallback])
        self._easing = Easing(pacing.easing, step / self.sampling_rate) if pacing.easing and ease else None
        self._rates: deque[float] = deque(maxlen=RECENT[-1])
        self._clock, self._tick, self._chosen, self._left = 0, window % step or step, 0.0, 0
        self.last = self._decision(0, self._fallback, "starting")
        # Loading the kernels takes far longer than a decision may.
        trial = FeatureStream(self.sampling_rate, pacing.framing).push(np.sin(np.arange(window))).features
        pacing.detector.detect(trial)
        choose(pacing.policy, np.hstack([trial, recent_stimulation(np.zeros(1))]))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        limits: Limits | None = None,
        *,
        sampling_rate: float | None = None,
        ease: bool = True,
    ) -> "Controller":
        """From a study's policy.titra. Give the signal's `sampling_rate` to have it checked."""
        return cls(Pacing.load(path), limits, sampling_rate=sampling_rate, ease=ease)

    @property
    def time(self) -> float:
        """The seconds of signal so far, with those that were missed."""
        return self._clock / self.sampling_rate

    @property
    def samples_due(self) -> int:
        """How many more samples bring the next decision."""
        return self._tick - self._clock

    def push(self, samples: ArrayLike) -> float:
        """Take new samples, with NaN for lost ones, and return the rate now in force, in Hz."""
        self.decide(samples)
        return self.last.hertz

    def decide(self, samples: ArrayLike) -> list[Decision]:
        """As `push`, but return every decision that the samples bring."""
        return self._take(as_samples(samples), "missing")

    def miss(self, seconds: float, *, late: bool = False) -> list[Decision]:
        """Tell the controller that `seconds` have passed with no signal."""
        if not np.isfinite(seconds):
            raise SettingError(f"The time missed must be a number of seconds, not {seconds}.")
        lost = np.broadcast_to(np.nan, max(1, round(seconds * self.sampling_rate)))
        return self._take(lost, "late" if late else "missing")

    def _take(self, samples: Floats, absence: str) -> list[Decision]:
        decisions = []
        while len(samples):
            part, samples = samples[: self.samples_due], samples[self.samples_due :]
            if self.last.reason not in ("missing", "late") and not (sound := np.isfinite(part)).all():
                decisions.append(self._fall_back(self._clock + int(sound.argmin()), absence))
            frames, self._clock = self._stream.push(part), self._clock + len(part)
            if self._clock == self._tick:
                self._tick += self._stream.step
                decisions.append(self._at_tick(frames))
        return decisions

    def _at_tick(self, frames: Frames) -> Decision:
        # To the policy, an eased step is still one at the best fixed rate.
        self._rates.append(self._chosen if self.last.reason == "eased" and not self.last.limited else self.last.hertz)
        if not len(frames.end) or frames.fault[0] == Fault.MISSING:
            return self._fall_back(self._clock, self.last.reason)
        if frames.fault[0] != Fault.NONE:
            return self._fall_back(self._clock, Fault(frames.fault[0]).name.lower())
        if self.last.reason in FAULTS:
            _log.warning("At %.1f s the signal is sound again.", self.time)
        reason = "held" if self._left else "policy"
        if not self._left:
            state = np.hstack([frames.features, recent_stimulation(np.array(self._rates))[-1:]])
            self._chosen, self._left = float(choose(self.pacing.policy, state)[0]), self.pacing.policy.hold
        self._left -= 1
        hertz, seizure = self._chosen, bool(self.pacing.detector.detect(frames.features)[0])
        if self._easing and self._easing.lowers(hertz == self._rates[-1] == self.pacing.best, seizure):
            hertz, reason = self._easing.plan.rate, "eased"
        self.last = self._decision(self._clock, hertz, reason, seizure)
        return self.last

    def _fall_back(self, sample: int, reason: str) -> Decision:
        before, self.last, self._left = self.last, self._decision(sample, self._fallback, reason), 0
        if self._easing:
            self._easing.interrupt()
        if reason != before.reason:
            _log.warning("At %.1f s the signal is %s: falling back to %g Hz.", self.last.time, reason, self.last.hertz)
        return self.last

    def _decision(self, sample: int, wanted: float, reason: str, seizure: bool = False) -> Decision:
        now = sample / self.sampling_rate
        hertz = self._limiter.grant(wanted, now, self._tick / self.sampling_rate)
        return Decision(now, hertz, reason, hertz != wanted, seizure)
