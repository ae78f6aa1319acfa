"""The ventilation recipe's measurements, and a user's table of further item ids."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from titra.data import cells
from titra.data.files import load_table
from titra.data.names import name_key
from titra.errors import TableError
from titra.recipes.dictionary import ANY_VALUE, MEASUREMENT, NUMERIC, Concept, Reading, is_broken
from titra.recipes.fields import HOUR, Section, read_toml
from titra.recipes.recipe import RESERVED, SHIPPED, concepts_of
from titra.recipes.scope import FACTS, SIGNS

EVENTS = "propofol", *SIGNS
_RESERVED = "|".join([RESERVED, "action", "ventilated", *FACTS])
_NUMBERS = {"low": -np.inf, "high": np.inf, "scale": 1.0, "lasts": np.nan}
_ARTERIAL_LINE = 52
_LABORATORY = range(50_000, 60_000)


@dataclass(frozen=True, eq=False)
class Items:
    """`concepts` are the `measured` quantities, and the events that a user's table changes."""

    measured: tuple[str, ...]
    concepts: Mapping[str, Concept]

    @classmethod
    def of(cls, additions: Path | None = None, protocol: str = "default") -> "Items":
        """A user's rows replace the built-in ones with the same quantity and item id."""
        recipe = Section("ventilation.toml", read_toml(SHIPPED["ventilation"])[1])
        known = concepts_of(recipe)
        concepts = {name: known[name] for name, it in recipe.entries["state"].items() if isinstance(it, dict)}
        if protocol == "paper":
            cuff = tuple(it for it in known["mean_bp"].readings if _ARTERIAL_LINE not in it.keys)
            concepts["mean_bp"] = replace(known["mean_bp"], readings=cuff)
        for name, rows in _read(additions, protocol).groupby("quantity", sort=False) if additions else ():
            concept = concepts.get(name) or (known[name] if name in EVENTS else Concept(name, MEASUREMENT))
            concepts[name] = _extended(concept, rows)
        measured = tuple(name for name in concepts if name not in EVENTS)
        if taken := [name for name in measured if age_of(name) in measured]:
            raise TableError(f"{additions}: {age_of(taken[0])!r} names the age of {taken[0]!r}. Rename the quantity.")
        return cls(measured, concepts)

    @property
    def lasts(self) -> dict[str, float]:
        """For each measured quantity, the hours until a value expires."""
        return {name: self.concepts[name].lasts / HOUR for name in self.measured}


def age_of(quantity: str) -> str:
    """The column that holds the hours since a quantity was measured."""
    return f"{quantity}_age"


def _extended(concept: Concept, rows: pd.DataFrame) -> Concept:
    """An item id does not say which table holds it, so a row is read from all that could."""
    taken = {item for items in rows["itemid"] for item in items}
    readings = [replace(it, keys=tuple(key for key in it.keys if key not in taken)) for it in concept.readings]
    for row in rows.itertuples():
        text, but = (None if pd.isna(it) else it for it in (row.text, row.except_text))
        bounds = (row.low, row.high) if concept.kind in NUMERIC else None
        shared = Reading("", (), range=bounds, scale=row.scale, labelled=False, text=text, except_text=but)
        places = dict.fromkeys(("chart", "input", "procedure"), tuple(it for it in row.itemid if it not in _LABORATORY))
        places["lab"] = tuple(it for it in row.itemid if it in _LABORATORY)
        readings += [replace(shared, place=place, keys=keys) for place, keys in places.items()]
    lasts = rows["lasts"].dropna()
    return replace(
        concept,
        readings=tuple(it for it in readings if it.keys),
        range=concept.range if concept.readings else ANY_VALUE,
        lasts=round(min(lasts.iloc[-1], 1e5) * HOUR) if len(lasts) else concept.lasts,
    )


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
            table.check(found, rules[name].fillna("").map(is_broken).to_numpy(), "is not a regular expression.")
    if found := table.find("protocol"):
        only = table.cells[found].astype("str").str.lower().fillna(protocol)
        table.check(found, ~only.isin(["default", "paper"]).to_numpy(), "is neither default nor paper. Leave it empty.")
        rules = rules[(only == protocol).to_numpy()]
    return rules.assign(itemid=[[int(it) for it in own] for own in rules["itemid"]])
