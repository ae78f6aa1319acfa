"""How Sphinx builds the manual. `make docs` runs it, and any warning fails the build."""

import inspect
import re
from importlib import import_module
from typing import Any, is_typeddict

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util.logging import getLogger

from titra import __version__

project, release, html_title = "titra", __version__, f"titra {__version__}"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = templates_path = ["site"]
myst_heading_anchors = 3

html_theme = "furo"
html_static_path, html_css_files = ["site/static"], ["manual.css"]
html_show_copyright = html_copy_source = False

# A name in single backticks is a link where the API has it, and otherwise code.
default_role = "py:obj"
autodoc_typehints, autodoc_member_order = "none", "bysource"
autosummary_ignore_module_all = numpydoc_show_class_members = add_module_names = False
autosummary_imported_members = True
toc_object_entries_show_parents = "hide"


def _skip(_app: Sphinx, _owner: str, name: str, member: Any, skip: bool, _options: Any) -> bool:
    """A method is public if its docstring has sections. Attributes are listed by their class's docstring."""
    if inspect.isclass(member) or inspect.ismodule(member):
        return skip
    ours = inspect.isroutine(member) and (getattr(member, "__module__", None) or "").startswith("titra")
    return name.startswith("_") or not (ours and re.search(r"(Parameters|Returns)\n-", inspect.getdoc(member) or ""))


def _signature(_app: Sphinx, kind: str, _name: str, member: Any, *_: Any) -> tuple[str, None] | None:
    """A class that lists no parameters is one that titra makes for you. A dictionary has no signature to hide."""
    made = kind == "class" and "Parameters\n-" not in (inspect.getdoc(member) or "")
    return ("", None) if made and not is_typeddict(member) else None


def _check(_app: Sphinx, environment: BuildEnvironment) -> None:
    """Sphinx would pass over a name that it cannot find in silence."""
    python = environment.domains.python_domain
    for package in python.modules:
        for name in import_module(package).__all__:
            if f"{package}.{name}" not in python.objects and name != "__version__":
                getLogger(__name__).warning(f"The API pages lack {package}.{name}.")


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", _skip)
    app.connect("autodoc-process-signature", _signature, priority=400)
    app.connect("env-check-consistency", _check)
