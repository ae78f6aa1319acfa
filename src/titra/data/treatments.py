"""Several treatments at once, and doses: the columns that together make an action."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

import numpy as np

from titra.arrays import Flags, Floats, Integers
from titra.data import cells
from titra.data.actions import MAX_ACTIONS, level_among, positions, read_actions, require_edges
from titra.data.disclosure import FEWEST_PATIENTS, are_enough, patients_by
from titra.data.names import Label, listing, name_key
from titra.data.table import Table
from titra.errors import SettingError, TableError

# A dose with no more different amounts than this keeps each as a level.
MOST_EXACT = 12
# The share of rows at the least dose that earns it a level of its own.
_ATOM = 0.05


class Treatment(NamedTuple):
    """One column. A dose has `edges`, and each of its `levels` stands for the amounts up to the next edge.

    Unless a dose is `continuous`, its levels are the only amounts that were given.
    """

    name: str
    levels: tuple[Label, ...]
    edges: tuple[float, ...] | None = None
    continuous: bool = False

    @classmethod
    def of_dose(cls, name: str, amounts: Floats, patient: Integers, count: int) -> "Treatment":
        """About `count` levels that are equally common, each shown as its median amount."""
        distinct = np.unique(amounts.astype(np.float32))
        if len(distinct) <= MOST_EXACT:
            levels = tuple(_short(it, 7) for it in distinct)
            return cls(name, levels, tuple(sum(map(float, it)) / 2 for it in pairwise(levels)))
        above = amounts[amounts.astype(np.float32) > distinct[0]]
        apart = len(above) < (1 - _ATOM) * len(amounts)
        cuts = np.quantile(above if apart else amounts, np.linspace(0, 1, count + 1 - apart)[1:-1])
        digits = 2 + int(max(np.log10(np.abs(cuts).max(initial=1e-30) / amounts.std()), 0))
        edges: list[float] = []
        for edge in sorted({*(_short(it, digits) for it in cuts), *[_short(distinct[0], 7)] * apart}):
            sides = patients_by(level_among([*edges, edge], amounts), patient, len(edges) + 2)
            edges += [float(edge)] * bool(sides[-2:].min() >= FEWEST_PATIENTS)
        return cls.of_edges(name, amounts, edges)

    @classmethod
    def of_edges(cls, name: str, amounts: Floats, edges: Sequence[float]) -> "Treatment":
        used, level = np.unique(level_among(edges, amounts), return_inverse=True)
        kept = tuple(float(edges[at]) for at in used[:-1])

        def typical(at: int) -> Label:
            median = np.quantile(amounts[level == at], 0.5, method="lower")
            written = (_short(median, digits) for digits in range(3, 10))
            return next(it for it in written if level_among(kept, np.array([it]))[0] == at)

        return cls(name, tuple(map(typical, range(len(used)))), kept, continuous=True)

    def level(self, given: Floats) -> Integers:
        """`given` holds a dose's amounts, or the places of labels."""
        return given.astype(np.intp) if self.edges is None else level_among(self.edges, given)

    def was_given(self, amounts: Floats, least: float, most: float) -> Flags:
        """Whether they are among the levels, or for a continuous dose within the range that was logged."""
        if self.continuous or self.edges is None:
            return (least <= amounts) & (amounts <= most)
        return np.isclose(amounts, np.array(self.levels, float)[self.level(amounts)], 1e-5, 1e-12)

    @property
    def ranges(self) -> list[str]:
        """What each level stands for."""
        if not self.continuous:
            return list(map(str, self.levels))
        shown = [np.format_float_positional(it, trim="-") for it in self.edges or ()]
        inner = [f"over {low} to {high}" for low, high in pairwise(shown)]
        return [f"up to {shown[0]}", *inner, f"over {shown[-1]}"] if shown else ["any"]


def _short(number: float, digits: int) -> float:
    value = float(f"{number:.{digits}g}")
    return int(value) if value.is_integer() else value


@dataclass(frozen=True)
class Regimen:
    """An action is one level of each of the `parts`. Arrays that hold what was `given` are [rows, parts]."""

    parts: tuple[Treatment, ...]

    def __post_init__(self) -> None:
        if prod(self.shape) > MAX_ACTIONS:
            raise TableError(
                f"The levels of {listing(self.names)} make {prod(self.shape):,} combinations, and the limit is "
                f"{MAX_ACTIONS}. Merge some levels, or name the columns that hold amounts with --doses."
            )

    @classmethod
    def read(
        cls, table: Table, names: list[str], doses: list[str], bins: Sequence[float] | None, patient: Integers
    ) -> tuple["Regimen", Floats]:
        """The levels that suit these columns, and what was given in each of the table's rows."""
        if bins is not None and len(names) > 1:
            raise SettingError("--bins cuts one dose. With several treatments, name the amounts with --doses.")
        parts, given = [], np.empty((len(patient), len(names)))
        for at, name in enumerate(names):
            if name not in doses:
                given[:, at], labels = read_actions(table, name, None)
                parts.append(Treatment(name, labels))
                continue
            given[:, at] = _amounts(table, name)
            if bins is None:
                count = {1: 8 if len(given) >= 5_000 else 5, 2: 5}.get(len(names), 3)
                parts.append(Treatment.of_dose(name, given[:, at], patient, count))
            else:
                parts.append(Treatment.of_edges(name, given[:, at], require_edges(bins)))
        return cls(tuple(parts)), given

    @property
    def names(self) -> list[str]:
        return [it.name for it in self.parts]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(it.levels) for it in self.parts)

    @property
    def continuous(self) -> bool:
        return any(it.continuous for it in self.parts)

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        """Of every combination. A lone treatment's are its levels."""
        if len(self.parts) == 1:
            return self.parts[0].levels
        return tuple(map(" ".join, product(*([f"{it.name}={level}" for level in it.levels] for it in self.parts))))

    def combination(self, given: Floats) -> Integers:
        """Each row's place in `labels`."""
        return np.ravel_multi_index([it.level(own) for it, own in zip(self.parts, given.T, strict=True)], self.shape)

    def actions(self, given: Floats) -> tuple[Integers, tuple[Label, ...]]:
        """Each row's code, and the labels of the combinations that occur."""
        used, codes = np.unique(self.combination(given), return_inverse=True)
        return codes.astype(np.int32), tuple(self.labels[it] for it in used)

    def levels_of(self, actions: Sequence[Label]) -> Integers:
        """[actions, parts]."""
        return np.column_stack(np.unravel_index(positions(actions, self.labels), self.shape))

    def actions_in(self, table: Table) -> tuple[Integers, tuple[Label, ...]]:
        """Another table's actions, with its doses cut at these edges."""
        parts, columns = [], []
        for part in self.parts:
            name = table.require(part.name, "The policy goes by the earlier rows' treatments.")
            own, levels = (
                read_actions(table, name, None) if part.edges is None else (_amounts(table, name), part.levels)
            )
            parts.append(part._replace(levels=levels))
            columns.append(own)
        return Regimen(tuple(parts)).actions(np.column_stack(columns))

    def cut_like(self, other: "Regimen") -> "Regimen | None":
        """With the levels of the `other`'s doses. None unless the two have the same columns."""
        ours, theirs = ([(name_key(it.name), it.edges is None) for it in own.parts] for own in (self, other))
        pairs = zip(self.parts, other.parts, strict=False)
        return Regimen(tuple(own if own.edges is None else it for own, it in pairs)) if ours == theirs else None

    def also_cut_at(self, limits: Sequence[tuple[str, float]], given: Floats, patient: Integers) -> "Regimen":
        """With an edge at each of these amounts of a continuous dose, that ten patients pass."""
        parts = list(self.parts)
        for at, (part, own) in enumerate(zip(self.parts, given.T, strict=True)):
            cuts = [it for name, it in limits if name == part.name and are_enough(patient[own > it])]
            if part.continuous and cuts:
                others = [
                    it for it in part.edges or () if all(are_enough(patient[(own > it) != (own > cut)]) for cut in cuts)
                ]
                parts[at] = Treatment.of_edges(part.name, own, sorted({*cuts, *others}))
        return Regimen(tuple(parts))

    def coarser(self, given: Floats, patient: Integers, count: int) -> "Regimen":
        """With about `count` levels of each continuous dose."""
        pairs = zip(self.parts, given.T, strict=True)
        return Regimen(
            tuple(Treatment.of_dose(it.name, own, patient, count) if it.continuous else it for it, own in pairs)
        )


def _amounts(table: Table, name: str) -> Floats:
    return cells.numbers(table, name, "Every row needs its dose. Put 0 where none was given.")
