"""A folder of walks, one file for each subject."""

import os
import re
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from titra.data.files import PARQUET, WORKBOOKS
from titra.data.names import listing
from titra.data.statistical import STATISTICAL
from titra.errors import DataWarning, TableError
from titra.gait.features import all_features, named
from titra.gait.walks.clinic import described
from titra.gait.walks.copies import find_copies
from titra.gait.walks.groups import Groups
from titra.gait.walks.records import Reader
from titra.gait.walks.walk import Walk, subject_of, unpacked
from titra.parallel import parallel_map
from titra.progress import stage

_ENDINGS = (".hea", ".ts", ".csv", ".tsv", ".txt", *PARQUET, *WORKBOOKS, *STATISTICAL)
_SUBJECT_TABLES = "subjects", "participants", "groups"
_NOT_WALKS = re.compile(
    r"[.~].*|readme.*|licen[cs]e|sha256sums|format|demographics|subject-description|records|annotators|features"
)
_NOT_DATA = re.compile(r"\.(?:html?|md|pdf|docx?|png|jpe?g|svg|json|toml|ini|db|py|r|m|ipynb|titra)")


class LeftOut(NamedTuple):
    subject: str
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """The walks that could be read, and why the others could not.

    Attributes
    ----------
    name : str
        The folder's or the file's name.
    foot : str
        "left" or "right".
    walks : tuple
        Each has `subject`, `group`, `strides` in seconds without outliers, `cv`, `age` and `stage`.
    left_out : tuple
        Each has `subject` and `reason`.
    """

    name: str
    foot: str
    walks: tuple[Walk, ...]
    left_out: tuple[LeftOut, ...]

    def __repr__(self) -> str:
        return f"<Cohort {self.name}: {len(self.walks)} walks, {len(self.left_out)} left out>"

    def features(self) -> pd.DataFrame:
        """Measure every walk.

        Returns
        -------
        pandas.DataFrame
            A row for each subject: what was removed, and the ten features.
        """
        return pd.DataFrame(it.audit | named(all_features(it.strides)) for it in self.walks)


def input_files(source: Path) -> list[Path]:
    """Every file that `read` may open, in natural order."""
    return [source] if source.is_file() else [it for it in _listed(source) if unpacked(it).suffix.lower() in _ENDINGS]


def _unread(source: Path, read: list[Path]) -> list[str]:
    """Files that may be walks under another ending. A WFDB record's signal files share its name."""
    if source.is_file():
        return []
    known = {subject_of(it).casefold() for it in read}
    others = (it for it in _listed(source) if it not in read and not _NOT_DATA.fullmatch(it.suffix.lower()))
    return [it.name for it in others if it.stem.casefold() not in known]


def _descriptions(source: Path) -> list[Path]:
    """The tables in which gaitndd and gaitpdb describe their subjects."""
    return [source / name for name in ("subject-description.txt", "demographics.txt") if (source / name).is_file()]


def _listed(source: Path) -> list[Path]:
    try:
        files = [it for it in source.iterdir() if not it.is_dir()]
    except OSError as error:
        raise TableError(f"{source} cannot be opened: {error.strerror}. Give a folder of walks.") from error
    files = [it for it in files if not _NOT_WALKS.fullmatch(subject_of(it).lower())]
    return sorted(files, key=lambda it: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), it.stem), it.name))


def read(
    source: str | os.PathLike[str],
    *,
    foot: str = "left",
    subjects: str | os.PathLike[str] | None = None,
    column: str | None = None,
    raw: bool = False,
    skip: float = 20.0,
) -> Cohort:
    """Read a folder of walks, or one walk. A file that cannot be used is left out with a warning.

    Parameters
    ----------
    source : path
        A folder with one file for each subject, or one such file.
    foot : {"left", "right"}
        The foot whose strides are read.
    subjects : path, optional
        A table of subject and group, and if known of age and Hoehn and Yahr stage.
    column : str, optional
        The column or signal to read.
    raw : bool
        Where a subject has both a table and a WFDB record, read the record.
    skip : float
        The seconds left out at the start of a force signal.

    Returns
    -------
    Cohort
    """
    source, reader = Path(source).expanduser(), Reader(foot, column, skip)
    files = input_files(source)
    lists = [it for it in files if subject_of(it).lower() in _SUBJECT_TABLES]
    if subjects is None and len(lists) > 1:
        raise TableError(f"{source} has both {lists[0].name} and {lists[1].name}. Choose one with --subjects.")
    listed = Path(subjects).expanduser() if subjects is not None else next(iter(lists), None)
    groups = Groups.read(listed) if listed else Groups()

    by_subject: dict[str, list[Path]] = {}
    for file in files:
        if file not in lists and not (listed and file.resolve() == listed.resolve()):
            by_subject.setdefault(subject_of(file).casefold(), []).append(file)
    endings = "Walks end in .ts, .csv, .tsv, .txt, .xlsx, .parquet or .hea, or are SAS, Stata or SPSS files."
    if not by_subject:
        raise TableError(f"{source} holds no walks. {endings}")
    if unread := _unread(source, files):
        warnings.warn(f"{source} also holds {listing(unread)}, which titra skips. {endings}", DataWarning, stacklevel=2)
    if listed and not any(map(groups.as_listed, files)):
        raise TableError(f"{listed} gives a group to no file in {source}. List the files' names, without endings.")
    with stage(f"Reading {source.name}"):
        found = parallel_map(partial(_read_subject, reader, groups, raw), by_subject.values())
    walks = tuple(it for it in found if isinstance(it, Walk))
    left_out = tuple(it for it in found if isinstance(it, LeftOut))
    if not walks:
        others = f" None of the {len(left_out) - 1} other walks can be used either." if len(left_out) > 1 else ""
        raise TableError(left_out[0].reason + others)
    if guessed := [
        it[0].name for it in by_subject.values() if listed and groups.as_listed(it[0]) is None and groups.of(it[0])
    ]:
        message = f"{listed} does not list {listing(guessed)}, so the group comes from the file's name."
        warnings.warn(message, DataWarning, stacklevel=2)
    for subject, reason in left_out:
        warnings.warn(f"{subject} is left out. {reason}", DataWarning, stacklevel=2)
    for copies in find_copies(walks):
        message = f"{listing([it.subject for it in copies])} are the same walk. Keep the one whose name is right."
        warnings.warn(message, DataWarning, stacklevel=2)
    # The reasons go into reports, which have no use for this machine's folders.
    brief = tuple(it._replace(reason=it.reason.replace(f"{source}{os.sep}", "")) for it in left_out)
    return Cohort(
        source.resolve().name, foot, described(walks, [*filter(None, [listed]), *_descriptions(source)]), brief
    )


def _read_subject(reader: Reader, groups: Groups, raw: bool, files: list[Path]) -> Walk | LeftOut:
    file, *others = [it for it in files if (it.suffix.lower() == ".hea") == raw] or files
    subject = subject_of(file)
    if re.search(r"[\x00-\x1f\ud800-\udfff]", subject):
        return LeftOut(ascii(subject), f"The name {file.name!a} is not plain text. Rename the file.")
    if others:
        return LeftOut(subject, f"{file.name} and {others[0].name} are the same subject's. Keep one, or rename one.")
    try:
        return Walk.clean(file, groups.of(file), reader.strides(file))
    except TableError as error:
        return LeftOut(subject, str(error))
