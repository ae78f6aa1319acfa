"""The table of item ids, units and valid ranges, and a user's additions to it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from titra.data import cells
from titra.data.files import load_table
from titra.data.names import name_key

BUILT_IN = Path(__file__).with_name("items.csv")
EVENTS = "propofol", "ventilation", "intubation", "extubation", "ventilator", "oxygen_therapy"
_RESERVED = r"episode|patient|time|action|reward|terminal|propensity|age|ventilated|allowed_.*"
_NUMBERS = {"low": -np.inf, "high": np.inf, "scale": 1.0}


@dataclass(frozen=True, eq=False)
class Items:
    """`rules` has a row for each item id and reading of it. Among values of one chart time, the earlier rule wins."""

    rules: pd.DataFrame
    measured: tuple[str, ...]

    @classmethod
    def of(cls, additions: Path | None = None) -> "Items":
        """A user's rows replace the built-in ones with the same quantity and item id."""
        rules = built_in = _read(BUILT_IN)
        if additions is not None:
            added = _read(additions)
            ours, theirs = (pd.MultiIndex.from_frame(it[["quantity", "itemid"]]) for it in (rules, added))
            rules = pd.concat([rules[~ours.isin(theirs)], added], ignore_index=True)
        names = dict.fromkeys([*built_in["quantity"], *rules["quantity"]])
        return cls(rules, tuple(name for name in names if name not in EVENTS))

    @property
    def quantities(self) -> tuple[str, ...]:
        return *self.measured, *EVENTS


def _read(path: Path) -> pd.DataFrame:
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
    for name in ("text", "except_text"):
        rules[name] = pd.array([None] * len(rules), "str")
        if found := table.find(name):
            rules[name] = table.cells[found].astype("str").array
            table.check(found, rules[name].fillna("").map(_is_broken).to_numpy(), "is not a regular expression.")
    return rules.explode("itemid", ignore_index=True).astype({"itemid": int})


def _is_broken(pattern: str) -> bool:
    """By RE2's rules, which Arrow and DuckDB share."""
    try:
        pc.match_substring_regex(pa.array([""]), pattern)
    except pa.ArrowInvalid:
        return True
    return False
