"""The commands for ventilation and sedation in MIMIC."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from titra.atomic import require_free
from titra.cli import printing
from titra.cli.config import repeatable
from titra.cli.options import Folder, Networks, OptionGroup, Seed, command, numbers
from titra.cli.recipes import require_table
from titra.errors import SettingError

if TYPE_CHECKING:
    from titra.icu.design import Design

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Ventilation and sedation, from MIMIC tables.")

Mimic = Annotated[Path, Argument(metavar="MIMIC_DIR", help="The folder of a MIMIC-III or MIMIC-IV release.")]


@dataclass(frozen=True)
class Extraction(OptionGroup):
    protocol: Annotated[str, Option(metavar="default|paper", help="The paper's states use the future.")] = "default"
    step: Annotated[
        int | None, Option(metavar="MINUTES", help="The time between decisions. Default: 10, and a study chooses.")
    ] = None
    lag: Annotated[int, Option(metavar="MINUTES", help="The wait of a record that has no storetime.")] = 30
    doses: Annotated[str, Option(metavar="A,B", help="Upper edges of propofol levels 1 and 2, mcg/kg/min.")] = "20,40"
    weights: Annotated[list[str] | None, Option(metavar="NAME=X,...", help="Change weights of the reward.")] = None
    items: Annotated[Path | None, Option(metavar="FILE", help="A table of further item ids.")] = None
    discount: Annotated[float | None, Option(help="For each step. Default: a horizon of 72 hours.")] = None

    def design(self) -> "Design":
        from titra.icu.design import Design

        pairs = [item.partition("=") for given in self.weights or () for item in given.split(",")]
        try:
            weights = {name.strip(): float(weight) for name, _, weight in pairs}
        except ValueError:
            raise SettingError("--weights takes names and numbers, as in --weights ventilation=2,stay=0.5.") from None
        parsed: dict[str, Any] = {"doses": numbers("--doses", self.doses, float), "weights": weights}
        return Design(**self.given() | parsed)


@app.command()
@command
def simulate(
    out: Folder, stays: Annotated[int, Option(help="Each is another patient's.")] = 500, seed: Seed = 0
) -> None:
    """Write a simulated cohort as the files of a MIMIC-IV release."""
    from titra import icu

    icu.simulate(out, stays, seed=seed)
    printing.say(f"Wrote {stays:,} simulated stays to {out}.")


@app.command()
@command
def extract(
    mimic: Mimic,
    out: Annotated[Path, Option(metavar="TABLE", help="The .csv or .parquet file to write.")],
    extraction: Extraction,
) -> None:
    """Write the table of decisions for adults who were ventilated for 24 hours or more."""
    from titra import icu

    require_table(out, extraction.items)
    cohort = icu.extract(mimic, extraction.design())
    cohort.save(out)
    printing.flow(cohort.flow)
    printing.say(
        f"Wrote {len(cohort.decisions):,} decisions in {len(cohort.stays):,} stays to {out}. "
        f"It carries its discount of {cohort.design.step_discount:g}."
    )


@app.command()
@repeatable
@command
def study(
    mimic: Mimic,
    out: Folder,
    extraction: Extraction,
    networks: Networks,
    seeds: Annotated[int, Option(help="How many times each model is trained.")] = 5,
    sweep: Annotated[str, Option(metavar="A,B", help="Supervision weights to try besides 0 and 1.")] = "0.25,0.75",
    test_share: Annotated[float, Option(help="The share of patients held out from the networks.")] = 0.3,
    forest_rows: Annotated[int, Option(help="The most decisions for the saved policy, and for verdicts.")] = 1_000_000,
    timeline: Annotated[
        int | None, Option(metavar="STAY", help="Draw this stay. The report then holds its rows.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Learn the ventilation and sedation policies, judge them on held-out patients, and write a report."""
    import titra
    from titra.studies.result import FILES

    require_free([out / name for name in FILES] + [out / "evaluation" / name for name in FILES[:2]], extraction.items)
    found = titra.icu.run_study(
        mimic,
        extraction.design(),
        learner=titra.SupervisedActorCritic(**networks.given()),
        seeds=seeds,
        sweep=numbers("--sweep", sweep, float),
        test_share=test_share,
        forest_rows=forest_rows,
        timeline=timeline,
        seed=seed,
    )
    found.save(out)
    printing.flow(found.flow)
    printing.result(found, out / "report.html")
