"""A result's tables, from the results as `results.json` holds them. Each has the same columns in every study."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from titra.data.files import csv_text
from titra.errors import SettingError

Results = dict[str, Any]
Rows = Iterator[list[Any]]
Tables = dict[str, tuple[Callable[[Results], Rows], list[str]]]


def _three(interval: dict[str, float] | None) -> list[float | None]:
    return list(interval.values()) if interval else [None] * 3


def _named(*intervals: str) -> list[str]:
    return [name + end for name in intervals for end in ("", "_low", "_high")]


def _outcomes(results: Results) -> dict[str, Results]:
    return {results["outcome"]["name"]: results} | results["outcomes"]


def _estimates(results: Results) -> Rows:
    for outcome, own in _outcomes(results).items():
        yield [outcome, "(usual care)", None, *_three(own["usual_care"]), *[None] * 7]
        for name, it in own["protocols"].items():
            yield [
                outcome,
                name,
                it["verdict"],
                *_three(it["value"]),
                *_three(it["gain"]),
                *_three(it["ratio"]),
                it["reason"],
            ]


def _contrasts(results: Results) -> Rows:
    for outcome, own in _outcomes(results).items():
        for it in own["contrasts"]:
            intervals = (number for key in ("difference", "ratio", "pointwise") for number in _three(it[key]))
            yield [outcome, it["protocol"], it["against"], it["verdict"], *intervals]


def _curves(results: Results) -> Rows:
    curves = {"(usual care)": results["usual_curve"]} | {
        name: it["curve"] for name, it in results["diagnostics"].items()
    }
    for name, curve in curves.items():
        yield from ([name, *point] for point in zip(*(curve or {}).values(), strict=True))


def _patients(results: Results) -> Rows:
    for group in results["cohort"]:
        cells = {"(patients)": group["patients"], "(episodes)": group["episodes"]} | group["columns"] | group["endings"]
        yield from ([group["treatment"], name, str(cell)] for name, cell in cells.items())


def _each(key: str) -> Callable[[Results], Rows]:
    return lambda results: ([name, *it.values()] for name, own in results["diagnostics"].items() for it in own[key])


def _scored(score: Results, *intervals: str) -> list[Any]:
    return [*(number for key in intervals for number in _three(score.get(key))), score.get("reason")]


def _policies(results: Results) -> Rows:
    """Only the policy and its short rule get verdicts. A table of a few patients has neither rule nor baselines."""
    rivals = ({"Short rule": results["short_rule"]} | results["baselines"]) if results["baselines"] else {}
    for outcome, own in ({results["outcome"]["name"]: results} | (results["outcomes"] or {})).items():
        scores = {"(usual care)": {"value": own["usual_care"]}, "Policy": own} | (rivals if own is results else {})
        for name, score in scores.items():
            yield [outcome, name, score.get("verdict"), *_scored(score, "value", "gain")]


def _estimators(results: Results) -> Rows:
    return ([name, *_scored(score, "value", "gain")] for name, score in (results["estimators"] or {}).items())


def _subgroups(results: Results) -> Rows:
    for group in results["subgroups"] or ():
        yield [group["column"], group["group"], group["patients"], group["verdict"], *_scored(group, *_THREE)]


def _verdicts(results: Results) -> Rows:
    return ([name, score["verdict"], *_scored(score, *_THREE)] for name, score in results["policies"].items())


_THREE = "value", "usual_care", "gain"
OF_A_POLICY: Tables = {
    "estimates": (_policies, ["outcome", "policy", "verdict", *_named("value", "gain"), "reason"]),
    "estimators": (_estimators, ["estimator", *_named("value", "gain"), "reason"]),
    "subgroups": (_subgroups, ["column", "group", "patients", "verdict", *_named(*_THREE), "reason"]),
}
OF_SEVERAL_POLICIES: Tables = {"policies": (_verdicts, ["policy", "verdict", *_named(*_THREE), "reason"])}
# Those of a comparison, which are also saved.
TABLES: Tables = {
    "estimates": (_estimates, ["outcome", "protocol", "verdict", *_named("value", "gain", "ratio"), "reason"]),
    "contrasts": (
        _contrasts,
        ["outcome", "protocol", "against", "verdict", *_named("difference", "ratio", "pointwise")],
    ),
    "curves": (_curves, ["protocol", "time", *_named("risk")]),
    "patients": (_patients, ["first_treatment", "characteristic", "summary"]),
    "balance": (_each("balance"), ["protocol", "column", "before", "after"]),
    "departures": (
        _each("departures"),
        ["protocol", "situation", "decisions", "changed", "moves_most", "usual_care", "under_protocol", "measure"],
    ),
}


def frame(results: Results, name: str, tables: Tables = TABLES) -> pd.DataFrame:
    if name not in tables:
        raise SettingError(f"There is no table {name!r}. Choose one of {', '.join(tables)}.")
    rows, columns = tables[name]
    return pd.DataFrame(rows(results), columns=columns)


def csv(results: Results, name: str) -> bytes:
    return csv_text(frame(results, name)).to_csv(index=False, lineterminator="\n").encode()
