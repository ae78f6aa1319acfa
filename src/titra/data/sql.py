"""A user's SQL expression as a tree whose columns and labels have been checked."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NoReturn, TypeAlias

import sqlglot
from sqlglot import exp

from titra.data.actions import action_key
from titra.data.names import Label, listing, name_key
from titra.errors import SettingError

# By column, its labels, or None for numbers.
Kinds: TypeAlias = Mapping[str, Sequence[Label] | None]
Tree: TypeAlias = Any

_PASSING = exp.Paren, exp.Window, exp.IgnoreNulls, exp.Lag, exp.FirstValue, exp.LastValue, exp.Coalesce
DIALECT, MOST_CHARACTERS = "duckdb", 20_000


def refuse(what: str, problem: str) -> NoReturn:
    raise SettingError(f"{what} {problem}") from None


def parse(text: str, what: str) -> Tree:
    """One expression, in brackets so that any part of it can be replaced. Messages open with `what`."""
    if len(text) > MOST_CHARACTERS:
        refuse(what, f"has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}.")
    try:
        trees = [it for it in sqlglot.parse(text, dialect=DIALECT) if it]
    except sqlglot.ParseError as error:
        at = error.errors[0] if error.errors else {"start_context": text, "highlight": ""}
        refuse(what, f"is not valid SQL, near {(at['start_context'][-30:] + at['highlight'])!r}. Correct it.")
    except sqlglot.TokenError:
        refuse(what, f"is not valid SQL: a quote or a comment in {text[:60]!r} is not closed.")
    except RecursionError:
        refuse(what, "is nested too deeply. Write it with fewer brackets.")
    if len(trees) != 1 or not isinstance(trees[0], exp.Condition) or trees[0].find(exp.Query, exp.Placeholder):
        refuse(what, f"must be one SQL expression with no query in it, such as CASE WHEN ... END, not {text[:60]!r}.")
    return exp.Paren(this=trees[0])


def resolve(tree: Tree, kinds: Kinds, unknowable: Collection[str], what: str) -> list[str]:
    """Spell each column as the table does, and return them. The `unknowable` ones follow the decision."""
    names, late = {name_key(it): it for it in kinds}, set(map(name_key, unknowable))
    for column in list(tree.find_all(exp.Column)):
        key = name_key(written := ".".join(it.name for it in column.parts))
        if key not in names and (key in late or key.startswith(("next_", "future_"))):
            refuse(what, f"reads {written!r}, which is not known when the decision is made. Use only what came before.")
        if key not in names:
            shown = [it for it in kinds if not it.startswith("previous_")]
            close = [names[it] for it in get_close_matches(key, names, 1)]
            hint = f"Did you mean {close[0]!r}?" if close else "Text goes in single quotes."
            if key.startswith("previous_") and "step" not in kinds:
                hint = "It sees only the row, so give the table such a column."
            refuse(what, f"reads the unknown column {written!r}. {hint} It may read {listing(shown, 30)}.")
        column.replace(exp.column(names[key], quoted=True))
    return list(dict.fromkeys(it.name for it in tree.find_all(exp.Column)))


def respell(tree: Tree, kinds: Kinds, what: str) -> None:
    """Spell each constant that a column is compared with as the column does. A misspelt one would never match."""
    for column, constant in list(_comparisons(tree)):
        labels, key = kinds[column.name], action_key(written := constant.this)
        if labels is None:
            if isinstance(key, str):
                refuse(what, f"compares {column.name!r}, which holds numbers, with the text {written!r}.")
            if isinstance(written, str) and constant.is_string:
                constant.replace(exp.convert(key))
        elif found := [it for it in labels if it == written] or [it for it in labels if action_key(it) == key]:
            constant.replace(exp.convert(found[0]))
        elif any(isinstance(it, str) for it in labels):
            refuse(what, f"compares {column.name!r} with {written!r}, which it never holds. Check the spelling.")


def _may_give(coalesce: Tree, constant: Tree) -> bool:
    return any(it == constant or not it.is_string for it in coalesce.expressions)


def _comparisons(tree: Tree) -> Iterator[tuple[Tree, Tree]]:
    for node in tree.walk():
        if isinstance(node, exp.EQ | exp.NEQ | exp.NullSafeEQ | exp.NullSafeNEQ):
            pairs = [(node.left, node.right), (node.right, node.left)]
        elif isinstance(node, exp.In):
            pairs = [(node.this, it) for it in node.expressions]
        elif isinstance(node, exp.Case):
            pairs = [(node.this, it.this) for it in node.args["ifs"]]
        else:
            continue
        for side, constant in pairs:
            # These give one of their first argument's values.
            while isinstance(side, _PASSING) and not (isinstance(side, exp.Coalesce) and _may_give(side, constant)):
                side = side.this
            if isinstance(side, exp.Column) and isinstance(constant, exp.Literal | exp.Boolean):
                yield side, constant
