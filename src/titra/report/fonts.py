"""A figure carries the letters that it was measured with, so that it looks the same whatever fonts a reader has."""

import io
import re
from base64 import b64encode
from functools import lru_cache
from html import unescape
from string import digits
from zlib import crc32

from fontTools import subset  # type: ignore[import-untyped]
from matplotlib.font_manager import FontProperties, findfont

# It comes with Matplotlib.
FAMILY = "DejaVu Sans"

_TEXT = re.compile(r"(<text [^>]*>)([^<]*)")


def with_fonts(svg: str) -> str:
    """The SVG with the glyphs of its text embedded. The reader's own fonts supply the scripts that FAMILY lacks."""
    # With every digit, figures that differ only in their numbers share one subset.
    used = {400: set(digits), 700: set(digits)}
    for tag, text in _TEXT.findall(svg):
        used[700 if re.search(r"font(?:-weight)?: 700", tag) else 400] |= set(unescape(text))
    letters = {weight: "".join(sorted(it)) for weight, it in used.items()}
    # The figures of one page share their styles, so each subset needs a name of its own.
    name = f"titra-{crc32(ascii(letters).encode()):08x}"
    faces = "".join(
        f"@font-face{{font-family:{name};font-weight:{weight};src:url(data:font/woff;base64,{_woff(weight, it)})}}"
        for weight, it in letters.items()
    )
    named = _TEXT.sub(lambda it: it[1].replace(f"'{FAMILY}'", f"{name}, '{FAMILY}', sans-serif") + it[2], svg)
    return named.replace("</style>", f"text{{text-rendering:geometricPrecision}}{faces}</style>", 1)


@lru_cache(256)
def _woff(weight: int, letters: str) -> str:
    options = subset.Options(flavor="woff", hinting=False, legacy_kern=True)
    # Reading the layout tables would be most of the time, and the plain table of kerning is enough.
    options.drop_tables += ["FFTM", "MATH", "GDEF", "GPOS", "GSUB"]
    subsetter, file = subset.Subsetter(options), io.BytesIO()
    subsetter.populate(text=letters)
    with subset.load_font(findfont(FontProperties(family=FAMILY, weight=weight)), options) as font:
        subsetter.subset(font)
        subset.save_font(font, file, options)
    return b64encode(file.getvalue()).decode()
