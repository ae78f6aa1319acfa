"""A study's settings.toml, and shell completion."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Annotated

import pytest
import typer

from titra.cli import epilepsy, gait, icu
from titra.cli.config import repeatable
from titra.cli.options import Folder, command

QUICK = "--method cloning --trees 3"


def saved(folder):
    return tomllib.loads(Path(folder, "settings.toml").read_text(encoding="utf-8"))


def test_a_study_repeats_from_its_settings_and_the_command_line_wins(run, tmp_path):
    first = f"study {tmp_path}/train.csv {QUICK} --state x --discount 0.5 --seed 3 --jobs 1 --out {tmp_path}/one"
    assert run(first)[0] == 0
    assert not {"out", "jobs", "table"} & saved("one").keys()
    assert run("study train.csv --config one/settings.toml --out two")[0] == 0
    assert Path("one/results.json").read_bytes() == Path("two/results.json").read_bytes()
    assert saved("one") == saved("two")
    assert run("study train.csv --seed 0 --config two/settings.toml --out two")[0] == 0
    assert saved("two") == saved("one") | {"seed": 0}
    assert json.loads(Path("two/results.json").read_bytes())["seed"] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sede = 1", "'sede' is not an option"),
        ('seed = "1"', "seed must be a whole number"),
        ("trees = 2.5", "trees must be a whole number"),
        ("discount = true", "discount must be a number"),
        ("bins = [1, 2]", "bins must be text"),
        ("state = [1]", "state must be a list of texts"),
        ("\ufeffdiscount = 2", "discount must be from 0 to 1"),
        ("seed = ", "cannot be read as TOML"),
        (None, "cannot be read as TOML"),
    ],
)
def test_bad_settings_get_one_message(run, text, message):
    if text:
        Path("mine.toml").write_text(text, encoding="utf-8")
    status, printed = run("study train.csv --config mine.toml --out out")
    assert (status, printed.count("\n"), Path("out").exists()) == (2, 1, False)
    assert message in printed


def test_someone_elses_settings_are_not_replaced(run):
    Path("settings.toml").write_text("seed = 1")
    assert "not an output of titra" in run("study train.csv --out .")[1]
    Path("settings.toml").write_text("# for titra\nseed = 1")
    assert "is an input" in run("study train.csv --config settings.toml --out .")[1]
    assert Path("settings.toml").read_text() == "# for titra\nseed = 1"


def test_no_path_or_stay_is_saved_and_every_kind_of_option_returns(tmp_path):
    app, calls = typer.Typer(), []

    @app.command()
    @repeatable
    @command
    def study(
        out: Folder,
        items: Annotated[Path | None, typer.Option()] = None,
        label: Annotated[list[str] | None, typer.Option()] = None,
        timeline: int | None = None,
        easy_going: bool = True,
    ):
        calls.append((items, label, timeline, easy_going))

    given = [
        "--items",
        str(tmp_path / "i.csv"),
        "--label",
        'é="\\',
        "--label",
        "b",
        "--timeline",
        "7",
        "--no-easy-going",
    ]
    for arguments in (given, ["--config", str(tmp_path / "settings.toml")]):
        app(["--out", str(tmp_path), *arguments], standalone_mode=False)
    assert calls[1] == (Path("i.csv"), ['é="\\', "b"], None, False)


@pytest.mark.parametrize("group", [epilepsy, gait, icu], ids=lambda group: group.__name__)
def test_every_study_takes_settings(run, group):
    Path("mine.toml").write_text("seed = 1.5")
    name = group.__name__.rpartition(".")[2]
    assert "seed must be a whole number" in run(f"{name} study data --config mine.toml --out out")[1]


@pytest.mark.skipif(not shutil.which("bash"), reason="bash not found")
def test_bash_completes_commands_and_options():
    script = """
        eval "$(titra --show-completion)"
        offer() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _titra_completion titra; echo "${COMPREPLY[*]}"; }
        offer titra exp
        offer titra icu study data --config absent.toml --forest
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["export", "--forest-rows"]
