"""The data files of SAS, Stata and SPSS."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import titra
from tables import sign_task

WRITERS = {
    "xpt": pyreadstat.write_xport,
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "zsav": lambda frame, path, **more: pyreadstat.write_sav(frame, path, compress=True, **more),
}


@pytest.fixture
def frame():
    frame = sign_task(40).round(3)
    return frame.assign(
        time=pd.Timestamp("2024-01-02 16:00") + pd.to_timedelta(frame.time, "h"),
        x=frame.x.mask(frame.x > 1.5),
        ward=np.resize(["Gériatrie", "Łódź ≤2", "", "内科"], len(frame)),
        action=(frame.action == "b") * 10,
    )


@pytest.mark.parametrize("ending", WRITERS)
def test_a_file_reads_as_its_frame(frame, tmp_path, ending):
    WRITERS[ending](frame, path := tmp_path / f"t.{ending.upper()}")
    data, expected = titra.read(path), titra.read(frame)
    assert (repr(data.actions), list(data.episode_ids)) == ("(0, 10)", list(expected.episode_ids))
    pd.testing.assert_frame_equal(data.state, expected.state)
    np.testing.assert_array_equal([data.time, data.reward], [expected.time, expected.reward])


def test_a_portable_file(tmp_path):
    pyreadstat.write_por(frame := sign_task(10).round(3), tmp_path / "t.por")
    np.testing.assert_allclose(titra.read(tmp_path / "t.por").state.X, frame.x)


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_labels_name_actions_and_categories_and_leave_numbers_alone(frame, tmp_path, ending):
    frame = frame.assign(unit=np.resize([1, 2, 3, 3, np.nan], len(frame)), pain=np.arange(len(frame)) % 11)
    labels = {
        "episode": {0: "anonymous", 1: "anonymous"},
        "action": {0: "placebo", 10: "héparine"},
        "terminal": {0: "ongoing", 1: "over"},
        "unit": {1: "ICU", 2: "ward", 3: "home"},
        "pain": {0: "no pain", 10: "worst"},
    }
    WRITERS[ending](frame, path := tmp_path / f"t.{ending}", variable_value_labels=labels)
    data = titra.read(path)
    assert (data.actions, data.episodes, data.ended.all()) == (("héparine", "placebo"), 40, True)
    assert data.state.unit[:5].astype(object).fillna("").tolist() == ["ICU", "ward", "home", "home", ""]
    assert data.state.pain.tolist() == frame.pain.tolist()
    assert ["'pain' has labels for only some" in it.message for it in data.findings].count(True) == 1

    # Here every value of the scale happens to have a label.
    policy, few = titra.Cloning(trees=5).fit(data), frame[:3].assign(pain=[0, 10, 0])
    WRITERS[ending](few, path, variable_value_labels=labels)
    as_text = few.assign(unit=few.unit.map(labels["unit"]))
    np.testing.assert_array_equal(policy.recommend(path).p_placebo, policy.recommend(as_text).p_placebo)


def test_values_declared_as_missing_are_missing(tmp_path):
    frame = sign_task(1).assign(x=[1.5, 99, 2.5])
    pyreadstat.write_sav(frame, tmp_path / "t.sav", missing_ranges={"x": [99]})
    pyreadstat.write_dta(frame.assign(x=[1.5, "a", 2.5]), tmp_path / "t.dta", missing_user_values={"x": ["a"]})
    for name in ("t.sav", "t.dta"):
        np.testing.assert_array_equal(titra.read(tmp_path / name).state.x, [1.5, np.nan, 2.5])


def test_a_dose_in_single_precision_keeps_its_digits(tmp_path):
    sign_task(1).assign(action=np.float32([0.1, 0.3, 0.1])).to_stata(tmp_path / "t.dta", write_index=False)
    assert titra.read(tmp_path / "t.dta").actions == (0.1, 0.3)


@pytest.mark.parametrize("ending", WRITERS)
def test_a_file_cut_short_is_refused(frame, tmp_path, ending):
    WRITERS[ending](frame, path := tmp_path / f"t.{ending}")
    path.write_bytes(path.read_bytes()[:-501])
    with pytest.raises(titra.TableError, match=rf"t\.{ending} cannot be read.*cut short"):
        titra.read(path)


def test_an_absent_file_and_one_of_another_kind_are_named(frame, tmp_path):
    with pytest.raises(titra.TableError, match=r"t\.sas7bdat does not exist"):
        titra.read(path := tmp_path / "t.sas7bdat")
    frame.to_csv(path)
    with pytest.raises(titra.TableError, match=r"t\.sas7bdat cannot be read"):
        titra.read(path)
