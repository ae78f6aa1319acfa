"""Tiny simulated MIMIC releases, written by the tests. Times are hours since ICU admission."""

from collections import defaultdict

import pandas as pd

from titra import icu

START = pd.Timestamp("2150-03-01")
_IDS = "subject_id hadm_id icustay_id"
_PERIODS = f"{_IDS} itemid starttime endtime storetime statusdescription"
_COLUMNS = {
    "icustays": f"{_IDS} intime outtime",
    "admissions": "subject_id hadm_id admittime dischtime deathtime hospital_expire_flag",
    "patients": "subject_id dob dod gender anchor_age anchor_year",
    "chartevents": f"{_IDS} itemid charttime storetime value valuenum valueuom warning error",
    "inputevents_cv": f"{_IDS} itemid charttime storetime amount rate rateuom stopped",
    "inputevents_mv": f"{_PERIODS} rate rateuom amount amountuom",
    "procedureevents_mv": _PERIODS,
}
# Written only if they have rows.
_OPTIONAL = {
    "labevents": "subject_id hadm_id itemid charttime storetime value valuenum valueuom",
    "outputevents": f"{_IDS} itemid charttime storetime value valueuom",
    "prescriptions": "subject_id hadm_id startdate starttime drug_type drug route",
    "microbiologyevents": "subject_id hadm_id chartdate charttime spec_type_desc",
}


def at(hours):
    return None if hours is None else (START + pd.Timedelta(seconds=round(3600 * hours))).isoformat(" ")


def by_hour(table):
    return table.set_index(((table.time - START) / pd.Timedelta(hours=1)).round(3).to_numpy())


class Release:
    """Rows go to the stay that was added last."""

    def __init__(self, folder, version=3):
        self.folder, self.version, self.rows, self.count = folder, version, defaultdict(list), 0

    def add(self, table, **cells):
        self.rows[table].append(self.ids | cells)
        return self

    def stay(self, hours=60, died=None, ventilated=((0, 40),), **patient):
        self.count += 1
        self.ids = {"subject_id": self.count, "hadm_id": 100 + self.count, "icustay_id": 200 + self.count}
        self.add("icustays", intime=at(0), outtime=at(hours))
        self.add("admissions", admittime=at(0), deathtime=at(died), hospital_expire_flag=int(died is not None))
        self.add("patients", **{"dob": "2090-03-01 00:00:00", "anchor_age": 60, "anchor_year": 2150} | patient)
        for start, end in ventilated:
            for hour in [*range(start, end, 4), end]:
                self.chart(220339, hour, 5)
            self.procedure(227194, end)
            if self.version == 4:
                self.procedure(225792, start, end)
        return self.chart(220045, 0, 80)

    def chart(self, item, hour, value, stored="at once", **more):
        times = {"charttime": at(hour), "storetime": at(hour if stored == "at once" else stored)}
        number = None if isinstance(value, str) else value
        return self.add("chartevents", itemid=item, value=value, valuenum=number, **times, **more)

    def procedure(self, item, start, end=None, table="procedureevents_mv", **more):
        end = start if end is None else end
        cells = {"starttime": at(start), "endtime": at(end), "storetime": at(end), "statusdescription": "Stopped"}
        return self.add(table, itemid=item, **cells | more)

    def infusion(self, start, end, rate, **more):
        return self.procedure(222168, start, end, "inputevents_mv", **{"rate": rate, "rateuom": "mcg/kg/min"} | more)

    def lab(self, item, hour, value, stored="at once", **more):
        times = {"charttime": at(hour), "storetime": at(hour if stored == "at once" else stored)}
        return self.add("labevents", itemid=item, value=value, valuenum=value, **times, **more)

    def given(self, item, start, end, **more):
        return self.procedure(item, start, end, "inputevents_mv", **{"storetime": at(start)} | more)

    def frames(self):
        columns = _COLUMNS | {name: it for name, it in _OPTIONAL.items() if self.rows[name]}
        frames = {name: pd.DataFrame(self.rows[name], columns=it.split()) for name, it in columns.items()}
        if self.version == 3:
            return frames
        del frames["inputevents_cv"], frames["chartevents"]["error"]
        return {name.removesuffix("_mv"): it.rename(columns={"icustay_id": "stay_id"}) for name, it in frames.items()}

    def write(self):
        self.folder.mkdir(exist_ok=True)
        for name, frame in self.frames().items():
            frame.to_csv(self.folder / f"{name}.csv", index=False)
        return self.folder

    def extract(self, **settings):
        return icu.extract(self.write(), icu.Design(**settings))

    def table(self, **settings):
        """By hour."""
        return by_hour(self.extract(**settings).table.astype({"action": str}))
