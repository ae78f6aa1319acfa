"""The outcome of a gait study, and the folder that it is saved as."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from titra.atomic import write_files
from titra.atomic.kinds import kind_of
from titra.display import card
from titra.gait.model import Model
from titra.progress import stage
from titra.report import gait_pages
from titra.report.gallery import Gallery, HasFigures
from titra.studies.result import json_bytes

FILES = "report.html", "results.json", "model.titra"


def page_of(folder: Path, subject: str) -> Path:
    return folder / "subjects" / f"{subject}.html"


@dataclass(frozen=True, eq=False, repr=False)
class Result(HasFigures):
    """What `run_study` found.

    Attributes
    ----------
    model : Model
        The fitted network.
    results : dict
        Every number in the report.
    summary : str
        The errors of the network and of its controls, in plain sentences.
    figures : list of str
        The names that `figure` takes. Those of a subject's page are like "park1/strides".
    """

    model: Model
    results: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Result: {self.summary}>"

    def _repr_html_(self) -> str:
        return card("Gait study", {"Subjects": len(self.results["subjects"])}, self.summary)

    @property
    def summary(self) -> str:
        """The errors of the network and of its controls, in plain sentences."""
        return gait_pages.summary(self.results)

    def to_frame(self) -> pd.DataFrame:
        """Give the errors as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each role and method: the mean `error`, then that of each feature, in between-subject SD.
        """
        return pd.DataFrame(
            {"role": name, "method": method, "error": row["error"]} | row["errors"]
            for name, role in self.results["roles"].items()
            for method, row in role["methods"].items()
        )

    def to_dict(self) -> dict[str, Any]:
        """Give what results.json holds.

        Returns
        -------
        dict
            It includes each subject's strides.
        """
        return {"summary": self.summary} | self.results

    def _gallery(self) -> Gallery:
        return gait_pages.all_figures(self.to_dict())

    def files(self, folder: str | os.PathLike[str]) -> dict[Path, bytes]:
        report, numbers, model = (Path(folder) / name for name in FILES)
        results = self.to_dict()
        files = {model: self.model.to_bytes(), numbers: json_bytes(results)}
        with stage("Drawing the report", len(results["subjects"])) as advance:
            for subject in results["subjects"]:
                files[page_of(Path(folder), subject["subject"])] = gait_pages.render_subject(results, subject).encode()
                advance()
            return files | {report: gait_pages.render(results).encode()}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.html, a page for each subject, results.json and model.titra.

        Parameters
        ----------
        folder : path
            The pages of an earlier study in it are removed.
        """
        place = Path(folder).expanduser()
        earlier, files = _pages_in(place), self.files(place)
        write_files(files)
        for page in earlier:
            # Where letter case is ignored, a page of another name may be the one just written.
            if not any(map(page.samefile, files)):
                page.unlink()


def _pages_in(folder: Path) -> list[Path]:
    """The subjects' pages of the study that the folder holds. Anything else in there is someone's own."""
    try:
        listed = {page_of(folder, it["subject"]) for it in json.loads((folder / FILES[1]).read_bytes())["subjects"]}
        return [page for page in (folder / "subjects").iterdir() if page in listed and kind_of(page, ".html")]
    except (OSError, ValueError, LookupError, TypeError):
        return []
