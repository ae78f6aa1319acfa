"""The report's figures. Each takes the results as `results.json` holds them."""

from itertools import pairwise
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from titra.report.gallery import Drawing
from titra.report.style import ACTIONS, OTHER, POLICY, USUAL, WARNING, WIDTH, percentage, short, wrapped

Results = dict[str, Any]

_MOST_CONSTANTS, _MOST_BARS = 4, 12


def forest(rows: list[tuple[str, Results, str]], measure: str, usual: str, *, risk: bool) -> Figure:
    """Each row's value beside its paired difference from the row in the colour of usual care."""
    figure = Figure((WIDTH, 0.8 + 0.23 * len(rows)))
    left, right = panels = figure.subplots(1, 2, sharey=True)
    for place, (_, score, colour) in enumerate(rows):
        if score["value"] is None:
            note = {"color": colour, "style": "italic", "va": "center", "backgroundcolor": "white"}
            left.text(0.03, place, "no estimate", note, transform=left.get_yaxis_transform())
        for axes, key, origin in (left, "value", score["value"]), (right, "gain", {"estimate": 0}):
            if interval := score.get(key):
                axes.plot([interval["low"], interval["high"]], [place] * 2, color=colour, lw=1.8)
                axes.plot(interval["estimate"], place, "s" if colour == USUAL else "o", color=colour, ms=6)
            if colour == USUAL:
                axes.axvline(origin["estimate"], color=USUAL, lw=0.7, ls=":", zorder=0)
    left.set_yticks(range(len(rows)), [short(name, 20) for name, _, _ in rows])
    left.set(ylim=(len(rows) - 0.4, -0.6), xlabel=measure)
    right.set_xlabel(f"Difference from\n{usual.lower()}")
    for axes in panels:
        axes.spines["left"].set_visible(False)
        axes.tick_params(axis="y", length=0)
        scale(axes.xaxis, risk=risk)
    return figure


def scale(axis: Any, *, risk: bool) -> None:
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if risk:
        axis.set_major_formatter(percentage)


def heading(results: Results) -> str:
    name = short(results["outcome"]["name"], 50)
    return fill(name[0].upper() + name[1:], 26)


def values(results: Results) -> Figure | None:
    """The policy against usual care and the baselines."""
    baselines, event = results["baselines"], bool(results["outcome"]["event"])
    if not any(it["value"] for it in (results, *baselines.values())):
        return None
    worse = 1 if event else -1
    constants = sorted(
        list(baselines)[2:], key=lambda name: worse * it["estimate"] if (it := baselines[name]["value"]) else np.inf
    )
    measure = heading(results) if event else f"Expected return\n(discount {results['discount']:g})"
    rows = [("Policy", results, POLICY), ("Usual care", {"value": results["usual_care"]}, USUAL)]
    rows += [(name, baselines[name], OTHER) for name in [*list(baselines)[:2], *constants[:_MOST_CONSTANTS]]]
    figure = forest(rows, measure, "usual care", risk=event)
    left, right = figure.axes
    left.get_yticklabels()[0].set(fontweight="bold", color=POLICY)
    if truth := results.get("simulated_truth"):
        # The estimate is of the folds' policies, not of the saved one.
        cross: dict[str, Any] = {"marker": "x", "ls": "", "color": WARNING, "ms": 7, "mew": 1.5}
        left.plot([truth["folds"], truth["usual_care"]], [0, 1], label="Truth", **cross)
        right.plot(truth["folds"] - truth["usual_care"], 0, **cross)
        figure.legend(loc="lower left", handletextpad=0.1, borderaxespad=0.1)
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
        axes.set(xlabel=wrapped(profile["column"], 45 // len(panels)), xlim=(-0.4, len(groups) - 0.6))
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


def risk_curves(outcome: Results, usual: str, usual_curve: Results | None, curves: dict[str, Any]) -> Figure | None:
    """Usual care's, and the first few of the others that have one."""
    if usual_curve is None:
        return None
    figure = Figure((WIDTH, 3.1))
    axes, drawn = figure.subplots(), [(name, it) for name, it in curves.items() if it]
    for (name, curve), colour in zip([(usual, usual_curve), *drawn], (USUAL, *ACTIONS), strict=False):
        time, estimate, low, high = ([0, *it] for it in curve.values())
        axes.fill_between(time, low, high, color=colour, alpha=0.13, lw=0)
        axes.plot(
            time, estimate, color=colour, lw=1.5, ls="--" if colour == USUAL else "-", label=f" {short(name, 18)}"
        )
    axes.set(
        xlabel=short(outcome["unit"]).replace("_", " "),
        ylabel=f"Risk of {short(outcome['event'])}",
        xlim=(0, None),
        ylim=(0, None),
    )
    axes.yaxis.set_major_formatter(percentage)
    if outcome["unit"] == "rows":
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    figure.legend(loc="outside upper center", ncols=3, columnspacing=1.2, handlelength=1.6, handletextpad=0.3)
    return figure


def two_drugs(treatments: list[Results], shares: dict[str, Any]) -> Figure | None:
    """The first few policies' shares of the decisions at each pair of levels."""
    if not (shown := [(name, np.array(it)) for name, it in shares.items() if it][:4]):
        return None
    figure = Figure((WIDTH, 0.5 + 2.0 * -(-len(shown) // 2)))
    for place, (name, own) in enumerate(shown):
        axes = figure.add_subplot(-(-len(shown) // 2), 2, place + 1)
        axes.pcolormesh(own, cmap="Blues", vmin=0, vmax=1.7 * max(it.max() for _, it in shown))
        for (row, column), share in np.ndenumerate(own if max(own.shape) <= 7 else own[:0]):
            axes.text(column + 0.5, row + 0.5, f"{100 * share:.0f}" * bool(share), ha="center", va="center", fontsize=8)
        for axis, it in zip((axes.yaxis, axes.xaxis), treatments, strict=True):
            axis.set_ticks(
                np.arange(len(it["levels"])) + 0.5, [short(str(level), 8) for level in it["levels"]], fontsize=8
            )
            axis.set_label_text(short(it["name"], 20))
        axes.set_title(short(name, 22))
    return figure


def curves(results: Results) -> Figure | None:
    found = results["curves"]
    return found and risk_curves(results["outcome"], "Usual care", found["usual_care"], {"Policy": found["policy"]})


def grids(results: Results) -> Figure | None:
    return two_drugs(results["data"]["treatments"], results["diagnostics"]["grids"])


def drawings(results: Results) -> list[Drawing]:
    return [] if results["diagnostics"] is None else [values, action_mix, profiles, overlap, drivers, curves, grids]
