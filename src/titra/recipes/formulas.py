"""A recipe's SQL expressions: their summaries of concepts, and the arithmetic that joins those."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
from sqlglot import exp

from titra.data import sql
from titra.recipes.fields import seconds_in

SUMMARIES = "last", "first", "min", "max", "mean", "sum", "count", "any", "since", "hours"
# The function of a name that stands alone.
NOW = "now"
# A flag is 0 or 1, so that it can be added as well as tested.
FLAG, NUMBER, TEXT = pa.int32(), pa.float64(), pa.string()

_MARK = "summary_"
# Marked before parsing, because SQL has its own grammar for several of these names.
_CALL = re.compile(rf"""('[^']*'|"[^"]*")|\b({"|".join(SUMMARIES)})\s*\(""", re.IGNORECASE)


class Term(NamedTuple):
    """One summary of one concept, over `spans` of seconds as they were written."""

    function: str
    name: str
    spans: tuple[int, ...] = ()


@dataclass(frozen=True)
class Formula:
    """`query` reads the `terms` as the columns t0, t1 and so on. It is None if the formula is one term alone."""

    text: str
    where: str
    terms: tuple[Term, ...]
    query: str | None
    type: pa.DataType = NUMBER

    @classmethod
    def of(cls, text: str, where: str, resolve: Callable[[Term], tuple[Term, pa.DataType]]) -> "Formula":
        """`resolve` checks a term, and gives it back with its type. Every mistake shows here, before any reading."""
        tree = sql.parse(_CALL.sub(lambda call: call[1] or f"{_MARK}{call[2].lower()}(", text), where)
        if stray := tree.find(exp.AggFunc, exp.Window, exp.Rand, exp.Star, exp.Columns, exp.Lambda):
            summaries = ", ".join(SUMMARIES)
            sql.refuse(where, f"has {_shown(stray)}, which a recipe cannot use. Its summaries are {summaries}.")
        found: dict[Term, pa.DataType] = {}

        def placed(node: exp.Expression) -> exp.Expression:
            if isinstance(node, exp.Column):
                term, kind = resolve(Term(NOW, node.sql(sql.DIALECT).strip('"').lower()))
            elif isinstance(node, exp.Anonymous) and node.name.startswith(_MARK):
                term, kind = resolve(_term(node, where))
            else:
                return node
            found[term] = kind
            return exp.column(f"t{list(found).index(term)}")

        tree = tree.transform(placed)
        query = None if isinstance(tree.unnest(), exp.Column) else tree.sql(sql.DIALECT)
        formula = cls(" ".join(text.split()), where, tuple(found), query)
        return replace(formula, type=formula.of_terms([pa.nulls(0, kind) for kind in found.values()], 0).type)

    def of_terms(self, values: Sequence[pa.Array], rows: int) -> pa.Array:
        """Flags, numbers or text. What is not finite is missing."""
        if self.query is None:
            return values[0]
        table = pa.table({"place": np.arange(rows)} | {f"t{at}": it for at, it in enumerate(values)})
        try:
            with _database().cursor() as cursor:
                answer = cursor.from_arrow(table).project(f"place, {self.query}").to_arrow_table().column(1)
        except duckdb.Error as error:
            cause = re.sub(r"\bt(\d+)\b", lambda it: self.terms[int(it[1])].name, str(error).splitlines()[0])
            sql.refuse(self.where, f"cannot be worked out. {cause}")
        kind, types = answer.type, pa.types
        if len(answer) == rows and (types.is_string(kind) or types.is_large_string(kind) or types.is_null(kind)):
            return answer.cast(TEXT).combine_chunks()
        if len(answer) == rows and (types.is_boolean(kind) or (types.is_integer(kind) and kind.bit_width <= 32)):
            return answer.cast(FLAG).combine_chunks()
        if len(answer) != rows or not (types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)):
            sql.refuse(self.where, "must give one number, text or truth value for each decision.")
        numbers = answer.cast(NUMBER).to_numpy()
        return pa.array(numbers, mask=~np.isfinite(numbers))


def _shown(node: exp.Expression) -> str:
    return repr(node.sql(sql.DIALECT).replace(_MARK.upper(), "")[:60])


def _term(call: exp.Anonymous, where: str) -> Term:
    function, (concept, *windows) = call.name.removeprefix(_MARK), call.expressions or [exp.Null()]
    spans = [seconds_in(it.name) if it.is_string else None for it in windows]
    if not isinstance(concept, exp.Column) or None in spans or len(spans) > 2:
        example = f"{function}(lactate, '24 h'). To summarise a calculation, make it a concept"
        sql.refuse(where, f"has {_shown(call)}. A summary takes one concept and a duration in quotes, as in {example}.")
    return Term(function, concept.name.lower(), tuple(it or 0 for it in spans))


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """It can read no file and reach no network. One thread keeps the rows in order at the least cost."""
    settings = "enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"
    limits = {"threads": "1", "memory_limit": "1GB", "temp_directory": "", "lock_configuration": "true"}
    return duckdb.connect(config={**dict.fromkeys(settings, "false"), **limits})
