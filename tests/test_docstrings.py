"""Every public name is documented in the scientific Python style, and its examples run.

A method is public if its docstring has such sections. The manual's API pages show just those.
"""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

PACKAGES = [
    "titra",
    *(f"titra.{name}" for name in ("results", "recipes", "icu", "epilepsy", "gait", "forest", "synthetic")),
]
MANUAL = "".join(page.read_text(encoding="utf-8") for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
# Internal methods that share a name with a public one of the epilepsy package.
NAMESAKES = {"titra.Policy.decide", "titra.synthetic.TwoStageTrial.advance"}
# Its own package's tests run it, with fewer draws.
SLOW = {"titra.gait.run_study"}


def sections(thing):
    return NumpyDocString(inspect.getdoc(thing) or "")


def listed(thing, *headings):
    entries = [entry for heading in headings for entry in sections(thing)[heading]]
    return [name.strip(" *") for entry in entries for name in (entry.name or entry.type).split(",")]


def methods(owner):
    return {
        name: method
        for name, method in inspect.getmembers(owner, inspect.isroutine)
        if not name.startswith("_") and (getattr(method, "__module__", None) or "").startswith("titra")
    }


NAMES = {
    f"{package}.{name}": getattr(import_module(package), name)
    for package in PACKAGES
    for name in import_module(package).__all__
}
CLASSES = {name: thing for name, thing in NAMES.items() if inspect.isclass(thing)}
CALLABLES = {name: thing for name, thing in NAMES.items() if inspect.isfunction(thing)} | {
    f"{name}.{member}": method
    for name, owner in CLASSES.items()
    for member, method in methods(owner).items()
    if listed(method, "Parameters", "Returns")
}
EXAMPLES = {thing: name for name, thing in (CLASSES | CALLABLES).items() if sections(thing)["Examples"]}


@pytest.mark.parametrize("name", CALLABLES)
def test_a_function_lists_its_parameters_and_its_result(name):
    function = CALLABLES[name]
    signature = inspect.signature(function)
    assert sections(function)["Summary"]
    assert sorted(listed(function, "Parameters")) == sorted(set(signature.parameters) - {"self"})
    assert bool(listed(function, "Returns", "Yields")) == (signature.return_annotation is not None)


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_lists_its_parameters_or_its_attributes(name):
    owner = CLASSES[name]
    assert vars(owner)["__doc__"]
    if issubclass(owner, Exception):
        return
    assert listed(owner, "Parameters", "Attributes")
    if parameters := listed(owner, "Parameters"):
        assert sorted(parameters) == sorted(inspect.signature(owner).parameters)
    source = "".join(inspect.getsource(base) for base in owner.__mro__ if base.__module__.startswith("titra"))
    for attribute in listed(owner, "Attributes"):
        assert hasattr(owner, attribute) or re.search(
            rf"(self\.|^    ){attribute}\b.*[:=]", re.sub(r'(?s)""".*?"""', "", source), re.MULTILINE
        ), attribute


@pytest.mark.parametrize("name", CLASSES)
def test_the_methods_that_the_manual_calls_are_public(name):
    called = set(re.findall(r"\.(\w+)\(", MANUAL)) | {"save", "to_dict", "to_frame", "figure"}
    assert {f"{name}.{member}" for member in called.intersection(methods(CLASSES[name]))} - NAMESAKES <= set(CALLABLES)


@pytest.mark.parametrize("name", sorted(set(EXAMPLES.values()) - SLOW))
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc((CLASSES | CALLABLES)[name]), {}, name, None, None)
    failed, tried = doctest.DocTestRunner(verbose=False).run(example)
    assert tried
    assert not failed
