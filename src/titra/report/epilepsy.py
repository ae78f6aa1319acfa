"""The epilepsy study's figures and page."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from titra.report.page import render_page
from titra.report.sentences import closed_loop_sentence
from titra.report.style import ACTIONS, OTHER, POLICY, USUAL, WARNING, WIDTH

_SOURCES = {
    "observed": ("Observed, held out", OTHER, "s"),
    "rejection": ("Rejection sampling", ACTIONS[1], "^"),
    "fitted": ("Fitted Q evaluation", POLICY, "o"),
    "closed_loop": ("Closed loop, simulated", "black", "D"),
}
_MEASURES = {
    "seizure_share": ("Time in\nseizure, %", 100),
    "pulses_a_minute": ("Pulses\na minute", 1),
    "return": ("Return", 1),
}


def _name(policy: float | str, results: dict[str, Any]) -> str:
    if not isinstance(policy, str):
        return f"{policy:g} Hz" + " (best fixed)" * (policy == results["best_rate"])
    return "Policy without easing" if policy == "policy" and results["easing"]["plan"] else "Policy"


def _measured(summary: dict[str, Any] | None) -> bool:
    """A point in the figure carries no note, so one that rests on assumed seizures is left to the table."""
    return summary is not None and summary["assumed_share"]["estimate"] < 0.005


def comparison(results: dict[str, Any]) -> Figure:
    """The slides' three comparisons, with every way of estimating them side by side."""
    rows = results["policies"]
    sources = [source for source in _SOURCES if any(_measured(row.get(source)) for row in rows)]
    figure = Figure((WIDTH, 1.1 + 0.42 * len(rows)))
    panels = figure.subplots(1, 3, sharey=True, width_ratios=[3, 3, 4])
    for panel, (measure, (title, factor)) in zip(panels, _MEASURES.items(), strict=True):
        everything = []
        for place, source in enumerate(sources):
            label, colour, marker = _SOURCES[source]
            known = [(at, row[source][measure]) for at, row in enumerate(rows) if _measured(row.get(source))]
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
        else:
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


def example(results: dict[str, Any]) -> Figure:
    trace = results["trace"]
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


def render(results: dict[str, Any]) -> str:
    truth = results["simulated_truth"]
    words = {
        "names": [_name(row["policy"], results) for row in results["policies"]],
        "sources": {source: label for source, (label, _, _) in _SOURCES.items()},
        "closed_loop": truth and closed_loop_sentence(truth),
    }
    return render_page("epilepsy.html", results | words, [comparison, example])
