"""What slices have shown of each rate: the time that they spent at it, and the seizures that it answers for."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np
import pandas as pd

from titra.arrays import Array, Floats, Integers

# A seizure lags the step that caused it, so the lowest rate of this many seconds before its onset answers for it.
LAG_SECONDS = 60.0
# Protection outlasts a step down, so a lower rate's first seconds are not counted in its favour.
WASH_IN_SECONDS = 30.0
# A slice that has just been mounted, or has just seized, needs this long at a safe rate to settle.
CALM_SECONDS = 120.0
_COLUMNS = "hertz", "seconds", "seizures", "seizure_seconds"


def identifier(first_frame: Floats) -> int:
    """A number for a slice, from its first features."""
    return int.from_bytes(blake2b(first_frame.tobytes(), digest_size=7).digest())


class Ledger:
    """One slice's account, kept a step at a time. It is the same for a log and for a live signal."""

    def __init__(self) -> None:
        self._totals: dict[float, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
        self._last_given: dict[float, float] = {}
        self._rate, self._since, self._seizing = np.nan, 0.0, False
        self._blamed: float | None = None

    def note(self, time: float, step: float, hertz: float, seizing: bool, at_risk: bool = True) -> None:
        """The `step` that ended at `time`. While the signal shows no risk, a rate is neither tested nor blamed."""
        if at_risk:
            if hertz != self._rate:
                self._rate, self._since = hertz, time - step
                self._last_given = {rate: at for rate, at in self._last_given.items() if at > time - LAG_SECONDS}
            self._last_given[hertz] = time
        if not self._seizing:
            self._blamed = None
            if at_risk and time > CALM_SECONDS:
                lowest = min(rate for rate, at in self._last_given.items() if at > time - LAG_SECONDS)
                self._totals[hertz][0] += step * (lowest == hertz and time - self._since > WASH_IN_SECONDS)
                if seizing:
                    self._blamed = lowest
                    self._totals[lowest][1] += 1
        if seizing and self._blamed is not None:
            self._totals[self._blamed][2] += step
        self._seizing = seizing

    @property
    def rows(self) -> Floats:
        """[rate, (hertz, seconds, seizures, seizure seconds)]. A slice that showed nothing has one row of zeros."""
        return np.array([[hertz, *totals] for hertz, totals in sorted(self._totals.items())] or [[0.0] * 4])


@dataclass(frozen=True, eq=False)
class Experience:
    """The rows of many slices' ledgers, oldest first, and the identifier of each row's slice."""

    slices: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    rows: Floats = field(default_factory=lambda: np.empty((0, len(_COLUMNS))))

    def including(self, slice_id: int, ledger: Ledger) -> "Experience":
        """With this slice last, in place of any earlier account of it."""
        others, rows = self.slices != slice_id, ledger.rows
        return Experience(np.append(self.slices[others], [slice_id] * len(rows)), np.vstack([self.rows[others], rows]))

    def each(self) -> list[Floats]:
        return [self.rows[self.slices == slice_id] for slice_id in pd.unique(self.slices)]

    def to_frame(self) -> pd.DataFrame:
        """A row for each slice and rate, with the slices numbered from 1."""
        table = pd.DataFrame(self.rows, columns=_COLUMNS)
        table.insert(0, "slice", pd.factorize(self.slices)[0] + 1)
        return table[table["seconds"] + table["seizures"] > 0].reset_index(drop=True)

    @property
    def arrays(self) -> dict[str, Array]:
        return {"experience.slices": self.slices, "experience.rows": self.rows}

    @classmethod
    def stored(cls, arrays: Mapping[str, Array]) -> "Experience":
        """What `arrays` gave, or none for a policy of 0.3.0. Raises ValueError if it is inconsistent."""
        if "experience.rows" not in arrays:
            return cls()
        slices, rows = arrays["experience.slices"], arrays["experience.rows"]
        laid_out = slices.dtype == np.int64 and slices.ndim == 1 and rows.shape == (len(slices), len(_COLUMNS))
        if not (laid_out and rows.dtype == np.float64 and np.all((rows >= 0) & (rows < 1e12))):
            raise ValueError("inconsistent experience")
        return cls(slices, rows)
