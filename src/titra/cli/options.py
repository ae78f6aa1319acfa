"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from titra.errors import SettingError

if TYPE_CHECKING:
    from titra.data.trajectories import Trajectories

TablePath = Annotated[Path, Argument(metavar="TABLE", help="CSV (also compressed), Parquet or a workbook.")]
Folder = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option(help="Threads. Default: every core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to spread a study's fits over.")]
Discount = Annotated[
    float | None,
    Option(help="For each row's usual time. Default: 1 if rewards fall only on terminal rows, else 0.99."),
]
Subgroups = Annotated[
    list[str] | None, Option(metavar="A,B:65", help="Also estimate the gain within these state columns' groups.")
]
Assume = Annotated[
    str | None, Option(metavar="markov", help="Vouch that a row holds all that matters, for a narrower interval.")
]
AllowShift = Annotated[
    list[str] | None, Option(metavar="A,B", help="These columns may differ as a whole from the policy's table.")
]
Episode = Annotated[str, Option(metavar="COLUMN", help="One course of treatment.")]
Time = Annotated[str, Option(metavar="COLUMN", help="Orders the rows of an episode.")]


class OptionGroup:
    """Options that default to None, so that only those given are passed on."""

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Columns(OptionGroup):
    episode: Episode = "episode"
    time: Time = "time"
    action: Annotated[str, Option(metavar="COLUMN", help="The treatment, or several: fluid,vasopressor.")] = "action"
    reward: Annotated[str, Option(metavar="COLUMN", help="What followed the action.")] = "reward"
    terminal: Annotated[str | None, Option(metavar="COLUMN", help="1 where an episode ends in an outcome.")] = None
    patient: Annotated[str | None, Option(metavar="COLUMN", help="The unit of splits and resamples.")] = None
    propensity: Annotated[str | None, Option(metavar="COLUMN", help="The logged action's known chance.")] = None
    state: Annotated[list[str] | None, Option(metavar="A,B", help="Use only these columns as the state.")] = None
    ignore: Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")] = None
    categories: Annotated[list[str] | None, Option(metavar="A,B", help="Read these columns as categories.")] = None
    ends: Annotated[str | None, Option(metavar="outcome|cutoff", help="Needed without a terminal column.")] = None
    bins: Annotated[str | None, Option(metavar="0,20,40", help="Cut a dose into actions at these edges.")] = None
    doses: Annotated[list[str] | None, Option(metavar="A,B", help="These treatments are amounts, not labels.")] = None
    outcomes: Annotated[list[str] | None, Option(metavar="A,B", help="Further outcomes, summed as the reward is.")] = (
        None
    )
    event: Annotated[str | None, Option(metavar="COLUMN", help="Make the value this event's risk by the horizon.")] = (
        None
    )
    horizon: Annotated[float | None, Option(help="In the units of --follow-up, and otherwise in rows.")] = None
    competing: Annotated[str | None, Option(metavar="COLUMN", help="An event that rules the first one out.")] = None
    follow_up: Annotated[str | None, Option(metavar="COLUMN", help="The time to the event or to censoring.")] = None

    def read(self, table: Path) -> "Trajectories":
        from titra.data.reading import read
        from titra.progress import stage

        given = self.given()
        if self.bins is not None:
            given["bins"] = numbers("--bins", self.bins, float)
        with stage(f"Reading {table.name}"):
            return read(table, **given)


@dataclass(frozen=True)
class Networks(OptionGroup):
    supervision: Annotated[float | None, Option(help="The supervisor's weight, from 0 to 1. Default: 0.5.")] = None
    hidden: Annotated[str | None, Option(metavar="A,B", help="Networks: units in each layer.")] = None
    steps: Annotated[int | None, Option(help="Networks: gradient steps.")] = None
    batch_size: Annotated[int | None, Option(help="Networks: rows in a gradient step.")] = None
    learning_rate: Annotated[float | None, Option(help="Networks: the size of the first steps.")] = None

    def given(self) -> dict[str, Any]:
        return super().given() | ({} if self.hidden is None else {"hidden": numbers("--hidden", self.hidden, int)})


@dataclass(frozen=True)
class Learning(Networks):
    history: Annotated[
        str | None, Option(metavar="auto|none", help="Whether the policy may use the previous action. Default: auto.")
    ] = None
    require: Annotated[str | None, Option(metavar="SQL", help="A condition that all advice must meet.")] = None
    trees: Annotated[int | None, Option(help="Trees in a forest. Default: 20 to 50, by the size.")] = None
    iterations: Annotated[int | None, Option(help="fqi: steps before the trees freeze. Default: 50.")] = None
    hold: Annotated[int | None, Option(help="fqi: rows that each decision is kept for. Default: 1, or chosen.")] = None
    caution: Annotated[float | None, Option(help="fqi: standard errors that a change needs. Default: 0.25.")] = None
    min_probability: Annotated[float | None, Option(help="fqi: never change to a rarer action than this.")] = None
    conservatism: Annotated[float | None, Option(help="cql: the penalty on unlogged actions. Default: 0.1.")] = None
    threshold: Annotated[float | None, Option(help="bcq: least chance, against the likeliest. Default: 0.3.")] = None


def numbers(option: str, text: str, kind: Callable[[str], Any]) -> tuple[Any, ...]:
    try:
        return tuple(kind(item) for item in text.split(","))
    except ValueError:
        what = "whole numbers" if kind is int else "numbers"
        raise SettingError(f"{option} takes {what} with commas between, not {text!r}.") from None


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Show a parameter that is a dataclass as its options, add --jobs and --scheduler, and draw progress bars."""
    parameters = inspect.signature(function).parameters
    groups: dict[str, Any] = {name: it.annotation for name, it in parameters.items() if is_dataclass(it.annotation)}

    @wraps(function)
    def run(jobs: int | None, scheduler: str | None, **options: Any) -> None:
        from titra.cluster import on_cluster
        from titra.parallel import workers
        from titra.progress import show_progress
        from titra.studies.cache import resumable

        built = {name: kind(**{it.name: options.pop(it.name) for it in fields(kind)}) for name, kind in groups.items()}
        with workers(jobs), show_progress(), on_cluster(scheduler), resumable():
            function(**options, **built)

    shown = [it for name, it in parameters.items() if name not in groups]
    shown.append(inspect.Parameter("jobs", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Jobs))
    shown.append(inspect.Parameter("scheduler", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Scheduler))
    shown += [it for kind in groups.values() for it in inspect.signature(kind).parameters.values()]
    run.__signature__ = inspect.Signature([it.replace(kind=it.KEYWORD_ONLY) for it in shown])  # type: ignore[attr-defined]
    run.__annotations__ = {it.name: it.annotation for it in shown}
    return run
