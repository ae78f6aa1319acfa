"""Proposing seizures for recordings that nobody has labelled yet."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from titra.atomic import write_files
from titra.epilepsy.control.pacing import Pacing
from titra.epilepsy.signals.detector import Detector, held_out_agreement, teachers
from titra.epilepsy.signals.events import Events
from titra.epilepsy.signals.logs import Reading, read_logs
from titra.epilepsy.signals.recordings import find_recordings
from titra.epilepsy.signals.scoring import Agreement
from titra.errors import RecordingError, SettingError, require_whole
from titra.progress import stage


@dataclass(frozen=True)
class Proposals:
    """Model-labelled events by recording. `agreement` is the detector's on labelled slices that it had not seen."""

    events: dict[str, Events]
    agreement: Agreement | None

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write NAME_events.tsv for each. A file that is already there may hold someone's work, and is refused."""
        place = Path(folder).expanduser()
        files = {place / f"{name}_events.tsv": events.to_bytes() for name, events in self.events.items()}
        if taken := [path for path, content in files.items() if path.is_file() and path.read_bytes() != content]:
            raise SettingError(f"{taken[0]} exists, and labels are never replaced. Choose another --out.")
        write_files(files)
        return list(files)


def propose_labels(
    recordings: str | os.PathLike[str],
    teacher: str | os.PathLike[str] | None = None,
    reading: Reading | None = None,
    *,
    seed: int = 0,
) -> Proposals:
    """Detect the seizures in a recording, or in those of a folder that have none marked.

    Parameters
    ----------
    recordings : path
        A signal file, or a folder of them.
    teacher : path, optional
        A policy file, whose detector is used, or a folder of labelled recordings to learn one from. By default it
        is the recordings' own folder.
    reading : Reading, optional
    seed : int

    Returns
    -------
    Proposals
        The `events` by recording, the detector's held-out `agreement`, and `save(folder)`.
    """
    require_whole("seed", seed, 0)
    path, reading = Path(recordings), reading or Reading()
    source = Path(teacher) if teacher else path if path.is_dir() else path.parent
    pacing = Pacing.load(source) if source.is_file() else None
    reading = replace(reading, framing=pacing.framing) if pacing else reading
    logs = read_logs(find_recordings(path) if path.is_dir() else [path], reading)
    wanted = [log for log in logs if not (path.is_dir() and log.events and len(log.events.seizures))]
    if not wanted:
        raise RecordingError(f"Every recording in {path} has its seizures marked. To label one again, name it.")

    if pacing:
        for log in wanted:
            pacing.require_rate(log.recording.path, log.recording.sampling_rate)
        detector, agreement = pacing.detector, None
    else:
        if source != path:
            logs = read_logs(
                [other for other in find_recordings(source) if not other.samefile(wanted[0].recording.path)], reading
            )
        if not (marked := teachers(logs)):
            raise RecordingError(
                f"{source} has no recording in which a person has labelled seizures, with time between them. Label one."
            )
        wanted[0].require_like(marked[0])
        with stage("Learning the detector"):
            detector, agreement = Detector.fit(marked, seed), held_out_agreement(marked, seed)
    return Proposals({log.name: detector.propose(log) for log in wanted}, agreement)
