"""The epilepsy study's figures and page."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from titra.report.page import render_page
from titra.report.sentences import closed_loop_sentence
from titra.report.style import ACTIONS, OTHER, POLICY, USUAL, WARNING, WIDTH, short

_SOURCES = {
    "observed": ("Observed", OTHER, "s"),
    "rejection": ("Rejection sampling", ACTIONS[1], "^"),
    "estimated": ("Estimated, held out", POLICY, "o"),
    "closed_loop": ("Closed loop, simulated", "black", "D"),
}
_MOST_RUNS = 12
_MEASURES = {
    "seizure_share": ("Time in\nseizure, %", 100),
    "pulses_a_minute": ("Pulses\na minute", 1),
    "return": ("Return", 1),
}


def _name(policy: float | str, results: dict[str, Any]) -> str:
    if not isinstance(policy, str):
        return f"{policy:g} Hz" + " (best fixed)" * (policy == results["best_rate"])
    return "Policy"


def comparison(results: dict[str, Any]) -> Figure:
    """The slides' three comparisons, with every way of estimating them side by side."""
    rows = results["policies"]
    sources = [source for source in _SOURCES if any(row.get(source) for row in rows)]
    figure = Figure((WIDTH, 1.1 + 0.42 * len(rows)))
    panels = figure.subplots(1, 3, sharey=True, width_ratios=[3, 3, 4])
    for panel, (measure, (title, factor)) in zip(panels, _MEASURES.items(), strict=True):
        everything = []
        for place, source in enumerate(sources):
            label, colour, marker = _SOURCES[source]
            known = [(at, row[source][measure]) for at, row in enumerate(rows) if row.get(source)]
            y = np.array([at for at, _ in known]) + 0.19 * (place - (len(sources) - 1) / 2)
            middle, low, high = factor * np.array([list(interval.values()) for _, interval in known], float).T
            panel.hlines(y, low, high, colour, linewidth=1)
            panel.plot(middle, y, marker, color=colour, markersize=3.5, label=label)
            everything += middle.tolist()
        # An interval from two or three slices can be wide enough to hide all the estimates.
        least, most, (left, right) = min(everything), max(everything), panel.get_xlim()
        if measure == "return" and least < 4 * most < 0:
            # The good policies differ by less than the bad ones' width.
            panel.set_xscale("function", functions=(lambda x: -np.log(np.maximum(-x, 1e-12)), lambda x: -np.exp(-x)))
            ticks = -np.outer(10.0 ** np.arange(np.floor(np.log10(-most)), np.log10(-least) + 1), [1, 3]).ravel()
            panel.set_xticks(ticks, [f"{tick:g}".replace("-", "\N{MINUS SIGN}") for tick in ticks])
            panel.set_xlim(1.5 * least, most / 1.3)
            title += ",\nlog scale"
        elif not results["runs"]:
            room = 0.25 * (most - least or 1)
            panel.set_xlim(max(left, least - room), min(right, most + room))
        panel.set_title(title)
        panel.tick_params(axis="y", length=0)
        for at in range(0, len(rows), 2):
            panel.axhspan(at - 0.5, at + 0.5, color="#F3F4F6", linewidth=0, zorder=0)
    panels[0].set_yticks(range(len(rows)), [fill(_name(row["policy"], results), 11) for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, handletextpad=0.1)
    return figure


def courses(results: dict[str, Any]) -> Figure | None:
    """Each run's rate and seizures, in the order of their names."""
    if not (runs := (results["runs"] or [])[:_MOST_RUNS]):
        return None
    figure = Figure((WIDTH, 0.8 + 0.5 * len(runs)))
    panels = figure.subplots(len(runs), sharex=True, sharey=True)
    for panel, run in zip(panels, runs, strict=True):
        times, rates = [0.0], [0.0]
        for start, stop, hertz in run["pacing"]:
            # Time without pacing lies between the periods.
            times += [start / 60, start / 60, stop / 60, stop / 60]
            rates += [0, hertz, hertz, 0]
        panel.fill_between(times, rates, color=POLICY, alpha=0.55, linewidth=0, label="Pacing")
        panel.hlines(results["best_rate"], 0, run["minutes"], USUAL, ":", linewidth=0.8, label="Best fixed rate")
        onsets = [start / 60 for start, _ in run["seizures"]]
        top = max(results["rates"])
        panel.plot(onsets, [1.15 * top] * len(onsets), "v", color=WARNING, markersize=4, clip_on=False, label="Seizure")
        panel.set(ylim=(0, 1.25 * top or 1), yticks=[0, results["best_rate"]], xmargin=0)
        panel.text(1.01, 0.5, short(run["name"], 14), transform=panel.transAxes, va="center", fontsize=8)
    panels[-1].set_xlabel("Time, minutes")
    figure.supylabel("Pacing, Hz", fontsize=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def risks(results: dict[str, Any]) -> Figure | None:
    """What titration starts from: each slice's seizures at each rate."""
    shown = {name: np.array(column, float) for name, column in results["experience"].items()}
    if not len(shown["hertz"]):
        return None
    figure = Figure((WIDTH, 2.4))
    axes = figure.subplots()
    area = 6 + 90 * np.sqrt(shown["seconds"] / max(shown["seconds"].max(), 1))
    for rows, label, colour in (
        (shown["seizures"] == 0, "No seizure", POLICY),
        (shown["seizures"] > 0, "Seized", WARNING),
    ):
        axes.scatter(
            shown["hertz"][rows], shown["slice"][rows], area[rows], colour, alpha=0.6, linewidth=0, label=label
        )
    axes.set(xlabel="Rate, Hz", ylabel="Slice, in order", ylim=(shown["slice"].max() + 0.8, 0.2))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=2, markerscale=0.8)
    return figure


def example(results: dict[str, Any]) -> Figure | None:
    if not (trace := results["trace"]):
        return None
    figure = Figure((WIDTH, 2.8))
    signal, rates = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    low, high = trace["envelope"]
    signal.fill_between(np.linspace(trace["start"], trace["stop"], len(low)), low, high, color=USUAL, linewidth=0.3)
    for number, (start, stop) in enumerate(trace["seizures"]):
        for panel in (signal, rates):
            label = "Seizure" if panel is rates and not number else None
            panel.axvspan(start, stop, color=WARNING, alpha=0.2, linewidth=0, label=label)
    styles = {"logged": ("Rate given in the log", OTHER, 3.0), "chosen": ("Rate that the policy chose", POLICY, 1.0)}
    for name, steps in trace["rates"].items():
        (time, hertz), (label, colour, width) = np.array([*steps, [trace["stop"], steps[-1][1]]]).T, styles[name]
        rates.step(time, hertz, where="post", color=colour, linewidth=width, label=label)
    signal.set(yticks=[], ylabel="Field potential", xlim=(trace["start"], trace["stop"]))
    top = max(results["rates"])
    rates.set(xlabel="Time, s", ylabel="Pacing, Hz", ylim=(-0.08 * top, 1.08 * top))
    figure.legend(loc="outside lower center", ncols=3, columnspacing=1, handlelength=1.2)
    return figure


DRAWINGS = comparison, courses, risks, example


def render(results: dict[str, Any]) -> str:
    truth = results["simulated_truth"]
    words = {
        "names": [_name(row["policy"], results) for row in results["policies"]],
        "sources": {source: label for source, (label, _, _) in _SOURCES.items()},
        "closed_loop": truth and closed_loop_sentence(truth),
    }
    return render_page("epilepsy.html", results | words, DRAWINGS)
