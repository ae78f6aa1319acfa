"""What the commands print. Users' text is never read as markup."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from titra.data.trajectories import Trajectories
    from titra.icu import Study
    from titra.studies.result import Result


def say(content: object) -> None:
    from rich.console import Console

    Console(markup=False, emoji=False, highlight=False).print(content, soft_wrap=isinstance(content, str))


def _table(headings: list[str], rows: list[list[str]]) -> None:
    from rich import box
    from rich.table import Column, Table

    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    say(table)


def audit(about: dict[str, Any]) -> None:
    discount = "none" if about["default_discount"] is None else f"{about['default_discount']:g}"
    say(
        f"{about['rows']:,} rows, {about['episodes']:,} episodes ({about['censored']:,} censored), "
        f"{about['patients']:,} patients. Default discount: {discount}."
    )
    _table(["Role", "Column"], [[role, name] for role, name in about["roles"].items()])
    _table(
        ["Action", "Rows", "Impossible in"],
        [[it["action"], f"{it['rows']:,}", f"{it['impossible']:,}"] for it in about["actions"]],
    )
    _table(
        ["State column", "Kind", "Missing", "Median (quartiles)"],
        [[it["name"], it["kind"], f"{it['missing']:.1%}", it["summary"]] for it in about["state"]],
    )


def flow(rules: Iterable[tuple[str, int, int]]) -> None:
    _table(["Cohort", "Removed", "Left"], [[rule, f"{removed:,}", f"{left:,}"] for rule, removed, left in rules])


def frame(rows: "pd.DataFrame") -> None:
    """A frame of text, without its empty columns."""
    rows = rows.loc[:, (rows != "").any()]
    _table([name.capitalize() for name in rows], rows.to_numpy().tolist())


def ranking(candidates: list[dict[str, Any]]) -> None:
    if any(it["validation_gain"] for it in candidates):
        _table(
            ["Candidate", "Gain on validation patients", ""],
            [[it["name"], str(it["validation_gain"] or "no estimate"), "chosen" * it["chosen"]] for it in candidates],
        )


def findings(data: "Trajectories", *levels: str) -> None:
    for finding in data.findings:
        if finding.level in levels:
            say(f"{finding.level.capitalize()}: {finding.message}")


def comparison(results: dict[str, Any], page: Path) -> None:
    from titra.report.sentences import comparison_sentences

    say("\n".join(comparison_sentences(results)))
    for name, own in results["diagnostics"].items():
        if not own["departures"][0]["changed"]:
            say(f"Warning: {name} changes no decision. Check its conditions.")
        for it in own["missing"]:
            say(f"Warning: {name} turns on a missing {it['column']} in {it['share']:.1%} of decisions.")
    say(f"Open {page}")


def result(found: "Result | Study", page: Path) -> None:
    say(f"Verdict: {found.verdict}. {found.summary}\nOpen {page}")
