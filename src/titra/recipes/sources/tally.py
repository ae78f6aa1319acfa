"""What was found of each concept: its units, how many records were valid, and what that means for the table."""

from collections import Counter
from typing import Any, NamedTuple

import pyarrow as pa

from titra.data.names import listing
from titra.errors import TableError
from titra.recipes import dictionary as kinds
from titra.recipes import units
from titra.recipes.dictionary import Concept, Reading
from titra.recipes.fields import hint, in_words
from titra.recipes.formulas import NOW
from titra.recipes.sources.store import VALID, Source, Store, valid_range

_FORMS = pa.schema(
    {"rule": pa.int16(), "unit": pa.string(), "code": pa.int64(), "per_kg": pa.bool_()}
    | dict.fromkeys(("scale", "shift", "factor", "low", "high"), pa.float64())
)
# More than this share out of range suggests another unit.
_SUSPECT, _FEWEST = 0.05, 3


class Tally(NamedTuple):
    """One concept, as the report lists it. `records` were valid, and others were `left_out`."""

    concept: str
    kind: str
    definition: str
    unit: str | None
    range: list[float] | None
    lasts: str | None
    records: int | None
    left_out: int | None


def settle(store: Store, source: Source) -> list[Tally]:
    """Make the table `forms`, by which records are converted, and report what is wrong with any concept."""
    found = store.database.sql("SELECT rule, unit, count(*) FROM records GROUP BY ALL ORDER BY 3 DESC, 1, 2").fetchall()
    forms, seen, strange = [], *({name: Counter[str]() for name in store.concepts} for _ in range(2))
    for rule, unit, count in found:
        concept, reading = store.rules[rule]
        seen[concept.name][unit] += count
        if form := _form(concept, reading, unit):
            forms.append(form | {"rule": rule, "unit": unit, "code": list(store.concepts).index(concept.name)})
        else:
            strange[concept.name][unit] += count
    store.create("forms", pa.Table.from_pylist(forms, _FORMS))
    counts = store.database.sql(
        f"""SELECT code, count(*) FILTER (until >= time AND {VALID}), count(*) FILTER (until < time),
                count(*) FILTER (until >= time AND NOT {VALID}) FROM records JOIN forms USING (rule, unit) GROUP BY 1"""
    ).fetchall()
    valid = Counter[str]()
    for name, concept in store.concepts.items():
        _check_units(store, source, concept, seen[name], strange[name])
    for code, kept, backward, outside in sorted(counts):
        name, concept = list(store.concepts.items())[code]
        valid[name] = kept
        if backward:
            store.warn(f"{backward:,} records of {name!r} end before they start, and are left out.")
        if outside >= max(_FEWEST, _SUSPECT * (kept + outside)) or not (kept or backward):
            low, high = concept.range
            store.warn(
                f"{outside:,} of the {kept + outside:,} values of {name!r} lie outside {low:g} to {high:g}"
                f"{f' {concept.unit}' * bool(concept.unit)}, and are left out. Check for a second unit."
            )
    _check_found(store, source, valid)
    return [
        _tally(it, valid, seen, source.unreadable.get(it.name, 0))
        for it in store.recipe.scope.used.values()
        if _is_listed(it)
    ]


def _form(concept: Concept, reading: Reading, label: str) -> dict[str, Any] | None:
    """A value is valid if `scale * number + shift` is in range, and is then multiplied by `factor`."""
    change: units.Conversion | None = units.Conversion()
    (low, high), own = valid_range(concept, reading), reading.unit or concept.unit
    if concept.kind not in kinds.NUMERIC:
        return {"scale": 1, "shift": 0, "factor": 1, "per_kg": False, "low": 1, "high": 1}
    if own and concept.unit and reading.scale is None:
        change = units.conversion(label or own, concept.unit, concept.convert)
        if reading.range and (ends := units.conversion(own, concept.unit, concept.convert)):
            low, high = (round(ends.scale * end + ends.shift, 9) for end in reading.range)
    elif own and label:
        change = units.conversion(label, own, concept.convert if own == concept.unit else {})
    factor = 1 if reading.scale is None else reading.scale
    return change and change._asdict() | {"factor": factor, "low": low, "high": high}


def _check_units(store: Store, source: Source, concept: Concept, seen: Counter[str], strange: Counter[str]) -> None:
    def shown(counts: Counter[str]) -> str:
        return ", ".join(f"{repr(unit) if unit else 'no unit'} ({count:,})" for unit, count in counts.most_common(6))

    labels, name = [unit for unit in seen if unit], concept.name
    if strange:
        message = (
            f"{name!r} is in {concept.unit!r}, and has records in units that titra cannot convert: {shown(strange)}. "
            f'Give each one\'s factor in the concept, as in convert = {{ "{next(iter(strange))}" = 1 }}.'
        )
        if source.strict or concept.own:
            raise TableError(message)
        store.warn(f"{message} They are left out.")
    if not concept.unit and len(set(map(units.spelled, labels))) > 1:
        raise TableError(f"{name!r} has records in mixed units: {shown(seen)}. Give it the unit to convert them into.")
    other = concept.unit and any(units.conversion(it, concept.unit, concept.convert) != (1, 0, False) for it in labels)
    if source.strict and other and "" in seen:
        remedy = "Fill in the units that are missing, so that none is guessed."
        raise TableError(f"{name!r} is in {concept.unit!r}, and has records in mixed units: {shown(seen)}. {remedy}")


def _check_found(store: Store, source: Source, valid: Counter[str]) -> None:
    recipe, scope, missing = store.recipe, store.recipe.scope, source.missing or {}

    def unmatched(names: list[str]) -> str:
        readings = (reading for name in names for reading in scope.used[name].readings)
        codes = [key for reading in readings if reading.place == kinds.CODES for key in reading.keys]
        unknown = [code for code in codes if code not in source.codes]
        close = next(filter(None, (hint(code, source.codes) for code in unknown[:20])), "")
        return f"No valid event within a stay matches {listing(names)}.{close} `titra codes` lists what the data hold."

    needs = {
        f"the treatment {name!r}": [term.name for term in formula.terms if term.function != NOW]
        for name, formula in recipe.treatments.items()
    }
    for what, names in (needs | {"the outcome": [recipe.outcome.event or ""]}).items():
        parts = [part for name in names for part in scope.recorded(name) if part in store.concepts]
        if parts and not any(valid[part] for part in parts):
            raise TableError(f"{source.name} holds nothing of {what}. {unmatched(list(dict.fromkeys(parts)))}")
    lacking = [it for it in store.concepts.values() if it.name in scope.used and not valid[it.name]]
    lacking = [it for it in lacking if not it.optional and it.name not in missing]
    if own := [it.name for it in lacking if it.own]:
        raise TableError(f"{unmatched(own)} If that is to be expected, give the concept optional = true.")
    if lacking:
        store.warn(unmatched([it.name for it in lacking]))


def _is_listed(concept: Concept) -> bool:
    return concept.kind != kinds.LANDMARK and concept.name.isidentifier()


def _tally(concept: Concept, valid: Counter[str], seen: dict[str, Counter[str]], unreadable: int) -> Tally:
    recorded, name = concept.kind in kinds.RECORDED, concept.name
    parts = [f"at each {' or '.join(concept.at)}"] * bool(concept.at)
    parts += [f"{'when ' * (key == 'when')}{' '.join(text.split())}" for key, (text, _) in concept.formulas.items()]
    return Tally(
        concept=name,
        kind=concept.kind,
        definition="; ".join(filter(None, [concept.about, *parts])),
        unit=concept.unit,
        range=list(concept.range) if all(abs(end) < 1e300 for end in concept.range) else None,
        lasts=in_words(concept.lasts) if concept.kind == kinds.MEASUREMENT else None,
        records=valid[name] if recorded else None,
        left_out=seen[name].total() - valid[name] + unreadable if recorded else None,
    )
