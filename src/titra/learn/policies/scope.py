"""Where a policy applies: a coarse description of the columns that it was learned from, and new data beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data.disclosure import FEWEST_PATIENTS, Shared, are_enough
from titra.data.encoding import Encoder, StateColumn
from titra.data.names import listing, name_key
from titra.data.trajectories import Trajectories
from titra.errors import SettingError, TableError

Span = tuple[float, float]
_BY_CHANCE, _MOST_ROWS = 1e-5, 50_000


class Usual(NamedTuple):
    """One training column. A category's reading is 1 for a level that the policy lists, and 0 for any other.

    Attributes
    ----------
    missing
        The share that was missing, on first rows and on later ones.
    quartiles
        Of each episode's first known reading. For a category, all three are the mean of those.
    common, known, limits
        Ever wider spans: four fifths of the readings, all that ten patients reached, and twice as far from the median.
    """

    missing: Span
    quartiles: tuple[float, float, float]
    common: Span
    known: Span
    limits: Span


@dataclass(frozen=True, eq=False)
class Scope:
    """`columns` follow the encoder's. One that never varied, or that under ten patients had, is not described."""

    encoder: Encoder
    patients: int
    columns: tuple[Usual | None, ...]

    @classmethod
    def of(cls, data: Trajectories, encoder: Encoder, x: Floats) -> "Scope":
        spans = zip(encoder.columns, encoder.spans, strict=True)
        readings = ((column, np.ascontiguousarray(_readings(column, x[:, span]))) for column, span in spans)
        return cls(encoder, data.patients, tuple(_usual(data, *column) for column in readings))

    @cached_property
    def bounds(self) -> tuple[Floats, Floats, Floats]:
        """The least and most of each feature, and [features, categories]: the indicators that may not all be 0."""
        low, high = np.full((2, self.encoder.width), [[-np.inf], [np.inf]])
        groups = []
        for column, span, usual in zip(self.encoder.columns, self.encoder.spans, self.columns, strict=True):
            if usual and column.levels is None:
                low[span], high[span] = usual.limits
            elif usual and usual.limits[0] and column.width == len(column.levels or ()):
                groups.append(np.isin(np.arange(len(low)), range(span.start, span.stop)))
            elif usual and usual.limits[0]:
                high[span] = len(column.levels or ()) - 1
        return low, high, np.array(groups, np.float32).reshape(-1, len(low)).T

    def outside(self, x: Floats) -> Flags:
        """The rows with a value past its column's limits, or with a level that has no precedent."""
        low, high, groups = self.bounds
        beyond = np.asarray(((x < low) | (x > high)).any(axis=1))
        return beyond | ((x == 0) @ groups == groups.sum(axis=0)).any(axis=1) if groups.size else beyond

    def rows_outside(self, x: Floats) -> dict[str, Flags]:
        """The same, for each column that has any."""
        found = {it.name: _beyond(readings, usual.limits) for it, usual, readings in self._beside(x)}
        return {name: rows for name, rows in found.items() if rows.any()}

    def shifts(self, x: Floats, offsets: Integers, *, late: bool = False) -> dict[str, str]:
        """What is wrong with each column that has shifted as a whole.

        An episode counts once, by its first known reading. Treatment may rightly take later ones where few went before.
        So where episodes start `late`, only another scale or values far beyond those count.
        """
        found = {it.name: self._shift(it, usual, readings, offsets, late) for it, usual, readings in self._beside(x)}
        return {name: problem for name, problem in found.items() if problem}

    def require(self, x: Floats, offsets: Integers, source: str, allowed: Sequence[str], *, late: bool) -> None:
        """Raise if a column has shifted that is not `allowed` to."""
        keys = set(map(name_key, allowed))
        if shifts := {
            name: it for name, it in self.shifts(x, offsets, late=late).items() if name_key(name) not in keys
        }:
            problems = "\n".join(f"Column {name!r} {problem}." for name, problem in list(shifts.items())[:10])
            raise TableError(
                f"{source} is unlike the table that the policy was learned from.\n{problems}\nCheck the units and the "
                f"codes, and leave unknown values empty. If you mean it, pass --allow-shift {','.join(shifts)!r}."
            )

    def _beside(self, x: Floats) -> list[tuple[StateColumn, Usual, Floats]]:
        parts = zip(self.encoder.columns, self.encoder.spans, self.columns, strict=True)
        return [(column, usual, _readings(column, x[:, span])) for column, span, usual in parts if usual]

    def _shift(self, column: StateColumn, usual: Usual, readings: Floats, offsets: Integers, late: bool) -> str | None:
        learned_from = max(self.patients * (1 - min(usual.missing)), FEWEST_PATIENTS)

        def many(share: float, count: int, least: float, ordinary: float) -> bool:
            """Whether `share` of `count` episodes is at `least`, and more than an `ordinary` share gives by chance."""
            if share < least:
                return False
            from scipy.special import bdtrc

            return bool(bdtrc(round(share * count) - 1, count, min(ordinary + 3 / learned_from, 1)) < _BY_CHANCE)

        episodes, first = len(offsets) - 1, readings[_first_known(readings, offsets)]
        missing = float(np.average(usual.missing, weights=[episodes, len(readings) - episodes]))
        if missing <= 0.9 and many(float(np.isnan(readings).mean()), episodes, 0.99, missing):
            return f"is empty, where {1 - missing:.0%} was known"
        if not len(first):
            return None
        if column.levels is not None:
            listed = usual.quartiles[1]
            if many(1 - float(first.mean()), len(first), 1 - listed / 2, 1 - listed):
                return f"mostly has levels that the policy does not know. It knows {listing(list(column.levels))}"
            return None

        def beyond(span: Span, least: float, ordinary: float) -> bool:
            return many(float(_beyond(first, span).mean()), len(first), least, ordinary)

        (low, median, high), (lowest, lower, middle, upper, highest) = usual.quartiles, _deciles_and_quartiles(first)
        # The same value for everyone is a moment of treatment, such as the tenth day, and no other unit.
        moved = beyond(usual.limits, 0.1, 0.002) or (not late and lowest < highest and beyond(usual.known, 0.25, 0.01))
        if min(low, lower) > 0 and high > low:
            same_shape = 0.6 < np.log(upper / lower) / np.log(high / low) < 1.7
            moved |= same_shape and not 1 / 1.5 < middle / median < 1.5 and beyond(usual.common, 0.5, 0.2)
        elif not late and low < 0 < high and len(np.unique(first)) >= 2 * FEWEST_PATIENTS:
            moved |= highest - lowest < (high - low) / 4
        if moved:
            found, was = f"{first.min():.4g} to {first.max():.4g}", "{:g} to {:g}".format(*usual.common)
            return f"runs from {found} with a median of {middle:.4g}, where most values were from {was}"
        return None


def allowed_shifts(given: str | Sequence[str], names: Sequence[str]) -> list[str]:
    """The columns that the user lets differ. An item may hold several, with commas between them."""
    known = {name_key(name): name for name in names}
    items = [given] if isinstance(given, str) else given
    wanted = [name for item in items for name in ([item] if name_key(item) in known else item.split(","))]
    if unknown := [name for name in wanted if name_key(name) not in known]:
        raise SettingError(f"--allow-shift names {listing(unknown)}, and the policy goes by {listing(list(names))}.")
    return [known[name_key(name)] for name in wanted]


def _readings(column: StateColumn, x: Floats) -> Floats:
    if column.levels is None:
        return np.ascontiguousarray(x[:, 0])
    if column.width == len(column.levels):
        return x.sum(axis=1)
    return np.where(np.isnan(x[:, 0]), np.nan, x[:, 0] < len(column.levels))


def _beyond(readings: Floats, span: Span) -> Flags:
    return (readings < np.float64(span[0])) | (readings > np.float64(span[1]))


def _first_known(readings: Floats, offsets: Integers) -> Integers:
    rows = np.append(np.flatnonzero(~np.isnan(readings)), len(readings))
    first = rows[np.searchsorted(rows, offsets[:-1])]
    return first[first < offsets[1:]]


def _deciles_and_quartiles(values: Floats) -> list[float]:
    return np.quantile(values[:: 1 + len(values) // _MOST_ROWS], [0.1, 0.25, 0.5, 0.75, 0.9]).tolist()


def _usual(data: Trajectories, column: StateColumn, readings: Floats) -> Usual | None:
    if not column.width or not (shared := Shared.of(readings, data.row_patient)):
        return None
    unknown, rows = np.isnan(readings), _first_known(readings, data.offsets)
    first, later = unknown[data.first].mean(), unknown[data.step > 0].mean() if len(data) > data.episodes else None
    missing = round(float(first), 2), round(float(first if later is None else later), 2)
    if column.levels is not None:
        if len(column.levels) == 1 and readings.min() == 1:
            return None
        listed, span = round(float(readings[rows].mean()), 2), (1.0 - are_enough(data.row_patient[readings == 0]), 1.0)
        return Usual(missing, (listed, listed, listed), span, span, span)
    if not shared.deviation:
        return None

    def normal(share: float) -> float:
        return shared.mean + NormalDist().inv_cdf(share) * shared.deviation

    def coarse(value: float, direction: np.ufunc = np.rint) -> float:
        digits = 1 - int(np.floor(np.log10(min(shared.deviation, abs(value) or np.inf))))
        return round(float(direction(value * 10.0**digits)) / 10.0**digits, digits) + 0.0

    def quantiles(values: Floats) -> list[float]:
        """Where fewer than ten patients lie beyond one, a normal curve stands in for them."""
        found = zip(_deciles_and_quartiles(values), (0.1, 0.25, 0.5, 0.75, 0.9), strict=True)
        return [coarse(it if shared.low <= it <= shared.high else normal(share)) for it, share in found]

    at_first, overall = quantiles(readings[rows]), quantiles(readings[~unknown])
    # A scale may have an end that many patients reach.
    low = shared.low if shared.low == np.nanmin(readings) else min(shared.low, normal(0.005))
    high = shared.high if shared.high == np.nanmax(readings) else max(shared.high, normal(0.995))
    low = max(low, 0) if shared.low > 0 else low
    low, high, median = coarse(low, np.floor), coarse(high, np.ceil), overall[2]
    return Usual(
        missing,
        (at_first[1], at_first[2], at_first[3]),
        (min(at_first[0], overall[0]), max(at_first[4], overall[4])),
        (low, high),
        (coarse(min(2 * low - median, low), np.floor), coarse(max(2 * high - median, high), np.ceil)),
    )
