"""The table's reports in a browser. The other studies' pages are checked beside their own tests."""

import json
import re
from html import unescape

import matplotlib
import pytest

import titra
from pages import faults
from tables import infusions
from titra.report.figures import values
from titra.report.page import Exhibit, render, render_index
from titra.report.sentences import truth_sentence
from titra.synthetic import Dosing

COLUMNS = {
    "severity": "</svg><script>console.error(1)</script>",
    "creatinine": "$\\frac{a}$ & \"b\" 'c'",
    "lactate": "=SUM(A1)",
    "heart_rate": "HERZFREQUENZ" * 8,
}
LABELS = {"none": "=1+1 $a$", "low": "<b>low</b>", "high": "Hochdosis" * 10, "surgical": "<u>$x_1$</u>" * 5}
TRUTH = {"value": 0.912, "folds": 0.934, "usual_care": 0.856}


def ward(stays, seed):
    return titra.read(Dosing().log(stays, seed).drop(columns="propensity").replace(LABELS).rename(columns=COLUMNS))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("pages")
    candidates = [titra.FittedQ(trees=10, iterations=10), titra.FittedQ(trees=10, iterations=10, caution=1)]
    result = titra.run_study(ward(300, 0), candidates=candidates, subgroups=["unit", "=SUM(A1)"])
    result.save(path / "study")
    titra.evaluate(result.policy, ward(100, 1)).save(path / "evaluation")
    rule = "CASE WHEN \"=SUM(A1)\" > {cut} THEN '<b>low</b>' ELSE action END"
    protocols = {"<u>$x$</u> " * 6: {"action": rule, "cut": [2, 3, 4]}, "high": f"'{LABELS['high']}'"}
    titra.compare(ward(600, 2), protocols).save(path / "comparison")
    drugs = infusions(1_500).assign(died=lambda it: it.reward < -1, days=lambda it: it.episode % 20)
    drugs = titra.read(drugs, action="fluid,pressor", doses="fluid", event="died", follow_up="days", horizon=10)
    titra.compare(drugs, {"more": {"fluid": "fluid + 0.3"}, "off": {"pressor": 0}}).save(path / "drugs")
    exhibit = Exhibit("A ward", result.verdict, result.summary, truth_sentence(TRUTH, 3), "stays.csv")
    (path / "index.html").write_text(render_index({"study": exhibit}), encoding="utf-8")
    return path


@pytest.mark.slow
def test_the_pages_in_a_browser(folder):
    pages = (folder / name / "report.html" for name in ("study", "evaluation", "comparison", "drugs"))
    assert faults(*pages, folder / "index.html") == []


@pytest.mark.slow
def test_the_browser_notices_each_kind_of_fault(tmp_path):
    (tmp_path / "bad.html").write_text(
        "<main><img src='absent.png'><div style='overflow: auto'><p style='width: 500px'>wide</p></div>"
        "<svg width='50'><text y='20' font-size='5'>a</text><text x='40' y='40'>long</text></svg></main>"
    )
    found = "\n".join(faults(tmp_path / "bad.html"))
    for fault in ("requests", "logs", 'at 375: DIV "wide" is wider', '"a" is too small', '"long" leaves', "relies on"):
        assert fault in found


def test_a_report_is_the_same_under_the_user_s_own_matplotlib_settings(folder):
    results = json.loads((folder / "study" / "results.json").read_bytes())
    with matplotlib.rc_context({"font.family": "monospace", "xtick.labelsize": 30}):
        theirs = render(results)
    assert theirs == render(results)


def test_names_stay_text_in_every_section_and_figure(folder):
    page = (folder / "study" / "report.html").read_text(encoding="utf-8")
    assert not re.search("<script|<u>|<b>low", page)
    sections = {part[: part.index("</h2>")].split(">")[1]: unescape(part) for part in page.split("<h2")[1:]}
    assert "<b>low</b>" in sections["Eight questions"]
    assert LABELS["surgical"] in sections["Subgroups"]
    assert COLUMNS["severity"] in sections["The policy as a short rule"]
    drawn = {unescape(text) for text in re.findall("<text[^>]*>([^<]*)", page)}
    assert {"=1+1 $a$", "<b>low</b>", COLUMNS["creatinine"]} <= drawn


def test_the_cross_marks_the_truth_of_what_was_estimated(folder):
    results = json.loads((folder / "study" / "results.json").read_bytes()) | {"simulated_truth": TRUTH}
    crosses = [list(line.get_xdata()) for it in values(results).axes for line in it.lines if line.get_marker() == "x"]
    assert crosses == [[0.934, 0.856], [pytest.approx(0.078)]]
    assert "The saved policy's true value is 0.912." in render(results)
    assert re.search(r"folds.*0\.934.*saved.*0\.912.*usual care is 0\.856", truth_sentence(TRUTH, 3))
