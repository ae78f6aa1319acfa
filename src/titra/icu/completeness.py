"""Finding that part of a table is missing, from what the other tables say that it should hold.

A CSV file that was cut at the end of a line still parses.
"""

import warnings
from typing import NamedTuple

from titra.errors import DataWarning, TableError
from titra.icu.items import Items
from titra.icu.release import Release

_DAY = 24 * 3_600
_FIRST_METAVISION_ITEM = 220_000
_FEWEST_TO_STOP = 8
_REMEDY = "Download it again. To use a part of a release, cut all its tables to the same stays."


class _Expectation(NamedTuple):
    """The stays of `charted` that meet `among` should be in `found`. Whole tables lack less than the share `warn`."""

    among: str
    found: str
    lacking: str
    warn: float
    stop: float


_ANY_ROW = _Expectation("long", "SELECT stay FROM listed", "no row for {} stays of a day or more", 1 / 20, 1 / 4)
# A table may be in order of kind, and then loses its drips or its ventilation while every stay keeps some rows.
_DRIPS = _Expectation(
    "ventilated", "SELECT stay FROM listed WHERE rated", "no infusion rate for {} ventilated stays", 1 / 4, 3 / 4
)
_PERIODS = _Expectation(
    "ventilated",
    "SELECT stay FROM records JOIN rules USING (rule) WHERE quantity = 'ventilation'",
    "no ventilation for {} stays with a day of ventilator settings",
    1 / 5,
    2 / 5,
)
# MIMIC-III's charts end with MetaVision's rows of text. A user may have kept only the numbers, so this never stops.
_MODES = _Expectation(
    "ventilated",
    "SELECT stay FROM records JOIN rules USING (rule) WHERE itemid IN (223848, 223849)",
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
}


def require_known(release: Release, table: str, strangers: str, other: str) -> None:
    """`strangers` selects the ids in the `other` table that `table` lacks."""
    if count := len(release.database.sql(strangers).fetchall()):
        raise TableError(
            f"{release.paths[table]} lacks {count:,} of the ids in {release.paths[other].name}, so it seems cut short. "
            + _REMEDY
        )


def check_charts(release: Release, items: Items) -> None:
    """While `records` holds the charts alone. This makes the table `charted`, by which the others are judged."""
    setting = f"FILTER (records.code = {items.quantities.index('ventilator')})"
    release.database.execute(
        f"""CREATE TABLE charted AS SELECT stay, long, metavision, ventilated
            FROM (SELECT stay, length >= {_DAY} AS long FROM stays) JOIN (
                SELECT stay, avg((itemid >= {_FIRST_METAVISION_ITEM})::INTEGER) > 0.5 AS metavision,
                    count(*) {setting} > 6 AND max(time) {setting} - min(time) {setting} >= {_DAY} AS ventilated
                FROM records JOIN rules USING (rule) GROUP BY stay) USING (stay)"""
    )
    stays, bare = _count(release, "stay NOT IN (SELECT stay FROM charted)", "stays WHERE length > 0")
    if "chartevents" not in release.verified and bare > max(4, stays / 10):
        raise TableError(
            f"{release.paths['chartevents']} has no valid measurement for {bare:,} of the {stays:,} ICU stays, so it "
            f"seems cut short. {_REMEDY}"
        )
    if "chartevents" not in release.verified and release.name == "MIMIC-III":
        _expect(release, "chartevents", "metavision", _MODES)
    for table in release.absent:
        stays, served = _count(release, _TABLES[table][0], "charted")
        message = (
            f"{release.folder} has no table {table} ({table.upper()}), which holds the treatment of {served:,} of its "
            f"{stays:,} charted stays. Download it."
        )
        _report(message, warn=served > 0, stop=served > stays / 20)


def check_treatments(release: Release, table: str) -> None:
    """Once a table of inputs or procedures is in `records`."""
    if table in release.verified:
        return
    served, expectations = _TABLES[table]
    columns, rated = ("stay_id rate", "count(rate) > 0") if _DRIPS in expectations else ("stay_id", "false")
    release.run(
        table,
        columns,
        f"""CREATE OR REPLACE TABLE listed AS SELECT stay_id::BIGINT AS stay, {rated} AS rated
            FROM source WHERE stay_id IS NOT NULL GROUP BY 1""",
    )
    for expectation in expectations:
        _expect(release, table, served, expectation)


def _expect(release: Release, table: str, served: str, expected: _Expectation) -> None:
    stays, bare = _count(release, f"stay NOT IN ({expected.found})", f"charted WHERE {served} AND {expected.among}")
    lacking = expected.lacking.format(f"{bare:,} of the {stays:,}")
    message = f"{release.paths[table]} has {lacking}, so it seems cut short. {_REMEDY}"
    _report(message, warn=bare > expected.warn * stays, stop=stays >= _FEWEST_TO_STOP and bare > expected.stop * stays)


def _count(release: Release, condition: str, rows: str) -> tuple[int, int]:
    """The rows, and those that meet the condition."""
    ((total, met),) = release.database.sql(f"SELECT count(*), count(*) FILTER ({condition}) FROM {rows}").fetchall()
    return total, met


def _report(message: str, *, warn: bool, stop: bool) -> None:
    if stop:
        raise TableError(message)
    if warn:
        warnings.warn(message, DataWarning, stacklevel=2)
