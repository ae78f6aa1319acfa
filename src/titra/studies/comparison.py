"""The result of comparing protocols, and the folder that it is saved as."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from titra.atomic import write_files
from titra.display import card
from titra.evaluation.contrasts import Contrast, Scored, SideBySide
from titra.evaluation.intervals import Interval
from titra.report import tables
from titra.report.sentences import comparison_sentences
from titra.studies.result import plain, study_files


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `titra.compare` found. With an event, values are its risks, and lower is `better`.

    Attributes
    ----------
    usual_care : Interval
        The value of the care that was given.
    protocols : dict of Scored
        By name, each protocol's `verdict`, `value` and `gain` over usual care.
    contrasts : list of Contrast
        Each pair's `verdict` and `difference`.
    level : float
        That of each difference's interval, so that all of them hold together in 95%.
    outcomes : dict of SideBySide
        The same four for each further outcome. Its verdicts are `higher` and `lower`.
    diagnostics : dict
        By protocol, its support, balance, departures from usual care and risk curve.
    context : dict
        The outcome, the cohort, the audit and the settings.
    """

    usual_care: Interval
    protocols: dict[str, Scored]
    contrasts: list[Contrast]
    level: float
    outcomes: dict[str, SideBySide]
    diagnostics: dict[str, dict[str, Any]]
    context: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Comparison: {', '.join(f'{name} {it.verdict}' for name, it in self.protocols.items())}>"

    def _repr_html_(self) -> str:
        facts = {name: f"{it.verdict}: {it.value or it.reason}" for name, it in self.protocols.items()}
        return card(f"Comparison: {self.context['outcome']['name']}", {"Usual care": self.usual_care} | facts)

    @property
    def summary(self) -> str:
        """A plain sentence for each protocol."""
        return self.to_dict()["summary"]

    def to_dict(self) -> dict[str, Any]:
        """What `results.json` holds: aggregates only."""
        results = plain({name: it for name, it in vars(self).items() if name != "context"} | self.context)
        return {"summary": " ".join(comparison_sentences(results))} | results

    def to_frame(self, table: str = "estimates") -> pd.DataFrame:
        """One of the tables that `save` writes: estimates, contrasts, curves, patients, balance or departures."""
        return tables.frame(self.to_dict(), table)

    def files(self, folder: str | os.PathLike[str]) -> dict[Path, bytes]:
        from titra.report.comparison import render

        results = self.to_dict()
        saved = {Path(folder, "tables", f"{name}.csv"): tables.csv(results, name) for name in tables.TABLES}
        return study_files(folder, results, render, None) | saved

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.html, results.json, and the tables as CSV. A failure leaves earlier ones whole."""
        write_files(self.files(folder))
