"""titra gait: the basal ganglia model of stride times."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from titra import gait
from titra.atomic import require_free, write_files
from titra.cli import printing
from titra.cli.config import repeatable
from titra.cli.options import Folder, Seed, command
from titra.errors import SettingError
from titra.gait.walks.database import ADDRESS, CREDIT
from titra.gait.paper.settings import Search

app = Typer(no_args_is_help=True, help="Model stride times with a gray-box network of the basal ganglia.")

Walks = Annotated[Path, Argument(metavar="DIR", help="A file for each subject: stride times, or foot force.")]
BaseSubject = Annotated[str | None, Option(metavar="ID", help="Whom the base is trained on. Default: most typical.")]
TableFile = Annotated[Path, Option(metavar="FILE", help="The .csv or .parquet file to write.")]


@dataclass(frozen=True)
class Reading:
    foot: Annotated[str, Option(metavar="left|right", help="The foot whose strides are read.")] = "left"
    subjects: Annotated[Path | None, Option(metavar="TABLE", help="A table of subject and group.")] = None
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
    healthy: Annotated[str | None, Option(metavar="GROUP", help="The healthy group. Default: control.")] = None,
    patients: Annotated[str | None, Option(metavar="GROUP", help="The patients' group. Default: park.")] = None,
    healthy_base: BaseSubject = None,
    patient_base: BaseSubject = None,
    tolerance: Annotated[float, Option(help="The share by which a weight may change.")] = Search.tolerance,
    population: Annotated[int, Option(help="Candidates in each generation.")] = Search.population,
    generations: Annotated[int, Option(help="Of the genetic search, for each subject.")] = Search.generations,
    seed: Seed = 0,
) -> None:
    """Fit a network to every healthy person and patient, compare it with controls, and write a report."""
    search = Search(tolerance, population, generations)
    cohort = gait.read(walks, **vars(reading))

    from titra.gait.result import FILES, page_of

    require_free([*(out / name for name in FILES), *(page_of(out, walk.subject) for walk in cohort.walks)])
    result = gait.run_study(
        cohort,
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
def simulate(
    model: Annotated[Path, Argument(metavar="MODEL", help="The model.titra of a gait study.")],
    subject: Annotated[str, Option(metavar="ID", help="The name of the subject's file, without its ending.")],
    out: TableFile,
    strides: Annotated[int | None, Option(metavar="N", help="Default: as many as were fitted.")] = None,
    dopamine: Annotated[float, Option(help="Multiplies the SNc feedback. A hypothesis of the model.")] = 1.0,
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
    walk = fitted.simulate(subject, strides, dopamine=dopamine)
    write_table(pd.DataFrame({"stride": walk}), out)
    printing.say(f"Wrote {len(walk):,} simulated strides to {out}: mean {walk.mean():.3f} s, SD {walk.std():.3f} s.")
    if plot:
        from titra.report.gait_pages import dopamine_svg

        write_files({plot: dopamine_svg(subject, fitted.dopamine_response(subject)).encode()})
        printing.say(f"Drew the features against dopamine in {plot}.")
    if plot or dopamine != 1:
        printing.say("The effect of dopamine is a hypothesis of the model. No data have tested it.")
