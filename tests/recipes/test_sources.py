"""MIMIC, MEDS and a user's own files, and what is said about bad input."""

import gzip
import io
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import titra
from mimic import Release, at, by_hour
from own import HEAD, INSULIN, TAIL, built, events, table, ward
from titra.recipes.sources import sieve

WARD = """step = "4 h"
[source]
patient = "mrn"
time = "taken"
stored = "filed"
name = "test"
value = "result"
unit = "units"
[stays]
file = "stays.csv"
patient = "mrn"
start = "admitted"
end = "left"
death = "died"
known = ["age"]
[concepts]
insulin = { kind = "amount", unit = "U" }
[state]
glucose = { codes = "GLU" }
age = "age"
[treatments]
action = "any(insulin)"
[outcome]
event = "death"
within = "2 days"
competing = "discharge"
"""


@pytest.mark.parametrize("form", ["european", "excel", "parquet", "frames", "split", "shuffled"])
def test_every_form_of_a_users_files_gives_the_same_table(tmp_path, form):
    clean, recipe = built(tmp_path, WARD, data := ward(tmp_path / "ward", 6)).table, WARD
    rows, stays = (pd.read_csv(data / name) for name in ("events.csv", "stays.csv"))
    (data / "events.csv").unlink()
    dates = {name: pd.to_datetime(rows[name]) for name in ("taken", "filed")}
    if form == "european":
        rows = rows.assign(**dates, result=rows.result * 1.0).rename(columns=str.upper)
        text = rows.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", index=False, lineterminator="\r\n")
        (data / "events.csv").write_text(f"Export of the ward\r\n{text}", encoding="utf-16")
        recipe = WARD.replace("[stays]", 'dates = "day first"\n[stays]')
    elif form == "excel":
        rows.assign(**dates).to_excel(data / "events.xlsx", index=False)
    elif form == "parquet":
        rows.assign(**dates).to_parquet(data / "events.parquet")
    elif form == "frames":
        data = {"events": rows.assign(**dates), "stays.csv": stays}
    elif form == "split":
        for name, part in rows.groupby("test"):
            part.to_csv(data / f"{name}.csv.gz", index=False)
    else:
        rows.assign(test=rows.test.str.lower() + " ").sample(frac=1, random_state=0).to_csv(data / "events.csv")
    pd.testing.assert_frame_equal(built(tmp_path, recipe, data).table, clean)


def test_times_may_be_numbers_from_each_stays_start(tmp_path):
    rows = pd.DataFrame(
        {"visit": [1, 1, 2, 2], "time": [30, 300, 60, 250], "name": ["glucose", "insulin"] * 2, "value": 90}
    )
    stays = pd.DataFrame({"visit": [1, 2], "patient": 7, "end": [480, None]})
    layout = '[source]\nstay = "visit"\nclock = "1 min"\n[stays]\nfile = "stays"\nstay = "visit"\n'
    found = built(tmp_path, f"{HEAD}{layout}{INSULIN}{TAIL}", {"rows": rows, "stays": stays}).table
    assert found[["time", "action", "terminal"]].to_numpy().tolist() == [[0, 0, 0], [240, 1, 1], [0, 0, 0], [240, 1, 0]]


def test_an_included_file_lets_a_shipped_recipe_read_other_data(tmp_path):
    rows = [(-24 * 365 * 50, "birth", None), (1, "K", 3.1), (8, "KCl", 20), (2, "CREA", 176.8)]
    (extra := tmp_path / "ours.toml").write_text(
        '[concepts]\npotassium = { codes = "K" }\npotassium_dose = { codes = "KCl" }\n'
        'creatinine = { codes = "CREA", unit = "umol/L" }'
    )
    with pytest.warns(titra.DataWarning, match="No valid event.*'magnesium'"):
        found = by_hour(titra.build("potassium", events(rows), include=extra).table)
    assert found.loc[7, ["potassium", "creatinine", "age", "action"]].tolist() == [
        3.1,
        pytest.approx(2, 1e-3),
        49,
        "replete",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("step =", "stepp ="), "unknown key 'stepp'. Did you mean 'step'"),
        (('"4 h"', "4"), "step must be a duration"),
        (("glucose = {}", "glucose = { last = '4 h' }"), r"state\.glucose has the unknown key 'last'.*'lasts'"),
        (("glucose = {}", 'x = "glucos"'), r"state\.x reads the unknown concept 'glucos'. Did you mean 'glucose'"),
        (("glucose = {}", 'x = { unit = "furlongs" }'), "unknown unit 'furlongs'"),
        (("glucose = {}", 'glucose = { unit = "mmHg" }'), "'mmHg', which titra cannot convert 'mg/dL' into"),
        (("glucose = {}", 'creatinine = { unit = "umol/L" }\nx = "sofa"'), "needs 'creatinine' in 'mg/dL'"),
        (("glucose = {}", 'x = "max(glucose)"'), r"how far max\(glucose\) looks back"),
        (("glucose = {}", "x = \"max(glucose, '1 h', '1 h')\""), "two durations"),
        (("glucose = {}", "x = \"any(death, '1 h')\""), "not known when the decision is made"),
        (("glucose = {}", 'x = "lead(glucose) OVER ()"'), "which a recipe cannot use"),
        (("glucose = {}", "x = \"(SELECT 1 FROM 'recipe.toml')\""), "no query in it"),
        (("glucose = {}", 'x = "y"\ny = "x"'), "worked out from itself"),
        (("glucose = {}", 'x = "insulin"'), "the amount 'insulin'. Use one of its summaries"),
        (("glucose = {}", 'x = "nonsense(glucose)"'), r"state\.x cannot be worked out"),
        (("glucose = {}", 'reward = "glucose"'), "'reward', which has a meaning of its own"),
        (('"any(insulin)"', '"glucose > 1"'), "reads only what came before"),
        (('"any(insulin)"', "\"any(insulin, '5 h')\""), "longer than the step"),
        (('"any(insulin)"', '"max(insulin)"'), r"treatments\.action has no value in some steps.*coalesce"),
        (('reward = "0"', 'event = "death"'), r"outcome\.within is missing"),
        (("[state]", '[cohort]\nOld = "age"\n[state]'), "must be a condition"),
        (("[state]", "[state"), "cannot be read as TOML"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(tmp_path, change, message):
    recipe = f"{HEAD}{INSULIN}[state]\nglucose = {{}}\n{TAIL}".replace(*change)
    with pytest.raises(titra.SettingError, match=message):
        built(tmp_path, recipe, events([(1, "glucose", 100)]))


@pytest.mark.parametrize(
    ("state", "rows", "message"),
    [
        ('x = { codes = "GLUC" }', [(1, "GLU", 5)], "No valid event within a stay matches 'x'. Did you mean 'GLU'"),
        ("x = {}", [(1, "x", 5, {"unit": "mg"}), (2, "x", 5, {"unit": "g"})], "'x' has records in mixed units.*'g'"),
        ("glucose = {}", [(1, "glucose", 5, {"unit": "mmHg"})], r"'glucose'.*cannot convert: 'mmHg' \(1\)"),
        ("glucose = {}", [(1, "glucose", 9, {"unit": "mmol/L"}), (2, "glucose", 9)], "mixed units.*no unit"),
        ('x = "propofol"', [(5, "propofol", 5, {"end": 4})], "column 'end', row 3.*is before its start"),
        ("glucose = {}", [(None, "glucose", 90)], "column 'time', row 3.*is no time"),
        ('[cohort]\nHigh = "glucose > 99"', [(1, "glucose", 90)], "cohort is empty, of 1 stays. 'High' removed 1"),
    ],
)
def test_bad_data_are_named(tmp_path, state, rows, message):
    with pytest.raises(titra.TableError, match=message):
        table(tmp_path, state, rows)


def test_what_is_left_out_gets_a_warning_that_travels_with_the_table(tmp_path):
    rows = [
        (1, "glucose", "Clotted"),
        (2, "glucose", 100),
        *((hour, "fio2", 0.4) for hour in (1, 2, 3)),
        (4, "fio2", 40),
    ]
    with pytest.warns(titra.DataWarning) as caught:
        found = built(tmp_path, f"{HEAD}{INSULIN}[state]\nglucose = {{}}\nfio2 = {{}}\n{TAIL}", events(rows))
    assert found.provenance.warnings == tuple(str(it.message) for it in caught)
    assert "1 values of 'glucose' are text" in str(caught[0].message)
    assert found.to_frame("concepts").set_index("concept").left_out["glucose"] == 1
    assert "3 of the 4 values of 'fio2' lie outside 20 to 100 %" in str(caught[1].message)


def test_a_result_beyond_a_tests_range_counts_as_its_limit(tmp_path):
    with pytest.warns(titra.DataWarning, match="2 values of 'glucose' are limits"):
        found = table(tmp_path, "glucose = {}", [(1, "glucose", 100), (5, "glucose", "<20"), (9, "glucose", ">= 600")])
    assert found.glucose[[4, 8, 12]].tolist() == [100, 20, 600]


@pytest.mark.parametrize("void", ["Not given", "HELD - low glucose", "Patient refused", "entered-in-error"])
def test_a_dose_that_was_not_given_never_counts_unless_the_recipe_says_so(tmp_path, void):
    rows = events([(5, "insulin", 4, {"status": void}), (9, "insulin", 4, {"status": "Given"})], hours=12)

    def actions(where):
        return built(tmp_path, f"{HEAD}[source]\n{where}\n{INSULIN}{TAIL}", rows).table.action.tolist()

    with pytest.raises(titra.TableError, match=f"column 'status', row 3: '{void}' would count.*where ="):
        actions("")
    assert actions('where = { Status = ["given", ""] }') == [True, False, True]
    assert actions('where = { status = "*" }') == [True, True, True]
    with pytest.raises(titra.TableError, match="no column 'state'"):
        actions('where = { state = "Given" }')


def test_an_event_whose_value_says_that_it_never_happened_needs_a_rule(tmp_path):
    rows, concept = (
        events([(5, "insulin", "Held"), (9, "insulin", "Given")], hours=12),
        '[concepts.insulin]\nkind = "event"\n',
    )
    with pytest.raises(titra.TableError, match="column 'value', row 3: 'Held' would count"):
        built(tmp_path, HEAD + concept + TAIL, rows)
    assert built(tmp_path, f'{HEAD}{concept}except = "held"\n{TAIL}', rows).table.action.tolist() == [True, False, True]


def test_a_treatment_that_never_occurs_and_ambiguous_dates_are_refused(tmp_path):
    rows = events([])
    with pytest.raises(titra.TableError, match=r"nothing of the treatment 'action'.*'insulin'"):
        built(tmp_path, HEAD + INSULIN + TAIL, rows[rows.name != "insulin"])
    with pytest.raises(titra.TableError, match="day or the month first"):
        built(tmp_path, HEAD + INSULIN + TAIL, rows.assign(time=["01/02/2024", "02/03/2024", "01/02/2024"]))


@pytest.fixture
def repleted(tmp_path):
    return Release(tmp_path / "mimic", 4).stay().lab(50971, 1, 3.2, valueuom="mEq/L").given(225166, 2, 3, amount=20)


@pytest.mark.filterwarnings("ignore:No valid event")
def test_faults_in_mimic_are_named_and_cost_only_their_rows(repleted):
    repleted.lab(50971, 2, 12, valueuom="mg/dL").given(221906, 9, 8, rate=0.1).given(221906, 1, 2, rate=0.1)
    (extra := repleted.folder.with_name("k.toml")).write_text(
        f'{HEAD}[state]\npotassium = {{}}\nx = "norepinephrine"\nurine = "sum(urine, \'4 h\')"\n{TAIL}'.replace(
            "insulin", "potassium_dose"
        )
    )
    with pytest.warns(titra.DataWarning) as caught:
        found = by_hour(titra.build(extra, repleted.write()).table)
    said = " ".join(str(it.message) for it in caught)
    assert "no table outputevents, so its records of 'urine'" in said
    assert "cannot convert: 'mg/dL' (1)" in said
    assert "1 records of 'norepinephrine' end before they start" in said
    assert (found.potassium[4], found.urine.isna().all()) == (3.2, True)


@pytest.mark.filterwarnings("ignore::titra.DataWarning")
def test_a_table_that_the_cohort_or_a_treatment_needs_is_named(repleted):
    with pytest.raises(titra.TableError, match=r"'potasium' names nothing in MIMIC\. Did you mean 'potassium'"):
        built(repleted.folder.parent, f"{HEAD}{INSULIN}[state]\npotasium = {{}}\n{TAIL}", repleted.write())
    (repleted.folder / "labevents.csv").unlink()
    with pytest.raises(titra.TableError, match=r"cohort is empty.*'potassium', for lack of the table 'labevents'"):
        titra.build("potassium", repleted.folder)
    (repleted.folder / "inputevents.csv").unlink()
    with pytest.raises(titra.TableError, match=r"no table inputevents.*'potassium_dose'"):
        titra.build("potassium", repleted.folder)


@pytest.mark.filterwarnings("ignore::titra.DataWarning")
def test_a_laboratory_table_that_was_cut_short_is_found(repleted):
    for _ in range(9):
        repleted.stay().given(225166, 2, 3, amount=20)
    with pytest.raises(titra.TableError, match=r"labevents\.csv has no row for 9 of the 10.*cut short"):
        titra.build("potassium", repleted.write())


@given(st.lists(st.tuples(st.integers(0, 9), st.text('a,"\n ', max_size=40)), min_size=1, max_size=30), st.booleans())
def test_the_sieve_finds_the_rows_that_a_parser_does(rows, windows):
    frame = pd.DataFrame(rows, columns=["item", "text"])[["text", "item"]]
    content = frame.to_csv(index=False, header=False, lineterminator="\r\n" if windows else "\n").encode().rstrip()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sieve, "BLOCK", 128)
        kept = b"".join(it.rows(it.whole_numbers(1) >= 5) for it in sieve.blocks(io.BytesIO(content), 2))
    found = pd.read_csv(io.BytesIO(b"text,item\n" + kept), dtype={"text": str}, keep_default_na=False)
    assert found.to_numpy().tolist() == frame[frame.item >= 5].to_numpy().tolist()


@pytest.mark.filterwarnings("ignore::titra.DataWarning")
def test_meds_pairs_a_bolus_apart_from_the_infusion_around_it(tmp_path):
    rows = [(0, "ICU_ADMISSION//MICU", None), (12, "ICU_DISCHARGE//MICU", None), (1, "INFUSION_START//222168", 30)]
    rows += [
        (2, "INFUSION_START//222168", None),
        (2 + 1 / 60, "INFUSION_END//222168", 20),
        (6, "INFUSION_END//222168", 700),
    ]
    shard = pd.DataFrame(rows, columns=["time", "code", "numeric_value"]).astype({"numeric_value": "float32"})
    (folder := tmp_path / "meds" / "data" / "train").mkdir(parents=True)
    shard.assign(subject_id=5, time=pd.to_datetime(shard.time.map(at))).to_parquet(folder / "0.parquet")
    found = built(tmp_path, HEAD + TAIL.replace("any(insulin)", "mean(propofol)"), tmp_path / "meds").table
    assert (found.action.tolist(), found.episode[0]) == ([22.5, 15, 0], "5-1")


def test_the_two_forms_of_mimic_iv_agree_wherever_they_hold_the_same_facts(real_data, tmp_path):
    meds = titra.build("potassium", real_data("mimic-iv-demo-meds"))
    # The MEDS copy does not say when anything was stored.
    folder = shutil.copytree(real_data("mimic-iv-demo"), tmp_path / "iv", copy_function=shutil.copyfile)
    for path in (folder / "hosp" / "labevents.csv.gz", folder / "icu" / "inputevents.csv.gz"):
        path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()).replace(b"storetime", b"unused", 1), 1))
    tables = titra.build("potassium", folder)
    ours, theirs = (
        it.table.drop(columns="episode").sort_values(["patient", "time"], ignore_index=True) for it in (tables, meds)
    )
    assert [it[1:] for it in tables.flow] == [it[1:] for it in meds.flow]
    assert len(ours) > 900
    pd.testing.assert_frame_equal(ours, theirs)


def test_the_commonest_codes_are_listed_with_their_concepts(repleted, tmp_path):
    found = titra.recipes.codes(repleted.lab(50971, 5, 3.4, valueuom="mEq/L").write(), like="POTASS")
    assert found[["table", "code", "unit", "rows", "concept"]].to_numpy().tolist() == [
        ["lab", "50971", "mEq/L", 2, "potassium"],
        ["input", "225166", "", 1, "potassium_dose"],
    ]
    (recipe := tmp_path / "start.toml").write_text(WARD[: WARD.index("[concepts]")])
    found = titra.recipes.codes(ward(tmp_path / "ward", 6), recipe=recipe)
    assert (found.code.tolist(), found.unit.tolist()) == (["GLU", "Insulin"], ["mg/dL", "units"])
    assert np.isclose(found.typical[1], 4)
