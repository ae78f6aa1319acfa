"""Simulated experiments, written as the files that a lab would have."""

import io
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from titra.arrays import Floats
from titra.atomic import require_free, write_files
from titra.epilepsy.events import Events
from titra.epilepsy.slices import Preparation, Slice, Tissue
from titra.errors import RecordingError, SettingError, require_whole
from titra.parallel import parallel_map
from titra.progress import stage

RATES = 0.0, 0.2, 0.5, 1.0
MANIFEST = "simulation.json"
_MOST_SAMPLES = 200_000_000


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """`minutes` of recording, in which every rate gets its turn of `period` seconds in a random order."""

    minutes: float = 109
    period: int = 240
    rates: Sequence[float] = RATES

    def __post_init__(self) -> None:
        require_whole("period", self.period, 1)
        if not 1 <= self.minutes < np.inf or not self.rates or not all(0 <= rate <= 100 for rate in self.rates):
            raise SettingError(f"A schedule needs a minute or more, and rates of 0 to 100 Hz, not {self}.")

    def record(self, preparation: Preparation, sampling_rate: int, rng: np.random.Generator) -> tuple[Floats, Events]:
        starts = np.arange(0, seconds := round(60 * self.minutes), self.period)
        rates = np.concatenate([rng.permutation(self.rates) for _ in starts])[: len(starts)]
        periods = np.column_stack([starts, np.append(starts[1:], seconds), rates])
        signal = np.empty(seconds * sampling_rate, np.float32)
        for start, stop, hertz in periods:
            for first in range(int(start) * sampling_rate, last := int(stop) * sampling_rate, 1 << 18):
                count = min(1 << 18, last - first)
                signal[first : first + count] = preparation.advance(count, hertz)
        return signal, Events("the simulator", preparation.seizures, periods[rates > 0])


def recording_files(path: Path, signal: Floats, sampling_rate: int, events: Events) -> dict[Path, bytes]:
    """An EDF file that says it is simulated, and its events file."""
    import edfio

    limit = float(np.ceil(np.abs(signal).max()))
    channel = edfio.EdfSignal(
        signal.astype(float), sampling_rate, label="LFP", physical_dimension="mV", physical_range=(-limit, limit)
    )
    file = edfio.Edf(
        [channel], patient=edfio.Patient(code="simulated"), recording=edfio.Recording(equipment_code="titra")
    )
    file.write(content := io.BytesIO())
    return {path: content.getvalue(), path.with_name(f"{path.stem}_events.tsv"): events.to_bytes()}


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """An experiment on simulated slices. The folder that it writes lets a study test its policy in closed loop."""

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
        """An EDF file and an events file for each slice. Only an empty folder or the same slices' files will do."""
        folder, rate = Path(folder).expanduser(), self.tissue.sampling_rate
        require_free([folder / MANIFEST])
        own = {MANIFEST, *(name + ending for name in self.names for ending in (".edf", "_events.tsv"))}
        found = {path.name for path in folder.glob("[!.]*") if path.is_file()}
        if others := sorted(found - own if MANIFEST in found else found):
            raise SettingError(f"{folder} holds {others[0]}, which is not of this simulation. Choose an empty folder.")

        def files(number: int) -> dict[Path, bytes]:
            preparation = Slice(self.tissue, np.random.SeedSequence([self.seed, 0, number]))
            signal, events = self.schedule.record(preparation, rate, np.random.default_rng([self.seed, 1, number]))
            return recording_files(folder / f"{self.names[number]}.edf", signal, rate, events)

        with stage("Simulating slices"):
            contents = {path: it for each in parallel_map(files, range(self.slices)) for path, it in each.items()}
        write_files(contents | {folder / MANIFEST: json.dumps(asdict(self), indent=2).encode()})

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
