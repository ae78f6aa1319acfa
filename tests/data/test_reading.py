import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import titra
from tables import probabilities, sign_task, steps
from titra.cli import main
from titra.data import delimited
from titra.data.files import load_table, write_table

CLEAN = """\
patient,episode,time,weight,ward,action,reward,terminal
p1,1,0,70.5,Gériatrie,none,0,0
p1,1,1,,Gériatrie,low,1,1
p1,2,0,1071.25,None,low,0,0
p2,10,0,55,,none,-0.5,1
"""


def read_text(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return titra.read(tmp_path / "t.csv", **options)


def test_the_table_is_understood(tmp_path):
    data = read_text(tmp_path, CLEAN)
    assert data.actions == ("low", "none")
    assert data.action.tolist() == [1, 0, 0, 1]
    assert data.offsets.tolist() == [0, 2, 3, 4]
    assert data.ended.tolist() == [True, False, True]
    assert data.patient.tolist() == [0, 0, 1]
    np.testing.assert_array_equal(data.state.weight, [70.5, np.nan, 1071.25, 55])
    assert list(data.state.ward.cat.categories) == ["Gériatrie", "None"]
    assert data.default_discount == 1


SAVED_AS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "title": lambda text: "Export of 3 May, ward 2\n\n" + text,
    "empty rows": lambda text: text.replace("\np2", "\n,,,,,,,\n\np2") + "\n  \n",
    "spaces": lambda text: text.replace(",", " , "),
    "upper-case roles": lambda text: text.replace("episode,time", "EPISODE,Time"),
    "NA": lambda text: text.replace(",,", ",NA,"),
    "TRUE": lambda text: text.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
    "thousands": lambda text: text.replace("1071.25", '"1,071.25"'),
    "row index": lambda text: "".join(f"{n or ''},{line}\n" for n, line in enumerate(text.splitlines())),
    "NULs after a text": lambda text: text.replace("low,1", "low \0\0,1"),
    "no last line end": str.strip,
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "a wrapped name": lambda text: text.replace("weight", '"weight\n"'),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, form, monkeypatch):
    clean = read_text(tmp_path, CLEAN).digest
    assert read_text(tmp_path, SAVED_AS[form](CLEAN)).digest == clean
    monkeypatch.setattr(delimited, "BLOCK", 1)
    assert read_text(tmp_path, SAVED_AS[form](CLEAN)).digest == clean


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_windows_encodings(tmp_path, encoding):
    assert read_text(tmp_path, CLEAN, encoding).digest == read_text(tmp_path, CLEAN).digest


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("label", ["≤20", "SpO₂", "5 µg→", "Łódź", "доза", "多巴胺", "منخفض"])
def test_unicode_is_read_as_unicode(tmp_path, encoding, label):
    text = steps([3] * 30, actions=(">20", label)).round(3).to_csv(index=False)
    assert set(read_text(tmp_path, text, encoding).actions) == {">20", label}


def test_bytes_that_are_no_text_are_refused(tmp_path):
    with pytest.raises(titra.TableError, match=r"t\.csv is not text in UTF-8"):
        read_text(tmp_path, CLEAN.replace("Gériatrie", "病棟、東"), "shift_jis")


def test_output_in_a_code_page_that_lacks_a_character(tmp_path, monkeypatch):
    steps([3] * 30).rename(columns={"x": "SpO₂ é"}).to_csv(tmp_path / "t.csv", index=False)
    with (tmp_path / "out").open("w", encoding="cp1252") as out, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", out)
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["check", str(tmp_path / "t.csv")])
    assert "SpO\\u2082 é" in (tmp_path / "out").read_text("cp1252")


def test_every_container_gives_the_same_data(tmp_path):
    frame = sign_task(20).round(6).assign(ward=lambda it: np.where(it.x > 1, None, "icu"))
    sources = [pl.from_pandas(frame), frame.set_index(["episode", "time"]), frame[frame.columns[::-1]]]
    for name in ("t.csv", "t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.zip"):
        frame.to_csv(tmp_path / name)
    (tmp_path / "t.csv.zst").write_bytes(pa.compress(frame.to_csv().encode(), "zstd", asbytes=True))
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", startrow=2)
    assert {titra.read(it).digest for it in [*sources, *tmp_path.iterdir()]} == {titra.read(frame).digest}


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst", "zip"])
@pytest.mark.parametrize("damage", [lambda it: it[: len(it) // 2], lambda it: it[:60] + bytes(40) + it[100:]])
def test_a_damaged_archive_is_refused_by_name(ending, damage, tmp_path):
    frame, path = sign_task(200), tmp_path / f"t.csv.{ending}"
    if ending == "zst":
        path.write_bytes(pa.compress(frame.to_csv().encode(), "zstd", asbytes=True))
    else:
        frame.to_csv(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(titra.TableError, match=path.name):
        titra.read(path)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=12), st.integers(0, 1000))
def test_shuffled_rows_give_the_sorted_result(lengths, seed):
    frame = steps(lengths, seed, ended=np.arange(len(lengths)) % 2 == 0)
    data = titra.read(frame.sample(frac=1, random_state=seed))
    assert data.lengths.tolist() == lengths
    np.testing.assert_array_equal(data.state.x, frame.x)
    assert data.digest == titra.read(frame).digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("70.5", "inf", "column 'weight', row 2: 'inf' is not a finite number"),
        ("55", "heavy", "column 'weight', row 5: 'heavy' is not a number"),
        ("low,1,1", "low,,1", "column 'reward', row 3: an empty cell"),
        ("p1,1,1,", "p1,1,0,", "column 'time', row 3: '0' repeats the time of row 2 in episode '1'"),
        ("none,0,0", "none,0,1", "column 'terminal', row 2: '1' ends the episode"),
        ("none,0,0", "none,0,2", "column 'terminal', row 2: '2' is neither"),
        ("none,0,0", ",0,0", "column 'action', row 2"),
        ("none,0,0", "None,0,0", "another spelling"),
        ("p1,1,1,", "p3,1,1,", "column 'patient', row 3: 'p3' is a second patient"),
        ("-0.5,1\n", "-0", "row 5: 7 cells where the header has 8"),
        ("weight,ward", "weight,Weight", "two columns are named"),
        ("episode", "stay", "no column 'episode'.*--episode.*'stay'"),
        ("terminal", "done", "--ends outcome"),
    ],
)
@pytest.mark.parametrize("block", [1, delimited.BLOCK])
def test_bad_input_is_pointed_at(tmp_path, old, new, message, block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", block)
    with pytest.raises(titra.TableError, match=f"t.csv.*{message}"):
        read_text(tmp_path, CLEAN.replace(old, new))


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_truncated_archive_is_an_error_and_not_a_small_table(tmp_path, ending, module):
    (tmp_path / f"t.csv.{ending}").write_bytes(module.compress(sign_task().to_csv().encode())[:-200])
    with pytest.raises(titra.TableError, match="cut short"):
        titra.read(tmp_path / f"t.csv.{ending}")


@given(st.integers(0, len(CLEAN)), st.integers(0, 20), st.binary(max_size=6))
def test_a_damaged_file_gives_data_or_a_clear_error(tmp_path_factory, at, cut, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(CLEAN.encode()[:at] + junk + CLEAN.encode()[at + cut :])
    try:
        assert 1 <= len(titra.read(path)) <= 4
    except titra.TableError as error:
        assert "damaged.csv" in str(error)


def test_a_comma_that_could_be_either_is_refused(tmp_path):
    with pytest.raises(titra.TableError, match=r"row 2.*decimal comma or a thousands"):
        read_text(tmp_path, 'episode,time,x,action,reward,terminal\n1,0,"1,250",a,0,1\n')


@pytest.mark.parametrize(
    "times",
    [
        ("2024-01-31 23:00", "2024-02-01T01:00:00"),
        ("31/01/2024 23:00", "01/02/2024 01:00"),
        ("1/31/24 11:00 PM", "2/1/24 1:00 AM"),
        ("31 Jan 2024", "1 Feb 2024"),
        ("01.02.2024 09:00", "01.02.2024 10:00"),
        ("2024-10-27T02:30+02:00", "2024-10-27T02:10+01:00"),
        ("9", "10"),
    ],
)
def test_times_order_the_rows(times):
    frame = steps([2]).assign(time=times, x=[1, 2])[::-1]
    assert titra.read(frame).state.x.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("times", "message"), [(("01/02/2024", "02/01/2024"), "day first"), (("23:00", "01:00"), "not a time")]
)
def test_times_that_could_be_misordered_are_refused(times, message):
    with pytest.raises(titra.TableError, match=message):
        titra.read(steps([2]).assign(time=times))


def test_identifiers_keep_their_leading_zeros():
    assert titra.read(steps([1, 1]).assign(episode=["07", "7"])).episodes == 2


def test_columns_can_be_mapped_and_narrowed():
    frame = steps([2, 3]).rename(columns={"episode": "Stay ID"}).drop(columns="terminal").assign(y=1, z=2)
    data = titra.read(frame, episode="stay_id", ends="cutoff", ignore=["y"], categories="z")
    assert list(data.state) == ["x", "z"]
    assert data.state.z.dtype == "category"
    assert not data.ended.any()
    assert list(titra.read(frame, episode="stay id", ends="outcome", state="y,z").state) == ["y", "z"]
    with pytest.raises(titra.SettingError, match="not known before"):
        titra.read(frame, episode="stay id", ends="outcome", state=["reward"])


def test_the_default_discount_follows_the_rewards():
    assert titra.read(sign_task(5)).discount() == 0.99
    assert titra.read(steps([2, 3]).assign(reward=lambda it: it.terminal)).discount() == 1
    with pytest.raises(titra.SettingError, match="needs episodes that end"):
        titra.read(steps([2, 3], ended=False)).discount(1)


def test_the_step_joins_the_state_only_in_a_staged_trial():
    assert titra.read(steps([2, 2])).staged
    assert titra.read(steps([3, 3, 3, 1, 2], ended=[True] * 4 + [False])).staged
    assert not titra.read(steps([2, 2], ended=False)).staged
    assert not titra.read(steps([2, 3])).staged


def test_doses_on_a_bins_edge_agree_with_their_label():
    doses = [0, 1e-9, 0.3, 0.1 + 0.2, float(np.float32(0.3)), 0.3001, 20, 20.001]
    data = titra.read(steps([8]).assign(action=doses), bins=[0, 0.3, 20])
    assert data.actions == ("<=0", "(0, 0.3]", "(0.3, 20]", ">20")
    assert data.action.tolist() == [0, 1, 1, 1, 1, 2, 2, 3]


def test_a_continuous_dose_is_told_how_to_bin():
    with pytest.raises(titra.TableError, match="--bins"):
        titra.read(steps([300]).assign(action=lambda it: it.x))


def test_a_logged_action_cannot_be_impossible():
    with pytest.raises(titra.TableError, match="'allowed_b', row 1"):
        titra.read(steps([2]).assign(action=["a", "b"], allowed_b=0))


def test_a_split_keeps_each_patient_whole():
    data = titra.read(steps([2] * 60).assign(patient=lambda it: it.episode % 20, x=lambda it: it.episode % 20))
    train, test = data.split(0.3, seed=1)
    assert (train.patients, test.patients, len(train) + len(test)) == (14, 6, 120)
    assert not set(train.state.x) & set(test.state.x)


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    labels = ["=1+1", "@cmd", "-dose", "'=quoted", "-1"]
    write_table(steps([5]).assign(action=labels), tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv").action.tolist() == ["'=1+1", "'@cmd", "'-dose", "''=quoted", "-1"]
    assert set(titra.read(tmp_path / "t.csv").actions) == set(labels)


def test_the_table_decides_what_a_column_cannot(tmp_path):
    text = "episode;time;ph;dose;action;reward;terminal\n1;0;7,350;0,5;a;0;1\n"
    assert read_text(tmp_path, text).state.ph.tolist() == [7.35]
    with pytest.raises(titra.TableError, match=r"'ph', row 2.*decimal point or a thousands"):
        read_text(tmp_path, text.replace("7,350", "7.350"))


def test_composed_and_decomposed_accents_are_one_label():
    assert titra.read(steps([2]).assign(action=["s\u00e9dation", "se\u0301dation"])).actions == ("s\u00e9dation",)


def test_what_comes_late_in_a_long_file_counts_as_if_it_came_first(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 100)
    monkeypatch.setattr(delimited, "_START", 200)
    frame = steps([30]).round(4).assign(code=["01"] * 10 + ["Gériatrie", 'two\n"lines"'] * 10)
    data = read_text(tmp_path, frame.to_csv(index=False), "cp1252")
    assert data.state.code.tolist() == frame.code.tolist()
    assert data.digest == titra.read(frame).digest


def test_codes_keep_their_spelling_in_learning_and_in_advice(tmp_path):
    frame = steps([2] * 40).assign(code=["1.10", "1.1"] * 40, action=["a", "b"] * 40)
    data = read_text(tmp_path, frame.to_csv(), categories="CODE,x", ignore="x")
    assert list(data.state.code.cat.categories) == ["1.1", "1.10"]
    assert titra.Cloning(trees=5).fit(data).recommend(tmp_path / "t.csv").p_a.round().tolist() == [1, 0] * 40


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (steps([900]).assign(action=lambda it: it.x), "more than 256 different actions.*--bins"),
        (steps([1_500]).drop(columns="reward"), "no column 'reward'"),
        (pd.DataFrame(np.zeros((1, 5_001))).rename(columns={0: "episode"}), "5,001 columns, and the limit is 5,000"),
    ],
)
def test_a_long_file_is_refused_from_its_start(tmp_path, monkeypatch, frame, message):
    monkeypatch.setattr(delimited, "BLOCK", 15_000)
    with pytest.raises(titra.TableError, match=message):
        read_text(tmp_path, frame.to_csv(index=False) + "a row that would be refused if it were reached\n")


def state_of(cells):
    return titra.read(steps([len(cells)]).assign(x=cells)).state.x


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3.81 mmol/L", "0.9mmol/l", "NA", "0"], [3.81, 0.9, np.nan, 0]),
        (["3,81\u00a0мл", "1 200,5 мл"], [3.81, 1200.5]),
        (["12.5%", "-3 %"], [12.5, -3]),
        (["37.5 °C", "\u22121 °C"], [37.5, -1]),
        (["$1,250.50", "$3"], [1250.5, 3]),
        (["4.1 x10^9/L", "11 x10^9/L"], [4.1, 11]),
        (["88 mL/min/1.73m2"], [88]),
        (["5 cmH2O", "8 cmH2O"], [5, 8]),
        (["65岁", "70岁"], [65, 70]),
        (
            ["\u22120.5", "\u20131.5", "\u2014 2", "\u2011.5", "1e\u20133", "\u2013"],
            [-0.5, -1.5, -2, -0.5, 1e-3, np.nan],
        ),
        (["\uff13\uff0e\uff15", "\u0663\u066b\u0667"], [3.5, 3.7]),
    ],
)
def test_numbers_with_one_unit_or_in_other_type_are_numbers(cells, expected):
    np.testing.assert_array_equal(state_of(cells), expected)


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["3.8 mmol/L", "34 mg/dL", "2.1 mmol/L"], "row 1: '34 mg/dL'"),
        (["500 mg", "250 mg", "1 g"], "row 2: '1 g'"),
        (["0.125", "12.5%", "13%"], "row 1: '12.5%'"),
        (["(0.3)", "(0.4)", "0.5"], r"row 0: '\(0.3\)'"),
        (["(0.3)", "(0.4)"], r"row 0: '\(0.3\)'"),
        ([f"{it}.5 mmol/L" for it in range(9)] + ["<0.1 mmol/L"], "row 9: '<0.1 mmol/L'"),
        ([f"{it}.5 kPa" for it in range(9)] + ["haemolysed"], "row 9: 'haemolysed'"),
        ([f"{it}.5 (H)" for it in range(9)], "row 0"),
        (["1,250 mL", "2,500 mL"], "row 0.*decimal comma or a thousands"),
    ],
)
def test_other_amounts_are_refused_by_cell(cells, named):
    with pytest.raises(titra.TableError, match=f"column 'x', {named}"):
        state_of(cells)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{floor}{wing}" for floor in range(1, 9) for wing in "ABC"],
        ["4 West", "5 East"],
        ["<18", "18-29", "30\u201339", "40-49", "50-59", "60-69", "70-79", "80+"],
        ["<=0", "(0, 20]", "(20, 40]", ">40"],
        ["≤20", ">20"],
        ["1st", "2nd", "3rd", "4th"],
        [f"{grade} ({word})" for grade, word in enumerate("abcdefgh")],
        ["placebo", "5 mg", "10 mg"],
        ["1+", "2+", "3+"],
        ["1:40", "1:80"],
    ],
)
def test_labels_with_a_number_in_them_stay_categories(cells):
    assert set(state_of(cells).cat.categories) == set(cells)


def test_a_unit_is_read_in_advice_as_in_learning():
    frame = sign_task(100).round(2)
    with_unit = frame.assign(x=frame.x.astype(str) + " mmol/L")
    policy = titra.FittedQ(trees=5, discount=0).fit(titra.read(with_unit))
    pd.testing.assert_frame_equal(policy.recommend(with_unit), policy.recommend(frame))
    assert policy.advise({"x": "1.2 mmol/L"}, step=0).action == "b"


def test_missing_rewards_are_to_be_marked_as_censored():
    rng = np.random.default_rng(0)
    frame = steps([1] * 400).assign(reward=np.where(rng.random(400) < 0.4, np.nan, rng.normal(300, 10, 400)))
    with pytest.raises(titra.TableError, match=r"'reward', row \d+: an empty cell .* mark it as censored"):
        titra.read(frame)
    advised = frame.assign(terminal=frame.reward.notna(), reward=frame.reward.fillna(0))
    found = titra.evaluate(probabilities(frame, a=0.5, b=0.5), titra.read(advised))
    assert found.usual_care.estimate == pytest.approx(300, abs=10)


@pytest.mark.parametrize("layout", ["%d%b%Y:%H:%M:%S", "%d%b%y:%H:%M:%S", "%d%b%Y %H:%M:%S.%f", "%d%b%Y"])
def test_the_dates_of_sas_and_stata(layout):
    stamps = pd.Series(pd.date_range("1999-11-02 16:00", periods=14, freq="29D"))
    written = stamps.dt.strftime(layout).str.upper()
    data = titra.read(steps([14]).assign(time=written, seen=written))
    assert np.diff(data.time).tolist() == [29 * 86_400] * 13
    assert data.time[0] == (stamps[0] if "%H" in layout else stamps[0].normalize()).timestamp()
    assert "'seen' holds dates" in data.findings[0].message


@pytest.mark.parametrize("mark", [" ", ",", "\t", ";"])
@pytest.mark.parametrize("row_names", [True, False])
@pytest.mark.parametrize("quoted", [True, False])
def test_a_table_written_by_r(tmp_path, mark, row_names, quoted):
    frame = sign_task(30).round(3).assign(ward="Réa, lit 2" if quoted else "Réa")
    frame.index = (frame.index + 1).astype(str)
    text = frame.to_csv(sep=mark, index=row_names, index_label=False, quoting=2 if quoted else 0)
    assert read_text(tmp_path, text).digest == titra.read(frame).digest


def test_a_stray_cell_in_every_row_is_no_row_name(tmp_path):
    text = "episode,time,x,action,reward,terminal\n1,0,3,5,a,0,0\n1,1,2,5,a,1,1\n"
    with pytest.raises(titra.TableError, match="row 2: 7 cells where the header has 6"):
        read_text(tmp_path, text)


def test_a_lenient_tables_rows_may_end_in_any_number_of_empty_cells(tmp_path):
    (path := tmp_path / "t.txt").write_text("subject\tgroup\t\ns1\tcontrol\t\t\t\ns2\tpark\n")
    assert load_table(path, "group", lenient=True).cells.to_numpy().tolist() == [["s1", "control"], ["s2", "park"]]
