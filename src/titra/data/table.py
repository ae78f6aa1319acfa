"""A table of raw cells that knows where each came from, so that an error can point at it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from titra.arrays import Flags, Integers
from titra.data.names import listing, name_key
from titra.data.numerals import has_decimal_commas
from titra.errors import NoRowsError, TableError

MAX_COLUMNS = 5_000


@dataclass(frozen=True)
class Table:
    source: str
    cells: pd.DataFrame
    row_numbers: Integers
    # The columns that showed it may already be numbers.
    known_decimal_commas: bool = False
    # By column, the names that a Stata or SPSS file gives to its codes.
    value_labels: Mapping[str, Mapping[float | str, str]] = field(default_factory=dict)

    @classmethod
    def tidy(cls, source: str, cells: pd.DataFrame, first_row: int) -> "Table":
        """Trim the names and cells, and drop empty rows and a saved row index."""
        require_width(source, cells.shape[1])
        columns: dict[str, pd.Series] = {}
        seen: set[str] = set()
        filled = np.zeros(len(cells), bool)
        for position, given in enumerate(cells.columns):
            try:
                name, column = str(given).replace("\ufeff", "").strip(), _trimmed(cells.iloc[:, position])
            except UnicodeError as error:
                raise TableError(f"{source}: column {given!r} is not valid text ({error}). Decode it first.") from None
            if re.fullmatch(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__", name):
                if not columns or name.startswith("_") or column.isna().all() or _counts_rows(column):
                    continue
                raise TableError(f"{source}: column {position + 1} has values but no name. Name or delete it.")
            if name_key(name) in seen:
                raise TableError(f"{source}: two columns are named {name!r}. Rename or delete one.")
            seen.add(name_key(name))
            columns[name] = column
            filled |= column.notna().to_numpy()
        if not filled.any():
            raise NoRowsError(f"{source} has no rows of data.", list(columns))
        kept = pd.DataFrame(columns, copy=False)
        return cls(source, kept if filled.all() else kept[filled], np.flatnonzero(filled) + first_row)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {name_key(name): name for name in self.cells.columns}

    @cached_property
    def decimal_commas(self) -> bool:
        """Whether some column shows that this table writes one half as 0,5."""
        texts = (pa.array(it) for _, it in self.cells.head(1_000).items() if isinstance(it.dtype, pd.StringDtype))
        return self.known_decimal_commas or has_decimal_commas(texts)

    def labelled(self, name: str) -> pd.Series:
        """The column, with the label in place of each code that has one."""
        column = self.cells[name]
        if name not in self.value_labels:
            return column
        return column.map(self.value_labels[name]).astype("str").fillna(column.astype("str"))

    @cached_property
    def coded(self) -> list[str]:
        """The columns in which every value has a label."""
        return [name for name, known in self.value_labels.items() if self.cells[name].dropna().isin(list(known)).all()]

    def find(self, name: str) -> str | None:
        return self._by_key.get(name_key(name))

    def select(self, rows: Flags) -> "Table":
        return replace(self, cells=self.cells[rows], row_numbers=self.row_numbers[rows])

    def require(self, name: str, remedy: str) -> str:
        found = self.find(name)
        if found is None:
            raise TableError(
                f"{self.source} has no column {name!r}. {remedy} Its columns are {listing(list(self.cells), 30)}."
            )
        return found

    def fail(self, column: str, row: int, problem: str) -> NoReturn:
        cell = self.cells[column].iloc[row]
        shown = "an empty cell" if pd.isna(cell) else repr(str(cell)[:60])
        where = f"{self.source}, column {column!r}, row {self.row_numbers[row]}"
        raise TableError(f"{where}: {shown} {problem}")

    def check(self, column: str, wrong: Flags, problem: str) -> None:
        """Fail at the first row that is `wrong`."""
        if wrong.any():
            others = int(wrong.sum()) - 1
            self.fail(column, int(wrong.argmax()), problem + (f" ({others:,} more like it.)" if others else ""))


def require_width(source: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TableError(f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Keep fewer.")


def _trimmed(column: pd.Series) -> pd.Series:
    column = column.reset_index(drop=True)
    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype != object and not isinstance(column.dtype, pd.StringDtype):
        return column
    text = column.astype("str").str.strip("\0").str.strip()
    return text.mask(text == "")


def _counts_rows(column: pd.Series) -> bool:
    return column.is_unique and bool(column.astype("str").str.fullmatch(r"\d+").all())
