"""The page and the figures of a comparison. Each figure takes the results as `results.json` holds them."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from titra.report import tables
from titra.report.figures import risk_curves, two_drugs
from titra.report.page import render_page
from titra.report.sentences import comparison_sentences
from titra.report.style import OTHER, POLICY, USUAL, WIDTH, percentage, short

Results = dict[str, Any]

_MOST_PANELS, _MOST_COLUMNS = 4, 12


def _usual(results: Results) -> str:
    return "Recorded mix" if results["checks"]["treated_by_chance"] else "Usual care"


def _scale(axis: Any, results: Results) -> None:
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if results["outcome"]["risk"]:
        axis.set_major_formatter(percentage)


def _heading(results: Results) -> str:
    name = short(results["outcome"]["name"], 50)
    return fill(name[0].upper() + name[1:], 26)


def values(results: Results) -> Figure | None:
    rows = [(_usual(results), {"value": results["usual_care"]}, USUAL)]
    rows += [(short(name, 20), it, POLICY) for name, it in results["protocols"].items() if it["value"]]
    if len(rows) < 2:
        return None
    figure = Figure((WIDTH, 0.8 + 0.24 * len(rows)))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, key, origin in zip(panels, ("value", "gain"), (results["usual_care"]["estimate"], 0), strict=True):
        for place, (_, score, colour) in enumerate(rows):
            if interval := score.get(key):
                axes.plot([interval["low"], interval["high"]], [place] * 2, color=colour, lw=1.8)
                axes.plot(interval["estimate"], place, "o" if place else "s", color=colour, ms=6)
        axes.axvline(origin, color=USUAL, lw=0.7, ls=":", zorder=0)
        axes.spines["left"].set_visible(False)
        axes.tick_params(axis="y", length=0)
        _scale(axes.xaxis, results)
    panels[0].set_yticks(range(len(rows)), [name for name, _, _ in rows])
    panels[0].set(ylim=(len(rows) - 0.4, -0.6), xlabel=_heading(results))
    panels[1].set_xlabel(f"Difference from\n{_usual(results).lower()}")
    return figure


def thresholds(results: Results) -> Figure | None:
    found = [it for it in results["families"] if any(results["protocols"][name]["value"] for name in it["protocols"])]
    if not (found := found[:_MOST_PANELS]):
        return None
    figure = Figure((WIDTH, 2.4 * len(found)))
    for axes, family in zip(figure.subplots(len(found), squeeze=False)[:, 0], found, strict=True):
        points = [results["protocols"][name]["value"] for name in family["protocols"]]
        estimate, low, high = np.array([list(it.values()) if it else [np.nan] * 3 for it in points]).T
        axes.fill_between(family["values"], low, high, color=POLICY, alpha=0.12, lw=0)
        axes.errorbar(
            family["values"], estimate, [estimate - low, high - estimate], fmt="o-", color=POLICY, ms=4, lw=1.2
        )
        axes.axhline(results["usual_care"]["estimate"], color=USUAL, lw=0.9, ls=":", label=_usual(results))
        axes.set(xlabel=short(family["varies"], 40), ylabel=_heading(results))
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)
        _scale(axes.yaxis, results)
    return figure


def curves(results: Results) -> Figure | None:
    own = {name: it["curve"] for name, it in results["diagnostics"].items()}
    return risk_curves(results["outcome"], _usual(results), results["usual_curve"], own)


def grids(results: Results) -> Figure | None:
    own = {
        name: it["grid"]
        for name, it in results["diagnostics"].items()
        if np.shape(it["grid"]) == np.shape(results["usual_grid"])
    }
    return two_drugs(results["data"]["treatments"], {_usual(results): results["usual_grid"]} | own)


def _love_plot(axes: Axes, rows: list[dict[str, Any]], columns: list[str]) -> None:
    by_column = {it["column"]: it for it in rows}
    for key, edge, face in ("before", OTHER, "white"), ("after", POLICY, POLICY):
        sizes = [abs(by_column[it][key]) for it in columns]
        axes.plot(sizes, range(len(columns)), "o", ms=4.5, label=key.title(), color=edge, mfc=face)
    axes.axvline(0.1, color=USUAL, lw=0.7, ls=":")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0)


def balance(results: Results) -> Figure | None:
    own = [(name, it["balance"]) for name, it in results["diagnostics"].items() if it["balance"]][:_MOST_PANELS]
    if not own:
        return None
    worst = sorted((it for _, rows in own for it in rows), key=lambda it: -max(abs(it["before"]), abs(it["after"])))
    columns = list(dict.fromkeys(it["column"] for it in worst))[:_MOST_COLUMNS]
    figure = Figure((WIDTH, 1.3 + 0.18 * len(columns)))
    panels = figure.subplots(1, len(own), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (name, rows) in zip(panels, own, strict=True):
        _love_plot(axes, rows, columns)
        axes.set_title(fill(short(name, 24), 48 // len(own)), fontsize=8)
    panels[0].set_yticks(range(len(columns)), [short(it, 20) for it in columns])
    panels[0].set(
        ylim=(len(columns) - 0.4, -0.6), xlim=(0, 1.1 * max(0.1, *(abs(worst[0][it]) for it in ("before", "after"))))
    )
    figure.supxlabel("Difference from all decisions, in standard deviations", fontsize=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, handletextpad=0.1)
    return figure


DRAWINGS = values, thresholds, curves, grids, balance


def render(results: Results) -> str:
    shown = {
        "sentences": comparison_sentences(results),
        "csv": {name: tables.csv(results, name) for name in tables.TABLES},
    }
    return render_page("comparison.html", results | shown, DRAWINGS)
