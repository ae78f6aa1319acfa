"""Each ICU stay with its valid records, from the tables of a release. Times are seconds since ICU admission."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Array, Floats, Integers
from titra.errors import TableError
from titra.icu.completeness import check_charts, check_treatments, require_known
from titra.icu.items import Items
from titra.icu.release import Release

HOUR = 3_600
# MIMIC-III shifts the birth dates of patients over 89 by centuries. This is their median age.
_OLDEST = 91.4
# Ventilation may begin before the ICU. Anything older is a wrong date.
_EARLIEST = -7 * 24 * HOUR


class Records(NamedTuple):
    """One quantity's records in order of `known`, when each could first be seen.

    Periods also have an `until`, known at `known_until`. Among records of one `time`, the lowest `rule` counts.
    """

    time: Integers
    known: Integers
    until: Integers
    known_until: Integers
    value: Floats
    rule: Integers


@dataclass(frozen=True, eq=False)
class StayRecords:
    columns: list[Array]
    bounds: dict[str, slice]

    def __getitem__(self, quantity: str) -> Records:
        part = self.bounds[quantity]
        return Records(*(column[part] for column in self.columns))


def read_stays(release: Release) -> pd.DataFrame:
    """By stay: `patient`, `admitted` (seconds since 1970), `length` up to discharge or death, `age`, `died`, and
    `lived`, the time to a known death. A death in hospital with no time of its own is at the discharge."""
    release.run(
        "icustays",
        "stay_id subject_id hadm_id intime outtime",
        """CREATE TABLE icustays AS SELECT DISTINCT stay_id::BIGINT AS stay, subject_id::BIGINT AS patient,
           hadm_id::BIGINT AS admission, intime::TIMESTAMP AS intime, outtime::TIMESTAMP AS outtime
           FROM source WHERE stay_id IS NOT NULL""",
    )
    release.run(
        "admissions",
        "hadm_id admittime dischtime deathtime hospital_expire_flag",
        """CREATE TABLE admissions AS SELECT DISTINCT hadm_id::BIGINT AS admission, admittime::TIMESTAMP AS admittime,
           hospital_expire_flag::DOUBLE = 1 AS expired,
           coalesce(deathtime::TIMESTAMP, if(expired, dischtime::TIMESTAMP, NULL)) AS death FROM source""",
    )
    if release.name == "MIMIC-III":
        columns, born = "dob", "dob::TIMESTAMP"
        age = f"if(years > 150, {_OLDEST}, floor(10 * years) / 10)"
        years = "(epoch(admittime) - epoch(born)) / 86400 / 365.25"
    else:
        columns, born = "anchor_year anchor_age", "anchor_year::INTEGER - anchor_age::INTEGER"
        age, years = "years", "year(admittime) - born"
    release.run(
        "patients",
        f"subject_id {columns}",
        f"CREATE TABLE patients AS SELECT DISTINCT subject_id::BIGINT AS patient, {born} AS born FROM source",
    )
    for table, key in {"admissions": "admission", "patients": "patient"}.items():
        require_known(release, table, f"SELECT {key} FROM icustays EXCEPT SELECT {key} FROM {table}", "icustays")
    for table, key in {"icustays": "stay", "admissions": "admission", "patients": "patient"}.items():
        if twice := release.database.execute(f"SELECT {key} FROM {table} GROUP BY 1 HAVING count(*) > 1").fetchone():
            raise TableError(f"{release.paths[table]} has different rows for the {key} {twice[0]}. Keep one.")
    release.database.execute(
        f"""CREATE TABLE stays AS SELECT stay, patient, epoch(intime)::BIGINT AS admitted,
            if(outtime IS NULL, NULL, epoch(least(outtime, death)) - epoch(intime)) AS length, {age}::DOUBLE AS age,
            coalesce(expired, false) OR death IS NOT NULL AS died,
            coalesce(epoch(death) - epoch(intime), 0) AS lived
            FROM (SELECT *, {years} AS years
                  FROM icustays JOIN admissions USING (admission) JOIN patients USING (patient))"""
    )
    return release.database.sql("FROM stays ORDER BY stay").df().set_index("stay")


class _Source(NamedTuple):
    """How a table's rows become records: SQL for each field, and for which rows to keep."""

    columns: str
    time: str
    until: str = "NULL"
    number: str = "NULL"
    text: str = "'given'"
    keep: str = "true"


_GIVEN = "lower(trim(statusdescription::VARCHAR)) IS DISTINCT FROM 'rewritten'"
_STOPPED = "coalesce(lower(trim(stopped::VARCHAR)) IN ('stopped', 'd/c''d'), false)"
_PROCEDURES = _Source("starttime endtime statusdescription", "starttime", "endtime", keep=_GIVEN)
# A row of one minute is a bolus, whatever its rate says.
_INFUSIONS = _Source(
    "starttime endtime rate rateuom statusdescription",
    "starttime",
    "endtime",
    "rate",
    "rateuom",
    f"{_GIVEN} AND endtime::TIMESTAMP > starttime::TIMESTAMP + INTERVAL 1 MINUTE",
)
_SOURCES = {
    "chartevents": _Source(
        "charttime value valuenum error",
        "charttime",
        number="valuenum",
        text="coalesce(value::VARCHAR, valuenum::VARCHAR)",
        keep="error::DOUBLE IS DISTINCT FROM 1",
    ),
    "inputevents_cv": _Source(
        "charttime rate rateuom stopped",
        "charttime",
        number=f"if({_STOPPED}, 0, rate::DOUBLE)",
        text=f"if({_STOPPED}, 'mcg/kg/min', rateuom::VARCHAR)",
    ),
    "inputevents_mv": _INFUSIONS,
    "inputevents": _INFUSIONS,
    "procedureevents_mv": _PROCEDURES,
    "procedureevents": _PROCEDURES,
}


def _text_tests(items: Items) -> tuple[str, dict[str, str]]:
    """SQL cases by rule, and their patterns as parameters. A pattern from a column would be compiled for each row."""
    tests, patterns = defaultdict(list), {}
    for name, negation in {"text": "", "except_text": "NOT "}.items():
        for rule, pattern in items.rules[name].dropna().items():
            patterns[f"{name}_{rule}"] = pattern
            tests[rule].append(f"{negation}regexp_full_match(trim(words), ${name}_{rule}, 'i')")
    return " ".join(f"WHEN {rule} THEN {' AND '.join(own)}" for rule, own in tests.items()), patterns


def load_records(release: Release, items: Items, lag: float) -> None:
    """One pass over each table, into the table `records`. `lag` seconds stand in for a missing time of storing."""
    database, quantity = release.database, items.rules["quantity"]
    rules = items.rules.assign(
        rule=np.arange(len(quantity)),
        code=quantity.map(items.quantities.index),
        numeric=quantity.isin([*items.measured, "propofol"]),
    )
    database.register("rules", rules)
    database.execute(
        """CREATE TABLE records (stay BIGINT, code SMALLINT, time INTEGER, known INTEGER, until INTEGER,
           known_until INTEGER, value FLOAT, rule INTEGER)"""
    )
    ids, (cases, patterns) = ", ".join(map(str, rules["itemid"].unique())), _text_tests(items)
    for table in (name for name in _SOURCES if name in release.paths):
        source = _SOURCES[table]
        # A stay that `stays` lacks is kept, with no times, so that the check below can see it.
        release.run(
            table,
            f"stay_id itemid storetime {source.columns}",
            f"""INSERT INTO records
            WITH wanted AS (
                SELECT stay_id::BIGINT AS stay, itemid::INTEGER AS itemid, epoch({source.time}::TIMESTAMP) AS began,
                    epoch({source.until}::TIMESTAMP) AS ended, epoch(storetime::TIMESTAMP) AS stored,
                    {source.number}::DOUBLE AS number, {source.text}::VARCHAR AS words, {source.keep} AS kept
                FROM source WHERE itemid::INTEGER IN ({ids}) AND stay_id IS NOT NULL
            ), timed AS (
                SELECT *, began - admitted AS time, greatest(ended, began) - admitted AS until
                FROM wanted LEFT JOIN stays USING (stay) WHERE kept AND began IS NOT NULL
            )
            SELECT stay, code, time, least(greatest(time, coalesce(stored - admitted, time + {lag})), 1e9),
                least(until, 1e9), least(greatest(until, coalesce(stored - admitted, until + {lag})), 1e9),
                coalesce(number * scale, 0), rule
            FROM timed JOIN rules USING (itemid)
            WHERE patient IS NULL OR (
                time <= length AND until >= {_EARLIEST} AND time > -1e9
                AND if(numeric, number BETWEEN low AND high, words IS NOT NULL)
                AND CASE rule WHEN -1 THEN true {cases} ELSE true END)""",
            **patterns,
        )
        require_known(release, "icustays", "SELECT stay FROM records EXCEPT SELECT stay FROM stays", table)
        if table == "chartevents":
            check_charts(release, items)
        else:
            check_treatments(release, table)


def stay_records(release: Release, stays: Iterable[int], items: Items) -> Iterator[StayRecords]:
    """For each of the rising `stays`. Only a few are in memory at a time."""
    # Otherwise DuckDB streams even a sorted result out of order.
    release.database.execute("SET preserve_insertion_order = true")
    reader = release.database.sql(
        f"""SELECT stay, code, {", ".join(Records._fields)} FROM records
            ORDER BY stay, code, known, time, rule, value, until"""
    ).to_arrow_reader(1 << 18)
    waiting = [column.to_numpy() for column in reader.schema.empty_table().columns]
    batches, codes = iter(reader), np.arange(len(items.quantities) + 1)
    for stay in stays:
        while not (len(waiting[0]) and waiting[0][-1] > stay) and (batch := next(batches, None)) is not None:
            waiting = [np.concatenate([old, new.to_numpy()]) for old, new in zip(waiting, batch.columns, strict=True)]
        count = np.searchsorted(waiting[0], stay, side="right")
        (_, code, *columns), waiting = [it[:count] for it in waiting], [it[count:] for it in waiting]
        parts = (slice(*edges) for edges in pairwise(np.searchsorted(code, codes).tolist()))
        yield StayRecords(columns, dict(zip(items.quantities, parts, strict=True)))
