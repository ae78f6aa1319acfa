"""Feeding a controller from a file or from Lab Streaming Layer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

import numpy as np

from titra.arrays import Floats
from titra.epilepsy.control.controller import Controller
from titra.epilepsy.control.recorder import Decision
from titra.epilepsy.signals.formats.recording import Recording, choose_channel
from titra.epilepsy.signals.recordings import Channels, chunks, each_channel, require_rate
from titra.errors import RecordingError, SettingError

_SEARCH_SECONDS = 10.0
_NAMESAKE_SECONDS = 1.0
_POLL_SECONDS = 0.02


def replay(controller: Controller, channels: Sequence[Recording]) -> Iterator[Decision]:
    """The decisions that a recording would have drawn. They cannot change it."""
    for number, stretch in enumerate(channels[0].stretches):
        if number:
            yield from controller.miss(stretch.start - controller.time)
        for chunk in chunks(channels, number):
            yield from controller.decide(chunk.T)


class LiveStream:
    """Some channels of the LSL stream called `name`. A signal more than `patience` seconds behind is late."""

    def __init__(self, name: str, channel: Channels = None, patience: float = 1.0) -> None:
        try:
            import pylsl
        except ImportError:
            raise SettingError("Live streams need pylsl. Install titra with its extra: pip install '.[lsl]'") from None
        except RuntimeError as error:
            raise SettingError(
                f"pylsl cannot load its library, liblsl ({str(error).strip().splitlines()[0]}). Install liblsl, "
                "or give its path in PYLSL_LIB."
            ) from error
        if not 0 < patience < np.inf:
            raise SettingError(f"patience must be above 0 s, not {patience}.")
        # A search ends at its first answer, so a second one gives a stream of the same name time to answer too.
        found = pylsl.resolve_byprop("name", name, timeout=_SEARCH_SECONDS)
        found = found and (pylsl.resolve_byprop("name", name, minimum=2, timeout=_NAMESAKE_SECONDS) or found)
        if len(found) != 1:
            raise RecordingError(f"{len(found)} LSL streams are called {name!r}. Start exactly one.")
        self._lsl, self._name, self.patience = pylsl, f"The stream {name!r}", patience
        with self._connecting():
            self._inlet = pylsl.StreamInlet(found[0])
            about = self._inlet.info(_SEARCH_SECONDS)
        labels = about.get_channel_labels() or [None] * about.channel_count()
        names = [label or str(at + 1) for at, label in enumerate(labels)]
        self.columns = each_channel(channel, lambda wanted: choose_channel(self._name, names, wanted))
        self.sampling_rate = about.nominal_srate()

    def feed(self, controller: Controller) -> Iterator[Decision]:
        """Decisions for as long as the caller asks, also while the stream is silent."""
        require_rate(self._name, self.sampling_rate, controller.sampling_rate, "the controller's signal")
        with self._connecting():
            self._inlet.time_correction(_SEARCH_SECONDS)
            self._inlet.open_stream(_SEARCH_SECONDS)
        return self._decisions(controller)

    @contextmanager
    def _connecting(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise RecordingError(
                f"{self._name} was found, but does not answer ({error}). Check its sender, and any firewall between."
            ) from error

    def _pull(self) -> tuple[Floats, Floats]:
        """The new samples, and their times by this machine's clock. Those whose age is unknown are dropped."""
        try:
            samples, stamps = self._inlet.pull_chunk(_POLL_SECONDS, max(1024, round(self.sampling_rate)))
            if len(stamps):
                # liblsl measures the offset again after a reconnection. Left to correct the stamps, it would wait 5 s.
                return np.array(samples, float)[:, self.columns], np.add(stamps, self._inlet.time_correction(0.0))
        except self._lsl.util.TimeoutError:
            pass
        return np.empty(0), np.empty(0)

    def _decisions(self, controller: Controller) -> Iterator[Decision]:
        heard, newest, late = monotonic(), np.inf, False
        while True:
            try:
                samples, stamps = self._pull()
            except RuntimeError as error:
                yield from controller.miss(self.patience, late=True)
                raise RecordingError(
                    f"{self._name} has closed ({error}), and the fallback is the last decision. Start it again."
                ) from error
            if len(stamps) and self._lsl.local_clock() - stamps[-1] <= self.patience:
                # Senders stamp each chunk as it leaves, so only a long jump shows that samples were lost.
                if (jump := stamps[0] - newest) > self.patience:
                    yield from controller.miss(jump)
                yield from controller.decide(samples)
                heard, newest, late = monotonic(), stamps[-1], False
            elif (silence := monotonic() - heard) > self.patience or late:
                yield from controller.miss(silence, late=True)
                heard, newest, late = heard + silence, np.inf, True
