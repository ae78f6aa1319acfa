"""How Sphinx builds the manual. `make docs` runs it, and any warning fails the build."""

import inspect
import re
from typing import Any

from sphinx.application import Sphinx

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
toc_object_entries_show_parents = "hide"


def _skip(_app: Sphinx, _owner: str, name: str, member: Any, skip: bool, _options: Any) -> bool:
    """A method is public if its docstring has sections. Attributes are listed by their class's docstring."""
    if inspect.isclass(member) or inspect.ismodule(member):
        return skip
    ours = inspect.isroutine(member) and (getattr(member, "__module__", None) or "").startswith("titra")
    return name.startswith("_") or not (ours and re.search(r"(Parameters|Returns)\n-", inspect.getdoc(member) or ""))


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", _skip)
