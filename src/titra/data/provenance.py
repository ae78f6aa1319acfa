"""What travels with a table that was built from a recipe: the recipe, the cohort's flow and the columns' roles.

Parquet holds it among its metadata, a frame in its `attrs`, and a CSV file in a small file beside it.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from titra.arrays import Array, Floats
from titra.atomic import drafting
from titra.atomic.kinds import ATTRIBUTE, ATTRIBUTES, sidecar_of
from titra.data import cells
from titra.data.compressed import COMPRESSED
from titra.data.files import PARQUET, csv_text, require_table_ending
from titra.data.names import listing, name_key
from titra.data.ordering import Order
from titra.data.table import Table
from titra.errors import TableError
from titra.progress import stage

FORMAT = 1


class Rule(NamedTuple):
    """A step in the cohort's flow: how many stays the `rule` `removed`, and how many were `left`."""

    rule: str
    removed: int
    left: int


@dataclass(frozen=True)
class Roles:
    """Columns by their part, under the names of `titra.read`'s options."""

    action: str | Sequence[str] = "action"
    doses: str | Sequence[str] = ()
    outcomes: str | Sequence[str] = ()
    reward: str = "reward"
    event: str | None = None
    horizon: float | None = None
    competing: str | None = None
    follow_up: str | None = None

    @property
    def timed(self) -> dict[str, str | None]:
        return {"event": self.event, "competing": self.competing, "follow_up": self.follow_up}


@dataclass(frozen=True)
class Provenance:
    """How a table was built. It holds no patient's values.

    Attributes
    ----------
    title, source, step : str
        The recipe's title, the kind of data, and the time between decisions.
    recipe : mapping
        The text of each TOML file, by its name.
    flow : tuple of Rule
        Each rule of the cohort, with the stays that it removed and those left.
    concepts : tuple of dict
        Each concept's definition, unit, range and expiry, with the records that were valid and those left out.
    warnings : tuple of str
        What was missing or left out.
    roles : Roles
        The treatments, doses, outcomes and event, which `titra.read` takes unless it is told otherwise.
    discount : float or None
        For each row, if the recipe sets one.
    timely : tuple of str
        The state columns that were known before the decision by construction.
    rows, checksums
        The table's length, and a sum for each column, by which a later change shows.
    changes : str or None
        How the table that was read differs from the one that was built.
    """

    title: str
    source: str
    step: str
    recipe: Mapping[str, str]
    flow: tuple[Rule, ...]
    concepts: tuple[dict[str, Any], ...]
    warnings: tuple[str, ...]
    roles: Roles
    discount: float | None
    timely: tuple[str, ...]
    rows: int
    checksums: Mapping[str, str]
    changes: str | None = None

    @classmethod
    def of(cls, source: Any) -> "Provenance | None":
        """That of a path, a frame or a built table, if it has one."""
        if isinstance(own := getattr(source, "provenance", None), cls):
            return own
        where = "The frame"
        try:
            if not isinstance(source, str | os.PathLike):
                text = source.attrs.get(ATTRIBUTE) if isinstance(source, pd.DataFrame) else None
            elif (path := Path(source).expanduser()).suffix.lower() in PARQUET:
                where, text = str(path), _in_parquet(path)
            elif path.is_dir():
                return None
            else:
                sidecar = sidecar_of(path.with_suffix("") if path.suffix.lower() in COMPRESSED else path)
                where, text = str(sidecar), sidecar.read_text(encoding="utf-8-sig") if sidecar.is_file() else None
            return None if text is None else cls._parsed(json.loads(text), where)
        except TableError:
            raise
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            remedy = "Build the table again, or delete the record and name the columns' roles with options."
            raise TableError(f"{where} has a damaged record of how it was built ({error!r}). {remedy}") from error

    @classmethod
    def _parsed(cls, entries: dict[str, Any], where: str) -> "Provenance":
        if (version := entries.pop("titra_table")) > FORMAT:
            raise TableError(f"{where} was built by a later titra, in format {version}. Upgrade titra.")
        entries.pop("sha256", None)
        entries |= {name: tuple(entries[name]) for name in ("concepts", "warnings", "timely")}
        entries |= {"roles": Roles(**entries["roles"]), "flow": tuple(Rule(**it) for it in entries["flow"])}
        return cls(**entries)

    def to_json(self, **more: str) -> str:
        entries = asdict(self) | {"flow": [it._asdict() for it in self.flow]}
        return json.dumps({"titra_table": FORMAT, **more} | entries, indent=2, ensure_ascii=False, default=int) + "\n"

    def attached(self, frame: pd.DataFrame) -> pd.DataFrame:
        # As text, which pandas need not copy at every operation.
        frame.attrs[ATTRIBUTE] = self.to_json()
        return frame

    def describe(self) -> dict[str, Any]:
        """For `results.json`."""
        shown = "title", "source", "step", "recipe", "concepts", "warnings", "rows", "changes"
        return {name: getattr(self, name) for name in shown} | {"flow": [it._asdict() for it in self.flow]}

    @property
    def later(self) -> list[str]:
        """The columns that follow the decision. None of them becomes state because another took its role."""
        roles = self.roles
        return [*roles.action, *roles.outcomes, *filter(None, roles.timed.values())]

    def completing(self, asked: Roles, table: Table, ignored: Collection[str]) -> Roles:
        """What the user asked for, and the recipe's roles for the rest, as far as the table still has their columns."""

        def present(names: Iterable[str | None]) -> list[str]:
            return [found for name in names if name and (found := table.find(name)) and found not in ignored]

        own, unset = self.roles, Roles()
        if asked.action == unset.action and present(own.action):
            asked = replace(asked, action=present(own.action))
        if not asked.doses:
            chosen = ",".join([asked.action] if isinstance(asked.action, str) else asked.action).split(",")
            asked = replace(asked, doses=[it for it in present(own.doses) if it in present(chosen)])
        taken = present([asked.reward, asked.event, asked.competing])
        asked = replace(asked, outcomes=asked.outcomes or [it for it in present(own.outcomes) if it not in taken])
        if present([own.event]) and asked.reward == unset.reward and name_key(asked.event or own.event) == own.event:
            timed = ("event", "horizon", "competing", "follow_up")
            return replace(asked, **{it: getattr(own, it) for it in timed if getattr(asked, it) is None})
        return asked

    def checked(self, table: Table, order: Order) -> "Provenance":
        """With any `changes` since it was built. Changed columns are no longer `timely`."""
        found = {name: table.find(name) for name in (*self.checksums, "episode", "time")}
        weights = np.empty(len(order.rows), np.uint64)
        weights[order.rows] = _weights(order.time, order.offsets)
        changed = [
            name
            for name, expected in self.checksums.items()
            if (column := found[name])
            and _written(_sum(_values(table, column, expected), weights), expected) != expected
        ]
        if resized := len(order.rows) != self.rows:
            changes = [f"it has {len(order.rows):,} rows, not {self.rows:,}"]
        else:
            changes = [f"{listing(changed)} changed"] * bool(changed)
        if gone := [name for name, column in found.items() if not column]:
            changes.append(f"{listing(gone)} went")
        if added := [name for name in table.cells if name not in found.values()]:
            changes.append(f"{listing(added)} came")
        timely = tuple(name for name in self.timely if not resized and name not in changed)
        return replace(self, changes="; ".join(changes) or None, timely=timely)


@dataclass
class Checksums:
    """Sums that depend on each value and on its time within its episode, but not on the order of the rows."""

    rows: int = 0
    _sums: dict[str, tuple[str, int]] = field(default_factory=dict)

    def add(self, table: pa.Table) -> pa.Table:
        """Whole episodes, in order."""
        episode, time = pd.factorize(table["episode"].to_pandas())[0], table["time"].to_numpy()
        offsets = np.flatnonzero(np.diff(episode, prepend=-1, append=-1))
        weights = _weights(time.astype(np.int64) if time.dtype.kind == "M" else time, offsets)
        for name in (it for it in table.column_names if it not in ("episode", "time")):
            column = table[name]
            if name != "patient" and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
                kind, values = _NUMBERS, _of_numbers(column.to_numpy())
            else:
                kind, values = _TEXTS, _of_texts(column.to_pandas())
            self._sums[name] = kind, self._sums.get(name, (kind, 0))[1] + _sum(values, weights)
        self.rows += len(table)
        return table

    @property
    def by_column(self) -> dict[str, str]:
        return {name: _written(total, kind) for name, (kind, total) in self._sums.items()}


_NUMBERS, _TEXTS = "n", "t"


def _written(total: int, kind: str) -> str:
    return f"{kind[0]}{total % 2**64:016x}"


def _weights(time: Array, offsets: Array) -> Array:
    elapsed = time - np.repeat(time[offsets[:-1]], np.diff(offsets))
    return 2 * np.round(1_000 * elapsed).astype(np.uint64) + np.uint64(1)


def _sum(values: Array, weights: Array) -> int:
    return int(np.dot(values.astype(np.uint64), weights))


def _values(table: Table, column: str, kind: str) -> Array:
    numeric = kind[0] == _NUMBERS
    return _of_numbers(cells.numbers_or_text(table, column)[0]) if numeric else _of_texts(table.cells[column])


def _of_numbers(values: Floats) -> Array:
    """In single precision, which every format keeps."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) + np.float32(0)
    return np.where(np.isnan(single), np.uint32(1), single.view(np.uint32))


def _of_texts(column: pd.Series) -> Array:
    places, texts = pd.factorize(column)
    return np.array([*(zlib.crc32(str(it).lstrip("'").encode()) for it in texts), 1], np.uint32)[places]


def _in_parquet(path: Path) -> str | None:
    """Damage to the file itself is for its reader to report."""
    try:
        return json.loads((parquet.read_metadata(path).metadata or {})[ATTRIBUTES])[ATTRIBUTE]
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException):
        return None


def write_built(path: Path, tables: Iterable[pa.Table], provenance: Callable[[], Provenance]) -> Provenance:
    """Write the `tables` one after another, and then their provenance. They may hold twenty million rows."""
    require_table_ending(path)
    with drafting() as draft_of, stage(f"Writing {path.name}"):
        if path.suffix.lower() == ".parquet":
            first = next(tables := iter(tables))
            with parquet.ParquetWriter(draft_of(path), first.schema, store_schema=False) as writer:
                writer.write_table(first)
                for table in tables:
                    writer.write_table(table)
                # Where pandas keeps a frame's attrs, so that the record survives being edited there.
                writer.add_key_value_metadata({ATTRIBUTES: json.dumps({ATTRIBUTE: (found := provenance()).to_json()})})
            return found
        with draft_of(path).open("w+b") as file:
            for table in tables:
                _append_csv(table, file)
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        draft_of(sidecar_of(path)).write_text((found := provenance()).to_json(sha256=digest), encoding="utf-8")
        return found


def _append_csv(table: pa.Table, file: Any) -> None:
    plain = True
    for at, name in enumerate(table.column_names):
        if table[name].type in (pa.string(), pa.large_string()):
            texts = pc.unique(table[name])
            safe = pa.array(csv_text(pd.DataFrame({name: pd.array(texts.to_pylist(), "str")}))[name])
            table = table.set_column(at, name, safe.take(pc.index_in(table[name], texts)))
            plain &= not pc.any(pc.match_substring_regex(texts, '[",\r\n]')).as_py()
    style = "none" if plain else "needed"
    csv.write_csv(
        table, file, csv.WriteOptions(include_header=not file.tell(), quoting_style=style, quoting_header="none")
    )
