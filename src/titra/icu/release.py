"""A MIMIC release on disk: finding its tables, and querying them with DuckDB."""

import csv
import glob
import gzip
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from titra.atomic import cleaning_up
from titra.data.names import listing, name_key
from titra.errors import TableError
from titra.icu.checksums import verify
from titra.parallel import threads
from titra.progress import stage

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SHARED = "icustays", "patients", "admissions", "chartevents"
TABLES = {
    "MIMIC-III": (*_SHARED, "inputevents_cv", "inputevents_mv", "procedureevents_mv"),
    "MIMIC-IV": (*_SHARED, "inputevents", "procedureevents"),
}
# Of a table's copies, those that show whether they are whole come first.
_ENDINGS = ".parquet", ".csv.gz", ".csv"
_OPTIONAL = {"storetime", "error", "statusdescription", "stopped", "deathtime", "dischtime"}
_MEMORY = "1GB"
# Small buffers let one thread parse while another decompresses.
_BUFFER = 4_000_000
_REMEDY = "If it is cut short, download it again. Otherwise use it as released: UTF-8, commas and ISO dates."


def copies(folder: Path, table: str) -> list[Path]:
    """The table's files in the folder and two levels below it, best first."""
    names = [table + ending for ending in _ENDINGS]
    paths = (path for pattern in ("*", "*/*", "*/*/*") for path in sorted(folder.glob(pattern)))
    found = (path for path in paths if path.name.lower() in names and path.is_file())
    return sorted(found, key=lambda path: names.index(path.name.lower()))


def is_table(path: Path) -> bool:
    return path.name.lower() in {table + ending for it in TABLES.values() for table in it for ending in _ENDINGS}


def _find(folder: Path, table: str) -> Path:
    found = copies(folder, table)
    if not found:
        raise TableError(
            f"{folder} has no table {table} ({table.upper()}) as .csv.gz, .csv or .parquet. "
            "Give the folder of a whole MIMIC-III or MIMIC-IV release."
        )
    if others := [path for path in found if path.parent != found[0].parent]:
        raise TableError(f"{folder} holds {table} twice: {found[0]} and {others[0]}. Give the folder of one release.")
    return found[0]


def _header(path: Path) -> list[str]:
    try:
        if path.suffix.lower() == ".parquet":
            return list(pq.read_schema(path).names)
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return next(csv.reader(file.readline(1 << 16).decode("utf-8-sig").splitlines()), [])
    except (OSError, EOFError, ValueError, zlib.error, csv.Error, pa.ArrowException) as error:
        raise TableError(f"{path} cannot be read ({error}). {_REMEDY}") from error


@dataclass(frozen=True, eq=False)
class Release:
    """`verified` are the tables that match the release's checksums."""

    name: str
    folder: Path
    paths: Mapping[str, Path]
    verified: frozenset[str]
    database: "DuckDBPyConnection"

    @property
    def absent(self) -> list[str]:
        return [table for table in TABLES[self.name] if table not in self.paths]

    def run(self, table: str, columns: str, statement: str, **parameters: str) -> None:
        """Run `statement`, in which `source` is those columns of the table. One that may be absent is then null."""
        import duckdb

        path = self.paths[table]
        header = _header(path)
        place = {name_key(name).replace("icustay_id", "stay_id"): at for at, name in enumerate(header)}
        if absent := [name for name in columns.split() if name not in place and name not in _OPTIONAL]:
            raise TableError(f"{path} has no column {listing(absent)}, only {listing(header) or 'none'}. {_REMEDY}")
        # Columns go by their place, so that nothing in a file's header becomes SQL.
        names = [f"c{at}" for at in range(len(header))]
        if path.suffix.lower() == ".parquet":
            reader = f"read_parquet($path, hive_partitioning = false) AS file({', '.join(names)})"
        else:
            # The dialect is given, because a guess from the first lines fails on later ones.
            reader = f"""read_csv($path, columns = {dict.fromkeys(names, "VARCHAR")}, auto_detect = false,
                header = true, delim = ',', quote = '"', escape = '"', nullstr = ['', 'NA', 'NULL'],
                hive_partitioning = false, buffer_size = {_BUFFER},
                compression = '{"gzip" if path.suffix.lower() == ".gz" else "none"}')"""
        chosen = ", ".join(f"{f'c{place[it]}' if it in place else 'NULL::VARCHAR'} AS {it}" for it in columns.split())
        query = statement.replace("FROM source", f"FROM (SELECT {chosen} FROM {reader}) AS source")
        try:
            with stage(f"Reading {path.name}"):
                self.database.execute(query, parameters | {"path": glob.escape(str(path.resolve()))})
        except duckdb.Error as error:
            lines = [line for line in str(error).split("\n\n")[0].splitlines() if not line.startswith("Original Line")]
            cause = re.sub(r"(?<=column )c(\d+)", lambda it: header[int(it[1])], " ".join(lines[:2]))
            raise TableError(f"{path} cannot be read ({cause[:300].strip()}). {_REMEDY}") from error


def find_tables(folder: Path) -> tuple[str, dict[str, Path]]:
    """Which release the folder holds, and the file of each table that titra reads.

    A part of MIMIC-III may have the tables of only one of its two charting systems.
    """
    if not folder.is_dir():
        raise TableError(f"{folder} is not a folder. Give the folder of a MIMIC-III or MIMIC-IV release.")
    header = ",".join(_header(stays := _find(folder, "icustays"))).lower()
    if "stay_id" not in header:
        raise TableError(f"{stays} has no column 'icustay_id' or 'stay_id'. {_REMEDY}")
    name = "MIMIC-III" if "icustay_id" in header else "MIMIC-IV"
    tables = (it for it in TABLES[name] if name == "MIMIC-IV" or it in _SHARED or copies(folder, it))
    return name, {table: _find(folder, table) for table in tables}


@contextmanager
def open_release(folder: Path) -> Iterator[Release]:
    """What outgrows the memory limit goes to a private temporary folder, which is deleted afterwards."""
    import duckdb

    name, paths = find_tables(folder)
    verified = frozenset(table for table, path in paths.items() if verify(folder, path))
    with cleaning_up(), TemporaryDirectory(prefix="titra-") as scratch:
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            # DuckDB takes a compressed file for a tiny one, and would hold its rows in memory to join them.
            "disabled_optimizers": "join_order,build_side_probe_side",
            "memory_limit": _MEMORY,
            "preserve_insertion_order": False,
            "temp_directory": scratch,
            # Each thread needs its own buffers within the limit.
            "threads": min(threads(), 4),
        }
        with duckdb.connect(config=config) as database:
            database.execute("SET enable_progress_bar = false")
            yield Release(name, folder, paths, verified, database)
