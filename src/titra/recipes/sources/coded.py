"""Events that carry a code, as MEDS and a user's own files hold them: which concept each is, and the stays they show.

A reader makes the view `events`, with the columns `owner`, `code`, `line`, `number`, `words`, `label`, and in seconds
`began`, `ended` and `stored`. Beginnings and ends are paired within a `line`.
"""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from titra.data.names import listing, name_key
from titra.errors import TableError
from titra.recipes import dictionary as kinds
from titra.recipes.dictionary import Concept, Reading
from titra.recipes.fields import DAY, hint
from titra.recipes.sources.store import FAR, Store

POINT, START, END = range(3)


class Match(NamedTuple):
    """A code stands for a `rule`, whose course it may start or end. `unit` is the one in the code itself.

    An `item` is one of MIMIC's. It shows in its code which line it belongs to.
    """

    code: str
    rule: int
    role: int = POINT
    unit: str | None = None
    item: str | None = None


_MATCHES = pa.schema(
    {"code": pa.string(), "rule": pa.int64(), "role": pa.int64(), "unit": pa.string(), "item": pa.string()}
    | {"kind": pa.string(), "place": pa.string()}
)


def matching(patterns: Sequence[str], codes: Iterable[str]) -> list[str]:
    """In any letter case, with spaces or underscores. A * stands for any text."""
    wanted = re.compile("|".join(fnmatch.translate(re.sub(r"([\[?])", r"[\1]", name_key(it))) for it in patterns))
    return [code for code in codes if patterns and wanted.match(name_key(code))]


def by_codes(rules: Sequence[tuple[Concept, Reading]], codes: Sequence[str]) -> list[Match]:
    """A code counts once for a concept, unless the readings tell its records apart."""
    found: dict[tuple[object, ...], Match] = {}
    for at, (concept, reading) in enumerate(rules):
        if reading.place == kinds.CODES:
            paired = reading.ends and concept.kind != kinds.EVENT
            for role, patterns in ((END, reading.ends), (START, reading.keys)) if paired else ((POINT, reading.keys),):
                for code in matching(patterns, codes):
                    key = code, concept.name, reading.text, reading.except_text, reading.range
                    found.setdefault(key, Match(code, at, role))
    return list(found.values())


def landmarks(store: Store, codes: Sequence[str]) -> dict[str, list[str]]:
    """The codes of each fact of a stay, such as its admission."""
    found = {}
    for name, concept in store.recipe.scope.concepts.items():
        if concept.kind == kinds.LANDMARK:
            patterns = [key for reading in concept.readings for key in reading.keys]
            found[name] = matching(patterns, codes)
            if concept.own and not (found[name] or concept.optional):
                raise TableError(f"No event matches {name!r}, by {listing(patterns)}.{hint(patterns[0], codes)}")
    return found


def facts(store: Store, codes: Sequence[str]) -> dict[str, pd.DataFrame]:
    """The `owner` and `time` of each landmark's events."""
    marks = landmarks(store, codes)
    wanted = pa.table({"code": pa.array([code for own in marks.values() for code in own], pa.string())})
    store.create("marks", wanted)
    rows = store.database.sql(
        "SELECT DISTINCT owner, code, began::DOUBLE AS time FROM events SEMI JOIN marks USING (code)"
    ).df()
    return {name: rows[rows["code"].isin(own)].sort_values("time") for name, own in marks.items()}


def spans(store: Store, marks: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """By owner, the `first` and the `last` time on record, but for a birth."""
    store.create("marks", pa.table({"code": pa.array(marks["birth"]["code"].unique(), pa.string())}))
    query = """SELECT owner, min(began)::DOUBLE AS first, max(greatest(began, ended))::DOUBLE AS last
               FROM events ANTI JOIN marks USING (code) GROUP BY 1 HAVING first IS NOT NULL"""
    return store.database.sql(query).df().set_index("owner")


def stays_from_events(store: Store, marks: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """From each admission to the next discharge. Where there are no admissions, a patient's record is one stay."""
    admissions = marks["admission"].dropna().drop_duplicates(["owner", "time"])
    if whole := admissions.empty:
        admissions = spans(store, marks)["first"].rename("time").sort_values().reset_index()
    stays = pd.DataFrame({"key": admissions["owner"], "patient": admissions["owner"], "start": admissions["time"]})
    stays["end"] = _following(stays, marks["discharge"])
    again = stays.groupby("patient")["start"].shift(-1)
    stays = stays.assign(end=stays["end"].mask(stays["end"] > again), cut=again)
    number = stays.groupby("patient").cumcount() + 1
    return stays.assign(
        episode=stays["patient"] if whole else stays["patient"].astype("str") + "-" + number.astype("str")
    )


def admit(store: Store, stays: pd.DataFrame, marks: dict[str, pd.DataFrame], clock: int | None, label: str) -> None:
    """`stays` has `key`, `episode`, `patient`, `start` and `end`. It may have a `death`, a `birth` and facts, which are
    otherwise taken from the events. One with no end is censored at its last event, or where it is `cut`."""
    stays = stays.reset_index(drop=True)
    for name in ("death", "birth"):
        if name not in stays:
            stays[name] = stays["key"].map(marks[name].groupby("owner")["time"].min()).astype(float)
    if "fact sex" not in stays:
        sexes = {owner: sex[0].upper() for sex in ("female", "male") for owner in marks[sex]["owner"]}
        stays["fact sex"] = stays["key"].map(sexes).astype("str")
    if "fact age" not in stays:
        stays["fact age"] = _completed_years(stays["birth"], stays["start"], clock)
    start, cut = stays["start"], stays.get("cut", np.nan * stays["start"])
    death = stays["death"].groupby(stays["patient"]).transform("min")
    # A death with only a date may have come at any time of that day.
    latest = death + DAY * ((death % DAY == 0) & (clock is None))
    closed = stays["end"].notna() | (death.notna() & cut.isna())
    end = np.fmin(stays["end"], latest).where(closed)
    if not closed.all():
        end = end.fillna(cut).fillna(stays["key"].map(spans(store, marks)["last"]) + 1)
    left = np.fmax(_following(stays, marks["hospital_discharge"]), end)
    # A discharge on the day of death is dated to midnight at times.
    died = (death <= left) | ((death // DAY == left // DAY) & (clock is None))
    death = np.maximum(death, end) - start
    store.admit(
        stays.assign(
            admitted=start,
            length=end - start,
            closed=closed,
            death=death,
            hospital_death=death.where(died),
            hospital_discharge=(left - start).where(closed & ~died),
        ),
        label,
    )


def insert(store: Store, matches: Sequence[Match], by: str) -> None:
    rules = (store.rules[match.rule] for match in matches)
    rows = [
        match._asdict() | {"kind": it.kind, "place": own.place} for match, (it, own) in zip(matches, rules, strict=True)
    ]
    store.create("matches", pa.Table.from_pylist(rows, _MATCHES))
    # In a user's own rows, an event of size 0 did not happen. An item of MIMIC's charts needs a value.
    store.database.execute(
        f"""CREATE VIEW matched AS SELECT owner, rule, role, kind, item, line, began, ended, stored, number,
                coalesce(unit, label) AS label, CASE
                    WHEN place IN ('chart', 'lab') THEN coalesce(words, number::VARCHAR)
                    WHEN item IS NULL AND kind IN ('{kinds.EVENT}', '{kinds.PERIOD}') AND number = 0 THEN NULL
                    ELSE coalesce(words, number::VARCHAR, 'given') END AS words
            FROM events JOIN matches USING (code) WHERE began IS NOT NULL"""
    )
    courses = f"kind IN ('{kinds.INFUSION}', '{kinds.PERIOD}')"
    # Where others have an end, a course that has none is still running.
    ending = store.database.sql(f"SELECT DISTINCT rule FROM matched WHERE {courses} AND ended IS NOT NULL").fetchall()
    ended = f"if(rule IN (-1{''.join(f', {rule}' for (rule,) in ending)}), coalesce(ended, began + {FAR}), ended)"
    fields = "owner, rule, number, words, label, began, stored"
    store.insert(f"SELECT {fields}, {ended} AS ended, stored AS stored_end FROM matched WHERE role = {POINT}", by=by)
    if any(match.role != POINT for match in matches):
        store.insert(_PAIRS, by=by)


# The first to begin is taken to end first. Boluses are paired before that: a start with no rate, and an end a minute
# later. MIMIC's codes have the rate at the start and the amount at the end.
_PAIRS = f"""
    WITH marked AS (
        SELECT *, concat(item, ' ', line) AS track, began - if(role = {END}, 60, 0) AS minute,
            role = {END} OR number IS NULL AS brief
        FROM matched WHERE role != {POINT}
    ), slotted AS (
        SELECT *, row_number() OVER (PARTITION BY owner, rule, track, minute, role, brief ORDER BY number) AS rank,
            least(count(*) FILTER (brief AND role = {START}) OVER near, count(*) FILTER (role = {END}) OVER near) AS few
        FROM marked WINDOW near AS (PARTITION BY owner, rule, track, minute)
    ), numbered AS (
        SELECT *, row_number() OVER (PARTITION BY owner, rule, track, slot, role ORDER BY began, number) AS turn
        FROM (SELECT *, if(brief AND rank <= few, minute, -1e15) AS slot FROM slotted)
    )
    SELECT owner, rule, a.words, a.began, a.stored, coalesce(b.began, a.began + {FAR}) AS ended, b.stored AS stored_end,
        if(a.kind = '{kinds.AMOUNT}', coalesce(b.label, a.label), a.label) AS label,
        if(a.kind = '{kinds.AMOUNT}', coalesce(b.number, if(a.item IS NULL, a.number, NULL)), a.number) AS number
    FROM (FROM numbered WHERE role = {START}) AS a
    LEFT JOIN (FROM numbered WHERE role = {END}) AS b USING (owner, rule, track, slot, turn)
    WHERE a.item IS NULL OR a.kind != '{kinds.INFUSION}' OR coalesce(b.began - a.began NOT BETWEEN 0 AND 60, true)"""


def _following(stays: pd.DataFrame, events: pd.DataFrame) -> pd.Series:
    """The time of the first of the events after each stay's start."""
    events = events.dropna()[["owner", "time"]].astype({"owner": stays["key"].dtype, "time": float})
    starts = stays[["key", "start"]].dropna().sort_values("start")
    found = pd.merge_asof(
        starts,
        events,
        left_on="start",
        right_on="time",
        left_by="key",
        right_by="owner",
        direction="forward",
        allow_exact_matches=False,
    )
    return found["time"].set_axis(starts.index).reindex(stays.index)


def _completed_years(birth: pd.Series, start: pd.Series, clock: int | None) -> pd.Series:
    if clock:
        return (start - birth) // (365.25 * DAY)
    born, then = (pd.Series(it.to_numpy().astype("datetime64[s]")).dt for it in (birth, start))
    return (then.year - born.year - (100 * then.month + then.day < 100 * born.month + born.day)).astype(float)
