"""The command line. Commands import what they need when they run, so that help appears at once."""

import io
import sys
import warnings
from typing import Annotated, Any

import typer

from titra.cli import epilepsy, gait, icu, recipes, table
from titra.errors import TitraError
from titra.version import __version__

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    table.demo,
    recipes.build,
    recipes.codes,
    recipes.concepts,
    recipes.recipe,
    table.check,
    table.compare,
    table.study,
    table.fit,
    table.evaluate,
    table.recommend,
    table.export,
):
    app.command()(command)
for name, group in {"epilepsy": epilepsy, "icu": icu, "gait": gait}.items():
    app.add_typer(group.app, name=name)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"titra {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Learn treatment policies from recorded data, and say how far to trust them.

    Research software, not a medical device.
    """


def _print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    typer.echo(f"Warning: {message}", err=True)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends in one message and status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output may be in a code page that lacks a character of the user's names.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _print_warning
        try:
            app(arguments, prog_name="titra")
        except TitraError as error:
            typer.echo(f"Error: {error}", err=True)
            sys.exit(2)
        except MemoryError:
            typer.echo("Error: This needs more memory than there is. Use smaller settings, or fewer --jobs.", err=True)
            sys.exit(2)
