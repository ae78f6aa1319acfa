"""The outcome of an epilepsy study, and the folder that it is saved as."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from titra.atomic import write_files
from titra.display import ShowsVerdict
from titra.evaluation.intervals import Interval
from titra.learn.policies.policy import Policy
from titra.report.gallery import Gallery, HasFigures, gallery
from titra.studies.result import plain, study_files

SCHEDULE = "schedule.tsv"


@dataclass(frozen=True, eq=False, repr=False)
class Result(ShowsVerdict, HasFigures):
    """A pacing policy, and how far the logs vouch for it.

    Attributes
    ----------
    verdict : str
        better, unclear, worse or unsupported, against the best fixed rate.
    summary : str
        The verdict in plain sentences.
    reason : str or None
        Why it is unsupported.
    value, usual_care, gain : Interval or None
        The return of the policy and of the best fixed rate, and their paired difference.
    policy : Policy
        For a `Controller`.
    details : dict
        The rest of results.json.
    schedule : pandas.DataFrame
        The experiment to run next, with a row for each period of each slice.
    figures : list of str
        The names that `figure` takes.
    """

    verdict: str
    summary: str
    reason: str | None
    value: Interval | None
    usual_care: Interval | None
    gain: Interval | None
    policy: Policy
    details: dict[str, Any]
    schedule: pd.DataFrame = field(default_factory=pd.DataFrame)

    _comparator = "Best fixed rate"

    def __repr__(self) -> str:
        return f"<Result: {self.verdict}; value {self.value}, best fixed rate {self.usual_care}, gain {self.gain}>"

    def to_dict(self) -> dict[str, Any]:
        """Give what results.json holds.

        Returns
        -------
        dict
        """
        names = "verdict", "summary", "reason", "value", "usual_care", "gain"
        return plain({name: getattr(self, name) for name in names} | self.details)

    def to_frame(self) -> pd.DataFrame:
        """Give the estimates as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each `policy`, `source` and `measure`, with its `estimate`, `low` and `high`.
        """
        return pd.DataFrame(
            {"policy": row["policy"], "source": source, "measure": measure} | interval._asdict()
            for row in self.details["policies"]
            for source, measures in row.items()
            if source != "policy" and measures
            for measure, interval in measures.items()
        )

    def _gallery(self) -> Gallery:
        from titra.report.epilepsy import DRAWINGS

        return gallery(DRAWINGS, self.to_dict())

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.html, results.json, policy.titra and schedule.tsv. A failure leaves earlier ones whole.

        Parameters
        ----------
        folder : path
        """
        from titra.report.epilepsy import render

        schedule = self.schedule.to_csv(sep="\t", index=False, lineterminator="\n").encode()
        write_files(study_files(folder, self.to_dict(), render, self.policy) | {Path(folder, SCHEDULE): schedule})
