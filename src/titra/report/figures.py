"""The report's figures. Each takes the results as `results.json` holds them."""

from itertools import pairwise
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from titra.report.style import ACTIONS, OTHER, POLICY, USUAL, WARNING, WIDTH, short

Results = dict[str, Any]

_MOST_CONSTANTS, _MOST_BARS = 4, 12


def values(results: Results) -> Figure | None:
    """The policy against usual care and the baselines, and each one's paired difference."""
    baselines = results["baselines"]
    if not any(it["value"] for it in (results, *baselines.values())):
        return None
    constants = sorted(
        list(baselines)[2:], key=lambda name: -(baselines[name]["value"] or {"estimate": -np.inf})["estimate"]
    )
    rows = [("Policy", results, POLICY), ("Usual care", {"value": results["usual_care"]}, USUAL)]
    rows += [(short(name, 20), baselines[name], OTHER) for name in [*list(baselines)[:2], *constants[:_MOST_CONSTANTS]]]
    figure = Figure((WIDTH, 0.75 + 0.22 * len(rows)))
    left, right = figure.subplots(1, 2, sharey=True)
    for place, (_, score, colour) in enumerate(rows):
        if score["value"] is None:
            note = {"color": colour, "style": "italic", "va": "center", "backgroundcolor": "white"}
            left.text(0.03, place, "no estimate", note, transform=left.get_yaxis_transform())
        for axes, key in ((left, "value"), (right, "gain")):
            if interval := score.get(key):
                axes.plot([interval["low"], interval["high"]], [place] * 2, color=colour, lw=1.8)
                axes.plot(interval["estimate"], place, "s" if colour == USUAL else "o", color=colour, ms=6)
    left.axvline(results["usual_care"]["estimate"], color=USUAL, lw=0.7, ls=":", zorder=0)
    right.axvline(0, color=USUAL, lw=0.7, ls=":", zorder=0)
    if truth := results.get("simulated_truth"):
        # The estimate is of the folds' policies, not of the saved one.
        cross: dict[str, Any] = {"marker": "x", "ls": "", "color": WARNING, "ms": 7, "mew": 1.5}
        left.plot([truth["folds"], truth["usual_care"]], [0, 1], label="Truth", **cross)
        right.plot(truth["folds"] - truth["usual_care"], 0, **cross)
        figure.legend(loc="lower left", handletextpad=0.1, borderaxespad=0.1)
    left.set_yticks(range(len(rows)), [name for name, _, _ in rows])
    left.get_yticklabels()[0].set(fontweight="bold", color=POLICY)
    left.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"Expected return\n(discount {results['discount']:g})")
    right.set_xlabel("Difference from\nusual care")
    for axes in (left, right):
        axes.spines["left"].set_visible(False)
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    return figure


def _paired_bars(axes: Axes, labels: list[str], usual: Any, policy: Any) -> None:
    places = np.arange(len(labels))
    axes.barh(places - 0.2, usual, 0.38, color=OTHER, label="Usual care")
    axes.barh(places + 0.2, policy, 0.38, color=POLICY, label="Policy")
    axes.set_yticks(places, labels)
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlabel("Share of decisions")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderpad=0, columnspacing=1, handlelength=1)


def action_mix(results: Results) -> Figure:
    mix = results["diagnostics"]["differences"]
    usual, policy = np.array(mix["usual_care"]), np.array(mix["policy"])
    shown = np.sort(np.argsort(-np.maximum(usual, policy))[:_MOST_BARS])
    figure = Figure((WIDTH, 0.9 + 0.3 * len(shown)))
    axes = figure.subplots()
    _paired_bars(axes, [short(mix["actions"][code]) for code in shown], usual[shown], policy[shown])
    for bars in axes.containers:
        axes.bar_label(bars, fmt="{:.1%}", padding=3, fontsize=8)  # type: ignore[arg-type]
    axes.margins(x=0.14)
    axes.set_ylabel("Action")
    return figure


def profiles(results: Results) -> Figure | None:
    """How often the most changed actions are taken, along the columns where the change varies most."""
    mix = results["diagnostics"]["differences"]
    if not mix["profiles"]:
        return None
    moved = np.abs(np.vstack([np.subtract(it["policy"], it["usual_care"]) for it in mix["profiles"]])).sum(axis=0)
    # Of two actions, the rarer one tells the whole story.
    shown = [np.argmin(mix["usual_care"])] if len(moved) == 2 else list(np.sort(np.argsort(-moved)[: len(ACTIONS)]))
    figure = Figure((WIDTH, 2.9))
    panels = figure.subplots(1, len(mix["profiles"]), sharey=True, squeeze=False)[0]
    styles: dict[str, Any] = {
        "policy": {"marker": "o"},
        "usual_care": {"marker": "o", "ls": "--", "mfc": "white"},
    }
    for axes, profile in zip(panels, mix["profiles"], strict=True):
        groups = profile["groups"]
        # Only neighbouring ranges of a number are joined by a line.
        joined = len(groups) - (groups[-1] == "missing") if profile["ordered"] else 0
        for code, colour in zip(shown, ACTIONS, strict=False):
            for key, style in styles.items():
                shares = np.array(profile[key])[:, code]
                axes.plot(shares[:joined], color=colour, lw=1.3, ms=4, **style)
                axes.plot(range(joined, len(groups)), shares[joined:], color=colour, ms=4, **style | {"ls": ""})
        axes.set_xticks(
            range(len(groups)),
            [short(it, 12) for it in groups],
            rotation=55,
            ha="right",
            rotation_mode="anchor",
        )
        axes.set(xlabel=fill(short(profile["column"], 26), 13), xlim=(-0.4, len(groups) - 0.6))
    figure.align_xlabels()
    panels[0].set_ylabel("Share of decisions")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    handles = [Line2D([], [], color=colour, lw=4) for colour in ACTIONS[: len(shown)]]
    handles += [Line2D([], [], color=USUAL, lw=1.3, ms=4, **style) for style in styles.values()]
    labels = [*(f"Action {short(mix['actions'][code], 14)}" for code in shown), "Policy", "Usual care"]
    figure.legend(handles, labels, loc="outside upper center", ncols=3, columnspacing=1.2, handlelength=1.6)
    return figure


def overlap(results: Results) -> Figure:
    found = results["diagnostics"]["overlap"]
    figure = Figure((WIDTH, 2.6))
    left, right = figure.subplots(1, 2, width_ratios=[6, 5])
    bands = [f"{100 * low:g} to {100 * high:g}%" for low, high in pairwise(found["edges"])]
    _paired_bars(left, bands[::-1], found["usual_care"][::-1], found["policy"][::-1])
    left.set(ylabel="Clinicians' probability of the action", title="a")
    right.plot([0, 1], [0, 1], color=OTHER, lw=0.7, ls=":")
    right.plot(found["calibration"]["predicted"], found["calibration"]["observed"], "o", color=USUAL, ms=5)
    right.set(xlabel="Predicted probability", ylabel="Observed frequency", title="b")
    return figure


def drivers(results: Results) -> Figure | None:
    found = (results["diagnostics"]["drivers"] or [])[:_MOST_BARS]
    if not any(driver["change"] for driver in found):
        return None
    figure = Figure((WIDTH, 0.7 + 0.2 * len(found)))
    axes = figure.subplots()
    bars = axes.barh(range(len(found)), [driver["change"] for driver in found], 0.65, color=POLICY)
    axes.bar_label(bars, fmt="{:.1%}", padding=3, fontsize=8)
    axes.set_yticks(range(len(found)), [short(driver["column"]) for driver in found])
    axes.set(xlabel="Share of the advice that changes\nwhen the column is shuffled", ylim=(len(found) - 0.4, -0.6))
    axes.margins(x=0.14)
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure
