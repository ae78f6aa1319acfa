"""titra gait: the basal ganglia model of stride times."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from titra import gait
from titra.atomic import require_free, write_files
from titra.cli import printing
from titra.cli.config import repeatable
from titra.cli.options import Folder, Seed, command
from titra.errors import SettingError
from titra.gait.paper.settings import Search
from titra.gait.walks.database import ADDRESS, CREDIT

app = Typer(no_args_is_help=True, help="Model stride times with a gray-box network of the basal ganglia.")

Walks = Annotated[Path, Argument(metavar="DIR", help="A file for each subject: stride times, or foot force.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="The model.titra of a gait study.")]
BaseSubject = Annotated[str | None, Option(metavar="ID", help="Paper: whom to train on. Default: the most typical.")]
TableFile = Annotated[Path, Option(metavar="FILE", help="The .csv or .parquet file to write.")]

_PARAMETERS = (
    "pace {pace:.3f} s ({pace_low:.3f} to {pace_high:.3f}), dopamine {dopamine:.2f} ({dopamine_low:.2f} to "
    "{dopamine_high:.2f}), noise {noise:.2f} ({noise_low:.2f} to {noise_high:.2f})"
)


@dataclass(frozen=True)
class Reading:
    foot: Annotated[str, Option(metavar="left|right", help="The foot whose strides are read.")] = "left"
    subjects: Annotated[Path | None, Option(metavar="TABLE", help="A table of subject, group, age, stage.")] = None
    column: Annotated[str | None, Option(metavar="NAME", help="The column or signal to read.")] = None
    raw: Annotated[bool, Option("--raw", help="Read a subject's WFDB force record before its table.")] = False
    skip: Annotated[float, Option(metavar="SECONDS", help="Left out at the start of a force signal.")] = 20


@app.command()
def download(
    out: Folder = Path("gaitndd"),
    raw: Annotated[bool, Option("--raw", help="Also fetch the force records.")] = False,
    address: Annotated[str, Option(metavar="URL", help="The database's folder, or a mirror of it.")] = ADDRESS,
) -> None:
    """Fetch the open gaitndd database from PhysioNet, with checksums."""
    files = gait.download(out, raw=raw, address=address)
    printing.say(f"{out} holds the {len(files)} files, and their checksums match.\n{CREDIT}")


@app.command()
@command
def features(walks: Walks, out: TableFile, reading: Reading) -> None:
    """Write each subject's stride features."""
    from titra.data.files import require_table_ending, write_table
    from titra.gait.walks.cohort import input_files

    require_table_ending(out)
    require_free([out], reading.subjects, *input_files(walks))
    table = gait.read(walks, **vars(reading)).features()
    write_table(table, out)
    removed = f"{table.outliers.sum():,} outliers and {table.unusable.sum():,} unusable strides"
    printing.say(f"Wrote the features of {len(table):,} subjects to {out}, after removing {removed}.")


@app.command()
@repeatable
@command
def study(
    walks: Walks,
    out: Folder,
    reading: Reading,
    protocol: Annotated[str, Option(metavar="default|paper", help="paper: its genetic search.")] = "default",
    healthy: Annotated[str | None, Option(metavar="GROUP", help="The healthy group. Default: control.")] = None,
    patients: Annotated[str | None, Option(metavar="GROUP", help="The patients' group. Default: park.")] = None,
    healthy_base: BaseSubject = None,
    patient_base: BaseSubject = None,
    tolerance: Annotated[float | None, Option(help="Paper: how far a weight may change. Default: 0.1.")] = None,
    population: Annotated[int | None, Option(help="Paper: candidates in each generation. Default: 64.")] = None,
    generations: Annotated[int | None, Option(help="Paper: generations for each subject. Default: 300.")] = None,
    seed: Seed = 0,
) -> None:
    """Fit a network to the healthy walkers and the patients, test it beside simpler methods, and write a report."""
    options: dict[str, Any] = {"tolerance": tolerance, "population": population, "generations": generations}
    given = {name: value for name, value in options.items() if value is not None}
    search = Search(**given) if given else None
    cohort = gait.read(walks, **vars(reading))

    from titra.gait.result import FILES, page_of

    require_free([*(out / name for name in FILES), *(page_of(out, walk.subject) for walk in cohort.walks)])
    result = gait.run_study(
        cohort,
        protocol=protocol,
        search=search,
        healthy=healthy,
        patients=patients,
        healthy_base=healthy_base,
        patient_base=patient_base,
        seed=seed,
    )
    result.save(out)
    printing.say(f"{result.summary}\nOpen {out / 'report.html'}")


@app.command()
@command
def fit(
    model: ModelFile,
    walks: Walks,
    out: Annotated[Path, Option(metavar="FILE.titra", help="The model to write, with the new walkers added.")],
    reading: Reading,
) -> None:
    """Fit new walkers to a stored model. Its network and its subjects stay as they are."""
    require_free([out], model)
    stored, cohort = gait.load(model), gait.read(walks, **vars(reading))
    fitted = stored.fit(cohort)
    fitted.save(out)
    table = fitted.to_frame().set_index("subject")
    for walk in cohort.walks:
        printing.say(f"{walk.subject}: " + _PARAMETERS.format(**table.loc[walk.subject]))
    printing.say(f"The intervals are of 90%. Wrote {out}.")


@app.command()
def simulate(
    model: ModelFile,
    subject: Annotated[str, Option(metavar="ID", help="The name of the subject's file, without its ending.")],
    out: TableFile,
    strides: Annotated[int | None, Option(metavar="N", help="Default: as many as were fitted.")] = None,
    dopamine: Annotated[float, Option(help="Multiplies the subject's fitted dopamine.")] = 1.0,
    levodopa: Annotated[float, Option(metavar="MG", help="One dose, with carbidopa. A hypothesis.")] = 0,
    minutes: Annotated[float, Option(help="From that dose to the first stride.")] = 45,
    stimulation: Annotated[float, Option(help="The share of subthalamic output blocked. A hypothesis.")] = 0,
    seed: Seed = 0,
    uncertainty: Annotated[bool, Option("--uncertainty", help="Draw the parameters, in place of estimates.")] = False,
    plot: Annotated[Path | None, Option(metavar="FILE.svg", help="Also draw the features against dopamine.")] = None,
) -> None:
    """Write simulated stride times for a fitted subject."""
    import pandas as pd

    from titra.data.files import require_table_ending, write_table

    require_table_ending(out)
    if plot and plot.suffix.lower() != ".svg":
        raise SettingError(f"--plot writes SVG, so {plot} must end in .svg.")
    require_free(filter(None, [out, plot]), model)
    fitted = gait.load(model)
    walk = fitted.simulate(
        subject,
        strides,
        dopamine=dopamine,
        levodopa=levodopa,
        minutes=minutes,
        stimulation=stimulation,
        seed=seed,
        uncertainty=uncertainty,
    )
    response = fitted.dopamine_response(subject) if plot else {}
    write_table(pd.DataFrame({"stride": walk}), out)
    printing.say(f"Wrote {len(walk):,} simulated strides to {out}: mean {walk.mean():.3f} s, SD {walk.std():.3f} s.")
    if plot:
        from titra.report.gait_pages import dopamine_svg

        write_files({plot: dopamine_svg(subject, response).encode()})
        printing.say(f"Drew the features against dopamine in {plot}.")
    if plot or dopamine != 1 or levodopa or stimulation:
        printing.say("This effect is a hypothesis of the model. It was fitted to groups, and no dose is in the data.")
