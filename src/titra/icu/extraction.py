"""The ventilation recipe under a design's settings, with what the study needs to know of each stay."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tomli_w

from titra.arrays import Integers
from titra.data.provenance import Checksums, Rule
from titra.errors import SettingError
from titra.icu.design import Design
from titra.icu.items import Items
from titra.icu.paper import Hindsight
from titra.icu.propofol import ACTIONS
from titra.parallel import workers
from titra.progress import show_progress
from titra.recipes.building import Building, Built
from titra.recipes.chart import Chart
from titra.recipes.episodes import Episodes, Rows, measured, ventilated
from titra.recipes.fields import Section, read_toml
from titra.recipes.formulas import FLAG, NUMBER
from titra.recipes.recipe import SHIPPED, Recipe
from titra.recipes.sources.release import Release
from titra.recipes.timeline import Batch, stay_of
from titra.recipes.weaning import limits_broken

__all__ = ["GROUPS", "ROLES", "Cohort", "Rule", "extract", "extract_each"]

ROLES = "episode", "patient", "time", "action", "reward", "terminal"
GROUPS = "expert", "single", "multiple"
_NARROW = {NUMBER: pa.float32(), FLAG: pa.int8()}
_HINDSIGHT = (
    "This follows the paper: the cohort is chosen in hindsight, and each state is fitted to later measurements."
)


@dataclass(frozen=True, eq=False, repr=False)
class Cohort(Built):
    """The table of the ventilation recipe, as `titra.build` gives it, in single precision.

    Attributes
    ----------
    decisions, provenance
        As in `titra.recipes.Built`, which also gives `table`, `flow`, `to_frame` and `save`.
    release : str
        MIMIC-III or MIMIC-IV.
    design : Design
    stays : pandas.DataFrame
        By stay, its `patient`, whether they `died` in hospital, and its `group` in the paper's tables.
    """

    release: str
    design: Design
    stays: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Cohort: {self.release}, {len(self.stays):,} stays, {len(self.decisions):,} decisions>"

    @property
    def features(self) -> list[str]:
        return [name for name in self.decisions.column_names if name not in ROLES]


def extract(
    folder: str | os.PathLike[str], design: Design | None = None, *, jobs: int | None = None, progress: bool = True
) -> Cohort:
    """Build the table of decisions for adults who were ventilated for 24 hours or more.

    Parameters
    ----------
    folder : path
        That of a MIMIC-III or MIMIC-IV release.
    design : Design, optional
        The protocol, the step, the dose levels and the reward.
    jobs : int, optional
        Threads. The default is every core.
    progress : bool
        Whether to draw progress bars.

    Returns
    -------
    Cohort
    """
    return extract_each(folder, [design or Design()], jobs=jobs, progress=progress)[0]


def extract_each(
    folder: str | os.PathLike[str], designs: Sequence[Design], *, jobs: int | None = None, progress: bool = True
) -> list[Cohort]:
    """A cohort for each design, from one reading of the files. The step changes neither who enters nor when."""
    if len({(it.protocol, it.lag, it.items) for it in designs}) != 1:
        raise SettingError("Designs that share a reading of the files need the same protocol, lag and items.")
    Release.of(folder := Path(folder).expanduser())
    each = [_Extraction(design) for design in designs]
    finest = min((it.recipe for it in each), key=lambda recipe: recipe.step)
    with workers(jobs), show_progress(progress), Building.of(finest, folder) as building:
        for batch in building.batches():
            for extraction in each:
                extraction.add(batch)
        return [extraction.cohort(building) for extraction in each]


def recipe_of(design: Design) -> Recipe:
    """The shipped recipe, with the design's changes."""
    items = Items.of(None if design.items is None else Path(design.items), design.protocol)
    text, entries = read_toml(path := SHIPPED["ventilation"])
    changes: dict[str, Any] = {
        "step": f"{design.step} min",
        "lag": f"{design.lag} min",
        "settings": dict(zip(("light", "deep"), map(float, design.doses), strict=True)),
    }
    outcome = {"weaning": design.reward._asdict(), "discount": design.step_discount}
    measurements = {name: {"summaries": ["age"] * (not design.as_published)} for name in items.measured}
    state = measurements | {name: it for name, it in entries["state"].items() if name not in measurements}
    options = tomli_w.dumps(
        changes | {"outcome": outcome} | ({"items": Path(design.items).name} if design.items else {})
    )
    top = Section(path.name, entries | changes | {"state": state})
    recipe = Recipe.of(top, {path.name: text, "options": options}, concepts=items.concepts)
    return replace(recipe, outcome=replace(recipe.outcome, reward=design.reward, discount=design.step_discount))


class _Extraction(Episodes):
    def __init__(self, design: Design) -> None:
        super().__init__(recipe_of(design))
        self._design, self._checksums = design, Checksums()
        self._tables: list[pa.Table] = []
        self._stays: list[pd.DataFrame] = []

    def add(self, batch: Batch) -> None:
        if len(table := self.table(batch)):
            self._tables.append(self._checksums.add(table))

    def cohort(self, building: Building) -> Cohort:
        building.require_rows(self, self._checksums)
        provenance = building.provenance(self, self._checksums)
        if self._design.as_published:
            provenance = replace(provenance, timely=(), warnings=(_HINDSIGHT, *provenance.warnings))
        stays = pd.concat(self._stays).set_index("stay")
        return Cohort(pa.concat_tables(self._tables), provenance, building.source.name, self._design, stays)

    def chart(self, batch: Batch) -> Chart:
        return (Hindsight if self._design.as_published else Chart)(self.recipe, batch)

    def entries(self, chart: Chart) -> tuple[Integers, Integers]:
        if not isinstance(chart, Hindsight):
            return super().entries(chart)
        left = np.ones(len(chart.batch.stays), bool)
        for rule, fails in chart.failures().items():
            self.removed[rule] += int(np.sum(left & fails))
            left &= ~fails
        return np.flatnonzero(left), chart.batch.start[left]

    def finished(self, chart: Chart, rows: Rows, columns: dict[str, pa.Array]) -> pa.Table:
        self._stays += [_groups(chart, rows)] * bool(len(rows.stay))
        actions = pa.array(ACTIONS)
        action = pa.DictionaryArray.from_arrays(pc.index_in(columns["action"], actions).cast(pa.int8()), actions)
        narrow = {name: it.cast(_NARROW.get(it.type, it.type)) for name, it in columns.items()}
        return pa.table(narrow | {"action": action})


def _groups(chart: Chart, rows: Rows) -> pd.DataFrame:
    """An expert stay has one period of ventilation, ended within all limits, and a patient who lived."""
    (was_on, on), stays = ventilated(chart, rows), chart.batch.stays
    extubating, died = was_on & ~on, stays["hospital_death"].notna()
    broken = extubating & (limits_broken(measured(chart, rows.decisions), extubating) > 0)
    extubations, premature = (np.bincount(rows.stay, it, len(stays)) for it in (extubating, broken))
    single = np.where(~died & (extubations > 0) & (premature == 0), "expert", "single")
    group = np.where(np.bincount(stay_of(chart.periods.start), minlength=len(stays)) > 1, "multiple", single)
    found = pd.DataFrame({"stay": stays["episode"], "patient": stays["patient"], "died": died, "group": group})
    return found.iloc[rows.stay[rows.last]]
