"""Numbers that are written with something around them: a unit, a percent sign, brackets or a bound."""

import pandas as pd

from titra.data.names import MONTHS

_PARTS = r"^(?P<lead>[^\w+-]*?) ?(?P<number>[+-]?(?:[\d.,]*\d)(?:e[+-]?\d+)?) ?(?P<rest>.*)$"
# What follows the first number of a date, a time, a range, a ratio or an ordinal.
_NO_AMOUNT = rf"^[-\N{{EN DASH}}/:] ?\d|^to \d|\d:\d|\d{{4}}|^\W*(?:{'|'.join(MONTHS)})\W*\d|^(?:st|nd|rd|th)\b"
_CURRENCY = "[$€£¥]"
# It has digits only as in 10^9/L, mL/min/1.73m2 and cmH2O.
_UNIT = r"(?:[x\N{MULTIPLICATION SIGN}*]? ?10[\^*e]\d+)?(?:[^\d()\[\]<>=+*?:;,-]|/\d+(?:\.\d+)?|[hmo]\d)*"
_SURELY_A_UNIT = (
    rf"[(\[]?(?:[%‰]|°.?|\w*(?:/\w+)+|{_CURRENCY})?[)\]]?|(?:[kdcmµμunp]|mc)?(?:g|l|m|s|mol|eq|iu|u|pa|hz)"
    "|mm ?hg|cm ?h2o|bpm|lbs?|units?|min(?:utes?)?|h|hrs?|hours?|d|days?|weeks?|months?|y|yrs?|years?"
)
_FEW = 5


def split(text: pd.Series) -> pd.DataFrame:
    """Each lower-case text's `number`, and the `lead` and `rest` around it. All are missing if it is no amount."""
    parts = text.astype(object).str.extract(_PARTS)
    return parts.mask(parts["rest"].str.contains(_NO_AMOUNT, na=False))


def share_a_unit(parts: pd.DataFrame) -> bool:
    """Whether these are all amounts of one unit, so that their numbers alone say the same."""
    if parts["number"].isna().any() or _marks(parts).nunique() != 1:
        return False
    return bool(parts["lead"][:1].str.fullmatch(f"{_CURRENCY}?").all() and parts["rest"][:1].str.fullmatch(_UNIT).all())


def are_amounts(parts: pd.DataFrame) -> bool:
    """Whether distinct texts are measurements, and not labels with a number in them, such as 3A, <65 or 2 (mild)."""
    if parts["number"].notna().all() and _marks(parts).str.fullmatch(_SURELY_A_UNIT).all():
        return True
    found = parts[parts["number"].notna() & ~(parts["number"] + parts["rest"]).str.fullmatch(r"\d+[a-z]", na=False)]
    return bool(found["number"].nunique() > max(_FEW, _marks(found).nunique(), len(parts) - len(found)))


def _marks(parts: pd.DataFrame) -> pd.Series:
    return parts["lead"] + parts["rest"]
