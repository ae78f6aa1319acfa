"""The commands that make a table from raw events."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from titra.atomic import require_free
from titra.cli import printing
from titra.cli.options import Jobs
from titra.errors import SettingError

RecipeName = Annotated[str, Argument(metavar="RECIPE", help="A TOML file, or sepsis, potassium or ventilation.")]
Data = Annotated[Path, Argument(metavar="DATA", help="A folder of MIMIC-III, MIMIC-IV or MEDS, or your own events.")]
Out = Annotated[Path, Option(metavar="TABLE", help="The .csv or .parquet file to write.")]
Written = Annotated[str | None, Option(metavar="FILE", help="A recipe, or the start of one, with your own concepts.")]


def require_table(out: Path, *inputs: Path | None) -> None:
    from titra.atomic.kinds import sidecar_of
    from titra.data.files import require_table_ending
    from titra.recipes.sources.release import is_table

    require_table_ending(out)
    require_free([out, *[sidecar_of(out)] * (out.suffix.lower() == ".csv")], *inputs)
    if is_table(out):
        raise SettingError(f"{out} is named like a table of MIMIC, and could replace or hide it. Choose another --out.")


def build(
    recipe: RecipeName,
    data: Data,
    out: Out,
    include: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A TOML file of further concepts, or of your files' layout.")
    ] = None,
    step: Annotated[str | None, Option(metavar="DURATION", help="The time between decisions, such as 2h.")] = None,
    jobs: Jobs = None,
) -> None:
    """Make a table of decisions from raw events, by a recipe."""
    from titra.parallel import workers
    from titra.progress import show_progress
    from titra.recipes.building import build_into

    require_table(out, data)
    with workers(jobs), show_progress():
        built = build_into(out.expanduser(), recipe, data, include or (), step)
    printing.flow(built.flow)
    printing.say(
        f"Wrote {built.rows:,} decisions in {built.flow[-1].left:,} stays to {out}. "
        "study, compare and evaluate need no option to know its columns."
    )


def codes(
    data: Data,
    like: Annotated[
        str | None, Option(metavar="TEXT", help="Only codes, labels or concepts that contain this.")
    ] = None,
    top: Annotated[int, Option(help="How many to show.")] = 40,
    recipe: Written = None,
) -> None:
    """List a source's commonest codes and units, to write a recipe from."""
    from titra import recipes

    found = recipes.codes(data, like=like, top=top, recipe=recipe)
    if found.empty:
        printing.say(f"No code contains {like!r}." if like else f"{data} holds no events.")
        return
    typical = found["typical"].map("{:.3g}".format, na_action="ignore").fillna("")
    printing.frame(found.assign(rows=found["rows"].map("{:,}".format), typical=typical))


def concepts(recipe: Written = None) -> None:
    """List the concepts that a recipe can read."""
    from titra import recipes

    printing.frame(recipes.concepts(recipe))


def recipe(name: Annotated[str, Argument(metavar="NAME", help="sepsis, potassium or ventilation.")]) -> None:
    """Print a recipe that ships with titra, to review it or to start your own from it."""
    from titra.recipes.fields import read_toml
    from titra.recipes.recipe import find

    printing.say(read_toml(find(name))[0].rstrip())
