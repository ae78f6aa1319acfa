"""One channel of a signal file, whatever its format."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from titra.arrays import Floats
from titra.data.names import listing, name_key
from titra.errors import RecordingError

# Samples to read at once, counting every channel.
CHUNK = 1 << 21


class Annotation(NamedTuple):
    onset: float
    duration: float
    text: str


class Stretch(NamedTuple):
    """Samples with no gap between them, from `start` seconds after the recording's first."""

    start: float
    chunks: Callable[[], Iterator[Floats]]


@dataclass(frozen=True)
class Recording:
    """An `unfinished` one is what a recorder left when it crashed, so its events may outlast it."""

    path: Path
    channel: str
    sampling_rate: float
    stretches: Sequence[Stretch]
    annotations: Sequence[Annotation] = ()
    unfinished: bool = False


def choose_channel(path: Path | str, names: Sequence[str], wanted: str | None, clock: int | None = None) -> int:
    """A channel by its name or its number from 1, or by "name:1" or "number:1" where those differ.

    Without a choice there must be only one. `clock` is the place of a column of times.
    """
    real = [at for at, name in enumerate(names) if name.strip("-. ") and at != clock] or range(len(names))
    if not real:
        raise RecordingError(f"{path} holds no signal. If it holds annotations, give it as the events of one.")
    if wanted is None:
        matches = list(real)
    else:
        called, number = (re.sub(f"^{way}:", "", wanted) for way in ("name", "number"))
        named = [at for at, name in enumerate(names) if name_key(name) in (name_key(wanted), name_key(called))]
        numbered = [at for at in range(len(names)) if str(at + 1) == number]
        # Under the header "Time,1,2" the names are the channels' numbers.
        counted = [at for at in range(len(names)) if str(at + (clock is None or at < clock)) == number]
        if named and numbered and named not in (numbered, counted) and numbered[0] in real:
            raise RecordingError(
                f"{path}: --channel {wanted} is ambiguous. Channel number {wanted} is {names[numbered[0]]!r}, and the "
                f"one called {wanted!r} is number {named[0] + 1}. Give --channel number:{wanted} or name:{wanted}."
            )
        matches = named or numbered
    if len(matches) != 1:
        found = f"{len(matches)} channels" if wanted is None else f"{len(matches) or 'no'} channels called {wanted!r}"
        raise RecordingError(
            f"{path} has {found}. Choose one with --channel, by name or by number from 1: {listing(list(names), 40)}."
        )
    return matches[0]


def decoded(text: bytes) -> str:
    """Valid UTF-8 is UTF-8. Recorders that write anything else run on Windows."""
    try:
        return text.decode("utf-8-sig").strip(" \0")
    except UnicodeDecodeError:
        return text.decode("cp1252", "replace").strip(" \0")


def unreadable(path: Path, cause: object) -> RecordingError:
    return RecordingError(f"{path} is damaged or cut short ({cause}). Copy or export it again.")
