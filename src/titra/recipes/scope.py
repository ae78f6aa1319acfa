"""What the names in a recipe's formulas mean, and which summaries each part of a recipe may take."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from titra.data.names import listing
from titra.data.sql import refuse
from titra.recipes import dictionary as kinds
from titra.recipes.dictionary import Concept, dictionary
from titra.recipes.fields import hint
from titra.recipes.formulas import FLAG, NOW, NUMBER, TEXT, Formula, Term

# Where a formula stands: at the decision, inside a concept, or over the step that follows.
STATE, CONCEPT, TREATMENT, OUTCOME = "state", "concept", "treatment", "outcome"
# A state column is a formula like any other, under a name that no concept can have.
COLUMN = "column "
FACTS = {"age": NUMBER, "sex": TEXT, "stay_hours": NUMBER, "stay_number": NUMBER}
FINAL = "final"
SIGNS = "ventilation", "intubation", "extubation", "ventilator", "oxygen_therapy"
ENDINGS = "death", "hospital_death", "discharge", "hospital_discharge"

_OF_VALUES = "last", "first", "min", "max", "mean", "sum", "count", "any", "since"
_FUNCTIONS = {
    kinds.MEASUREMENT: (NOW, *_OF_VALUES),
    kinds.DERIVED: (NOW, *_OF_VALUES),
    kinds.FORMULA: (NOW, "last", "first", "min", "max", "mean", "any"),
    kinds.AMOUNT: ("sum", "any", "count", "since", "min", "max", "mean", "first", "last"),
    kinds.INFUSION: (NOW, "last", "min", "max", "mean", "sum", "any", "count", "since"),
    kinds.PERIOD: (NOW, "last", "any", "hours", "count", "since"),
    kinds.VENTILATED: (NOW, "last", "any", "hours"),
    kinds.EVENT: ("any", "count", "since"),
    kinds.LANDMARK: ("any",),
}


@dataclass(eq=False)
class Scope:
    """Compiles formulas, and gathers the concepts that they read in `used` and the formulas of those in `compiled`."""

    concepts: dict[str, Concept]
    facts: Mapping[str, pa.DataType]
    used: dict[str, Concept] = field(default_factory=dict)
    compiled: dict[str, dict[str, Formula]] = field(default_factory=dict)
    _open: list[str] = field(default_factory=list)

    def formula(self, text: str, where: str, part: str) -> Formula:
        return Formula.of(text, where, lambda term: self._resolve(term, where, part))

    def condition(self, text: str, where: str, part: str = STATE) -> Formula:
        if (formula := self.formula(text, where, part)).type not in (FLAG, pa.null()):
            refuse(where, "must be a condition, such as age >= 18.")
        return formula

    def use(self, name: str, where: str) -> Concept:
        """The concept, with all that it rests on."""
        if name not in self.concepts:
            names = [it.removeprefix(COLUMN) for it in (*self.concepts, *self.facts)]
            remedy = "Define it under [concepts]. `titra concepts` lists those that titra knows."
            refuse(where, f"reads the unknown concept {name!r}.{hint(name, names)} {remedy}")
        if name in self._open:
            circle = [it.removeprefix(COLUMN) for it in self._open[self._open.index(name) :]]
            refuse(where, f"is worked out from itself, through {listing(circle)}.")
        concept = self.concepts[name]
        if self._open and not self.concepts[self._open[-1]].own:
            self.require_usual_unit(name, self._open[-1], where)
        if name not in self.used:
            self._open.append(name)
            for other in SIGNS if concept.kind == kinds.VENTILATED else ():
                self.use(other, where)
            for other in concept.at:
                if self.use(other, where).kind not in (*kinds.RECORDED, kinds.DERIVED):
                    refuse(where, f"reads {name!r}, which is worked out at {other!r}. That has no records of its own.")
            part = STATE if name.startswith(COLUMN) else CONCEPT
            self.compiled[name] = {
                key: (self.condition if key == "when" else self.formula)(*written, part)
                for key, written in concept.formulas.items()
            }
            self.used[self._open.pop()] = concept
        return concept

    def require_usual_unit(self, name: str, reader: str, where: str) -> None:
        usual = dictionary().get(name)
        if usual and usual.unit and self.concepts[name].unit != usual.unit:
            remedy = f"Keep that unit: records in another are converted to it. {reader!r} has its thresholds in it."
            refuse(where, f"needs {name!r} in {usual.unit!r}. {remedy}")

    def recorded(self, name: str) -> list[str]:
        """The concepts with records of their own that a name rests on."""
        if (concept := self.used.get(name)) is None:
            return []
        if concept.kind in (*kinds.RECORDED, kinds.LANDMARK):
            return [name]
        parts = [*concept.at, *(term.name for it in self.compiled[name].values() for term in it.terms)]
        parts += SIGNS * (concept.kind == kinds.VENTILATED)
        return list(dict.fromkeys(found for part in parts for found in self.recorded(part)))

    def _resolve(self, term: Term, where: str, part: str) -> tuple[Term, pa.DataType]:
        name, column = term.name, COLUMN + term.name
        # A column's own name, in its formula, is the concept or the fact.
        is_column = column in self.concepts and self._open[-1:] != [column]
        if is_column and (name not in (*self.concepts, *self.facts) or (term.function == NOW and part != CONCEPT)):
            term = term._replace(name=column)
        elif name in self.facts or (name == FINAL and part == OUTCOME):
            if term.function != NOW:
                refuse(where, f"takes {term.function} of {name!r}, which has one value. Use it as it is.")
            return term, self.facts.get(name, FLAG)
        concept = self.use(term.name, where)
        if concept.kind == kinds.LANDMARK and (part != OUTCOME or name not in ENDINGS):
            refuse(where, f"reads {name!r}, which is not known when the decision is made. It can be an outcome.")
        if term.function not in (allowed := _FUNCTIONS[concept.kind]):
            usable = ", ".join(it for it in allowed if it != NOW)
            doing = "reads" if term.function == NOW else f"takes {term.function} of"
            refuse(where, f"{doing} the {concept.kind} {name!r}. Use one of its summaries: {usable}.")
        _check_window(term, name, where, part)
        value = self.compiled[term.name].get("value")
        if value and concept.kind == kinds.FORMULA and term.function in (NOW, "last"):
            return term, value.type
        if value and value.type == TEXT:
            refuse(where, f"summarises {name!r}, which is text. Summarise a number or a condition.")
        status = concept.kind in (kinds.PERIOD, kinds.VENTILATED) and term.function in (NOW, "last")
        return term, FLAG if status or term.function == "any" else NUMBER


def as_column(name: str, text: str, where: str) -> Concept:
    return replace(Concept(COLUMN + name, kinds.FORMULA, formulas={"value": (text, where)}), own=True)


def _check_window(term: Term, name: str, where: str, part: str) -> None:
    shown = f"{term.function}({name})"
    if len(term.spans) == 2 and (part != CONCEPT or term.function in ("last", "since")):
        refuse(where, f"gives {shown} two durations. Only a concept's own formula can look both before and after.")
    if len(term.spans) == 1 and not term.spans[0]:
        refuse(where, f"gives {shown} a window of no length.")
    if not term.spans and part in (STATE, CONCEPT) and term.function not in (NOW, "last", "since", "hours"):
        refuse(where, f"must say how far {shown} looks back, as in {term.function}({name}, '24 h').")
    if term.function == "since" and part in (TREATMENT, OUTCOME):
        refuse(where, f"has {shown}, which looks back. Make it a column of the state.")
