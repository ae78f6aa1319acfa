"""Every example in the README and the manual runs, on simulated tables."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from own import ward
from tables import observed
from titra.cli import app, main
from titra.synthetic import Dosing

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
@pytest.mark.slow
def test_the_examples_run(page, tmp_path, monkeypatch, real_data):
    monkeypatch.chdir(tmp_path)
    if page.name == "tutorial.md":
        Path("mimic-iv-demo").symlink_to(real_data("mimic-iv-demo"))
    if page.name == "recipes.md":
        ward(Path("ward"))
    for seed, name in enumerate(["stays.csv", "new_stays.csv"]):
        observed(Dosing().log(300, seed)).to_csv(name, index=False)
    names = {}
    for content, name in re.findall(r"```toml\n(# (\S+\.toml)\n.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        Path(name).write_text(content, encoding="utf-8")
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
            if program == "make":
                assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
            elif arguments[:1] == ["demo"]:
                # It takes minutes, so .ci/installed runs it, once, from the wheel. Here its options are only parsed.
                get_command(app).commands["demo"].make_context("demo", arguments[1:])
            elif Path(program).name == "titra":
                with pytest.raises(SystemExit, match=r"^0$"):
                    main(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
