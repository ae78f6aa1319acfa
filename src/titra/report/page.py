"""The report as one HTML file that needs nothing else."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from titra.evaluation.intervals import Interval
from titra.report import wording
from titra.report.gallery import Drawing


def _interval(given: dict[str, float | None] | None) -> str:
    """In a narrow cell, the bounds go under the estimate in one piece."""
    if given is None:
        return "no estimate"
    estimate, low, high = (given[key] for key in Interval._fields)
    if estimate is None or low is None or high is None:
        return f"{estimate:.3g} (no interval)"
    return Markup("{} <span>{}</span>").format(*str(Interval(estimate, low, high)).split(" ", 1))


def _measured(given: dict[str, float] | None, risk: bool, unit: str = "%") -> str:
    if given is None:
        return "no estimate"
    return Markup("{} <span>({}</span>").format(*wording.figure(given, risk, unit).split(" (", 1))


def _download(content: str | bytes, kind: str = "image/svg+xml") -> str:
    return f"data:{kind};base64," + b64encode(content.encode() if isinstance(content, str) else content).decode()


def _percent(share: float) -> str:
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


_TEMPLATES = Environment(
    loader=PackageLoader("titra.report"),
    autoescape=True,
    undefined=StrictUndefined,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    interval=_interval,
    number="{:,.0f}".format,
    percent=_percent,
    measured=_measured,
    opening=lambda text: text[:1].upper() + text[1:],
    comparator=wording.comparator,
    download=_download,
)


def render_page(template: str, results: dict[str, Any], drawings: Iterable[Drawing]) -> str:
    """The template sees the results by their keys, and each drawing under its name in `figures`."""
    from titra.report.style import svg

    drawn = {draw.__name__: svg(draw, results) for draw in drawings}
    return _TEMPLATES.get_template(template).render(results, figures=drawn)


def render(results: dict[str, Any]) -> str:
    from titra.report.figures import drawings

    return render_page("few.html" if results["diagnostics"] is None else "report.html", results, drawings(results))


class Exhibit(NamedTuple):
    """A study on the demo's front page. `data` is the path of its simulated input, from that page."""

    title: str
    verdict: str
    summary: str
    truth: str
    data: str | None = None


def render_index(studies: dict[str, Exhibit]) -> str:
    """A front page for the demo's studies, given by folder."""
    return _TEMPLATES.get_template("index.html").render(studies=studies)
