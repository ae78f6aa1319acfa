"""The gait report of either method, and its page for each subject."""

from typing import Any

from titra.report import gait_figures as figures
from titra.report import gait_paper_figures as paper
from titra.report.gallery import Drawing, Gallery, gallery
from titra.report.page import render_page
from titra.report.style import svg

# A template, what it sees, and its figures.
_Page = tuple[str, dict[str, Any], list[Drawing]]

_LABELS = {"feature_labels": figures.FEATURES, "method_labels": figures.METHODS, "role_labels": figures.ROLES}
_PAPER_LABELS = _LABELS | {"method_labels": paper.METHODS}


def summary(results: dict[str, Any]) -> str:
    if results["protocol"] == "paper":
        opening, sentence = "Mean error in the eight stride features, in between-subject SD.", _searched
    else:
        opening = "Fitted on the first half of each walk: the mean error in the second half's ten stride features, "
        opening, sentence = opening + "in between-subject SD.", _foretold
    sentences = [
        f"{figures.ROLES[name]} ({role['subjects']}): "
        + sentence(role, {method: f"{row['error']:.2f}" for method, row in role["methods"].items()})
        for name, role in results["roles"].items()
    ]
    return " ".join([opening, *sentences])


def _foretold(role: dict[str, Any], error: dict[str, str]) -> str:
    if not role["scored"]:
        return "no walk could be cut into two halves to test on."
    return (
        f"{error['network']} for the network, against {error['ar1']} for AR(1), "
        f"{min(error['arfima'], error['arfima1'], key=float)} for the better ARFIMA and {error['median']} for the "
        f"group's median. Its 90% intervals held {role['coverage']:.0%} of them."
    )


def _searched(role: dict[str, Any], error: dict[str, str]) -> str:
    return (
        f"{error['genetic']} after the genetic search, against {error['unadjusted']} unadjusted and "
        f"{error['random']} by random search; {error['later']} on later strides, against {error['ar1']} for an "
        "AR(1) series."
    )


def _page(results: dict[str, Any]) -> _Page:
    if results["protocol"] != "paper":
        return "gait.html", results | _LABELS, [figures.errors, figures.dopamine, figures.treatments]
    bases = paper.healthy_apart, paper.healthy_together, paper.patients_apart, paper.patients_together
    drawings: list[Drawing] = [paper.errors, paper.bands, *bases, paper.spectra, paper.forecasts]
    return "gait_paper.html", results | _PAPER_LABELS, drawings


def _subject_page(results: dict[str, Any], subject: dict[str, Any]) -> _Page:
    context = subject | {key: results[key] for key in ("data", "settings")}
    if results["protocol"] != "paper":
        return "gait_subject.html", context | _LABELS, [figures.subject_strides]
    context |= _PAPER_LABELS | {"base": results["roles"][subject["role"]]["base"]["subject"]}
    return "gait_paper_subject.html", context, [figures.subject_strides, paper.subject_spectra]


def render(results: dict[str, Any]) -> str:
    return render_page(*_page(results))


def render_subject(results: dict[str, Any], subject: dict[str, Any]) -> str:
    return render_page(*_subject_page(results, subject))


def all_figures(results: dict[str, Any]) -> Gallery:
    """Those of a subject's page are named after the subject, as in `park1/strides`."""
    _, context, drawings = _page(results)
    found = gallery(drawings, context)
    for subject in results["subjects"]:
        _, context, drawings = _subject_page(results, subject)
        for name, draw in gallery(drawings, context).items():
            found[f"{subject['subject']}/{name.removeprefix('subject_')}"] = draw
    return found


def dopamine_svg(subject: str, response: dict[str, Any]) -> str:
    return str(svg(figures.subject_dopamine, response | {"subject": subject}))
