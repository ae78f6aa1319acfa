"""Finding that part of a table is missing, from what the other tables say that it should hold.

A CSV file that was cut at the end of a line still parses.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from titra.errors import TableError
from titra.recipes.fields import DAY
from titra.recipes.sources.release import Release
from titra.recipes.sources.store import Store

_STRANGERS = "SELECT owner FROM listed EXCEPT SELECT stay FROM icustays"
_FEWEST_TO_STOP = 8
_REMEDY = "Download it again. To use a part of a release, cut all its tables to the same stays."


class _Expectation(NamedTuple):
    """The stays of `charted` that meet `among` should be in `found`. Whole tables lack less than the share `warn`."""

    among: str
    found: str
    lacking: str
    warn: float
    stop: float
    owner: str = "stay"


_ANY_ROW = _Expectation("long", "SELECT owner FROM listed", "no row for {} stays of a day or more", 1 / 20, 1 / 4)
# Many patients have no culture, and MIMIC-III's early years have no prescriptions.
_OFTEN = _ANY_ROW._replace(warn=1 / 3, stop=2 / 3, owner="patient")
# A table may be in order of kind, and then loses its drips or its ventilation while every stay keeps some rows.
_DRIPS = _Expectation(
    "ventilated", "SELECT owner FROM listed WHERE rated", "no infusion rate for {} ventilated stays", 1 / 4, 3 / 4
)
_PERIODS = _Expectation(
    "ventilated",
    "SELECT place FROM records WHERE rule IN ({periods})",
    "no ventilation for {} stays with a day of ventilator settings",
    1 / 5,
    2 / 5,
    "place",
)
# MIMIC-III's charts end with MetaVision's rows of text. A user may have kept only the numbers, so this never stops.
_MODES = _Expectation(
    "ventilated",
    "SELECT owner FROM listed WHERE mode",
    "no ventilator mode for {} ventilated stays",
    1 / 5,
    1,
)
# For each table, the stays that it serves and what they should have in it.
_TABLES = {
    "inputevents_cv": ("NOT metavision", (_ANY_ROW, _DRIPS)),
    "inputevents_mv": ("metavision", (_ANY_ROW, _DRIPS)),
    "procedureevents_mv": ("metavision", (_ANY_ROW,)),
    "inputevents": ("true", (_ANY_ROW, _DRIPS)),
    "procedureevents": ("true", (_ANY_ROW, _PERIODS)),
    "outputevents": ("true", (_ANY_ROW._replace(warn=1 / 10, stop=1 / 3),)),
    "labevents": ("true", (_ANY_ROW._replace(owner="patient"),)),
    "prescriptions": ("true", (_OFTEN,)),
    "microbiologyevents": ("true", (_OFTEN,)),
}


@dataclass(frozen=True)
class Completeness:
    """`verified` tables match the release's checksums. The table `listed` has the owners of the last table's rows."""

    store: Store
    release: Release
    verified: Collection[str]

    def stays(self) -> None:
        for table, key in {"admissions": "admission", "patients": "patient"}.items():
            self._require_known(table, f"SELECT {key} FROM icustays EXCEPT SELECT {key} FROM {table}", "icustays")
        for table, key in {"icustays": "stay", "admissions": "admission", "patients": "patient"}.items():
            if twice := self.store.database.sql(f"SELECT {key} FROM {table} GROUP BY 1 HAVING count(*) > 1").fetchall():
                raise TableError(
                    f"{self.release.paths[table]} has different rows for the {key} {min(twice)[0]}. Keep one."
                )

    def charts(self, absent: Collection[str]) -> None:
        """While the records are the charts alone. This makes the table `charted`, by which the others are judged."""
        self._require_known("icustays", _STRANGERS, "chartevents")
        self.store.database.execute(
            f"""CREATE TABLE charted AS SELECT key AS stay, patient, place, length >= {DAY} AS long, metavision,
                    coalesce(ventilated, false) AS ventilated
                FROM stays JOIN (SELECT owner AS key, mode(metavision) AS metavision FROM listed GROUP BY 1) USING (key)
                LEFT JOIN (SELECT place, count(*) > 6 AND max(time) - min(time) >= {DAY} AS ventilated FROM records
                           WHERE rule IN ({self.store.rules_of("ventilator")}) GROUP BY 1) USING (place)"""
        )
        if "chartevents" not in self.verified:
            stays, bare = self._count("key NOT IN (SELECT stay FROM charted)", "stays")
            if bare > max(4, stays / 10):
                raise TableError(
                    f"{self.release.paths['chartevents']} has no measurement for {bare:,} of the {stays:,} ICU stays, "
                    f"so it seems cut short. {_REMEDY}"
                )
            if self.release.name == "MIMIC-III":
                self._expect("chartevents", "metavision", _MODES)
        self._require_systems(absent)

    def without_charts(self, absent: Collection[str]) -> None:
        self.store.database.execute(
            f"""CREATE TABLE charted AS SELECT stay, stays.patient, place, length >= {DAY} AS long, metavision,
                false AS ventilated FROM stays JOIN icustays ON key = stay"""
        )
        self._require_systems(absent)

    def table(self, table: str) -> None:
        """Once any other table has been read."""
        served, expectations = _TABLES[table]
        if expectations[0].owner == "stay":
            self._require_known("icustays", _STRANGERS, table)
        for expectation in () if table in self.verified else expectations:
            self._expect(table, served, expectation)

    def _require_known(self, table: str, strangers: str, other: str) -> None:
        """`strangers` selects the ids in the `other` table that `table` lacks."""
        if count := len(self.store.database.sql(strangers).fetchall()):
            path, other = self.release.paths[table], self.release.paths[other].name
            raise TableError(f"{path} lacks {count:,} of the ids in {other}, so it seems cut short. {_REMEDY}")

    def _require_systems(self, absent: Collection[str]) -> None:
        for table in absent:
            stays, served = self._count(f"coalesce({_TABLES[table][0]}, true)", "charted")
            message = (
                f"There is no table {table} ({table.upper()}), which holds the treatment of {served:,} of the "
                f"{stays:,} charted stays. Download it."
            )
            self._report(message, warn=served > 0, stop=served > stays / 20)

    def _expect(self, table: str, served: str, expected: _Expectation) -> None:
        found = expected.found.format(periods=self.store.rules_of("ventilation"))
        stays, bare = self._count(f"{expected.owner} NOT IN ({found})", f"charted WHERE {served} AND {expected.among}")
        lacking = expected.lacking.format(f"{bare:,} of the {stays:,}")
        message = f"{self.release.paths[table].name} has {lacking}, so it seems cut short. {_REMEDY}"
        self._report(
            message, warn=bare > expected.warn * stays, stop=stays >= _FEWEST_TO_STOP and bare > expected.stop * stays
        )

    def _count(self, condition: str, rows: str) -> tuple[int, int]:
        """The rows, and those that meet the condition."""
        ((total, met),) = self.store.database.sql(
            f"SELECT count(*), count(*) FILTER ({condition}) FROM {rows}"
        ).fetchall()
        return total, met

    def _report(self, message: str, *, warn: bool, stop: bool) -> None:
        if stop:
            raise TableError(f"{self.release.folder}: {message}")
        if warn:
            self.store.warn(message)
