"""The gait report, and its page for each subject."""

from typing import Any

from titra.report import gait_paper_figures as figures
from titra.report.page import render_page
from titra.report.style import svg

_LABELS = {"feature_labels": figures.FEATURES, "method_labels": figures.METHODS, "role_labels": figures.ROLES}


def summary(results: dict[str, Any]) -> str:
    sentences = []
    for name, role in results["roles"].items():
        error = {method: f"{row['error']:.2f}" for method, row in role["methods"].items()}
        sentences.append(
            f"{figures.ROLES[name]} ({role['subjects']}): {error['genetic']} after the genetic search, against "
            f"{error['unadjusted']} unadjusted and {error['random']} by random search; {error['later']} on later "
            f"strides, against {error['ar1']} for an AR(1) series."
        )
    return " ".join(["Mean error in the eight stride features, in between-subject SD.", *sentences])


def render(results: dict[str, Any]) -> str:
    drawings = [
        figures.errors,
        figures.bands,
        figures.healthy_apart,
        figures.healthy_together,
        figures.patients_apart,
        figures.patients_together,
        figures.spectra,
        figures.forecasts,
        figures.dopamine,
    ]
    return render_page("gait.html", results | _LABELS, drawings)


def render_subject(results: dict[str, Any], subject: dict[str, Any]) -> str:
    context = {"base": results["roles"][subject["role"]]["base"]["subject"]}
    context |= {key: results[key] for key in ("data", "settings")}
    drawings = figures.subject_strides, figures.subject_spectra, figures.subject_dopamine
    return render_page("gait_subject.html", subject | context | _LABELS, drawings)


def dopamine_svg(subject: str, response: dict[str, Any]) -> str:
    return str(svg(figures.subject_dopamine, {"subject": subject, "dopamine_response": response}))
