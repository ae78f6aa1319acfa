"""The core of the potassium recipe on MIMIC-III, as a careful user of pandas would write it.

It reads only the columns that it needs, in chunks, and has no loop over stays. It checks neither units nor that the
tables are whole, and it leaves out the recipe's further outcomes and its summaries over a window.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

HOUR = pd.Timedelta(hours=1)
# Items in order of precedence, the valid range, and the hours until a value expires.
LABS = {
    "potassium": ([50971, 50822], 1, 12, 24),
    "magnesium": ([50960], 0.2, 10, 48),
    "creatinine": ([50912], 0.1, 40, 48),
    "bicarbonate": ([50882], 2, 60, 48),
    "glucose": ([50931, 50809], 5, 2500, 24),
}
VITALS = {
    "heart_rate": ([211, 220045], 1, 299, 4),
    "mean_bp": ([456, 220181, 443, 52, 220052, 6702, 225312], 1, 299, 4),
}


def read(folder: Path, table: str, columns: str, items: list[int] | None = None) -> pd.DataFrame:
    chunks = pd.read_csv(folder / f"{table}.csv.gz", usecols=columns.upper().split(), chunksize=2_000_000)
    rows = pd.concat(it[it["ITEMID"].isin(items)] if items else it for it in chunks).rename(columns=str.lower)
    dates = [name for name in rows if name.endswith("time") or name in ("dob", "dod")]
    return rows.assign(**{name: pd.to_datetime(rows[name]).astype("datetime64[s]") for name in dates})


def newest(rows: pd.DataFrame, events: pd.DataFrame, by: str, spec: tuple[list[int], float, float, int]) -> np.ndarray:
    items, low, high, lasts = spec
    own = events[events["itemid"].isin(items) & events["valuenum"].between(low, high)]
    own = own.assign(rank=-own["itemid"].map(items.index)).sort_values(["known", "charttime", "rank"])
    own = own[own["charttime"] == own.groupby(by)["charttime"].cummax()].astype({by: int})
    found = pd.merge_asof(rows[[by, "time"]], own, left_on="time", right_on="known", by=by)
    return found["valuenum"].where(found["time"] - found["charttime"] <= lasts * HOUR).to_numpy()


def every(stays: pd.DataFrame, start: str, end: str, hours: int) -> pd.DataFrame:
    rows = stays.loc[stays.index.repeat(np.ceil((stays[end] - stays[start]) / (hours * HOUR)).astype(int))]
    time = rows[start] + rows.groupby(level=0).cumcount() * hours * HOUR
    return rows.assign(time=time.astype("datetime64[s]")).sort_values("time", ignore_index=True)


def main(folder: Path, out: str) -> None:
    stays = read(folder, "ICUSTAYS", "subject_id hadm_id icustay_id intime outtime").dropna()
    stays = stays.merge(read(folder, "ADMISSIONS", "hadm_id admittime deathtime"))
    stays = stays.merge(read(folder, "PATIENTS", "subject_id gender dob dod"))
    stays["age"] = ((stays["admittime"] - stays["dob"]).dt.days / 365.25).clip(upper=91.4)
    stays["end"] = stays[["outtime", "deathtime"]].min(axis=1)
    stays = stays[(stays["age"] >= 18) & (stays["end"] > stays["intime"])]

    labs = read(
        folder, "LABEVENTS", "subject_id itemid charttime valuenum", [it for own in LABS.values() for it in own[0]]
    )
    wait = np.where(labs["itemid"].isin([50822, 50809]), 30, 90).astype("timedelta64[m]")
    labs["known"] = labs["charttime"] + wait
    columns = "icustay_id itemid charttime storetime valuenum error"
    charts = read(folder, "CHARTEVENTS", columns, [it for own in VITALS.values() for it in own[0]])
    charts = charts[(charts["error"] != 1) & charts["icustay_id"].notna()]
    charts["known"] = charts[["charttime", "storetime"]].max(axis=1)
    given = read(
        folder, "INPUTEVENTS_MV", "icustay_id itemid starttime statusdescription", [222139, 225166, 225834, 225925]
    )
    older = read(folder, "INPUTEVENTS_CV", "icustay_id itemid charttime amount", [30026, 30297, 30299])
    older = older[older["amount"].between(10, 200)].rename(columns={"charttime": "starttime"})
    doses = pd.concat([given[given["statusdescription"] != "Rewritten"], older])[["icustay_id", "starttime"]].dropna()

    checks = every(stays, "intime", "end", 1)
    known = checks[~np.isnan(newest(checks, labs, "subject_id", LABS["potassium"]))]
    stays = stays.merge(known.groupby("icustay_id")["time"].min().rename("entry").reset_index())
    stays["stop"] = np.minimum(stays["end"], stays["entry"] + 48 * HOUR)
    rows = every(stays, "entry", "stop", 6)
    for events, by, specs in (labs, "subject_id", LABS), (charts, "icustay_id", VITALS):
        rows = rows.assign(**{name: newest(rows, events, by, spec) for name, spec in specs.items()})
    doses = doses.astype({"icustay_id": int}).sort_values("starttime")
    rows = pd.merge_asof(rows, doses, left_on="time", right_on="starttime", by="icustay_id", direction="forward")
    rows["action"] = np.where(rows["starttime"] < rows["time"] + 6 * HOUR, "replete", "none")
    lived = (rows["deathtime"].fillna(rows["dod"]) - rows["entry"]) / (24 * HOUR)
    rows["death"] = ((lived <= 28) & (rows["time"] + 6 * HOUR >= rows["stop"])).astype(int)
    rows["follow_up"] = lived.fillna(28).clip(upper=28)
    rows = rows.rename(columns={"icustay_id": "episode", "subject_id": "patient"}).sort_values(["episode", "time"])
    rows[["episode", "patient", "time", *LABS, *VITALS, "age", "gender", "action", "death", "follow_up"]].to_parquet(
        out
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
