"""Choosing the rate to hold next: a lower one only while its expected gain covers its risk."""

import numpy as np

from titra.arrays import Floats
from titra.epilepsy.control.experience import CALM_SECONDS, Ledger
from titra.epilepsy.control.pacing import Pacing
from titra.epilepsy.control.risk import RiskModel
from titra.epilepsy.control.timing import off_the_beat

# The rates on offer lie this factor apart, down to an eighth of the best logged one.
_RUNG, _RUNGS = 0.96, 51
# No rate is tried that lies further below every rate that a slice has tolerated.
_LARGEST_STEP = 0.87
_TOLERATED_SECONDS, _BEYOND_LUCK = 50.0, 5
# A rate that proves safe pays for about this long.
_HORIZON_SECONDS = 3_600.0


class Titration:
    """The choice for one slice, among rates up to `fastest`. Unless it `explores`, it tries nothing new.

    With p the price of a pulse and c that of a seizure, a second at rate r costs C(r) = p r + c h(r). Were r held until
    a seizure or for the horizon H, and then given up for f, its gain would be

        G(r) = E[(C(f) - C(r)) (1 - exp(-h(r) H)) / h(r)]

    over the belief about h. f is the rate of the least expected cost, or the safe rate if one more seizure would end
    the budget. The choice is the rate of the largest G, and G(f) is 0.
    """

    def __init__(self, pacing: Pacing, fastest: float, *, explores: bool) -> None:
        logged = pacing.rates
        top = pacing.best or min(logged[logged > 0], default=1.0)
        ladder = off_the_beat(top * _RUNG ** np.arange(-_RUNGS, _RUNGS + 1), pacing.framing.step)
        # Rungs too near a logged rate would only split its evidence.
        ladder = ladder[(ladder < logged.max()) & (np.abs(ladder[:, None] - logged).min(axis=1) > 0.01 * ladder)]
        self.safe = min(pacing.best, fastest)
        rates = np.union1d(ladder[ladder > 0], [*logged, self.safe])
        self._rates, self._explores, self._rewards = rates[rates <= fastest], explores, pacing.rewards
        self._logged = self._rates[np.isin(self._rates, logged)]
        self._model = RiskModel(pacing.experience, pacing.best, top * _RUNG**_RUNGS, max(top, logged.max()))
        self._hazards = self._model.hazards(self._rates)
        self._waits = -np.expm1(-self._hazards * _HORIZON_SECONDS) / self._hazards
        self._tolerated = self._lowest_tolerated(pacing.experience.rows)
        self.differs = False

    def _lowest_tolerated(self, rows: Floats) -> float:
        hertz, seconds, seizures, _ = rows.T
        unprotected = seconds * self._model.unprotected
        # A rate that was tried had earned its trial. A logged one may just have been lucky for a minute.
        shown = np.where(np.isin(hertz, self._logged), unprotected >= _BEYOND_LUCK, seconds >= _TOLERATED_SECONDS)
        calm = shown & (10 * seizures < unprotected)
        return float(hertz[calm].min(initial=self.safe))

    def _costs(self) -> Floats:
        """[point of the grid, rate]. A seizure also costs the calm at the safe rate that must follow it."""
        pulse, rates = -self._rewards.pulse, self._rates
        recovery = pulse * CALM_SECONDS * np.maximum(self.safe - rates, 0)
        return pulse * rates + (recovery - self._rewards.second * self._model.seizure_seconds) * self._hazards

    def review(self, ledger: Ledger) -> Floats:
        """The belief about this slice. One that keeps seizing at the safe rate may get a faster logged one instead."""
        rows = ledger.rows
        chances, differs = self._model.belief(rows)
        self.differs |= differs
        if rows[rows[:, 0] == self.safe, 2].sum() >= 3:
            offered = np.isin(self._rates, [self.safe, *self._logged[self._logged > self.safe][:1]])
            self.safe = float(self._rates[offered][(chances @ self._costs())[offered].argmin()])
        return chances

    def choose(self, ledger: Ledger, seizures_left: int) -> float:
        chances, costs = self.review(ledger), self._costs()
        floor = min(self._tolerated, self._lowest_tolerated(ledger.rows)) * _LARGEST_STEP
        offered = (self._rates >= (floor if self._explores else self._tolerated)) & (self._rates <= self.safe)
        settled = np.where(offered, chances @ costs, np.inf).argmin() if seizures_left > 1 else offered.nonzero()[0][-1]
        gains = chances @ ((costs[:, [settled]] - costs) * self._waits)
        return float(self._rates[np.where(offered, gains, -np.inf).argmax()])
