"""Which column of a table holds what: the clock, one foot's strides, or one foot's force."""

import re

import numpy as np

from titra.arrays import Floats
from titra.data import cells
from titra.data.names import listing, name_key
from titra.data.table import Table
from titra.errors import TableError

FEET = "left", "right"
SLOWEST_HERTZ = 25

_GAITNDD_COLUMNS, _GAITPDB_COLUMNS = 13, 19
_CLOCK = re.compile(r"elapsed.*|time(stamp)?(_\W?m?s\W?)?")
_NOT_A_STRIDE_TIME = re.compile(
    r"length|meter|metre|width|speed|veloc|cadence|freq|rate|step|swing|stance|support|%|percent|number|count|index"
    r"|subject|participant|patient|group|trial|date|(?<![a-z])(?:id|no|age|len|c?m)(?![a-z])"
)


def values(table: Table, name: str) -> Floats:
    return cells.optional_numbers(table, name, "Correct it, or leave it empty.")


def foot_in(name: str) -> str | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[LR])(?=[A-Z][a-z])", " ", name).lower()
    return next((foot for foot in FEET if re.search(rf"{foot}|(?<![a-z]){foot[0]}[tf]?(?![a-z])", words)), None)


def of_foot(names: list[str], foot: str) -> list[str]:
    """Those that name this foot, or else those that name neither."""
    return [it for it in names if foot_in(it) == foot] or [it for it in names if foot_in(it) is None]


def sampling_rate(table: Table) -> float | None:
    """Of a table with a fast clock, which therefore holds force."""
    clock = _clock(table)
    unit = 1e-3 if re.search(r"(?<![a-z])ms", clock.lower()) else 1
    steps = unit * np.diff(_numbers(table, clock))
    if len(steps) < 2 or (steps > 0).mean() < 0.9 or np.median(steps) > 1 / SLOWEST_HERTZ:
        return None
    steps = unit * np.diff(cells.numbers(table, clock, "Give every sample its time."))
    uneven = np.append(False, np.abs(steps / np.median(steps) - 1) > 0.5)
    table.check(clock, uneven, "breaks the even steps of time. Restore the missing rows, or split the file there.")
    return 1 / steps.mean()


def force_column(table: Table, foot: str) -> str:
    _require_recorded(table, foot)
    names = _filled(table)
    if _unnamed(names) and len(names) in (1 + len(FEET), _GAITPDB_COLUMNS):
        return names[-len(FEET) :][FEET.index(foot)]
    totals = [it for it in names if "total" in it.lower()]
    return _the_one(table, of_foot(totals or [it for it in names if it != _clock(table)], foot), f"{foot} foot's force")


def stride_column(table: Table, foot: str) -> str:
    if _is_gaitndd(table):
        return table.cells.columns[1 + FEET.index(foot)]
    _require_recorded(table, foot)
    names = _filled(table)
    possible = [it for it in names if not _NOT_A_STRIDE_TIME.search(it.lower()) and _could_be_strides(table, it)]
    if _unnamed(names) and len(possible) in (len(FEET), _GAITNDD_COLUMNS - 1):
        left, right = (np.nanmedian(values(table, it)) for it in possible[: len(FEET)])
        # Two feet keep the same pace. A stride and its stance do not.
        if np.isclose(left, right, rtol=0.1):
            return possible[FEET.index(foot)]
    found = of_foot([it for it in possible if "stride" in it.lower()] or possible, foot)
    return _the_one(table, found, f"{foot} foot's time for each stride")


def require_order(table: Table, strides: str) -> None:
    """All the features but the mean and the variance depend on the order of the strides."""
    clocks = [it for it in table.cells if it != strides and _CLOCK.fullmatch(name_key(it))]
    for name in table.cells.columns[:1] if _is_gaitndd(table) else clocks:
        if (np.diff(_numbers(table, name)) < 0).any():
            raise TableError(f"{table.source}: the time in column {name!r} runs backwards. Sort the rows by it.")


def _the_one(table: Table, found: list[str], what: str) -> str:
    if len(found) != 1:
        raise TableError(
            f"{table.source}: {'more than one' if found else 'no'} column looks like the {what}. "
            f"Name it with --column. The columns are {listing(list(table.cells))}."
        )
    return found[0]


def _clock(table: Table) -> str:
    names = _filled(table)
    return next((it for it in names if _CLOCK.fullmatch(name_key(it))), names[0])


def _require_recorded(table: Table, foot: str) -> None:
    """Another column must not stand in for the empty one of a failed sensor."""
    names, filled = list(table.cells), _filled(table)
    if _unnamed(names):
        empty = [it for it in names[names.index(filled[0]) : names.index(filled[-1])] if it not in filled]
    else:
        empty = [] if foot in map(foot_in, filled) else [it for it in names if foot_in(it) == foot]
    if empty:
        raise TableError(
            f"{table.source}: column {empty[0]!r} is empty, as from a failed sensor. Choose with --column."
        )


def _filled(table: Table) -> list[str]:
    return list(table.cells.dropna(axis="columns", how="all"))


def _unnamed(names: list[str]) -> bool:
    """Whether the names are only positions, as R, MATLAB and Excel also make them up."""
    return all(re.fullmatch(r"(v|x|var|col|column)?[ _]?\d+", name.lower()) for name in names)


def _is_gaitndd(table: Table) -> bool:
    """Elapsed time, then the left and right stride, then ten more."""
    return table.cells.shape[1] == _GAITNDD_COLUMNS and _unnamed(list(table.cells))


def _numbers(table: Table, name: str) -> Floats:
    """The column without its gaps, or nothing if it holds text."""
    try:
        found = values(table, name)
    except TableError:
        return np.empty(0)
    return found[~np.isnan(found)]


def _could_be_strides(table: Table, name: str) -> bool:
    """Mostly numbers, and not a clock or a counter."""
    if len(numbers := _numbers(table, name)) > 2:
        return not (np.diff(numbers) > 0).all()
    return table.cells[name].dropna().astype("str").str.fullmatch(r"[\d.,]+ ?m?s?").mean() > 0.5
