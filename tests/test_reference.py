"""The API reference names everything that is public, and nothing else."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
PACKAGES = ["titra", *(f"titra.{name}" for name in ("epilepsy", "icu", "gait", "recipes", "forest", "synthetic"))]


@pytest.mark.parametrize("package", PACKAGES)
def test_the_reference_matches_the_package(package):
    section = PAGE.split(f"\n## {package}\n")[1].split("\n## ")[0]
    heads = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    entries, module = re.findall(r"`([\w.]+)(?:\((.*?)\))?`", heads), import_module(package)
    assert {name for name, _ in entries if "." not in name} == set(module.__all__)
    for name, arguments in entries:
        owner, _, member = name.partition(".")
        found = getattr(module, owner)
        if member and member not in getattr(found, "__dataclass_fields__", ()):
            found = getattr(found, member)
        if listed := [it for it in arguments.split(", ") if it.isidentifier()]:
            assert listed == [it for it in inspect.signature(found).parameters if it in listed], name
