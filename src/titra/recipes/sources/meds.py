"""The Medical Event Data Standard: Parquet shards of (subject_id, time, code, numeric_value).

A copy of MIMIC-IV keeps the item ids in its codes, so the dictionary's readings of MIMIC serve it too.
"""

import glob
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import duckdb
import pyarrow as pa

from titra.data.names import listing
from titra.errors import TableError
from titra.progress import stage
from titra.recipes import dictionary as kinds
from titra.recipes.dictionary import Concept, Reading
from titra.recipes.sources import coded
from titra.recipes.sources.coded import END, POINT, START, Match
from titra.recipes.sources.mimic import casting, named_by
from titra.recipes.sources.release import header
from titra.recipes.sources.store import Source, Store

NAME = "MEDS"
_REQUIRED = "subject_id", "time", "code"
_PRESCRIBED = "MEDICATION//START//"
# How a code begins, for each of MIMIC's places. The item id follows, and then any unit.
_PREFIXES = {
    "chart": {"LAB": POINT},
    "lab": {"LAB": POINT},
    "output": {"SUBJECT_FLUID_OUTPUT": POINT},
    "input": {"INFUSION_START": START, "INFUSION_END": END},
    "procedure": {"PROCEDURE//START": START, "PROCEDURE//END": END},
}


def shards(data: Path) -> list[Path]:
    """Those of a dataset's folder, of its `data` folder, or a single one. None if the data are not MEDS."""
    folder = data / "data" if (data / "data").is_dir() else data
    found = [data] if data.is_file() else sorted(folder.rglob("*.parquet"))
    found = [it for it in found if it.suffix == ".parquet" and not it.name.startswith(".")]
    return found if any({"subject_id", "code"} <= {*header(it)} for it in found[:1]) else []


def open_events(database: duckdb.DuckDBPyConnection, paths: Sequence[Path]) -> None:
    """Make the view `events`."""
    columns = set[str]()
    for path in paths:
        columns.update(own := header(path))
        if absent := [name for name in _REQUIRED if name not in own]:
            raise TableError(f"{path} has no column {listing(absent)}, which MEDS requires. Move it out of the folder.")

    def first(*names: str) -> str:
        return next((name for name in names if name in columns), "NULL")

    files = [glob.escape(str(path.resolve())) for path in paths]
    database.read_parquet(files, union_by_name=True, hive_partitioning=False).create_view("shards")
    # Through text, so that a value of 4.1 in single precision stays 4.1.
    database.execute(
        f"""CREATE VIEW events AS SELECT subject_id::BIGINT AS owner, code::VARCHAR AS code,
                {first("link_order_id", "order_id")}::VARCHAR AS line, epoch_ms(time::TIMESTAMP) // 1000 AS began,
                NULL::BIGINT AS ended, NULL::BIGINT AS stored, {first("numeric_value")}::VARCHAR::DOUBLE AS number,
                {first("text_value")}::VARCHAR AS words, {first("unit")}::VARCHAR AS label FROM shards"""
    )


def load(store: Store, paths: Sequence[Path]) -> Source:
    with stage("Reading the events"), casting(paths[0].parent):
        open_events(store.database, paths)
        found = store.database.sql("SELECT DISTINCT code FROM events WHERE code IS NOT NULL ORDER BY 1").fetchall()
        codes = tuple(code for (code,) in found)
        marks = coded.facts(store, codes)
        coded.admit(store, coded.stays_from_events(store, marks), marks, None, "Stays")
        coded.insert(store, matches(store.rules, codes), "patient")
    return Source(NAME, codes=codes)


def matches(rules: Sequence[tuple[Concept, Reading]], codes: Sequence[str]) -> list[Match]:
    by_item = defaultdict(list)
    for code in codes:
        parts = code.split("//")
        depth = 1 + (parts[0] == "PROCEDURE")
        unit = "//".join(parts[depth + 1 :])
        by_item["//".join(parts[: depth + 1])].append((code, None if unit in ("", "UNK") else unit))
    drugs = pa.array([it.removeprefix(_PRESCRIBED) for it in codes if it.startswith(_PRESCRIBED)], pa.string())
    found = coded.by_codes(rules, codes)
    for at, (concept, reading) in enumerate(rules):
        for prefix, role in _PREFIXES.get(reading.place, {}).items():
            if concept.kind != kinds.EVENT or role != END:
                role = POINT if concept.kind == kinds.EVENT else role
                own = (
                    (code, unit, str(it)) for it in reading.keys for code, unit in by_item.get(f"{prefix}//{it}", ())
                )
                found += [Match(code, at, role, unit, item) for code, unit, item in own]
        if reading.place == "prescription":
            named = set(named_by(reading.keys[0], drugs).to_pylist())
            named -= set(named_by(reading.except_text, drugs).to_pylist() if reading.except_text else ())
            found += [Match(_PRESCRIBED + drug, at, item=drug) for drug in sorted(named)]
    return list(dict.fromkeys(found))
