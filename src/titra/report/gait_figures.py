"""The gait report's figures. Each takes the results as `results.json` holds them, or one subject's part."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from titra.report.style import OTHER, POLICY, USUAL, WARNING, WIDTH, percentage, short

Results = dict[str, Any]

FEATURES = {
    "mean": "Mean (s)",
    "variance": "Variance (s²)",
    "petrosian": "Petrosian",
    **{f"band_{band}": f"Band {band} (s)" for band in range(1, 6)},
    "dfa_exponent": "DFA exponent",
    "autocorrelation": "Lag-1 correlation",
}
METHODS = {
    "network": "The network",
    "ar1": "AR(1)",
    "arfima": "ARFIMA(0, d, 0)",
    "arfima1": "ARFIMA(1, d, 0)",
    "median": "The group's median",
    "own": "The first half",
    "blend": "A blend of those two",
}
ROLES = {"healthy": "Healthy", "patients": "Patients"}
COLOURS = {"real": USUAL, "simulated": POLICY, "healthy": "#009E73", "patients": WARNING}
STRIDE = "Stride time (s)"


def errors(results: Results) -> Figure | None:
    """Every subject's error on the second half, by each method."""
    roles = {name: role for name, role in results["roles"].items() if role["scored"]}
    if not roles:
        return None
    figure = Figure((WIDTH, 2.4))
    panels = figure.subplots(1, len(roles), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (name, role) in zip(panels, roles.items(), strict=True):
        subjects = [one["second_half"]["errors"] for one in _members(results, name) if one["second_half"]]
        for place, method in enumerate(METHODS):
            axes.barh(place, role["methods"][method]["error"] or 0, 0.7, color=OTHER if place else POLICY, alpha=0.6)
            spread = place + np.linspace(-0.2, 0.2, len(subjects))
            axes.plot([one[method] for one in subjects], spread, ".", color=USUAL, ms=3)
        axes.set_title(ROLES[name])
        axes.tick_params(axis="y", length=0)
    panels[0].set(yticks=range(len(METHODS)), yticklabels=METHODS.values(), ylim=(len(METHODS) - 0.4, -0.6))
    figure.supxlabel("Mean error on the second half (SD between subjects)", fontsize=9)
    return figure


def dopamine(results: Results) -> Figure:
    """Fitted dopamine against the stage and the age, where they are known, and against the CV."""
    labels = {"stage": "Hoehn and Yahr stage", "age": "Age (years)", "cv": "Stride CV"}
    shown = [key for key in labels if any(one[key] is not None for one in results["subjects"])]
    figure = Figure((WIDTH, 2.7))
    panels = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    for axes, key in zip(panels, shown, strict=True):
        for name in results["roles"]:
            _levels(axes, _members(results, name), key, name)
        axes.set_xlabel(labels[key])
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=key == "stage", steps=[1, 2, 5, 10]))
    panels[0].set(ylabel="Fitted dopamine", ylim=(0, None))
    panels[-1].xaxis.set_major_formatter(percentage)
    figure.legend(*panels[-1].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def treatments(results: Results) -> Figure:
    subjects = _members(results, list(results["roles"])[-1])
    figure = Figure((WIDTH, 2.3))
    dosed, stimulated = figure.subplots(1, 2, sharey=True)
    dose, blocked = subjects[0]["levodopa"], subjects[0]["stimulation"]["blocked"]
    for axes, name, places in [
        (dosed, "levodopa", np.divide(dose["minutes"], 60)),
        (stimulated, "stimulation", blocked),
    ]:
        curves = np.transpose([subject[name]["cv"] for subject in subjects])
        axes.plot(places, curves, color=OTHER, lw=0.5)
        axes.plot(places, np.median(curves, axis=1), color=POLICY, lw=2)
    dosed.set(title=f"Levodopa, {dose['dose']:g} mg", xlabel="Hours since the dose")
    dosed.set(ylabel="Expected stride CV", ylim=(0, 1.05 * dosed.get_ylim()[1]))
    stimulated.set(title="Stimulation", xlabel="Subthalamic output blocked")
    dosed.yaxis.set_major_formatter(percentage)
    stimulated.xaxis.set_major_formatter(percentage)
    figure.suptitle("Hypotheses of the model", fontsize=9)
    return figure


def subject_strides(record: Results) -> Figure:
    figure = Figure((WIDTH, 2.8))
    panels = figure.subplots(2, sharex=True, sharey=True)
    for axes, kind in zip(panels, ["real", "simulated"], strict=True):
        axes.plot(numbered(record["series"][kind]), record["series"][kind], color=COLOURS[kind], lw=0.8)
        title = f"{short(record['subject'])}: {'recorded' if kind == 'real' else 'the network'}"
        axes.set(xlabel="Stride", ylabel=STRIDE, title=title, xmargin=0.01)
        axes.label_outer()
    return figure


def subject_dopamine(response: Results) -> Figure:
    figure = Figure((WIDTH, 5))
    for axes, (name, label) in zip(figure.subplots(5, 2, sharex=True).flat, FEATURES.items(), strict=True):
        axes.plot(response["dopamine"], response[name], color=POLICY, lw=1.4)
        axes.axvline(1, color=OTHER, lw=0.7, ls=":")
        axes.set_title(label, fontsize=8, fontweight="normal")
        axes.tick_params(labelsize=8)
        axes.yaxis.set_major_locator(MaxNLocator(3))
    figure.supxlabel("Dopamine: the factor on the fitted level", fontsize=9)
    figure.suptitle(f"A hypothesis of the model ({short(response['subject'])})", fontsize=9, fontweight="bold")
    return figure


def numbered(values: list[float]) -> range:
    return range(1, len(values) + 1)


def _members(results: Results, role: str) -> list[Results]:
    return [subject for subject in results["subjects"] if subject["role"] == role]


def _levels(axes: Axes, subjects: list[Results], key: str, role: str) -> None:
    """Subjects of one stage stand a little apart, and the healthy stand at stage 0."""
    places = np.array([one[key] for one in subjects], float)
    if key == "stage":
        places = (np.nan_to_num(places) if role == "healthy" else places) + np.linspace(-0.15, 0.15, len(subjects))
    level, low, high = ([one[f"dopamine{end}"] for one in subjects] for end in ("", "_low", "_high"))
    axes.vlines(places, low, high, color=COLOURS[role], lw=0.6, alpha=0.6)
    axes.plot(places, level, "o" if role == "healthy" else "s", color=COLOURS[role], ms=3, label=ROLES[role])
