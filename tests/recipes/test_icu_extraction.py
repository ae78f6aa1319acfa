import gzip
import hashlib
import shutil

import numpy as np
import pandas as pd
import pytest

import titra
from mimic import Release, at
from titra import icu
from titra.icu.simulation import is_simulated

# The tiny releases lack most measurements.
pytestmark = pytest.mark.filterwarnings("ignore::titra.DataWarning")


@pytest.fixture(params=[3, 4], ids=["III", "IV"])
def either(request, tmp_path):
    return Release(tmp_path / "mimic", request.param)


@pytest.fixture
def three(tmp_path):
    return Release(tmp_path / "mimic")


def levels(table):
    return table.action.str[-1].astype(int)


def test_an_episode_runs_from_the_24th_hour_to_discharge(either):
    table = either.stay(ventilated=[(2, 40)]).table()
    assert (table.index[0], table.index[-1], len(table)) == (26, 59.833, 34 * 6)
    assert table.terminal.tolist() == [0] * (len(table) - 1) + [1]
    assert len(table.columns) == 13 + 11 + 6
    # The action comes before the state shows it.
    assert table.action[[39.667, 39.833]].tolist() == ["on_0", "off_0"]
    assert table.ventilated[[39.833, 40]].tolist() == [1, 0]
    assert either.table(step=60).index.tolist() == list(range(26, 60))


def test_the_flow_counts_what_each_rule_removed(either):
    either.stay().stay(hours=None).stay(dob="2133-01-01 00:00:00", anchor_age=17).stay(ventilated=[(0, 23)])
    either.stay(ventilated=[]).chart(226732, 1, "Nasal cannula").chart(467, 30, "Nasal Cannula")
    either.stay(died=50).stay(ventilated=[(0, 12), (30, 43)])
    assert [rule.removed for rule in either.extract().flow] == [0, 1, 1, 1, 1]
    paper = either.extract(protocol="paper")
    assert (paper.flow[-1], paper.stays.index.tolist()) == (("Alive at hospital discharge", 1, 2), [201, 207])
    assert either.extract().stays.group.tolist() == ["expert", "single", "multiple"]


def test_a_death_ends_the_episode_and_pays_less_than_any_continuation(either):
    cohort = either.stay(died=50).stay(died=60).extract()
    ends, steps = (cohort.table[cohort.table.terminal == it] for it in (1, 0))
    assert ends.time.astype(str).tolist() == [at(50 - 1 / 6), at(60 - 1 / 6)]
    assert steps.reward.max() <= 0
    assert ends.reward.max() < steps.reward.min() / (1 - cohort.design.step_discount)
    assert 0.3 < cohort.design.step_discount ** (72 * 6) < cohort.design.step_discount ** (48 * 6) < 0.6


def test_with_a_death_on_the_ward_neither_a_longer_stay_nor_an_earlier_death_pays(either):
    cohort = either.stay(60).stay(60, died=200).stay(100, died=200).stay(100, died=150).stay(100, died=90).extract()
    discount = cohort.design.step_discount
    returns = cohort.table.groupby("episode").reward.apply(lambda it: it @ discount ** np.arange(len(it)))
    assert (np.diff(returns) < 0).all()


def test_an_extubation_ends_a_procedure_that_was_left_open(tmp_path):
    four = Release(tmp_path, 4).stay(ventilated=[]).procedure(225792, 0, 60, storetime=at(0)).procedure(227194, 30)
    assert four.table().action[[29, 31, 59]].tolist() == ["on_0", "off_0", "off_0"]
    assert set(four.table(protocol="paper").action) == {"on_0"}
    assert set(four.chart(220339, 40, 5).table().action) == {"on_0"}


def test_the_code_of_standby_is_no_ventilation(either):
    assert not either.stay().chart(223849, 42, 30).table().ventilated.loc[41:].any()


def test_an_added_infusion_stops_and_what_is_absent_is_named(either, tmp_path):
    (items := tmp_path / "items.csv").write_text(
        "quantity,itemid,low,high\nfentanyl,225942,0,900\nlactate,50813,0,30\n"
    )
    either.stay().procedure(225942, 30, 34, "inputevents_mv", rate=50, rateuom="mcg/hour", storetime=at(30))
    with pytest.warns(titra.DataWarning, match="'lactate'"), pytest.warns(titra.DataWarning, match="'propofol'"):
        assert either.table(items=items).fentanyl[[31, 35]].tolist() == [50, 0]


def test_tables_copied_over_simulated_ones_are_not_simulated(tmp_path):
    titra.icu.simulate(tmp_path, 5)
    assert is_simulated(tmp_path)
    Release(tmp_path, 4).stay().write()
    assert not is_simulated(tmp_path)
    with pytest.raises(titra.SettingError, match="no simulated cohort"):
        titra.icu.simulate(tmp_path, 5)


def test_a_value_is_known_once_it_is_charted_and_stored(either):
    either.stay().chart(220045, 30, 90, stored=32).chart(220045, 35, 100, stored=34).chart(220045, 38, 110, None)
    either.chart(220045, 45, 120).chart(220045, 44, 60, stored=47)
    either.chart(220045, 24, 80).chart(220045, 52, 130).chart(220045, 52, 135, stored=54)
    rate = either.table().heart_rate.dropna()
    assert rate[rate.diff() != 0].to_dict() == {24: 80, 32: 90, 35: 100, 38.5: 110, 45: 120, 52: 130, 54: 135}
    assert either.table(lag=0).heart_rate[38] == 110


def test_the_ventilation_status_waits_for_its_record(either):
    either.stay(ventilated=[(0, 30)]).chart(220339, 44, 5, stored=46).chart(220339, 48, 5)
    table = either.procedure(225792, 44, 48).table()
    assert table.action[[43.667, 43.833]].tolist() == ["off_0", "on_0"]
    assert table.ventilated[[24, 30, 45.833, 46]].tolist() == [1, 0, 0, 1]


def test_the_papers_states_use_the_future_and_ours_do_not(three):
    three.stay()
    for hour in range(1, 60):
        three.chart(220045, hour, 80 if hour <= 30 else 140)
    assert three.table().heart_rate[30.5] == 80
    paper = three.table(protocol="paper")
    assert paper.index[0] == 0
    assert 95 < paper.heart_rate[30.5] < 125
    assert paper.heart_rate[[10, 50]].tolist() == pytest.approx([80, 140], abs=5)


@pytest.mark.parametrize("item", [190, 223835])
def test_fio2_is_a_percentage(three, item):
    three.stay()
    for hour, value in enumerate([0.4, 1000, 1, 40, 6], 30):
        three.chart(item, hour, value)
    assert three.table().fio2[[30, 31, 32, 33, 34]].tolist() == [40, 40, 100, 40, 40]


def test_ages(three, tmp_path):
    assert three.stay(dob="1850-03-01 00:00:00").stay().table().age.unique() == pytest.approx([91.4, 60], abs=0.11)
    assert Release(tmp_path / "iv", 4).stay(anchor_age=15, anchor_year=2140).table().age.unique().tolist() == [25]


def test_errors_and_absurd_values_are_dropped(three):
    three.stay().chart(211, 29, 80).chart(211, 30, 150, error=1).chart(211, 31, 0)
    three.chart(211, 32, 90, error=0).chart(211, 33, 95, warning=1)
    three.chart(780, 30, 4.0).chart(456, 30, -23).chart(52, 30, 801).chart(646, 30, 0).chart(763, 30, 0)
    table = three.chart(543, 30, 2222221.7).table()
    assert table.heart_rate[[30, 31, 32, 33]].tolist() == [80, 80, 90, 95]
    assert table[["ph", "mean_bp", "spo2", "weight", "plateau_pressure"]].isna().all(axis=None)


def test_the_weight_in_pounds_is_not_read_and_the_cuff_precedes_the_arterial_line(three):
    three.stay().chart(226531, 1, 154.3).chart(226512, 2, 70).chart(224639, 30, 80).chart(226531, 32, 154.3)
    table = three.chart(220052, 30, 70).chart(220181, 31, 80).chart(220052, 31, 75).table()
    assert table.weight[[24, 33]].tolist() == pytest.approx([70, 80], abs=0.05)
    assert table.mean_bp[[30, 31]].tolist() == [70, 80]


def test_rows_with_no_stay_or_a_year_off_are_dropped(three):
    three.stay().chart(646, -8760, 91).chart(646, 8760, 92).chart(646, 30, 93, icustay_id=None)
    assert three.table().spo2.isna().all()


def test_infusions(either):
    either.stay().infusion(25, 26, 20.04).infusion(26, 27, 20.6).infusion(27, 28, 40.1).infusion(28, 29, 41)
    either.infusion(30, 31, 30, statusdescription="Rewritten").infusion(32, 31, 30).infusion(33, 34, 30, rateuom="ml/h")
    either.infusion(35.49, 35.49 + 1 / 60, 250).infusion(36.49, 36.49 + 1 / 60, None)
    table = either.infusion(37, 39, 15).infusion(38, 39, 15).table()
    assert levels(table)[np.arange(24, 40) + 0.5].tolist() == [0, 1, 2, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 0]
    assert not levels(table).loc[29:36.7].any()
    assert levels(either.table(doses=(10, 20)))[[25.5, 26.5]].tolist() == [2, 3]


def test_carevue_rates_last_until_the_next_one_or_a_stop(three):
    three.stay()
    rows = [(25, 10, None), (27, 30, None), (28, None, None), (29, None, "D/C'd"), (31, 50, None), (32, 50, "Stopped")]
    for hour, rate, stopped in [*rows, (34, 10, None), (50, 0, None)]:
        three.add(
            "inputevents_cv", itemid=30131, charttime=at(hour), rate=rate, rateuom=rate and "mcgkgmin", stopped=stopped
        )
    assert levels(three.table())[np.arange(24, 36) + 0.5].tolist() == [0, 1, 1, 2, 2, 0, 0, 3, 0, 0, 1, 0]


def test_the_chart_rule(three):
    three.stay(hours=90, ventilated=[])
    for hour in [*range(0, 33, 8), 36, 50, 54, 58, 70, 72]:
        three.chart(720, hour, "Assist Control ")
    three.chart(467, 10, "None").chart(467, 16, "Nasal Cannula").chart(467, 20, "Bipap Mask")
    three.procedure(227194, 26, statusdescription="Rewritten").chart(640, 37, "Extubated").chart(640, 33, "OR Sent")
    three.chart(223849, 42, "Standby").chart(720, 44, "Other/Remarks").chart(467, 55, "Face Tent ")
    on = three.table(step=60).action.str.startswith("on")
    assert (on.index[on] + 1).tolist() == [*range(25, 37), *range(50, 54), 70, 71]


def test_a_death_on_the_ventilator_is_no_extubation(three):
    three.stay(died=35, ventilated=[])
    for hour in range(0, 33, 4):
        three.chart(506, hour, 5)
    assert set(three.table().action) == {"on_0"}


def test_a_break_in_charting_is_no_reintubation(tmp_path):
    four = Release(tmp_path, 4).stay(ventilated=[]).procedure(225792, -3, 30, storetime=at(0))
    four.procedure(225792, 30.2, 40)
    four.stay(ventilated=[]).procedure(225792, 0, 30).procedure(227194, 30).procedure(225792, 30.5, 40)
    cohort = four.stay(ventilated=[]).procedure(225794, 0, 50).extract()
    assert cohort.stays.group.to_dict() == {201: "expert", 202: "multiple"}
    assert str(cohort.table.time[0]) == at(21)


@pytest.mark.parametrize(
    ("quantity", "ids"),
    [
        ("heart_rate", [211, 220045]),
        ("respiration_rate", [615, 618, 220210, 224690]),
        ("spo2", [646, 220277]),
        ("mean_bp", [52, 443, 456, 6702, 220052, 220181, 225312]),
        ("fio2", [190, 3420, 3422, 223835]),
        ("peep", [505, 506, 686, 220339, 224700]),
        ("weight", [762, 763, 224639, 226512]),
    ],
)
def test_each_item_that_mimic_code_has_for_a_quantity_is_read(three, quantity, ids):
    three.stay()
    for hour, item in enumerate(ids, 25):
        three.chart(item, hour + 0.5, hour)
    hours = np.arange(len(ids)) + 25
    assert three.table()[quantity][hours + 0.5].tolist() == hours.tolist()


def test_the_mode_of_a_hamilton_ventilator_is_a_setting(either):
    either.stay().chart(229314, 42, "Standby").chart(229314, 43, "NIV-ST").chart(229314, 45, "APV (cmv)")
    assert either.table().ventilated[[42, 43, 45]].tolist() == [0, 0, 1]


@pytest.mark.parametrize("device", ["Vapomist", "TranstrachealCat"])
def test_the_rarer_oxygen_devices_end_ventilation(three, device):
    assert three.stay().chart(467, 30, device).table().ventilated[[29, 30]].tolist() == [1, 0]


def test_a_value_expires_and_its_age_is_known(either):
    either.stay().chart(220181, 30, 66, stored=31).chart(220181, 50, 102).chart(226512, 0, 70)
    table = either.chart(220181, 40, 90, stored=45).table()
    hours = [30.5, 31, 34, 34.167, 45, 50]
    np.testing.assert_array_equal(table.mean_bp[hours], [np.nan, 66, 66, np.nan, np.nan, 102])
    np.testing.assert_allclose(table.mean_bp_age[hours], [np.nan, 1, 4, 4.167, 5, 0], atol=1e-3)
    assert (table.peep[48], np.isnan(table.peep[48.167]), table.weight[59]) == (5, True, 70)
    # A pressure of 66 is at the edge of its range, and costs only until it expires.
    assert table.reward[33] < table.reward[35] == table.reward[29]


def test_a_user_sets_how_long_a_value_lasts(three, tmp_path):
    (items := tmp_path / "items.csv").write_text("quantity,itemid,lasts\nheart_rate,211,30\nspo2,1,\nheat,676,\n")
    table = three.stay().chart(646, 25, 95).chart(676, 25, 37).table(items=items)
    assert [table[name].last_valid_index() for name in ("heart_rate", "spo2", "heat")] == [30, 29, 49]
    for row, message in {"x,1,0,": "'lasts', row 2", "x,1,,mine": "'protocol', row 2", "ph_age,1,,": "ph_age"}.items():
        items.write_text(f"quantity,itemid,lasts,protocol\n{row}\n")
        with pytest.raises(titra.TableError, match=rf"items\.csv.*{message}"):
            three.table(items=items)


def test_the_papers_pressure_is_the_cuffs_and_its_state_has_no_ages(either):
    either.stay().chart(220181, 30, 70)
    for hour, item in enumerate([52, 6702, 220052, 225312], 31):
        either.chart(item, hour, 100)
    cohort = either.extract(protocol="paper")
    assert (set(cohort.table.mean_bp), len(cohort.features)) == ({70}, 13)
    assert either.table().mean_bp[31] == 100


@pytest.mark.parametrize("death", [50, 300])
def test_a_death_with_no_time_is_at_the_discharge_from_hospital(either, death):
    either.stay(died=death).stay(died=death)
    either.rows["admissions"][-1] |= {"deathtime": None, "dischtime": at(death)}
    timed, untimed = (rewards.tolist() for _, rewards in either.table().groupby("episode").reward)
    assert timed == untimed
    assert timed[-1] == pytest.approx(-702 * np.exp(-max(death - 60, 0) / 72), rel=0.01)


def in_carevue(release, rate=30):
    release.stay(ventilated=[])
    for hour in range(0, 41, 4):
        release.chart(506, hour, 5)
    return release.add("inputevents_cv", itemid=30131, charttime=at(30), rate=rate, rateuom="mcgkgmin")


def test_a_part_of_mimic_iii_needs_only_the_tables_of_its_own_system(three, tmp_path):
    whole = in_carevue(three).extract().table
    for path in three.folder.glob("*_mv.csv"):
        path.unlink()
    pd.testing.assert_frame_equal(icu.extract(three.folder).table, whole)
    (three.folder / "inputevents_cv.csv").unlink()
    with pytest.raises(titra.TableError, match="no table inputevents_cv"):
        icu.extract(three.folder)
    folder = Release(tmp_path / "metavision").stay().write()
    (folder / "inputevents_cv.csv").unlink()
    assert len(icu.extract(folder).stays) == 1


@pytest.mark.parametrize("name", ["inputevents", "procedureevents"])
def test_a_missing_part_of_the_treatments_is_found_from_the_charts(either, name):
    for _ in range(12):
        either.stay().infusion(25, 30, 30)
    rows = either.rows[f"{name}_mv"]
    del rows[-len(rows) // 12 :]
    with pytest.warns(titra.DataWarning, match=rf"{name}(_mv)?\.csv has no row for 1 of the 12"):
        either.extract()
    for left in (len(rows) // 2, 0):
        del rows[left:]
        with pytest.raises(titra.TableError, match=rf"{name}(_mv)?\.csv has no row .* cut short"):
            either.extract()


def test_a_missing_kind_of_row_is_found_though_every_stay_has_rows(three, tmp_path):
    four = Release(tmp_path / "iv", 4)
    for _ in range(8):
        in_carevue(three, rate=None)
        four.stay().infusion(25, 30, 30)
    with pytest.raises(titra.TableError, match=r"inputevents_cv\.csv has no infusion rate for 8 of the 8"):
        three.extract()
    four.rows["procedureevents_mv"].sort(key=lambda row: -row["itemid"])
    del four.rows["procedureevents_mv"][-4:]
    with pytest.raises(titra.TableError, match=r"procedureevents\.csv has no ventilation for 4 of the 8"):
        four.extract()


def test_charts_that_lost_their_rows_of_text_get_a_warning(three):
    three.stay().chart(223849, 1, "CMV").stay()
    with pytest.warns(titra.DataWarning, match=r"chartevents\.csv has no ventilator mode for 1 of the 2"):
        three.extract()


def test_checksums_vouch_for_a_table_or_find_one_lost_row(either):
    for _ in range(8):
        either.stay()
    folder = either.infusion(25, 30, 30).infusion(30, 35, 10).write()
    (path,) = (it for it in folder.glob("inputevents*") if "_cv" not in it.name)
    (folder / "icu").mkdir()
    path = path.rename(folder / "icu" / path.name)
    (folder / "SHA256SUMS.txt").write_text(f"{hashlib.sha256(path.read_bytes()).hexdigest()} icu/{path.name}\n")
    assert len(icu.extract(folder).stays) == 8
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(titra.TableError, match=rf"{path.name} does not match its checksum"):
        icu.extract(folder.parent)


def test_a_user_extends_the_items(three, tmp_path):
    items = tmp_path / "items.csv"
    items.write_text("Quantity;ItemID;low;high;scale\nTemperature;676 223762;30;43;\nheart_rate;220045;1;200;2\n")
    table = three.stay().chart(220045, 30, 80).chart(676, 30, 37.5).chart(676, 31, 99).table(items=items)
    assert (table.temperature[31], table.heart_rate[31]) == (37.5, 160)
    for row in ("reward,1,", "x,one,", "x,1,(", "x');--,1,", "Total,451302,", "x,225 668,"):
        items.write_text(f"quantity,itemid,text\n{row}\n")
        with pytest.raises(titra.TableError, match=r"items.csv, column .*, row 2"):
            three.table(items=items)


@pytest.mark.parametrize("form", ["released", "parquet", "windows", "resaved"])
def test_every_form_of_the_files_gives_the_same_table(either, tmp_path, form):
    clean = either.stay().infusion(25, 30, 30).stay(died=50).chart(646, 30, 93, None).extract().table
    folder = tmp_path / "it's [a] copy=1"
    (folder / "icu").mkdir(parents=True)
    for name, frame in either.frames().items():
        if form == "released":
            text = frame.rename(columns=str.upper).to_csv(index=False, quoting=2).encode()
            (folder / f"{name.upper()}.csv.gz").write_bytes(gzip.compress(text))
        elif form == "parquet":
            dates = {it: pd.to_datetime(frame[it]) for it in frame if it.endswith("time")}
            frame.assign(**dates).to_parquet(folder / "icu" / f"{name}.parquet")
        elif form == "windows":
            frame.to_csv(folder / f"{name}.CSV", index=False, encoding="utf-8-sig", lineterminator="\r\n")
        else:
            ids = {it: float for it in frame if it.endswith("id")}
            frame.astype(ids).iloc[::-1, ::-1].to_csv(folder / f"{name}.csv", na_rep="NA")
    pd.testing.assert_frame_equal(icu.extract(folder).table, clean)


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
def test_the_saved_table_is_one_that_titra_reads(either, tmp_path, ending):
    cohort = either.stay().infusion(25, 30, 30).stay(died=50).extract()
    cohort.save(tmp_path / f"table{ending}")
    data = titra.read(tmp_path / f"table{ending}")
    assert (data.actions, data.state.shape[1], data.ended.all()) == (("off_0", "on_0", "on_2"), 24, True)
    np.testing.assert_allclose(data.reward, cohort.table.reward, rtol=1e-6)


@pytest.mark.parametrize("name", ["chartevents", "icustays", "procedureevents_mv"])
@pytest.mark.parametrize("damage", ["missing", "empty", "csv", "gz", "parquet", "semicolons", "dates"])
def test_a_damaged_table_is_named(three, name, damage):
    path = three.stay().stay().write() / f"{name}.csv"
    whole = path.read_bytes()
    path.unlink()
    ending, content = {
        "missing": (".txt", whole),
        "empty": (".csv", b""),
        "csv": (".csv", whole[:-35]),
        "gz": (".csv.gz", gzip.compress(whole)[:-12]),
        "parquet": (".parquet", three.frames()[name].to_parquet()[:-20]),
        "semicolons": (".csv", whole.replace(b",", b";")),
        "dates": (".csv", whole.replace(b"2150-03-0", b"March ")),
    }[damage]
    path.with_suffix(ending).write_bytes(content)
    with pytest.raises(titra.TableError, match=name):
        icu.extract(three.folder)


@pytest.mark.parametrize("name", ["chartevents", "icustays", "admissions", "patients"])
def test_a_table_cut_at_the_end_of_a_line_is_named(three, name):
    for _ in range(12):
        three.stay()
    del three.rows[name][len(three.rows[name]) // 2 :]
    with pytest.raises(titra.TableError, match=rf"{name}\.csv .* cut short"):
        three.extract()


def test_an_empty_cohort_says_which_rule_emptied_it(either):
    with pytest.raises(titra.TableError, match=r"cohort is empty.*for 24 hours.* removed 1"):
        either.stay(ventilated=[(0, 10)]).extract()


def test_two_releases_in_one_folder_are_refused(three, tmp_path):
    shutil.copytree(three.stay().write(), tmp_path / "other")
    with pytest.raises(titra.TableError, match="icustays twice"):
        icu.extract(tmp_path)


def test_the_demos_give_the_known_cohorts(real_data):
    three, four = (
        icu.extract(real_data(f"mimic-{it}-demo"), icu.Design(protocol="paper", step=720)) for it in ("iii", "iv")
    )
    # Fourteen stays of MIMIC-III pass the other rules, and one of them is the patient aged 17.
    assert (len(three.stays), three.flow[2].removed) == (13, 1)
    assert ([rule.left for rule in four.flow[-3:]], four.stays.patient.nunique()) == ([60, 35, 25], 21)


@pytest.mark.parametrize("name", ["mimic-iii-demo", "mimic-iv-demo"])
@pytest.mark.filterwarnings("error::titra.DataWarning")
def test_the_demos_seem_whole_and_no_pressure_is_stale(real_data, name):
    table = icu.extract(real_data(name)).table
    assert table.mean_bp_age[table.mean_bp.notna()].max() <= 4
    assert table.mean_bp.notna().groupby(table.episode).mean().median() > 0.95
