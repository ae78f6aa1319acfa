"""A recipe: who is eligible, the state, the treatments, the outcomes and the censoring."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import tomli_w

from titra.data.names import listing, name_key
from titra.data.sql import refuse
from titra.errors import SettingError
from titra.recipes import weaning
from titra.recipes.dictionary import DERIVED, FORMULA, RECORDED, Concept, dictionary, extended, require_name
from titra.recipes.fields import HOUR, MINUTE, Section, hint, read_toml, seconds_in
from titra.recipes.formulas import NOW, NUMBER, TEXT, Formula
from titra.recipes.scope import ENDINGS, FACTS, FINAL, OUTCOME, TREATMENT, Scope, as_column

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("shipped").glob("*.toml"))}
RESERVED = r"episode|patient|time|reward|terminal|propensity|follow_up(_days|_hours)?|allowed_.*"

_SHARED = "source", "stays", "concepts"
_KEYS = "title", "step", "check", "until", "lag", "include", "settings", "cohort", "state", "treatments", "outcome"
_KEYS_LATER = "further_outcomes", "censoring"


@dataclass(frozen=True)
class Outcome:
    """An `event` within some seconds of the first decision, or else a reward for each step."""

    event: str | None
    competing: tuple[str, ...]
    reward: Formula | weaning.Reward | None
    within: int | None
    discount: float | None


@dataclass(frozen=True)
class Censoring:
    """Follow-up stops `when` a condition is met, `after` some seconds, or `followed` seconds after the stay."""

    when: Formula | None
    after: int | None
    followed: int | None


@dataclass(frozen=True, eq=False)
class Recipe:
    """A recipe that has been checked. Durations are seconds.

    Attributes
    ----------
    texts : mapping
        The TOML of each file that it was read from, by name.
    step, check, until, lag
        The time between decisions, and between checks of eligibility; when decisions stop; and the wait of a record
        with no time of storing.
    scope : Scope
        The concepts that it uses, and their formulas.
    state : tuple of str
        The columns, each of which is a formula in the scope.
    sources, stays
        How a user's own files are laid out.
    """

    title: str
    texts: Mapping[str, str]
    step: int
    check: int
    until: int | None
    lag: int | None
    scope: Scope
    settings: Mapping[str, float]
    cohort: Mapping[str, Formula]
    state: tuple[str, ...]
    treatments: Mapping[str, Formula]
    outcome: Outcome
    further: Mapping[str, Formula]
    censoring: Censoring
    sources: Sequence[Section]
    stays: Section | None

    @classmethod
    def load(cls, recipe: str | os.PathLike[str], include: Sequence[Path] = (), step: str | None = None) -> "Recipe":
        """From a file, or by the name of one that ships. A recipe's own `include` is read from beside it."""
        path = find(recipe)
        text, entries = read_toml(path)
        texts, extras = {path.name: text}, []
        for other in [*(path.parent / it for it in Section(path.name, entries).several("include")), *include]:
            texts[name := other.name + "'" * (other.name in texts)], extra = read_toml(other.expanduser())
            extras.append(Section(name, extra).only(_SHARED))
        if step:
            texts["options"], entries = tomli_w.dumps({"step": step}), entries | {"step": step}
        return cls.of(Section(path.name, entries), texts, extras)

    @classmethod
    def of(
        cls,
        top: Section,
        texts: Mapping[str, str],
        extras: Sequence[Section] = (),
        concepts: Mapping[str, Concept] | None = None,
    ) -> "Recipe":
        """`concepts` replace those that the files would give."""
        top.only((*_KEYS, *_KEYS_LATER, *_SHARED))
        step = top.duration("step", MINUTE) or top.refuse("step", 'is missing. Give the time between decisions: "4 h".')
        layout = {key: next((it for it in (top, *extras) if key in it), None) for key in ("source", "stays")}
        stays = layout["stays"].section("stays") if layout["stays"] else None
        settings = _settings(top.section("settings"))
        known = {name_key(it): pa.null() for it in stays.several("known")} if stays else {}
        columns = _state(top.section("state"))
        scope = Scope(
            concepts_of(top, extras) | dict(concepts or {}) | {it.name: it for it in columns.values()},
            FACTS | known | dict.fromkeys(settings, NUMBER),
        )
        for column in columns.values():
            scope.use(column.name, column.formulas["value"][1])
        rules, censoring = top.section("cohort"), top.section("censoring").only(("when", "after", "followed"))
        when = censoring.text("when")
        recipe = cls(
            title=top.text("title") or Path(top.where).stem,
            texts=texts,
            step=step,
            check=top.duration("check", MINUTE) or step,
            until=top.duration("until", MINUTE),
            lag=top.duration("lag"),
            scope=scope,
            settings=settings,
            cohort={it: scope.condition(rules.required(it, "a condition"), rules.place(it)) for it in rules.entries},
            state=tuple(columns),
            treatments=_over_the_step(top.section("treatments"), scope, TREATMENT, step),
            outcome=_outcome(top.section("outcome"), scope, step),
            further=_over_the_step(top.section("further_outcomes"), scope, OUTCOME, step),
            censoring=Censoring(
                scope.condition(when, censoring.place("when")) if when else None,
                censoring.duration("after", MINUTE),
                censoring.duration("followed"),
            ),
            sources=layout["source"].sections("source") if layout["source"] else (),
            stays=stays,
        )
        recipe._check(top)
        return recipe

    @property
    def formulas(self) -> list[Formula]:
        main = [it for it in (self.outcome.reward, self.censoring.when) if isinstance(it, Formula)]
        inner = [it for own in self.scope.compiled.values() for it in own.values()]
        return [*self.cohort.values(), *self.treatments.values(), *self.further.values(), *main, *inner]

    @property
    def competing_column(self) -> str | None:
        return "_or_".join(self.outcome.competing) or None

    def _check(self, top: Section) -> None:
        if not self.treatments:
            top.refuse("treatments", 'is missing. Give one under [treatments], such as action = "any(insulin)".')
        if self.until and not self.outcome.event:
            top.refuse("until", "stops the decisions while an event is awaited. For a reward, give outcome.within.")
        events = [it for it in (self.outcome.event, self.competing_column) if it]
        names = [*self.state, *self.treatments, *self.further, *events]
        for name in names:
            if re.fullmatch(RESERVED, name) or (name == "action" and name not in self.treatments):
                raise SettingError(f"{top.where} names a column {name!r}, which has a meaning of its own. Rename it.")
            if names.count(name) > 1:
                raise SettingError(f"{top.where} names two columns {name!r}. Rename one.")


def find(recipe: str | os.PathLike[str]) -> Path:
    if isinstance(recipe, str) and recipe in SHIPPED:
        return SHIPPED[recipe]
    if not (path := Path(recipe).expanduser()).is_file():
        close = hint(str(recipe), SHIPPED)
        raise SettingError(f"{path} is no recipe.{close} Give a TOML file, or one of {listing([*SHIPPED])}.")
    return path


def concepts_of(top: Section, extras: Sequence[Section] = ()) -> dict[str, Concept]:
    """The dictionary, as the included files, then [concepts], and then the tables under [state] change it."""
    concepts = dict(dictionary())
    for section in (*extras, top):
        concepts = extended(concepts, section.section("concepts"))
    state = top.section("state")
    tables = {name: entry for name, entry in state.entries.items() if isinstance(entry, dict)}
    return extended(concepts, Section(state.where, tables), skip=["summaries"])


def _settings(entries: Section) -> dict[str, float]:
    for name in entries.entries:
        require_name(entries, name)
        if name in (*FACTS, FINAL, *dictionary()):
            entries.refuse(name, "is the name of a concept. Rename the setting.")
    return {name: float(entries.number(name) or 0) for name in entries.entries}


def _state(entries: Section) -> dict[str, Concept]:
    """The measurements, then their summaries, and then the formulas."""
    measured, summaries, formulas = [], [], []
    for name, entry in entries.entries.items():
        require_name(entries, name)
        if not isinstance(entry, dict):
            formulas.append((name, entries.required(name, "a formula"), entries.place(name)))
            continue
        measured.append((name, name, entries.place(name)))
        for written in (own := entries.section(name)).several("summaries"):
            function, _, window = written.strip().lower().partition(" ")
            if written != "age" and not (function.isalpha() and seconds_in(window)):
                own.refuse("summaries", f'has {written!r}. Give "age", or a summary and its window, as in "min 24 h".')
            column = f"{name}_{function}_{re.sub(r'[ .]', '', window)}".rstrip("_")
            summaries.append((column, f"{function}({name}, '{window}')" if window else f"since({name})", own.where))
    names = [name for name, _, _ in (*measured, *summaries, *formulas)]
    if twice := [name for name in names if names.count(name) > 1]:
        entries.refuse(twice[0], "is also the name of a summary. Rename it.")
    return {column[0]: as_column(*column) for column in (*measured, *summaries, *formulas)}


def _over_the_step(entries: Section, scope: Scope, part: str, step: int) -> dict[str, Formula]:
    formulas = {}
    for name in entries.entries:
        require_name(entries, name)
        formulas[name] = formula = scope.formula(entries.required(name, "a formula"), entries.place(name), part)
        summaries = [term for term in formula.terms if term.function != NOW]
        if part == TREATMENT and not any(scope.recorded(term.name) for term in summaries):
            entries.refuse(name, "reads only what came before the decision. Use a summary, as in sum(insulin).")
        if part == TREATMENT and any(span > step for term in summaries for span in term.spans):
            entries.refuse(name, "has a window that is longer than the step, and would count the next decision.")
        if part == OUTCOME and formula.type == TEXT:
            entries.refuse(name, "must be a number or a condition, not text.")
    return formulas


def _outcome(entry: Section, scope: Scope, step: int) -> Outcome:
    entry.only(("event", "within", "competing", "reward", "weaning", "discount"))
    if sum(key in entry for key in ("event", "reward", "weaning")) != 1:
        refuse(entry.where, 'needs either a reward, or an event with its horizon: event = "death", within = "28 days".')
    within = entry.duration("within", MINUTE)
    if not (event := entry.text("event")):
        entry.only(("reward", "weaning", "within", "discount"))
        return Outcome(None, (), _reward(entry, scope, step), within, _discount(entry, step))
    entry.only(("event", "within", "competing"))
    if not within:
        entry.refuse("within", 'is missing. Give the horizon of the risk, such as "28 days".')
    # What rules the event out by its nature.
    inherent = {"death": (), "hospital_death": ("hospital_discharge",)}.get(event, ("death",))
    competing = tuple(it for it in dict.fromkeys((*inherent, *entry.several("competing"))) if it != event)
    for key, name in [("event", event), *(("competing", it) for it in competing)]:
        if (kind := scope.use(name, entry.place(key)).kind) not in (*RECORDED, DERIVED) and name not in ENDINGS:
            remedy = f'Define the event at the records that show it: {{ at = "...", when = "{name} > ..." }}.'
            entry.refuse(key, f"is {name!r}, which has no records. {remedy * (kind == FORMULA)}")
    return Outcome(event, competing, None, within, None)


def _reward(entry: Section, scope: Scope, step: int) -> Formula | weaning.Reward:
    if "reward" in entry:
        return _over_the_step(Section(entry.where, {"reward": entry.entries["reward"]}), scope, OUTCOME, step)["reward"]
    weights = entry.section("weaning").only([it for it in weaning.Reward._fields if it not in weaning.BONUSES])
    for name in (*weaning.MEASURED, "ventilated"):
        scope.use(name, weights.where)
        scope.require_usual_unit(name, "weaning", weights.where)
    if not (_discount(entry, step) or 1) < 1 and entry.entries.get("discount") != 0:
        entry.refuse("discount", 'must be below 1, since it sets the cost of a death. Give one, such as "72 h".')
    return weaning.Reward().changed({name: weights.number(name) or 0 for name in weights.entries})


def _discount(entry: Section, step: int) -> float | None:
    """For each step. A duration is the time over which a reward falls to 1/e."""
    if isinstance(entry.entries.get("discount"), str):
        return discount_over(step / HOUR, (entry.duration("discount", MINUTE) or 1) / HOUR)
    if (discount := entry.number("discount")) is not None and not 0 <= discount <= 1:
        entry.refuse("discount", f"must be from 0 to 1, or a duration, not {discount}.")
    return discount


def discount_over(step: float, horizon: float) -> float:
    """Rounded, so that it can be typed exactly."""
    return round(math.exp(-step / horizon), 5)
