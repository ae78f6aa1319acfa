"""`titra build` beside `gzip -dc` and a plain pandas script, on the MIMIC-III demo copied under new ids."""

import argparse
import gzip
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from isal import igzip
from measuring import cost_of

from titra.recipes.recipe import SHIPPED, Recipe
from titra.recipes.sources.release import CORE, PLACES, TABLES, Release


def enlarge(demo: Path, folder: Path, rows: int, fast: bool) -> None:
    paths = Release.of(demo).paths
    tables = {name: pd.read_csv(paths[name], dtype=str, keep_default_na=False) for name in TABLES["MIMIC-III"]}
    copies = -(-rows // len(tables["chartevents"]))
    folder.mkdir(parents=True)
    for name, table in tables.items():
        for column in table.columns.intersection(["subject_id", "hadm_id", "icustay_id"]):
            table[column] = table[column].mask(table[column] != "", "\a\a\a" + table[column])
        header, body = table.to_csv(index=False).encode().split(b"\n", 1)
        path = folder / f"{name.upper()}.csv.gz"
        with igzip.open(path, "wb", 1) if fast else gzip.open(path, "wb", 6) as file:
            file.write(header.upper() + b"\n")
            for copy in range(100, 100 + copies):
                file.write(body.replace(b"\a\a\a", b"%d" % copy))
    print(f"Wrote {copies * len(tables['chartevents']):,} chart rows and {copies * len(tables['icustays']):,} stays.")


def tables_of(recipe: str, folder: Path) -> list[Path]:
    """Only those that the recipe reads."""
    release, concepts = Release.of(folder), Recipe.load(recipe).scope.used.values()
    own = {table for it in concepts for reading in it.readings for table in PLACES[release.name].get(reading.place, ())}
    return [release.paths[table] for table in (*CORE, *sorted(own))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path, help="the folder of the MIMIC-III demo")
    parser.add_argument("folder", type=Path, help="where the copy goes. If it exists, it is timed as it is")
    parser.add_argument("--rows", type=int, default=30_000_000, help="of the charts. The full release has 330 million")
    parser.add_argument("--fast", action="store_true", help="compress lightly, for a large copy")
    parser.add_argument("--alone", action="store_true", help="without gzip and pandas")
    parser.add_argument("--recipes", nargs="*", default=list(SHIPPED))
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    options = parser.parse_args()
    if not options.folder.exists():
        enlarge(options.demo, options.folder, options.rows, options.fast)
    with TemporaryDirectory() as out:
        commands: dict[tuple[str, str], list[object]] = {}
        for recipe in options.recipes:
            build = ["build", recipe, options.folder, "--out", f"{out}/{recipe}.parquet", "--jobs", options.jobs]
            commands[recipe, "titra build"] = [sys.executable, "-m", "titra", *build]
            if not options.alone:
                commands[recipe, "gzip -dc"] = ["gzip", "-dc", *tables_of(recipe, options.folder)]
            if not options.alone and recipe == "potassium":
                script = Path(__file__).with_name("building_in_pandas.py")
                commands[recipe, "pandas"] = [sys.executable, script, options.folder, f"{out}/pandas.parquet"]
        runs = [(*name, *cost_of(command)) for _ in range(options.repeats) for name, command in commands.items()]
        found = pd.DataFrame(runs, columns=["recipe", "command", "seconds", "CPU seconds", "MB"])
        print(found.groupby(["recipe", "command"], sort=False).median().round(1))
        if ("potassium", "pandas") in commands and runs:
            ours, theirs = (pd.read_parquet(f"{out}/{name}.parquet") for name in ("potassium", "pandas"))
            both = ours.merge(theirs.round(dict.fromkeys(_COMPARED, 6)), on=["episode", "time"])
            alike = {name: both[f"{name}_x"].fillna(-1).eq(both[f"{name}_y"].fillna(-1)).mean() for name in _COMPARED}
            print(f"{len(ours):,} and {len(theirs):,} decisions, {len(both):,} in both. Equal in these shares:")
            print(pd.Series(alike).round(3).to_string())


_COMPARED = "potassium", "creatinine", "heart_rate", "mean_bp", "action", "death"

if __name__ == "__main__":
    main()
