"""From the SQL of a requirement to its steps, with SQL's logic of true, false and unknown."""

import warnings
from functools import reduce

import numpy as np
import pandas as pd
from sqlglot import exp

from titra.data import sql
from titra.data.actions import action_key
from titra.data.encoding import Encoder
from titra.data.names import Label, name_key
from titra.data.sql import Tree
from titra.data.trajectories import Trajectories
from titra.errors import DataWarning, SettingError
from titra.learn.policies.requirement import COLUMN, CONSTANT, Requirement, Step

_WHAT = "The requirement"
_ARITHMETIC = {exp.Add: "Add", exp.Sub: "Sub", exp.Mul: "Mul", exp.Div: "Div"}


def _treatments(data: Trajectories) -> dict[str, list[Label]]:
    """By the name of its column, each treatment's level in each action."""
    found = {data.roles["action"]: list(data.actions)}
    if data.regimen:
        levels = zip(data.regimen.parts, data.regimen.levels_of(data.actions).T, strict=True)
        found = {part.name: [part.levels[it] for it in own] for part, own in levels}
    taken = map(name_key, [*found, *data.state])
    return found if "action" in taken else found | {"action": list(data.actions)}


def _tree(text: str, data: Trajectories, *, checked: bool) -> Tree:
    kinds: dict[str, list[Label] | None] = {
        name: list(column.cat.categories) if isinstance(column.dtype, pd.CategoricalDtype) else None
        for name, column in data.state.items()
    }
    kinds |= (treatments := _treatments(data))
    tree = sql.parse(text, _WHAT)
    if not treatments.keys() & set(sql.resolve(tree, kinds, data.unknowable, _WHAT)):
        sql.refuse(_WHAT, "says nothing of the action. Write it as: NOT (creatinine > 2 AND action = 'high').")
    if checked:
        sql.respell(tree, kinds, _WHAT)
    return tree


def suited_to(text: str, data: Trajectories) -> Trajectories:
    """With a continuous dose also cut where the requirement limits it. Raises unless it suits this whole table.

    A part of the table may lack a label that it names.
    """
    tree = _tree(text, data, checked=True)
    if data.regimen and data.given is not None and data.regimen.continuous:
        limits = [
            (it.name, float(number.this))
            for node in tree.find_all(exp.Predicate)
            for it in node.iter_expressions()
            if isinstance(it, exp.Column)
            for number in node.iter_expressions()
            if isinstance(number, exp.Literal) and number.is_number
        ]
        data = data.recut(data.regimen.also_cut_at(limits, data.given, data.row_patient))
    encoder = Encoder.fit(data)
    if stuck := requirement_of(text, data, encoder).within(encoder.encode_all(data), data.allowed).stuck.mean():
        problem = f"is met by no action in {stuck:.1%} of the rows"
        if stuck > 0.5:
            sql.refuse(_WHAT, f"{problem}. It says what is permitted, so a ban needs NOT (...) around it.")
        warnings.warn(f"{_WHAT} {problem}, where the policy will give no advice.", DataWarning, stacklevel=4)
    return data


def requirement_of(text: str, data: Trajectories, encoder: Encoder) -> Requirement:
    lowering = _Lowering(data, encoder)
    last = lowering.truth(_tree(text, data, checked=False))
    return Requirement(text, tuple(lowering.steps)[: last + 1])


class _Lowering:
    """Each method adds the steps that it needs, and returns the place of its result among them."""

    def __init__(self, data: Trajectories, encoder: Encoder) -> None:
        self.steps, self._data, self._treatments = dict[Step, int](), data, _treatments(data)
        self._columns = {it.name: (it, span) for it, span in zip(encoder.columns, encoder.spans, strict=True)}
        self._zero, self._one, self._unknown = self._constant(0), self._constant(1), self._step(CONSTANT, None)

    def _step(self, operation: str, *arguments: float | None) -> int:
        return self.steps.setdefault(Step(operation, arguments), len(self.steps))

    def _column_at(self, place: int) -> int:
        return self._step(COLUMN, int(place))

    def _constant(self, *values: Label) -> int:
        return self._step(CONSTANT, *np.clip(np.array(values, float), -3e38, 3e38).tolist())

    def _sum(self, parts: list[int]) -> int:
        return reduce(lambda a, b: self._step("Add", a, b), parts, self._zero)

    def _if_known(self, result: int, *inputs: int) -> int:
        return self._step("Where", self._sum([self._step("IsNaN", it) for it in inputs]), self._unknown, result)

    def _not(self, a: int) -> int:
        return self._step("Sub", self._one, a)

    def _and(self, a: int, b: int) -> int:
        false = self._sum([self._step("Equal", it, self._zero) for it in (a, b)])
        return self._step("Where", false, self._zero, self._step("Mul", a, b))

    def _or(self, a: int, b: int) -> int:
        return self._not(self._and(self._not(a), self._not(b)))

    def _less(self, left: Tree, right: Tree) -> int:
        a, b = self._value(left), self._value(right)
        return self._if_known(self._step("Less", a, b), a, b)

    def truth(self, node: Tree) -> int:
        a = self._value(node)
        return self._if_known(self._not(self._step("Equal", a, self._zero)), a)

    def _labels(self, node: Tree) -> dict[float | str, int] | None:
        """For a column of labels, whether it is each one. A pooled level may be any of those that were pooled."""
        if not isinstance(node, exp.Column):
            return None
        if levels := self._treatments.get(node.name):
            keys = list(map(action_key, levels))
            return {key: self._constant(*(it == key for it in keys)) for key in keys} if _are_text(levels) else None
        column, span = self._columns[node.name]
        if not isinstance(self._data.state[node.name].dtype, pd.CategoricalDtype):
            return None
        places = [self._column_at(it) for it in range(span.start, span.stop)]
        if len(column.levels or ()) > len(places):
            codes = map(self._constant, range(len(column.levels or ())))
            places = [self._if_known(self._step("Equal", places[0], it), places[0]) for it in codes]
        pooled = self._step("Where", self._sum(places), self._zero, self._unknown)
        named = zip(map(action_key, column.levels or ()), places, strict=True)
        return dict.fromkeys(map(action_key, self._data.state[node.name].cat.categories), pooled) | dict(named)

    def _equal(self, left: Tree, right: Tree) -> int:
        sides = [self._labels(it) for it in (left, right)]
        if sides == [None, None]:
            a, b = self._value(left), self._value(right)
            return self._if_known(self._step("Equal", a, b), a, b)
        ours, theirs = (
            own or {action_key(self._text(it)): self._one} for own, it in zip(sides, (left, right), strict=True)
        )
        return self._sum([self._step("Mul", ours[key], theirs[key]) for key in ours if key in theirs])

    def _text(self, node: Tree) -> Label:
        if not isinstance(node, exp.Literal | exp.Boolean):
            sql.refuse(_WHAT, f"compares labels with {node.sql(sql.DIALECT)}. Compare them with a label in quotes.")
        return node.this

    def _column(self, name: str) -> int:
        if (levels := self._treatments.get(name)) and not _are_text(levels):
            return self._constant(*levels)
        if levels or isinstance(self._data.state[name].dtype, pd.CategoricalDtype):
            sql.refuse(_WHAT, f"uses {name!r} as a number, but it holds labels. Compare it by =, <> or IN.")
        column, span = self._columns[name]
        return self._column_at(span.start) if column.width else self._unknown

    def _is_null(self, node: Tree) -> int:
        if isinstance(node, exp.Column) and node.name in self._treatments:
            return self._zero
        if isinstance(node, exp.Column) and self._columns[node.name][0].width:
            return self._step("IsNaN", self._column_at(self._columns[node.name][1].start))
        return self._step("IsNaN", self._value(node))

    def _value(self, node: Tree) -> int:
        left, right = node.args.get("this"), node.args.get("expression")
        match node:
            case exp.Paren():
                return self._value(left)
            case exp.Column():
                return self._column(node.name)
            case exp.Null():
                return self._unknown
            case exp.Literal() | exp.Boolean() if not isinstance(key := action_key(left), str):
                return self._constant(key)
            case exp.Neg():
                return self._step("Sub", self._zero, self._value(left))
            case exp.Add() | exp.Sub() | exp.Mul() | exp.Div():
                return self._step(_ARITHMETIC[type(node)], self._value(left), self._value(right))
            case exp.Not():
                return self._not(self.truth(left))
            case exp.And() | exp.Or():
                return (self._and if isinstance(node, exp.And) else self._or)(self.truth(left), self.truth(right))
            case exp.LT() | exp.GTE():
                return self._less(left, right) if isinstance(node, exp.LT) else self._not(self._less(left, right))
            case exp.GT() | exp.LTE():
                return self._less(right, left) if isinstance(node, exp.GT) else self._not(self._less(right, left))
            case exp.EQ() | exp.NEQ():
                return self._equal(left, right) if isinstance(node, exp.EQ) else self._not(self._equal(left, right))
            case exp.Between():
                return self._not(self._or(self._less(left, node.args["low"]), self._less(node.args["high"], left)))
            case exp.In() if node.expressions:
                return reduce(self._or, [self._equal(left, it) for it in node.expressions])
            case exp.Is() if isinstance(right, exp.Null):
                return self._is_null(left)
            case exp.Abs():
                a = self._value(left)
                return self._step("Where", a, a, self._step("Sub", self._zero, a))
            case exp.Coalesce() | exp.Least() | exp.Greatest():
                return reduce(lambda a, b: self._preferred(node, a, b), map(self._value, [left, *node.expressions]))
            case exp.If() | exp.Case():
                return self._case(node)
        raise SettingError(
            f"{_WHAT} uses {node.sql(sql.DIALECT)[:60]}, which a stored policy cannot work out. It may use "
            "comparisons, AND, OR, NOT, IN, BETWEEN, IS NULL, CASE, +, -, *, /, abs, coalesce, least and greatest."
        )

    def _preferred(self, node: Tree, a: int, b: int) -> int:
        """The known one of two, and of two known ones, that which the function prefers."""
        ordered = (b, a) if isinstance(node, exp.Least) else (a, b)
        better = self._zero if isinstance(node, exp.Coalesce) else self._step("Less", *ordered)
        return self._step("Where", self._sum([self._step("IsNaN", a), better]), b, a)

    def _case(self, node: Tree) -> int:
        otherwise = node.args.get("default") or node.args.get("false")
        found = self._value(otherwise) if otherwise else self._unknown
        for branch in reversed(node.args.get("ifs", [node])):
            simple = isinstance(node, exp.Case) and node.this
            condition = self._equal(node.this, branch.this) if simple else self.truth(branch.this)
            found = self._step("Where", condition, self._value(branch.args["true"]), found)
        return found


def _are_text(levels: list[Label]) -> bool:
    return any(isinstance(it, str) for it in levels)
