"""How titra's objects look in a notebook. Users' text stays text, and the colours are the notebook's own."""

from collections.abc import Mapping
from html import escape
from typing import Any

_CELL = "padding:0.15em 1em 0.15em 0;text-align:left;vertical-align:top;overflow-wrap:anywhere"


def card(title: str, facts: Mapping[str, object], *sentences: str) -> str:
    rows = "".join(
        f'<tr><th style="{_CELL};white-space:nowrap">{escape(name)}</th>'
        f'<td style="{_CELL}">{escape(str(fact))}</td></tr>'
        for name, fact in facts.items()
    )
    # The classes keep MathJax from reading text between dollar signs as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="max-width:48em;padding-left:1em;border-left:4px solid #888">'
        f'<b>{escape(title)}</b><table style="margin:0.4em 0;table-layout:auto">{rows}</table>'
        + "".join(f'<p style="margin:0.4em 0">{escape(sentence)}</p>' for sentence in sentences)
        + "</div>"
    )


class ShowsVerdict:
    """For a result with a `verdict`, a `summary` and its three intervals."""

    _comparator = "Usual care"

    def _repr_html_(self: Any) -> str:
        values = {"Policy": self.value, self._comparator: self.usual_care, "Gain": self.gain}
        return card(
            f"Verdict: {self.verdict}", {name: it or "no estimate" for name, it in values.items()}, self.summary
        )
