"""Signal, seizures and rates in outline, small enough to keep with a study's numbers."""

from typing import Any

import numpy as np

from titra.arrays import Floats
from titra.epilepsy.control.controller import Controller
from titra.epilepsy.signals.logs import Log
from titra.epilepsy.signals.recordings import chunks
from titra.epilepsy.simulation.closed_loop import drive
from titra.epilepsy.simulation.slices import Preparation

_SECONDS = 300.0
_COLUMNS = 900


def _trace(start: float, seconds: float, signal: Floats, seizures: Floats, rates: dict[str, Floats]) -> dict[str, Any]:
    """The signal as its lowest and highest value in each column of the figure."""
    edges = np.linspace(0, len(signal), min(_COLUMNS, len(signal)), endpoint=False).astype(int)
    envelope = np.array([np.minimum.reduceat(signal, edges), np.maximum.reduceat(signal, edges)])
    shown = seizures[(seizures[:, 1] > start) & (seizures[:, 0] < start + seconds)]
    return {
        "start": start,
        "stop": start + seconds,
        "envelope": ((envelope - signal.mean()) / (np.ptp(signal) or 1)).round(3),
        "seizures": shown.round(2),
        "rates": {name: steps.round(3) for name, steps in rates.items()},
    }


def closed_loop_trace(controller: Controller, preparation: Preparation) -> dict[str, Any]:
    steps, signal = [controller.last[:2]], []
    for samples, decisions in drive(controller, preparation, _SECONDS):
        signal.append(samples)
        steps += [decision[:2] for decision in decisions]
    return {"slice": None} | _trace(
        0, _SECONDS, np.concatenate(signal), preparation.seizures, {"chosen": np.array(steps)}
    )


def held_out_trace(log: Log, chosen: Floats) -> dict[str, Any]:
    """Around the first logged switch of the longest episode, with what a policy that never saw it would choose."""
    rows = log.episode[log.continues] == np.bincount(log.episode).argmax()
    time, logged, chosen = log.time[log.continues][rows], np.roll(log.rate, -1)[log.continues][rows], chosen[rows]
    start = max(time[0], time[np.argmax(logged != logged[0])] - _SECONDS / 2)
    stop, rate = min(start + _SECONDS, time[-1] + log.step), log.recording.sampling_rate
    number = sum(stretch.start <= start for stretch in log.recording.stretches) - 1
    zero, parts = log.recording.stretches[number].start, []
    first, last = round((start - zero) * rate), round((stop - zero) * rate)
    for (chunk,) in chunks([log.recording], number):
        parts.append(chunk[max(first, 0) : last].copy())
        first, last = first - len(chunk), last - len(chunk)
        if last <= 0:
            break
    shown = (time >= start - log.step) & (time < stop)
    rates = {
        name: np.column_stack([time, given])[shown] for name, given in {"logged": logged, "chosen": chosen}.items()
    }
    return {"slice": log.name} | _trace(start, stop - start, np.concatenate(parts), log.labels.seizures, rates)


def course(log: Log) -> dict[str, Any]:
    """A whole run: its periods of pacing and its seizures."""
    return {
        "minutes": log.duration / 60,
        "pacing": log.labels.stimulation.round(3),
        "seizures": log.labels.seizures.round(2),
    }
