"""From a MIMIC release to the cohort and its table of decisions."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from titra.arrays import Array, Integers
from titra.atomic import drafting
from titra.data.files import require_table_ending
from titra.data.names import listing
from titra.errors import DataWarning, TableError
from titra.icu import measurements, propofol, ventilation
from titra.icu.design import Design
from titra.icu.items import Items, age_of
from titra.icu.records import HOUR, StayRecords, load_records, read_stays, stay_records
from titra.icu.release import Release, open_release
from titra.icu.reward import limits_broken
from titra.parallel import parallel_map, workers
from titra.progress import show_progress, stage

ROLES = "episode", "patient", "time", "action", "reward", "terminal"
GROUPS = "expert", "single", "multiple"
_ADULT, _LEAST_VENTILATION = 18, 24 * HOUR
_STAYS_AT_ONCE = 200
_ACTIONS = pa.array(propofol.ACTIONS)


class Rule(NamedTuple):
    """A step in the cohort's flow."""

    rule: str
    removed: int
    left: int


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """`stays` has each stay's `patient`, `died` and `group`."""

    release: str
    design: Design
    flow: tuple[Rule, ...]
    stays: pd.DataFrame
    decisions: pa.Table

    def __repr__(self) -> str:
        return f"<Cohort: {self.release}, {len(self.stays):,} stays, {len(self.decisions):,} decisions>"

    @cached_property
    def table(self) -> pd.DataFrame:
        """For `titra.read`, sorted by episode and time."""
        return self.decisions.to_pandas()

    @property
    def features(self) -> list[str]:
        return [name for name in self.decisions.column_names if name not in ROLES]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table as .csv or .parquet. It may hold ten million rows, so it never becomes one string."""
        require_table_ending(path := Path(path))
        with drafting() as draft_of, stage(f"Writing {path.name}"):
            if path.suffix.lower() == ".parquet":
                pq.write_table(self.decisions, draft_of(path))
            else:
                csv.write_csv(
                    self.decisions, draft_of(path), csv.WriteOptions(quoting_style="none", quoting_header="none")
                )


class _Member(NamedTuple):
    """A stay that met every rule. `about` is its row of `read_stays`, and its episode starts at `entry`."""

    about: Any
    records: StayRecords
    periods: ventilation.Periods
    entry: int


def extract(
    folder: str | os.PathLike[str], design: Design | None = None, *, jobs: int | None = None, progress: bool = True
) -> Cohort:
    """Adults who were ventilated for 24 hours or more, from the folder of a MIMIC-III or MIMIC-IV release."""
    design, folder = design or Design(), Path(folder).expanduser()
    items = Items.of(None if design.items is None else Path(design.items), design.protocol)
    removed, episodes = Counter[str](), []
    with workers(jobs), show_progress(progress), open_release(folder) as release:
        stays = read_stays(release)
        load_records(release, items, 60 * design.lag)
        with stage("Building the episodes"):
            members, recorded = _members(release, stays, items, design, removed), set[str]()
            while some := list(islice(members, _STAYS_AT_ONCE)):
                episodes += parallel_map(lambda member: _episode(member, items, design), some)
                recorded |= {name for name in items.quantities if any(len(it.records[name].time) for it in some)}

    flow = [Rule("ICU stays", 0, len(stays))]
    for rule, count in removed.items():
        flow.append(Rule(rule, count, flow[-1].left - count))
    if not episodes:
        causes = "".join(f" {rule}: {count:,}." for rule, count in removed.items() if count)
        raise TableError(
            f"{folder}: the cohort is empty, of {len(stays):,} ICU stays.{causes} Check that the tables are whole."
        )
    summaries, batches = zip(*episodes, strict=True)
    kept = pd.DataFrame(summaries, columns=["stay", "patient", "died", "group"]).set_index("stay")
    decisions = pa.Table.from_batches(batches)
    if empty := [name for name in items.measured if name not in recorded]:
        message = f"{folder} has no valid record of {listing(empty)} for the cohort. Laboratory tables are not read."
        warnings.warn(message, DataWarning, stacklevel=2)
    if "propofol" not in recorded:
        message = f"{folder} has no propofol infusion for the cohort. Check that its inputevents are whole."
        warnings.warn(message, DataWarning, stacklevel=2)
    return Cohort(release.name, design, tuple(flow), kept, decisions)


def _members(
    release: Release, stays: pd.DataFrame, items: Items, design: Design, removed: Counter[str]
) -> Iterator[_Member]:
    """The stays that meet every rule. Each other one is counted in `removed`, under the first that it fails."""
    charted = release.name == "MIMIC-III"
    for about, records in zip(stays.itertuples(), stay_records(release, stays.index, items), strict=True):
        periods = (
            ventilation.from_charts(records) if charted else ventilation.from_procedures(records, design.as_published)
        )
        entry = periods.moment_of(_LEAST_VENTILATION)
        fails = {
            "No discharge or death after the admission": not about.length > 0,
            "Under 18 years old": not about.age >= _ADULT,
            "Never ventilated": len(periods.start) == 0,
            "Ventilated for under 24 hours": entry is None,
        }
        if design.as_published:
            fails["Died in hospital"], entry = about.died, 0
        else:
            entry = max(entry or 0, 0)
            fails["Left the ICU or died by the 24th hour of ventilation"] = entry >= about.length
        failed = next((rule for rule, fail in fails.items() if fail), None)
        removed.update({rule: int(rule == failed) for rule in fails})
        if failed is None:
            periods = ventilation.to_the_end(periods, records, int(about.length)) if charted else periods
            yield _Member(about, records, periods, entry)


def _measured(records: StayRecords, grid: Integers, items: Items, design: Design) -> dict[str, Array]:
    """The values, and then their ages. The paper's fitted curves have no age."""
    if design.as_published:
        return {name: measurements.fitted(records[name], grid) for name in items.measured}
    found = {name: measurements.carried_forward(records[name], grid, lasts) for name, lasts in items.lasts.items()}
    return {name: value for name, (value, _) in found.items()} | {age_of(name): age for name, (_, age) in found.items()}


def _episode(stay: _Member, items: Items, design: Design) -> tuple[tuple[Any, ...], pa.RecordBatch]:
    """A row's action is what was in force at the end of its step, so nothing in its state can follow from it."""
    about, records, step = stay.about, stay.records, 60 * design.step
    grid = np.arange(stay.entry, int(about.length) + step, step)
    rows, within = len(grid) - 1, np.minimum(grid, int(about.length) - 1)
    on = stay.periods.at(within)
    state = _measured(records, grid, items, design)
    state["age"] = np.full(len(grid), about.age, np.float32)
    state["ventilated"] = (on if design.as_published else ventilation.as_known(records, grid)).astype(np.int8)
    before, after = ({name: column[part] for name, column in state.items()} for part in (slice(-1), slice(1, None)))

    level = propofol.level_of(propofol.rate_at(records["propofol"], within[1:]), design.doses)
    reward = design.reward.of_steps(before, after, on[:-1], on[1:], design.hours)
    if about.died:
        # A death on the ward is charged as of its own time. Otherwise a longer stay in the ICU would put it off.
        reward[-1] += design.death * design.step_discount ** max(0, np.ceil((about.lived - grid[-1]) / step))
    columns = {
        "episode": np.full(rows, about.Index),
        "patient": np.full(rows, about.patient),
        "time": (about.admitted + grid[:-1]).astype("datetime64[s]"),
        **{name: pa.array(column, from_pandas=True) for name, column in before.items()},
        "action": pa.DictionaryArray.from_arrays(propofol.joint(on[1:], level).astype(np.int8), _ACTIONS),
        "reward": reward.astype(np.float32),
        "terminal": (np.arange(rows) == rows - 1).astype(np.int8),
    }
    extubating = on[:-1] & ~on[1:]
    well = not about.died and extubating.any() and not limits_broken(before, extubating)[extubating].any()
    group = "multiple" if len(stay.periods.start) > 1 else "expert" if well else "single"
    return (about.Index, about.patient, about.died, group), pa.record_batch(columns)
