"""From a recipe and some data to the table of decisions."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from titra.data.names import listing
from titra.data.provenance import Checksums, Provenance, Roles, Rule, write_built
from titra.errors import TableError
from titra.parallel import ahead, workers
from titra.progress import show_progress, stage
from titra.recipes.episodes import Episodes
from titra.recipes.fields import DAY, in_words
from titra.recipes.formulas import NUMBER
from titra.recipes.recipe import Recipe
from titra.recipes.scope import COLUMN
from titra.recipes.sources import files, meds, mimic, release, tally
from titra.recipes.sources.store import USUAL_WEIGHT, Source, Store, database
from titra.recipes.timeline import Batch

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Built:
    """A table of decisions that knows how it was made. `titra.read`, and so every study, takes it as it is.

    Attributes
    ----------
    decisions : pyarrow.Table
        The rows, in order of episode and time.
    provenance : Provenance
        The recipe, the cohort's flow, what was found of each concept, the warnings, and the columns' roles.
    """

    decisions: pa.Table
    provenance: Provenance

    def __repr__(self) -> str:
        return f"<Built: {self.provenance.title}; {self.flow[-1].left:,} stays, {len(self.decisions):,} decisions>"

    @property
    def flow(self) -> tuple[Rule, ...]:
        """Each `rule` of the cohort, with the stays that it `removed` and those `left`."""
        return self.provenance.flow

    @cached_property
    def table(self) -> pd.DataFrame:
        """The rows as a pandas frame, which carries the provenance in its `attrs`."""
        return self.provenance.attached(self.decisions.to_pandas())

    def to_frame(self, table: str = "decisions") -> pd.DataFrame:
        """The rows, or what is known about them.

        Parameters
        ----------
        table : {"decisions", "flow", "concepts"}

        Returns
        -------
        pandas.DataFrame
        """
        if table == "decisions":
            return self.table
        if table not in ("flow", "concepts"):
            raise TableError(f"table must be 'decisions', 'flow' or 'concepts', not {table!r}.")
        return pd.DataFrame(getattr(self.provenance, table))

    def save(self, path: PathLike) -> None:
        """Write the table. A failure leaves an earlier one whole.

        Parameters
        ----------
        path : path
            A .parquet file, which holds the provenance, or a .csv file, which gets it in a small file beside it.
        """
        write_built(Path(path), [self.decisions], lambda: self.provenance)


def build(
    recipe: PathLike,
    data: Any,
    *,
    include: PathLike | Sequence[PathLike] = (),
    step: str | None = None,
    jobs: int | None = None,
    progress: bool = True,
) -> Built:
    """Make a table of decisions from raw events. Eligibility and state use only what was stored by each decision.

    Parameters
    ----------
    recipe : path or {"sepsis", "potassium", "ventilation"}
        A TOML file, or the name of a recipe that ships with titra.
    data : path, frame or mapping of frames
        The folder of MIMIC-III, MIMIC-IV or a MEDS dataset, or your own events: a folder, a file, a frame, or frames by
        the names that the recipe uses for files.
    include : path or sequence of paths
        TOML files with further concepts, or with the layout of your own files.
    step : str, optional
        The time between decisions, such as "2 h", in place of the recipe's.
    jobs : int, optional
        Threads. The default is every core.
    progress : bool
        Whether to draw progress bars.

    Returns
    -------
    Built

    Examples
    --------
    >>> import tempfile, warnings, titra
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     titra.icu.simulate(folder, 5)
    ...     built = titra.build("ventilation", folder, step="4 h")
    >>> titra.read(built).default_discount
    0.94596
    """
    with workers(jobs), show_progress(progress), Building.of(_loaded(recipe, include, step), data) as building:
        episodes, checksums = building.episodes(), Checksums()
        decisions = pa.concat_tables(building.tables(episodes, checksums))
        return Built(decisions, building.provenance(episodes, checksums))


def build_into(out: Path, recipe: PathLike, data: Path, include: Sequence[Path], step: str | None) -> Provenance:
    """The same, written a batch at a time, so that memory does not follow the table."""
    with Building.of(_loaded(recipe, include, step), data) as building:
        episodes, checksums = building.episodes(), Checksums()
        with closing(ahead(building.tables(episodes, checksums))) as tables:
            return write_built(out, tables, lambda: building.provenance(episodes, checksums))


def _loaded(recipe: PathLike, include: PathLike | Sequence[PathLike], step: str | None) -> Recipe:
    paths = [include] if isinstance(include, str | os.PathLike) else include
    return Recipe.load(recipe, [Path(it) for it in paths], step)


def as_path(data: Any) -> Any:
    if not isinstance(data, str | os.PathLike):
        return data
    if not (path := Path(data).expanduser()).exists():
        raise TableError(f"{path} does not exist. Give a folder of MIMIC or MEDS, or your own events.")
    return path


@dataclass(frozen=True, eq=False)
class Building:
    """The records of one recipe, read once. Any recipe that uses no other concepts can be built from them."""

    store: Store
    source: Source
    concepts: list[tally.Tally]

    @classmethod
    @contextmanager
    def of(cls, recipe: Recipe, data: Any) -> Iterator["Building"]:
        data = as_path(data)
        known = isinstance(data, Path) and not (recipe.sources or recipe.stays)
        with database() as connection:
            if known and release.is_release(data):
                source = mimic.load(store := Store(connection, recipe, mimic.LAG), data)
            elif known and (shards := meds.shards(data)):
                source = meds.load(store := Store(connection, recipe, mimic.LAG), shards)
            else:
                source = files.load(store := Store(connection, recipe, 0), data)
            yield cls(store, source, tally.settle(store, source))

    def episodes(self) -> Episodes:
        return Episodes(self.store.recipe, self.source.clock)

    def batches(self) -> Iterator[Batch]:
        with stage("Building the episodes", self.store.stays["batch"].nunique()) as advance:
            for batch in ahead(self.store.batches(self.source, [it.concept for it in self.concepts if it.records])):
                yield batch
                advance()
        if count := self.store.unweighed:
            self.store.warn(
                f"{count:,} rates were stored before any weight, and are taken to be for {USUAL_WEIGHT} kg."
            )

    def tables(self, episodes: Episodes, checksums: Checksums) -> Iterator[pa.Table]:
        for batch in self.batches():
            if len(table := episodes.table(batch)):
                yield checksums.add(table)
        self.require_rows(episodes, checksums)

    def require_rows(self, episodes: Episodes, checksums: Checksums) -> None:
        if checksums.rows:
            return
        flow, recipe, missing = episodes.flow(self.store.flow), episodes.recipe, self.source.missing or {}
        causes = "".join(f" {it.rule!r} removed {it.removed:,}." for it in flow if it.removed)
        last = recipe.cohort.get(next((it.rule for it in flow if it.removed and not it.left), ""))
        read = {part for term in getattr(last, "terms", ()) for part in recipe.scope.recorded(term.name)}
        if lacking := [it.concept for it in self.concepts if it.concept in read and it.records == 0]:
            tables = list(dict.fromkeys(table for name in lacking for table in missing.get(name, ())))
            causes += (
                f" No event matches {listing(lacking)}{f', for lack of the table {listing(tables)}' * bool(tables)}."
            )
        raise TableError(f"{self.source.name}: the cohort is empty, of {flow[0].left:,} stays.{causes}")

    def provenance(self, episodes: Episodes, checksums: Checksums) -> Provenance:
        recipe, outcome = episodes.recipe, episodes.recipe.outcome
        if count := episodes.unfollowed:
            self.store.warn(
                f"{count:,} episodes count as censored at the end of their stay, though the data show "
                f"{outcome.event!r} after it. If such events are known for every patient, say for how long under "
                '[censoring], as in followed = "90 days".'
            )
        roles = Roles(
            action=tuple(recipe.treatments),
            doses=tuple(name for name, formula in recipe.treatments.items() if formula.type == NUMBER),
            outcomes=tuple(recipe.further),
        )
        if outcome.event and outcome.within:
            horizon = outcome.within / (self.source.clock or DAY)
            roles = replace(
                roles,
                event=outcome.event,
                horizon=horizon,
                competing=recipe.competing_column,
                follow_up=episodes.follow_up,
            )
        return Provenance(
            title=recipe.title,
            source=self.source.name,
            step=in_words(recipe.step),
            recipe=dict(recipe.texts),
            flow=episodes.flow(self.store.flow),
            concepts=tuple(it._asdict() for it in self.concepts),
            warnings=tuple(self.store.notes),
            roles=roles,
            discount=outcome.discount,
            timely=tuple(name for name in recipe.state if _is_timely(recipe, COLUMN + name)),
            rows=checksums.rows,
            checksums=checksums.by_column,
        )


def _is_timely(recipe: Recipe, name: str) -> bool:
    """Whether it rests on timed events alone. Of a column in a user's table of stays, titra has only their word."""
    if name in recipe.scope.facts:
        return recipe.scope.facts[name] != pa.null()
    formulas = recipe.scope.compiled.get(name, {}).values()
    return all(_is_timely(recipe, term.name) for formula in formulas for term in formula.terms)
