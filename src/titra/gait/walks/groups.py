"""Which group a subject is in, from its file's name or from a subjects table."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from titra.data.cells import whole
from titra.data.files import load_table
from titra.data.numerals import MISSING
from titra.data.table import Table
from titra.errors import TableError
from titra.gait.walks.walk import subject_of

# The groups that fill each role of a study, unless the user names others.
ROLES = {
    "healthy": ("control", "controls", "ctrl", "healthy", "hc", "normal"),
    "patients": ("park", "parkinson", "parkinsons", "parkinson's", "pd", "patient", "patients"),
}

_IN_NAMES = {*ROLES["healthy"], *ROLES["patients"], "hunt", "huntington", "hd", "als"}
_GAITPDB = {"co": "control", "pt": "park"}
_SUBJECT_COLUMNS = "subject", "subject_id", "participant_id", "participant", "id", "record", "file", "name"


def subject_column(table: Table) -> str:
    return next(filter(None, map(table.find, _SUBJECT_COLUMNS)), table.cells.columns[0])


def names_of(path: Path) -> tuple[str, ...]:
    """What a table may call this file's subject, in lower case."""
    stem = subject_of(path).casefold()
    # A person's walks may be numbered, as GaPt03_01 is, and a spreadsheet drops leading zeros.
    return stem, path.name.casefold(), re.sub(r"(?<=\d)_\d+$", "", stem), re.sub(r"^0+(?=\d+$)", "", stem)


@dataclass(frozen=True)
class Groups:
    """`listed` holds a subjects table, in lower case. It overrules the file names, also with a blank."""

    listed: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Groups":
        table = load_table(path, "group", lenient=True)
        group = table.require("group", "A subjects table needs the columns subject and group.")
        subject = subject_column(table)
        if subject == group:
            raise TableError(f"{path} has no column 'subject'. Add one, with each file's name without its ending.")
        rows = (
            table.cells[[subject]]
            .assign(**{group: table.labelled(group)})
            .dropna(subset=subject)
            .astype("str")
            .fillna("")
        )
        rows = rows.apply(lambda it: whole(it.str.casefold()))
        unknown = rows[group].isin([*MISSING, "missing", ""])
        blank, rows = dict.fromkeys(rows[subject][unknown], ""), rows[~unknown].drop_duplicates()
        if len(twice := rows[subject][rows[subject].duplicated()]):
            raise TableError(f"{path} puts {twice.iloc[0]!r} in two groups. Keep one row for each subject.")
        return cls(blank | dict(zip(rows[subject], rows[group], strict=True)))

    def as_listed(self, path: Path) -> str | None:
        return next((self.listed[name] for name in names_of(path) if name in self.listed), None)

    def of(self, path: Path) -> str | None:
        if (group := self.as_listed(path)) is not None:
            return group or None
        stem = subject_of(path).casefold()
        if gaitpdb := re.fullmatch(r"(?:ga|ju|si)(co|pt)\d+_\d+", stem):
            return _GAITPDB[gaitpdb[1]]
        words = re.findall(r"[a-z]+", stem)
        known = [word for word in words if word in _IN_NAMES]
        agree = len(set(known)) == 1 or any(set(known) <= set(role) for role in ROLES.values())
        return known[0] if known and agree and not {"non", "not", "no"} & set(words) else None
