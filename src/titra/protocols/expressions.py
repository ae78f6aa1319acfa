"""A protocol in SQL. DuckDB works it out on the rows in memory, with no access to files or the network."""

from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from sqlglot import exp

from titra.arrays import Floats
from titra.data import sql
from titra.data.actions import positions
from titra.data.names import name_key
from titra.data.sql import Tree, refuse
from titra.protocols.chart import Chart

_LOCKED: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
    "lock_configuration": True,
}
# Columns of titra's own, whose names no table's can have, since those are trimmed.
_ROW, _EPISODE = " row", " episode"
_LOOKING_AHEAD = "lead", "ntile", "percent_rank", "cume_dist"


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=_LOCKED)


class Expression:
    """The SQL for the treatment at one place of the regimen.

    Windows read only what is settled, so they are worked out once. The rest is then a function of each row.
    """

    def __init__(self, text: str, at: int, chart: Chart, what: str) -> None:
        self._chart, self._at, self._what, kinds = chart, at, what, chart.kinds
        part = chart.regimen.parts[at]
        if part.edges is None and name_key(text) not in map(name_key, kinds) and positions([text], part.levels)[0] >= 0:
            text = exp.convert(text.strip()).sql(sql.DIALECT)
        tree = sql.parse(text, what)
        for window in tree.find_all(exp.Window):
            own = "episode", name_key(chart.data.roles["episode"])
            window.set(
                "partition_by", [it for it in window.args.get("partition_by") or () if name_key(it.name) not in own]
            )
        self.reads = sql.resolve(tree, kinds, chart.data.unknowable, what)
        sql.respell(tree, kinds, what)
        self._columns = {name: chart.columns[name]() for name in self.reads if name not in chart.treatments}
        self.may_look_back = bool(tree.find(exp.Window) or self._columns.keys() - set(chart.state))
        for count, window in enumerate(list(tree.find_all(exp.Window))):
            self._confine(window)
            logged = self._treatments(window, chart.given)
            self._columns[name := f" window {count}"] = self._worked_out(window, logged)
            window.replace(exp.column(name, quoted=True))
        if total := tree.find(exp.AggFunc):
            refuse(what, f"has {total.sql(sql.DIALECT)}, which reads later rows. Add OVER (ORDER BY time) to it.")
        draws = list(tree.find_all(exp.Rand))
        self._streams = [f" random {count}" for count in range(len(draws))]
        for name, draw in zip(self._streams, draws, strict=True):
            draw.replace(exp.column(name, quoted=True))
        self._tree = exp.cast(tree, "VARCHAR" if part.edges is None else "DOUBLE")
        self.is_random, self.modifies = bool(draws), bool(self._treatments(tree, chart.given))

    def __call__(self, own: Floats, draw: int, draws: int) -> dict[int, Floats]:
        columns = self._treatments(self._tree, own)
        for count, name in enumerate(self._streams):
            columns[name] = pd.Series(self._chart.uniform(count * len(own.T) + self._at, draw, draws))
        return {self._at: self._chart.understood(self._at, self._worked_out(self._tree, columns), self._what)}

    def _treatments(self, tree: Tree, given: Floats) -> dict[str, pd.Series]:
        places = self._chart.treatments
        names = {it.name for it in tree.find_all(exp.Column)} & places.keys()
        return {name: self._chart.written(places[name], given) for name in names}

    def _confine(self, window: Tree) -> None:
        """Keep it to its episode, and refuse it if it could see a later row or this row's treatment."""
        chart, shown, spec = self._chart, window.sql(sql.DIALECT).replace('"', ""), window.args.get("spec")
        function = window.this.find(exp.Func) or window.this
        lag, clocks = (
            isinstance(function, exp.Lag),
            {"step", "time", "elapsed", chart.data.roles.get("time")}.difference(chart.state),
        )
        if lag and not window.args.get("order"):
            window.set("order", exp.Order(expressions=[exp.Ordered(this=exp.column(_ROW, quoted=True))]))
        orders = window.args["order"].expressions if window.args.get("order") else []
        in_order = len(orders) == 1 and isinstance(orders[0].this, exp.Column) and not orders[0].args.get("desc")
        back = _count(function.args.get("offset") or exp.convert(1)) if lag else 0
        ends = [spec.args.get(it) for it in ("start", "end")] if spec else []
        sides = [str(spec.args.get(it)).lower() for it in ("start_side", "end_side")] if spec else []
        if (
            not (in_order and orders[0].this.name in (*clocks, _ROW))
            or not isinstance(function, exp.AggFunc | exp.RowNumber)
            or function.sql(sql.DIALECT).lower().startswith(_LOOKING_AHEAD)
            or "following" in sides
            or min([back, *(_count(it) for it in ends if isinstance(it, exp.Expression))]) < 0
        ):
            remedy = (
                "A window may only look back, by a plain number if at all, as last_value(lactate IGNORE NULLS) "
                "OVER (ORDER BY time ROWS 3 PRECEDING) does."
            )
            refuse(self._what, f"has {shown}, which can read a later row. {remedy}")
        if window.find(exp.Rand) or len(list(window.find_all(exp.Window))) > 1:
            refuse(self._what, f"has {shown}. A window can hold neither random() nor another window.")
        settled = [function.this] if back else []
        if not lag and sides[1:] == ["preceding"] and isinstance(ends[1], exp.Expression) and _count(ends[1]) > 0:
            settled = [window.this]
        earlier = {id(it) for part in settled for it in part.find_all(exp.Column)}
        if own := [
            it.name for it in window.find_all(exp.Column) if it.name in chart.treatments and id(it) not in earlier
        ]:
            refuse(
                self._what,
                f"has {shown}, which counts this row's {own[0]} before it is decided. Use previous_{own[0]}, or end "
                "the window before the row: OVER (ORDER BY time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING).",
            )
        window.set("partition_by", [exp.column(_EPISODE, quoted=True), *window.args["partition_by"]])

    def _worked_out(self, tree: Tree, columns: dict[str, pd.Series]) -> pd.Series:
        chart, read = self._chart, {it.name for it in tree.find_all(exp.Column)}
        columns = {name: it for name, it in (self._columns | columns).items() if name in read}
        arrays = {name: pa.array(it, from_pandas=True) for name, it in columns.items()}
        table = pa.table(arrays | {_ROW: np.arange(len(chart)), _EPISODE: chart.data.episode[chart.rows]})
        try:
            with _database().cursor() as cursor:
                cursor.register("chart", table)
                query = f'SELECT "{_ROW}", {tree.sql(sql.DIALECT)} AS answer FROM chart'
                rows, answers = cursor.sql(query).to_arrow_table().columns
        except duckdb.Error as error:
            remedy = "Labels go in single quotes, and only numbers can be calculated with."
            refuse(self._what, f"cannot be worked out. {str(error).splitlines()[0]} {remedy * ('type' in str(error))}")
        if len(rows) != len(chart):
            refuse(self._what, "must give one answer for each row.")
        if pa.types.is_decimal(answers.type):
            answers = answers.cast(pa.float64())
        return answers.take(np.argsort(rows.to_numpy(), kind="stable")).to_pandas()


def _count(node: Tree) -> float:
    """A plain number, or -1 for anything else."""
    return float(node.this) if isinstance(node, exp.Literal) and not node.is_string else -1
