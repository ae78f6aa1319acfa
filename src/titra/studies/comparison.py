"""The result of comparing protocols, and the folder that it is saved as."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from titra.atomic import write_files
from titra.display import card
from titra.evaluation.contrasts import Contrast, Scored, SideBySide
from titra.evaluation.intervals import Interval
from titra.report import tables
from titra.report.gallery import Gallery, HasFigures, gallery
from titra.report.sentences import comparison_sentences
from titra.studies.result import plain, study_files


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(HasFigures):
    """What `compare` found. With an event, a value is the risk of it, and lower is `better`.

    Attributes
    ----------
    summary : str
        A plain sentence for each protocol.
    usual_care : Interval
        The value of the care that was given.
    protocols : dict
        By name, each protocol's `verdict`, `value`, `gain` over usual care and, for a risk, `ratio` to usual care.
        `pointwise` is the gain had this been the only comparison, and `reason` says why a verdict is `unsupported`.
    contrasts : list
        For each pair, the `protocol`, the one that it is set `against`, and their `verdict`, `difference` and `ratio`.
    level : float
        The confidence level of each gain, difference and ratio, at which all of them hold together in 95%.
    outcomes : dict
        By column, each further outcome's `usual_care`, `protocols`, `contrasts` and `level`. Its verdicts say `higher`
        and `lower` in place of `better` and `worse`.
    diagnostics : dict
        By protocol, its `effective_sample_size`, `untried` decisions, `balance`, `departures` from usual care,
        `sensitivity` to hidden confounding and risk `curve`.
    context : dict
        The `outcome`, the `cohort`, the audit of the `data`, the `checks` on the table and the settings.
    figures : list of str
        The names that `figure` takes.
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
        """Give what results.json holds.

        Returns
        -------
        dict
            Aggregates only.
        """
        results = plain({it.name: getattr(self, it.name) for it in fields(self) if it.name != "context"} | self.context)
        return {"summary": " ".join(comparison_sentences(results))} | results

    def to_frame(self, table: str = "estimates") -> pd.DataFrame:
        """Give one of the tables that `save` writes.

        Parameters
        ----------
        table : {"estimates", "contrasts", "curves", "patients", "balance", "departures"}
            The first has a row for each outcome and protocol, and the second for each outcome and pair of them.

        Returns
        -------
        pandas.DataFrame
            An interval takes three columns, such as `gain`, `gain_low` and `gain_high`.
        """
        return tables.frame(self.to_dict(), table)

    def _gallery(self) -> Gallery:
        from titra.report.comparison import DRAWINGS

        return gallery(DRAWINGS, self.to_dict())

    def files(self, folder: str | os.PathLike[str]) -> dict[Path, bytes]:
        from titra.report.comparison import render

        results = self.to_dict()
        saved = {Path(folder, "tables", f"{name}.csv"): tables.csv(results, name) for name in tables.TABLES}
        return study_files(folder, results, render, None) | saved

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.html, results.json, and the tables as CSV. A failure leaves earlier ones whole.

        Parameters
        ----------
        folder : path
            It is made if it does not exist. Only titra's own earlier outputs are replaced.
        """
        write_files(self.files(folder))
