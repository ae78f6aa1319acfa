"""The table of item ids, units and valid ranges, and a user's additions to it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from titra.data import cells
from titra.data.files import load_table
from titra.data.names import name_key
from titra.errors import TableError

BUILT_IN = Path(__file__).with_name("items.csv")
EVENTS = "propofol", "ventilation", "intubation", "extubation", "ventilator", "oxygen_therapy"
_RESERVED = r"episode|patient|time|action|reward|terminal|propensity|age|ventilated|allowed_.*"
_NUMBERS = {"low": -np.inf, "high": np.inf, "scale": 1.0, "lasts": np.nan}
_LASTS = 24.0


@dataclass(frozen=True, eq=False)
class Items:
    """`rules` has a row for each item id and reading of it. Among values of one chart time, the earlier rule wins.

    `lasts` has, for each measured quantity, the hours until a value expires.
    """

    rules: pd.DataFrame
    lasts: Mapping[str, float]

    @classmethod
    def of(cls, additions: Path | None = None, protocol: str = "default") -> "Items":
        """A user's rows replace the built-in ones with the same quantity and item id."""
        rules = every = _read(BUILT_IN, protocol)
        if additions is not None:
            added = _read(additions, protocol)
            every = pd.concat([rules, added])
            ours, theirs = (pd.MultiIndex.from_frame(it[["quantity", "itemid"]]) for it in (rules, added))
            rules = pd.concat([rules[~ours.isin(theirs)], added], ignore_index=True)
        lasts = every.groupby("quantity", sort=False)["lasts"].last().drop(list(EVENTS)).fillna(_LASTS).to_dict()
        if taken := [name for name in lasts if age_of(name) in lasts]:
            raise TableError(f"{additions}: {age_of(taken[0])!r} names the age of {taken[0]!r}. Rename the quantity.")
        return cls(rules, lasts)

    @property
    def measured(self) -> tuple[str, ...]:
        return tuple(self.lasts)

    @property
    def quantities(self) -> tuple[str, ...]:
        return *self.measured, *EVENTS


def age_of(quantity: str) -> str:
    """The column that holds the hours since a quantity was measured."""
    return f"{quantity}_age"


def _read(path: Path, protocol: str) -> pd.DataFrame:
    table = load_table(path, "itemid")
    named, listed = (table.require(name, "A table of items needs it.") for name in ("quantity", "itemid"))
    quantity, ids = table.cells[named].fillna("").map(name_key), cells.whole(table.cells[listed].astype("str"))
    usable = quantity.str.fullmatch(r"[a-z][a-z0-9_]*") & ~quantity.str.fullmatch(_RESERVED)
    table.check(named, ~usable.to_numpy(), "cannot name a quantity. Use letters, digits and _, and a name of its own.")
    total = quantity.str.fullmatch(r"(grand_|sub)?totals?|sum")
    table.check(named, total.to_numpy(), "looks like a row of totals. Delete the row, or rename the quantity.")
    problem = "could be one item id or two. Write one without the space, or two in a row each."
    table.check(listed, ids.str.fullmatch(r"22\d \d{3}").to_numpy(), problem)
    problem = "is not a list of item ids. Give whole numbers with spaces between."
    table.check(listed, ~ids.str.fullmatch(r"\d{1,9}(\s+\d{1,9})*").to_numpy(), problem)
    rules = pd.DataFrame({"quantity": quantity.to_numpy(), "itemid": ids.str.split().to_numpy()})
    for name, default in _NUMBERS.items():
        rules[name] = default
        if found := table.find(name):
            given = cells.optional_numbers(table, found, "Give a number, or leave it empty.")
            rules[name] = np.where(np.isnan(given), default, given)
    if found := table.find("low"):
        table.check(found, (rules["low"] > rules["high"]).to_numpy(), "is above `high`. Swap the two.")
    if found := table.find("lasts"):
        table.check(found, (rules["lasts"] <= 0).to_numpy(), "is not above 0. Give the hours for which a value holds.")
    for name in ("text", "except_text"):
        rules[name] = pd.array([None] * len(rules), "str")
        if found := table.find(name):
            rules[name] = table.cells[found].astype("str").array
            table.check(found, rules[name].fillna("").map(_is_broken).to_numpy(), "is not a regular expression.")
    if found := table.find("protocol"):
        only = table.cells[found].astype("str").str.lower().fillna(protocol)
        table.check(found, ~only.isin(["default", "paper"]).to_numpy(), "is neither default nor paper. Leave it empty.")
        rules = rules[(only == protocol).to_numpy()]
    return rules.explode("itemid", ignore_index=True).astype({"itemid": int})


def _is_broken(pattern: str) -> bool:
    """By RE2's rules, which Arrow and DuckDB share."""
    try:
        pc.match_substring_regex(pa.array([""]), pattern)
    except pa.ArrowInvalid:
        return True
    return False
