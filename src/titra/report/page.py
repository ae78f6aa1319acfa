"""The report as one HTML file that needs nothing else."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from titra.evaluation.intervals import Interval


def _interval(given: dict[str, float | None] | None) -> str:
    if given is None:
        return "no estimate"
    estimate, low, high = (given[key] for key in Interval._fields)
    if estimate is None or low is None or high is None:
        return f"{estimate:.3g} (no interval)"
    return str(Interval(estimate, low, high))


def _percent(share: float) -> str:
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


_TEMPLATES = Environment(
    loader=PackageLoader("titra.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    interval=_interval,
    number="{:,.0f}".format,
    percent=_percent,
    download=lambda svg: "data:image/svg+xml;base64," + b64encode(svg.encode()).decode(),
)


def render(results: dict[str, Any]) -> str:
    from titra.report import figures
    from titra.report.style import svg

    drawings = figures.values, figures.action_mix, figures.profiles, figures.overlap, figures.drivers
    drawn = {draw.__name__: svg(draw, results) for draw in drawings}
    return _TEMPLATES.get_template("report.html").render(results, figures=drawn)


def render_index(studies: dict[str, dict[str, Any]]) -> str:
    """A front page for the demo's studies, given by folder."""
    return _TEMPLATES.get_template("index.html").render(studies=studies)
