"""A simulated cohort, written as the files of a MIMIC-IV release."""

import gzip
import json
import os
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from titra.arrays import Array, Integers
from titra.atomic import drafting, require_free
from titra.errors import SettingError, require_whole
from titra.icu.simulator import DOSES, LONGEST, TICK, Luck, Patients, advance, usual_care, write_chart
from titra.progress import show_progress, stage
from titra.recipes.sources.release import TABLES, copies

_MARKER = "simulated.json"
# A change to the dynamics needs a new name, or older folders would be shown the wrong truth.
_SIMULATOR = "titra icu 1"
_STAYS_AT_ONCE = 1_000
_ITEMS = {
    "heart_rate": (220045, "bpm"),
    "respiration_rate": (220210, "insp/min"),
    "spo2": (220277, "%"),
    "mean_bp": (220181, "mmHg"),
    "fio2": (223835, "%"),
    "peep": (220339, "cmH2O"),
    "plateau_pressure": (224696, "cmH2O"),
    "mean_airway_pressure": (224697, "cmH2O"),
    "ph": (223830, "units"),
    "pao2": (220224, "mmHg"),
    "weight": (226512, "kg"),
}
_VENTILATION, _INTUBATION, _EXTUBATION, _PROPOFOL = 225792, 224385, 227194, 222168


def _tables_in(folder: Path) -> list[Path]:
    return [path for table in {*TABLES["MIMIC-III"], *TABLES["MIMIC-IV"]} for path in copies(folder, table)]


def is_simulated(folder: Path) -> bool:
    """Whether the tables are still the simulator's. Real ones may have been copied over them."""
    try:
        about = json.loads((folder / _MARKER).read_bytes())
        sizes = {path.relative_to(folder).as_posix(): path.stat().st_size for path in _tables_in(folder)}
        return bool(about["simulator"] == _SIMULATOR and sizes.items() <= about["bytes"].items())
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False


def simulate(folder: str | os.PathLike[str], stays: int = 500, *, seed: int = 0, progress: bool = True) -> None:
    """Write simulated ICU stays in the layout of a MIMIC-IV release.

    Parameters
    ----------
    folder : path
        Where the compressed CSV files go. A folder that holds other tables is refused.
    stays : int
        How many to simulate, each of another patient.
    seed : int
        Fixes the files.
    progress : bool
        Whether to draw progress bars.
    """
    require_whole("stays", stays, 1, 1_000_000)
    require_whole("seed", seed, 0)
    folder = Path(folder).expanduser()
    require_free([folder / _MARKER])
    if not is_simulated(folder) and (found := sorted(_tables_in(folder))):
        raise SettingError(f"{found[0]} exists, and {folder} is no simulated cohort. Choose another --out.")
    rng, firsts = np.random.default_rng(seed), range(0, stays, _STAYS_AT_ONCE)
    with (
        show_progress(progress),
        stage("Simulating", len(firsts)) as done,
        drafting() as draft_of,
        ExitStack() as files,
    ):
        streams = {}
        for first in firsts:
            for name, table in _tables(first, min(_STAYS_AT_ONCE, stays - first), rng).items():
                if not first:
                    raw = files.enter_context(draft_of(folder / f"{name}.csv.gz").open("wb"))
                    streams[name] = files.enter_context(gzip.GzipFile("", "wb", 3, raw, mtime=0))
                options = csv.WriteOptions(include_header=not first, quoting_style="none", quoting_header="none")
                csv.write_csv(table, streams[name], options)
            done()
        files.close()
        sizes = {f"{name}.csv.gz": draft_of(folder / f"{name}.csv.gz").stat().st_size for name in streams}
        about = {"simulator": _SIMULATOR, "stays": stays, "seed": seed, "note": "Simulated. No patient is real."}
        draft_of(folder / _MARKER).write_text(
            json.dumps(about | {"bytes": sizes}, indent=2, default=int) + "\n", encoding="utf-8"
        )


class _Log:
    """Rows that are added some at a time, as arrays or single values for each column."""

    def __init__(self) -> None:
        self._parts: dict[str, list[Array]] = defaultdict(list)

    def add(self, **columns: Any) -> None:
        for name, column in zip(columns, np.broadcast_arrays(*columns.values()), strict=True):
            self._parts[name].append(column)

    def frame(self) -> pd.DataFrame:
        """By stay, and within one in the order of adding."""
        columns = {name: np.concatenate(parts) for name, parts in self._parts.items()}
        return pd.DataFrame(columns).sort_values("stay", kind="stable", ignore_index=True)


def _live(patients: Patients, rng: np.random.Generator) -> tuple[pd.DataFrame, ...]:
    """Each stay's charts, changes of ventilation, changes of dose, and ending. Times are minutes since admission."""
    luck, (charts, ventilator, pump, endings) = Luck(len(patients.number), rng), (_Log() for _ in range(4))
    charts.add(stay=patients.number, item=list(_ITEMS).index("weight"), time=0, delay=5, value=patients.weight)
    ventilator.add(stay=patients.number, time=0, setting=1)
    pump.add(stay=patients.number, time=0, setting=DOSES[patients.level])
    for tick in range(LONGEST):
        for panel, measured, values, delay in write_chart(patients, tick, luck):
            for name, value in zip(panel.names, values[:, measured], strict=True):
                stay, item = patients.number[measured], list(_ITEMS).index(name)
                charts.add(stay=stay, item=item, time=tick * TICK, delay=delay[measured], value=value)
        on, level = usual_care(patients, tick, luck)
        for log, changed, setting in (ventilator, on != patients.on, on), (pump, level != patients.level, DOSES[level]):
            log.add(stay=patients.number[changed], time=tick * TICK + TICK // 2, setting=setting[changed])
        risk, discharged = advance(patients, on, level, luck)
        died = luck.uniform(patients) < risk
        if (ended := died | discharged | (tick == LONGEST - 1)).any():
            endings.add(stay=patients.number[ended], time=(tick + 1) * TICK, died=died[ended])
            if ended.all():
                break
            patients = patients[~ended]
    return tuple(log.frame() for log in (charts, ventilator, pump, endings))


def _tables(first: int, count: int, rng: np.random.Generator) -> dict[str, pa.Table]:
    patients = Patients.admit(count, rng)
    charts, ventilator, pump, endings = _live(patients[patients.number], rng)
    everyone, length, died = patients.number, endings["time"].to_numpy(), endings["died"].to_numpy()
    admitted = np.datetime64("2150-01-01", "s") + rng.integers(364 * 24, size=count) * np.timedelta64(1, "h")

    def ids(stay: Any, levels: int = 3) -> dict[str, Integers]:
        names = ("subject_id", "hadm_id", "stay_id")[:levels]
        return {name: 10_000_000 * (at + 1) + first + np.asarray(stay) for at, name in enumerate(names)}

    def when(stay: Any, minutes: Any) -> Array:
        return admitted[stay] + np.asarray(minutes).astype("timedelta64[m]")

    def periods(changes: pd.DataFrame) -> pd.DataFrame:
        until = changes.groupby("stay")["time"].shift(-1).fillna(changes["stay"].map(endings["time"]))
        return changes.assign(until=until.astype(int))[changes["setting"] > 0]

    def timed(rows: pd.DataFrame, stored: str) -> dict[str, Array]:
        times = {"starttime": rows["time"], "endtime": rows["until"], "storetime": rows[stored] + 2}
        return ids(rows["stay"]) | {name: when(rows["stay"], minutes) for name, minutes in times.items()}

    infusions, events = periods(pump), ventilator.assign(until=ventilator["time"] + 1)
    # As in the releases, a period of ventilation is stored only when it is over.
    procedures = pd.concat(
        [
            periods(ventilator).assign(itemid=_VENTILATION),
            events.assign(itemid=np.where(events["setting"], _INTUBATION, _EXTUBATION)),
        ]
    ).sort_values(["stay", "time"])
    item, value = charts["item"].to_numpy(), charts["value"].to_numpy(np.float32)
    itemids, units = (pa.array(column).take(item) for column in zip(*_ITEMS.values(), strict=True))
    start, end, finished = when(everyone, 0), when(everyone, length), "FinishedRunning"
    tables: dict[str, dict[str, Any]] = {
        "hosp/patients": ids(everyone, 1) | {"anchor_age": patients.age, "anchor_year": np.full(count, 2150)},
        "hosp/admissions": ids(everyone, 2)
        | {
            "admittime": start,
            "dischtime": end,
            "deathtime": pa.array(end, mask=~died),
            "hospital_expire_flag": died * 1,
        },
        "icu/icustays": ids(everyone) | {"intime": start, "outtime": end, "los": length / (24 * 60)},
        "icu/chartevents": ids(charts["stay"])
        | {"charttime": when(charts["stay"], charts["time"])}
        | {"storetime": when(charts["stay"], charts["time"] + charts["delay"])}
        | {"itemid": itemids, "value": value, "valuenum": value, "valueuom": units},
        "icu/inputevents": timed(infusions, "time")
        | {"itemid": [_PROPOFOL] * len(infusions), "rate": infusions["setting"]}
        | {"rateuom": ["mcg/kg/min"] * len(infusions), "statusdescription": [finished] * len(infusions)},
        "icu/procedureevents": timed(procedures, "until")
        | {"itemid": procedures["itemid"], "statusdescription": [finished] * len(procedures)},
    }
    return {name: pa.table(columns) for name, columns in tables.items()}
