"""The quick way from text to numbers, for columns that leave nothing to guess."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from titra.arrays import Floats

# "None" is left out: it is a real treatment, and a real oxygen device.
MISSING = ["na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n"]
MISSING_NUMBER = [*MISSING, "none", "missing", ".", "-", "--", "?", "\N{EN DASH}", "\N{EM DASH}"]


def has_decimal_commas(columns: Iterable[pa.Array]) -> bool:
    """Whether the start of some column shows that its table writes one half as 0,5."""
    pattern = r"^\s*-?(?:0,\d+|\d+,(?:\d{1,2}|\d{4,}))\s*$"
    return any(pc.any(pc.match_substring_regex(column[:1_000], pattern)).as_py() for column in columns)


def plain_numbers(text: pa.Array, *, decimal_commas: bool) -> Floats | None:
    """The numbers, with NaN where one is missing, or None if any cell holds something else."""
    if not decimal_commas and (numbers := _cast(text)) is not None:
        return numbers
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(["", *MISSING_NUMBER])), None, text)
    if not decimal_commas:
        return _cast(text)
    return None if pc.any(pc.match_substring(text, ".")).as_py() else _cast(pc.replace_substring(text, ",", "."))


def _cast(text: pa.Array) -> Floats | None:
    try:
        # Arrow goes on after a fault, and words each one, so a few cells are tried first.
        text[:100].cast(pa.float64())
        return np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
