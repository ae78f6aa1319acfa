"""The dictionary of concepts: what each one is, and which records stand for it."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from titra.data.names import listing
from titra.recipes import units
from titra.recipes.fields import DAY, Section, hint, read_toml

DICTIONARY = Path(__file__).with_name("concepts.toml")
MEASUREMENT, EVENT, AMOUNT, INFUSION, PERIOD = RECORDED = "measurement", "event", "amount", "infusion", "period"
# Worked out at any moment; worked out at each record of other concepts; a fact of the stay; and by its own rule.
FORMULA, DERIVED, LANDMARK, VENTILATED = "formula", "derived", "landmark", "ventilated"
NUMERIC = MEASUREMENT, AMOUNT, INFUSION
# MIMIC's groups of tables: those with item ids, and those whose rows have names.
ITEMS, NAMED = ("chart", "lab", "input", "output", "procedure"), ("prescription", "culture")
CODES = "codes"
ANY_VALUE = -math.inf, math.inf

_PLACES = *ITEMS, *NAMED, CODES
_READING = *_PLACES, "end_codes", "text", "except", "labelled", "lag", "scale"
_CONCEPT = "about", "kind", "unit", "range", "lasts", "convert", "optional", "read", "at", "when", "value"


@dataclass(frozen=True)
class Reading:
    """One way in which a concept is recorded. Among values of one time, the earlier reading wins.

    Attributes
    ----------
    place : str
        A group of MIMIC's tables, or "codes" for MEDS and a user's own files.
    keys, ends : tuple
        Item ids, codes or a pattern of names, and the codes that end what those begin.
    unit, range, scale
        A value is brought to this unit, checked against this range, and multiplied. Each defaults to the concept's.
    labelled : bool
        Whether the unit that a record names can be believed.
    text, except_text : str or None
        Regular expressions that the record's text must, or must not, match in full.
    lag : int or None
        The seconds until a record with no time of storing is known.
    """

    place: str
    keys: tuple[Any, ...]
    ends: tuple[str, ...] = ()
    unit: str | None = None
    range: tuple[float, float] | None = None
    scale: float | None = None
    labelled: bool = True
    text: str | None = None
    except_text: str | None = None
    lag: int | None = None


@dataclass(frozen=True)
class Concept:
    """`own` ones got their readings from a user, and `formulas` holds the SQL of `when` and `value` with its place."""

    name: str
    kind: str = MEASUREMENT
    about: str = ""
    unit: str | None = None
    range: tuple[float, float] = ANY_VALUE
    lasts: int = DAY
    convert: Mapping[str, float] = field(default_factory=dict)
    readings: tuple[Reading, ...] = ()
    at: tuple[str, ...] = ()
    formulas: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    optional: bool = False
    own: bool = False

    def in_unit(self, unit: str, change: units.Conversion) -> "Concept":
        """The same concept, with its values in another unit."""
        low, high = (change.scale * end + change.shift for end in self.range)
        convert = {name: factor * change.scale for name, factor in self.convert.items()}
        convert |= {} if change.shift else {str(self.unit): change.scale}
        # A user who names a unit for their own rows says which unit those are in.
        readings = (
            replace(it, unit=it.unit or self.unit, scale=None if it.scale is None else it.scale * change.scale)
            if self.own or it.place != CODES
            else it
            for it in self.readings
        )
        return replace(self, unit=unit, range=(low, high), convert=convert, readings=tuple(readings))


@cache
def dictionary() -> Mapping[str, Concept]:
    """The concepts that ship with titra."""
    concepts = extended({}, Section(DICTIONARY.name, read_toml(DICTIONARY)[1]).section("concepts"))
    by_name = {name: (Reading(CODES, (name,)),) * (it.kind in (*RECORDED, LANDMARK)) for name, it in concepts.items()}
    return {name: replace(it, own=False, readings=it.readings + by_name[name]) for name, it in concepts.items()}


def extended(known: Mapping[str, Concept], entries: Section, skip: Iterable[str] = ()) -> dict[str, Concept]:
    """With each entry that is a table. It defines a concept, or changes only what it names of a known one."""
    concepts = dict(known)
    for name in entries.entries:
        require_name(entries, name)
        concepts[name] = _changed(name, entries.section(name).only((*_CONCEPT, *_READING, *skip)), known)
    return concepts


def require_name(entries: Section, name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        entries.refuse(name, "is no name for a column or a concept. Use small letters, digits and _.")


def is_broken(pattern: str) -> bool:
    """By RE2's rules, which Arrow and DuckDB share."""
    try:
        pc.match_substring_regex(pa.array([""]), pattern)
    except pa.ArrowInvalid:
        return True
    return False


def _changed(name: str, entry: Section, known: Mapping[str, Concept]) -> Concept:
    if any(key in entry for key in ("at", "when", "value")):
        return _worked_out(name, entry)
    kind, concept = entry.text("kind"), known.get(name)
    if kind not in (None, *RECORDED) and known:
        entry.refuse("kind", f"is {kind!r}, and the kinds are {listing([*RECORDED])}.")
    readings = [it for part in entry.sections("read") for it in _readings(part.only((*_READING, "unit", "range")))]
    readings += _readings(Section(entry.where, {key: it for key, it in entry.entries.items() if key in _READING}))
    if concept is None or (kind or concept.kind) != concept.kind or (readings and concept.kind in (FORMULA, DERIVED)):
        concept = Concept(name, kind or MEASUREMENT, own=True)
    elif readings and concept.kind == VENTILATED:
        concept = Concept(name, PERIOD)
    if unit := _unit(entry):
        if concept.unit and concept.unit != unit:
            change = units.conversion(concept.unit, unit, {}) or _inverse(concept, unit)
            if change is None or change.per_kg:
                remedy = "Keep that unit and give convert, or define a concept of another name."
                entry.refuse("unit", f"is {unit!r}, which titra cannot convert {concept.unit!r} into. {remedy}")
            concept = concept.in_unit(unit, change)
        concept = replace(concept, unit=unit)
    factors = entry.section("convert")
    if factors.entries and not concept.unit:
        entry.refuse("convert", "needs the unit that it converts into. Give unit.")
    if readings:
        concept = replace(concept, readings=tuple(readings), own=True)
    else:
        # Keys of a reading, with no place of their own, hold for all the known readings.
        concept = replace(concept, readings=tuple(replace(it, **_manner(entry)) for it in concept.readings))
    if (bounds := entry.bounds("range")) and not readings:
        concept = replace(concept, readings=tuple(_within(it, concept, bounds) for it in concept.readings))
    if not concept.readings and concept.kind in RECORDED:
        concept = replace(concept, readings=(Reading(CODES, (name,), **_manner(entry)),))
    return replace(
        concept,
        about=entry.text("about") or concept.about,
        range=bounds or concept.range,
        lasts=entry.duration("lasts", 1) or concept.lasts,
        convert={**concept.convert, **{unit: factors.number(unit) or 0 for unit in factors.entries}},
        optional=entry.flag("optional") or concept.optional,
    )


def _within(reading: Reading, concept: Concept, bounds: tuple[float, float]) -> Reading:
    """A reading with a range of its own keeps to a user's range too."""
    if reading.range is None or not (reading.unit and concept.unit) or reading.scale is not None:
        return reading
    change = units.conversion(reading.unit, concept.unit, concept.convert) or units.Conversion()
    low, high = ((end - change.shift) / change.scale for end in bounds)
    return replace(reading, range=(max(low, reading.range[0]), min(high, reading.range[1])))


def _inverse(concept: Concept, unit: str) -> units.Conversion | None:
    back = units.conversion(unit, str(concept.unit), concept.convert)
    return units.Conversion(1 / back.scale) if back and back.scale and not back.per_kg else None


def _worked_out(name: str, entry: Section) -> Concept:
    entry.only(("about", "at", "when", "value", "lasts", "unit", "summaries"))
    formulas = {key: (text, entry.place(key)) for key in ("when", "value") if (text := entry.text(key))}
    if not (at := entry.several("at")) and ("when" in formulas or "value" not in formulas):
        entry.refuse("at", "is missing. Name the concept at whose records this one is worked out.")
    lasts = entry.duration("lasts", 1) or DAY
    kind, about = DERIVED if at else FORMULA, entry.text("about") or ""
    return Concept(name, kind, about, entry.text("unit"), lasts=lasts, at=at, formulas=formulas, own=True)


def _unit(entry: Section) -> str | None:
    if (unit := entry.text("unit")) and not units.parse(unit):
        close = hint(unit, ("mmol/L", "mg/dL", "mmHg", "mEq/L", "mcg/kg/min", "mL/h"))
        remedy = f"Units are made of {units.NAMES}. Leave the key out to take the values as they are recorded."
        entry.refuse("unit", f"is the unknown unit {unit!r}.{close} {remedy}")
    return unit


def _manner(entry: Section) -> dict[str, Any]:
    given = {
        "scale": entry.number("scale"),
        "labelled": entry.flag("labelled"),
        "lag": entry.duration("lag"),
        "text": _pattern(entry, "text"),
        "except_text": _pattern(entry, "except"),
    }
    return {key: value for key, value in given.items() if value is not None}


def _pattern(entry: Section, key: str) -> str | None:
    if (pattern := entry.text(key)) is not None and is_broken(pattern):
        entry.refuse(key, f"is not a regular expression: {pattern!r}.")
    return pattern


def _readings(entry: Section) -> list[Reading]:
    shared: dict[str, Any] = _manner(entry) | {"unit": _unit(entry), "range": entry.bounds("range")}
    keys: dict[str, tuple[Any, ...]] = {it: entry.several(it, (int,), "item ids") for it in ITEMS}
    keys |= {place: (pattern,) for place in NAMED if (pattern := _pattern(entry, place))}
    keys[CODES], ends = (tuple(map(str, entry.several(it, (str, int), "codes"))) for it in (CODES, "end_codes"))
    if ends and not keys[CODES]:
        entry.refuse("end_codes", "needs the codes of the beginnings. Give codes.")
    if any(not 0 <= item < 10**9 for place in ITEMS for item in keys[place]):
        entry.refuse("items", "must be whole numbers of up to nine digits.")
    return [Reading(place, own, ends * (place == CODES), **shared) for place, own in keys.items() if own]
