"""The records that a recipe reads, gathered by DuckDB, brought to their units, and handed out stay by stay.

What outgrows the memory limit goes to a private temporary folder, which is deleted afterwards.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from titra.arrays import Flags
from titra.atomic import cleaning_up
from titra.data.provenance import Rule
from titra.errors import DataWarning
from titra.parallel import threads
from titra.recipes import dictionary as kinds
from titra.recipes import units
from titra.recipes.dictionary import Concept, Reading
from titra.recipes.fields import DAY, HOUR
from titra.recipes.recipe import Recipe
from titra.recipes.timeline import NOTHING, STRETCH, Batch, Records

# Seconds from a stay's start. No record lies further off, and a course that never ended runs until then.
FAR = 10**9
USUAL_WEIGHT = 80

_BITS = 31
_MEMORY = "1GB"
# Ventilation may begin before the ICU, and results come from the ward.
_LOOK_BACK = 7 * DAY
_MOMENTS_AT_ONCE = 200_000


@contextmanager
def database() -> Iterator[duckdb.DuckDBPyConnection]:
    with cleaning_up(), TemporaryDirectory(prefix="titra-") as scratch:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            # The events stream past the small tables, whatever DuckDB would guess of their sizes.
            "disabled_optimizers": "join_order,build_side_probe_side",
            "memory_limit": _MEMORY,
            "preserve_insertion_order": False,
            "temp_directory": scratch,
            # Each thread needs its own buffers within the limit.
            "threads": min(threads(), 4),
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection


@dataclass
class Source:
    """What a reader found out about the data, beside the records.

    Attributes
    ----------
    name : str
        MIMIC-III, MIMIC-IV, MEDS, or what the user's own files are called.
    clock : int or None
        The seconds in a unit of time, if times are numbers.
    missing : dict
        By concept, the tables that would hold it and were not found.
    absent : set
        The concepts with no table at all.
    codes : list
        The codes that the data hold, to suggest in place of one that matches nothing.
    strict : bool
        Whether the data are a user's own, who can correct them. A doubtful unit is then an error.
    unreadable : dict
        By concept, how many values were text and no numbers.
    """

    name: str
    clock: int | None = None
    missing: Mapping[str, list[str]] | None = None
    absent: frozenset[str] = frozenset()
    codes: tuple[str, ...] = ()
    strict: bool = False
    unreadable: Mapping[str, int] = field(default_factory=dict)


class Store:
    """A reader calls `admit` once and `insert` for each part of the events. Then `batches` gives the stays back."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, recipe: Recipe, lag: int) -> None:
        self.database, self.recipe = connection, recipe
        self.concepts = {name: it for name, it in recipe.scope.used.items() if it.kind in kinds.RECORDED}
        if any("/kg" in units.spelled(it.unit or "") for it in self.concepts.values()):
            self.concepts.setdefault("weight", recipe.scope.concepts["weight"])
        self.rules: list[tuple[Concept, Reading]] = [(it, own) for it in self.concepts.values() for own in it.readings]
        self.notes: list[str] = []
        self.unweighed = 0
        self._lag = lag if recipe.lag is None else recipe.lag
        self.create("rules", pa.Table.from_pylist([self._rule(at) for at in range(len(self.rules))]))
        connection.execute(
            """CREATE TABLE records (place INTEGER, rule SMALLINT, time INTEGER, known INTEGER, until INTEGER,
               known_until INTEGER, number DOUBLE, unit VARCHAR)"""
        )

    def warn(self, message: str) -> None:
        """The message also travels with the table, so it names no folder and no patient."""
        self.notes.append(message)
        warnings.warn(message, DataWarning, stacklevel=2)

    def create(self, name: str, table: pa.Table) -> None:
        self.database.register("given", table)
        self.database.execute(f"CREATE OR REPLACE TABLE {name} AS FROM given")
        self.database.unregister("given")

    def rules_of(self, name: str) -> str:
        """For SQL's IN."""
        return ", ".join(["-1", *(str(at) for at, (concept, _) in enumerate(self.rules) if concept.name == name)])

    def admit(self, stays: pd.DataFrame, label: str) -> None:
        """`stays` has `key`, `episode`, `patient`, `admitted`, `closed` and the facts.

        In seconds after admission it has `length`, `death`, `hospital_death` and `hospital_discharge`.
        """
        whole = (stays["length"] > 0) & (stays["length"] < FAR)
        self.flow = [
            Rule(label, 0, len(stays)),
            Rule("With an end after the start", int((~whole).sum()), int(whole.sum())),
        ]
        stays = stays[whole].sort_values(["patient", "admitted"], kind="stable")
        by_patient = (stays["admitted"] + stays["length"]).groupby(stays["patient"])
        stays = stays.assign(
            before=by_patient.shift() - stays["admitted"],
            discharge=stays["length"].where(stays["closed"] & ~(stays["death"] <= stays["length"])),
            **{"fact stay_number": by_patient.cumcount() + 1.0},
        )
        self.stays = stays = stays.sort_values("episode", kind="stable", ignore_index=True)
        moments = stays["length"].to_numpy() / min(self.recipe.step, self.recipe.check, HOUR) + 1
        stays["batch"] = pd.factorize((np.cumsum(moments) - moments) // _MOMENTS_AT_ONCE)[0]
        shared = stays[["key", "patient", "admitted", "length", "before", "batch"]].assign(place=stays.index)
        # Records are sorted by batch, concept, stay and time, as one number. This is the first concept's rank.
        first, size = (shared.groupby("batch")["place"].transform(it) for it in ("min", "size"))
        shared = shared.assign(rank=first * (len(self.concepts) - 1) + shared["place"], size=size)
        self.create("stays", pa.Table.from_pandas(shared, preserve_index=False))

    def insert(self, events: str, *, by: str) -> None:
        """`events` is SQL that gives `owner`, `rule`, `number`, `words`, `label`, and in seconds since 1970 `began`,
        `ended`, `stored` and `stored_end`. An owner is a stay's column `by`."""
        tests, patterns = self._text_tests()
        self.database.execute(
            f"""INSERT INTO records
            WITH placed AS (
                SELECT *, began - admitted AS time, if(lasting, coalesce(ended, began), began) - admitted AS until
                FROM ({events}) AS events JOIN rules USING (rule) JOIN stays ON owner = stays.{by}
                WHERE if(needs_number, number BETWEEN low AND high, words IS NOT NULL)
                    AND CASE rule WHEN -1 THEN true {tests} ELSE true END
            ), timed AS (
                SELECT *, greatest(until + unseen, coalesce(stored_end - admitted, until + lag)) AS known_until,
                    greatest(time + unseen, coalesce(stored - admitted, time + lag)) AS known
                FROM placed
                WHERE time <= length + ahead AND time > -{FAR} AND greatest(time, until) >= -reach
                    AND NOT ({by == "patient"} AND of_a_stay AND coalesce(time <= before, false))
            )
            SELECT place, rule, least(time, {FAR}), least(if(when_over, known_until, known), {FAR}),
                greatest(least(until, {FAR}), -{FAR}), greatest(least(known_until, {FAR}), -{FAR}),
                if(numeric, number, 1), if(labelled, coalesce(label, ''), '')
            FROM timed""",
            patterns,
        )

    def batches(self, source: Source, found: Iterable[str]) -> Iterator[Batch]:
        """In order of episode. The table `forms` says how each rule and unit is converted."""
        # Otherwise DuckDB streams even a sorted result out of order.
        self.database.execute("SET preserve_insertion_order = true")
        reader = self.database.sql(
            f"""SELECT ((rank + code * size) << {_BITS}) + time + {FAR} AS key, known, until, known_until,
                    (number * scale + shift) * factor, rule, per_kg
                FROM records JOIN forms USING (rule, unit) JOIN (SELECT place, rank, size FROM stays) USING (place)
                WHERE until >= time AND {VALID} ORDER BY key"""
        ).to_arrow_reader(1 << 18)
        charted = source.name == "MIMIC-III" or (source.name != "MIMIC-IV" and "ventilation" not in found)
        chunks, waiting = iter(reader), [reader.schema.empty_table()]
        for _, stays in self.stays.groupby("batch"):
            ranks = stays.index[0] * len(self.concepts) + len(stays) * np.arange(len(self.concepts) + 1)
            while not (len(waiting[-1]) and waiting[-1][0][-1].as_py() >> _BITS >= ranks[-1]):
                if (chunk := next(chunks, None)) is None:
                    break
                waiting.append(pa.table(chunk))
            table = pa.concat_tables(waiting)
            edges = np.searchsorted(table[0].to_numpy(), ranks << _BITS)
            waiting = [table[edges[-1] :]]
            parts = {
                name: _records(table[edges[at] : edges[at + 1]], ranks[at]) for at, name in enumerate(self.concepts)
            }
            weights = parts["weight"][0] if "weight" in parts else NOTHING
            records = {name: self._per_kg(*it, weights) if it[1].any() else it[0] for name, it in parts.items()}
            yield Batch(stays.reset_index(drop=True), records, source.absent, charted, source.name == "MIMIC-III")

    def _per_kg(self, records: Records, chosen: Flags, weights: Records) -> Records:
        """By the newest weight on record when the rate was stored."""
        place, age = weights.newest(records.known, records.known)
        unit = units.conversion(self.concepts["weight"].unit or "kg", "kg", {}) or units.Conversion()
        value = records.value / np.where(np.isnan(age), USUAL_WEIGHT, np.append(weights.value, 1)[place] * unit.scale)
        self.unweighed += int(np.sum(chosen & np.isnan(age)))
        limits = np.array([np.multiply(valid_range(*rule), rule[1].scale or 1) for rule in self.rules])[records.series]
        valid = ~chosen | ((limits[:, 0] <= value) & (value <= limits[:, 1]))
        return records._replace(value=np.where(chosen, value, records.value)).part(valid)

    def _rule(self, at: int) -> dict[str, Any]:
        (concept, reading), recipe = self.rules[at], self.recipe
        scope, outcome = recipe.scope, recipe.outcome
        windows = sorted(span for formula in recipe.formulas for term in formula.terms for span in term.spans)
        terms = (term for formula in recipe.treatments.values() for term in formula.terms)
        treated = {it for term in terms if term.function not in ("now", "last") for it in scope.recorded(term.name)}
        awaited = {it for name in (outcome.event, *outcome.competing) if name for it in scope.recorded(name)}
        later = (term for it in (*recipe.further.values(), outcome.reward) for term in getattr(it, "terms", ()))
        ahead = max([0, *(span for term in later for span in term.spans if concept.name in scope.recorded(term.name))])
        of_a_stay = reading.place in ("chart", "input", "output", "procedure")
        # A range that tells two units of one item apart is no check of plausibility.
        selects = reading.range and (not reading.labelled or concept.kind not in kinds.NUMERIC)
        low, high = reading.range if reading.range and selects else (-1e300, 1e300)
        return {
            "rule": at,
            "numeric": concept.kind in kinds.NUMERIC,
            "needs_number": concept.kind in kinds.NUMERIC or bool(selects),
            "low": max(low, -1e300),
            "high": min(high, 1e300),
            "labelled": reading.labelled and concept.kind in kinds.NUMERIC,
            "lasting": concept.kind != kinds.EVENT,
            # An amount's size depends on when it stopped.
            "when_over": concept.kind == kinds.AMOUNT,
            # A treatment at the very moment of a decision is part of that decision, and so never of its state.
            "unseen": int(concept.name in treated),
            "lag": self._lag if reading.lag is None else reading.lag,
            "of_a_stay": of_a_stay,
            "reach": _LOOK_BACK if of_a_stay else max(_LOOK_BACK, concept.lasts + sum(windows[-2:])),
            "ahead": max(ahead, (recipe.censoring.followed or 0) * (concept.name in awaited)),
        }

    def _text_tests(self) -> tuple[str, dict[str, str]]:
        """SQL cases by rule, and their patterns as parameters. One from a column would be compiled for each row."""
        tests, patterns = defaultdict(list), {}
        for rule, (_, reading) in enumerate(self.rules):
            for name, pattern, negation in ("text", reading.text, ""), ("but", reading.except_text, "NOT "):
                if pattern is not None:
                    patterns[f"{name}_{rule}"] = pattern
                    tests[rule].append(f"{negation}regexp_full_match(trim(words), ${name}_{rule}, 'i')")
        return " ".join(f"WHEN {rule} THEN {' AND '.join(own)}" for rule, own in tests.items()), patterns


def _records(rows: pa.Table, first_rank: int) -> tuple[Records, Flags]:
    """One concept's, and which of them are still to be divided by the weight."""
    key, known, until, known_until, value, rule, per_kg = (column.to_numpy() for column in rows.columns)
    start, order = ((key >> _BITS) - first_rank) * STRETCH, np.arange(len(key))
    # Among those of one time, the earlier reading comes last, and then the later correction.
    same = np.diff(key) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))[: len(key)]
    order[tied] = tied[np.lexsort((until[tied], value[tied], known[tied], -rule[tied], key[tied]))]
    times = (start + it for it in ((key & (1 << _BITS) - 1) - FAR, known, until, known_until))
    return Records._make([*times, value.round(9), rule.astype(np.int64)]).part(order), per_kg[order]


# Of `records` joined with `forms`.
VALID = "(per_kg OR number * scale + shift BETWEEN low - 1e-9 AND high + 1e-9)"


def valid_range(concept: Concept, reading: Reading) -> tuple[float, float]:
    return reading.range or concept.range
