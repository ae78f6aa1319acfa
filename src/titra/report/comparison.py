"""The page and the figures of a comparison. Each figure takes the results as `results.json` holds them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from titra.report import tables
from titra.report.figures import forest, heading, risk_curves, scale, two_drugs
from titra.report.page import render_page
from titra.report.sentences import comparison_sentences
from titra.report.style import OTHER, POLICY, USUAL, WIDTH, short, wrapped

Results = dict[str, Any]

_MOST_PANELS, _MOST_COLUMNS = 4, 12


def _usual(results: Results) -> str:
    return "Recorded mix" if results["checks"]["treated_by_chance"] else "Usual care"


def values(results: Results) -> Figure | None:
    if not any(it["value"] for it in results["protocols"].values()):
        return None
    rows = [(_usual(results), {"value": results["usual_care"]}, USUAL)]
    rows += [(name, it, POLICY) for name, it in results["protocols"].items()]
    return forest(rows, heading(results), _usual(results), risk=results["outcome"]["risk"])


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
        axes.set(xlabel=short(family["varies"], 40), ylabel=heading(results))
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)
        scale(axes.yaxis, risk=results["outcome"]["risk"])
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
        axes.set_title(wrapped(name, 48 // len(own)), fontsize=8)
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
