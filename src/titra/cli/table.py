"""The commands that work on any table."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import titra
from titra.atomic import require_free
from titra.cli import printing
from titra.cli.config import repeatable
from titra.cli.options import (
    AllowShift,
    Assume,
    Columns,
    Discount,
    Episode,
    Folder,
    Learning,
    Seed,
    Subgroups,
    TablePath,
    Time,
    command,
    numbers,
)
from titra.errors import SettingError
from titra.learn.catalogue import METHODS

_METHODS = f"One of {', '.join(METHODS)}."
PolicyPath = Annotated[Path, Argument(metavar="POLICY", help="A stored policy.")]


@command
def demo(out: Folder = Path("titra-demo"), seed: Seed = 0) -> None:
    """Run every study on simulated data, and set the estimates beside the truth."""
    from titra.demo import run_demo

    for exhibit in run_demo(out, seed):
        printing.say(f"{exhibit.title}: {exhibit.summary}")
    printing.say(f"Open {out / 'index.html'}")


@command
def check(table: TablePath, columns: Columns) -> None:
    """Say what titra understands of a table, and what is wrong with it."""
    from titra.data.audit import describe
    from titra.data.trajectories import require_trajectories

    data = columns.read(table)
    printing.audit(describe(data))
    printing.findings(data, "warning", "note")
    require_trajectories(data)
    printing.say("Ready to learn from.")


@command
def compare(
    table: TablePath,
    protocols: Annotated[Path, Option(metavar="FILE", help="A TOML file that has them under [protocols].")],
    out: Folder,
    columns: Columns,
    discount: Discount = None,
    allow_shift: AllowShift = None,
    assume: Assume = None,
    seed: Seed = 0,
) -> None:
    """Estimate what would happen under each of your protocols, and write a report."""
    from titra.protocols.listing import listed
    from titra.studies.result import FILES

    require_free([out / name for name in FILES[:2]], table, protocols)
    written, data = listed(protocols), columns.read(table)
    printing.findings(data, "warning")
    result = titra.compare(data, written, discount=discount, allow_shift=allow_shift or (), assume=assume, seed=seed)
    result.save(out)
    printing.comparison(result.to_dict(), out / "report.html")


@repeatable
@command
def study(
    table: TablePath,
    out: Folder,
    learning: Learning,
    columns: Columns,
    method: Annotated[str | None, Option(help=f"{_METHODS} Default: compare them.")] = None,
    folds: Annotated[int, Option(help="Parts of the patients. Each evaluates a policy learned on the others.")] = 3,
    test_share: Annotated[float | None, Option(help="Hold out this share of the patients instead.")] = None,
    subgroups: Subgroups = None,
    assume: Assume = None,
    discount: Discount = None,
    seed: Seed = 0,
) -> None:
    """Audit, learn a policy, evaluate it on held-out patients, and write a report."""
    from titra.studies.candidates import default_candidates, learners
    from titra.studies.result import FILES

    require_free([out / name for name in FILES], table)
    # A mistaken setting is refused before a large table is read.
    learners(method, **learning.given())
    data = columns.read(table)
    printing.findings(data, "warning")
    result = titra.run_study(
        data,
        candidates=default_candidates(method, **learning.given()),
        folds=folds,
        test_share=test_share,
        subgroups=subgroups or (),
        discount=discount,
        assume=assume,
        seed=seed,
    )
    result.save(out)
    printing.ranking(result.context["study"]["candidates"])
    printing.result(result, out / "report.html")


@command
def fit(
    table: TablePath,
    out: Annotated[Path, Option(metavar="POLICY", help="The policy file to write.")],
    learning: Learning,
    columns: Columns,
    method: Annotated[str, Option(help=_METHODS)] = "fqi",
    discount: Discount = None,
    seed: Seed = 0,
) -> None:
    """Learn a policy from every row of a table, without evaluating it."""
    from titra.studies.candidates import learners

    require_free([out], table)
    (learner,), data = learners(method, discount=discount, seed=seed, **learning.given()), columns.read(table)
    printing.findings(data, "warning")
    policy = learner.fit(data)
    policy.save(out)
    printing.say(f"Wrote {out}. {policy.caveat}".strip())


@command
def evaluate(
    table: TablePath,
    out: Folder,
    columns: Columns,
    policy: Annotated[Path | None, Option(metavar="FILE", help="A stored policy.")] = None,
    probabilities: Annotated[Path | None, Option(metavar="FILE", help="A table as recommend writes.")] = None,
    discount: Annotated[float | None, Option(help="Default: the policy's, or else the table's.")] = None,
    allow_shift: AllowShift = None,
    subgroups: Subgroups = None,
    assume: Assume = None,
    seed: Seed = 0,
) -> None:
    """Estimate a policy's value from patients that it never saw, and write a report."""
    from titra.studies.result import FILES

    if (policy is None) == (probabilities is None):
        raise SettingError("Give either --policy or --probabilities.")
    require_free([out / name for name in FILES[:2]], table, policy, probabilities)
    scored, data = titra.load(policy) if policy else probabilities, columns.read(table)
    printing.findings(data, "warning")
    result = titra.evaluate(
        scored,
        data,
        subgroups=subgroups or (),
        discount=discount,
        allow_shift=allow_shift or (),
        assume=assume,
        seed=seed,
    )
    result.save(out)
    printing.result(result, out / "report.html")


@command
def recommend(
    policy: PolicyPath,
    table: TablePath,
    out: Annotated[Path, Option(metavar="FILE", help="The .csv or .parquet file to write.")],
    episode: Episode = "episode",
    time: Time = "time",
    action: Annotated[str, Option(metavar="COLUMN", help="What was done, if the policy goes by it.")] = "action",
    bins: Annotated[str | None, Option(metavar="0,20,40", help="The edges that this dose was cut at.")] = None,
    allow_shift: AllowShift = None,
) -> None:
    """Write a policy's advice for each row. The table needs episode, time and the state."""
    from titra.data.files import require_table_ending, write_table

    require_table_ending(out)
    require_free([out], policy, table)
    edges = None if bins is None else numbers("--bins", bins, float)
    advice = titra.load(policy).recommend(
        table, episode=episode, time=time, action=action, bins=edges, allow_shift=allow_shift or ()
    )
    write_table(advice, out)
    printing.say(f"Wrote advice for {len(advice):,} rows to {out}.")
    if left := int(advice["defer"].sum()):
        printing.say(f"{left:,} of the decisions are left to the clinician.")


def export(policy: PolicyPath, out: Annotated[Path, Option(metavar="FILE", help="The .onnx file to write.")]) -> None:
    """Write one decision of a policy as an ONNX model, with its preprocessing."""
    require_free([out], policy)
    loaded = titra.load(policy)
    titra.export_onnx(loaded, out)
    printing.say(f"Wrote {out}.")
    if loaded.hold > 1:
        printing.say(f"The model makes one decision. To follow the policy, keep each for {loaded.hold} rows.")
    if loaded.use:
        printing.say("It takes features. Their computation, the easing and the limits stay in titra's controller.")
