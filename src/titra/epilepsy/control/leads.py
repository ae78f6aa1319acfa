"""A live signal's channels, as a frame of features or a fault at each step."""

import numpy as np

from titra.arrays import Floats
from titra.epilepsy.signals.features import NAMES, Fault, FeatureStream, Framing
from titra.epilepsy.signals.interference import Watch

GAP = "gap"
_WORDS = {fault.value: fault.name.lower() for fault in Fault} | {Fault.NONE.value: None, Fault.MISSING.value: GAP}


class Leads:
    """`window` and `step` are in samples."""

    def __init__(self, channels: int, sampling_rate: float, framing: Framing) -> None:
        self._streams = [FeatureStream(sampling_rate, framing) for _ in range(channels)]
        self.window, self.step = int(self._streams[0].lengths[0]), self._streams[0].step
        self._watches = [Watch(sampling_rate, self.step) for _ in range(channels)]

    def frame(self, samples: Floats) -> tuple[Floats, str | None]:
        """From a step's [channel, sample]: the features as [channel, 1, feature], and the first channel's fault.

        A faulty channel's features are NaN. The fault is GAP while the frame lacks some of its samples.
        """
        features, faults = np.full((len(samples), 1, len(NAMES)), np.nan, np.float32), list[str | None]()
        for row, stream, watch, found in zip(samples, self._streams, self._watches, features, strict=True):
            # Interference is withheld, or it would become the noise level that the features are measured in.
            interference = watch.fault(row)
            frames = stream.push(np.full(len(row), np.nan) if interference else row)
            code = int(frames.fault[0]) if len(frames.end) else Fault.MISSING
            if code == Fault.NONE:
                found[:] = frames.features
                watch.accept()
            faults.append(interference or _WORDS[code])
        return features, faults[0]
