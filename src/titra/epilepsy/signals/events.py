"""When a slice seized and how it was paced, from an events file or a recording's annotations."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from titra.arrays import Floats
from titra.data import cells
from titra.data.files import load_table
from titra.data.names import listing, name_key
from titra.data.table import Table
from titra.epilepsy.signals.formats import edf
from titra.epilepsy.signals.formats.recording import Annotation, Recording
from titra.errors import DataWarning, NoRowsError, RecordingError, SettingError

_HERTZ = r"(\d+(?:[.,]\d+)?) ?(?:hz)?"
_MEANING = re.compile(
    rf"(?:(?P<seizure>seizure|sz(?: (?:foc|gen|uo)\b.*)?)|stim(?:ulation)?(?: {_HERTZ})?)"
    r"(?: (?P<edge>start|onset|on|end|offset|stop|off))?"
)
_SUSPECT = re.compile(r"seiz|\bsz\b|\bictal|stim|\bsle\b|\blfs\b|\d ?hz")
_NOTHING = "ignore", "background", "bckg", "normal", "baseline", "artefact", "artifact"
_ENDS = "end", "offset", "stop", "off"
# Periods that overlap by less than this were only rounded.
_SLACK = 0.05


class _Mark(NamedTuple):
    onset: float
    duration: float
    text: str
    frequency: float = np.nan


@dataclass(frozen=True, eq=False)
class Events:
    """`seizures` is [n, (start, stop)] and `stimulation` is [n, (start, stop, Hz)], in seconds and in order."""

    source: str
    seizures: Floats
    stimulation: Floats
    model_labelled: bool = False

    def rate_at(self, times: Floats) -> Floats:
        _, stop, hertz = np.vstack([np.zeros(3), self.stimulation]).T
        period = np.searchsorted(self.stimulation[:, 0], times, "right")
        return np.where(times < stop[period], hertz[period], 0.0)

    def seizure_seconds(self, until: Floats) -> Floats:
        """The time spent in seizure before each moment."""
        if not len(self.seizures):
            return np.zeros_like(until, float)
        so_far = np.cumsum(np.diff(self.seizures) * [0, 1])
        return np.interp(until, self.seizures.ravel(), so_far)

    def within(self, recording: Recording, end: float, slack: float) -> "Events":
        """Clipped to the recording. Only after a crash may an event outlast it, since that suggests other units."""

        def clipped(kind: str, periods: Floats) -> Floats:
            for start, stop in () if recording.unfinished else periods[:, :2]:
                if kind == "seizure" and stop == np.inf:
                    raise RecordingError(f"{self.source}: the seizure at {start:g} s never ends. Mark its end.")
                if start >= end or end + slack < stop < np.inf:
                    raise RecordingError(
                        f"{self.source}: the {kind} from {start:g} s to {stop:g} s lies outside "
                        f"{recording.path.name}, which ends at {end:g} s. Give times in seconds from its first sample."
                    )
            if (outside := (periods[:, 1] <= 0) | (periods[:, 0] >= end)).any():
                message = (
                    f"{self.source}: {outside.sum():,} of {len(periods):,} {kind} periods are left out, because they "
                    f"lie before or after {recording.path.name}. The first starts at {periods[outside][0, 0]:g} s."
                )
                warnings.warn(message, DataWarning, stacklevel=2)
            times = periods[~outside, :2].clip(0, end if recording.unfinished else np.inf)
            return np.column_stack([times, periods[~outside, 2:]])

        return replace(
            self, seizures=clipped("seizure", self.seizures), stimulation=clipped("stimulation", self.stimulation)
        )

    def to_bytes(self) -> bytes:
        """A BIDS-style events file."""
        rows = [(start, stop - start, "seizure", np.nan) for start, stop in self.seizures]
        rows += [(start, stop - start, "stimulation", hertz) for start, stop, hertz in self.stimulation]
        table = pd.DataFrame(sorted(rows), columns=["onset", "duration", "trial_type", "frequency"])
        if self.model_labelled:
            table["labelled_by"] = np.where(table["trial_type"] == "seizure", "model", "n/a")
            if not len(self.seizures):
                table.loc[len(table)] = 0, 0, "background", np.nan, "model"
        return table.to_csv(sep="\t", index=False, na_rep="n/a", float_format="%.10g", lineterminator="\n").encode()


def _key(text: str) -> str:
    return re.sub(r"[\s_:]+", " ", unicodedata.normalize("NFC", text)).strip().casefold()


def vocabulary(words: Mapping[str, str | float] | None) -> dict[str, str]:
    """A lab's own words, each with its meaning in titra's. A bare number is stimulation at that rate."""
    known = {}
    for word, meaning in (words or {}).items():
        known[_key(word)] = said = re.sub(r"^(?=\d)", "stimulation ", _key(str(meaning)))
        if said != "ignore" and not _MEANING.fullmatch(said):
            raise SettingError(
                f"The label {word!r} cannot mean {meaning!r}. Use seizure, seizure start, seizure end, stimulation, "
                "a rate such as 0.5, '0.5 start', stimulation end, or ignore."
            )
    return known


def read_events(
    signal: Path, annotations: Iterable[Annotation], file: Path | None, words: Mapping[str, str]
) -> Events | None:
    """The labels, or None if there are none. Annotations supply whichever kind of event the file lacks."""
    marks = [_Mark(*annotation) for annotation in annotations]
    if file is None:
        seizures, stimulation = _periods(str(signal), marks, words)
        return Events(str(signal), seizures, stimulation) if len(seizures) or len(stimulation) else None
    listed, model_labelled = _read_file(file, signal)
    seizures, stimulation = _periods(str(file), listed, words)
    if not len(seizures) or not len(stimulation):
        own = _periods(str(signal), marks, words, seizures=not len(seizures), stimulation=not len(stimulation))
        seizures, stimulation = np.vstack([seizures, own[0]]), np.vstack([stimulation, own[1]])
    # Under another name, a seizure or a period of pacing would otherwise vanish.
    nothing = not len(seizures) and not len(stimulation)
    _refuse(str(file), [mark for mark in _unknown(listed, words) if mark.duration or nothing])
    return Events(str(file), seizures, stimulation, model_labelled)


def _unknown(marks: Iterable[_Mark], words: Mapping[str, str]) -> list[_Mark]:
    meanings = ((mark, words.get(_key(mark.text), _key(mark.text))) for mark in marks)
    return [mark for mark, meaning in meanings if meaning not in _NOTHING and not _MEANING.fullmatch(meaning)]


def _refuse(source: str, marks: list[_Mark]) -> None:
    if texts := list(dict.fromkeys(mark.text for mark in marks)):
        raise RecordingError(
            f"{source}: titra does not know the labels {listing(texts, 25)}. Say what they mean, as in "
            "--label 'WORD=seizure', --label 'WORD=0.5' for pacing, or --label 'WORD=ignore'."
        )


def _read_file(path: Path, signal: Path) -> tuple[list[_Mark], bool]:
    """The file's rows, and whether a model wrote some of them."""
    if not path.is_file():
        raise RecordingError(f"{path} is not a file. Check the path of the events.")
    if path.suffix.lower() in edf.ENDINGS:
        return [_Mark(*annotation) for annotation in edf.read_annotations(path, signal)], False
    if path.suffix.lower() in (".seizures", ".atr"):
        from titra.epilepsy.signals.formats.physionet import read_annotations

        return [_Mark(*annotation) for annotation in read_annotations(path)], False
    layout = "An events file has onset, duration, trial_type and, for stimulation, frequency."
    try:
        table = load_table(path, "onset")
    except NoRowsError as error:
        if "onset" not in map(name_key, error.columns):
            raise RecordingError(f"{path} has no column 'onset'. {layout}") from None
        return [], False
    onset = cells.numbers(table, table.require("onset", layout), "Give it in seconds.")
    duration = _amounts(table, table.require("duration", layout))
    kind = table.find("trial_type") or table.find("eventType") or table.require("trial_type", layout)
    frequency = _amounts(table, name) if (name := table.find("frequency")) else np.full(len(onset), np.nan)
    marks = map(_Mark, onset, np.nan_to_num(duration), table.cells[kind].astype("str").fillna(""), frequency)
    author = table.find("labelled_by")
    return list(marks), bool(author and (table.cells[author].astype("str").str.casefold() == "model").any())


def _amounts(table: Table, name: str) -> Floats:
    values = cells.optional_numbers(table, name, "Give a number alone, or n/a.")
    table.check(name, values < 0, "is negative. Correct it.")
    return values


def _periods(
    source: str, marks: list[_Mark], words: Mapping[str, str], *, seizures: bool = True, stimulation: bool = True
) -> tuple[Floats, Floats]:
    kinds: dict[bool, list[tuple[_Mark, str | None]]] = {True: [], False: []}
    for mark in sorted(marks, key=lambda mark: mark.onset):
        if meaning := _MEANING.fullmatch(words.get(_key(mark.text), _key(mark.text))):
            hertz = float(meaning[2].replace(",", ".")) if meaning[2] else mark.frequency
            if abs(hertz - mark.frequency) > 1e-6:
                where = f"{source}: {mark.text!r} at {mark.onset:g} s"
                raise RecordingError(
                    f"{where} means {hertz:g} Hz, but its frequency is {mark.frequency:g}. Correct one."
                )
            kinds[bool(meaning["seizure"])].append((mark._replace(frequency=hertz), meaning["edge"]))
    unknown = _unknown(marks, words)
    suspects = [mark for mark in unknown if mark.frequency > 0 or _SUSPECT.search(_key(mark.text))]
    _refuse(source, [mark for mark in suspects if mark.duration])
    if suspects:
        names = listing(list(dict.fromkeys(mark.text for mark in suspects)))
        message = f"{source}: {names} will be ignored. If that is wrong, say what is meant with --label."
        warnings.warn(message, DataWarning, stacklevel=2)
    return (
        _merged(_paired(source, kinds[True] if seizures else [], "seizure")),
        _paced(source, _paired(source, kinds[False] if stimulation else [], "stimulation")),
    )


def _paired(source: str, marks: list[tuple[_Mark, str | None]], kind: str) -> Floats:
    """[n, (start, stop, Hz)]. A start with no duration lasts until an end, or for pacing until the next start."""
    periods: list[list[float]] = []
    # Where one period ends as the next starts, the end comes first.
    for mark, edge in sorted(marks, key=lambda it: (it[0].onset, it[1] not in _ENDS)):
        under_way = bool(periods) and periods[-1][1] == np.inf
        where = f"{source}: {mark.text!r} at {mark.onset:g} s"
        if edge in _ENDS:
            if not under_way and not (periods and abs(periods[-1][1] - mark.onset) < 1):
                raise RecordingError(f"{where} ends a {kind} that never started. Mark its start.")
            periods[-1][1] = mark.onset
            continue
        if not mark.duration and edge is None:
            raise RecordingError(
                f"{where} has no duration. Give each {kind} period one, or mark both ends: "
                f"--label '{mark.text}={kind} start' --label 'WORD={kind} end'."
            )
        if under_way and kind == "seizure":
            raise RecordingError(f"{where} comes before the seizure at {periods[-1][0]:g} s has ended. Mark its end.")
        if under_way:
            periods[-1][1] = mark.onset
        periods.append([mark.onset, mark.onset + (mark.duration or np.inf), mark.frequency])
    return np.reshape(periods, (-1, 3))


def _merged(periods: Floats) -> Floats:
    """Each moment once, though a seizure may be listed for each channel or each reader."""
    reach = np.maximum.accumulate(periods[:, 1])
    fresh = periods[:, 0] > np.append(-np.inf, reach)[:-1]
    return np.column_stack([periods[fresh, 0], reach[np.roll(fresh, -1)]])


def _paced(source: str, periods: Floats) -> Floats:
    for start in periods[np.isnan(periods[:, 2]), 0]:
        raise RecordingError(
            f"{source}: the stimulation at {start:g} s has no frequency. Give it in Hz in a column 'frequency', "
            "or in its text, as in 'stimulation 0.5 Hz'."
        )
    for start in periods[(np.diff(periods[:, :2])[:, 0] < _SLACK) & (periods[:, 2] > 0), 0]:
        raise RecordingError(
            f"{source}: the stimulation at {start:g} s is as short as one pulse. List each period of pacing once, "
            "with its whole duration in seconds."
        )
    periods = np.unique(periods, axis=0)
    for (start, stop, _), (following, _, _) in pairwise(periods):
        if following < stop - _SLACK:
            raise RecordingError(
                f"{source}: the stimulation at {start:g} s and at {following:g} s overlap. Correct one."
            )
    # 0.2 in single precision is the same action as 0.2.
    return np.column_stack([periods[:, :2], periods[:, 2].round(6)])
