"""What a source holds and what titra knows, to write a recipe from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa

from titra.data import cells
from titra.errors import require_whole
from titra.progress import show_progress
from titra.recipes import dictionary as kinds
from titra.recipes.building import PathLike, as_path
from titra.recipes.dictionary import Concept, Reading
from titra.recipes.fields import Section, in_words, read_toml
from titra.recipes.recipe import concepts_of, find
from titra.recipes.sources import coded, files, meds, mimic, release
from titra.recipes.sources.store import database

Rules = Sequence[tuple[Concept, Reading]]
_COLUMNS = ["table", "code", "label", "unit", "rows", "typical", "concept"]
_COUNT = """SELECT code::VARCHAR AS code, coalesce(trim(label::VARCHAR), '') AS unit, count(*) AS rows,
    approx_quantile(number, 0.5) FILTER (isfinite(number)) AS typical FROM ({}) WHERE code IS NOT NULL GROUP BY ALL"""


def codes(
    data: Any, *, like: str | None = None, top: int | None = None, recipe: PathLike | None = None, progress: bool = True
) -> pd.DataFrame:
    """List a source's codes and their units, the commonest first.

    Parameters
    ----------
    data : path or frame
        As for `titra.build`.
    like : str, optional
        Keep the codes whose code, label or concept contains this text, in any letter case.
    top : int, optional
        Keep this many rows.
    recipe : path, optional
        A TOML file whose `[source]` names the columns of your own files, and whose concepts are shown. It need not be a
        whole recipe yet.
    progress : bool
        Whether to draw progress bars.

    Returns
    -------
    pandas.DataFrame
        A row for each `table`, `code` and `unit`, with MIMIC's `label`, the number of `rows`, a `typical` value, which
        is close to the median, and the `concept` that reads it.

    Examples
    --------
    >>> import pandas as pd, titra
    >>> events = pd.DataFrame({"time": 0, "name": ["Glucose", "K", "K"], "value": [99, 4.1, 3.8]})
    >>> titra.recipes.codes(events)[["code", "rows", "concept"]].to_numpy().tolist()
    [['K', 2, ''], ['Glucose', 1, 'glucose']]
    """
    if top is not None:
        require_whole("top", top, 1)
    data, written = as_path(data), _written(recipe)
    rules = [(concept, reading) for concept in concepts_of(written).values() for reading in concept.readings]
    known = isinstance(data, Path) and "source" not in written
    with show_progress(progress), database() as connection:
        if known and release.is_release(data):
            parts = list(_of_mimic(connection, release.Release.of(data), rules))
        elif known and (shards := meds.shards(data)):
            meds.open_events(connection, shards)
            with mimic.casting(data):
                found = connection.sql(_COUNT.format("FROM events")).df()
            parts = [_read_by(found, meds.matches(rules, list(found["code"].unique())), rules).assign(table="")]
        else:
            parts = list(_of_files(connection, data, written, rules))
    found = pd.concat(parts or [pd.DataFrame()]).reindex(columns=_COLUMNS)
    found = found.astype({"label": "str", "code": "str", "concept": "str"}).fillna({"label": ""})
    # Of a code's blocks, the largest one's median stands for all.
    found = found.sort_values("rows", ascending=False).groupby([*_COLUMNS[:4], "concept"], as_index=False)
    found = found.agg({"rows": "sum", "typical": "first"})[_COLUMNS]
    if like:
        found = found[
            (found["code"] + " " + found["label"] + " " + found["concept"]).str.contains(like, case=False, regex=False)
        ]
    return found.sort_values("rows", ascending=False, kind="stable", ignore_index=True).iloc[:top]


def concepts(recipe: PathLike | None = None) -> pd.DataFrame:
    """List the dictionary of concepts.

    Parameters
    ----------
    recipe : path, optional
        A TOML file whose own concepts join the list.

    Returns
    -------
    pandas.DataFrame
        Each `concept` with its `kind`, `unit`, valid `range`, how long a value `lasts`, and what it is `about`.
    """
    rows = [
        {
            "concept": it.name,
            "kind": it.kind,
            "unit": it.unit or "",
            "range": "" if it.range == kinds.ANY_VALUE else "{:g} to {:g}".format(*it.range),
            "lasts": in_words(it.lasts) if it.kind in (kinds.MEASUREMENT, kinds.DERIVED) else "",
            "about": it.about,
        }
        for it in concepts_of(_written(recipe)).values()
    ]
    return pd.DataFrame(rows).sort_values(["kind", "concept"], ignore_index=True)


def _written(recipe: PathLike | None) -> Section:
    return Section("the recipe", {}) if recipe is None else Section((path := find(recipe)).name, read_toml(path)[1])


def _read_by(found: pd.DataFrame, matches: Sequence[coded.Match], rules: Rules) -> pd.DataFrame:
    names: dict[str, dict[str, None]] = {}
    for match in matches:
        names.setdefault(match.code, {})[rules[match.rule][0].name] = None
    return found.assign(concept=[", ".join(names.get(code, ())) for code in found["code"]])


def _of_mimic(connection: duckdb.DuckDBPyConnection, found: release.Release, rules: Rules) -> Iterator[pd.DataFrame]:
    dictionaries = (found.chunks(it, "itemid label") for it in ("d_items", "d_labitems") if it in found.paths)
    labels = {
        str(int(row["itemid"])): row["label"] for chunks in dictionaries for it in chunks for row in it.to_pylist()
    }
    for place, tables in release.PLACES[found.name].items():
        own = [(at, reading.keys) for at, (_, reading) in enumerate(rules) if reading.place == place]
        for table in (it for it in tables if it in found.paths):
            layout = mimic.LAYOUTS[table]
            rated = "rate IS NOT NULL" if place == "input" else "false"
            code = layout.key + "::BIGINT" * (place in kinds.ITEMS)
            rows = f"""SELECT {code} AS code, {layout.label} AS label, ({layout.number})::DOUBLE AS number
                       FROM (SELECT *, {rated} AS rated FROM chunk)"""
            for chunk in found.chunks(table, layout.columns):
                connection.register("chunk", chunk)
                with mimic.casting(found.paths[table]):
                    counts = connection.sql(_COUNT.format(rows)).df()
                names = pa.array(counts["code"].unique(), pa.string())
                matches = [
                    coded.Match(str(key), at)
                    for at, keys in own
                    for key in (keys if place in kinds.ITEMS else mimic.named_by(keys[0], names).to_pylist())
                ]
                yield _read_by(counts, matches, rules).assign(table=place, label=counts["code"].map(labels))


def _of_files(
    connection: duckdb.DuckDBPyConnection, data: Any, written: Section, rules: Rules
) -> Iterator[pd.DataFrame]:
    stays = written.section("stays") if "stays" in written else None
    for layout in files.layouts_of(written.sections("source")):
        for source in files.paths_of(data, layout, stays):
            for table in files.blocks_of(source, layout):
                value, unit = (files.column_of(table, layout, it) for it in ("value", "unit"))
                block = pd.DataFrame({"code": files.codes_in(table, layout)})
                block["label"] = table.cells[unit].astype("str") if unit else ""
                block["number"] = cells.numbers_or_text(table, value)[0] if value else float("nan")
                connection.register("block", pa.Table.from_pandas(block))
                counts = connection.sql(_COUNT.format("FROM block")).df()
                matches = coded.by_codes(rules, list(counts["code"].unique()))
                yield _read_by(counts, matches, rules).assign(table=Path(table.source).name)
