import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from walks import force, plain_strides

from titra import DataWarning, TableError, gait
from titra.gait.walks.heel_strikes import heel_strikes
from titra.gait.walks.records import Reader

LEFT, RIGHT = plain_strides(1), plain_strides(2)
BOTH = pd.DataFrame({"time": LEFT.cumsum().round(4), "left": LEFT, "right": RIGHT})
GAITNDD = pd.DataFrame(np.column_stack([BOTH, *[LEFT / 3] * 10]))
BARE = {"header": False, "index": False}


def lines(values):
    return "".join(f"{value}\n" for value in values)


def write_wfdb(path, signals, hertz):
    header = [f"{path.stem} {len(signals)} {hertz} {len(next(iter(signals.values())))}"]
    for number, (name, signal) in enumerate(signals.items()):
        (1_000 * signal).astype("<i2").tofile(path.with_suffix(f".d{number}"))
        header.append(f"{path.stem}.d{number} 16 1000 16 0 0 0 0 {name}")
    path.write_text(lines(header))


TWO_FEET = {
    "gaitndd": GAITNDD.to_csv(sep="\t", **BARE),
    "aligned with spaces": GAITNDD.to_string(**BARE),
    "saved by pandas": GAITNDD.to_csv(),
    "saved by R": GAITNDD.rename(columns=lambda it: f"V{it + 1}").to_csv(sep=" ", index_label=False),
    "trailing tabs": GAITNDD.to_csv(sep="\t", lineterminator="\t\r\n", **BARE),
    "no header": BOTH.to_csv(**BARE),
    "a title and decimal commas": "Walk 3;;\nAge;61;\n\n" + BOTH.to_csv(sep=";", decimal=",", index=False),
    "right first": BOTH[["right", "left"]].set_axis(["StrideR", "StrideL"], axis=1).to_csv(),
    "other measures": pd.DataFrame(
        {"Stride": range(80), "Left stride length (m)": RIGHT, "Left stride (ms)": 1000 * LEFT, "note": "ok"}
        | {"Left swing": LEFT / 3, "Right stride (ms)": 1000 * RIGHT}
    ).to_csv(index=False),
    "saved by NumPy": "# time right left\n" + BOTH[["time", "right", "left"]].to_csv(sep=" ", **BARE),
    "a row of units": "t,RStride,LStride\nmin,sec,sec\n" + BOTH[["time", "right", "left"]].to_csv(**BARE),
    "a row for each leg": BOTH.melt("time", var_name="Leg", value_name="stride_time").to_csv(index=False),
    "a row for each foot": BOTH.melt("time", var_name="Foot", value_name="stride_time").to_csv(index=False),
}
ONE_FOOT = {
    "bare": lines(LEFT),
    "named": "\ufeffStride time (s)\r\n" + lines(LEFT),
    "decimal commas": "stride\n" + lines(LEFT).replace(".", ","),
    "milliseconds": lines(1000 * LEFT),
    "numbered": pd.Series(LEFT).to_csv(header=False),
    "with a clock": "# walk 1\n" + BOTH[["time", "left"]].to_string(**BARE),
    "beside a length": pd.DataFrame({"Stride (meters)": RIGHT, "Duration (s)": LEFT}).to_csv(index=False),
    "with gaps": "stride\nNA\n" + lines([*LEFT[:9], "", "NaN", *LEFT[9:]]),
}


@pytest.mark.parametrize("form", TWO_FEET)
def test_either_foot_is_read_from_tables_as_people_save_them(form, tmp_path):
    (tmp_path / "a.txt").write_bytes(TWO_FEET[form].encode())
    for foot, expected in {"left": LEFT, "right": RIGHT}.items():
        assert gait.read(tmp_path, foot=foot).walks[0].strides == pytest.approx(expected)


@pytest.mark.parametrize("form", ONE_FOOT)
def test_a_single_series_is_read_as_people_save_it(form, tmp_path):
    (tmp_path / "a.csv").write_bytes(ONE_FOOT[form].encode())
    (walk,) = gait.read(tmp_path).walks
    assert walk.strides == pytest.approx(LEFT)
    assert walk.milliseconds == (form == "milliseconds")


def test_other_formats_and_a_named_column(tmp_path):
    BOTH.to_excel(tmp_path / "a.xlsx", index=False)
    BOTH.to_parquet(tmp_path / "b.parquet")
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(BOTH.to_csv().encode()))
    walks = gait.read(tmp_path, column="RIGHT").walks
    assert {it.subject: it.strides.tolist() for it in walks} == dict.fromkeys("abc", RIGHT.tolist())


def test_force_is_read_from_wfdb_and_from_text(tmp_path):
    strikes = {"right-foot": 0.5 + RIGHT.cumsum(), "left-foot": LEFT.cumsum()}
    write_wfdb(tmp_path / "park1.hea", {name: force(it, 300, 90) for name, it in strikes.items()}, 300)
    totals = [700 * force(strikes[name], 100, 90) for name in ("left-foot", "right-foot")]
    columns = np.column_stack([np.arange(9_000) / 100, np.zeros((9_000, 16)), *totals])
    np.savetxt(tmp_path / "GaCo01_01.txt", columns, "%.2f", "\t")
    named = pd.DataFrame({"t": columns[:, 0], "Right (N)": totals[1], "Left (N)": totals[0]})
    named.to_csv(tmp_path / "z.csv", index=False)
    named.assign(t=1_000 * named["t"]).rename(columns={"t": "time_ms"}).to_csv(tmp_path / "zz.csv", index=False)
    for foot in ("left", "right"):
        expected = np.diff(strikes[f"{foot}-foot"][strikes[f"{foot}-foot"] > 20])
        walks = gait.read(tmp_path, foot=foot).walks
        assert [it.group for it in walks] == ["control", "park", None, None]
        assert all(it.strides == pytest.approx(expected, abs=0.01) for it in walks)

    (tmp_path / "park1.ts").write_text(lines(LEFT))
    assert [len(gait.read(tmp_path, raw=raw, skip=0).walks[1].strides) for raw in (False, True)] == [80, 79]
    (tmp_path / "park1.d1").write_bytes(b"cut")
    np.savetxt(tmp_path / "GaCo01_01.txt", np.delete(columns, range(500, 600), axis=0), "%.2f", "\t")
    with pytest.warns(DataWarning):
        reasons = dict(gait.read(tmp_path, raw=True).left_out)
    assert "cannot be read as a WFDB record" in reasons["park1"]
    assert "row 501" in reasons["GaCo01_01"]


BAD = {
    "too few strides: 12": lines(LEFT[:12]),
    "median stride of 4": lines(40 * LEFT),
    "stuck on one value": lines([1.1] * 200),
    "failed sensor": lines(np.where(np.arange(80) % 4, LEFT, 2 * LEFT)),
    "limit is 10,000": lines(np.tile(LEFT, 126)),
    "row 4: 'oops'": lines([*LEFT[:3], "oops", *LEFT[3:]]),
    "row 80: 2 cells": GAITNDD[:79].to_csv(sep="\t", **BARE) + "88.1\t1.0",
    "no column looks like the left": BOTH[["time", "right"]].to_csv(),
    "more than one column": BOTH.set_axis(["time", "stride a", "stride b"], axis=1).to_csv(),
    "more than one column looks": BOTH.assign(left=0.65 * LEFT).to_csv(**BARE),
    "'left' is empty": BOTH.assign(left=np.nan, other=LEFT).to_csv(index=False),
    "'2' is empty": BOTH.assign(left=np.nan).to_csv(**BARE),
    "a name for each column": "Time  Right stride  Left stride\n" + BOTH.to_csv(sep=" ", **BARE),
    "runs backwards": BOTH.sort_values("left").to_csv(index=False),
    "one file for each subject": BOTH.assign(subject=["a", "b"] * 40).to_csv(),
    "no numbers": "Some notes on the walks.",
    "is empty": "",
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_named_and_loses_no_other(cause, tmp_path):
    (tmp_path / "park1.csv").write_text(BAD[cause])
    with pytest.raises(TableError, match=rf"park1\.csv.*{cause}"):
        gait.read(tmp_path)
    (tmp_path / "park2.csv").write_text(lines(LEFT))
    with pytest.warns(DataWarning, match="park1 is left out"):
        cohort = gait.read(tmp_path)
    assert ([it.subject for it in cohort.walks], cohort.left_out[0].subject) == (["park2"], "park1")
    assert str(tmp_path) not in cohort.left_out[0].reason


def test_a_file_with_an_unknown_ending_is_named(tmp_path):
    for name in ["park1.csv", "park1.let", "park2.dat", "park3", "paper.pdf", "RECORDS", ".DS_Store"]:
        (tmp_path / name).write_text(lines(LEFT))
    with pytest.warns(DataWarning, match="also holds 'park2.dat', 'park3', which titra skips"):
        assert len(gait.read(tmp_path).walks) == 1


def test_what_is_removed_is_counted(tmp_path):
    (tmp_path / "a.csv").write_text(lines([*LEFT[:40], 9, "NA", 0, *LEFT[40:], *[1.1] * 30]))
    row = gait.read(tmp_path).features().iloc[0]
    assert (row.strides, row.outliers, row.unusable, row["mean"]) == (80, 1, 32, pytest.approx(LEFT.mean()))


def test_a_name_gives_a_group_only_if_its_words_agree_and_no_table_says_otherwise(tmp_path):
    expected = {"002": "old", "PD_patient_1": "pd", "healthy_pd": None, "non-PD_1": None, "patient2": None}
    for name in expected:
        (tmp_path / f"{name}.txt").write_text(lines(LEFT))
    (tmp_path / "subjects.csv").write_text("subject,group\n2,old\npatient2,\n")
    with pytest.warns(DataWarning, match="does not list 'PD_patient_1.txt'"):
        assert {it.subject: it.group for it in gait.read(tmp_path).walks} == expected


@pytest.mark.filterwarnings("ignore::titra.DataWarning")
def test_groups_come_from_names_unless_a_table_lists_the_subject(tmp_path):
    for name in ["control10", "control2", "PD_03", "007", "sparkle1", "README"]:
        (tmp_path / f"{name}.txt").write_text(lines(LEFT))

    def groups():
        return [(it.subject, it.group) for it in gait.read(tmp_path).walks]

    named = [("PD_03", "pd"), ("control2", "control"), ("control10", "control"), ("sparkle1", None)]
    assert groups() == [("007", None), *named]
    (tmp_path / "subjects.csv").write_text("Cohort list\n;GROUP;age\n007;Old;70\nCONTROL2;old\nsparkle1;NA;3\n")
    assert groups() == [("007", "old"), named[0], ("control2", "old"), *named[2:]]
    (tmp_path / "subjects.csv").write_text("subject,group\n007,a\n007,b\n")
    with pytest.raises(TableError, match="'007' in two groups"):
        groups()
    for nobody in ["8,a", "007,"]:
        (tmp_path / "subjects.csv").write_text(f"subject,group\n{nobody}\n")
        with pytest.raises(TableError, match="gives a group to no file"):
            groups()


@pytest.mark.parametrize("mark", "\t,;")
def test_a_subjects_table_s_rows_may_end_in_any_number_of_empty_cells(tmp_path, mark):
    for seed in (1, 2, 3):
        (tmp_path / f"s{seed}.txt").write_text(lines(plain_strides(seed)))
    table = "subject|group||\ns1|control||\ns2|park||||\ns3|park\n||||||\n".replace("|", mark)
    (tmp_path / "subjects.txt").write_text(table)
    assert [walk.group for walk in gait.read(tmp_path).walks] == ["control", "park", "park"]
    (tmp_path / "subjects.txt").write_text(table.replace(f"park{mark * 4}", f"park{mark * 4}stray"))
    with pytest.raises(TableError, match="row 3: 6 cells"):
        gait.read(tmp_path)


def test_two_files_of_one_subject_are_not_mixed_up(tmp_path):
    for name in ["a.csv", "a.txt", "b.csv"]:
        (tmp_path / name).write_text(lines(LEFT))
    with pytest.warns(DataWarning, match=r"a\.csv and a\.txt"):
        assert [it.subject for it in gait.read(tmp_path).walks] == ["b"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.sampled_from([*TWO_FEET.values(), *ONE_FOOT.values()]), st.integers(0, 300), st.text('01.,;\t\n "ae-\0'))
def test_a_damaged_table_gives_a_walk_or_a_message(tmp_path, text, place, damage):
    (tmp_path / "a.csv").write_bytes((text[:place] + damage + text[place + len(damage) :]).encode())
    try:
        assert gait.read(tmp_path).walks[0].strides.mean() == pytest.approx(1.1, abs=0.02)
    except TableError as error:
        assert "a.csv" in str(error)


class TestGaitndd:
    def test_the_group_means_and_cvs(self, real_data):
        groups = gait.read(real_data("gaitndd")).features().groupby("group")
        assert groups.size().to_dict() == {"als": 13, "control": 16, "hunt": 20, "park": 15}
        assert groups["mean"].mean().round(3).tolist() == [1.347, 1.091, 1.138, 1.117]
        assert groups["cv"].mean().round(4).tolist() == [0.0458, 0.0238, 0.0803, 0.0439]

    def test_the_failed_right_sensors(self, real_data):
        folder = real_data("gaitndd")
        with pytest.warns(DataWarning, match="hunt20 is left out.*sensor failed"):
            cohort = gait.read(folder, foot="right", subjects=folder / "subject-description.txt")
        table = cohort.features().set_index("subject")
        assert (len(table), table.unusable.sum(), table.unusable["als5"], table.group["hunt19"]) == (63, 93, 93, "hunt")

    def test_detected_strides_agree_with_the_published_ones(self, real_data):
        differences = []
        for header in Path(real_data("gaitndd")).glob("*.hea"):
            strikes, published = heel_strikes(*Reader().wfdb_force(header)), np.loadtxt(header.with_suffix(".ts"))
            ends = np.abs(strikes - published[:, :1]).argmin(axis=1)
            differences += list(strikes[ends] - strikes[ends - 1] - published[:, 1])
        assert np.mean(np.abs(differences) <= 0.010) >= 0.95

    def test_the_two_feet_of_gaitpdb_agree(self, real_data):
        left, right = (gait.read(real_data("gaitpdb"), foot=foot).features() for foot in ("left", "right"))
        assert left.group.tolist() == ["control", "control", "park", "park"]
        assert left["mean"].tolist() == pytest.approx(right["mean"].tolist(), abs=0.015)
