"""The record of a run: its signal, its events, its decisions with their chances, and the policy that it ended with."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from titra.arrays import Floats
from titra.atomic import write_files
from titra.epilepsy.signals.events import Events
from titra.errors import TitraError
from titra.learn.policies.policy import Policy
from titra.learn.policies.storage import to_bytes


class Decision(NamedTuple):
    """One decision of a controller.

    Attributes
    ----------
    time, hertz : float
        The rate from this second on.
    reason : str
        starting, policy, held, titrated, check, safe, eased, or a fault.
    limited : bool
        Whether a limit cut the rate.
    seizure : bool
        Whether the detector saw one in the step that just ended.
    """

    time: float
    hertz: float
    reason: str
    limited: bool
    seizure: bool

    @property
    def line(self) -> str:
        """As a row of CSV."""
        return f"{self.time:.3f},{self.hertz:g},{self.reason},{self.limited:d},{self.seizure:d}"


def decisions_file(signal: Path) -> Path:
    return signal.with_name(f"{signal.stem}_decisions.csv")


def policy_file(signal: Path) -> Path:
    return signal.with_suffix(".titra")


class Recorder:
    """Writes the next free run of a folder as it goes, so that a crash keeps the signal and the decisions.

    Attributes
    ----------
    path : Path
        The signal's file.
    seizures : ndarray or None
        [seizure, (start, stop)] in seconds, for a caller who knows them. Otherwise the detector's are written, as
        model-labelled.
    """

    def __init__(self, folder: Path, sampling_rate: float, channels: int, wait: float, simulated: bool) -> None:
        names = (f"run_{number:03}" for number in count(1))
        self.path = folder / f"{next(name for name in names if not any(folder.glob(f'{name}[._]*')))}.npy"
        self.seizures: Floats | None = None
        self._rate, self._channels, self._wait, self._samples = sampling_rate, channels, wait, 0
        self._changes: list[tuple[float, float]] = []
        self._detected: list[list[float]] = []
        self._about = {"SamplingFrequency": sampling_rate, "Simulated": simulated}
        with self._writing():
            folder.mkdir(parents=True, exist_ok=True)
            self._signal, self._log = self.path.open("xb"), decisions_file(self.path).open("x", encoding="utf-8")
            self.path.with_suffix(".json").write_text(json.dumps(self._about))
            print(*Decision._fields, "probability", sep=",", file=self._log)
        self.signal(np.empty((channels, 0)))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TitraError(
                f"Cannot write {self.path}: {error.strerror or error}. Make room, or record somewhere else."
            ) from error

    def signal(self, samples: Floats) -> None:
        """[channel, sample]. NumPy pads a header so that it can be rewritten in place as its array grows."""
        self._samples += samples.shape[1]
        header = {"descr": "<f4", "fortran_order": False, "shape": (self._samples, self._channels)}
        with self._writing():
            self._signal.write(samples.T.astype("<f4").tobytes())
            self._signal.seek(0)
            np.lib.format.write_array_header_1_0(self._signal, header)
            self._signal.seek(0, 2)

    def decision(self, decision: Decision, probability: float) -> None:
        with self._writing():
            print(f"{decision.line},{probability:g}", file=self._log, flush=True)
        if not self._changes or decision.hertz != self._changes[-1][1]:
            self._changes.append((decision.time, decision.hertz))
        if decision.seizure:
            # The alarm came `wait` seconds after the onset. One doubtful frame does not split a seizure.
            if not self._detected or decision.time - self._detected[-1][1] > 2.1 * self._wait:
                self._detected.append([decision.time - self._wait, 0.0])
            self._detected[-1][1] = decision.time

    def close(self, policy: Policy, slice_id: int) -> None:
        """`slice_id` says which slice of the policy's experience this run was."""
        changes = [*self._changes, (self._samples / self._rate, 0.0)]
        # A fault can end a period before it could have held a pulse.
        paced = [
            (start, stop, hertz) for (start, hertz), (stop, _) in pairwise(changes) if hertz and stop - start > 0.1
        ]
        seizures = np.reshape(self._detected if self.seizures is None else self.seizures, (-1, 2))
        events = Events("the run", seizures, np.reshape(paced, (-1, 3)), model_labelled=self.seizures is None)
        listed = self.path.with_name(f"{self.path.stem}_events.tsv")
        with self._writing(), self._signal, self._log:
            self.path.with_suffix(".json").write_text(json.dumps(self._about | {"Slice": slice_id}))
            write_files({listed: events.to_bytes(), policy_file(self.path): to_bytes(policy)})
