"""Changing any event after a moment changes neither the states by then nor who was eligible by then."""

import numpy as np
import pandas as pd
import pytest

import titra
from mimic import START, Release, at

pytestmark = pytest.mark.filterwarnings("ignore::titra.DataWarning")

STAYS, HOURS = 40, 72
CHARTS = {220045: 90, 220052: 72, 220210: 20, 223835: 50, 220224: 110, 220339: 6, 223901: 5, 223900: 4, 226512: 80}
LABS = {50971: 4, 50822: 4, 50912: 1.1, 51265: 160, 50885: 1, 50813: 2, 50960: 2}


def draw(rng, version):
    """Events of every kind that a shipped recipe reads, as (when it was known, how to add it)."""

    def times(count):
        # Whole hours put many records at the very moment of a decision.
        for hour in rng.choice(2 * HOURS - 2, rng.poisson(count)) / 2:
            yield hour, hour + rng.choice([0, 0, 0.5, 1, 6])

    rows = []
    for table, items, count in (
        ("chartevents", CHARTS, 12),
        ("labevents", LABS, 1.5),
        ("outputevents", {226559: 40}, 20),
    ):
        for item, usual in items.items():
            for hour, stored in times(count):
                value = round(usual * rng.uniform(0.6, 1.3), 1)
                rows.append(
                    (table, {"itemid": item, "charttime": hour, "storetime": stored, "value": value, "valuenum": value})
                )
    for hour, stored in times(1):
        rows.append(
            ("chartevents", {"itemid": 226732, "charttime": hour, "storetime": stored, "value": "Nasal cannula"})
        )
    for table, items in ("inputevents_mv", [221906, 222168, 225158, 225166, 225798]), ("procedureevents_mv", [225792]):
        for item in items:
            for hour, stored in times(1.5):
                cells = {"itemid": item, "starttime": hour, "endtime": hour + rng.integers(1, 20), "storetime": stored}
                rows.append((table, cells | {"rate": rng.uniform(0, 0.3), "amount": rng.uniform(0, 900)}))
    rows += [
        ("procedureevents_mv", {"itemid": 227194, "starttime": a, "endtime": a, "storetime": b}) for a, b in times(0.5)
    ]
    for hour, stored in times(6 * (version == 3)):
        cells = {"itemid": rng.choice([30120, 30018]), "charttime": hour, "storetime": stored, "amount": 50}
        rows.append(("inputevents_cv", cells | {"rate": rng.choice([0, 0.05, 0.2])}))
    rows += [("microbiologyevents", {"charttime": hour, "spec_type_desc": "BLOOD"}) for hour, _ in times(1.5)]
    return rows + [("prescriptions", {"starttime": hour, "drug": "Cefepime", "route": "IV"}) for hour, _ in times(1)]


def is_later(cells, cut):
    return max(cells.get(name, 0) for name in ("charttime", "starttime", "storetime")) > cut


def with_another_future(rows, cut, rng, version):
    """What was stored after the cut is replaced, and what was still running then ends at another time."""
    kept = [(table, dict(cells)) for table, cells in rows if not is_later(cells, cut)]
    for _, cells in kept:
        if cells.get("endtime", 0) > cut:
            cells |= {"endtime": cut + rng.integers(1, 9), "amount": rng.uniform(0, 900)}
    return kept + [(table, cells) for table, cells in draw(rng, version) if is_later(cells, cut)]


def written(folder, version, stays):
    release = Release(folder, version)
    for rows, hours, died in stays:
        release.stay(hours, died, ventilated=()).lab(50983, 0, 140).given(225158, 0, 0.01).procedure(224275, 0)
        for table, cells in rows:
            release.add(table, **{name: at(it) if name.endswith("time") else it for name, it in cells.items()})
    return release.write()


@pytest.fixture(scope="module", params=[3, 4], ids=["III", "IV"])
def worlds(request, tmp_path_factory):
    rng, version = np.random.default_rng(request.param), request.param
    cuts, stays = rng.integers(4, HOURS - 10, STAYS), [draw(rng, version) for _ in range(STAYS)]
    others = [
        (with_another_future(rows, cut, rng, version), cut + 9, cut + 5 if rng.random() < 0.5 else None)
        for rows, cut in zip(stays, cuts, strict=True)
    ]
    folders = [tmp_path_factory.mktemp("world") for _ in range(2)]
    return cuts, written(folders[0], version, [(it, HOURS, None) for it in stays]), written(folders[1], version, others)


@pytest.mark.parametrize("recipe", ["sepsis", "potassium", "ventilation"])
def test_another_future_changes_no_state_and_no_eligibility(worlds, recipe, monkeypatch):
    # Random events leave some stays with no drip or ventilation, as whole tables would not.
    monkeypatch.setattr("titra.recipes.sources.completeness._FEWEST_TO_STOP", STAYS + 1)
    cuts, *folders = worlds
    first, second = (titra.build(recipe, folder, step="1 h") for folder in folders)
    columns = ["episode", "time", *first.provenance.timely]

    def part(built, *, early):
        hours = (built.table.time - START) / pd.Timedelta(hours=1)
        return built.table.loc[(hours <= cuts[built.table.patient - 1]) == early, columns].reset_index(drop=True)

    assert len(columns) > 12
    assert 5 <= part(first, early=True).episode.nunique() < first.table.episode.nunique()
    pd.testing.assert_frame_equal(part(first, early=True), part(second, early=True), check_exact=True)
    later = part(first, early=False).merge(part(second, early=False), on=["episode", "time"]).dropna(subset="mean_bp_x")
    assert (later.mean_bp_x != later.mean_bp_y).mean() > 0.5
