"""MIMIC-III and MIMIC-IV: the ICU stays, and how each table's rows become records."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from titra.data.names import listing
from titra.errors import TableError
from titra.recipes import dictionary as kinds
from titra.recipes.fields import DAY, HOUR, MINUTE, hint
from titra.recipes.formulas import NOW
from titra.recipes.sources.checksums import verify
from titra.recipes.sources.completeness import Completeness
from titra.recipes.sources.release import CORE, PLACES, REMEDY, Release, Wanted, missing
from titra.recipes.sources.store import Source, Store

LAG = 30 * MINUTE
# MIMIC-III shifts the birth dates of patients over 89 by centuries. This is their median age.
_OLDEST = 91.4
# Every stay has a heart rate, so these show whether the charts are whole.
_ALWAYS_CHARTED = 211, 220045


def _seconds(column: str) -> str:
    return f"epoch_us({column}::TIMESTAMP) // 1000000"


_CHARTED, _STARTED, _ENDED, _STORED = map(_seconds, ("charttime", "starttime", "endtime", "storetime"))


class Layout(NamedTuple):
    """A table's columns, with ? on those that may be absent, and SQL for each field of a record.

    The SQL can ask whether the concept is `dosed`, and so wants an amount, or `rated`, and so wants a rate.
    """

    columns: str
    began: str
    number: str = "NULL"
    label: str = "NULL"
    words: str = "'given'"
    ended: str = "NULL"
    stored: str = _STORED
    keep: str = "true"

    @property
    def owner(self) -> str:
        return self.columns.split()[0]

    @property
    def key(self) -> str:
        return self.columns.split()[1]


_GIVEN = "coalesce(statusdescription::VARCHAR NOT ILIKE 'rewritten%', true)"
_STOPPED = "coalesce(stopped::VARCHAR ILIKE 'stopped%' OR stopped::VARCHAR ILIKE 'd/c%', false)"
_VALUED = Layout(
    "stay_id itemid charttime storetime? value valuenum valueuom? error?",
    _CHARTED,
    "valuenum",
    "valueuom",
    "coalesce(value::VARCHAR, valuenum::VARCHAR)",
    keep="error::DOUBLE IS DISTINCT FROM 1",
)
_PROCEDURES = Layout(
    "stay_id itemid starttime endtime storetime? statusdescription?", _STARTED, ended=_ENDED, keep=_GIVEN
)
_INPUTS = Layout(
    f"{_PROCEDURES.columns} rate rateuom amount? amountuom?",
    _STARTED,
    "if(rated, rate::DOUBLE, amount::DOUBLE)",
    "if(rated, rateuom::VARCHAR, amountuom::VARCHAR)",
    ended=_ENDED,
    # A row of one minute is a bolus, whatever its rate says. So a rate is not known before that minute is over.
    stored=f"if(rated AND {_STORED} < began + 60, began + 60, {_STORED})",
    keep=f"{_GIVEN} AND (NOT rated OR ended - began NOT BETWEEN 0 AND 60)",
)


def _dated(columns: str, time: str, date: str, words: str, keep: str = "true") -> Layout:
    """What has only a date is known when that day is over."""
    began = f"coalesce({_seconds(time)}, {_seconds(date)})"
    return Layout(columns, began, words=words, stored=f"if({time} IS NULL, began + {DAY}, NULL)", keep=keep)


LAYOUTS = {
    "chartevents": _VALUED,
    "labevents": _VALUED._replace(columns=_VALUED.columns.replace("stay_id", "subject_id")),
    "outputevents": Layout(
        "stay_id itemid charttime storetime? value valueuom? iserror?",
        _CHARTED,
        "value",
        "valueuom",
        keep="iserror::DOUBLE IS DISTINCT FROM 1",
    ),
    # CareVue charts a rate when it starts, and an amount at the end of its hour.
    "inputevents_cv": Layout(
        "stay_id itemid charttime storetime? rate rateuom stopped? amount? amountuom?",
        f"{_CHARTED} - if(dosed, {HOUR}, 0)",
        f"if(rated, if({_STOPPED}, 0, rate::DOUBLE), amount::DOUBLE)",
        f"if(rated, if({_STOPPED}, NULL, rateuom::VARCHAR), amountuom::VARCHAR)",
        "if(greatest(amount::DOUBLE, rate::DOUBLE) > 0, 'given', NULL)",
        _CHARTED,
    ),
    "inputevents_mv": _INPUTS,
    "inputevents": _INPUTS,
    "procedureevents_mv": _PROCEDURES,
    "procedureevents": _PROCEDURES,
    "prescriptions": _dated(
        "subject_id drug starttime? startdate? route? drug_type? dose_val_rx? dose_unit_rx?",
        "starttime",
        "startdate",
        "drug || ', ' || coalesce(route::VARCHAR, '')",
        "upper(drug_type::VARCHAR) IS DISTINCT FROM 'BASE'",
    )._replace(number="TRY_CAST(dose_val_rx AS DOUBLE)", label="dose_unit_rx"),
    # MIMIC-IV's storetime is that of the last result, days after the clinician took the specimen.
    "microbiologyevents": _dated("subject_id spec_type_desc chartdate charttime?", "charttime", "chartdate", "'given'"),
}


def named_by(pattern: str, names: pa.Array) -> pa.Array:
    return names.filter(pc.match_substring_regex(names, f"^(?:{pattern})$", ignore_case=True))


@contextmanager
def casting(path: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        cause = " ".join(str(error).split("\n\n")[0].splitlines()[:2])
        raise TableError(f"{path} cannot be read ({re.sub(r' when casting.*', '', cause)[:300]}). {REMEDY}") from error


def load(store: Store, folder: Path) -> Source:
    """One pass over each table that the recipe needs."""
    release, holds = Release.of(folder), dict[str, list[str]]()
    places = PLACES[release.name]
    for name, concept in store.concepts.items():
        if not (concept.optional or any(reading.place in places for reading in concept.readings)):
            remedy = "Give it item ids, as in lab = [50971]. `titra codes` lists them."
            raise TableError(f"The concept {name!r} names nothing in MIMIC.{hint(name, kinds.dictionary())} {remedy}")
    for concept, reading in store.rules:
        for table in places.get(reading.place, ()):
            holds[table] = list(dict.fromkeys([*holds.get(table, ()), concept.name]))
    tables = [table for table in LAYOUTS if table in holds and table in release.paths]
    lacking = {table: names for table, names in holds.items() if table not in release.paths}
    essential = _essential(store, release, lacking)
    verified = {table for table in (*CORE, *tables) if verify(folder, release.paths[table])}
    checks = Completeness(store, release, verified)
    store.admit(_stays(store, release, checks), "ICU stays")
    if "chartevents" not in tables:
        checks.without_charts(essential)
    for table in tables:
        place = next(place for place, own in places.items() if table in own)
        _read(store, release, table, place)
        if table == "chartevents":
            checks.charts(essential)
        else:
            checks.table(table)
    by_concept = {name: [it for it in lacking if name in lacking[it]] for own in lacking.values() for name in own}
    absent = frozenset(name for name in by_concept if not any(name in holds[table] for table in tables))
    return Source(release.name, missing=by_concept, absent=absent)


def _essential(store: Store, release: Release, lacking: dict[str, list[str]]) -> list[str]:
    """Refuse a missing table that a treatment or the outcome rests on, and say what each other one costs.

    MIMIC-III needs a charting system's tables only for its stays, so those are returned, to be judged by the stays.
    """
    recipe, by_system = store.recipe, []
    terms = [term for formula in recipe.treatments.values() for term in formula.terms if term.function != NOW]
    names = [*(term.name for term in (*terms, *getattr(recipe.outcome.reward, "terms", ()))), recipe.outcome.event]
    needed = {part for name in names if name for part in recipe.scope.recorded(name)}
    for table, concepts in lacking.items():
        if not needed.intersection(concepts):
            if used := [name for name in concepts if name in recipe.scope.used]:
                store.warn(f"There is no table {table}, so its records of {listing(used)} are missing.")
        elif table.endswith(("_cv", "_mv")):
            by_system.append(table)
        else:
            wanted = listing([name for name in concepts if name in needed])
            raise TableError(f"{missing(release.folder, table)} The recipe needs it for {wanted}. Download it.")
    return by_system


def _read(store: Store, release: Release, table: str, place: str) -> None:
    layout, database = LAYOUTS[table], store.database
    rules = [
        (at, concept.kind, reading.keys) for at, (concept, reading) in enumerate(store.rules) if reading.place == place
    ]
    items = [key for _, _, keys in rules for key in keys]
    wanted = Wanted([*items, *_ALWAYS_CHARTED]) if place == "chart" else Wanted(items, layout.owner)
    key, rated = ("itemid::BIGINT", "count(rate) > 0" if place == "input" else "false")
    systems = (
        f"avg(({key} >= 220000)::INTEGER) > 0.5, bool_or({key} IN (223848, 223849))"
        if place == "chart"
        else "NULL, NULL"
    )
    database.execute("CREATE OR REPLACE TABLE listed (owner BIGINT, rated BOOLEAN, metavision BOOLEAN, mode BOOLEAN)")
    for chunk in release.chunks(table, layout.columns, wanted if place in kinds.ITEMS else None):
        found = rules
        if place in kinds.NAMED:
            key, names = f"{layout.key}::VARCHAR", pc.unique(chunk[layout.key].cast(pa.string()))
            found = [(at, kind, named_by(keys[0], names).to_pylist()) for at, kind, keys in rules]
        matches = [
            {
                "item": item,
                "rule": at,
                "dosed": kind == kinds.AMOUNT,
                "rated": kind in (kinds.INFUSION, kinds.MEASUREMENT),
            }
            for at, kind, keys in found
            for item in dict.fromkeys(keys)
        ]
        database.register("chunk", chunk)
        with casting(release.paths[table]):
            database.execute(
                f"""INSERT INTO listed SELECT {layout.owner}::BIGINT, {rated}, {systems}
                    FROM chunk WHERE {layout.owner} IS NOT NULL GROUP BY 1"""
            )
            if matches:
                store.create("matches", pa.Table.from_pylist(matches))
                store.insert(
                    f"""SELECT {layout.owner}::BIGINT AS owner, rule, ({layout.number})::DOUBLE AS number,
                            ({layout.words})::VARCHAR AS words, ({layout.label})::VARCHAR AS label, began, ended,
                            ({layout.stored})::BIGINT AS stored, stored AS stored_end
                        FROM (SELECT *, {layout.began} AS began, ({layout.ended})::BIGINT AS ended
                              FROM chunk JOIN matches ON {key} = item)
                        WHERE {layout.keep}""",
                    by="key" if layout.owner == "stay_id" else "patient",
                )
        database.unregister("chunk")


def _stays(store: Store, release: Release, checks: Completeness) -> pd.DataFrame:
    """A stay ends at discharge or death. A death in hospital with no time of its own is at the hospital discharge."""
    if release.name == "MIMIC-III":
        columns, born = "dob", "dob::TIMESTAMP"
        age = f"if(years > 150, {_OLDEST}, floor(10 * years) / 10)"
        years = "(epoch(admittime) - epoch(born)) / 86400 / 365.25"
    else:
        columns, born = "anchor_year anchor_age", "anchor_year::INTEGER - anchor_age::INTEGER"
        age, years = "years", "year(admittime) - born"
    selections = {
        "icustays": (
            "stay_id subject_id hadm_id intime outtime dbsource?",
            f"""stay_id::BIGINT AS stay, subject_id::BIGINT AS patient, hadm_id::BIGINT AS admission,
                {_seconds("intime")} AS intime, {_seconds("outtime")} AS outtime,
                lower(dbsource::VARCHAR) != 'carevue' AS metavision FROM chunk WHERE stay_id IS NOT NULL""",
        ),
        "admissions": (
            "hadm_id admittime dischtime? deathtime? hospital_expire_flag",
            f"""hadm_id::BIGINT AS admission, admittime::TIMESTAMP AS admittime, {_seconds("dischtime")} AS left_at,
                coalesce(hospital_expire_flag::DOUBLE = 1, false) OR deathtime IS NOT NULL AS died,
                coalesce({_seconds("deathtime")}, if(died, left_at, NULL)) AS died_at FROM chunk""",
        ),
        "patients": (
            f"subject_id {columns} gender? dod?",
            f"""subject_id::BIGINT AS patient, {born} AS born, upper(gender::VARCHAR) AS sex, {_seconds("dod")} AS dod
                FROM chunk""",
        ),
    }
    for table, (needed, selection) in selections.items():
        store.database.register("chunk", pa.concat_tables(release.chunks(table, needed)))
        with casting(release.paths[table]):
            store.database.execute(f"CREATE TABLE {table} AS SELECT DISTINCT {selection}")
    checks.stays()
    return store.database.sql(
        f"""SELECT stay AS key, stay AS episode, patient, intime AS admitted, true AS closed,
                {age}::DOUBLE AS "fact age", sex AS "fact sex",
                if(outtime IS NULL, NULL, least(outtime, died_at) - intime)::DOUBLE AS length,
                if(died, greatest(died_at - intime, length), NULL)::DOUBLE AS hospital_death,
                if(died OR left_at IS NULL, NULL, greatest(left_at - intime, length))::DOUBLE AS hospital_discharge,
                coalesce(hospital_death, if(later IS NULL, NULL, greatest(later - intime, length)))::DOUBLE AS death
            FROM (SELECT *, {years} AS years, coalesce(min(died_at) OVER (PARTITION BY patient), dod) AS later
                  FROM icustays JOIN admissions USING (admission) JOIN patients USING (patient))"""
    ).df()
