"""Each subject's age and Hoehn and Yahr stage, from a subjects table. The report shows them, and no fit uses them."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from titra.data import cells
from titra.data.files import load_table
from titra.data.names import name_key
from titra.data.table import Table
from titra.errors import DataWarning, TableError
from titra.gait.walks.groups import ROLES, names_of, subject_column
from titra.gait.walks.walk import Walk

# A column's name, without all but its letters, and its largest value.
_FACTS = {
    "age": (r"age(in)?(y|yrs?|years?)?", 120),
    "stage": (r"stage|(h(and)?y|hoehn(and)?yahr)(stage|score|scale)?", 5),
}
# In gaitndd this is the stage for Parkinson's disease, and another scale in each of the other groups.
_SEVERITY = "Duration/Severity"


def described(walks: tuple[Walk, ...], tables: Iterable[Path]) -> tuple[Walk, ...]:
    """The walks with what the tables say of their subjects. The first table to give a fact wins."""
    for path in dict.fromkeys(tables):
        for fact in _FACTS:
            try:
                known = _read(load_table(path, "group", lenient=True), fact)
            except TableError as error:
                warnings.warn(f"No {fact} is taken from {path.name}. {error}", DataWarning, stacklevel=3)
            else:
                walks = tuple(_with(walk, fact, known) for walk in walks)
    return walks


def _with(walk: Walk, fact: str, known: pd.Series) -> Walk:
    found = [known[name] for name in names_of(walk.source) if name in known]
    return replace(walk, **{fact: found[0]}) if found and getattr(walk, fact) is None else walk


def _read(table: Table, fact: str) -> pd.Series:
    """By subject, in lower case."""
    pattern, most = _FACTS[fact]
    names = [name for name in table.cells if re.fullmatch(pattern, re.sub("[^a-z]", "", name_key(name)))]
    if not names and fact == "stage" and (severity := table.find(_SEVERITY)):
        staged = table.labelled(table.require("group", "")).astype("str").str.casefold().isin(ROLES["patients"])
        table, names = table.select(staged), [severity]
    if not names:
        return pd.Series(dtype=float)
    remedy = f"Write a number from 0 to {most}, or leave it empty."
    values = cells.optional_numbers(table, names[0], remedy)
    table.check(names[0], (values < 0) | (values > most), f"is no {fact}. {remedy}")
    subjects = cells.whole(table.cells[subject_column(table)].astype("str").str.casefold())
    return pd.Series(np.asarray(values, float), subjects.to_numpy()).dropna().groupby(level=0).first()
