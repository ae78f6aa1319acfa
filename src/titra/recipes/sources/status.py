"""Which rows of a user's own file count. A record of doses also lists those that were held, refused or withdrawn."""

from collections.abc import Collection

import pandas as pd

from titra.arrays import Flags
from titra.data.names import listing
from titra.data.table import Table
from titra.errors import TableError
from titra.recipes.fields import Section
from titra.recipes.sources.coded import matching

_VOID = (
    r"(?i)\W*(?:(?:patient|pt|dose|order)\W+)?(?:not[\W_]*(?:given|administered|done|started)|held|hold\W*$|withheld"
    r"|refused|declined|missed|omitted|cancell?ed|void(?:ed)?\W*$|(?:entered|charted)[\W_]in[\W_]error)(?![a-z])"
)


def meeting(table: Table, layout: Section) -> Table:
    """The rows that meet the layout's `where`. Its values match as codes do, and "" stands for an empty cell."""
    where = layout.section("where")
    for written in where.entries:
        column = table.cells[table.require(written, f"Check {where.place(written)}.")].astype("str").fillna("")
        wanted = [str(it) for it in where.several(written, (str, int), "values")]
        kept = column.isin(matching(wanted, column.unique())).to_numpy()
        table = table.select(kept)
    return table


def require_none_void(table: Table, layout: Section, rows: Flags, read: Collection[str | None]) -> None:
    """Raise if a column that is not `read`, and that `where` does not name, says that one of these rows never held."""
    known = {*read, *map(table.find, layout.section("where").entries)}
    for name, column in table.cells.items():
        if name in known or not isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
            continue
        values = pd.Series(column[rows].dropna().unique()).astype("str")
        if (void := values.str.match(_VOID)).any():
            first = (rows & column.astype("str").isin(values[void]).to_numpy()).argmax()
            example = next(iter(values[~void]), "")
            raise TableError(
                f"{table.source}, column {name!r}, row {table.row_numbers[first]}: {listing(list(values[void]))} would "
                f'count as if it had happened. List the values that count in {layout.where}, as in where = {{ "{name}" '
                f'= ["{example}"] }}, or give "*" to keep every row.'
            )
