"""The closed-loop part of a study, for recordings that came from the simulator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from titra.epilepsy.control.controller import Controller
from titra.epilepsy.control.pacing import Pacing
from titra.epilepsy.simulation.closed_loop import outcome
from titra.epilepsy.simulation.experiment import Simulation
from titra.epilepsy.study.measures import Measures, Scale, across
from titra.parallel import parallel_map
from titra.progress import stage

_SLICES = 4
_LONGEST_MINUTES = 60


@dataclass(frozen=True)
class Truth:
    """The fixed rates and the policy on the same unseen slices, for as long as a logged one lasted, up to an hour."""

    minutes: float
    fixed: dict[float, Measures]
    policy: Measures

    @classmethod
    def of(cls, simulation: Simulation, pacing: Pacing, rates: Sequence[float], adapts: bool, seed: int) -> "Truth":
        """A policy that never `adapts` is its best rate."""
        minutes = min(simulation.schedule.minutes, _LONGEST_MINUTES)

        def run(rate: float | None) -> Measures:
            def on(number: int) -> Any:
                policy = Controller(pacing) if rate is None else rate
                return outcome(simulation.unseen(number, seed), policy, pacing.sampling_rate, 60 * minutes)

            # A controller's steps are too short to share the interpreter between threads.
            seizure, hertz = np.transpose(parallel_map(on, range(_SLICES), at_once=1 if rate is None else None))
            advance()
            return Measures(across(seizure), across(hertz))

        with stage("Running unseen slices in closed loop", len(rates) + adapts) as advance:
            fixed = {rate: run(rate) for rate in rates}
            return cls(minutes, fixed, run(None) if adapts else fixed[pacing.best])

    def summary(self, scale: Scale) -> dict[str, Any]:
        """The policy as the controller runs it, against the fixed rate that is best on these slices."""
        best = max(self.fixed, key=lambda rate: scale.returns(self.fixed[rate]).value)
        value, usual = scale.returns(self.policy), scale.returns(self.fixed[best])
        return {
            "slices": _SLICES,
            "minutes": self.minutes,
            "best_rate": best,
            "value": scale.value(self.policy),
            "usual_care": scale.value(self.fixed[best]),
            "gain": (value - usual).interval(),
            "relative_gain": 1 - value.value / usual.value if usual.value else None,
        }
