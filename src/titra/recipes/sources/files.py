"""A user's own long tables of events, and their table of stays. They are read as any of titra's tables is."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from titra.arrays import Flags, Floats
from titra.atomic.kinds import kind_of
from titra.data import cells
from titra.data.compressed import COMPRESSED
from titra.data.files import PARQUET, WORKBOOKS, load_blocks, load_table
from titra.data.names import listing, name_key
from titra.data.numerals import MISSING
from titra.data.statistical import STATISTICAL
from titra.data.table import Table
from titra.errors import SettingError, TableError
from titra.progress import stage
from titra.recipes import dictionary as kinds
from titra.recipes.fields import Section
from titra.recipes.sources import coded, status
from titra.recipes.sources.store import Source, Store

_ENDINGS = ".csv", ".tsv", *COMPRESSED, *PARQUET, *WORKBOOKS, *STATISTICAL
_COLUMNS = "patient", "stay", "time", "name", "value", "unit", "stored", "end"
_STAYS = "file", "patient", "stay", "start", "end", "death", "birth", "known"
_LIMIT = "^\\s*[<>\N{LESS-THAN OR EQUAL TO}\N{GREATER-THAN OR EQUAL TO}]=?\\s*"
_ORDERS = {"day first": r"\3-\2-\1", "month first": r"\3-\1-\2"}


@dataclass(frozen=True)
class Clock:
    """How times are written: as numbers of so many `seconds`, or as dates, whose `order` may be given."""

    seconds: int | None
    order: str | None

    @classmethod
    def of(cls, layouts: Sequence[Section]) -> "Clock":
        for layout in layouts:
            if layout.text("dates") not in (None, *_ORDERS):
                layout.refuse("dates", f"must be one of {listing([*_ORDERS])}.")
        seconds = {layout.duration("clock", 1) for layout in layouts}
        if len(seconds) > 1:
            layouts[0].refuse("clock", "must be the same for every source.")
        return cls(seconds.pop(), next(filter(None, (layout.text("dates") for layout in layouts)), None))

    def read(self, table: Table, name: str) -> Floats:
        """Whole seconds, or NaN where the cell is empty."""
        column = table.cells[name]
        if self.seconds:
            remedy = "The recipe's clock says that times are numbers."
            return np.round(self.seconds * cells.optional_numbers(table, name, remedy))
        if isinstance(column.dtype, pd.StringDtype):
            with suppress(pa.ArrowInvalid):
                return (
                    pa.array(column).cast(pa.timestamp("s")).cast(pa.int64()).cast(pa.float64()).to_numpy(False).copy()
                )
            column = column.mask(column.str.lower().isin(MISSING))
            if self.order:
                column = column.str.replace(r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b", _ORDERS[self.order], regex=True)
                column = column.str.replace(r"^(\d\d-\d+-)", r"20\1", regex=True)
        times, given = np.full(len(column), np.nan), column.notna().to_numpy()
        if given.any():
            part = Table(table.source, column[given].to_frame(), table.row_numbers[given])
            if not cells.are_dates(part, name):
                part.fail(name, 0, 'is a number, not a date. Give its unit under [source], as in clock = "1 h".')
            times[given], *others = cells.moments(part, name)
            if others:
                problem = (
                    'could have the day or the month first. Give dates = "day first" or "month first" under [source].'
                )
                part.check(name, others[0] != times[given], problem)
        return np.floor(times)


def layouts_of(given: Sequence[Section]) -> list[Section]:
    keys = "files", "code", "clock", "dates", "where", *_COLUMNS
    return [it.only(keys) for it in given] or [Section("the recipe, source", {})]


def paths_of(data: Any, layout: Section, stays: Section | None) -> list[Any]:
    """The files that a layout names. By default, every table in the folder that is not the stays or titra's output."""
    patterns = layout.several("files")
    if isinstance(data, Mapping):
        names = patterns or [name for name in data if not (stays and name == stays.text("file"))]
        return [data[it] if it in data else layout.refuse("files", f"names {it!r}, but no frame.") for it in names]
    if not isinstance(data, Path) or (data.is_file() and not patterns):
        return [data]
    folder = data if data.is_dir() else data.parent
    found = {
        pattern: sorted(folder.glob(pattern)) if pattern and not Path(pattern).is_absolute() else []
        for pattern in patterns
    }
    if empty := [pattern for pattern, own in found.items() if not own]:
        layout.refuse("files", f"names {empty[0]!r}, which is not in {folder}.")
    paths = [it for own in found.values() for it in own] if patterns else sorted(folder.iterdir())
    paths = [it for it in dict.fromkeys(paths) if it.is_file() and not it.name.startswith((".", "~$"))]
    paths = [it for it in paths if not (stays and it == folder / stays.required("file", "the table of stays"))]
    paths = [it for it in paths if (patterns or it.suffix.lower() in _ENDINGS) and not kind_of(it, it.suffix.lower())]
    if not paths:
        raise TableError(f"{folder} holds no MIMIC release, no MEDS shards and no table of events. Check the folder.")
    return paths


def column_of(table: Table, layout: Section, role: str, *, required: bool = False) -> str | None:
    if (name := layout.text(role)) or required:
        return table.require(name or role, f'Name its column in {layout.where}, as in {role} = "...".')
    return table.find(role)


def codes_in(table: Table, layout: Section) -> pd.Series:
    """A file that holds one kind of event needs no column of names."""
    if code := layout.text("code"):
        return pd.Series(code, table.cells.index, "str")
    places, names = cells.labels(table, str(column_of(table, layout, "name", required=True)), "name", as_codes=True)
    return pd.Series(pd.array(names, "str").take(places), table.cells.index)


def blocks_of(source: Any, layout: Section) -> Iterator[Table]:
    blocks = (status.meeting(it, layout) for it in load_blocks(source, layout.text("time") or "time"))
    return (it for it in blocks if len(it.cells))


def load(store: Store, data: Any) -> Source:
    recipe = store.recipe
    layouts = layouts_of(recipe.sources)
    clock, by_stay = Clock.of(layouts), {"stay" in layout for layout in layouts}
    if len(by_stay) > 1 or (by_stay == {True} and not (recipe.stays and "stay" in recipe.stays)):
        layouts[0].refuse("stay", "needs the same key in every source and under [stays]. Otherwise use patient.")
    stays = _stays(data, recipe.stays.only(_STAYS), clock, by_stay == {True}) if recipe.stays else None
    store.database.execute(
        """CREATE TABLE events (owner VARCHAR, code VARCHAR, line VARCHAR, number DOUBLE, words VARCHAR, label VARCHAR,
           began BIGINT, ended BIGINT, stored BIGINT)"""
    )
    reader = _Reader(store, clock, every_row=stays is None or stays["end"].isna().any())
    for layout in layouts:
        for source in paths_of(data, layout, recipe.stays):
            with stage(f"Reading {getattr(source, 'name', 'the events')}"):
                for table in blocks_of(source, layout):
                    reader.add(table, layout)
    for name, count in reader.unreadable.items():
        store.warn(f"{count:,} values of {name!r} are text and no numbers, and are left out.")
    for name, count in reader.bounded.items():
        store.warn(f"{count:,} values of {name!r} are limits, such as '<0.1', and are taken to be at that limit.")
    codes = tuple(reader.kinds)
    marks = coded.facts(store, codes)
    coded.admit(store, coded.stays_from_events(store, marks) if stays is None else stays, marks, clock.seconds, "Stays")
    coded.insert(store, coded.by_codes(store.rules, codes), "key")
    name = data.name if isinstance(data, Path) else "The data"
    return Source(name, clock.seconds, codes=codes, strict=True, unreadable=reader.unreadable)


class _Reader:
    """Adds blocks to `events`. Rows that no concept reads matter only where they show how long a record lasts."""

    def __init__(self, store: Store, clock: Clock, *, every_row: bool) -> None:
        self._store, self._clock, self._every_row = store, clock, every_row
        marks = (it for it in store.recipe.scope.concepts.values() if it.kind == kinds.LANDMARK)
        self._rules = [*store.rules, *((concept, reading) for concept in marks for reading in concept.readings)]
        self._reads_text = any(it.place == kinds.CODES and (it.text or it.except_text) for _, it in store.rules)
        # By code, the concepts that read it.
        self.kinds: dict[str, list[kinds.Concept]] = {}
        self.unreadable, self.bounded = Counter[str](), Counter[str]()

    def add(self, table: Table, layout: Section) -> None:
        code = codes_in(table, layout)
        new = {it: list[kinds.Concept]() for it in code.unique() if it not in self.kinds}
        for match in coded.by_codes(self._rules, list(new)):
            new[match.code].append(self._rules[match.rule][0])
        self.kinds |= new
        owner = str(column_of(table, layout, "stay" if "stay" in layout else "patient", required=True))
        time = str(column_of(table, layout, "time", required=True))
        value, unit, stored, end = (column_of(table, layout, it) for it in ("value", "unit", "stored", "end"))
        chosen = self._of(code, *kinds.RECORDED, kinds.LANDMARK) | (
            self._every_row & table.cells[time].notna().to_numpy()
        )
        table, code = table.select(chosen), code[chosen]
        if not chosen.any():
            return
        nothing, recorded = np.full(len(code), np.nan), self._of(code, *kinds.RECORDED)
        began, ended, known = (self._clock.read(table, it) if it else nothing for it in (time, end, stored))
        table.check(time, recorded & np.isnan(began), "is no time. Every event that the recipe reads needs one.")
        if end:
            table.check(end, recorded & (ended < began), f"is before its start in {time!r}. Correct one of the two.")
        number, words = nothing.copy(), pd.Series(None, code.index, "str")
        if value and recorded.any():
            part = table.select(recorded)
            number[recorded], words = self._numbers(part, value, code[recorded]), table.cells[value].astype("str")
        elif (numeric_rows := self._of(code, *kinds.NUMERIC)).any():
            raise TableError(
                f"{table.source} has no column 'value' for {code[numeric_rows].iloc[0]!r}. Name it in {layout.where}, "
                'as in value = "...". If the concept has no values, give it kind = "event".'
            )
        counted = recorded & ~(self._of(code, *kinds.NUMERIC) & np.isnan(number))
        read = [owner, time, unit, stored, end, column_of(table, layout, "name"), *[value] * self._reads_text]
        status.require_none_void(table, layout, counted, read)
        label = table.cells[unit].astype("str") if unit else pd.Series(None, code.index, "str")
        columns = {
            "owner": _labels(table, owner),
            "code": code,
            "number": number,
            "words": words,
            "label": label.mask(label.str.lower().isin(MISSING)),
        }
        rows = pa.table(
            {
                name: pa.array(it, from_pandas=True)
                for name, it in (columns | {"began": began, "ended": ended, "stored": known}).items()
            }
        )
        self._store.database.register("block", rows)
        self._store.database.execute("INSERT INTO events BY NAME FROM block")

    def _numbers(self, table: Table, value: str, code: pd.Series) -> Floats:
        """A result beyond a test's range counts as its limit. Left out, it would let a milder, older one stand."""
        number, stray = cells.numbers_or_text(table, value)
        unread = stray
        if stray.any():
            bare = table.cells[value].astype("str").str.replace(_LIMIT, "", regex=True)
            number, unread = cells.numbers_or_text(replace(table, cells=table.cells.assign(**{value: bare})), value)
        for counts, rows in (self.unreadable, unread), (self.bounded, stray & ~unread):
            for name, count in code[rows].value_counts().items():
                counts.update({it.name: count for it in self.kinds[name] if it.kind in kinds.NUMERIC})
        return number

    def _of(self, code: pd.Series, *wanted: str) -> Flags:
        return code.isin([it for it, own in self.kinds.items() if any(each.kind in wanted for each in own)]).to_numpy()


def _labels(table: Table, column: str) -> pd.Series:
    places, names = cells.labels(table, column, "identifier", as_codes=True)
    return pd.Series(pd.array(cells.whole(pd.Series(names, dtype="str"))).take(places))


def _stays(data: Any, layout: Section, clock: Clock, by_stay: bool) -> pd.DataFrame:
    name = layout.required("file", "the table of stays")
    source: Any
    if isinstance(data, Path):
        source = (data if data.is_dir() else data.parent) / name
    elif not isinstance(data, Mapping) or (source := data.get(name)) is None:
        raise SettingError(f"{layout.place('file')} names {name!r}. Give the data as a folder, or as frames by name.")
    table = load_table(source, layout.text("patient") or "patient")
    patient = _labels(table, str(column_of(table, layout, "patient", required=True)))
    start = column_of(table, layout, "start", required=not clock.seconds)
    stays = pd.DataFrame({"patient": patient, "start": clock.read(table, start) if start else 0.0, "end": np.nan})
    if start:
        table.check(start, stays["start"].isna().to_numpy(), "is no time. Every stay needs its start.")
    for role in ("end", "death", "birth"):
        if column := column_of(table, layout, role):
            stays[role] = clock.read(table, column)
            if role != "birth":
                day = 86_400 * (role == "death" and not clock.seconds)
                table.check(
                    column,
                    (stays[role] + day < stays["start"]).to_numpy(),
                    "is before the stay's start. Correct one of the two.",
                )
    if column := column_of(table, layout, "stay"):
        stays["episode"] = _labels(table, column)
        table.check(column, stays["episode"].duplicated().to_numpy(), "names a second stay. Give each stay one row.")
    else:
        twice = stays.duplicated(["patient", "start"]).to_numpy()
        table.check(start or str(table.cells.columns[0]), twice, "starts a stay twice. Give each stay one row.")
        number = stays.groupby("patient")["start"].rank().astype(int)
        stays["episode"] = patient.where(number == 1, patient + "-" + number.astype("str"))
    for written in layout.several("known"):
        column = table.require(written, f"Check {layout.place('known')}.")
        values = cells.state_column(table, column)
        stays[f"fact {name_key(written)}"] = values if values.dtype.kind == "f" else values.astype("str")
    again = stays.sort_values("start").groupby("patient")["start"].shift(-1)
    return stays.assign(key=stays["episode"] if by_stay else patient, cut=np.nan if by_stay else again)
