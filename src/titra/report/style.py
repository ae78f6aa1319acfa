"""One look for every figure, and figures as inline SVG."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure

from titra.report.fonts import FAMILY, with_fonts

# Okabe and Ito's colours, which survive colour blindness and a grey printer.
POLICY, USUAL, OTHER, WARNING = "#0072B2", "#3B3B3B", "#8A8F98", "#D55E00"
ACTIONS = "#0072B2", "#E69F00", "#009E73", "#CC79A7"
# Inches. At this width a figure's text can still be read when it is fitted to a phone.
WIDTH = 5.0

_SETTINGS: Any = {
    "axes.edgecolor": "#555555",
    "axes.linewidth": 0.7,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.use": True,
    "font.family": FAMILY,
    "font.size": 9,
    "legend.frameon": False,
    # The layout makes no room for a title's width, so the frame follows what was drawn.
    "savefig.bbox": "tight",
    "savefig.pad_inches": 0.04,
    "svg.fonttype": "none",
    # A dollar sign in a user's label is a dollar sign.
    "text.parse_math": False,
    "xtick.major.width": 0.7,
    "ytick.major.width": 0.7,
}


def short(label: str, most: int = 28) -> str:
    """The end stays, because that is where related names differ."""
    label, end = re.sub(r"[\x00-\x1f]", " ", label), most // 3
    return label if len(label) <= most else f"{label[: most - end - 1]}\N{HORIZONTAL ELLIPSIS}{label[-end:]}"


def wrapped(label: str, width: int) -> str:
    """On at most about two lines, which part at a space or after an underscore."""
    words = textwrap.wrap(re.sub(r"_(?=\S)", "_ ", short(label, 2 * width)), width, break_long_words=False)
    return "\n".join(short(line.replace("_ ", "_"), width + 2) for line in words)


def percentage(share: float, _: object) -> str:
    """A tick's label, with no needless zeros."""
    return f"{round(100 * share, 9):zg}%".replace("-", "\N{MINUS SIGN}")


@contextmanager
def _styled(settings: Any) -> Iterator[None]:
    with style.context(["default", _SETTINGS, settings]), warnings.catch_warnings():
        # The browser sets the text, with fonts that Matplotlib need not have.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _png(figure: Figure) -> bytes:
    figure.savefig(image := io.BytesIO(), format="png", dpi=130, bbox_inches="tight")
    return image.getvalue()


def for_a_notebook(draw: Callable[[], Figure | None]) -> Figure | None:
    """The figure in the report's look, whatever Matplotlib's settings are when it is shown."""
    with _styled({}):
        if figure := draw():
            # Ticks are made on first use, with the settings of that moment.
            figure.draw_without_rendering()
            # A notebook shows Matplotlib's figures only once pyplot has made one.
            vars(figure)["_repr_png_"] = partial(_png, figure)
    return figure


def svg(draw: Callable[[dict[str, Any]], Figure | None], results: dict[str, Any]) -> Markup | None:
    """The figure that `draw` makes of the results, if it makes one."""
    with _styled({"svg.hashsalt": draw.__name__}):
        figure = draw(results)
        if figure is None:
            return None
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Markup(with_fonts(text.getvalue()[text.getvalue().index("<svg") :]))
