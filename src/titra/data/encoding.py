"""State columns as the matrix that learners see, and the recipe for making it again."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from titra.arrays import Flags, Floats, Integers
from titra.data.disclosure import FEWEST_PATIENTS, patients_by
from titra.data.names import level_key, listing, name_key, value_key
from titra.data.trajectories import Trajectories
from titra.errors import DataWarning, TableError

MAX_LEVELS = 1_000
# With more levels than this a column is one ranked code, which trees can still cut down to a single level.
_MOST_INDICATORS = 32


def common_levels(column: pd.Series, data: Trajectories) -> tuple[Flags, Integers]:
    """Which levels enough patients share that naming them identifies nobody, and how many patients have each."""
    patients = patients_by(column.cat.codes.to_numpy(), data.row_patient, len(column.cat.categories))
    # All that is learned from fewer patients describes them, so the levels that most of them have add nothing.
    return patients >= (FEWEST_PATIENTS if data.patients >= FEWEST_PATIENTS else data.patients / 2), patients


def merged_spellings(column: pd.Series) -> pd.Series:
    """Each level in its most usual spelling. Where case is all that varies, as in AA, Aa and aa, it has a meaning."""
    levels, codes = column.cat.categories, column.cat.codes.to_numpy()
    group, keys = pd.factorize(levels.map(level_key))
    if len(keys) in (1, len(levels)):
        return column
    usual = pd.Series(np.bincount(codes[codes >= 0], minlength=len(levels))).groupby(group).idxmax()
    return pd.Series(pd.Categorical.from_codes(np.append(group, -1)[codes], levels[usual]), column.index)


@dataclass(frozen=True)
class StateColumn:
    """`levels` is None for numbers. Levels that are not listed are all read as one further level.

    With `any_case`, a level also matches in another letter case or spacing.
    """

    name: str
    levels: tuple[str, ...] | None = None
    has_rare_levels: bool = False
    any_case: bool = False

    @property
    def width(self) -> int:
        return 1 if self.levels is None or len(self.levels) > _MOST_INDICATORS else len(self.levels)

    def encode(self, column: pd.Series, source: str) -> Floats:
        if self.levels is None:
            if isinstance(column.dtype, pd.CategoricalDtype):
                keys = {level: value_key(level) for level in column.dropna().unique()}
                if words := [key for key in keys.values() if isinstance(key, str)]:
                    raise TableError(
                        f"{source}, column {self.name!r}: the policy learned numbers here, not {words[0]!r}."
                    )
                column = column.astype(object).map(keys)
            return column.to_numpy(np.float32)[:, None]
        codes, values = pd.factorize(column)
        index: dict[object, int] = {value_key(level): code for code, level in enumerate(self.levels)}
        index |= {level: code for code, level in enumerate(self.levels)}
        loose = {level_key(level): code for code, level in enumerate(self.levels) if self.any_case}
        known = [
            index.get(str(it), loose.get(level_key(it), index.get(value_key(it), len(self.levels)))) for it in values
        ]
        if self.levels and not self.has_rare_levels and len(self.levels) in known:
            new = [str(value) for value, code in zip(values, known, strict=True) if code == len(self.levels)]
            message = f"{source}, column {self.name!r}: the policy never saw {listing(new)}. Check the spelling."
            warnings.warn(message, DataWarning, stacklevel=2)
        level = np.append(known, np.nan)[codes][:, None]
        if len(self.levels) > _MOST_INDICATORS:
            return level
        return np.where(np.isnan(level), np.nan, level == np.arange(len(self.levels)))


@dataclass(frozen=True)
class Encoder:
    """The state columns by name, and whether the step number follows them."""

    columns: tuple[StateColumn, ...]
    step: bool

    @classmethod
    def fit(cls, data: Trajectories, *, every_level: bool = False) -> "Encoder":
        """Rare levels are pooled and unnamed. A model that is never stored or shown may have `every_level`."""
        columns = []
        for name, column in data.state.items():
            if column.isna().all():
                columns.append(StateColumn(name, ()))
            elif isinstance(column.dtype, pd.CategoricalDtype):
                common, patients = common_levels(merged := merged_spellings(column), data)
                common |= every_level & (patients > 0)
                ranked = [code for code in np.argsort(-patients, kind="stable") if common[code]]
                levels, any_case = merged.cat.categories, merged.cat.categories.map(level_key).is_unique
                columns.append(StateColumn(name, tuple(levels[ranked]), not common.all(), any_case))
            else:
                columns.append(StateColumn(name))
        return cls(tuple(columns), data.staged)

    @property
    def spans(self) -> list[slice]:
        """Where each column lies in the matrix."""
        ends = np.cumsum([column.width for column in self.columns], dtype=int)
        return [slice(end - column.width, end) for column, end in zip(self.columns, ends, strict=True)]

    @property
    def width(self) -> int:
        return max(sum(column.width for column in self.columns) + self.step, 1)

    def encode(self, state: pd.DataFrame, step: Integers, source: str) -> Floats:
        names = {name_key(name): name for name in state}
        if absent := [column.name for column in self.columns if name_key(column.name) not in names]:
            raise TableError(
                f"{source} lacks {listing(absent)} among its state columns, and the policy needs that. "
                "Add what is missing, with empty cells where the values are unknown."
            )
        matrix = np.zeros((len(step), self.width), np.float32, order="F")
        for column, span in zip(self.columns, self.spans, strict=True):
            matrix[:, span] = column.encode(state[names[name_key(column.name)]], source)
        if self.step:
            matrix[:, -1] = step
        return np.ascontiguousarray(matrix)

    def encode_all(self, data: Trajectories) -> Floats:
        return self.encode(data.state, data.step, data.source)
