"""The ICU study's report. Each figure takes the results as `results.json` holds them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter

from titra.report.figures import Results
from titra.report.gallery import Drawing
from titra.report.page import render_page
from titra.report.style import ACTIONS, OTHER, POLICY, USUAL, WARNING, WIDTH

_COLOURS = POLICY, ACTIONS[1]
_MEASURES = {
    "q": "Mean Q of the logged actions",
    "accuracy": "Accuracy",
    "at_changes": "Accuracy at changes",
    "mse": "MSE of the dose level",
}
_VITALS = {
    "heart_rate": "Heart rate\n(/min)",
    "respiration_rate": "Breaths\n(/min)",
    "spo2": "SpO2\n(%)",
    "fio2": "FiO2\n(%)",
}


def drawings() -> list[Drawing]:
    return [values, ventilation_q, ventilation_accuracy, sedation_q, sedation_mse, sweep, timeline]


def render(results: Results) -> str:
    return render_page("icu.html", results, drawings())


def _band(axes: Axes, x: list[float], spread: dict[str, Any], colour: str, **style: Any) -> None:
    mean, low, high = (np.array(spread[key], float) for key in ("mean", "low", "high"))
    axes.fill_between(x, low, high, color=colour, alpha=0.2, lw=0)
    axes.plot(x, mean, color=colour, lw=1.5, **style)


def _baseline(axes: Axes, value: float | None, label: str = "Repeat the last action") -> None:
    if value is not None:
        axes.axhline(value, color=USUAL, lw=0.9, ls="--", label=label)


def _label(axes: Axes, measure: str) -> None:
    axes.set_ylabel(_MEASURES[measure])
    if measure in ("accuracy", "at_changes"):
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _training(results: Results, model: str, *measures: str) -> Figure:
    steps, found = results["training"]["steps"], results["training"][model]
    figure = Figure((WIDTH, 2.4))
    panels = figure.subplots(1, len(measures), squeeze=False)[0]
    for axes, measure in zip(panels, measures, strict=True):
        for (name, curves), colour in zip(found["learners"].items(), _COLOURS, strict=True):
            _band(axes, steps, curves[measure], colour, label=name)
        _baseline(axes, found["repeating"].get(measure))
        _label(axes, measure)
        axes.set(xlim=(0.8, 1.5 * steps[-1]), xscale="log", xlabel="Gradient steps")
        axes.xaxis.set_major_locator(LogLocator(100 if len(measures) > 2 else 10))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def ventilation_q(results: Results) -> Figure:
    return _training(results, "ventilation", "q")


def ventilation_accuracy(results: Results) -> Figure:
    return _training(results, "ventilation", "accuracy", "at_changes")


def sedation_q(results: Results) -> Figure:
    return _training(results, "sedation", "q")


def sedation_mse(results: Results) -> Figure:
    return _training(results, "sedation", "mse", "accuracy", "at_changes")


def values(results: Results) -> Figure:
    """Each policy's estimate, with the truth where it is known."""
    truth, scores = results["simulated_truth"], results["policies"]
    rows = {name: score["value"] for name, score in scores.items()} | {"Usual care": results["usual_care"]}
    figure = Figure((WIDTH, 1.8))
    axes = figure.subplots()
    for place, (interval, colour) in enumerate(zip(rows.values(), [POLICY, OTHER, OTHER, OTHER, USUAL], strict=True)):
        if interval is None:
            note = {"color": colour, "style": "italic", "va": "center"}
            axes.text(1.01, place, "no estimate", note, transform=axes.get_yaxis_transform())
        else:
            axes.plot([interval["low"], interval["high"]], [place] * 2, color=colour, lw=1.8)
            axes.plot(interval["estimate"], place, "o", color=colour, ms=6)
    if truth:
        known = [*(truth["policies"][name]["by_seed"][0] for name in scores), truth["usual_care"]]
        known[0] = truth["estimated"]
        axes.plot(known, range(len(rows)), "x", color=WARNING, ms=7, mew=1.5, label="Truth")
        figure.legend(loc="outside upper right", handletextpad=0.1)
    axes.axvline(results["usual_care"]["estimate"], color=USUAL, lw=0.7, ls=":", zorder=0)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"Expected return (discount {results['discount']:g})")
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    return figure


def sweep(results: Results) -> Figure:
    found, truth = results["sweep"], results["simulated_truth"]
    figure = Figure((WIDTH, 2.7))
    panels = figure.subplots(1, 3 if truth else 2)
    for axes, model in zip(panels, ("ventilation", "sedation"), strict=False):
        _band(axes, found["weights"], found[model]["accuracy"], POLICY, marker="o", ms=4, label="All decisions")
        _band(axes, found["weights"], found[model]["at_changes"], ACTIONS[2], marker="s", ms=4, label="At changes")
        _baseline(axes, list(results["agreement"][model]["all"]["policies"].values())[-1]["accuracy"]["mean"])
        _label(axes, "accuracy")
        axes.set_title(model.capitalize())
    if truth:
        _band(panels[2], found["weights"], truth["sweep"], WARNING, marker="o", ms=4)
        panels[2].axhline(truth["usual_care"], color=USUAL, lw=0.9, ls=":", label="Usual care")
        panels[2].set(title="Both together", ylabel="True value")
    for axes in panels:
        axes.set(xlabel="Supervision\nweight", xticks=[0, 0.5, 1])
    entries = {line.get_label(): line for axes in panels for line in axes.get_legend_handles_labels()[0]}
    figure.legend(list(entries.values()), list(entries), loc="outside upper center", ncols=2)
    return figure


def timeline(results: Results) -> Figure | None:
    if not (stay := results["timeline"]):
        return None
    figure, hours = Figure((WIDTH, 5.4)), stay["hours"]
    *vitals, ventilation, sedation = figure.subplots(len(_VITALS) + 2, sharex=True)
    for axes, (name, label) in zip(vitals, _VITALS.items(), strict=True):
        axes.step(hours, np.array(stay["vitals"][name], float), where="post", color=USUAL, lw=0.9)
        axes.set_ylabel(label)
    for axes, model in ((ventilation, "ventilation"), (sedation, "sedation")):
        axes.fill_between(hours, stay[model]["done"], step="post", color=OTHER, alpha=0.45, lw=0, label="Clinicians")
        axes.step(hours, stay[model]["advised"], where="post", color=POLICY, lw=1.1, label="Policy's likeliest action")
    ventilation.step(
        hours, stay["ventilation"]["chance"], where="post", color=WARNING, lw=0.7, label="Its chance of on"
    )
    ventilation.set(ylabel="Ventilator", ylim=(-0.1, 1.1))
    ventilation.set_yticks([0, 1], ["off", "on"])
    sedation.set(ylabel="Propofol\nlevel", yticks=range(4), ylim=(-0.3, 3.3), xlabel="Hours since the episode began")
    figure.align_ylabels()
    figure.legend(*ventilation.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
