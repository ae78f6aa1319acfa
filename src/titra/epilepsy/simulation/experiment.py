"""Simulated experiments, written as the files that a lab would have."""

import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from titra.arrays import Floats
from titra.atomic import drafting, require_free
from titra.epilepsy.signals.events import Events
from titra.epilepsy.simulation.slices import Preparation, Slice, Tissue
from titra.errors import RecordingError, SettingError, require_whole
from titra.parallel import parallel_map
from titra.progress import stage

RATES = 0.0, 0.2, 0.5, 1.0
MANIFEST = "simulation.json"
_MOST_SAMPLES = 2_000_000_000
_SAMPLES_AT_ONCE = 1 << 18
# Where an EDF header counts its records, and its length for one signal.
_RECORD_COUNT, _HEADER = slice(236, 244), 512


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """An experiment in which every rate gets its turn, in a random order.

    Attributes
    ----------
    minutes : float
        For each slice.
    period : int
        The seconds that a rate is held for.
    rates : sequence of float
        In Hz.
    """

    minutes: float = 109
    period: int = 240
    rates: Sequence[float] = RATES

    def __post_init__(self) -> None:
        require_whole("period", self.period, 1)
        if not 1 <= self.minutes < np.inf or not self.rates or not all(0 <= rate <= 100 for rate in self.rates):
            raise SettingError(f"A schedule needs a minute or more, and rates of 0 to 100 Hz, not {self}.")

    def draw(self, rng: np.random.Generator) -> Floats:
        """[period, (start, stop, Hz)] for one slice."""
        starts = np.arange(0, seconds := round(60 * self.minutes), self.period)
        rates = np.concatenate([rng.permutation(self.rates) for _ in starts])[: len(starts)]
        return np.column_stack([starts, np.append(starts[1:], seconds), rates])

    def record(self, preparation: Preparation, sampling_rate: int, rng: np.random.Generator, path: Path) -> Events:
        """Pace a preparation, write its signal to `path` as it comes, and give its events."""
        periods = self.draw(rng)

        def signal() -> Iterator[Floats]:
            for start, stop, hertz in periods:
                for first in range(int(start) * sampling_rate, last := int(stop) * sampling_rate, _SAMPLES_AT_ONCE):
                    yield preparation.advance(min(_SAMPLES_AT_ONCE, last - first), hertz)

        write_edf(path, signal(), sampling_rate)
        return Events("the simulator", preparation.seizures, periods[periods[:, 2] > 0])


def write_edf(path: Path, signal: Iterable[Floats], sampling_rate: int) -> None:
    """An EDF file that says it is simulated. Its range must be known first, so the samples wait on disk."""
    import edfio

    with TemporaryFile(dir=path.parent) as waiting, path.open("wb") as file:
        limit, count = 0.0, 0
        for part in (chunk.astype(np.float32) for chunk in signal):
            limit, count = max(limit, float(np.ceil(np.abs(part).max()))), count + len(part)
            waiting.write(part.tobytes())
        waiting.seek(0)
        while raw := waiting.read(4 * sampling_rate * (_SAMPLES_AT_ONCE // sampling_rate)):
            samples = np.frombuffer(raw, np.float32).astype(float)
            channel = edfio.EdfSignal(
                samples, sampling_rate, label="LFP", physical_dimension="mV", physical_range=(-limit, limit)
            )
            patient, recording = edfio.Patient(code="simulated"), edfio.Recording(equipment_code="titra")
            edfio.Edf([channel], patient=patient, recording=recording).write(content := io.BytesIO())
            records = bytearray(content.getbuffer())
            records[_RECORD_COUNT] = b"%-8d" % (count // sampling_rate)
            file.write(records[_HEADER if file.tell() else 0 :])


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """An experiment on simulated slices. The folder that it writes lets a study test its policy in closed loop.

    Attributes
    ----------
    slices : int
    schedule : Schedule
    tissue : Tissue
    seed : int
    """

    slices: int = 6
    schedule: Schedule = field(default_factory=Schedule)
    tissue: Tissue = field(default_factory=Tissue)
    seed: int = 0

    def __post_init__(self) -> None:
        require_whole("slices", self.slices, 1, 999)
        require_whole("seed", self.seed, 0)
        if self.schedule.minutes * 60 * max(self.tissue.sampling_rate, 1_000) > _MOST_SAMPLES:
            raise SettingError(f"A simulated slice holds at most {_MOST_SAMPLES:,} samples. Ask for fewer minutes.")

    @property
    def names(self) -> list[str]:
        return [f"simulated_{number:02}" for number in range(1, self.slices + 1)]

    def unseen(self, number: int, seed: int = 0) -> Slice:
        """A slice that is in none of the files."""
        return Slice(self.tissue, np.random.SeedSequence([self.seed, 2, number, seed]))

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write an EDF file and an events file for each slice. Their length costs no memory.

        Parameters
        ----------
        folder : path
            Empty, or with the same slices' files.
        """
        folder, rate = Path(folder).expanduser(), self.tissue.sampling_rate
        require_free([folder / MANIFEST])
        own = {MANIFEST, *(name + ending for name in self.names for ending in (".edf", "_events.tsv"))}
        found = {path.name for path in folder.glob("[!.]*") if path.is_file()}
        if others := sorted(found - own if MANIFEST in found else found):
            raise SettingError(f"{folder} holds {others[0]}, which is not of this simulation. Choose an empty folder.")

        with drafting() as draft_of, stage("Simulating slices"):
            drafts = [[draft_of(folder / (name + ending)) for ending in (".edf", "_events.tsv")] for name in self.names]

            def record(number: int) -> None:
                (signal, events), rng = drafts[number], np.random.default_rng([self.seed, 1, number])
                preparation = Slice(self.tissue, np.random.SeedSequence([self.seed, 0, number]))
                events.write_bytes(self.schedule.record(preparation, rate, rng, signal).to_bytes())

            parallel_map(record, range(self.slices))
            draft_of(folder / MANIFEST).write_bytes(json.dumps(asdict(self), indent=2).encode())

    @classmethod
    def behind(cls, folder: Path, names: Sequence[str]) -> "Simulation | None":
        """The simulation that wrote these recordings, if one wrote them all."""
        if not (folder / MANIFEST).is_file():
            return None
        try:
            about = json.loads((folder / MANIFEST).read_bytes())
            found = cls(**about | {"schedule": Schedule(**about["schedule"]), "tissue": Tissue(**about["tissue"])})
        except (ValueError, TypeError, LookupError) as error:
            raise RecordingError(
                f"{folder / MANIFEST} is not as titra wrote it. Delete it, or simulate again."
            ) from error
        return found if set(names) <= set(found.names) else None
