"""`titra epilepsy`: from field potentials to a pacing policy."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

import titra
from titra.atomic import cleaning_up, require_free, write_files
from titra.cli import printing
from titra.cli.config import repeatable
from titra.cli.options import Folder, Seed, command, numbers
from titra.errors import SettingError, TitraError, require_whole

if TYPE_CHECKING:
    from titra.epilepsy import Decision, Reading, Rewards

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Seizure control, from recordings to a controller.")

Recordings = Annotated[Path, Argument(metavar="RECORDING", help="A signal file, or a folder of them.")]
Channel = Annotated[
    str | None, Option(help="A name or a number from 1, or several with commas. Needed if the file has several.")
]
SamplingRate = Annotated[float | None, Option(metavar="HZ", help="Needed for text and NumPy files.")]
Protocol = Annotated[str, Option(metavar="default|paper", help="paper: the slides' method as it stands.")]


@dataclass(frozen=True)
class Files:
    channel: Channel = None
    sampling_rate: SamplingRate = None
    label: Annotated[list[str] | None, Option(metavar="WORD=MEANING", help="As SLE=seizure, or LFS=0.5 for Hz.")] = None
    window: Annotated[float, Option(metavar="SECONDS", help="The length of a frame.")] = 13.1
    step: Annotated[float, Option(metavar="SECONDS", help="From one frame to the next.")] = 1.63

    @property
    def reading(self) -> "Reading":
        if bare := [pair for pair in self.label or () if "=" not in pair]:
            raise SettingError(f"--label takes WORD=MEANING, as in SLE=seizure, not {bare[0]!r}.")
        return titra.epilepsy.Reading(
            channel=self.channel,
            sampling_rate=self.sampling_rate,
            labels=dict(pair.rpartition("=")[::2] for pair in self.label or ()),
            framing=titra.epilepsy.Framing(window=self.window, step=self.step),
        )


@dataclass(frozen=True)
class Costs:
    seizure_reward: Annotated[float, Option(help="For 1.63 s in seizure, the default frame.")] = -1.0
    pulse_reward: Annotated[float, Option(help="For a pulse.")] = -0.04

    @property
    def rewards(self) -> "Rewards":
        return titra.epilepsy.Rewards(seizure=self.seizure_reward, pulse=self.pulse_reward)


@app.command()
@command
def simulate(
    out: Folder,
    slices: int = 6,
    minutes: Annotated[float, Option(help="For each slice.")] = 109,
    period: Annotated[int, Option(metavar="SECONDS", help="How long each rate is held.")] = 240,
    rates: Annotated[str, Option(help="In Hz.")] = "0,0.2,0.5,1",
    sampling_rate: Annotated[int, Option(metavar="HZ")] = 1_000,
    noise: Annotated[float, Option(help="In the neurons' input, in mV.")] = 0.5,
    bath: Annotated[str, Option(metavar="LOW,HIGH", help="The slices' range of potassium, in mM.")] = "7,10",
    seed: Seed = 0,
) -> None:
    """Write simulated slices, each as an EDF file and an events file."""
    epilepsy, potassium = titra.epilepsy, numbers("--bath", bath, float)
    schedule = epilepsy.Schedule(minutes=minutes, period=period, rates=numbers("--rates", rates, float))
    tissue = epilepsy.Tissue(bath=(potassium[0], potassium[-1]), noise=noise, sampling_rate=sampling_rate)
    epilepsy.Simulation(slices=slices, schedule=schedule, tissue=tissue, seed=seed).write(out)
    printing.say(f"Wrote {slices} simulated slices to {out}.")


@app.command()
@command
def features(
    recording: Recordings,
    out: Annotated[Path, Option(metavar="TABLE", help="The .csv or .parquet file to write.")],
    files: Files,
    costs: Costs,
    events: Annotated[Path | None, Option(metavar="FILE", help="Default: NAME_events.tsv, or annotations.")] = None,
    protocol: Protocol = "default",
) -> None:
    """Write a row for each frame: its features, label, action and reward."""
    import pandas as pd

    from titra.data.files import require_table_ending, write_table
    from titra.epilepsy.signals.logs import read_log, read_logs
    from titra.epilepsy.signals.recordings import events_file, find_recordings

    require_table_ending(out)
    method = titra.epilepsy.Method(protocol=protocol, rewards=costs.rewards)  # type: ignore[arg-type]
    if events and recording.is_dir():
        raise SettingError("--events is for one recording. In a folder, put NAME_events.tsv beside each.")
    paths = find_recordings(recording) if recording.is_dir() else [recording]
    require_free([out], events, *paths, *(events_file(path) for path in paths if path.is_file()))
    logs = (
        read_logs(paths, files.reading) if recording.is_dir() else [read_log(recording, files.reading, events=events)]
    )
    if unlabelled := all(log.events is None for log in logs):
        printing.say(f"{recording} has no labels, so the table has features but no actions or rewards.")
    table = pd.concat(
        [log.unlabelled_table() if unlabelled else log.table(method.rewards, recent=not method.paper) for log in logs]
    )
    write_table(table, out)
    printing.say(f"Wrote {len(table):,} frames to {out}.")


@app.command()
@command
def label(
    recording: Recordings,
    out: Folder,
    files: Files,
    teacher: Annotated[
        Path | None, Option("--from", help="A labelled folder, or a policy. Default: the recording's folder.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Propose model-labelled seizures for recordings that have none marked."""
    proposals = titra.epilepsy.propose_labels(recording, teacher, files.reading, seed=seed)
    if proposals.agreement:
        printing.say(f"On labelled slices that the detector had not seen, {proposals.agreement}.")
    for path, events in zip(proposals.save(out), proposals.events.values(), strict=True):
        note = "" if len(events.stimulation) else " It lists no stimulation: add any that was given."
        printing.say(f"Wrote {len(events.seizures):,} model-labelled seizures to {path}.{note}")


@app.command()
@repeatable
@command
def study(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="A labelled recording for each slice, or what `run --record` wrote.")
    ],
    out: Folder,
    files: Files,
    costs: Costs,
    protocol: Protocol = "default",
    discount: Annotated[float | None, Option(help="For each frame. Default: 0.99, or 0.95 for the paper.")] = None,
    hold: Annotated[int | None, Option(help="Frames that a decision is kept for. Default: 13 s of them.")] = None,
    trees: int = 50,
    iterations: Annotated[int, Option(help="Of the paper's fitted Q iteration.")] = 30,
    seed: Seed = 0,
) -> None:
    """Learn the policy that the logs support, compare it with the best fixed rate, and plan the next experiment."""
    from titra.epilepsy.study.result import SCHEDULE
    from titra.report.sentences import closed_loop_sentence
    from titra.studies.result import FILES

    require_free([out / name for name in (*FILES, SCHEDULE)])
    given: dict[str, Any] = {"protocol": protocol, "discount": discount, "hold": hold, "iterations": iterations}
    result = titra.epilepsy.run_study(
        folder, titra.epilepsy.Method(rewards=costs.rewards, trees=trees, **given), files.reading, seed=seed
    )
    result.save(out)
    printing.say(f"Verdict: {result.verdict}. {result.summary}")
    if truth := result.details["simulated_truth"]:
        printing.say(closed_loop_sentence(truth))
    printing.say(f"Still open: {result.details['experiment']['question']} {out / SCHEDULE} has the experiment.")
    printing.say(f"Open {out / 'report.html'}")


@app.command()
@command
def run(
    policy: Annotated[Path, Argument(metavar="POLICY", help="A study's policy.titra, or one from --save.")],
    recording: Annotated[Path | None, Argument(metavar="[RECORDING]", help="A file to replay.")] = None,
    simulator: Annotated[bool, Option("--simulator", help="Run in closed loop on a simulated slice.")] = False,
    lsl: Annotated[str | None, Option(metavar="NAME", help="Follow a Lab Streaming Layer stream.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="A new .csv file. Default: standard output.")] = None,
    learn: Annotated[bool, Option("--learn", help="Titrate: try lower rates while the gain covers the risk.")] = False,
    save: Annotated[Path | None, Option(metavar="POLICY", help="Store what this slice showed, for the next.")] = None,
    record: Annotated[Path | None, Option(metavar="DIR", help="Add this run to a folder for `study`.")] = None,
    minutes: Annotated[float | None, Option(help="Stop after this. Default: never, or 30 in the simulator.")] = None,
    max_rate: Annotated[float, Option(metavar="HZ")] = float("inf"),
    max_pulses_per_minute: float = float("inf"),
    fallback: Annotated[
        float | None, Option(metavar="HZ", help="Without a sound signal. Default: the best fixed rate.")
    ] = None,
    patience: Annotated[float, Option(metavar="SECONDS", help="A live signal further behind is late.")] = 1.0,
    seizure_budget: Annotated[int, Option(help="Seizures at lower rates, after which the safe rate stays.")] = 2,
    channel: Channel = None,
    sampling_rate: SamplingRate = None,
    seed: Seed = 0,
) -> None:
    """Emit a policy's decisions as CSV, a line at a time. This drives no hardware."""
    from titra.epilepsy.control.pacing import Pacing
    from titra.epilepsy.control.streams import LiveStream, replay
    from titra.epilepsy.signals.recordings import open_channels
    from titra.epilepsy.simulation.closed_loop import drive

    if [recording is not None, simulator, lsl is not None].count(True) != 1:
        raise SettingError("Give one source: a recording to replay, --simulator, or --lsl NAME.")
    if recording and (learn or save or record):
        raise SettingError("A replay cannot answer to its decisions, so it shows nothing. Use --simulator or --lsl.")
    if learn and not (save or record):
        raise SettingError("What --learn finds would be lost. Add --save POLICY or --record DIR.")
    if minutes is not None and not 0.01 <= minutes < float("inf"):
        raise SettingError(f"--minutes must be 0.01 or more, not {minutes}.")
    if out and (out.suffix.lower() != ".csv" or (out := out.expanduser()).exists()):
        raise SettingError(f"{out} must be a new file that ends in .csv. A log of decisions is never replaced.")
    require_free([path for path in (out, save) if path])
    require_whole("seed", seed, 0)
    epilepsy = titra.epilepsy
    limits = epilepsy.Limits(
        max_rate=max_rate, max_pulses_per_minute=max_pulses_per_minute, fallback=fallback, seizure_budget=seizure_budget
    )
    start = partial(epilepsy.Controller, pacing := Pacing.load(policy), limits, learn=learn)
    if recording:
        channels = open_channels(recording, channel, sampling_rate)
        pacing.require_rate(recording, channels[0].sampling_rate)
        decisions = replay(
            controller := start(sampling_rate=channels[0].sampling_rate, channels=len(channels)), channels
        )
    elif lsl is not None:
        stream = LiveStream(lsl, channel, patience)
        decisions = stream.feed(controller := start(sampling_rate=stream.sampling_rate, channels=len(stream.columns)))
    else:
        tissue = epilepsy.Tissue(sampling_rate=round(sampling_rate or pacing.sampling_rate))
        controller, preparation = start(sampling_rate=tissue.sampling_rate), epilepsy.Slice(tissue, seed)
        decisions = chain.from_iterable(step for _, step in drive(controller, preparation, 60 * (minutes or 30)))

    # What the slice showed is kept however the run ends.
    with cleaning_up(), ExitStack() as ending:
        if save:
            ending.callback(controller.save, save)
        recorder = ending.enter_context(controller.recording(record, simulated=simulator)) if record else None
        with suppress(KeyboardInterrupt):
            due = takewhile(lambda each: not minutes or each.time <= 60 * minutes, chain([controller.last], decisions))
            _emit(due, out)
        if recorder and simulator:
            recorder.seizures = preparation.seizures
    if simulator:
        seized = sum(stop - start for start, stop in preparation.seizures) / (preparation.time or 1)
        print(
            f"The simulated slice was in seizure {seized:.1%} of the time, and got {preparation.pulses:,} pulses.",
            file=sys.stderr,
        )
    if learn:
        print(f"It spent {controller.seizures_spent} of its budget of {seizure_budget} seizures.", file=sys.stderr)


def _emit(decisions: Iterable["Decision"], out: Path | None) -> None:
    if out:
        write_files({out: b""})
    try:
        with out.open("a", encoding="utf-8") if out else nullcontext(sys.stdout) as file:
            print(",".join(titra.epilepsy.Decision._fields), file=file)
            for decision in decisions:
                print(decision.line, file=file, flush=True)
    except BrokenPipeError:
        # The reader has all that it wants, and Typer ends quietly.
        raise
    except OSError as error:
        raise TitraError(
            f"Cannot write {out or 'the decisions'}: {error.strerror or error}. The controller has stopped, and its "
            "last line may be cut short. Make room, or choose another --out."
        ) from error
