"""Results as frames, and a report's figures one by one."""

import pickle

import matplotlib
import pytest
from matplotlib.figure import Figure

import titra
from titra.synthetic import Dosing


@pytest.fixture(scope="module")
def parts():
    log = Dosing().log(300, seed=0)
    return titra.read(log.assign(rows=1), outcomes="rows").split(0.6)


@pytest.fixture(scope="module")
def result(parts):
    return titra.evaluate(titra.Cloning(trees=5).fit(parts[0]), parts[1], subgroups="unit")


def test_a_frame_holds_the_results_own_numbers(result):
    rows = result.to_frame().query("outcome != 'rows'").set_index("policy")
    assert tuple(rows.loc["Policy", ["gain", "gain_low", "gain_high"]]) == result.gain
    assert rows.loc["Policy", "verdict"] == result.verdict
    assert rows.loc["(usual care)", "value"] == result.usual_care.estimate
    assert rows.loc["Always low", "value"] == result.baselines["Always low"].value.estimate
    assert result.to_frame().query("outcome == 'rows'")["value"].iloc[1] == result.outcomes["rows"].value.estimate
    assert result.to_frame("estimators").set_index("estimator").loc[result.estimator, "gain"] == result.gain.estimate
    assert result.to_frame("subgroups")["patients"].sum() == result.diagnostics.patients
    with pytest.raises(titra.SettingError, match="estimates, estimators, subgroups"):
        result.to_frame("curves")


def test_a_few_patients_give_no_numbers_and_no_figures(parts):
    few = titra.evaluate(titra.Cloning(trees=5).fit(parts[0]), titra.read(Dosing().log(6, seed=1)))
    assert few.to_frame()["value"].isna().all()
    assert few.to_frame("subgroups").empty
    assert few.figures == []


def test_a_notebook_gets_each_of_the_reports_figures(result, tmp_path):
    result.save(tmp_path)
    assert len(result.figures) == (tmp_path / "report.html").read_text(encoding="utf-8").count("<svg")
    with matplotlib.rc_context({"font.size": 30}):
        figure = result.figure("values")
        assert figure.axes[0].get_xticklabels()[-1].get_fontsize() == 9
    assert isinstance(figure, Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert pickle.loads(pickle.dumps(figure)).axes
    with pytest.raises(titra.SettingError, match=r"no figure 'curves'\. It has 'values', 'action_mix'"):
        result.figure("curves")


def test_asking_for_figures_leaves_a_comparison_as_it_was(parts):
    comparison = titra.compare(parts[1], {"low": "'low'"})
    before = comparison.to_dict()
    assert comparison.figure(comparison.figures[0]).axes
    assert comparison.to_dict() == before
