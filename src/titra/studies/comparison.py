"""The result of comparing protocols, and the folder that it is saved as."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from titra.atomic import write_files
from titra.display import card
from titra.evaluation.cohort import Balance
from titra.evaluation.contrasts import Contrast, Scored, SideBySide
from titra.evaluation.departures import Departure, Untried
from titra.evaluation.further import Curve
from titra.evaluation.intervals import Interval
from titra.evaluation.sensitivity import Sensitivity
from titra.report import tables
from titra.report.gallery import Gallery, HasFigures, gallery
from titra.report.sentences import comparison_sentences
from titra.studies.result import plain, study_files


class ProtocolDiagnostics(NamedTuple):
    """The checks behind one protocol's verdict, and the data behind its figures.

    Attributes
    ----------
    effective_sample_size : float
        The number of patients that the estimate is worth, given its weights.
    memory, beyond_follow_up : float
        As in `Diagnostics`.
    estimator : str
        The name of the estimator that gave the verdict.
    not_markov : bool
        Whether rows were assumed to be Markov, and the table shows that they are not.
    modifies : bool
        Whether the protocol goes by what the clinician would have given.
    untried : Untried
        Where it has next to no precedent.
    missing : list of dict
        Each `column` that it reads, with the `share` of its decisions that turn on a missing value there.
    departures : list of Departure
        Where it parts from usual care.
    balance : list of Balance
        How alike the weights make the rows.
    grid : list of lists or None
        With two treatments, the share of the decisions at each pair of their levels.
    sensitivity : Sensitivity or None
        How much hidden confounding would erase its gain.
    curve : Curve or None
        With an event, the risk by each time.
    """

    effective_sample_size: float
    memory: float
    estimator: str
    beyond_follow_up: float
    not_markov: bool
    modifies: bool
    untried: Untried
    missing: list[dict[str, Any]]
    departures: list[Departure]
    balance: list[Balance]
    grid: list[list[float]] | None
    sensitivity: Sensitivity | None
    curve: Curve | None


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(HasFigures):
    """What `compare` found. With an event, a value is the risk of it, and lower is `better`.

    Attributes
    ----------
    summary : str
        A plain sentence for each protocol.
    usual_care : Interval
        The value of the care that was given.
    protocols : dict of str to `titra.results.Scored`
        Each protocol's `verdict`, `value` and `gain` over usual care.
    contrasts : list of `titra.results.Contrast`
        Each pair's `verdict` and `difference`.
    level : float
        The confidence level of each gain, difference and ratio, at which all of them hold together in 95%.
    outcomes : dict of str to `titra.results.SideBySide`
        The same for each further outcome, by its column.
    diagnostics : dict of str to `titra.results.ProtocolDiagnostics`
        The checks on each protocol.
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
    diagnostics: dict[str, ProtocolDiagnostics]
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
