"""What a column's cells mean: numbers, flags, labels, categories or moments."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from titra.arrays import Flags, Floats, Integers
from titra.data import units
from titra.data.files import FORMULA
from titra.data.names import FLAG_WORDS, MONTHS, NUMBER, as_written
from titra.data.numerals import MISSING, MISSING_NUMBER, plain_numbers
from titra.data.table import Table

_LARGEST = float(np.finfo(np.float32).max)
_DASHES = "[\u2010-\u2015\u2212\ufe58\ufe63\uff0d]"
# Full-width, Arabic and Persian digits, and their decimal points.
_DIGITS = {zero + digit: str(digit) for zero in (0xFF10, 0x660, 0x6F0) for digit in range(10)}
_DIGITS |= {0xFF0E: ".", 0x66B: "."}


def _distinct(column: pd.Series) -> tuple[Integers, pd.Series]:
    """Codes (-1 where empty) and the distinct cells as text, so that each spelling is parsed once."""
    codes, values = pd.factorize(column)
    return codes, pd.Series(values).astype("str").str.strip().str.normalize("NFC")


def _spread(values: Floats, codes: Integers, empty: float = np.nan) -> Floats:
    return np.append(values, empty)[codes]


def numbers_or_text(table: Table, name: str) -> tuple[Floats, Flags]:
    """Each cell's number or NaN, and whether the cell held something other than a number or a blank."""
    column = table.cells[name]
    if is_numeric_dtype(column) and column.dtype.kind != "c":
        return column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), bool)
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(), np.zeros(len(column), bool)
    if isinstance(column.dtype, pd.StringDtype):
        plain = plain_numbers(pa.array(column), decimal_commas=table.decimal_commas)
        if plain is not None:
            return plain, np.zeros(len(column), bool)

    codes, text = _distinct(column)
    return _parse(table, name, codes, _in_plain_type(text))


def _in_plain_type(text: pd.Series) -> pd.Series:
    """In lower case, with the digits, minus signs and spaces of a keyboard, and no spaces between thousands."""
    text = text.str.lower()
    if not text.str.isascii().all():
        text = text.str.translate(_DIGITS).str.replace(_DASHES, "-", regex=True)
        text = text.str.replace("[\u00a0\u2009\u202f]", " ", regex=True)
    text = text.str.replace(r"^([+-]) (\d)", r"\1\2", regex=True)
    return text.str.replace("(\\d)[ '\u2019](\\d{3})\\b", r"\1\2", regex=True)


def _parse(table: Table, name: str, codes: Integers, text: pd.Series) -> tuple[Floats, Flags]:
    text = _with_decimal_points(table, name, codes, text)
    numeric = text.str.fullmatch(rf"{NUMBER}|[+-]?inf(?:inity)?")
    values = text.where(numeric).astype("float64").fillna(text.map(FLAG_WORDS).astype("float64"))
    stray = values.isna() & ~text.isin(MISSING_NUMBER)
    return _spread(values, codes), _spread(stray, codes, 0) > 0


def _with_decimal_points(table: Table, name: str, codes: Integers, text: pd.Series) -> pd.Series:
    """Numbers without thousands separators, and with points for decimals. The column decides, then the table."""
    commas, points = text.str.fullmatch(r"[+-]?[\d.,]*,[\d.]+(?:e[+-]?\d+)?"), text.str.contains(r"\d\.\d")
    by_commas = text.str.fullmatch(r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
    by_points = text.str.fullmatch(r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")
    if not commas.any():
        if table.decimal_commas and by_points[points].all():
            problem = "could have a decimal point or a thousands separator. Save it without thousands separators."
            table.check(name, _spread(points, codes, 0) > 0, problem)
        return text
    if by_commas[commas].all():
        if points.any() or (text.str.count(",") > 1).any():
            return text.mask(commas, text.str.replace(",", ""))
        if not table.decimal_commas:
            problem = "could have a decimal comma or a thousands separator. Save it with points for decimals."
            table.check(name, _spread(commas, codes, 0) > 0, problem)
    # A point beside decimal commas can only separate thousands, or it is a stray.
    plain = text.str.replace(".", "", regex=False).str.replace(",", ".")
    return text.mask(by_points | (commas & ~points), plain).mask(points & ~by_points, "stray")


def numbers(table: Table, name: str, remedy: str) -> Floats:
    """A finite number in every row."""
    values, _ = numbers_or_text(table, name)
    table.check(name, ~(np.abs(values) <= _LARGEST), f"is not a finite number. {remedy}")
    return values


def optional_numbers(table: Table, name: str, remedy: str) -> Floats:
    """A finite number in each row, or NaN where it is missing."""
    values, stray = numbers_or_text(table, name)
    table.check(name, stray | (np.abs(values) > _LARGEST), f"is not a finite number. {remedy}")
    return values


def flags(table: Table, name: str) -> Flags:
    values, _ = numbers_or_text(table, name)
    table.check(name, (values != 0) & (values != 1), "is neither 0 nor 1. Put 0 or 1 in every row.")
    return values == 1


def labels(table: Table, name: str, what: str, *, as_codes: bool = False) -> tuple[Integers, list[str]]:
    """A label in every row: codes, and the distinct texts. 7.0 is 7, but 007 is not.

    `as_codes` passes over a file's value labels, which two codes may share.
    """
    codes, text = _distinct(table.cells[name] if as_codes else table.labelled(name))
    absent = _spread(text.str.lower().isin(MISSING), codes, 1) > 0
    table.check(name, absent, f"reads as missing. Every row needs its {what}: fill it in, or rename it.")
    text = _unguarded(text)
    merged, _ = pd.factorize(whole(text))
    return merged[codes], text.groupby(merged).min().tolist()


def verbatim(table: Table, name: str) -> pd.Series:
    """The column as the user would recognise it: a file's text becomes numbers only if nothing is lost."""
    column = table.cells[name]
    if not isinstance(column.dtype, pd.StringDtype):
        return column
    codes, text = _distinct(column)
    values = pd.Series(as_written(_unguarded(text).tolist()))
    return values.take(codes)


def _unguarded(text: pd.Series) -> pd.Series:
    return text.mask(text.str.match("'" + FORMULA), text.str.slice(1))


def whole(text: pd.Series) -> pd.Series:
    """Without the ".0" that a whole number gains by passing through a float."""
    return text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def state_column(table: Table, name: str, *, as_categories: bool = False) -> pd.Series:
    """Numbers or categories, with missing values."""
    if not as_categories and not isinstance(table.cells[name].dtype, pd.CategoricalDtype):
        values, stray = numbers_or_text(table, name)
        if stray.any():
            values, stray = _without_unit(table, name, values, stray)
        if not stray.any():
            table.check(name, np.abs(values) > _LARGEST, "is not a finite number. Correct it, or leave it empty.")
            return pd.Series(values, copy=False)
        if _mostly_numbers(table.cells[name], stray):
            remedy = f"Correct it or leave it empty. If the column holds categories, pass --categories {name!r}."
            table.check(name, stray, f"is not a number, but much of the column is. {remedy}")
    codes, text = _distinct(table.labelled(name))
    level, levels = pd.factorize(text.mask(text.str.lower().isin([*MISSING, ""])), sort=True)
    return pd.Series(pd.Categorical.from_codes(np.append(level, -1)[codes], levels))


def _without_unit(table: Table, name: str, values: Floats, stray: Flags) -> tuple[Floats, Flags]:
    """The numbers of a column that has one unit throughout. Other amounts are refused, and labels are left alone."""
    codes, text = _distinct(table.cells[name])
    text, odd = _in_plain_type(text), pd.unique(codes[stray])
    parts = units.split(text[odd])
    # Only 0 is the same in every unit.
    if units.share_a_unit(parts) and not np.nan_to_num(values).any():
        text[odd] = parts["number"]
        return _parse(table, name, codes, text)
    if units.are_amounts(parts):
        marks = parts["lead"] + parts["rest"]
        usual = marks[codes[stray]].mode()[0]
        unusual = np.isin(codes, odd[marks != usual])
        problem = (
            "is not a plain number. Write the whole column in one unit, with no brackets or bounds. "
            f"If it holds categories, pass --categories {name!r}."
        )
        table.check(name, unusual if unusual.any() else stray, problem)
    return values, stray


def _mostly_numbers(column: pd.Series, stray: Flags) -> bool:
    digits = column[~stray].astype("str").str.contains(r"\d")
    distinct = column[~stray][digits].nunique()
    return bool(digits.sum() >= stray.sum() or distinct > max(5, column[stray].nunique()))


def are_dates(table: Table, name: str) -> bool:
    """Whether `moments` gives seconds."""
    return table.cells[name].dtype.kind in "Mm" or bool(numbers_or_text(table, name)[1].mean() >= 0.5)


def moments(table: Table, name: str) -> list[Floats]:
    """Each row's time as a number. Dates that read both day first and month first give both readings."""
    column = table.cells[name]
    remedy = "Give every row a number, or a date and time such as 2024-03-31 14:00."
    table.check(name, column.isna().to_numpy(), f"is not a time. {remedy}")
    if column.dtype.kind == "M":
        return [_seconds(pd.to_datetime(column, utc=True))]
    if numbers_or_text(table, name)[1].mean() < 0.5:
        return [numbers(table, name, remedy)]

    codes, text = _distinct(column)
    text = _sas_as_iso(text)
    # Times of day alone would put the small hours before the evening that they followed.
    parts = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
    text = text.where(text.str.contains(r"\d{4}|\d+[./-]\w+[./-]\d+"))
    readings = []
    for layout in (r"\3-\2-\1", r"\3-\1-\2"):
        dated = text.str.replace(parts, layout, regex=True).str.replace(r"^(\d\d-\d+-)", r"20\1", regex=True)
        parsed = pd.to_datetime(dated, format="ISO8601", utc=True, errors="coerce")
        other = parsed.isna() & ~dated.str.match(r"\d{4}-(?:1[3-9]|[2-9]\d)-")
        if other.any():
            parsed = parsed.mask(other, pd.to_datetime(dated[other], format="mixed", utc=True, errors="coerce"))
        readings.append(_seconds(parsed)[codes])
    readings.sort(key=lambda reading: np.isnan(reading).sum())
    table.check(name, np.isnan(readings[0]), f"is not a time. {remedy}")
    return readings[:1] if np.isnan(readings[1]).any() or np.array_equal(readings[0], readings[1]) else readings


def _sas_as_iso(text: pd.Series) -> pd.Series:
    """02JAN2024:16:00:00 and its kin in SAS and Stata. A year of two digits lies from 1969 to 2068."""
    if not text.str.match(r"\d\d?[A-Za-z]{3}\d\d").any():
        return text
    for number, month in enumerate(MONTHS, 1):
        text = text.str.replace(rf"(?i)^(\d\d?){month}(\d{{4}}|\d\d)(?:[: ]|$)", rf"\2_{number:02}-\1 ", regex=True)
    for short, whole_year in (r"^(69|[7-9]\d)_", r"19\1-"), (r"^(\d\d)_", r"20\1-"), (r"^(\d{4})_", r"\1-"):
        text = text.str.replace(short, whole_year, regex=True)
    return text.str.strip()


def _seconds(stamps: pd.Series) -> Floats:
    return (stamps.dt.as_unit("us") - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy()
