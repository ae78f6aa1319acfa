"""A MIMIC release on disk: finding its tables, and reading the rows of some items."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv as arrow_csv

from titra.arrays import Flags
from titra.data.compressed import DAMAGE, decompressed
from titra.data.names import listing, name_key
from titra.errors import TableError
from titra.parallel import ahead, threads
from titra.progress import stage
from titra.recipes.sources import sieve

CORE = "icustays", "patients", "admissions"
_BOTH = {"lab": ("labevents",), "output": ("outputevents",), "prescription": ("prescriptions",)}
# By release, the tables of each place that a reading can name.
PLACES = {
    name: {"chart": ("chartevents",), "input": inputs, "procedure": procedures, "culture": ("microbiologyevents",)}
    | _BOTH
    for name, inputs, procedures in (
        ("MIMIC-III", ("inputevents_cv", "inputevents_mv"), ("procedureevents_mv",)),
        ("MIMIC-IV", ("inputevents",), ("procedureevents",)),
    )
}
TABLES = {name: (*CORE, *(table for own in places.values() for table in own)) for name, places in PLACES.items()}
REMEDY = "If it is cut short, download it again. Otherwise use it as released: UTF-8, commas and ISO dates."

# Of a table's copies, those that show whether they are whole come first.
_ENDINGS = ".parquet", ".csv.gz", ".csv"
_DAMAGE: Any = OSError, ValueError, csv.Error, pa.ArrowException, *DAMAGE
_CHUNK = 1 << 25


class Wanted(NamedTuple):
    """The rows of these `items`, and one for each value of the column `witness`, with and without a rate."""

    items: Collection[int]
    witness: str | None = None


def copies(folder: Path, table: str) -> list[Path]:
    """The table's files in the folder and two levels below it, best first."""
    names = [table + ending for ending in _ENDINGS]
    paths = (path for pattern in ("*", "*/*", "*/*/*") for path in sorted(folder.glob(pattern)))
    found = (path for path in paths if path.name.lower() in names and path.is_file())
    return sorted(found, key=lambda path: names.index(path.name.lower()))


def is_table(path: Path) -> bool:
    return path.name.lower() in {table + ending for it in TABLES.values() for table in it for ending in _ENDINGS}


def is_release(folder: Path) -> bool:
    return any(copies(folder, table) for table in ("icustays", "chartevents"))


def missing(folder: Path, table: str) -> str:
    return f"{folder} has no table {table} ({table.upper()}) as .csv.gz, .csv or .parquet."


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except TableError:
        raise
    except _DAMAGE as error:
        # Arrow would show the row, which is a patient's.
        cause = re.sub(r"(?s)(Row #\d+: )?(Expected \d+ columns, got \d+).*", r"\2", str(error))
        cause = re.sub(r"In CSV column #(\d+): (Row #\d+: )?", lambda it: f"column {int(it[1]) + 1}: ", cause)
        raise TableError(f"{path} cannot be read ({cause[:300]}). {REMEDY}") from error


def header(path: Path) -> list[str]:
    with _reading(path):
        if path.suffix.lower() == ".parquet":
            return list(pq.read_schema(path).names)
        with decompressed(path) as file:
            return next(csv.reader(file.readline(1 << 16).decode("utf-8-sig").splitlines()), [])


@dataclass(frozen=True, eq=False)
class Release:
    """`paths` are the tables that were found."""

    name: str
    folder: Path
    paths: Mapping[str, Path]

    @classmethod
    def of(cls, folder: Path) -> "Release":
        if not folder.is_dir():
            raise TableError(f"{folder} is not a folder. Give the folder of a MIMIC-III or MIMIC-IV release.")
        paths = {}
        for table in dict.fromkeys(it for own in TABLES.values() for it in (*own, "d_items", "d_labitems")):
            found = copies(folder, table)
            if others := [path for path in found if path.parent != found[0].parent]:
                remedy = "Give the folder of one release."
                raise TableError(f"{folder} holds {table} twice: {found[0]} and {others[0]}. {remedy}")
            if found:
                paths[table] = found[0]
            elif table in CORE:
                raise TableError(f"{missing(folder, table)} Give the folder of a whole MIMIC-III or MIMIC-IV release.")
        if "stay_id" not in (names := ",".join(header(paths["icustays"])).lower()):
            raise TableError(f"{paths['icustays']} has no column 'icustay_id' or 'stay_id'. {REMEDY}")
        return cls("MIMIC-III" if "icustay_id" in names else "MIMIC-IV", folder, paths)

    def chunks(self, table: str, columns: str, wanted: Wanted | None = None) -> Iterator[pa.Table]:
        """Those columns, in at least one chunk, with at least the wanted rows. One marked with ? may be absent."""
        path = self.paths[table]
        written = header(path)
        place = {name_key(name).replace("icustay_id", "stay_id"): at for at, name in enumerate(written)}
        if absent := [name for name in columns.split() if name not in place and not name.endswith("?")]:
            raise TableError(f"{path} has no column {listing(absent)}, only {listing(written) or 'none'}. {REMEDY}")
        names = list(dict.fromkeys(columns.replace("?", "").split()))
        place = {name: place[name] for name in names if name in place}
        with stage(f"Reading {path.name}"), _reading(path):
            if path.suffix.lower() == ".parquet":
                parts = _parquet(path, [written[at] for at in place.values()])
            else:
                parts = _delimited(path, len(written), place, wanted)
            for part in ahead(parts):
                found = dict(zip(place, part.columns, strict=True))
                yield pa.table({name: found.get(name, pa.nulls(len(part), pa.string())) for name in names})


def _type_of(column: str) -> pa.DataType:
    """Ids are read as real numbers, since a table that passed through pandas writes them as 220045.0."""
    if re.fullmatch(r".*(time|date)|do[bd]", column):
        return pa.timestamp("us")
    return pa.float64() if re.fullmatch(r".*id|valuenum|rate|amount|(is)?error", column) else pa.string()


def _parquet(path: Path, columns: list[str]) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        yield file.schema_arrow.empty_table().select(columns)
        yield from (pa.table(batch) for batch in file.iter_batches(1 << 19, columns=columns, use_threads=False))


def _delimited(path: Path, width: int, place: Mapping[str, int], wanted: Wanted | None) -> Iterator[pa.Table]:
    names = [str(at) for at in range(width)]
    chosen = [names[at] for at in place.values()]

    def parsed(pieces: list[bytes]) -> pa.Table:
        text = b"".join([*pieces, b"\n"])
        return arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(use_threads=False, column_names=names),
            arrow_csv.ParseOptions(newlines_in_values=True),
            arrow_csv.ConvertOptions(
                include_columns=chosen,
                column_types=dict(zip(chosen, map(_type_of, place), strict=True)),
                null_values=["", "NA", "NULL"],
                strings_can_be_null=True,
            ),
        )

    is_wanted = _Sifter(place, wanted)
    with decompressed(path, threaded=threads() > 1) as file:
        file.readline()
        pieces, size = list[bytes](), 0
        for block in sieve.blocks(file, width):
            pieces.append(block.rows(is_wanted(block)) if wanted and block.ends is not None else block.text.tobytes())
            if (size := size + len(pieces[-1])) > _CHUNK:
                yield parsed(pieces)
                pieces, size = [], 0
        yield parsed(pieces)


class _Sifter:
    def __init__(self, place: Mapping[str, int], wanted: Wanted | None) -> None:
        self._place, self._wanted = place, wanted
        # The last two places stand for UNCLEAR and NO_NUMBER, and the one before them for every larger id.
        ids = np.array(list(wanted.items if wanted else ()), np.int64)
        self._largest = min(int(ids.max(initial=0)) + 1, 1 << 20)
        self._table = np.zeros(self._largest + 3, bool)
        self._table[np.minimum(ids, self._largest)] = self._table[sieve.UNCLEAR] = True

    def __call__(self, block: sieve.Block) -> Flags:
        chosen = self._table[np.minimum(block.whole_numbers(self._place["itemid"]), self._largest)]
        if self._wanted and self._wanted.witness:
            key = block.whole_numbers(self._place[self._wanted.witness])
            rated = block.whole_numbers(self._place["rate"]) != sieve.NO_NUMBER if "rate" in self._place else 0
            chosen[np.unique(2 * key + rated, return_index=True)[1]] = True
            chosen |= key == sieve.UNCLEAR
        return chosen
