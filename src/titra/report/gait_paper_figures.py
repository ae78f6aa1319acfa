"""The figures of the paper's gait study. Each takes the results as `results.json` holds them, or one subject's part."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from titra.report.gait_figures import COLOURS, ROLES, STRIDE, Results, numbered, subject_strides
from titra.report.style import OTHER, POLICY, USUAL, WARNING, WIDTH, short

METHODS = {
    "genetic": "Genetic search",
    "later": "Its later strides",
    "unadjusted": "Unadjusted network",
    "random": "Random search",
    "ar1": "AR(1) series",
}

_FREQUENCY, _AMPLITUDE = "Cycles a stride", "|FFT| / √N (s)"


def errors(results: Results) -> Figure:
    """Every subject's error by each method, on the features that were searched and on those that were not."""
    figure = Figure((WIDTH, 0.6 + 1.45 * len(results["roles"])))
    panels = figure.subplots(len(results["roles"]), 2, sharex="col", sharey=True, squeeze=False)
    for row, (name, role) in zip(panels, results["roles"].items(), strict=True):
        subjects = [it["methods"] for it in results["subjects"] if it["role"] == name]
        for axes, key, title in zip(row, ["error", "unseen_error"], ["eight searched", "two unseen"], strict=True):
            for place, method in enumerate(METHODS):
                colour = POLICY if method in ("genetic", "later") else OTHER
                axes.barh(place, role["methods"][method][key] or 0, 0.7, color=colour, alpha=0.6)
                spread = place + np.linspace(-0.2, 0.2, len(subjects))
                axes.plot([it[method][key] for it in subjects], spread, ".", color=USUAL, ms=3)
            axes.set_title(f"{ROLES[name]}:\n{title}")
            axes.tick_params(axis="y", length=0)
    panels[0, 0].set(yticks=range(len(METHODS)), yticklabels=METHODS.values(), ylim=(len(METHODS) - 0.4, -0.6))
    for axes in panels[-1]:
        axes.set_xlabel("Mean error (SD\nbetween subjects)")
    return figure


def bands(results: Results) -> Figure:
    base = next(iter(results["roles"].values()))["base"]
    subject = next(it for it in results["subjects"] if it["subject"] == base["subject"])
    figure = Figure((WIDTH, 2.1))
    axes = figure.subplots()
    _spectrum(axes, subject, "real", lw=0.7)
    _bands(axes, subject["real"])
    axes.set_title(short(subject["subject"]))
    axes.legend(ncols=2)
    return figure


def healthy_apart(results: Results) -> Figure | None:
    return subject_strides(results["roles"]["healthy"]["base"]) if "healthy" in results["roles"] else None


def healthy_together(results: Results) -> Figure | None:
    return _together(results["roles"]["healthy"]["base"]) if "healthy" in results["roles"] else None


def patients_apart(results: Results) -> Figure | None:
    return subject_strides(results["roles"]["patients"]["base"]) if "patients" in results["roles"] else None


def patients_together(results: Results) -> Figure | None:
    return _together(results["roles"]["patients"]["base"]) if "patients" in results["roles"] else None


def spectra(results: Results) -> Figure:
    figure = Figure((WIDTH, 2.1))
    panels = figure.subplots(1, len(results["roles"]), sharey=True, squeeze=False)[0]
    for axes, (name, role) in zip(panels, results["roles"].items(), strict=True):
        _spectrum(axes, role["base"], "real", lw=1.8, alpha=0.45)
        _spectrum(axes, role["base"], "simulated", lw=0.7)
        axes.set_title(f"{ROLES[name]}:\n{short(role['base']['subject'], 20)}")
        axes.label_outer()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def forecasts(results: Results) -> Figure:
    figure = Figure((WIDTH, 0.6 + 1.4 * len(results["roles"])))
    panels = figure.subplots(len(results["roles"]), squeeze=False)[:, 0]
    for axes, role in zip(panels, results["roles"].values(), strict=True):
        base = role["base"]
        _overlay(axes, base["series"]["real"], base["series"]["forecast"])
        axes.axvspan(base["forecast_from"] + 0.5, len(base["series"]["real"]), color=OTHER, alpha=0.15, lw=0)
        axes.set_title(short(base["subject"]))
        axes.label_outer()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def subject_spectra(subject: Results) -> Figure:
    figure = Figure((WIDTH, 2.1))
    panels = figure.subplots(1, 2, sharey=True)
    features = {"real": subject["real"], "simulated": subject["methods"]["genetic"]["features"]}
    for axes, kind in zip(panels, features, strict=True):
        _spectrum(axes, subject, kind, lw=0.7)
        _bands(axes, features[kind])
        axes.legend()
        axes.label_outer()
    return figure


def _together(base: Results) -> Figure:
    figure = Figure((WIDTH, 2.0))
    _overlay(figure.subplots(), base["series"]["real"], base["series"]["simulated"])
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def _overlay(axes: Axes, real: list[float], simulated: list[float]) -> None:
    axes.plot(numbered(real), real, color=USUAL, lw=2, alpha=0.45, label="Recorded")
    axes.plot(numbered(simulated), simulated, color=POLICY, lw=0.8, label="Network")
    axes.set(xlabel="Stride", ylabel=STRIDE, xmargin=0.01)


def _spectrum(axes: Axes, record: Results, kind: str, **style: Any) -> None:
    amplitudes = record["spectra"][kind]
    frequencies = np.array(numbered(amplitudes)) / len(record["series"][kind])
    axes.plot(frequencies, amplitudes, color=COLOURS[kind], label="Recorded" if kind == "real" else "Network", **style)
    axes.set(xlabel=_FREQUENCY, ylabel=_AMPLITUDE, xlim=(0, 0.5))


def _bands(axes: Axes, features: dict[str, float]) -> None:
    means = [value for name, value in features.items() if name.startswith("band_")]
    edges = np.linspace(0, 0.5, len(means) + 1)
    axes.stairs(means, edges, baseline=None, color=WARNING, lw=1.6, label="Band mean", zorder=3)
    axes.vlines(edges[1:-1], 0, 1, transform=axes.get_xaxis_transform(), color=OTHER, lw=0.6, ls=":")
