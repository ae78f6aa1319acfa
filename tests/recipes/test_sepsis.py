"""SOFA and the onset of sepsis: stays that are worked by hand, and the demo against mimic-code's definitions."""

from pathlib import Path

import duckdb
import pandas as pd
import pytest

import titra
from mimic import Release, at, by_hour
from titra.recipes.recipe import SHIPPED

pytestmark = pytest.mark.filterwarnings("ignore::titra.DataWarning")

ORGANS = "respiration", "coagulation", "liver", "circulation", "brain", "kidneys"
SCORES = "\n".join(f'{organ} = "sofa_{organ}"' for organ in ORGANS)
EVERY_HOUR = (
    f'step = "1 h"\n[state]\nsofa = "sofa"\n{SCORES}\n[treatments]\naction = "any(iv_fluid)"\n[outcome]\nreward = "0"'
)


def stay(release, hours=120):
    return (
        release.stay(hours, ventilated=()).given(225158, 0, 1, amount=100, rate=100).lab(50983, 0, 140).procedure(1, 0)
    )


def scores(release, folder):
    (recipe := folder / "sofa.toml").write_text(EVERY_HOUR)
    return by_hour(titra.build(recipe, release.write()).table)


def test_sofa_by_hand(tmp_path):
    one = stay(Release(tmp_path / "mimic"))
    # 150 without a ventilator scores 2, and 90 with one scores 4. A gas with no FiO2 in four hours scores nothing.
    one.chart(223835, 1, 60).chart(220224, 2, 90).chart(220339, 9, 8).chart(223835, 9, 100).chart(220224, 10, 90)
    one.chart(220224, 40, 50).lab(51265, -3, 149).lab(51265, 5, 19, stored=8).lab(50885, 3, 1.2).lab(50885, 30, 6)
    one.chart(220052, 1, 69).given(221662, 4, 5, rate=5).given(221906, 6, 7, rate=0.1).given(221906, 6.5, 7, rate=0.01)
    one.chart(220739, 2, 3).chart(223900, 2, 4).chart(223901, 2, 6).chart(223901, 4, 2)
    one.add("chartevents", itemid=223900, charttime=at(9), storetime=at(9), value="No Response-ETT", valuenum=1)
    one.chart(223901, 9, 1).lab(50912, 1, 2)
    for hour in range(1, 60):
        one.add("outputevents", itemid=226559, charttime=at(hour), storetime=at(hour), value=20 if hour < 30 else 5)
    found = scores(one, tmp_path)[["sofa", *ORGANS]]
    assert found.loc[0].tolist() == [1, 0, 1, 0, 0, 0, 0]
    assert found.loc[3].tolist() == [8, 2, 1, 1, 1, 1, 2]
    assert found.loc[7].tolist() == [13, 2, 1, 1, 4, 3, 2]
    assert found.circulation[[5, 6]].tolist() == [2, 2]
    assert found.loc[10].tolist() == [18, 4, 4, 1, 4, 3, 2]
    assert found.loc[41].tolist() == [6, 0, 0, 3, 0, 0, 3]
    # 480 mL in a day scores 3 once a day has been charted, and 195 mL scores 4.
    assert found.kidneys[[24, 25, 47, 48]].tolist() == [2, 3, 3, 4]
    assert found.brain[[27, 28]].tolist() == [3, 0]


def test_the_onset_by_hand(tmp_path):
    release = Release(tmp_path / "mimic")

    def patient(culture, antibiotic, sick, **order):
        stay(release, 200).add("microbiologyevents", charttime=at(culture), spec_type_desc="URINE")
        release.add("prescriptions", **{"starttime": at(antibiotic), "drug": "Vancomycin", "route": "IV"} | order)
        release.lab(50912, sick, 2.5).add("outputevents", itemid=226559, charttime=at(0), value=900)

    patient(10, 20, sick=1)  # Known half an hour after the antibiotic.
    patient(10, 82, sick=1)
    patient(10, 83, sick=1)  # Over 72 hours after the culture.
    patient(34, 10, sick=1)
    patient(35, 10, sick=1)  # Over 24 hours before it.
    patient(10, 12, sick=34)  # SOFA comes last.
    patient(10, 12, sick=35)  # Over 24 hours after the suspicion.
    patient(72, 73, sick=1)  # SOFA was 2 until hour 24, which is 48 before.
    patient(73, 74, sick=1)
    patient(10, 20, sick=1, route="OU")
    patient(10, None, sick=1, startdate=at(24))  # A date alone is known when the day is over.
    built = titra.build("sepsis", release.given(221906, 150, 151, rate=0.1).write())
    entries = by_hour(built.table).reset_index().groupby("patient")["index"].min()
    assert entries.to_dict() == {1: 21, 2: 83, 4: 35, 6: 34, 8: 74, 11: 48}
    assert [rule.removed for rule in built.flow[-2:]] == [3, 2]


def test_doses_by_hand(tmp_path):
    release = stay(Release(tmp_path / "mimic"), 12).lab(50912, -2, 3).given(225798, -1, -0.9, amount=1)
    release.add("microbiologyevents", charttime=at(-2), spec_type_desc="BLOOD").chart(226512, -1, 50)
    release.given(225828, 3, 5, amount=1, amountuom="L").given(221906, 1, 6, rate=0.1).given(221749, 2, 3, rate=2)
    release.given(222315, 5, 7, rate=2.4, rateuom="units/hour").given(
        221906, 9, 10, rate=9, statusdescription="Rewritten"
    )
    release.add("inputevents_cv", itemid=30047, charttime=at(10), rate=4, rateuom="mcgmin")
    release.add("inputevents_cv", itemid=30018, charttime=at(8.5), amount=80)
    found = titra.build("sepsis", release.write()).table
    assert found.fluid.tolist() == [600, 540, 40]
    assert found.vasopressor.tolist() == [0.3, 0.2, 0.08]


@pytest.fixture(scope="module")
def demo():
    """The tables in DuckDB, for queries that share nothing with titra's."""
    if not (folder := Path(__file__).parents[3] / "shared/data/mimic-iii-demo").exists():
        pytest.skip(f"real data not found: {folder}")
    database = duckdb.connect(config={"threads": 1})
    for name in ["ICUSTAYS", "LABEVENTS", "MICROBIOLOGYEVENTS", "PRESCRIPTIONS"]:
        database.execute(f"CREATE TABLE {name} AS FROM read_csv('{folder / name}.csv.gz', sample_size = -1)")
    return folder, database


def test_the_demos_sofa_is_that_of_the_definitions_on_what_had_been_stored(demo, tmp_path):
    folder, database = demo
    (recipe := tmp_path / "sofa.toml").write_text(EVERY_HOUR.replace('"1 h"', '"6 h"'))
    database.register("ours", titra.build(recipe, folder).table)
    database.execute(
        f"""CREATE OR REPLACE TABLE charts AS SELECT icustay_id::INT AS episode, itemid::INT AS itemid, value,
                valuenum::DOUBLE AS number, charttime::TIMESTAMP AS taken,
                greatest(taken, coalesce(storetime::TIMESTAMP, taken + INTERVAL 30 MINUTE)) AS known
            FROM read_csv('{folder}/CHARTEVENTS.csv.gz', all_varchar = true, quote = '"')
            WHERE error IS DISTINCT FROM '1'
                AND itemid::INT IN (184, 454, 723, 220739, 223900, 223901,
                    456, 52, 6702, 443, 220052, 220181, 225312)"""
    )
    day = "> time - INTERVAL 24 HOUR"
    found = database.sql(
        f"""WITH labs AS (
                SELECT episode, time, min(valuenum) FILTER (itemid = 51265) AS platelets,
                    max(valuenum) FILTER (itemid = 50885) AS bilirubin,
                    max(valuenum) FILTER (itemid = 50912) AS creatinine
                FROM ours JOIN labevents ON subject_id = patient AND itemid IN (51265, 50885, 50912) AND charttime {day}
                    AND charttime + INTERVAL 90 MINUTE <= time GROUP BY ALL
            ), pressures AS (
                SELECT episode, time, min(number) AS pressure FROM ours JOIN charts USING (episode)
                WHERE taken {day} AND known <= time AND number BETWEEN 1 AND 299
                    AND itemid IN (456, 52, 6702, 443, 220052, 220181, 225312) GROUP BY ALL
            ), parts AS (
                SELECT episode, time, taken, max(number) FILTER (itemid IN (184, 220739)) AS eyes,
                    max(number) FILTER (itemid IN (454, 223901)) AS motor,
                    max(if(value SIMILAR TO '.*(ET/Trach|ETT)', 0, number)) FILTER (itemid IN (723, 223900)) AS verbal
                FROM ours JOIN charts USING (episode)
                WHERE taken {day} AND known <= time
                    AND itemid IN (184, 454, 723, 220739, 223900, 223901) GROUP BY ALL
            ), comas AS (
                SELECT episode, time, min(if(verbal = 0, 15, eyes + motor + verbal)) AS gcs,
                    bool_and(eyes + motor + verbal IS NOT NULL) AS whole FROM parts GROUP BY ALL
            )
            FROM ours LEFT JOIN labs USING (episode, time) LEFT JOIN pressures USING (episode, time)
                LEFT JOIN comas USING (episode, time)"""
    ).df()

    def points(values, *edges):
        return sum((values >= it) if edges[0] < edges[1] else (values < it) for it in edges)

    assert len(found) > 2_000
    assert (found.coagulation == points(found.platelets, 150, 100, 50, 20)).all()
    assert (found.liver == points(found.bilirubin, 1.2, 2, 6, 12)).all()
    assert (found.brain == points(found.gcs, 15, 13, 10, 6))[found.whole.fillna(True).astype(bool)].all()
    # Drugs and urine can only raise these two.
    assert (found.circulation == (found.pressure < 70))[found.circulation < 2].all()
    assert (found.kidneys == points(found.creatinine, 1.2, 2, 3.5, 5))[found.kidneys < 3].mean() > 0.995


def test_the_demos_suspicion_is_that_of_the_definition(demo, tmp_path):
    """By prescriptions alone, as in mimic-code. A pair counts in a stay if it was on record by its end."""
    folder, database = demo
    drugs = "cillin|cef|cephal|penem|floxacin|cycline|mycin|micin|linezolid|metronidazole|sulfameth|rifampin|nitrofur"
    text = (
        SHIPPED["sepsis"]
        .read_text()
        .replace("[concepts]", f'[concepts]\nantibiotic = {{ prescription = ".*({drugs}).*" }}')
    )
    (recipe := tmp_path / "suspicion.toml").write_text(text.replace("any(sepsis, '5 days')", "true"))
    ours = titra.build(recipe, folder).table.groupby("episode").time.min()
    theirs = database.sql(
        f"""WITH pairs AS (
                SELECT subject_id, coalesce(charttime, chartdate) AS taken, startdate, least(taken, startdate) AS onset,
                    greatest(coalesce(charttime + INTERVAL 30 MINUTE, chartdate + INTERVAL 1 DAY),
                             startdate + INTERVAL 1 DAY) AS known
                FROM microbiologyevents JOIN prescriptions USING (subject_id)
                WHERE regexp_matches(drug, '(?i){drugs}') AND drug_type != 'BASE'
                    AND startdate BETWEEN taken - INTERVAL 24 HOUR AND taken + INTERVAL 72 HOUR
            ), hourly AS (
                SELECT icustay_id, subject_id, unnest(range(intime, outtime, INTERVAL 1 HOUR)) AS time FROM icustays
            )
            SELECT icustay_id AS episode, min(time) AS time FROM hourly JOIN pairs USING (subject_id)
            WHERE known <= time AND onset > time - INTERVAL 5 DAY GROUP BY 1"""
    ).df()
    theirs = theirs.set_index("episode").time
    # The others were under 18, or had died before their recorded discharge.
    assert len(ours) > 70 > 4 > len(theirs) - len(ours)
    pd.testing.assert_series_equal(ours, theirs[ours.index], check_dtype=False, check_index_type=False)
